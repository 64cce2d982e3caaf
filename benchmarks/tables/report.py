"""The tables of planted shortcuts."""

from functools import partial
from itertools import product, starmap

import numpy as np

from ..common.flip_tasks import NOISE_KINDS, ROWS, TABLES, TASKS
from ..common.peers import METHODS
from ..common.results import Results, markdown, mean_and_error, number
from .jobs import BUILT_IN, GIVEN_LEARNERS, HEART_METHODS, SINGLE_TASKS, TIMED_ROWS

_NAMES = {"leace": "LEACE", "nurd": "**NuRD**", "unconfounded": "*unconfounded*"}
_FLIP_FIGURES = ("train_like", "flipped", "worst_case")
_SINGLE_TITLES = {
    "gaussians": "Gaussians",
    "regression": "Gaussian regression",
    "bike": "bike rentals",
    "digits": "ten-colour digits",
}


def tables(results: Results) -> dict[str, str]:
    return {
        "flip": _flip_rows(results),
        "flip-means": _flip_means(results),
        "flip-default": _flip_default(results),
        "built-in": _built_in(results),
        "others": _other_tasks(results),
        "calibration": _calibration(results),
        "irrelevant": _irrelevant(results),
        "time": _times(results),
        "heart": _heart(results),
    }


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
        figures = (mean_and_error(_by_row(results, figure, method).mean(axis=0)) for figure in _FLIP_FIGURES)
        return [_name(method), *figures]

    return markdown(["method", "train-like", "flipped", "worst case"], map(row, METHODS))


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


def _built_in(results: Results) -> str:
    def row(name: str, figure: str, **where: str) -> list[str]:
        return [
            name,
            *(
                mean_and_error(results.seeds(figure, learner=each, method="nurd", **where))
                for each in BUILT_IN
            ),
        ]

    flipped = (row(task, "worst_case", section="flip", task=task) for task in TASKS)
    others = (row(title, "held", section=section) for section, title in _SINGLE_TITLES.items())
    return markdown(["task", *BUILT_IN], [*flipped, *others])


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


def _irrelevant(results: Results) -> str:
    def row(task: str, learner: str) -> list[str]:
        seeds = partial(results.seeds, "accuracy", section="irrelevant", task=task, learner=learner)
        changes = (seeds(method="nurd", nuisance=kind) - seeds(method="plain") for kind in NOISE_KINDS)
        return [task, learner, *map(mean_and_error, changes)]

    return markdown(["task", "learner", *NOISE_KINDS], starmap(row, product(TABLES, GIVEN_LEARNERS)))


def _times(results: Results) -> str:
    def row(rows: int, nuisance: str, learner: str) -> list[str]:
        seeds = partial(results.seeds, section="time", rows=rows, nuisance=nuisance, learner=learner)
        times = (number(seeds(figure).mean(), ".3f", " s") for figure in ("plain_seconds", "seconds"))
        return [f"{rows:,}", nuisance, learner, *times]

    cases = product(TIMED_ROWS, NOISE_KINDS, GIVEN_LEARNERS)
    return markdown(["rows", "nuisance", "learner", "plain", "**NuRD**"], starmap(row, cases))


def _heart(results: Results) -> str:
    def cell(learner: str, method: str) -> str:
        if learner == "default" and method != "nurd":
            return ""
        return mean_and_error(results.seeds("accuracy", section="heart", learner=learner, method=method))

    learners = (*GIVEN_LEARNERS, "default")
    rows = ([learner, *(cell(learner, method) for method in HEART_METHODS)] for learner in learners)
    return markdown(["learner", *map(_name, HEART_METHODS)], rows)
