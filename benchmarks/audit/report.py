"""The audit's targets and tables."""

from collections.abc import Sequence

import numpy as np

from ..common import flip_tasks
from ..common.results import (
    Results,
    Target,
    at_most,
    markdown,
    mean_and_error,
    number,
    targets_table,
)
from . import simulations
from .jobs import IRRELEVANT_ROWS, MODELS, SIMULATIONS, TIMED_CASES

Rows = Sequence[tuple[str, str]]


def tables(results: Results) -> dict[str, str]:
    return {
        "targets": targets_table(_targets(results)),
        "flipped": _flipped(results),
        "coverage": _coverage(results),
    }


def _flip(results: Results, figure: str, rows: Rows = flip_tasks.ROWS) -> np.ndarray:
    return np.concatenate([results.seeds(figure, section="flip", task=t, learner=name) for t, name in rows])


def _errors(results: Results, model: str, rows: Rows = flip_tasks.ROWS) -> np.ndarray:
    return _flip(results, f"{model} predicted", rows) - _flip(results, f"{model} truth", rows)


def _error_ratio(results: Results, model: str, rows: Rows = flip_tasks.ROWS) -> float:
    """The root mean square of the errors, each in units of its own sampling error."""
    return float(
        np.sqrt(np.mean(_errors(results, model, rows) ** 2 / _flip(results, f"{model} variance", rows)))
    )


def _percent(results: Results, figure: str, section: str, case: str) -> float:
    return 100 * float(results.seeds(figure, section=section, case=case).mean())


def _timed(results: Results, figure: str) -> np.ndarray:
    return np.array([results.seeds(figure, section="time", case=case).mean() for case in TIMED_CASES])


def _noise_runs(results: Results, figure: str) -> np.ndarray:
    return np.concatenate(
        [
            results.seeds(figure, section="irrelevant", task=task, learner=learner, nuisance=nuisance)
            for task, learner in IRRELEVANT_ROWS
            for nuisance in flip_tasks.NOISE_KINDS
        ]
    )


def _targets(results: Results) -> list[Target]:
    def over_cases(figure: str, section: str) -> list[float]:
        return [_percent(results, figure, section, case) for case in SIMULATIONS[section]]

    targets = []
    for model in MODELS:
        name = f"Flipped accuracy, {model}"
        biases = 100 * np.array([_errors(results, model, [row]).mean() for row in flip_tasks.ROWS])
        targets += [
            at_most(f"{name}: size of the rows' mean bias, points", abs(biases.mean()), 2, ".1f"),
            at_most(f"{name}: size of a row's bias, points, highest", np.abs(biases).max(), 2, ".1f"),
            at_most(f"{name}: error over sampling error", _error_ratio(results, model), 1.25),
        ]
    widths = [_percent(results, "width", "coverage", case) for case in simulations.TWO_LEVELS]
    shares = _timed(results, "seconds") / (3 * _timed(results, "read_seconds") + 5)
    return [
        *targets,
        Target("Intervals: coverage in %, lowest", np.min(over_cases("covered", "coverage")), 85),
        at_most("Intervals: points wide at 2 levels and 500 rows a cell, highest", np.max(widths), 8, ".1f"),
        at_most("Leakage: false alarms in %, highest", np.max(over_cases("found", "alarms")), 7, ".1f"),
        Target(
            "Leakage: plain model's shortcut found, % of flip runs", 100 * _flip(results, "found").mean(), 100
        ),
        Target("Leakage: variance alone found, % of runs, lowest", np.min(over_cases("found", "power")), 95),
        Target('Verdict: "switch", % of flip runs', 100 * _flip(results, "switch").mean(), 100),
        Target(
            'Verdict: not "switch", % of runs with an irrelevant nuisance',
            100 - 100 * _noise_runs(results, "switch").mean(),
            90,
        ),
        at_most("Time as a share of 3 readings + 5 s, highest", shares.max(), 1),
        at_most("Peak memory in MB, highest", _timed(results, "megabytes").max(), 1000, ".0f"),
    ]


def _flipped(results: Results) -> str:
    def cells(model: str, rows: Rows) -> list[str]:
        truth = number(100 * _flip(results, f"{model} truth", rows).mean(), ".1f")
        bias = mean_and_error(_errors(results, model, rows))
        return [truth, bias, number(_error_ratio(results, model, rows), ".2f")]

    header = [f"{model}: {figure}" for model in MODELS for figure in ("truth", "bias", "ratio")]
    lines = ([*row, *(cell for model in MODELS for cell in cells(model, [row]))] for row in flip_tasks.ROWS)
    return markdown(["task", "learner", *header], lines)


def _coverage(results: Results) -> str:
    return markdown(
        ["simulation", "covered, %", "width", "bias of the figure"],
        (
            [
                case,
                *(
                    number(_percent(results, figure, "coverage", case), style)
                    for figure, style in (("covered", ".1f"), ("width", ".1f"), ("bias", "+.1f"))
                ),
            ]
            for case in SIMULATIONS["coverage"]
        ),
    )
