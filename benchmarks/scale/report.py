"""The targets and tables of large data."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from ..common.results import (
    Results,
    Target,
    at_most,
    markdown,
    mean_and_error,
    number,
    targets_table,
)
from .jobs import LEARNERS, METHODS

_CASES = (("bent", 0.9), ("bent", 0.6), ("straight", 0.9))


def tables(results: Results) -> dict[str, str]:
    return {
        "cases": _cases(results),
        "targets": targets_table(_growth_targets(results)),
        "fits": _fits(results),
        "shapes": _shapes(results),
        "stream": _streams(results),
        "step": _steps(results),
    }


def case_targets(results: Results, learner: str, family: str, association: float) -> list[Target]:
    case = {"section": "fit", "learner": learner, "family": family, "association": association}
    plain, ours, folds = (_means(results, **case, method=method) for method in METHODS)
    return [
        at_most("fit time, in plain fits", ours["seconds"] / plain["seconds"], 2),
        at_most("peak memory, in plain fits", ours["megabytes"] / plain["megabytes"], 2),
        at_most("points below five folds", 100 * (folds["worst_case"] - ours["worst_case"]), 0.5),
        at_most(
            "prediction time, in plain ones", ours["prediction_seconds"] / plain["prediction_seconds"], 3
        ),
    ]


def _cases(results: Results) -> str:
    rows = []
    for learner, (family, association) in product(LEARNERS, _CASES):
        names, goals, figures, verdicts = zip(
            *map(Target.row, case_targets(results, learner, family, association)), strict=True
        )
        cells = (f"{figure}, {verdict}" for figure, verdict in zip(figures, verdicts, strict=True))
        rows.append([learner, f"{family}, {association:.0%}", *cells])
    return markdown(["learner", "data", *map(" ".join, zip(names, goals, strict=True))], rows)


def _growth_targets(results: Results) -> Iterator[Target]:
    sizes = sorted({settings["rows"] for settings in results.settings("fit", "growth")})
    for learner in LEARNERS:
        case = {"learner": learner, "method": "unspur", "family": "bent", "association": 0.9, "threads": 1}
        for small in (size for size in sizes if 10 * size in sizes):
            before, after = (_means(results, **case, rows=rows) for rows in (small, 10 * small))
            for word, figure in (("time", "seconds"), ("memory", "megabytes")):
                name = f"{learner}: growth of {word}, {small:,} to {10 * small:,} rows"
                yield at_most(name, after[figure] / before[figure], 12)
    ratios = [results.seeds("ratio", **settings).mean() for settings in results.settings("step")]
    yield at_most("a step with the penalty, in plain steps, at worst", max(ratios, default=np.nan), 1.15)


def _means(results: Results, **settings: Any) -> dict[str, np.floating]:
    figures = (
        "seconds",
        "megabytes",
        "prediction_seconds",
        "worst_case",
        "dense_megabytes",
        "file_megabytes",
    )
    return {figure: results.seeds(figure, **settings).mean() for figure in figures}


def _cost(results: Results, settings: dict[str, Any]) -> list[str]:
    means = _means(results, **settings)
    return [number(means["seconds"], ".1f", " s"), number(means["megabytes"], ",.0f", " MB")]


def _fits(results: Results) -> str:
    return markdown(
        ["rows", "data", "learner", "method", "fit", "peak memory", "prediction", "worst case"],
        (
            [
                f"{at['rows']:,}",
                f"{at['family']}, {at['association']:.0%}",
                at["learner"],
                at["method"].replace("-", " ") + (", two threads" if at["threads"] == 2 else ""),
                *_cost(results, at),
                number(_means(results, **at)["prediction_seconds"], ".1f", " s"),
                mean_and_error(results.seeds("worst_case", **at)),
            ]
            for at in results.settings("fit", "threads", "growth")
        ),
    )


def _shapes(results: Results) -> str:
    return markdown(
        ["table", "rows", "as dense doubles", "fit", "peak memory", "accuracy, like training", "flipped"],
        (
            [
                at["shape"],
                f"{at['rows']:,}",
                number(_means(results, **at)["dense_megabytes"], ",.0f", " MB"),
                *_cost(results, at),
                *(mean_and_error(results.seeds(figure, **at)) for figure in ("train_like", "flipped")),
            ]
            for at in results.settings("shapes")
        ),
    )


def _streams(results: Results) -> str:
    return markdown(
        ["format", "rows", "file", "time", "peak memory"],
        (
            [
                at["form"],
                f"{at['rows']:,}",
                number(_means(results, **at)["file_megabytes"], ",.0f", " MB"),
                *_cost(results, at),
            ]
            for at in results.settings("stream")
        ),
    )


def _steps(results: Results) -> str:
    return markdown(
        ["pixels a side", "batch", "plain step, ms", "with the penalty, ms", "ratio"],
        (
            [
                str(at["size"]),
                str(at["batch"]),
                *(mean_and_error(results.seeds(kind, **at), scale=1000) for kind in ("plain", "penalised")),
                mean_and_error(results.seeds("ratio", **at), scale=1, digits=2),
            ]
            for at in results.settings("step")
        ),
    )
