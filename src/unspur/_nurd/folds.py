"""The folds that a fit uses."""

from numbers import Integral
from typing import Any

import numpy as np

from .._data.label import Label
from .._errors import UnspurError, listing, warn
from .._learners.base import effective_size
from .._learners.folds import DEFAULT_FOLDS, Fold, make_folds, one_hold_out, users_folds
from .._learners.sampling import MANY_ROWS
from .._nuisance.weights import with_equal_classes
from .._shift.cells import FEWEST_ROWS_A_CELL
from .._shift.dependence import groups_in_cells
from .rows import Rows

_MOST_ROWS_FOR_MORE_FOLDS = 3000
_FEWEST_ROWS_TO_REFUSE = 10
# In effective rows for two classes. Near the first, one hold-out already costs 0.5 to 0.8 points.
_FEWEST_FOR_ONE_HOLD_OUT, _ENOUGH_HELD_OUT = 60_000, 50_000
_HELD_OUT_A_CELL = 2000  # in the smallest, for a standard error of about one point
_MOST_HELD_OUT, _LARGEST_GROUP = 0.2, 0.002  # as shares of the rows


def choose_folds(cv: Any, rows: Rows, cells: np.ndarray, thinned_rows: float | None, seed: int) -> list[Fold]:
    """`thinned_rows` is about how many rows the learner will see, if they are thinned."""
    if cv is None or (isinstance(cv, Integral) and int(cv) >= 2):
        # Thinned folds are cheap and each is a fresh draw, so twice as many make a steadier mean.
        is_cheap = thinned_rows is not None and thinned_rows < min(len(cells) / 2, _MOST_ROWS_FOR_MORE_FOLDS)
        n_folds = int(cv or DEFAULT_FOLDS * (2 if is_cheap else 1))
        folds = make_folds(cells, rows.groups, n_folds, np.random.default_rng(seed))
    else:
        table = rows.features if rows.with_ids is None else rows.with_ids
        folds = users_folds(cv, table, rows.label.values, rows.given_groups)
        # The user's splitter knows nothing of duplicates, so copies of held-out rows leave the training side.
        kept = [train[~np.isin(rows.groups[train], rows.groups[held_out])] for train, held_out in folds]
        folds = [(train if len(train) else fold[0], fold[1]) for train, fold in zip(kept, folds, strict=True)]
    _check_classes(rows.label, folds)
    return folds


def hold_out_if_enough(rows: Rows, cells: np.ndarray, weights: np.ndarray, seed: int) -> list[Fold] | None:
    """One fold, if rows are so many that a fifth of them can fit the head and be audited."""
    label, groups = rows.label, rows.groups
    if len(label) <= MANY_ROWS or np.bincount(groups).max() > _LARGEST_GROUP * len(label):
        return None
    size = effective_rows(rows, weights)
    if size < _FEWEST_FOR_ONE_HOLD_OUT:
        return None
    sizes = groups_in_cells(cells, groups)
    is_judged = sizes >= FEWEST_ROWS_A_CELL
    wanted = max(_ENOUGH_HELD_OUT / size, _HELD_OUT_A_CELL / sizes.min(initial=len(label), where=is_judged))
    train, held_out = one_hold_out(groups, min(wanted, _MOST_HELD_OUT), np.random.default_rng(seed))

    # The worst case lies in some small cell, so the audit must lose none that folds would let it see.
    held_sizes = groups_in_cells(cells[held_out], groups[held_out], len(sizes))
    coded = [column.values for column in rows.nuisance.categories] + [label.strata()[0]]
    is_lost = any(
        np.count_nonzero(np.bincount(codes[side])) < np.count_nonzero(np.bincount(codes))
        for codes in coded
        for side in (train, held_out)
    )
    return None if is_lost or (held_sizes[is_judged] < FEWEST_ROWS_A_CELL).any() else [(train, held_out)]


def effective_rows(rows: Rows, weights: np.ndarray) -> float:
    """As if of two equal classes. A rare class, a strong association or many classes leave few where they count."""
    return (
        effective_size(with_equal_classes(weights, rows.label, rows.groups)) * 2 / (rows.label.n_classes or 2)
    )


def _check_classes(label: Label, folds: list[Fold]) -> None:
    if label.classes is None:
        return
    counts = np.array([np.bincount(label.values[train], minlength=len(label.classes)) for train, _ in folds])
    absent = (counts == 0).any(axis=0)
    if not absent.any():
        return
    message = (
        f"Some folds have no training row with {label.name}={listing(label.classes[absent])}, so they cannot "
        "learn that class. Add rows or groups of it, drop it, or give folds that mix the classes."
    )
    if ((counts > 0).sum(axis=1) == 1).any() and np.bincount(label.values).min() >= _FEWEST_ROWS_TO_REFUSE:
        raise UnspurError(message)
    warn(message)
