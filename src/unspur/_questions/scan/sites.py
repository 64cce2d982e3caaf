"""Whose association with the label differs among the places and times that a scan recognises.

An association that already differs between sites is likely to change again. The tests have Bonferroni's correction for
the candidates, the columns of sites, and the contrasts and classes that are tried for each.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..._data.ranks import normal_scores, quantile_bins
from ..._progress import track
from ..._render.scan_summary import CandidateSummary
from ..._shift.cells import Cells
from ..._shift.estimate import TAIL
from ..._shift.interaction import CommonAssociation, Interaction
from .candidates import Candidate

_MOST_COLUMNS_OF_SITES, _MOST_LEVELS, _MOST_CLASSES = 4, 10, 5  # These limit the time. The commonest are taken.
# A number is cut finely, since a site with higher values also has higher ones within a wide range.
_MOST_RANGES, _ROWS_A_RANGE = 50, 100


class _Contrast(NamedTuple):
    scores: np.ndarray  # of the bins
    is_upper: np.ndarray  # for each bin: whether it is on the side that `words` describes
    words: str


class _Tried(NamedTuple):
    found: Interaction
    site: Candidate
    contrast: _Contrast
    outcome: str


def compare_sites(found: Sequence[CandidateSummary], candidates: Mapping[str, Candidate], cells: Cells) -> list[str]:
    """Fill in each candidate's variation among the sites, and return the names of the columns of sites."""
    usable = [each for each in found if each["verdict"] != "gives the label away"]
    names = {each["name"] for each in usable}
    # A date's first candidate is its trend, whose ranges are its periods.
    first = {each.column: each for each in reversed([*candidates.values()]) if each.context and each.name in names}
    columns = dict.fromkeys(each["column"] for each in usable if each["context"])
    sites = [first[column] for column in columns][:_MOST_COLUMNS_OF_SITES]
    others = [each for each in usable if not each["context"]] if sites else []
    outcomes, compared = _outcomes(cells), set()
    for each in track(others, "Comparing the sites", len(others)) if others else ():
        rows, bins, contrasts = _contrasts(candidates[each["name"]])
        groups = None if cells.groups is None else cells.groups[rows]
        tried = [
            _Tried(result, site, contrast, name)
            for site in sites
            for name, outcome in outcomes.items()
            if contrasts and outcome[rows].std() > 0
            for fit in [CommonAssociation.fit(outcome[rows], bins, site.bins.codes[rows], cells.weights[rows], groups)]
            for contrast in contrasts
            if (result := fit.interaction(contrast.scores))
        ]
        compared |= {one.site.name for one in tried}
        differing = [one for one in tried if one.found.test.is_significant(len(others) * len(tried), TAIL)]
        if best := max(differing or tried, key=lambda one: one.found.test.effect, default=None):
            each["variation"] = best.found.test.effect
            if differing:
                each["varies_by"] = best.site.column
                each["at_sites"] = _in_words(best, outcomes[best.outcome], rows, bins, cells)
    return [site.column for site in sites if site.name in compared]


def _outcomes(cells: Cells) -> dict[str, np.ndarray]:
    """The label's values, its positive class, or each of its classes against the rest, by their description."""
    label = cells.label
    if not label.task.has_classes:
        return {f"the mean {label.name}": label.values.astype(float)}
    classes = [label.positive] if label.n_classes == 2 else _commonest(label.values, _MOST_CLASSES)
    return {f"{label.name}={label.class_names[k]}": label.values == k for k in classes}


def _commonest(codes: np.ndarray, most: int) -> list[int]:
    return np.argsort(-np.bincount(codes), kind="stable")[:most].tolist()


def _contrasts(candidate: Candidate) -> tuple[np.ndarray, np.ndarray, list[_Contrast]]:
    """The rows that have a value, their bins, and what to compare: a number's trend, or each level with the rest."""
    column = candidate.values
    if column.levels is None:
        rows = np.flatnonzero(~column.gaps)  # Missing values are a candidate of their own.
        values = column.values[rows]
        bins = quantile_bins(values, _MOST_RANGES, rows_a_bin=_ROWS_A_RANGE, fewest=5)[0]
        return rows, bins, list(_trend(values, bins))
    bins, levels = column.values, np.eye(len(column.levels), dtype=bool)
    chosen = [1] if len(levels) == 2 else _commonest(bins, _MOST_LEVELS)
    names = column.levels if candidate.kind == "category" else ("", "present") if candidate.source else ("", "missing")
    contrasts = [_Contrast(1.0 * levels[at], levels[at], names[at]) for at in chosen]
    return np.arange(len(bins)), bins, contrasts


def _trend(values: np.ndarray, bins: np.ndarray) -> Iterator[_Contrast]:
    counts = np.bincount(bins)
    if len(counts) > 1:
        scores = np.bincount(bins, normal_scores(bins)) / counts
        yield _Contrast(scores, scores > 0, f"{values[scores[bins] > 0].min():.4g} or more")


def _in_words(tried: _Tried, outcome: np.ndarray, rows: np.ndarray, bins: np.ndarray, cells: Cells) -> str:
    """The label's mean on both sides of the contrast, at the two sites that differ most clearly."""
    sites, is_upper = tried.site.bins, tried.contrast.is_upper[bins]
    style = ".0%" if outcome.dtype == bool else ".4g"

    def mean(chosen: np.ndarray) -> str:
        own = rows[chosen]
        return f"{np.average(outcome[own], weights=cells.weights[own]):{style}}" if len(own) else "unknown"

    lowest, highest = (
        f"{mean(is_there & is_upper)} against {mean(is_there & ~is_upper)} in {tried.site.column}={sites.names[site]}"
        for site in (tried.found.lowest, tried.found.highest)
        for is_there in [sites.codes[rows] == site]
    )
    return f"where it is {tried.contrast.words}, against the other rows, {tried.outcome} is {highest}, but {lowest}"
