"""The folds of a fit, which depend on the size of the table.

An ordinary table is cross-fitted: each fold has a model of the label, and their mean predicts. A long table has one
model and one hold-out instead (`long_table_hold_out`), and the learners read that from `Plan.is_long`. An ordinary
table that `has_few_rows` may get more folds. Networks and clusters, where a fold costs far more, choose their own
hold-out. Any other row count in a fit is a cap on the size of a sample.
"""

from numbers import Integral

import numpy as np

from .._data.label import Label
from .._errors import UnspurError, listing
from .._learners.base import effective_size
from .._learners.folds import DEFAULT_FOLDS, Fold, make_folds, one_hold_out, users_folds
from .._learners.sampling import MANY_ROWS
from .._nuisance.weights import with_equal_classes
from .._shift.cells import FEWEST_ROWS_A_CELL
from .._shift.dependence import groups_in_cells
from .._types import Splits
from .rows import Rows

# These three are effective rows in each class.
# On a simulated table with 180, five folds for ten cost 0.8 points of the worst case, and two folds for the nuisance
# 0.4. From 360 upward, neither cost a measurable amount.
_FEW_ROWS = 250
_LONG_TABLE = 30_000  # At this size one hold-out costs 0.5 to 0.8 points, and is three to five times as fast.
_ENOUGH_HELD_OUT = 25_000

_HELD_OUT_A_CELL = 2000  # rows in the smallest cell, for a standard error of about one point
_MOST_HELD_OUT, _LARGEST_GROUP = 0.2, 0.002  # as shares of the rows
_FEWEST_ROWS_TO_REFUSE = 10  # A smaller class can miss a fold by chance, which only gets a warning.


def choose_folds(cv: Splits | None, rows: Rows, cells: np.ndarray, seed: int) -> list[Fold]:
    """A number of folds that each get their share of every cell, or the folds of the user's splitter."""
    if cv is None or (isinstance(cv, Integral) and int(cv) >= 2):
        return make_folds(cells, rows.groups, int(cv or DEFAULT_FOLDS), np.random.default_rng(seed))
    table = rows.features if rows.with_ids is None else rows.with_ids
    folds = []
    for train, held_out in users_folds(cv, table, rows.label.values, rows.given_groups):
        # The user's splitter knows nothing of duplicates, so copies of held-out rows leave the training rows.
        kept = train[~np.isin(rows.groups[train], rows.groups[held_out])]
        folds.append((kept if len(kept) else train, held_out))
    return folds


def has_few_rows(rows: Rows, weights: np.ndarray) -> bool:
    """Whether rows are so scarce that more folds are worth their time."""
    return _effective_rows_a_class(rows, weights) < _FEW_ROWS


def long_table_hold_out(rows: Rows, cells: np.ndarray, weights: np.ndarray, seed: int) -> Fold | None:
    """One fold, if the table is so long that a fifth of it can fit the head and be audited. Otherwise None."""
    label, groups = rows.label, rows.groups
    if len(label) <= MANY_ROWS or np.bincount(groups).max() > _LARGEST_GROUP * len(label):
        return None
    size = _effective_rows_a_class(rows, weights)
    if size < _LONG_TABLE:
        return None
    cell_sizes = groups_in_cells(cells, groups)
    is_audited = cell_sizes >= FEWEST_ROWS_A_CELL
    smallest = cell_sizes.min(initial=len(label), where=is_audited)
    share = min(max(_ENOUGH_HELD_OUT / size, _HELD_OUT_A_CELL / smallest), _MOST_HELD_OUT)
    train, held_out = one_hold_out(groups, share, np.random.default_rng(seed))

    # The worst case lies in some small cell, so the audit must see every cell that folds would let it see.
    held_sizes = groups_in_cells(cells[held_out], groups[held_out], len(cell_sizes))
    loses_a_cell = (held_sizes[is_audited] < FEWEST_ROWS_A_CELL).any()
    loses_a_level = any(
        np.count_nonzero(np.bincount(codes[part])) < np.count_nonzero(np.bincount(codes))
        for codes in [*(column.values for column in rows.nuisance.categories), label.strata()[0]]
        for part in (train, held_out)
    )
    return None if loses_a_cell or loses_a_level else (train, held_out)


def _effective_rows_a_class(rows: Rows, weights: np.ndarray) -> float:
    """A rare class or a strong association leaves few, however long the table. Values count as two classes."""
    return effective_size(with_equal_classes(weights, rows.label, rows.groups)) / (rows.label.n_classes or 2)


def fold_notices(label: Label, folds: list[Fold]) -> list[str]:
    """Say which classes some fold cannot learn, and refuse folds that train on a single class."""
    trained = [train for train, _ in folds if len(train)]  # On a cluster, the training rows lie elsewhere.
    if not label.task.has_classes or not trained:
        return []
    counts = [np.bincount(label.values[train], minlength=label.n_classes) for train in trained]
    is_seen = np.array(counts) > 0
    if is_seen.all():
        return []
    unseen = listing(label.class_names[~is_seen.all(axis=0)])
    message = (
        f"Some folds have no training row with {label.name}={unseen}, so they cannot learn that class. Add rows or "
        "groups of it, drop it, or give folds that mix the classes."
    )
    if (is_seen.sum(axis=1) == 1).any() and np.bincount(label.values).min() >= _FEWEST_ROWS_TO_REFUSE:
        raise UnspurError(message)
    return [message]
