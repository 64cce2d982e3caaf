"""The paper's experiments, and where each scale departs from its settings, which the presets hold."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from ..common import colored_mnist, flip_tasks
from ..common.costs import timed, warm_up_torch
from ..common.peers import unless_refused
from ..common.runner import SEEDS, Figures, Job
from . import tasks

FIRST, SECOND = ("first 0", "first 0.1", "first 0.25"), "second 0.01"
# For each section, its tasks and methods.
SECTIONS = {
    "published": (FIRST[-1:], ("irm", "vae", "eiil")),
    "mnist1": (FIRST, ("plain", "irm", "eiil", "vae")),
    "mnist2": ((SECOND,), ("plain", "eiil", "vae")),
    "table-s1": ((SECOND,), ("vae",)),
    "figure-s1": ((SECOND,), ("vae", "eiil")),
    "celeba": (("celeba",), ("plain", "eiil", "vae", "irm", "inferred")),
    "features": (("features",), ("plain", "eiil", "vae")),
}
_UNREDUCED = ("published", "celeba", "features")
S2_IMAGES = 2000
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


def reduced_for(scale: str, method: str) -> dict[str, Any]:
    return REDUCED[scale].get("all", {}) | REDUCED[scale].get(method, {})


def _reduced_in_section(scale: str, section: str, method: str) -> dict[str, Any]:
    """Only the quick scale reduces the published settings and the feature vectors."""
    return {} if scale != "quick" and section in _UNREDUCED else reduced_for(scale, method)


def jobs(scale: str, features: dict[str, Any] | None = None) -> Iterator[Job]:
    """Seed by seed, so that a run cut short has whole tables."""
    sweeps = {
        "table-s1": [{"beta": beta} for beta in BETAS],
        "figure-s1": [{"epochs": epochs} for epochs in REFERENCE_EPOCHS[scale]],
        "features": [{"features": features} if features else {}],
    }
    for seed, section in product(
        SEEDS["paper" if scale == "small" else scale], ["features"] if features else SECTIONS
    ):
        # On ten colours the methods are close, and IRM's noise takes ten seeds to see through.
        if seed not in SEEDS[scale] and section != "mnist2":
            continue
        for task, method, point in product(*SECTIONS[section], sweeps.get(section, [{}])):
            if scale == "small" and seed and ONE_SEED & {(section, method), (section, None)}:
                continue
            job = {"section": section, "task": task, "method": method, "seed": seed}
            yield Job(compute, job | point | {"reduced": _reduced_in_section(scale, section, method)})


def build(method: str, task: str, shape: tuple[int, ...], seed: int, reduced: dict[str, Any]) -> Any:
    """The method's preset, with the reductions that are the model's."""
    from unspur.neural import IRMClassifier, NeuralNuRDClassifier
    from unspur.sources import Inferred

    if method == "inferred":
        return NeuralNuRDClassifier(nuisance=Inferred(), device="cpu", random_state=seed)
    preset = {"first": "vae-mnist-1", "second": "vae-mnist-2"}.get(task.split()[0], "vae-celeba")
    overrides = {name: value for name, value in reduced.items() if name not in ("rows", "width")}
    if "width" in reduced:
        overrides["network"] = colored_mnist.mlp(shape, reduced["width"], seed)
    if method == "plain":
        overrides |= {"reference": None, "strength": 0}
    elif method == "irm":
        preset, overrides = "irm-mnist", overrides | {"standardize": preset == "vae-celeba"}
    elif method == "eiil" and preset == "vae-mnist-1":
        preset = "eiil-mnist"
    elif method == "eiil":
        # EIIL has no preset for these tasks, so it takes Algorithm 1's with its own reference.
        # On CelebA that stops early, or it would learn every row by heart and leave an environment empty.
        overrides = {
            "reference": "plain",
            "reference_epochs": "auto" if task == "celeba" else None,
        } | overrides
    return IRMClassifier.from_preset(preset, device="cpu", random_state=seed, **overrides)


def fit_vae(name: str, seed: int, reduced: dict[str, Any], **changes: Any) -> Any:
    """Algorithm 1's reference alone."""
    task, rows = colored_mnist.named(name, seed), slice(reduced.get("rows"))
    vae = build("vae", name, task.X.shape[1:], seed, reduced).reference
    return vae.set_params(device="cpu", random_state=seed, **changes).fit(task.X[rows], task.y[rows])


def compute(
    section: str, task: str, method: str, seed: int, reduced: dict[str, Any], **point: Any
) -> Figures:
    """A refused fit has `refused` = 1 and the plain fit's accuracy, which is what its user is left with."""
    warm_up_torch()
    if section == "table-s1":
        vae = fit_vae(task, seed, reduced, beta=point["beta"])
        return _color_scores(vae, colored_mnist.named(task, seed), seed)
    problem, rows = _problem(task, seed, point), slice(reduced.get("rows"))
    X, y = problem.X[rows], problem.y[rows]

    def fit(method: str, overrides: dict[str, Any]) -> Any:
        model = build(method, task, X.shape[1:], seed, overrides)
        if method == "inferred":
            return model.fit(X, y)
        if method == "irm":
            return model.fit(X, y, environment=problem.environment[rows])
        # With no penalty, two arbitrary halves are just the pooled rows.
        return model.fit(X, y, environment=np.arange(len(y)) % 2 if method == "plain" else None)

    attempt = fit if method in ("plain", "irm") else partial(unless_refused, fit)
    epochs = {"reference_epochs": point["epochs"]} if "epochs" in point else {}
    model, seconds = timed(attempt, method, reduced | epochs)
    figures = {"seconds": seconds, "refused": float(model is None)}
    if section not in _UNREDUCED and method in ("eiil", "vae"):
        figures |= _reference_scores(model, problem, rows, seed)
    if model is None:
        model = fit("plain", {name: value for name, value in reduced.items() if "reference" not in name})
    return problem.score(model) | figures


def _problem(task: str, seed: int, point: dict[str, Any]) -> Any:
    if "features" in point:
        return tasks.problem(point["features"], seed)
    if task == "celeba":
        return tasks.celeba(seed)
    return (
        flip_tasks.problem("reviews-minilm", seed) if task == "features" else colored_mnist.named(task, seed)
    )


def _reference_scores(model: Any, task: colored_mnist.Task, rows: slice, seed: int) -> Figures:
    """Every seed needs the same figures, so a refused one has zeros, which the tables leave out."""
    from unspur.metrics import invariant_penalty

    if model is None:
        return dict.fromkeys(("s2", "follows_color", "s3"), 0.0)
    s3 = invariant_penalty(task.y[rows], model.reference_.decision_function(task.X[rows]), kind="logits")
    return _color_scores(model.reference_, task, seed) | {"s3": s3}


def _color_scores(reference: Any, task: colored_mnist.Task, seed: int) -> Figures:
    """On unseen digits in uniform colours: eq. S2, and how often the prediction is the colour's class."""
    from unspur.metrics import spurious_feature_score

    color = np.random.default_rng(seed).integers(len(task.tints), size=S2_IMAGES)
    X = colored_mnist.paint(task.test_shapes[:S2_IMAGES], task.tints[color])
    return {
        "s2": spurious_feature_score(reference.predict, X, colored_mnist.swap_digits, random_state=seed),
        "follows_color": float(np.mean(reference.predict(X) == color)),
    }
