"""The tables of docs/benchmarks-networks.md, and the targets, all from the results file."""

from collections.abc import Iterator

import numpy as np

from .networks_jobs import METHODS
from .report import NOT_RUN, Results, Target, machine_note, markdown, mean_and_error, number, targets_table

_NAMES = {
    "groupdro": "GroupDRO",
    "dfr": "DFR",
    "nurd": "**NuRD**",
    "nurd-border": "**NuRD**, border, hospital unknown",
    "unconfounded": "*unconfounded*",
}
_FIGURES = {"train_like": "train-like", "flipped": "flipped", "held": "held", "worst_case": "worst case"}
_TIMED = {
    "Gaussians": ("gaussians", "nurd"),
    "Colored MNIST": ("mnist", "nurd"),
    "X-rays, hospital": ("xray", "nurd"),
    "X-rays, border": ("xray", "nurd-border"),
}


def tables(results: Results) -> dict[str, str]:
    encoder = results.seeds("held", section="encoder", method="nurd")
    # This row has no bound: it is only to be measured.
    measured = ["X-rays, pretrained encoder, held accuracy in %", "none", number(100 * encoder.mean(), ".1f")]
    verdict = NOT_RUN if np.isnan(encoder).any() else "measured"
    return {
        "targets": f"{targets_table(targets(results))}\n| {' | '.join([*measured, verdict])} |",
        **{section: _section(results, section) for section in METHODS},
        "machine": machine_note(results) if results.rows else NOT_RUN,
    }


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
        yield Target(f"Time in plain trainings, {name}", ratio, 3, at_least=False, style=".2f")


def _time_ratio(results: Results, section: str, method: str) -> float:
    seconds, plain = (results.seeds("seconds", section=section, method=name) for name in (method, "plain"))
    return seconds.mean() / plain.mean()


def _section(results: Results, section: str) -> str:
    # The Gaussians' nuisance is continuous, so they have no cells and no worst case.
    figures = [name for name in _FIGURES if (section, name) != ("gaussians", "worst_case")]

    def row(method: str) -> list[str]:
        seconds = results.seeds("seconds", section=section, method=method)
        return [
            _NAMES.get(method, method),
            *(mean_and_error(results.seeds(name, section=section, method=method)) for name in figures),
            number(_time_ratio(results, section, method), ".1f", "×"),
            number(seconds.mean(), ".3g"),
            "0" if np.isnan(seconds).any() else str(len(seconds)),
        ]

    header = ["method", *(_FIGURES[name] for name in figures), "time", "seconds", "seeds"]
    return markdown(header, map(row, METHODS[section]))
