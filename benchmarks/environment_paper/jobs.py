"""The paper's experiments, and where each scale departs from its settings, which the presets hold."""

from functools import partial
from itertools import product
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from ..common import colored_mnist, data, flip_tasks
from ..common.costs import timed, warm_up_torch
from ..common.peers import unless_refused
from ..common.runner import SEEDS, Figures, Job
from . import reported, tasks

NOISES = (0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35)
FIRST, SECOND = "first 0.2", "hues 0.01"  # the paper's Colored MNIST I and II
# For each section, its tasks and methods. `report.NAMES` says what each method is.
SECTIONS = {
    "mnist1": (tuple(f"first {noise}" for noise in NOISES), ("plain", "eiil", "vae", "irm", "inferred")),
    "preset": ((FIRST,), ("vae",)),
    "published": (("first 0.25",), ("irm", "eiil")),  # at the label noise of those methods' own papers
    "mnist2": ((SECOND,), ("plain", "plain-long", "eiil", "eiil-long", "vae", "color", "irm", "inferred")),
    "table-s1": ((SECOND,), ("vae",)),
    "figure-s1": ((SECOND,), ("vae", "eiil")),
    "celeba": (("celeba",), ("plain", "eiil", "vae", "irm", "inferred")),
    "features": (("features",), ("plain", "eiil", "vae")),
}
_UNREDUCED = ("preset", "published", "celeba", "features")
_RUN_ONCE = ("first 0.05", "first 0.15", "first 0.3", "first 0.35")
_WITH_REFERENCE = ("eiil", "eiil-long", "vae", "color")
S2_IMAGES, PROBE_ROWS = 2000, 20_000
LONG_EPOCHS, LONG_BATCH_SIZE = 20, 256  # of "plain-long", which is also the reference of "eiil-long"

BETAS = (0.1, 0.5, 1, 5, 10, 50, 100)
REFERENCE_EPOCHS = {"quick": (1, 2), "small": (1, 3, 10), "paper": (1, 3, 10, 20, 50, 100)}

# REDUCED[scale][part] overrides the preset on Colored MNIST. A job takes the part "all", then its method's.
# `width` is the MLP's, and `rows` caps the training rows. Any reduction also halves the side of II's images.
REDUCED: dict[str, dict[str, dict[str, Any]]] = {
    "paper": {},
    "small": {
        "all": {"width": 128, "steps": 250, "warm_up": 100, "batch_size": 4000, "learning_rate": 2e-3},
        "eiil": {"split": "closed-form"},
        "vae": {"split": "closed-form", "reference__width": 128},
        "inferred": {"epochs": 3},
    },
    "quick": {
        "all": {"rows": 2000, "width": 16, "steps": 10, "warm_up": 4, "learning_rate": 1e-2},
        "eiil": {"split": "closed-form"},
        "vae": {"split": "closed-form", "reference__width": 32, "reference__epochs": 3},
        "inferred": {"epochs": 3},
    },
}


def reduced_for(scale: str, method: str) -> dict[str, Any]:
    """A variant of a method takes that method's reductions."""
    part = "vae" if method == "color" else method.partition("-")[0]
    return REDUCED[scale].get("all", {}) | REDUCED[scale].get(part, {})


def _reduced_in_section(scale: str, section: str, method: str) -> dict[str, Any]:
    """Only the quick scale reduces the published settings and the feature vectors."""
    return {} if scale != "quick" and section in _UNREDUCED else reduced_for(scale, method)


def _seeds(scale: str, section: str, task: str, method: str) -> range:
    """`small` gives the paper's main result its five restarts, and the slowest fits and some points of a curve one."""
    if scale != "small":
        return SEEDS[scale]
    if section in ("preset", "published", "table-s1", "figure-s1") or task in _RUN_ONCE:
        return range(1)
    return range(5) if (task, method) == (FIRST, "vae") else SEEDS[scale]


def jobs(scale: str, features: dict[str, Any] | None = None) -> list[Job]:
    """Seed by seed, so that a run cut short has whole tables."""
    sweeps = {
        "table-s1": [{"beta": beta} for beta in BETAS],
        "figure-s1": [{"epochs": epochs} for epochs in REFERENCE_EPOCHS[scale]],
        "features": [{"features": features} if features else {}],
    }
    made = [
        Job(
            compute,
            {"section": section, "task": task, "method": method, "seed": seed}
            | point
            | {"reduced": _reduced_in_section(scale, section, method)},
        )
        for section in (["features"] if features else SECTIONS)
        for task, method, point in product(*SECTIONS[section], sweeps.get(section, [{}]))
        for seed in _seeds(scale, section, task, method)
    ]
    return sorted(made, key=lambda job: job.settings["seed"])


def build(method: str, task: str, shape: tuple[int, ...], seed: int, reduced: dict[str, Any]) -> Any:
    """The method's preset, with the reductions that are the model's."""
    from unspur.neural import IRMClassifier, NeuralNuRDClassifier
    from unspur.sources import Inferred

    if method == "inferred":
        body = colored_mnist.mlp(shape, reduced.get("width", 390), seed) if len(shape) == 3 else None
        training = {name: reduced[name] for name in ("epochs", "learning_rate") if name in reduced}
        return NeuralNuRDClassifier(body, nuisance=Inferred(), device="cpu", random_state=seed, **training)
    preset = "vae-celeba" if len(shape) == 1 else "vae-mnist-1" if task.startswith("first") else "vae-mnist-2"
    overrides = {name: value for name, value in reduced.items() if name not in ("rows", "width", "epochs")}
    if "width" in reduced:
        overrides["network"] = colored_mnist.mlp(shape, reduced["width"], seed)
    if method == "plain":
        overrides = {name: value for name, value in overrides.items() if not name.startswith("reference")}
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


def fit_vae(name: str, seed: int, reduced: dict[str, Any], **changes: Any) -> tuple[Any, colored_mnist.Task]:
    """Algorithm 1's reference alone, and its task."""
    task, rows = _problem(name, seed, reduced, {}), slice(reduced.get("rows"))
    vae = build("vae", name, task.X.shape[1:], seed, reduced).reference
    return vae.set_params(device="cpu", random_state=seed, **changes).fit(task.X[rows], task.y[rows]), task


def compute(
    section: str, task: str, method: str, seed: int, reduced: dict[str, Any], **point: Any
) -> Figures:
    """A refused fit has `refused` = 1 and the plain fit's accuracy, which is what its user is left with."""
    warm_up_torch()
    if section == "table-s1":
        return _color_scores(*fit_vae(task, seed, reduced, beta=point["beta"]), seed)
    problem, rows = _problem(task, seed, reduced, point), slice(reduced.get("rows"))
    X, y = problem.X[rows], problem.y[rows]

    def fit(method: str, overrides: dict[str, Any]) -> Any:
        def new(name: str) -> Any:
            return build(name, task, X.shape[1:], seed, overrides)

        if method == "plain":
            return _fit_pooled(new("plain"), X, y)
        if method == "plain-long":
            steps = LONG_EPOCHS * len(y) // LONG_BATCH_SIZE
            return _fit_pooled(new("plain").set_params(l2=0, steps=steps, batch_size=LONG_BATCH_SIZE), X, y)
        if method == "irm":
            return new("irm").fit(X, y, environment=problem.environment[rows])
        if method == "color":
            return _fit_with_reference(new("vae"), _fit_pooled(new("plain"), X, problem.z[rows]), X, y)
        if method == "eiil-long":
            return _fit_with_reference(new("eiil"), fit("plain-long", overrides), X, y)
        return new(method).fit(X, y)

    attempt = fit if method in ("plain", "irm") else partial(unless_refused, fit)
    epochs = {"reference_epochs": point["epochs"]} if "epochs" in point else {}
    model, seconds = timed(attempt, method, reduced | epochs)
    figures = {"seconds": seconds, "refused": float(model is None)}
    if section not in _UNREDUCED and method in _WITH_REFERENCE:
        figures |= _reference_scores(model, problem, rows, seed)
    if (section, method) == ("mnist2", "vae"):
        figures |= _latent_scores(model, problem, seed)
    if model is None:
        model = fit("plain", reduced)
    return problem.score(model) | figures


def _fit_pooled(model: Any, X: np.ndarray, y: np.ndarray) -> Any:
    """With no penalty, two arbitrary halves are just the pooled rows."""
    return model.fit(X, y, environment=np.arange(len(y)) % 2)


def _fit_with_reference(model: Any, reference: Any, X: np.ndarray, y: np.ndarray) -> Any:
    """Lines 4 to 13 of Algorithm 1, with a reference that is already fitted."""
    from unspur.neural._papers.environments import infer_environment

    logits = reference.decision_function(X)
    environment = infer_environment(logits, y, model.split, model.split_steps, model.random_state)
    model.set_params(reference=None).fit(X, y, environment=environment)
    model.reference_ = reference
    return model


def _problem(task: str, seed: int, reduced: dict[str, Any], point: dict[str, Any]) -> Any:
    if "features" in point:
        return tasks.problem(point["features"], seed)
    if task == "celeba":
        return tasks.celeba(seed)
    if task == SECOND:
        return colored_mnist.hues(seed, side=14 if reduced else 28)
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
    """On unseen digits in uniform colours: eq. S2, and the accuracy on colour that the paper reports in its place."""
    from unspur.metrics import spurious_feature_score

    X, color = _in_uniform_colors(task, seed)
    return {
        "s2": spurious_feature_score(reference.predict, X, colored_mnist.swap_digits, random_state=seed),
        "follows_color": float(np.mean(reference.predict(X) == color)),
    }


def _latent_scores(model: Any, task: colored_mnist.Task, seed: int) -> Figures:
    """Figure 2: the VAE's classifier, and a linear one fitted to the labels from the frozen core part."""
    if model is None:
        return dict.fromkeys(reported.FIGURE_2, 0.0)
    vae, (X, color) = model.reference_, _in_uniform_colors(task, seed)
    head = LogisticRegression(max_iter=1000).fit(vae.encode(task.X[:PROBE_ROWS])[1], task.y[:PROBE_ROWS])
    predictions = {"spurious": vae.predict(X), "core": head.predict(vae.encode(X)[1])}
    truths = {"color": color, "digit": data.mnist("t10k")[1][:S2_IMAGES]}
    return {
        f"{part}_{name}": float(np.mean(predictions[part] == truths[name]))
        for part, name in product(predictions, truths)
    }


def _in_uniform_colors(task: colored_mnist.Task, seed: int) -> tuple[np.ndarray, np.ndarray]:
    color = np.random.default_rng(seed).integers(len(task.tints), size=S2_IMAGES)
    return colored_mnist.paint(task.test_shapes[:S2_IMAGES], task.tints[color]), color
