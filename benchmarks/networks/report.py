"""The targets of networks, and one table of every method on every task."""

from collections.abc import Iterator

import numpy as np

from ..common.results import (
    Results,
    Target,
    at_most,
    count_seeds,
    markdown,
    mean_and_error,
    number,
    targets_table,
)
from .jobs import METHODS

_NAMES = {
    "groupdro": "GroupDRO",
    "dfr": "DFR",
    "nurd": "**NuRD**",
    "nurd-border": "**NuRD**, border, hospital unknown",
    "unconfounded": "*unconfounded*",
}
_TASKS = {"gaussians": "Gaussians", "mnist": "Colored MNIST", "xray": "X-rays", "encoder": "X-rays, encoder"}
_FIGURES = {"train_like": "train-like", "flipped": "flipped", "held": "held", "worst_case": "worst case"}
_TIMED = {
    "Gaussians": ("gaussians", "nurd"),
    "Colored MNIST": ("mnist", "nurd"),
    "X-rays, hospital": ("xray", "nurd"),
    "X-rays, border": ("xray", "nurd-border"),
}


def tables(results: Results) -> dict[str, str]:
    return {"targets": targets_table(targets(results)), "methods": _methods(results)}


def targets(results: Results) -> Iterator[Target]:
    def percent(figure: str, section: str, method: str = "nurd") -> np.ndarray:
        return 100 * results.seeds(figure, section=section, method=method)

    yield Target("Gaussians, held accuracy in %", percent("held", "gaussians").mean(), 62, style=".2f")
    yield Target("Gaussians, lowest seed", percent("held", "gaussians").min(), 60, style=".2f")
    yield Target("Colored MNIST, held accuracy in %", percent("held", "mnist").mean(), 74, style=".2f")
    yield Target("X-rays, hospital, held accuracy in %", percent("held", "xray").mean(), 73, style=".2f")
    worst = percent("worst_case", "xray").mean()
    yield Target("X-rays, hospital, worst case in %", worst, 60, style=".2f")
    for peer in ("groupdro", "dfr"):
        margin = worst - percent("worst_case", "xray", peer).mean()
        yield Target(f"X-rays, hospital, worst case, points over {_NAMES[peer]}", margin, 0, style="+.2f")
    border = percent("held", "xray", "nurd-border").mean()
    yield Target("X-rays, border, held accuracy in %", border, 68, style=".2f")
    for name, (section, method) in _TIMED.items():
        ratio = _time_ratio(results, section, method)
        yield at_most(f"Time in plain trainings, {name}", ratio, 3)


def _time_ratio(results: Results, section: str, method: str) -> float:
    seconds, plain = (results.seeds("seconds", section=section, method=name) for name in (method, "plain"))
    return seconds.mean() / plain.mean()


def _methods(results: Results) -> str:
    def row(section: str, method: str) -> list[str]:
        def cell(figure: str) -> str:
            # The Gaussians' nuisance is continuous, so they have no cells and no worst case.
            if (section, figure) == ("gaussians", "worst_case"):
                return ""
            return mean_and_error(results.seeds(figure, section=section, method=method))

        seconds = results.seeds("seconds", section=section, method=method)
        cost = number(_time_ratio(results, section, method), ".1f", "×"), number(seconds.mean(), ".3g")
        return [
            _TASKS[section],
            _NAMES.get(method, method),
            *map(cell, _FIGURES),
            *cost,
            count_seeds(seconds),
        ]

    rows = (row(section, method) for section, methods in METHODS.items() for method in methods)
    return markdown(["task", "method", *_FIGURES.values(), "time", "seconds", "seeds"], rows)
