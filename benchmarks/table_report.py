"""The tables of docs/benchmarks.md, and the targets, all from the results file."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np

from .flip_tasks import ROWS, TABLES, TASKS
from .methods import METHODS, PEERS
from .report import Results, Target, machine_note, markdown, mean_and_error, number, targets_table
from .table_jobs import GIVEN_LEARNERS, HEART_METHODS, NUISANCES, SINGLE_TASKS, TIMED_ROWS, pairings

_NAMES = {"leace": "LEACE", "nurd": "**NuRD**", "unconfounded": "*unconfounded*"}
_FLIP_FIGURES = ("train_like", "flipped", "worst_case")
_TIMED = tuple(product(TIMED_ROWS, NUISANCES, GIVEN_LEARNERS))
_IRRELEVANT = tuple(product(TABLES, GIVEN_LEARNERS))
_CALIBRATED = {
    "Gaussians": [{"section": "gaussians", "learner": learner} for learner in (*GIVEN_LEARNERS, "default")],
    "flip rows": [{"section": "flip", "task": task, "learner": learner} for task, learner in ROWS],
    "flip tasks with the default learner": [
        {"section": "flip", "task": task, "learner": "default"} for task in TASKS
    ],
}
_r2 = partial(mean_and_error, scale=1, digits=3)


def tables(results: Results) -> dict[str, str]:
    return {
        "targets": targets_table(targets(results)),
        "flip": _flip_rows(results),
        "flip-means": _flip_means(results),
        "flip-default": _flip_default(results),
        **{section: _single_task(results, section) for section in SINGLE_TASKS},
        "irrelevant": _irrelevant(results),
        "calibration": _calibration(results),
        "time": _time(results),
        "heart": _heart(results),
        "machine": machine_note(results),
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

    changes = [_noise_change(results, *row, nuisance).mean() for row in _IRRELEVANT for nuisance in NUISANCES]
    yield Target("Irrelevant nuisance, points over plain, lowest", 100 * np.min(changes), -1, style="+.2f")
    for name, rows in _CALIBRATED.items():
        highest = np.max([_debiased_error(results, method="nurd", **row) for row in rows])
        yield Target(f"Calibration error, {name}, highest", highest, 0.03, False, ".3f")
    used = np.max([_allowance_used(results, *row) for row in _TIMED])
    yield Target("Time as a share of 12 plain fits + 0.5 s, highest", used, 1, False, ".2f")


def _name(method: str) -> str:
    return _NAMES.get(method, method)


def _by_row(results: Results, figure: str, method: str) -> np.ndarray:
    """A row for each flip row, a column for each seed. A row with fewer seeds is filled with its mean."""
    seeds = partial(results.seeds, figure, section="flip", method=method)
    rows = [seeds(task=task, learner=learner) for task, learner in ROWS]
    return np.array([np.pad(row, (0, max(map(len, rows)) - len(row)), mode="mean") for row in rows])


def _times_plain(results: Results, learner: str, method: str, reference: str, **settings: str) -> str:
    seconds = partial(results.seeds, "seconds", **settings)
    plain = seconds(learner=reference if learner == "default" else learner, method="plain")
    return number(seconds(learner=learner, method=method).mean() / plain.mean(), ".1f", "×")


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
        return [task, *figures, _times_plain(results, reference="linear", **settings)]

    return markdown(["task", "train-like", "flipped", "worst case", "time"], map(row, TASKS))


def _single_task(results: Results, section: str) -> str:
    _, learners, methods = SINGLE_TASKS[section]
    show = _r2 if section in ("regression", "bike") else mean_and_error

    def row(learner: str, method: str) -> list[str]:
        settings = {"section": section, "learner": learner, "method": method}
        figures = (show(results.seeds(figure, **settings)) for figure in ("train_like", "flipped", "held"))
        return [learner, _name(method), *figures, _times_plain(results, reference=learners[-1], **settings)]

    header = [
        "learner",
        "method",
        "train-like",
        "uniform" if section == "digits" else "flipped",
        "held",
        "time",
    ]
    return markdown(header, (row(*pairing) for pairing in pairings(learners, methods)))


def _noise_change(results: Results, task: str, learner: str, nuisance: str) -> np.ndarray:
    seeds = partial(results.seeds, "accuracy", section="irrelevant", task=task, learner=learner)
    return seeds(method="nurd", nuisance=nuisance) - seeds(method="plain")


def _irrelevant(results: Results) -> str:
    def row(task: str, learner: str) -> list[str]:
        plain = results.seeds("accuracy", section="irrelevant", task=task, learner=learner, method="plain")
        changes = (_noise_change(results, task, learner, nuisance) for nuisance in NUISANCES)
        return [task, learner, *map(mean_and_error, (plain, *changes))]

    header = ["task", "learner", "plain", *(f"NuRD − plain, {nuisance} noise" for nuisance in NUISANCES)]
    return markdown(header, (row(*settings) for settings in _IRRELEVANT))


def _debiased_error(results: Results, **settings: str) -> float:
    return np.sqrt(np.maximum(results.seeds("calibration_squared", **settings).mean(), 0))


def _calibration(results: Results) -> str:
    def row(settings: dict[str, str]) -> list[str]:
        others = [
            ""
            if settings["learner"] == "default"
            else number(_debiased_error(results, method=name, **settings), ".3f")
            for name in ("plain", "reweighted", "unconfounded")
        ]
        ours = number(_debiased_error(results, method="nurd", **settings), ".3f")
        binned = _r2(results.seeds("calibration_binned", method="nurd", **settings))
        return [settings.get("task", "Gaussians"), settings["learner"], *others, ours, binned]

    header = ["task", "learner", "plain", "reweighted", "*unconfounded*", "**NuRD**", "NuRD, usual estimate"]
    return markdown(header, (row(settings) for rows in _CALIBRATED.values() for settings in rows))


def _timing(results: Results, rows: int, nuisance: str, learner: str) -> tuple[np.ndarray, np.ndarray]:
    seeds = partial(results.seeds, section="time", rows=rows, nuisance=nuisance, learner=learner)
    return seeds("seconds"), seeds("plain_seconds")


def _allowance_used(results: Results, rows: int, nuisance: str, learner: str) -> float:
    ours, plain = _timing(results, rows, nuisance, learner)
    return ours.mean() / (12 * plain.mean() + 0.5)


def _time(results: Results) -> str:
    def row(rows: int, nuisance: str, learner: str) -> list[str]:
        ours, plain = _timing(results, rows, nuisance, learner)
        used = number(_allowance_used(results, rows, nuisance, learner), ".2f")
        ratio = mean_and_error(ours / plain, scale=1)
        return [f"{rows:,}", nuisance, learner, number(ours.mean(), ".2f", " s"), ratio, used]

    header = ["rows", "nuisance", "learner", "NuRD", "in plain fits", "share of 12 plain fits + 0.5 s"]
    return markdown(header, (row(*settings) for settings in _TIMED))


def _heart(results: Results) -> str:
    def cell(learner: str, method: str) -> str:
        if learner == "default" and method != "nurd":
            return ""
        return mean_and_error(results.seeds("accuracy", section="heart", learner=learner, method=method))

    learners = (*GIVEN_LEARNERS, "default")
    rows = ([learner, *(cell(learner, method) for method in HEART_METHODS)] for learner in learners)
    return markdown(["learner", *map(_name, HEART_METHODS)], rows)
