"""The targets and tables of planted shortcuts."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np

from ..common.flip_tasks import NOISE_KINDS, ROWS, TABLES, TASKS
from ..common.peers import METHODS, PEERS
from ..common.results import (
    Results,
    Target,
    at_most,
    markdown,
    mean_and_error,
    number,
    targets_table,
)
from .jobs import GIVEN_LEARNERS, HEART_METHODS, SINGLE_TASKS, TIMED_ROWS

_NAMES = {"leace": "LEACE", "nurd": "**NuRD**", "unconfounded": "*unconfounded*"}
_FLIP_FIGURES = ("train_like", "flipped", "worst_case")
_TIMED = tuple(product(TIMED_ROWS, NOISE_KINDS, GIVEN_LEARNERS))
_IRRELEVANT = tuple(product(TABLES, GIVEN_LEARNERS))
_CALIBRATED = {
    "Gaussians": [{"section": "gaussians", "learner": learner} for learner in (*GIVEN_LEARNERS, "default")],
    "flip rows": [{"section": "flip", "task": task, "learner": learner} for task, learner in ROWS],
    "flip tasks with the default learner": [
        {"section": "flip", "task": task, "learner": "default"} for task in TASKS
    ],
}
_SINGLE_TITLES = {
    "gaussians": "Gaussians",
    "regression": "Gaussian regression",
    "bike": "bike rentals",
    "digits": "ten-colour digits",
}


def tables(results: Results) -> dict[str, str]:
    return {
        "targets": targets_table(targets(results)),
        "flip": _flip_rows(results),
        "flip-means": _flip_means(results),
        "flip-default": _flip_default(results),
        "others": _other_tasks(results),
        "calibration": _calibration(results),
        "heart": _heart(results),
    }


def targets(results: Results) -> Iterator[Target]:
    def held(section: str, learner: str, method: str = "nurd") -> float:
        return results.seeds("held", section=section, learner=learner, method=method).mean()

    def gain(section: str, learner: str) -> float:
        return held(section, learner) - held(section, learner, "reweighted")

    yield Target("Gaussians, held accuracy in %, default learner", 100 * held("gaussians", "default"), 62)
    yield Target("Gaussians, held accuracy in %, trees", 100 * held("gaussians", "trees"), 61)
    yield Target(
        "Gaussian regression, held R², default learner", held("regression", "default"), 0.65, True, ".3f"
    )

    worst = {method: 100 * _by_row(results, "worst_case", method).mean(axis=1) for method in METHODS}
    ours, peers = worst["nurd"], np.array([worst[peer] for peer in PEERS])
    for name, reference, bound in (
        ("mean worst case, points over the best single peer", peers.mean(axis=1).max(), 2),
        ("mean worst case, points over unconfounded", worst["unconfounded"].mean(), -2),
    ):
        yield Target(f"Flip rows, {name}", ours.mean() - reference, bound, style="+.2f")
    margin = (ours - peers.max(axis=0)).min()
    yield Target("Flip rows, points over a row's best peer, lowest", margin, -1.5, style="+.2f")

    yield Target("Bike rentals, held R² over reweighted", gain("bike", "trees"), 0, style="+.3f")
    for learner, bound in (("linear", 0), ("trees", 5)):
        name = f"Ten-colour digits, points over reweighted, {learner}"
        yield Target(name, 100 * gain("digits", learner), bound, style="+.2f")

    changes = [
        _noise_change(results, *row, nuisance).mean() for row in _IRRELEVANT for nuisance in NOISE_KINDS
    ]
    yield Target("Irrelevant nuisance, points over plain, lowest", 100 * np.min(changes), -1, style="+.2f")
    for name, rows in _CALIBRATED.items():
        highest = np.max([_debiased_error(results, method="nurd", **row) for row in rows])
        yield at_most(f"Calibration error, {name}, highest", highest, 0.03, ".3f")
    used = np.max([_allowance_used(results, *row) for row in _TIMED])
    yield at_most("Time as a share of 12 plain fits + 0.5 s, highest", used, 1)


def _name(method: str) -> str:
    return _NAMES.get(method, method)


def _by_row(results: Results, figure: str, method: str) -> np.ndarray:
    """A row for each flip row, a column for each seed. A row with fewer seeds is filled with its mean."""
    seeds = partial(results.seeds, figure, section="flip", method=method)
    rows = [seeds(task=task, learner=learner) for task, learner in ROWS]
    return np.array([np.pad(row, (0, max(map(len, rows)) - len(row)), mode="mean") for row in rows])


def _flip_rows(results: Results) -> str:
    seeds = partial(results.seeds, "worst_case", section="flip")
    rows = [
        [task, learner, *(mean_and_error(seeds(task=task, learner=learner, method=name)) for name in METHODS)]
        for task, learner in ROWS
    ]
    means = (mean_and_error(_by_row(results, "worst_case", method).mean(axis=0)) for method in METHODS)
    return markdown(["task", "learner", *map(_name, METHODS)], [*rows, ["**mean**", "", *means]])


def _flip_means(results: Results) -> str:
    def row(method: str) -> list[str]:
        ours, plain = (_by_row(results, "seconds", name).mean(axis=1) for name in (method, "plain"))
        figures = (mean_and_error(_by_row(results, figure, method).mean(axis=0)) for figure in _FLIP_FIGURES)
        return [_name(method), *figures, number(np.median(ours / plain), ".1f", "×")]

    return markdown(["method", "train-like", "flipped", "worst case", "time"], map(row, METHODS))


def _flip_default(results: Results) -> str:
    def row(task: str) -> list[str]:
        settings = {"section": "flip", "task": task, "learner": "default", "method": "nurd"}
        figures = (mean_and_error(results.seeds(figure, **settings)) for figure in _FLIP_FIGURES)
        plain = results.seeds("seconds", section="flip", task=task, learner="linear", method="plain")
        return [
            task,
            *figures,
            number(results.seeds("seconds", **settings).mean() / plain.mean(), ".1f", "×"),
        ]

    return markdown(["task", "train-like", "flipped", "worst case", "time"], map(row, TASKS))


def _other_tasks(results: Results) -> str:
    def cell(section: str, learner: str, method: str) -> str:
        if method not in (("nurd",) if learner == "default" else SINGLE_TASKS[section][2]):
            return ""
        held = results.seeds("held", section=section, learner=learner, method=method)
        is_r2 = section in ("regression", "bike")
        return mean_and_error(held, scale=1, digits=3) if is_r2 else mean_and_error(held)

    rows = (
        [_SINGLE_TITLES[section], learner, *(cell(section, learner, method) for method in METHODS)]
        for section, (_, learners, _) in SINGLE_TASKS.items()
        for learner in (*learners, "default")
    )
    return markdown(["task", "learner", *map(_name, METHODS)], rows)


def _noise_change(results: Results, task: str, learner: str, nuisance: str) -> np.ndarray:
    seeds = partial(results.seeds, "accuracy", section="irrelevant", task=task, learner=learner)
    return seeds(method="nurd", nuisance=nuisance) - seeds(method="plain")


def _debiased_error(results: Results, **settings: str) -> float:
    return np.sqrt(np.maximum(results.seeds("calibration_squared", **settings).mean(), 0))


def _calibration(results: Results) -> str:
    def cell(task: str, learner: str, method: str = "nurd") -> str:
        if learner == "trees" and task == "reviews-tfidf":
            return ""
        where = {"section": "gaussians"} if task == "Gaussians" else {"section": "flip", "task": task}
        return number(_debiased_error(results, learner=learner, method=method, **where), ".3f")

    others, learners = ("plain", "reweighted", "unconfounded"), (*GIVEN_LEARNERS, "default")
    rows = (
        [task, *(cell(task, "linear", name) for name in others), *(cell(task, name) for name in learners)]
        for task in ("Gaussians", *TASKS)
    )
    header = [*(f"{_name(name)}, linear" for name in others), *(f"**NuRD**, {name}" for name in learners)]
    return markdown(["task", *header], rows)


def _allowance_used(results: Results, rows: int, nuisance: str, learner: str) -> float:
    seeds = partial(results.seeds, section="time", rows=rows, nuisance=nuisance, learner=learner)
    return seeds("seconds").mean() / (12 * seeds("plain_seconds").mean() + 0.5)


def _heart(results: Results) -> str:
    def cell(learner: str, method: str) -> str:
        if learner == "default" and method != "nurd":
            return ""
        return mean_and_error(results.seeds("accuracy", section="heart", learner=learner, method=method))

    learners = (*GIVEN_LEARNERS, "default")
    rows = ([learner, *(cell(learner, method) for method in HEART_METHODS)] for learner in learners)
    return markdown(["learner", *map(_name, HEART_METHODS)], rows)
