"""The columns that could be a nuisance: which are plausible, which give the label away, and which are near copies."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from ..._data.label import Label
from ..._data.names import names_a_place, names_a_time
from ..._errors import UnspurError
from ..._nuisance.bins import column_bins
from ..._nuisance.columns import NuisanceColumn
from ..._nuisance.encoding import read_nuisance
from ..._nuisance.sources import Source
from ..._render.scan_summary import Kind
from ..._shift.bins import MISSING, Bins, cell_counts
from ..._shift.dependence import crossed
from ..._shift.independence import independence_test

_FEWEST_ROWS_A_LEVEL = 4  # on average; a column with more levels is taken for an ID
_FEWEST_GAPS, _LEAST_GAP_SHARE = 10, 0.01  # for missingness to be a candidate

# A column gives the label away if it alone reaches this balanced accuracy, or this R² of the label's ranks.
_LEAKING_ACCURACY, _LEAKING_R2 = 0.97, 0.95
_ROWS_A_FINE_RANGE, _MOST_FINE_RANGES = 20, 100
_NEAR_COPY_EFFECT, _ROWS_TO_COMPARE = 0.8, 5000


@dataclass(frozen=True, eq=False)
class Candidate:
    name: str
    column: str  # the column whose values, cycle, missingness or text it comes from
    kind: Kind
    bins: Bins
    values: NuisanceColumn
    word: str | None = None  # of a column of text
    source: Source | None = None  # removes it in a fit, if no column holds it

    @property
    def columns(self) -> list[str]:
        """Its column, and the other if it compares two texts."""
        return (self.source and self.source.get_params().get("columns")) or [self.column]

    @property
    def context(self) -> Literal["place", "time"] | None:
        """Whether its name or type says where or when a row was recorded.

        Such associations often shift, so this orders the advice and gives the sites to compare. It changes no verdict.
        """
        if self.kind == "missingness" or self.source is not None:
            return None
        if self.kind == "date" or names_a_time(self.column, self.values.values):
            return "time"
        return "place" if self.kind == "category" and names_a_place(self.column) else None


def column_candidates(frame: pd.DataFrame, label: Label) -> tuple[list[Candidate], dict[str, str]]:
    """The candidates of columns other than texts, and the reason for each column that gives none."""
    found: list[Candidate] = []
    skipped: dict[str, str] = {}
    for position, name in enumerate(map(str, frame.columns)):
        series = frame.iloc[:, position].rename(name)
        try:
            columns = read_nuisance(series, label).columns
        except UnspurError:
            columns = ()
        most_levels = len(label) / _FEWEST_ROWS_A_LEVEL
        if not columns or columns[0].is_ranked_id or len(columns[0].levels or ()) > most_levels:
            skipped[name] = "an ID"
        elif own := [each for each in _of_column(name, columns, label) if np.ptp(each.bins.codes)]:
            found += own
        else:
            skipped[name] = "constant"
    return found, skipped


def _of_column(name: str, columns: tuple[NuisanceColumn, ...], label: Label) -> Iterator[Candidate]:
    n_strata, gaps = len(label.strata()[1]), columns[0].gaps
    for column in columns:
        kind: Kind = "date" if column.date else "number" if column.levels is None else "category"
        own = name if len(columns) == 1 else column.name
        yield Candidate(own, name, kind, column_bins(column, n_strata), column)
    # With one level beside the missing values, the column is its own missingness.
    is_its_missingness = columns[0].levels is not None and len(columns[0].levels) <= 2
    n_rarer = min(gaps.sum(), (~gaps).sum())
    if not is_its_missingness and n_rarer >= max(_FEWEST_GAPS, _LEAST_GAP_SHARE * len(gaps)):
        column = NuisanceColumn(f"{name} {MISSING}", gaps.astype(int), ("recorded", "missing"))
        yield Candidate(column.name, name, "missingness", column_bins(column, n_strata), column)


def gives_label_away(candidate: Candidate, label: Label, groups: np.ndarray) -> bool:
    """Whether a row's level or narrow range predicts its label almost perfectly, with its own group left out."""
    if (
        candidate.source is not None
    ):  # What is made from the input is available at prediction, so it is no leak.
        return False
    codes = column_bins(candidate.values, 1, rows_a_cell=_ROWS_A_FINE_RANGE, most=_MOST_FINE_RANGES).codes
    outcome = label.task.nonparametric(label.values)
    if not label.task.has_classes:
        return _held_out_r2(outcome, codes, groups) > _LEAKING_R2
    return _held_out_balanced_accuracy(outcome, codes, groups) >= _LEAKING_ACCURACY


def _held_out_r2(values: np.ndarray, codes: np.ndarray, groups: np.ndarray) -> float:
    """Each row is predicted by the mean of the other groups' rows at its level."""
    values, own = values - values.mean(), crossed(groups, codes)
    sums = np.bincount(codes, values)[codes] - np.bincount(own, values)[own]
    counts = np.bincount(codes)[codes] - np.bincount(own)[own]
    return float(1 - np.mean(np.square(values - sums / counts.clip(1))) / values.var())


def _held_out_balanced_accuracy(classes: np.ndarray, codes: np.ndarray, groups: np.ndarray) -> float:
    """A row is right if, without its own group, its level is still likelier in its class than in the runner-up."""
    counts, totals = cell_counts(classes, codes), np.bincount(classes)
    own = crossed(crossed(groups, codes), classes)
    in_other_groups = counts[classes, codes] - np.bincount(own)[own]
    runner_up = np.sort(counts / totals[:, None], axis=0)[-2]
    is_right = in_other_groups / totals[classes] > runner_up[codes]
    return float(np.mean(np.bincount(classes, is_right) / totals))


def are_near_copies(one: Candidate, other: Candidate) -> bool:
    """Whether either explains most of the other, as a hospital does its country. Two numbers are compared by rank."""
    rows = np.arange(0, len(one.bins.codes), len(one.bins.codes) // _ROWS_TO_COMPARE + 1)
    # Missing values are candidates of their own.
    rows = rows[~(one.values.take(rows).gaps | other.values.take(rows).gaps)]
    a, b = (pd.factorize(each.bins.codes[rows])[0] for each in (one, other))
    if one.values.levels is None and other.values.levels is None:
        return independence_test(rankdata(one.values.values[rows]), b).effect > _NEAR_COPY_EFFECT
    return max(independence_test(a, b).effect, independence_test(b, a).effect) > _NEAR_COPY_EFFECT
