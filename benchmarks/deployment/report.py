"""The tables of adapted models, estimates, verdicts and repairs."""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from ..common.flip_tasks import ROWS
from ..common.results import Results, markdown, mean_and_error, number
from . import change
from .jobs import (
    ASSOCIATIONS,
    CALM_NUISANCES,
    COLUMN_CASES,
    GAUSSIANS,
    LABELS,
    METHODS,
    NETWORK_TASKS,
    PREVALENCE_LEARNERS,
    PREVALENCE_TASKS,
    PREVALENCES,
    SITES,
    SIZES,
    TEXT_LEARNERS,
    TIMED,
)

WHENS = ("today's association", "no association", "flipped")
_ESTIMATED = ("error", "covered", "width")


def _of_rows(results: Results, figure: str, section: str = "flip") -> np.ndarray:
    """A line for each flip task and learner, with each seed's figure."""
    lines = [results.seeds(figure, section=section, task=task, method=learner) for task, learner in ROWS]
    return np.array(np.broadcast_arrays(*lines))


def _over_whens(results: Results, figure: str) -> float:
    return 100 * float(np.mean([_of_rows(results, f"{when} {figure}").mean() for when in ASSOCIATIONS]))


def _percent(value: float, digits: int = 0) -> str:
    return number(100 * value, f".{digits}f")


def _estimates(results: Results) -> dict[str, list[float]]:
    """For each kind of model and batch, in %: the error, the share that is covered, and the interval's width."""

    def of(names: list[str], cases: list[dict[str, str]]) -> list[float]:
        found = [
            [results.seeds(f"{name} {each}", **case) for name, case in product(names, cases)]
            for each in _ESTIMATED
        ]
        return [100 * float(np.mean(np.concatenate(each))) for each in found]

    def flips(section: str) -> list[dict[str, str]]:
        return [{"section": section, "task": task, "method": learner} for task, learner in ROWS]

    kinds = {method: method for method in METHODS} | {"frozen": "scikit-learn's, with a `reference`"}
    rows = {
        f"flip tasks, {size:,} rows: {method}": of(
            [f"{when} {size} {method}" for when in ASSOCIATIONS], flips("flip")
        )
        for size, method in product(SIZES[::-1], METHODS)
    }
    rows[f"flip tasks: {kinds['frozen']}"] = of(["frozen"], flips("reference"))
    rows["flip tasks: NuRD, with a `reference`"] = of(["ours"], flips("repair"))
    rows["flip tasks: a network"] = of(
        ["network"], [{"section": "network", "task": task} for task in NETWORK_TASKS]
    )
    for label, (name, words) in product(GAUSSIANS, kinds.items()):
        rows[f"Gaussian {label}: {words}"] = of(
            [f"{when} {name}" for when in ASSOCIATIONS], [{"label": label}]
        )
    for name, words in (kinds | {"network": "a network"}).items():
        cases = [
            {"section": "prevalence", "task": task, "method": learner}
            for task, learner in product(PREVALENCE_TASKS, PREVALENCE_LEARNERS)
            if (learner == "network") == (name == "network")
        ]
        rows[f"fivefold prevalence: {words}"] = of([f"{change} {name}" for change in PREVALENCES], cases)
    return rows


def _column_table(results: Results) -> str:
    figures = {
        "error: plain": "plain error",
        "covered: plain": "plain covered",
        "error: NuRD": "NuRD error",
        "covered: NuRD": "NuRD covered",
        "false alarms": "today alarm",
        "found: flipped": "flipped alarm",
        "adapted: today": "today adapted",
        "adapted: flipped": "flipped adapted",
        "column used": "used",
    }

    def mean(figure: str, tasks: tuple[tuple[str, str], ...]) -> str:
        seeds = [
            results.seeds(figure, section="column", task=task, method=learner) for task, learner in tasks
        ]
        return _percent(
            pd.Series(np.concatenate(seeds)).mean(), 1 if "error" in figure or "adapted" in figure else 0
        )

    return markdown(
        ["task", "column", *figures],
        (
            [case, given, *(mean(f"{given} {figure}", tasks) for figure in figures.values())]
            for (case, tasks), given in product(COLUMN_CASES.items(), ("without", "with"))
        ),
    )


def _change_table(results: Results) -> str:
    parts = (*change.PARTS, "total")

    def covered(tasks: list[str]) -> list[str]:
        cases = [
            {"section": "change", "task": task, "method": method}
            for task, method in product(tasks, change.METHODS)
        ]
        return [
            _percent(np.mean([results.seeds(f"{part} covered", **case) for case in cases])) for part in parts
        ]

    rows = [[task, *covered([task])] for task in change.CASES]
    return markdown(
        ["covered, %", *(f"`{part}`" for part in parts)], [*rows, ["**all**", *covered(list(change.CASES))]]
    )


def _dated_table(results: Results) -> str:
    parts, rows = (*change.PARTS, "total"), []
    for task, method in product(change.DATED, change.METHODS):
        of = partial(results.seeds, section="dated", task=task, method=method)
        ends = [
            [_percent(of(f"{part} {key}").mean(), 1) for key in ("value", "low", "high")] for part in parts
        ]
        rows.append(
            [task, method, _percent(of("new").mean()), *("{} ({} to {})".format(*each) for each in ends)]
        )
    return markdown(["batch", "model", "at new sites, %", *(f"`{part}`" for part in parts)], rows)


def tables(results: Results) -> dict[str, str]:
    def mean(figure: str, section: str = "flip") -> str:
        return mean_and_error(_of_rows(results, figure, section).mean(axis=0))

    models = {name: f"1000 {name}" for name in ("plain", "classes by EM", "NuRD")}
    models |= {f"**adapted to {size:,} rows**": f"{size} adapted" for size in SIZES}
    estimates = [[name, *(number(each, ".1f") for each in own)] for name, own in _estimates(results).items()]
    confidence = number(_over_whens(results, "1000 confidence error"), ".1f")
    estimates.append(["*flip tasks: plain, by its confidence*", confidence, "", ""])
    of_gaussians = ("plain", "NuRD", "adapted", "trained there", "plain error")
    return {
        "adapted": markdown(
            ["model", *WHENS],
            ([name, *(mean(f"{when} {own}") for when in ASSOCIATIONS)] for name, own in models.items()),
        ),
        "estimates": markdown(
            ["the score of", "error, points", "covered, %", "interval's width, points"], estimates
        ),
        "change": _change_table(results),
        "dated": _dated_table(results),
        "column": _column_table(results),
        "weights": markdown(
            [
                "learner",
                "association",
                "NuRD",
                "adapted",
                "adapted with the column",
                "reweighted to the truth",
            ],
            (
                [
                    learner,
                    words,
                    *(
                        mean_and_error(results.seeds(f"{when} {each}", section="weights", method=learner))
                        for each in ("NuRD", "adapted", "with the column", "told")
                    ),
                ]
                for learner, (when, words) in product(TEXT_LEARNERS, zip(ASSOCIATIONS, WHENS, strict=True))
            ),
        ),
        "tasks": markdown(
            [
                "task",
                "learner",
                *(f"gain, {when}" for when in WHENS),
                "false alarms",
                "found: none",
                "found: flipped",
            ],
            (
                [
                    *row,
                    *(
                        number(
                            100
                            * np.subtract(
                                *(_of_rows(results, f"{when} 1000 {m}")[at] for m in ("adapted", "NuRD"))
                            ).mean(),
                            "+.1f",
                        )
                        for when in ASSOCIATIONS
                    ),
                    *(
                        _percent(_of_rows(results, figure)[at].mean())
                        for figure in ("today 1000 alarm", "none 1000 shifted", "flipped 1000 shifted")
                    ),
                ]
                for at, row in enumerate(ROWS)
            ),
        ),
        "gaussians": markdown(
            [
                "label",
                "association",
                *of_gaussians[:-1],
                "error of plain's estimate",
                "covered",
                "called shifted",
            ],
            (
                [
                    label,
                    words,
                    *(
                        _percent(results.seeds(f"{when} {each}", label=label).mean(), 1)
                        for each in of_gaussians
                    ),
                    *(
                        _percent(results.seeds(f"{when} {each}", label=label).mean())
                        for each in ("plain covered", "plain shifted")
                    ),
                ]
                for label, (when, words) in product(GAUSSIANS, zip(ASSOCIATIONS, WHENS, strict=True))
            ),
        ),
        "calm": markdown(
            ["nuisance", "batch", "false alarms, %", "error, points", "covered, %"],
            (
                [
                    f"`{z}`",
                    words,
                    *(
                        _percent(pd.Series(results.seeds(f"{size} {each}", nuisance=z)).mean(), 1)
                        for each in ("alarm", "error", "covered")
                    ),
                ]
                for z, (size, words) in product(
                    CALM_NUISANCES, {"1000": "1,000 rows", "year": "a whole year"}.items()
                )
            ),
        ),
        "sites": markdown(
            ["new", "measure", "not adapted", "adapted", f"with {LABELS} labels", "called unfamiliar, %"],
            (
                [
                    sites,
                    measure,
                    *(
                        number(results.seeds(f"{m} {measure}", sites=sites).mean(), ".3f")
                        for m in ("NuRD", "adapted", "labelled")
                    ),
                    _percent(results.seeds("unfamiliar", sites=sites).mean()),
                ]
                for sites, measure in product(SITES, ("log loss", "AUC"))
            ),
        ),
        "repair": markdown(
            ["model", "train-like", "worst case"],
            (
                [words, *(mean(f"{name} {figure}", "repair") for figure in ("train_like", "worst_case"))]
                for name, words in {
                    "frozen": "frozen",
                    "repaired": "**repaired**",
                    "anew": "NuRD on the third alone",
                }.items()
            ),
        ),
        "time": markdown(
            ["learner", "rows", "`predict`", "`monitor`", "`adapt`", "the first `monitor` after a fit"],
            (
                [
                    learner,
                    f"{rows:,}",
                    *(
                        number(
                            1000 * results.seeds(work, section="time", method=learner, rows=rows).mean(),
                            ".0f",
                            " ms",
                        )
                        for work in ("predict", "monitor", "adapt", "first monitor")
                    ),
                ]
                for learner, rows in TIMED
            ),
        ),
    }
