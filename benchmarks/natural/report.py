"""The targets and tables of natural data."""

from collections.abc import Iterator

import numpy as np

from ..common.results import (
    Results,
    Target,
    markdown,
    mean_and_error,
    number,
    targets_table,
)
from . import simulations
from .jobs import OURS
from .peers import PEERS
from .tasks import CLASS_TASKS

METHODS = (*PEERS, *OURS)


def tables(results: Results) -> dict[str, str]:
    return {
        "targets": targets_table(_targets(results)),
        **{figure: _by_task(results, figure) for figure in ("bounded", "today")},
        "hours": _hours(results),
        "coverage": _coverage(results),
        "broken": _broken(results),
    }


def _seeds(results: Results, figure: str, task: str, method: str) -> np.ndarray:
    return results.seeds(figure, section="tasks", task=task, method=method)


def _over_tasks(results: Results, figure: str, method: str) -> np.ndarray:
    return np.mean(
        np.broadcast_arrays(*(_seeds(results, figure, task, method) for task in CLASS_TASKS)), axis=0
    )


def _targets(results: Results) -> Iterator[Target]:
    def points(figure: str, method: str) -> np.ndarray:
        return np.array([100 * _seeds(results, figure, task, method).mean() for task in CLASS_TASKS])

    ours, peers = points("bounded", "NuRD"), {peer: points("bounded", peer) for peer in PEERS}
    lead = {peer: (ours - figures).mean() for peer, figures in peers.items()}
    signed = {"style": "+.2f"}
    yield Target(
        "Bounded worst case, mean of six tasks, points over reweighted", lead["reweighted"], 2.5, **signed
    )
    yield Target("The same, over the best peer", np.min(list(lead.values())), 0, **signed)
    behind = (ours - np.max(list(peers.values()), axis=0)).min()
    yield Target("Points over a task's best peer, lowest", behind, -1.5, **signed)
    over_zero = [points(figure, "NuRD") - points(figure, "strength 0") for figure in ("bounded", "today")]
    name = "Points over strength 0, today or in the bounded worst case, whichever is more; lowest task"
    yield Target(name, np.max(over_zero, axis=0).min(), -1, **signed)
    yield Target("Verdicts that decide, in %, lowest task", points("decided", "NuRD").min(), 100, style=".0f")
    name = "Points by which the recommended model trails the best of the three, highest task"
    yield Target(name, points("regret", "NuRD").max(), 1.5, at_least=False, style=".2f")
    covered = [
        100 * results.seeds("covered", section="coverage", case=case).mean() for case in simulations.KNOWN
    ]
    yield Target("90% intervals that cover, in %, lowest simulation", np.min(covered), 87)
    holds = [
        100 * results.seeds("holds", section="broken", nuisance=nuisance, cell=cell).mean()
        for nuisance in simulations.BROKEN_NUISANCES
        for cell in simulations.BROKEN_ACCURACIES
        if cell != "sound"
    ]
    yield Target('Broken models that "hold", in %, highest simulation', np.max(holds), 0, at_least=False)


def _heading(method: str) -> str:
    return f"**{method}**" if method == "NuRD" else method


def _by_task(results: Results, figure: str) -> str:
    rows = [
        [task, *(mean_and_error(_seeds(results, figure, task, method)) for method in METHODS)]
        for task in CLASS_TASKS
    ]
    rows.append(["**mean**", *(mean_and_error(_over_tasks(results, figure, method)) for method in METHODS)])
    return markdown(["task", *map(_heading, METHODS)], rows)


def _hours(results: Results) -> str:
    figures = {"today": 3, "bounded": 3, "error_today": 2, "error_bounded": 2}
    rows = (
        [
            _heading(method),
            *(
                mean_and_error(_seeds(results, figure, "hours", method), scale=1, digits=digits)
                for figure, digits in figures.items()
            ),
        ]
        for method in METHODS
        if method != "subsampled"
    )
    return markdown(
        ["method", "R² today", "R², bounded worst case", "error today", "error, bounded worst case"], rows
    )


def _coverage(results: Results) -> str:
    def span(cases: list[str], figure: str, style: str) -> str:
        means = [100 * results.seeds(figure, section="coverage", case=case).mean() for case in cases]
        return " to ".join(dict.fromkeys(number(end, style) for end in (np.min(means), np.max(means))))

    families: dict[str, list[str]] = {}
    for case in simulations.KNOWN:
        # A name starts with the nuisance, and has a third part where the rows are unusual.
        nuisance, _, *unusual = case.split(", ")
        families.setdefault(unusual[0] if unusual else nuisance, []).append(case)
    styles = {"covered": ".1f", "width": ".1f", "bias": "+z.1f"}
    rows = (
        [family, str(len(cases)), *(span(cases, figure, style) for figure, style in styles.items())]
        for family, cases in families.items()
    )
    return markdown(["rows", "simulations", "covered, %", "width, points", "bias, points"], rows)


def _broken(results: Results) -> str:
    def shares(nuisance: str, cell: str) -> str:
        found = (
            results.seeds(code, section="broken", nuisance=nuisance, cell=cell) for code in ("holds", "leans")
        )
        return " / ".join(number(100 * each.mean(), ".0f") for each in found)

    cells = simulations.BROKEN_ACCURACIES
    rows = (
        [nuisance, *(shares(nuisance, cell) for cell in cells)] for nuisance in simulations.BROKEN_NUISANCES
    )
    return markdown(["nuisance", *cells], rows)
