"""Every method on every task, with the same rows and the same learner."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from ..common import data, flip_tasks, problems
from ..common.costs import timed
from ..common.flip_tasks import NOISE_KINDS
from ..common.learners import make_learner, table_encoder
from ..common.peers import METHODS, PEERS, import_ahead
from ..common.runner import SEEDS, Figures, Job
from . import tasks

GIVEN_LEARNERS = ("linear", "trees")
BUILT_IN = {"built-in linear": "linear", "built-in trees": "trees", "default": None}
TIMED_ROWS = (1000, 10_000)
_OVER_A_MINUTE = {("reviews-minilm", "trees", "fairlearn")}

# fairlearn's equalised odds needs two classes.
_WITHOUT_FAIRLEARN = tuple(method for method in METHODS if method != "fairlearn")
# For each section with one task: its problem, learners and methods.
SINGLE_TASKS = {
    "gaussians": (problems.gaussians, GIVEN_LEARNERS, tuple(METHODS)),
    "regression": (tasks.gaussian_regression, ("linear",), _WITHOUT_FAIRLEARN),
    "bike": (tasks.bike, ("trees",), _WITHOUT_FAIRLEARN),
    "digits": (tasks.digits, GIVEN_LEARNERS, _WITHOUT_FAIRLEARN),
}
HEART_METHODS = (*PEERS, "nurd")


def pairings(learners: tuple[str, ...], methods: tuple[str, ...]) -> list[tuple[str, str]]:
    """Every method on every learner, and NuRD with each built-in learner."""
    return [*product(learners, methods), *product(BUILT_IN, ["nurd"])]


def jobs(scale: str) -> Iterator[Job]:
    seeds = SEEDS[scale]
    for task, seed in product(flip_tasks.TASKS, seeds):
        learners = tuple(learner for name, learner in flip_tasks.ROWS if name == task)
        for learner, method in pairings(learners, tuple(METHODS)):
            if seed in seeds[:3] or (task, learner, method) not in _OVER_A_MINUTE:
                yield Job.of(_flip, section="flip", task=task, learner=learner, method=method, seed=seed)
    for section, (_, learners, methods) in SINGLE_TASKS.items():
        for seed, (learner, method) in product(seeds, pairings(learners, methods)):
            yield Job.of(_single, section=section, learner=learner, method=method, seed=seed)
    for task, seed, learner in product(flip_tasks.TABLES, seeds, GIVEN_LEARNERS):
        fit = partial(Job.of, _irrelevant, section="irrelevant", task=task, learner=learner, seed=seed)
        yield fit(method="plain", nuisance="none")
        yield from (fit(method="nurd", nuisance=nuisance) for nuisance in NOISE_KINDS)
    for rows, nuisance, learner, seed in product(TIMED_ROWS, NOISE_KINDS, GIVEN_LEARNERS, seeds):
        yield Job.of(
            _time, section="time", rows=rows, nuisance=nuisance, learner=learner, method="nurd", seed=seed
        )
    for seed, (learner, method) in product(seeds, pairings(GIVEN_LEARNERS, HEART_METHODS)):
        yield Job.of(_heart, section="heart", learner=learner, method=method, seed=seed)


def _fit(problem: problems.Problem, learner: str, method: str, seed: int) -> tuple[Any, float]:
    """The model, and the seconds of its fit."""
    import_ahead(method)
    base = (
        BUILT_IN[learner]
        if learner in BUILT_IN
        else make_learner(learner, seed, regression=problem.regression)
    )
    return timed(METHODS[method], problem, base, seed)


def _measure(problem: problems.Problem, learner: str, method: str, seed: int) -> Figures:
    model, seconds = _fit(problem, learner, method, seed)
    return problem.score(model) | {"seconds": seconds}


def _flip(section: str, task: str, learner: str, method: str, seed: int) -> Figures:
    return _measure(flip_tasks.problem(task, seed), learner, method, seed)


def _single(section: str, learner: str, method: str, seed: int) -> Figures:
    return _measure(SINGLE_TASKS[section][0](seed), learner, method, seed)


def _irrelevant(section: str, task: str, nuisance: str, learner: str, method: str, seed: int) -> Figures:
    return _measure(flip_tasks.irrelevant(task, seed, nuisance), learner, method, seed)


def _heart(section: str, learner: str, method: str, seed: int) -> Figures:
    folds = [_measure(tasks.heart(number), learner, method, seed) for number in range(len(data.HOSPITALS))]
    return {name: np.mean([fold[name] for fold in folds]) for name in folds[0]}


def _time(section: str, rows: int, nuisance: str, learner: str, method: str, seed: int) -> Figures:
    frame, y, sex, _ = data.adult()
    chosen = np.random.default_rng(seed).choice(len(y), rows, replace=False)
    X = table_encoder().fit_transform(frame.drop(columns="age").take(chosen))
    z = sex if nuisance == "binary" else frame["age"].to_numpy(float)
    problem = problems.Problem(X, y[chosen], z[chosen], score=lambda model: {})
    return {
        "plain_seconds": np.median([_fit(problem, learner, "plain", seed)[1] for _ in range(3)]),
        "seconds": _fit(problem, learner, method, seed)[1],
    }
