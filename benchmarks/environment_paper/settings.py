"""Where each scale departs from the published settings, which the presets hold."""

from typing import Any

# Quick runs guide development, so they stay off the published seeds.
SEEDS = {"quick": range(100, 101), "small": range(3), "paper": range(10)}
# The sections and methods that `small` runs on its first seed alone. None is every method.
ONE_SEED = {("published", "irm"), ("published", "eiil"), ("figure-s1", None)}

BETAS = (0.1, 0.5, 1, 5, 10, 50, 100)
REFERENCE_EPOCHS = {"quick": (1, 2), "small": (1, 3, 10, 20), "paper": (1, 3, 10, 20, 50, 100)}

# REDUCED[scale][part] overrides the preset on Colored MNIST. A job takes the part "all", then its method's.
# `width` is the MLP's, and `rows` caps the training rows.
REDUCED: dict[str, dict[str, dict[str, Any]]] = {
    "paper": {},
    "small": {
        "all": {"width": 128, "steps": 250, "warm_up": 100, "batch_size": 4000, "learning_rate": 2e-3},
        "eiil": {"split": "closed-form"},
        "vae": {"split": "closed-form", "reference__width": 128},
    },
    "quick": {
        "all": {"rows": 2000, "width": 16, "steps": 10, "warm_up": 4, "learning_rate": 1e-2},
        "eiil": {"split": "closed-form"},
        "vae": {"split": "closed-form", "reference__width": 32, "reference__epochs": 3},
    },
}


def reduced(scale: str, method: str) -> dict[str, Any]:
    return REDUCED[scale].get("all", {}) | REDUCED[scale].get(method, {})


def of_section(scale: str, section: str, method: str) -> dict[str, Any]:
    """Only the quick scale reduces the published settings and the feature vectors."""
    return {} if scale != "quick" and section in ("published", "features") else reduced(scale, method)
