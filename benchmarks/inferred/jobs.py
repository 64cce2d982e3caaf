"""Every method on every task. Settings are part of a job's key, so a change reruns the jobs that it touches."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from ..common.colored_mnist import mlp
from ..common.costs import timed, warm_up_torch
from ..common.learners import make_learner
from ..common.measures import with_held
from ..common.peers import unless_refused
from ..common.problems import Problem
from ..common.runner import SEEDS, Figures, Job
from ..environment_paper import jobs as paper_jobs
from . import no_shortcut, tasks

PEERS = ("plain", "eiil", "jtt", "xrm")
# For each section, its tasks and methods. The method "inferred" fits a plain model of its own too.
SECTIONS = {
    "digits": (("first 0", "first 0.1", "first 0.25", "second 0.01"), (*PEERS, "inferred", "known")),
    "xray": (("xray",), ("inferred",)),
    "flip": (tuple(tasks.LEARNERS), ("inferred", "known")),
    "none": ((*no_shortcut.TEXTS, "grey 0.1", *no_shortcut.TABLES), ("inferred",)),
    "reversed": (("easy 0.05",), ("inferred",)),
}
WITH_TWO_SEEDS = ("second 0.01", "easy 0.05")  # at the small scale, since their comparisons are slow

# `inferred` and `known` on Colored MNIST: the MLP's width, and arguments of NeuralNuRDClassifier.
NURD: dict[str, Any] = {"width": 128, "epochs": 3, "learning_rate": 2e-3}

_TRAINING = {"width": 128, "epochs": 20, "batch_size": 256, "learning_rate": 2e-3}
# EIIL has the reduced setting of benchmarks.environment_paper. X-rays and tables run with the defaults.
ON_DIGITS: dict[str, dict[str, Any]] = {
    "inferred": NURD,
    "known": NURD,
    "plain": _TRAINING,
    "jtt": _TRAINING | {"first_epochs": 1},
    "xrm": _TRAINING | {"twin_steps": 400, "twin_batch_size": 512, "twin_rates": [1e-4, 1e-3, 1e-2]},
}

# What the quick scale overrides, for the methods that have the setting, and its cap on training rows.
QUICK = {"width": 32, "twin_steps": 20, "epochs": 4}
QUICK_ROWS = 3000


def jobs(scale: str) -> Iterator[Job]:
    """Seed by seed, so that a run cut short has whole tables."""
    for seed, (section, (names, chosen)) in product(SEEDS[scale], SECTIONS.items()):
        for task, method in product(names, chosen):
            if scale == "small" and seed == 2 and method == "inferred" and task in WITH_TWO_SEEDS:
                continue
            job = {"section": section, "task": task, "method": method, "seed": seed}
            yield Job(compute, job | {"options": _options(scale, task, method)})


def _options(scale: str, task: str, method: str) -> dict[str, Any]:
    if task == "xray" or not tasks.has_images(task):
        return {}
    if method == "eiil":
        return paper_jobs.reduced_for(scale, "eiil")
    options = ON_DIGITS[method]
    if scale != "quick":
        return dict(options)
    quick = {name: QUICK.get(name, value) for name, value in options.items()}
    return quick | {"rows": QUICK_ROWS}


def compute(section: str, task: str, method: str, seed: int, options: dict[str, Any]) -> Figures:
    """A peer that is refused has `refused` = 1 and the plain fit's accuracy, which is what its user is left with."""
    if tasks.has_images(task):
        warm_up_torch()
    options = dict(options)
    problem = tasks.problem(task, seed, options.pop("rows", None))
    if method == "inferred":
        return _compare(problem, task, seed, options)
    fit = _fit if method == "plain" else partial(unless_refused, _fit)
    model, seconds = timed(fit, problem, task, method, seed, options)
    figures = {"seconds": seconds, "refused": float(model is None)}
    if model is None:
        model = _fit(problem, task, "plain", seed, ON_DIGITS["plain"])
    return _scores(problem, model) | figures


def _scores(problem: Problem, model: Any, prefix: str = "") -> Figures:
    scores = with_held(problem.score(model))
    return {prefix + name: scores[name] for name in ("train_like", "flipped", "held")}


def _fit(problem: Problem, task: str, method: str, seed: int, options: dict[str, Any]) -> Any:
    if method == "known":
        return _nurd(problem, task, seed, **options).fit(problem.X, problem.y, nuisance=problem.z)
    if method == "eiil":
        return paper_jobs.build("eiil", task, problem.X.shape[1:], seed, options).fit(problem.X, problem.y)
    from . import peers

    return getattr(peers, method)(problem.X, problem.y, seed, **options)


def _nurd(problem: Problem, task: str, seed: int, width: int | None = None, **options: Any) -> Any:
    from unspur import NuRDClassifier

    if task in tasks.LEARNERS:
        return NuRDClassifier(make_learner(tasks.LEARNERS[task], seed), random_state=seed)
    if task in no_shortcut.SOURCES:
        learner = "linear" if task in no_shortcut.TEXTS else "trees"
        return NuRDClassifier(learner, class_prior="balanced", random_state=seed)
    from unspur.neural import NeuralNuRDClassifier

    body = mlp(problem.X.shape[1:], width, seed) if width else None
    return NeuralNuRDClassifier(body, device="cpu", random_state=seed, **options)


def _compare(problem: Problem, task: str, seed: int, options: dict[str, Any]) -> Figures:
    """The comparison that `unspur fit` makes. The figures without a prefix are NuRD's, whichever is recommended."""
    from unspur._nurd.rows import Arguments
    from unspur._questions.compare.api import fitted_to_compare
    from unspur.sources import Inferred

    model = _nurd(problem, task, seed, **options).set_params(nuisance=Inferred())

    def compare() -> Any:
        with fitted_to_compare(model, Arguments(problem.X, problem.y, groups=problem.groups)) as fitted:
            return fitted.compare(full=False)

    report, seconds = timed(compare)
    source = model.nuisance_source_
    figures = {
        "seconds": seconds,
        "switched": float(report.recommended != "plain"),
        "vae": float(source.reference_name_ == "VAE"),
        "clarity": float(source.clarity_),
    }
    for prefix, name in {"": "NuRD", "plain_": "plain", "best_": report.recommended}.items():
        figures |= _scores(problem, report.models[name], prefix)
    if probe := tasks.probe(task, seed):
        X, z, weights = probe
        agrees = np.asarray(source.transform(X)) == [f"like {level}" for level in z]
        figures["agreement"] = float(np.average(agrees, weights=weights))
    return figures
