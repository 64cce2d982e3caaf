"""The paper's tables, and where each scale departs from its settings, which the presets hold."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..common import data
from ..common.costs import timed, warm_up_torch
from ..common.runner import SEEDS, Figures, Job
from . import samples, tasks

# What each method changes in its preset.
METHODS: dict[str, dict[str, Any]] = {
    "erm": {"randomization": "none", "strength": 0},
    "generative": {"randomization": "generate"},
    "reweighting": {"randomization": "reweight"},
    "generative-strength-100": {"randomization": "generate", "strength": 100},
    "reweighting-strength-100": {"randomization": "reweight", "strength": 100},
    "generative-critic-20": {"randomization": "generate", "critic__steps": 20},
    "reweighting-critic-20": {"randomization": "reweight", "critic__steps": 20},
    "pooled": {"randomization": "both"},
    "generative-nuisance-priors": {"randomization": "generate", "generator__priors_see_nuisance": True},
    "oracle": {"randomization": "none", "strength": 0},
}
SECTIONS = {
    "table1": ("erm", "generative", "reweighting", "default"),
    "settings": (
        *("generative-strength-100", "reweighting-strength-100"),
        *("generative-critic-20", "reweighting-critic-20"),
        "pooled",
    ),
    "table2": ("erm", "generative", "reweighting"),
    "table3": ("erm", "generative", "generative-nuisance-priors", "reweighting", "oracle"),
    "marked": ("erm", "generative"),
}
TASKS = {
    "table1": "gaussians",
    "settings": "gaussians",
    "table2": "mnist",
    "table3": "xray",
    "marked": "xray",
}

# No choice in the code was made on these. Table 1 is judged by its worst seed, so it has more.
SMALL_SEEDS = dict.fromkeys(SECTIONS, range(10, 13)) | {"table1": range(20, 25), "settings": range(20, 23)}

# REDUCED[scale][task][part] overrides the preset. A job takes the part "all", then "critic" and "generator"
# if it has one, then the part named as its method. `max_train` caps the training and validation rows.
REDUCED: dict[str, dict[str, dict[str, dict[str, Any]]]] = {
    "paper": {},
    "small": {
        # An epoch of the pooled rows would double the critic's steps.
        "gaussians": {"pooled": {"critic__steps": 40}},
        "mnist": {
            "generator": {
                "generator__n_layers": 6,
                "generator__channels": 16,
                "generator__epochs": 12,
                "generator__batch_size": 32,
                "generator__learning_rate": 1.5e-2,
                "generator__anneal_learning_rate": True,
            },
        },
        "xray": {
            "all": {"max_train": 4000},
            "critic": {"critic__steps": 3},
            "generator": {
                "generator__channels": 32,
                "generator__n_codes": 32,
                "generator__prior_layers": 3,
                "generator__prior_channels": 32,
                "generator__epochs": 25,
                "generator__prior_epochs": 18,
                "generator__batch_size": 32,
                "generator__learning_rate": 2e-3,
                "generator__prior_learning_rate": 3e-3,
            },
        },
    },
    "quick": {
        "gaussians": {
            "all": {"max_train": 1200, "epochs": 10, "learning_rate": 0.02},
            "critic": {"critic__steps": 2},
            "generator": {"generator__epochs": 10, "generator__learning_rate": 0.02},
        },
        "mnist": {
            "all": {"max_train": 200, "epochs": 1},
            "critic": {"critic__steps": 1},
            "generator": {"generator__n_layers": 2, "generator__channels": 6, "generator__epochs": 1},
        },
        "xray": {
            "all": {"max_train": 200, "epochs": 1},
            "critic": {"critic__steps": 1},
            "generator": {
                "generator__channels": 16,
                "generator__prior_layers": 1,
                "generator__prior_channels": 16,
                "generator__epochs": 1,
                "generator__prior_epochs": 1,
            },
        },
    },
}


def jobs(scale: str, images: dict[str, Any] | None = None) -> Iterator[Job]:
    """Seed by seed, so that a run cut short has whole tables."""
    sections = ["table3"] if images else list(SECTIONS)
    seeds = SMALL_SEEDS if scale == "small" else dict.fromkeys(sections, SEEDS[scale])
    runs = [(name, seed) for name in sections for seed in seeds[name]]
    for section, seed in sorted(runs, key=lambda run: seeds[run[0]].index(run[1])):
        for method in SECTIONS[section]:
            reduced = _reduced(scale, TASKS[section], method)
            settings = {"section": section, "method": method, "seed": seed, "reduced": reduced}
            yield Job(compute, settings | ({"images": images} if images else {}))


def _reduced(scale: str, task: str, method: str) -> dict[str, Any]:
    parts = REDUCED[scale].get(task, {})
    if method == "default":
        return {name: value for name, value in parts.get("all", {}).items() if name == "max_train"}
    used = {"none": [], "reweight": ["critic"]}.get(METHODS[method]["randomization"], ["critic", "generator"])
    reduced: dict[str, Any] = {}
    for part in ("all", *used, method):
        reduced |= parts.get(part, {})
    # What defines a method is never reduced.
    return {name: value for name, value in reduced.items() if name not in METHODS[method]}


def compute(**settings: Any) -> Figures:
    from unspur.neural import NeuralNuRDClassifier

    warm_up_torch()
    name, method, seed = TASKS[settings["section"]], settings["method"], settings["seed"]
    overrides = dict(settings["reduced"])
    max_train = overrides.pop("max_train", None)

    def fit(task: tasks.Task) -> Any:
        common = {"device": "cpu", "random_state": seed}
        if method == "default":
            model = NeuralNuRDClassifier(**common)
        else:
            model = NeuralNuRDClassifier.from_preset(
                f"nurd-{name}", cv=[(task.train, task.validation)], **common, **METHODS[method], **overrides
            )
        return model.fit(task.X, task.y, nuisance=task.z, groups=task.groups)

    if name == "xray":
        images = tasks.load(settings["images"]) if "images" in settings else data.small_xrays()
        if method == "oracle":
            hospitals = [tasks.one_hospital(images, number, seed, max_train) for number in (0, 1)]
            models, times = zip(*(timed(fit, task) for task in hospitals), strict=True)
            first, second = (t.score(m)["accuracy"] for t, m in zip(hospitals, models, strict=True))
            return {"oracle": (first + second) / 2, "first": first, "second": second, "seconds": sum(times)}
        task = (tasks.marked if settings["section"] == "marked" else tasks.xray)(images, seed, max_train)
    else:
        task = {"gaussians": tasks.gaussians, "mnist": tasks.mnist}[name](seed, max_train)

    with warnings.catch_warnings(record=True, action="always") as said:
        model, seconds = timed(fit, task)
    figures = task.score(model) | {"seconds": seconds, "rows": len(task.y)}
    randomization = METHODS.get(method, {}).get("randomization")
    if randomization == "reweight":
        figures["randomized"] = _reweighted_accuracy(model, task)
    elif randomization == "generate":
        figures["randomized"] = _generated_accuracy(model, task, seed)
        figures["warned"] = any("has not randomised" in str(each.message) for each in said)
        figures |= samples.check(model.generator_, task, settings, centre_only=name == "xray")
    elif randomization == "both":
        figures["randomized"] = (
            _reweighted_accuracy(model, task) + _generated_accuracy(model, task, seed)
        ) / 2
    return figures


def _reweighted_accuracy(model: Any, task: tasks.Task) -> float:
    rows = task.validation
    right = model.predict(task.X[rows]) == task.y[rows]
    return float(np.average(right, weights=np.asarray(model.result_.weights)[rows]))


def _generated_accuracy(model: Any, task: tasks.Task, seed: int) -> float:
    from unspur.neural import generate_randomized

    y, z = task.y[task.validation], task.z[task.validation]
    generated = generate_randomized(model.generator_, y, z, random_state=seed)
    return float(np.mean(model.predict(generated.X) == generated.y))
