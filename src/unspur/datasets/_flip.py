"""Plant a shortcut in any data, by choosing rows."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._errors import UnspurError, listing
from .._seeds import Seed, generator
from .._types import ArrayLike
from ._sample import check_count, check_share

_MOST_DISCRETE_VALUES = 20


class FlipSplit(NamedTuple):
    """Row positions, in random order. `train_like` and `flipped` are subsets of `test` and may overlap."""

    train: np.ndarray
    test: np.ndarray
    train_like: np.ndarray
    flipped: np.ndarray


def flip_split(
    y: ArrayLike,
    nuisance: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    association: float = 0.9,
    test_size: float = 0.3,
    max_train: int | None = None,
    random_state: Seed = None,
) -> FlipSplit:
    """Choose training rows in which the nuisance goes with the label, and test rows in which that flips.

    A share of every cell (a label and nuisance pair) is held out. From the rest comes the largest
    training set that has balanced classes and the given association. No row is used twice.

    Classes and nuisance levels are paired in sorted order (a pandas categorical keeps its own order):
    first with first, last with last. Where one has more values than the other, neighbours share a
    partner. A numeric column with over 20 distinct values is continuous, and is cut at its quantiles
    into as many bins as the other column has values, or in halves if both are continuous.

    Parameters
    ----------
    y, nuisance : array-like of shape (n,)
    groups : array-like of shape (n,), optional
        Rows of one group, such as a patient, are held out together.
    association : float
        Share of each class's training rows that have the class's paired level. The rest are spread
        evenly over the other levels.
    test_size : float
        Share of each cell to hold out; approximate with `groups`.
    max_train : int, optional
        Most training rows.
    random_state : int, NumPy generator or None
        One seed holds out the same rows at any `association` and `max_train`.

    Returns
    -------
    FlipSplit
        `train`; `test`, all held-out rows; `train_like`, the largest part of `test` with the training
        mix; and `flipped`, the largest in which each class's mix is inverted, so that 90:10 becomes 10:90.

    Examples
    --------
    >>> y, site = [0, 0, 1, 1] * 100, ["a", "b"] * 200
    >>> split = flip_split(y, site, max_train=100, random_state=0)
    >>> pd.crosstab(np.take(y, split.train), np.take(site, split.train)).to_numpy().tolist()
    [[45, 5], [5, 45]]
    """
    check_share("association", association, ends=False)
    check_share("test_size", test_size, ends=False)
    if max_train is not None:
        check_count("max_train", max_train)
    label = _column(y, "label")
    level = _column(nuisance, "nuisance", len(label))
    group = np.arange(len(label)) if groups is None else pd.factorize(_column(groups, "group", len(label)))[0]

    classes, levels = _discretize(label, level)
    cell = classes.codes.astype(np.intp) * len(levels.categories) + levels.codes
    names = [f"label={k} with nuisance={z}" for k in classes.categories for z in levels.categories]
    _require_cells(cell, names, "row", "Merge or drop rare values.")

    rng = generator(random_state)
    held_out = _hold_out(cell, group, test_size, rng)
    pool, test = rng.permutation(np.flatnonzero(~held_out)), rng.permutation(np.flatnonzero(held_out))
    remedy = "Merge or drop rare values, or add rows from more groups."
    _require_cells(cell[pool], names, "row left for training", remedy)
    _require_cells(cell[test], names, "held-out row", remedy)

    mix = _training_mix(len(classes.categories), len(levels.categories), association)
    train = _draw(pool, cell, mix, rng, max_train)
    _require_cells(cell[train], names, "training row", "Allow more rows, or give a milder association.")
    return FlipSplit(train, test, _draw(test, cell, mix, rng), _draw(test, cell, 1 / mix, rng))


def _column(values: Any, role: str, n_rows: int | None = None) -> pd.Series:
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    elif np.shape(values)[1:] == (1,):
        values = np.ravel(values)
    if np.ndim(values) != 1:
        raise UnspurError(f"The {role} has shape {np.shape(values)}. A flip split needs one value a row.")
    column = pd.Series(values).infer_objects()
    if n_rows is not None and len(column) != n_rows:
        raise UnspurError(f"The {role} has {len(column)} rows and the label {n_rows}. Give one value a row.")
    if missing := int((column.isna() | column.isin([np.inf, -np.inf])).sum()):
        raise UnspurError(
            f"The {role} is missing or infinite in {missing} of {len(column)} rows, which cannot be placed. "
            "Drop those rows, or fill them in."
        )
    return column


def _discretize(label: pd.Series, level: pd.Series) -> tuple[pd.Categorical, pd.Categorical]:
    def continuous(column: pd.Series) -> bool:
        return column.dtype.kind in "iufmM" and column.nunique() > _MOST_DISCRETE_VALUES

    def categorize(column: pd.Series, other: pd.Series, role: str) -> pd.Categorical:
        if continuous(column):
            bins = 2 if continuous(other) else max(2, other.nunique())
            column = pd.qcut(column, bins, duplicates="drop")
        values = pd.Categorical(column).remove_unused_categories()
        if len(values.categories) < 2:
            raise UnspurError(
                f"The {role} has one value in most or all rows, so there is nothing to flip. "
                "Give a column with two or more classes or levels."
            )
        return values

    classes, levels = categorize(label, level, "label"), categorize(level, label, "nuisance")
    if len(classes.categories) * len(levels.categories) > len(label):
        raise UnspurError(
            f"{len(classes.categories)} classes and {len(levels.categories)} nuisance levels make more cells "
            f"than the {len(label)} rows can fill. Merge or drop rare values."
        )
    return classes, levels


def _require_cells(cell: np.ndarray, names: list[str], kind: str, remedy: str) -> None:
    empty = np.flatnonzero(np.bincount(cell, minlength=len(names)) == 0)
    if len(empty):
        raise UnspurError(
            f"No {kind} has {listing((names[index] for index in empty), 3)}, "
            f"and a flip split needs every cell in both parts. {remedy}"
        )


def _hold_out(cell: np.ndarray, group: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Mark whole groups until each cell's share is reached. A group counts toward its rarest cell."""
    rarest_first = np.argsort(np.bincount(cell)[cell], kind="stable")
    stratum = cell[rarest_first][np.unique(group[rarest_first], return_index=True)[1]]
    size = np.bincount(group)
    chosen = np.zeros(len(size), dtype=bool)
    for value in np.unique(stratum):
        members = rng.permutation(np.flatnonzero(stratum == value))
        reached = np.cumsum(size[members])
        count = 1 + np.argmin(np.abs(reached - share * reached[-1]))
        chosen[members[: min(count, len(members) - 1)]] = True
    return chosen[group]


def _training_mix(n_classes: int, n_levels: int, association: float) -> np.ndarray:
    """p(z | y), a row for each class."""
    pairs = min(n_classes, n_levels)
    paired = np.equal.outer(
        np.arange(n_classes) * pairs // n_classes, np.arange(n_levels) * pairs // n_levels
    )
    partners = paired.sum(axis=1, keepdims=True)
    return np.where(paired, association / partners, (1 - association) / (n_levels - partners))


def _draw(
    rows: np.ndarray, cell: np.ndarray, mix: np.ndarray, rng: np.random.Generator, most: int | None = None
) -> np.ndarray:
    """The largest subset of shuffled `rows` with equal classes and levels in proportion to `mix`."""
    mix = mix / mix.sum(axis=1, keepdims=True)
    available = np.bincount(cell[rows], minlength=mix.size).reshape(mix.shape)
    per_class = int((available / mix).min() + 1e-9)
    if most is not None:
        per_class = min(per_class, most // len(mix))
    # Rounding running totals keeps each class's sum exact, and each count within one row of its share.
    totals = np.floor(np.cumsum(per_class * mix, axis=1) + 0.5 + 1e-9).astype(int)
    counts = np.diff(totals, axis=1, prepend=0).ravel()
    place_in_cell = pd.Series(rows).groupby(cell[rows]).cumcount().to_numpy()
    return rng.permutation(rows[place_in_cell < counts[cell[rows]]])
