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
from ..common.peers import METHODS, import_ahead, unless_refused
from ..common.problems import Problem
from ..common.runner import SEEDS, Figures, Job
from ..environment_paper import jobs as paper_jobs
from . import keep, tasks

PEERS = ("plain", "eiil", "jtt", "xrm")
# For each section, its tasks and methods.
SECTIONS = {
    "digits": (("first 0", "first 0.1", "first 0.25", "second 0.01"), (*PEERS, "inferred", "known")),
    "conflict": (("second 0.005", "second 0.02", "second 0.05"), ("plain", "inferred")),
    "xray": (("xray",), ("plain", "inferred")),
    "flip": (tuple(tasks.LEARNERS), ("plain", "inferred", "known")),
    "assumption": (("grey 0.1", "adult unconfounded", "easy 0.05"), ("plain", "inferred")),
}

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
            job = {"section": section, "task": task, "method": method, "seed": seed}
            yield Job(compute, job | {"options": _options(scale, task, method)})
    yield from keep.jobs(scale)


def _options(scale: str, task: str, method: str) -> dict[str, Any]:
    if task == "xray" or tasks.learner_of(task):
        return {}
    if method == "eiil":
        return paper_jobs.reduced_for(scale, "eiil")
    options = ON_DIGITS[method]
    if scale != "quick":
        return dict(options)
    quick = {name: QUICK.get(name, value) for name, value in options.items()}
    return quick | {"rows": QUICK_ROWS}


def compute(section: str, task: str, method: str, seed: int, options: dict[str, Any]) -> Figures:
    """A refused fit has `refused` = 1 and the plain fit's accuracy, which is what its user is left with."""
    if tasks.learner_of(task):
        import_ahead("nurd")
    else:
        warm_up_torch()
    options = dict(options)
    problem = tasks.problem(task, seed, options.pop("rows", None))
    fit = _fit if method == "plain" else partial(unless_refused, _fit)
    model, seconds = timed(fit, problem, task, method, seed, options)
    figures = {"seconds": seconds, "refused": float(model is None)}
    if method == "inferred":
        figures |= _describe_source(model, task, seed)
    if model is None:
        model = _fit(problem, task, "plain", seed, ON_DIGITS["plain"])
    scores = with_held(problem.score(model))
    kept = ("train_like", "flipped", "held", "worst_case")
    return {name: scores[name] for name in kept if name in scores} | figures


def _fit(problem: Problem, task: str, method: str, seed: int, options: dict[str, Any]) -> Any:
    if learner := tasks.learner_of(task):
        return _fit_table(problem, make_learner(learner, seed), method, seed)
    from ..common import network_peers
    from . import peers

    if method in ("inferred", "known"):
        return _fit_nurd(problem, method, seed, dict(options))
    if task == "xray":
        return network_peers.plain(problem, seed)
    if method == "eiil":
        return paper_jobs.build("eiil", task, problem.X.shape[1:], seed, options).fit(problem.X, problem.y)
    return getattr(peers, method)(problem.X, problem.y, seed, **options)


def _fit_table(problem: Problem, learner: Any, method: str, seed: int) -> Any:
    if method != "inferred":
        return METHODS["nurd" if method == "known" else method](problem, learner, seed)
    from unspur import NuRDClassifier
    from unspur.sources import Inferred

    return NuRDClassifier(learner, nuisance=Inferred(), random_state=seed).fit(problem.X, problem.y)


def _fit_nurd(problem: Problem, method: str, seed: int, options: dict[str, Any]) -> Any:
    from unspur.neural import NeuralNuRDClassifier

    body = mlp(problem.X.shape[1:], options.pop("width"), seed) if "width" in options else None
    model = NeuralNuRDClassifier(body, device="cpu", random_state=seed, **options)
    if method == "known":
        return model.fit(problem.X, problem.y, nuisance=problem.z)
    from unspur.sources import Inferred

    return model.set_params(nuisance=Inferred()).fit(problem.X, problem.y, groups=problem.groups)


def _describe_source(model: Any, task: str, seed: int) -> Figures:
    """Every seed needs the same figures, so a refused one has zeros, which the tables leave out."""
    probe = tasks.probe(task, seed)
    if model is None:
        return dict.fromkeys(["vae", "clarity", *(["agreement"] if probe else [])], 0.0)
    source = model.nuisance_source_
    figures = {"vae": float(source.reference_name_ == "VAE"), "clarity": float(source.clarity_)}
    if probe:
        X, z, weights = probe
        agrees = np.asarray(source.transform(X)) == [f"like {level}" for level in z]
        figures["agreement"] = float(np.average(agrees, weights=weights))
    return figures
