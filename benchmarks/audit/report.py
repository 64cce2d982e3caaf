"""The audit's tables."""

from collections.abc import Sequence

import numpy as np

from ..common import flip_tasks
from ..common.results import Results, markdown, mean_and_error, number
from .jobs import IRRELEVANT_ROWS, MODELS, SIMULATIONS, TIMED_CASES

Rows = Sequence[tuple[str, str]]


def tables(results: Results) -> dict[str, str]:
    return {
        "detection": _detection(results),
        "time": _times(results),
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


def _noise_runs(results: Results, figure: str) -> np.ndarray:
    return np.concatenate(
        [
            results.seeds(figure, section="irrelevant", task=task, learner=learner, nuisance=nuisance)
            for task, learner in IRRELEVANT_ROWS
            for nuisance in flip_tasks.NOISE_KINDS
        ]
    )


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


def _detection(results: Results) -> str:
    def over_cases(section: str) -> list[float]:
        return [_percent(results, "found", section, case) for case in SIMULATIONS[section]]

    percentages = {
        "leakage found where there is none, highest simulation": np.max(over_cases("alarms")),
        "leakage through the variance alone found, lowest simulation": np.min(over_cases("power")),
        "leakage of a plain model found, flip tasks": 100 * _flip(results, "found").mean(),
        '"switch", flip tasks': 100 * _flip(results, "switch").mean(),
        '"switch", irrelevant nuisance': 100 * _noise_runs(results, "switch").mean(),
    }
    return markdown(
        ["outcome", "% of runs"], ([name, number(each, ".1f")] for name, each in percentages.items())
    )


def _times(results: Results) -> str:
    def row(case: str) -> list[str]:
        reading, auditing, memory = (
            results.seeds(figure, section="time", case=case).mean()
            for figure in ("read_seconds", "seconds", "megabytes")
        )
        return [
            case,
            number(reading, ".1f", " s"),
            number(auditing, ".1f", " s"),
            number(memory, ".0f", " MB"),
        ]

    return markdown(["case", "reading the file", "audit", "peak memory"], map(row, TIMED_CASES))
