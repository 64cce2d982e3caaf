"""The tables of large data."""

from itertools import product
from typing import Any

import numpy as np

from ..common.results import Results, markdown, mean_and_error, number
from .jobs import LEARNERS

_CASES = (("bent", 0.9), ("bent", 0.6), ("straight", 0.9))


def tables(results: Results) -> dict[str, str]:
    return {
        "million": _million_rows(results),
        "fits": _fits(results),
        "shapes": _shapes(results),
        "stream": _streams(results),
        "step": _steps(results),
    }


def _million_rows(results: Results) -> str:
    def row(learner: str, family: str, association: float) -> list[str]:
        case = {"section": "fit", "learner": learner, "family": family, "association": association}
        plain, ours = (_means(results, **case, method=method) for method in ("plain", "unspur"))
        costs = (
            f"{number(ours[figure], ',.0f', unit)} ({number(ours[figure] / plain[figure], '.2f', '×')})"
            for figure, unit in (("seconds", " s"), ("megabytes", " MB"), ("prediction_seconds", " s"))
        )
        scores = (number(100 * each["worst_case"], ".1f") for each in (plain, ours))
        return [learner, f"{family}, {association:.0%}", *costs, *scores]

    header = ["learner", "data", "fit", "peak memory", "prediction", "worst case: plain", "unspur"]
    return markdown(header, (row(learner, *case) for learner, case in product(LEARNERS, _CASES)))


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
