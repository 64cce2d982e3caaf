"""The audit's tables, and its targets."""

from collections.abc import Sequence

import numpy as np

from . import audit_simulations as simulations
from . import flip_tasks
from .audit_jobs import IRRELEVANT_ROWS, MODELS, NUISANCES, RUNS_A_SEED, SIMULATIONS, TIMED_CASES
from .report import Results, Target, machine_note, markdown, mean_and_error, number, targets_table

Rows = Sequence[tuple[str, str]]


def tables(results: Results) -> dict[str, str]:
    return {
        "targets": targets_table(_targets(results)),
        "flipped": _flipped(results),
        "coverage": _coverage(results),
        "leakage": _leakage(results),
        "verdicts": _verdicts(results),
        "irrelevant": _irrelevant(results),
        "time": _time(results),
        "machine": machine_note(results),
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


def _runs(results: Results, figure: str, section: str, case: str) -> str:
    return str(len(results.seeds(figure, section=section, case=case)) * RUNS_A_SEED[section])


def _timed(results: Results, figure: str) -> np.ndarray:
    return np.array([results.seeds(figure, section="time", case=case).mean() for case in TIMED_CASES])


def _allowed_seconds(results: Results) -> np.ndarray:
    return 3 * _timed(results, "read_seconds") + 5


def _noise_runs(results: Results, figure: str, rows: Rows = IRRELEVANT_ROWS) -> np.ndarray:
    return np.concatenate(
        [
            results.seeds(figure, section="irrelevant", task=task, learner=learner, nuisance=nuisance)
            for task, learner in rows
            for nuisance in NUISANCES
        ]
    )


def _targets(results: Results) -> list[Target]:
    def over_cases(figure: str, section: str) -> list[float]:
        return [_percent(results, figure, section, case) for case in SIMULATIONS[section]]

    def at_most(name: str, figure: float, bound: float, style: str = ".1f") -> Target:
        return Target(name, figure, bound, at_least=False, style=style)

    targets = []
    for model in MODELS:
        name = f"Flipped accuracy, {model}"
        biases = 100 * np.array([_errors(results, model, [row]).mean() for row in flip_tasks.ROWS])
        targets += [
            at_most(f"{name}: size of the rows' mean bias, points", abs(biases.mean()), 2),
            at_most(f"{name}: size of a row's bias, points, highest", np.abs(biases).max(), 2),
            at_most(f"{name}: error over sampling error", _error_ratio(results, model), 1.25, ".2f"),
        ]
    widths = [_percent(results, "width", "coverage", case) for case in simulations.TWO_LEVELS]
    shares = _timed(results, "seconds") / _allowed_seconds(results)
    return [
        *targets,
        Target("Intervals: coverage in %, lowest", np.min(over_cases("covered", "coverage")), 85),
        at_most("Intervals: points wide at 2 levels and 500 rows a cell, highest", np.max(widths), 8),
        at_most("Leakage: false alarms in %, highest", np.max(over_cases("found", "alarms")), 7),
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
        at_most("Time as a share of 3 readings + 5 s, highest", shares.max(), 1, ".2f"),
        at_most("Peak memory in MB, highest", _timed(results, "megabytes").max(), 1000, ".0f"),
    ]


def _flipped(results: Results) -> str:
    def line(model: str, names: Sequence[str], rows: Rows) -> list[str]:
        means = (_flip(results, f"{model} {figure}", rows).mean() for figure in ("predicted", "truth"))
        errors = _errors(results, model, rows)
        return [
            *names,
            model,
            *(number(100 * mean, ".1f") for mean in means),
            mean_and_error(errors),
            number(100 * np.sqrt(np.mean(errors**2)), ".1f"),
            number(100 * np.sqrt(_flip(results, f"{model} variance", rows).mean()), ".1f"),
            number(_error_ratio(results, model, rows), ".2f"),
        ]

    return markdown(
        ["task", "learner", "model", "predicted", "truth", "bias", "error", "sampling error", "ratio"],
        (line(model, row, [row]) for model in MODELS for row in flip_tasks.ROWS),
    )


def _coverage(results: Results) -> str:
    return markdown(
        ["simulation", "runs", "covered, %", "width", "bias of the figure"],
        (
            [
                case,
                _runs(results, "covered", "coverage", case),
                *(
                    number(_percent(results, figure, "coverage", case), style)
                    for figure, style in (("covered", ".1f"), ("width", ".1f"), ("bias", "+.1f"))
                ),
            ]
            for case in SIMULATIONS["coverage"]
        ),
    )


def _leakage(results: Results) -> str:
    return markdown(
        ["simulation", "dependence", "runs", "found, %"],
        (
            [
                case,
                truth,
                _runs(results, "found", section, case),
                mean_and_error(results.seeds("found", section=section, case=case)),
            ]
            for section, truth in (("alarms", "no"), ("power", "yes"))
            for case in SIMULATIONS[section]
        ),
    )


def _count(outcomes: np.ndarray) -> str:
    return number(outcomes.sum(), ".0f", f" of {len(outcomes)}")


def _verdicts(results: Results) -> str:
    return markdown(
        ["task", "learner", '"switch"', "plain model's leakage found", "rows audited for leakage"],
        (
            [
                *row,
                *(_count(_flip(results, figure, [row])) for figure in ("switch", "found")),
                number(_flip(results, "audited_rows", [row]).mean(), ",.0f"),
            ]
            for row in flip_tasks.ROWS
        ),
    )


def _irrelevant(results: Results) -> str:
    def line(row: tuple[str, str]) -> list[str]:
        switch, keep = (_noise_runs(results, figure, [row]) for figure in ("switch", "keep"))
        return [*row, _count(switch), _count(keep), _count(1 - switch - keep)]

    return markdown(
        ["task", "learner", '"switch"', '"keep the plain model"', '"too few rows to tell"'],
        map(line, IRRELEVANT_ROWS),
    )


def _time(results: Results) -> str:
    seconds = (_timed(results, "read_seconds"), _timed(results, "seconds"), _allowed_seconds(results))
    megabytes = _timed(results, "megabytes")
    return markdown(
        ["case", "`pandas.read_csv`", "`audit`", "allowed", "peak memory"],
        (
            [case, *(number(s[at], ".2f", " s") for s in seconds), number(megabytes[at], ".0f", " MB")]
            for at, case in enumerate(TIMED_CASES)
        ),
    )
