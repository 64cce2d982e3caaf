"""The tables of natural data."""

from collections.abc import Iterable

import numpy as np

from ..common.results import Results, markdown, mean_and_error, number
from . import simulations
from .jobs import BUILT_IN, KNOWN, OURS
from .peers import PEERS, PEERS_WITH_THE_SITE
from .tasks import CLASS_TASKS, MANY_SITES

METHODS = (*PEERS, *OURS)


def tables(results: Results) -> dict[str, str]:
    return {
        **{figure: _by_task(results, figure) for figure in ("bounded", "today")},
        "verdicts": _verdicts(results),
        "known": _today_and_bounded(results, ("plain", "NuRD", *PEERS_WITH_THE_SITE, KNOWN)),
        "foretold": _foretold(results),
        "unseen": _today_and_bounded(results, ("NuRD", KNOWN), "unseen"),
        "learners": _today_and_bounded(results, ("linear", "trees", "default learner")),
        "hours": _hours(results),
        "coverage": _coverage(results),
        "broken": _broken(results),
    }


def _seeds(results: Results, figure: str, task: str, method: str, section: str | None = None) -> np.ndarray:
    own = "tasks" if method in METHODS else "learners" if method in BUILT_IN else "known"
    return results.seeds(figure, section=section or own, task=task, method=method)


def _over_tasks(results: Results, figure: str, method: str) -> np.ndarray:
    return np.mean(
        np.broadcast_arrays(*(_seeds(results, figure, task, method) for task in CLASS_TASKS)), axis=0
    )


def _heading(method: str) -> str:
    return f"**{method}**" if method in ("NuRD", KNOWN) else method


def _by_task(results: Results, figure: str) -> str:
    rows = [
        [task, *(mean_and_error(_seeds(results, figure, task, method)) for method in METHODS)]
        for task in CLASS_TASKS
    ]
    rows.append(["**mean**", *(mean_and_error(_over_tasks(results, figure, method)) for method in METHODS)])
    return markdown(["task", *map(_heading, METHODS)], rows)


def _today_and_bounded(results: Results, methods: tuple[str, ...], section: str | None = None) -> str:
    def row(name: str, tasks: Iterable[str]) -> list[str]:
        def mean(figure: str, method: str) -> np.ndarray:
            return np.mean(
                np.broadcast_arrays(*(_seeds(results, figure, each, method, section) for each in tasks)), 0
            )

        cells = (
            f"{number(100 * mean('today', each).mean(), '.1f')} / {mean_and_error(mean('bounded', each))}"
            for each in methods
        )
        return [name, *cells]

    tasks = MANY_SITES if section == "unseen" else CLASS_TASKS
    return markdown(
        ["task", *map(_heading, methods)], [*(row(task, [task]) for task in tasks), row("**mean**", tasks)]
    )


def _foretold(results: Results) -> str:
    def row(task: str) -> list[str]:
        gained = _seeds(results, "bounded", task, KNOWN) - _seeds(results, "bounded", task, "NuRD")
        return [task, mean_and_error(_seeds(results, "foretold", task, "NuRD")), mean_and_error(gained)]

    return markdown(["task", "estimated by `compare`", "gained on the test half"], map(row, CLASS_TASKS))


def _verdicts(results: Results) -> str:
    def row(task: str) -> list[str]:
        decided, regret = (_seeds(results, figure, task, "NuRD") for figure in ("decided", "regret"))
        return [task, number(100 * decided.mean(), ".0f"), mean_and_error(regret)]

    header = ["task", "verdicts that decide, %", "points behind the best of the three"]
    return markdown(header, map(row, CLASS_TASKS))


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
