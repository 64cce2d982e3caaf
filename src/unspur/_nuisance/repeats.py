"""Repeated measures: find the column that says which rows are of one person, device or household.

The evidence is the label's intraclass correlation. A site or a category has some too, so nearly all of the label's
variance must lie between the groups. Less will do if the other columns tell the groups apart, since a model can then
memorise them, and less again if the groups are also many and small.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from .._data.categories import as_level, distinct_cells
from .._data.ids import is_identifier, pseudonyms
from .._data.kinds import NUMERIC_KINDS, column_kind
from .._data.label import Label
from .._data.numbers import read_numbers
from .._data.table import as_columns, column_at
from .._shell import shell_word
from .._shift.dependence import groups_that_count, intraclass_correlation
from .columns import NuisanceColumn, nuisance_times
from .encoding import Nuisance

# Sites and occupations in the benchmark tables reach 0.4, and the patients of the diabetes table have 0.2.
_LEAST_CORRELATION, _LEAST_IF_TOLD_APART, _LEAST_IF_ALSO_MANY = 0.8, 0.45, 0.1
_GROUPS_A_ROW = 4  # Groups are many and small if there are this many for each row of an average one.

# A column is considered if this many of its values repeat, they cover this share of the rows, and none is common.
_FEWEST_GROUPS, _LEAST_REPEATED_SHARE, _LARGEST_GROUP_SHARE = 15, 0.2, 0.15

_MOST_CONFUSED = (
    0.03  # the share of rows of other groups that may be as near to a row as one of its own group
)
_LEAST_JUMP = 0.25  # the excess distance to the next group, as a share of the distance between random rows
_STANDARD_ERRORS = 4  # for a paired difference, which is tested in every column

_FIRST_ROWS, _MOST_COMPARED, _MOST_PAIRS, _MOST_FEATURES = 100, 5, 400, 50  # These only limit the cost.


@dataclass(frozen=True, eq=False)
class Repeats:
    column: Any  # its name, or its position in an array
    groups: np.ndarray  # A row without a value is a group of its own.
    count: int  # of the column's distinct values

    def advice(self, is_nuisance: bool = False) -> str:
        """The message names the column but none of its values, which may identify people."""
        option = f"--group {shell_word(str(self.column))} (groups={self.column!r})"
        remedy = (
            f"The label varies little within each, so give it as the group, with {option}, and name as the nuisance "
            "something that many of them share, such as a site."
            if is_nuisance
            else f"If later rows will be of new ones, held-out scores are too good: hold each out whole with {option}."
        )
        finding = f"The {self.count:,} values of {self.column} look like people or devices"
        return f"{finding} that were measured repeatedly. {remedy}"


def with_person_hidden(
    nuisance: Nuisance, label: Label, features: Any, groups: np.ndarray | None
) -> tuple[Nuisance, Repeats | None]:
    """The nuisance with pseudonyms for the levels of any column that identifies people, and that column."""
    person = _person_in(nuisance, label, features, groups)
    columns = list(nuisance.columns)
    for at, column in enumerate(columns):
        if person and column.name == person.column and column.levels:
            names = pseudonyms(column.levels, label.values.tobytes())
            levels, codes = np.unique([names[level] for level in column.levels], return_inverse=True)
            columns[at] = NuisanceColumn(column.name, codes[column.values], tuple(levels.tolist()))
    return replace(nuisance, columns=tuple(columns)), person


def _person_in(nuisance: Nuisance, label: Label, features: Any, groups: np.ndarray | None) -> Repeats | None:
    """A column of the nuisance that identifies the groups, given or found, and is not merely a trait of them."""
    own = {
        column.name: column.values if column.levels is None else pd.Categorical(column.values)
        for column in nuisance.columns
        if not (column.describes or column.date)
    }
    frame = pd.concat([pd.DataFrame(own), as_columns(features).reset_index(drop=True)], axis=1)
    found = find_repeats(frame, label, n_nuisances=len(own))
    if found is None:
        return None
    if groups is not None:
        return found if groups_that_count(groups, found.groups) is None else None
    best = find_repeats(frame, label)
    return found if best is None or best.column == found.column else None


def find_repeats(
    frame: pd.DataFrame, label: Label, copies: np.ndarray | None = None, n_nuisances: int | None = None
) -> Repeats | None:
    """The column that most likely identifies people who have several rows, if any does.

    `copies` numbers the sets of duplicate rows, which are held out together anyway and count once. With
    `n_nuisances`, only that many of the first columns are considered.
    """
    if frame.empty:
        return None
    whole, fewest = frame, max(_FEWEST_GROUPS, 2 * label.n_classes)
    if copies is not None and np.bincount(copies).max() > 1:
        rows = np.unique(copies, return_index=True)[1]
        frame, label = frame.iloc[rows], label.take(rows)
    outcome = rankdata(label.task.as_number(label.values))
    screened = (
        _screen(frame, position, outcome, fewest, is_nuisance=n_nuisances is not None)
        for position in _without_fractions(frame.iloc[:_FIRST_ROWS, :n_nuisances])
    )
    for suspect in sorted(filter(None, screened))[:_MOST_COMPARED]:
        are_told_apart, has_jumps = _compare_pairs(frame, suspect.position, outcome, suspect.groups)
        is_quantity = suspect.is_number and not has_jumps
        if (are_told_apart or suspect.correlation >= _LEAST_CORRELATION) and not is_quantity:
            name, column = whole.columns.tolist()[suspect.position], _column(whole, suspect.position)
            return Repeats(name, _groups(column), int(_codes(column).max()) + 1)
    return None


class _Suspect(NamedTuple):
    """A column that may identify people. Sorting puts the likeliest first."""

    rank: tuple[int, int]
    is_number: bool
    position: int
    correlation: float
    groups: np.ndarray


def _screen(
    frame: pd.DataFrame, position: int, outcome: np.ndarray, fewest: int, is_nuisance: bool
) -> _Suspect | None:
    """None unless the column's values repeat, and the outcome is correlated within them."""
    column = _column(frame, position)
    if not _repeats_often(column, fewest):
        return None
    groups, is_known = _groups(column), column.notna().to_numpy()
    sizes = np.bincount(groups[is_known])
    # Take the estimate less one standard error, on Fisher's z scale.
    error = 1 / np.sqrt(2 * np.sum(1 - 1 / sizes))
    correlation = np.tanh(np.arctanh(intraclass_correlation(outcome[is_known], groups[is_known])) - error)
    # What a user gave as the nuisance is more likely to be small sites than people.
    are_many = len(sizes) >= _GROUPS_A_ROW * sizes.mean() and not is_nuisance
    if correlation < (_LEAST_IF_ALSO_MANY if are_many else _LEAST_IF_TOLD_APART):
        return None
    levels = list(map(as_level, distinct_cells(column)[1][:-1]))
    # The coarsest identifier comes first, such as patients before visits. Of other columns, the finest does.
    rank = (0, len(levels)) if is_identifier(column.name, levels) else (1, -len(levels))
    return _Suspect(rank, column.dtype.kind in "iuf", position, correlation, groups)


def _without_fractions(start: pd.DataFrame) -> list[int]:
    """The first rows rule out most columns of measurements, which spares a pass over each."""
    floats = np.flatnonzero([dtype.kind == "f" for dtype in start.dtypes])
    values = np.nan_to_num(start.iloc[:, floats].to_numpy(dtype=float, na_value=0))
    return np.setdiff1d(np.arange(start.shape[1]), floats[(values % 1).any(axis=0)]).tolist()


def _column(frame: pd.DataFrame, position: int) -> pd.Series:
    """Numbers that are stored as objects are read as numbers."""
    column = column_at(frame, position)
    is_boxed = column.dtype.kind == "O" and column_kind(column) in NUMERIC_KINDS
    return pd.Series(read_numbers(column), name=column.name) if is_boxed else column


def _codes(column: pd.Series) -> np.ndarray:
    """A missing value is -1, and the codes of numbers and dates keep their order."""
    return pd.factorize(column, sort=True)[0] if column.dtype.kind in "iufmM" else distinct_cells(column)[0]


def _groups(column: pd.Series) -> np.ndarray:
    codes = _codes(column)
    return np.where(codes < 0, codes.max() + np.cumsum(codes < 0), codes)


def _repeats_often(column: pd.Series, fewest: int) -> bool:
    """Whether many of its values repeat and none is common. Dates, durations and texts identify no one."""
    sizes = np.bincount(_codes(column) + 1)[1:]
    shares = sizes[sizes > 1] / len(column)
    if len(shares) < fewest or shares.sum() < _LEAST_REPEATED_SHARE or shares.max() > _LARGEST_GROUP_SHARE:
        return False
    return column_kind(column) not in ("duration", "text") and nuisance_times(column) is None


def _pairs(groups: np.ndarray) -> np.ndarray:
    """Random disjoint pairs of rows from the same group, as row numbers of shape (2, n_pairs), sorted by group."""
    rng = np.random.default_rng(0)
    order = np.lexsort((rng.random(len(groups)), groups))
    ordered = groups[order]
    place = np.arange(len(groups)) - np.searchsorted(ordered, ordered)
    seconds = np.flatnonzero(place % 2)
    seconds = np.sort(seconds[np.lexsort((rng.random(len(seconds)), place[seconds]))[:_MOST_PAIRS]])
    return order[np.array([seconds - 1, seconds])]


def _compare_pairs(
    frame: pd.DataFrame, position: int, outcome: np.ndarray, groups: np.ndarray
) -> tuple[bool, bool]:
    """Whether the other columns tell the groups apart, and whether some column, or the label, jumps between
    neighbouring groups. It does between patient numbers, and not between ages or doses."""
    rows = _pairs(groups)
    sample, group = frame.iloc[rows.ravel()], groups[rows[0]]
    columns = [_column(sample, at) for at in range(sample.shape[1])]
    values = np.column_stack(list(map(_codes, columns))).astype(float)
    is_category = np.array([column.dtype.kind not in "iufmM" for column in columns])
    values[:, position], is_category[position] = outcome[rows.ravel()], False
    one, other = np.split(values, 2)

    def distance(a: np.ndarray, b: np.ndarray, at: Any = slice(None)) -> np.ndarray:
        gaps = a[..., at] - b[..., at]
        return np.where(is_category[at], gaps != 0, np.square(gaps))

    def is_significant(differences: np.ndarray) -> np.ndarray:
        return differences.sum(axis=0) > _STANDARD_ERRORS * np.linalg.norm(differences, axis=0)

    own = distance(one, other)
    to_any = distance(one, np.random.default_rng(0).permutation(other))
    to_next = distance(one, other[np.searchsorted(group, group, side="right").clip(max=len(group) - 1)])
    has_jumps = is_significant(to_next - own) & (
        (to_next - own).sum(axis=0) > _LEAST_JUMP * to_any.sum(axis=0)
    )

    # Diagonal discriminant analysis: how often is a row of another group as near as a row's own partner?
    noise = (own.mean(axis=0) + 1e-3 * to_any.mean(axis=0)).clip(1e-12)
    informative = np.setdiff1d(np.flatnonzero(is_significant(to_any - own)), position)
    informative = informative[
        np.argsort(-to_any.mean(axis=0)[informative] / noise[informative])[:_MOST_FEATURES]
    ]
    distances, is_own = (
        distance(one[:, None], other, informative) @ (1 / noise[informative]),
        group[:, None] == group,
    )
    confused = np.mean((distances <= distances.diagonal()[:, None])[~is_own])
    return bool(confused < _MOST_CONFUSED), bool(has_jumps.any())
