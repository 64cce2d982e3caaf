"""Whose association with the label differs among the places and times that a scan recognises.

An association that already differs between sites is likely to change again. The tests have Bonferroni's correction for
the candidates, the columns of sites, and the contrasts and classes that are tried for each.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from ..._data.label import Label
from ..._data.ranks import normal_scores, quantile_bins
from ..._errors import listing
from ..._nuisance.columns import RARE
from ..._progress import track
from ..._render.scan_summary import CandidateSummary
from ..._shift.cells import Cells
from ..._shift.estimate import TAIL
from ..._shift.interaction import CommonAssociation, Interaction
from .candidates import Candidate

_MOST_COLUMNS_OF_SITES, _MOST_LEVELS, _MOST_CLASSES = 4, 10, 5  # These only limit the time.
# A number is cut finely, since a site with higher values also has higher ones within a wide range.
_MOST_RANGES, _ROWS_A_RANGE = 50, 100


class _Outcome(NamedTuple):
    values: np.ndarray
    is_used: np.ndarray  # for each row
    words: str


class _Contrast(NamedTuple):
    scores: np.ndarray  # of the bins; `words` describes those over 0
    words: str


class _Tried(NamedTuple):
    found: Interaction
    site: Candidate
    contrast: _Contrast
    outcome: _Outcome
    rows: np.ndarray
    bins: np.ndarray  # of those rows


def compare_sites(
    found: Sequence[CandidateSummary], candidates: Mapping[str, Candidate], cells: Cells
) -> list[str]:
    """Fill in each candidate's variation among the sites, and return the columns of sites that could be compared."""
    usable = [each for each in found if each["verdict"] != "gives the label away"]
    columns = list(dict.fromkeys(each["column"] for each in usable if each["context"]))[
        :_MOST_COLUMNS_OF_SITES
    ]
    # A date's first candidate is its trend, whose ranges are its periods.
    sites = [next(each for each in candidates.values() if each.column == column) for column in columns]
    others = [each for each in usable if not each["context"]]
    if not sites or not others:
        return []
    outcomes, compared = _outcomes(cells.label), set[str]()
    for each in track(others, "Comparing the sites", len(others)):
        candidate = candidates[each["name"]]
        tried = [
            one
            for outcome, site in product(outcomes, sites)
            for one in _tests(candidate, outcome, site, cells)
        ]
        compared |= {one.site.column for one in tried}
        differing = [one for one in tried if one.found.test.is_significant(len(others) * len(tried), TAIL)]
        if best := max(differing or tried, key=lambda one: one.found.test.effect, default=None):
            each["variation"] = best.found.test.effect
            if differing:
                each["varies_by"] = best.site.column
                each["at_sites"] = _in_words(best, cells.weights)
    return [column for column in columns if column in compared]


def _tests(candidate: Candidate, outcome: _Outcome, site: Candidate, cells: Cells) -> Iterator[_Tried]:
    column = candidate.values
    is_number = column.levels is None
    # Unknown sites and pooled ones are mixtures, within which the site confounds every association.
    is_mixed = site.values.gaps | (np.array(site.bins.names) == RARE)[site.bins.codes]
    # A number's missing values are a candidate of their own.
    rows = np.flatnonzero(outcome.is_used & ~is_mixed & ~(is_number & column.gaps))
    if len(rows) == 0 or not outcome.values[rows].std():
        return
    column = column.take(rows)
    bins = column.values
    if is_number:
        bins = quantile_bins(column.values, _MOST_RANGES, rows_a_bin=_ROWS_A_RANGE, fewest=5)[0]
    if not bins.any():
        return
    weights, groups = cells.weights[rows], None if cells.groups is None else cells.groups[rows]
    fit = CommonAssociation.fit(outcome.values[rows], bins, site.bins.codes[rows], weights, groups)
    for contrast in _contrasts(replace(candidate, values=column), bins, fit):
        if found := fit.interaction(contrast.scores):
            yield _Tried(found, site, contrast, outcome, rows, bins)


def _outcomes(label: Label) -> list[_Outcome]:
    """The label's values, its positive class, or else other classes against the commonest, one at a time.

    All the other classes together would not do, since their mix changes with a site's prevalences.
    """
    everywhere = np.ones(len(label), bool)
    if not label.task.has_classes:
        return [_Outcome(label.values.astype(float), everywhere, f"the mean {label.name}")]
    names = [f"{label.name}={name}" for name in label.class_names]
    if label.n_classes == 2:
        return [_Outcome(label.values == label.positive, everywhere, names[label.positive])]
    first, *others = _commonest(label.values, _MOST_CLASSES)
    return [
        _Outcome(
            label.values == k,
            np.isin(label.values, [first, k]),
            f"{names[k]} (against {label.class_names[first]})",
        )
        for k in others
    ]


def _commonest(codes: np.ndarray, most: int) -> list[int]:
    return np.argsort(-np.bincount(codes), kind="stable")[:most].tolist()


def _contrasts(candidate: Candidate, bins: np.ndarray, fit: CommonAssociation) -> Iterator[_Contrast]:
    """A number's trend. Or the commonest levels, one at a time, and then all those that raise the outcome."""
    name, levels = candidate.name, candidate.values.levels
    if levels is None:
        scores = np.bincount(bins, normal_scores(bins)) / np.bincount(bins)
        cut = candidate.values.values[scores[bins] > 0].min()
        yield _Contrast(scores, f"where {name} is {cut:.4g} or more")
    elif candidate.kind == "missingness":
        yield _Contrast(np.array([0.0, 1.0]), f"where {candidate.column} is missing")
    elif len(levels) == 2:
        words = f"where {name} is {levels[1]}" if candidate.source is None else f"with {name}"
        yield _Contrast(np.array([0.0, 1.0]), words)
    else:
        commonest, is_upper = _commonest(bins, len(levels)), fit.is_above_average
        for at in commonest[:_MOST_LEVELS]:
            yield _Contrast(1.0 * (np.arange(len(levels)) == at), f"where {name} is {levels[at]}")
        if 1 < is_upper.sum() < len(levels) - 1:
            upper = listing((levels[at] for at in commonest if is_upper[at]), 4)
            yield _Contrast(1.0 * is_upper, f"where {name} is one of {upper}")


def _in_words(tried: _Tried, weights: np.ndarray) -> str:
    """The label's mean on both sides of the contrast, at the two sites that differ most clearly."""
    rows, outcome = tried.rows, tried.outcome.values
    sites, is_upper = tried.site.bins, tried.contrast.scores[tried.bins] > 0
    style = ".0%" if outcome.dtype == bool else ".4g"

    def mean(site: int, side: bool) -> str:
        own = rows[(sites.codes[rows] == site) & (is_upper == side)]
        return f"{np.average(outcome[own], weights=weights[own]):{style}}" if len(own) else "unknown"

    one, other, column = tried.found.highest, tried.found.lowest, tried.site.column
    return (
        f"For {column}={sites.names[one]}, {tried.outcome.words} is {mean(one, True)} {tried.contrast.words}, and "
        f"{mean(one, False)} otherwise. For {column}={sites.names[other]}, it is {mean(other, True)} and "
        f"{mean(other, False)}."
    )
