"""The tables, with the paper's figures beside ours."""

from collections.abc import Iterable, Iterator

import numpy as np

from ..common.results import (
    NOT_RUN,
    Results,
    count_seeds,
    markdown,
    mean_and_error,
    number,
)
from . import landscape
from .jobs import METHODS, SECTIONS, TASKS

_NAMES = {
    "erm": "ERM",
    "default": "our default network",
    "generative-strength-100": "generative, λ = 100",
    "reweighting-strength-100": "reweighting, λ = 100",
    "generative-critic-20": "generative, 20 critic steps",
    "reweighting-critic-20": "reweighting, 20 critic steps",
    "generative-nuisance-priors": "generative, priors see the border",
    "pooled": "both randomisations, pooled",
    "oracle": "per-hospital oracle",
}
_SECTION_NAMES = {
    "table1": "Table 1",
    "settings": "Section 6.1",
    "table2": "Table 2",
    "table3": "Table 3",
    "marked": "Table 3, a mark",
}
_TASK_NAMES = {"gaussians": "Gaussians", "mnist": "Colored MNIST", "xray": "X-rays"}
_COLUMNS = ("held-out p_tr", "held-out p⊥", "flipped test")
_NONE = "–"
# What the paper reports, in the order of the columns.
_PAPER = {
    ("table1", "erm"): ("80 ± 0", _NONE, "40 ± 0"),
    ("table1", "generative"): ("62 ± 1", "61 ± 1", "59 ± 1"),
    ("table1", "reweighting"): ("60 ± 2", "60 ± 1", "60 ± 1"),
    **{
        ("settings", method): (_NONE, _NONE, "about 60")
        for method in SECTIONS["settings"]
        if method != "pooled"
    },
    ("table2", "erm"): ("90 ± 0", _NONE, "10 ± 0"),
    ("table2", "generative"): ("79 ± 1", "78 ± 1", "72 ± 2"),
    ("table2", "reweighting"): ("75 ± 0", "76 ± 0", "75 ± 0"),
    ("table3", "erm"): ("87 ± 0", _NONE, "30 ± 1"),
    ("table3", "generative"): ("76 ± 3", "67 ± 2", "48 ± 4"),
    ("table3", "reweighting"): ("70 ± 1", "61 ± 1", "59 ± 2"),
    ("table3", "oracle"): (_NONE, _NONE, "about 70"),
}
_PAPER_MAXIMA = {landscape.conditional_objective: ("v = u", "v = −u")}  # global, local


def tables(results: Results) -> dict[str, str]:
    return {
        "methods": _methods(results, SECTIONS),
        "generators": _generators(results, ("table1", "table2", "table3", "marked")),
        "figure2": _maxima(),
        "reduced": _reduced(results),
    }


def own_tables(results: Results) -> dict[str, str]:
    return {
        "methods": _methods(results, ["table3"]),
        "generators": _generators(results, ["table3"]),
        "reduced": _reduced(results),
    }


def _methods(results: Results, sections: Iterable[str]) -> str:
    def row(section: str, method: str) -> Iterator[str]:
        def seeds(figure: str) -> np.ndarray:
            return results.seeds(figure, section=section, method=method)

        has_run = not np.isnan(seeds("seconds")).any()
        figures = ["train_like", "randomized", "oracle" if method == "oracle" else "flipped"]
        yield _SECTION_NAMES[section]
        yield _NAMES.get(method, method)
        for figure, reported in zip(figures, _PAPER.get((section, method), [_NONE] * 3), strict=True):
            yield _NONE if has_run and np.isnan(seeds(figure)).any() else mean_and_error(seeds(figure))
            yield reported
        yield number(seeds("seconds").mean(), ".1f")
        yield count_seeds(seeds("seconds"))

    header = [
        "in the paper",
        "method",
        *(cell for name in _COLUMNS for cell in (name, "paper")),
        "seconds",
        "seeds",
    ]
    return markdown(header, ([*row(name, method)] for name in sections for method in SECTIONS[name]))


def _generators(results: Results, sections: Iterable[str]) -> str:
    figures = [f"{name}_in_{rows}" for name in ("label", "nuisance") for rows in ("samples", "real")]
    rows = (
        [
            _TASK_NAMES[TASKS[section]] + (", a mark" if section == "marked" else ""),
            _NAMES.get(method, method),
            *(mean_and_error(results.seeds(figure, section=section, method=method)) for figure in figures),
            number(results.seeds("warned", section=section, method=method).sum(), ".0f"),
        ]
        for section in sections
        for method in SECTIONS[section]
        if METHODS.get(method, {}).get("randomization") == "generate"
    )
    return markdown(
        [
            "task",
            "method",
            "y, samples",
            "y, real rows",
            "z, samples",
            "z, real rows",
            "seeds with a warning",
        ],
        rows,
    )


def _maxima() -> str:
    rows = []
    for name, objective in landscape.OBJECTIVES.items():
        for rank, (slope, value) in enumerate(landscape.maxima(objective)):
            reported = _PAPER_MAXIMA.get(objective, (_NONE, _NONE))[min(rank, 1)]
            line = f"v = {slope:.3f} u".replace("-", "−")
            rows.append(
                [name, "local" if rank else "global", line, reported, f"{value:.3f}".replace("-", "−")]
            )
    return markdown(["objective", "maximum", "where", "paper", "value in nats"], rows)


def _reduced(results: Results) -> str:
    methods: dict[tuple[str, str], list[str]] = {}
    for settings in (row["settings"] for row in results.rows):
        changes = ", ".join(f"`{name}={value}`" for name, value in settings["reduced"].items()) or "none"
        methods.setdefault((settings["section"], changes), []).append(f"`{settings['method']}`")
    rows = [[section, ", ".join(names), changes] for (section, changes), names in methods.items()]
    return markdown(["section", "methods", "changes to the paper's settings"], rows) if rows else NOT_RUN
