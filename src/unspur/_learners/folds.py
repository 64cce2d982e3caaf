"""Folds that keep groups and duplicate rows whole, and spread every cell evenly."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import check_cv

from .._data.table import refuse_dask, without_torch
from .._errors import UnspurError

Fold = tuple[np.ndarray, np.ndarray]  # training rows, held-out rows

DEFAULT_FOLDS = 5
FEWEST_DISTINCT_ROWS = 50
_MOST_DISAGREEING_COPIES = 0.05


def encode_groups(groups: Any, n_rows: int) -> np.ndarray:
    """Number the groups. A row without one is a group of its own."""
    if groups is None:
        return np.arange(n_rows)
    refuse_dask(groups, "groups")
    values = np.asarray(without_torch(groups))
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise UnspurError(
            f"groups has shape {values.shape}, but there are {n_rows} rows. Give one group for each row."
        )
    codes = pd.factorize(values.ravel())[0]
    missing = codes < 0
    codes[missing] = codes.max() + 1 + np.arange(missing.sum())
    return codes


def join_duplicates(groups: np.ndarray, row_hashes: np.ndarray, label: np.ndarray) -> tuple[np.ndarray, int]:
    """Merge the groups that share a row. Returns the groups, and how many rows repeat an earlier one.

    Coarse features also repeat by chance, which shows in labels that disagree. Such rows are independent draws, and
    holding them out together would test the model only on combinations that it never trained on.
    """
    if (np.diff(np.sort(row_hashes)) != 0).all():
        return groups, 0
    _, first, distinct = np.unique(row_hashes, return_index=True, return_inverse=True)
    n_copies = len(distinct) - len(first)
    disagreeing = np.count_nonzero(label != label[first[distinct]])
    if n_copies == 0 or len(first) < FEWEST_DISTINCT_ROWS:
        return groups, 0
    if disagreeing > max(1, _MOST_DISAGREEING_COPIES * n_copies):
        return groups, 0
    size = groups.max() + 1
    links = sparse.coo_array((np.ones(len(groups)), (groups, groups[first[distinct]])), shape=(size, size))
    joined = connected_components(links, directed=False)[1][groups]
    # A few copies can chain large groups into one, which no fold could hold out.
    if np.bincount(joined).max() > max(len(groups) / 2, np.bincount(groups).max()):
        return groups, 0
    return joined, n_copies


def make_folds(cells: np.ndarray, groups: np.ndarray, n_folds: int, rng: np.random.Generator) -> list[Fold]:
    """Assign the groups to the folds in turn, sorted by their rarest cell and their size.

    scikit-learn's StratifiedGroupKFold loops over groups in Python, which costs more than a whole fit.
    """
    groups = np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(groups)
    if len(sizes) < 2:
        raise UnspurError(
            "All rows are in one group, so none can be held out. Give groups that split the rows, or none."
        )
    n_folds = min(n_folds, len(sizes))
    rarity = np.argsort(np.argsort(np.bincount(cells), kind="stable"))
    rarest = np.full(len(sizes), len(rarity))
    np.minimum.at(rarest, groups, rarity[cells])
    order = np.lexsort((rng.random(len(sizes)), -sizes, rarest))
    fold_of_group = np.empty(len(sizes), dtype=int)
    fold_of_group[order] = np.arange(len(sizes)) % n_folds
    fold = fold_of_group[groups]
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(n_folds)]


def merged_folds(folds: Sequence[Fold], n_folds: int, n_rows: int) -> Sequence[Fold]:
    """Merge the folds into fewer. Folds that do not partition the rows, as in a time series, stay as they are."""
    is_partition = len(covered_rows(folds)) == sum(len(held_out) for _, held_out in folds) == n_rows
    if (
        len(folds) <= n_folds
        or not is_partition
        or any(len(train) + len(rest) < n_rows for train, rest in folds)
    ):
        return folds
    merged = np.empty(n_rows, dtype=int)
    for number, (_, held_out) in enumerate(folds):
        merged[held_out] = number % n_folds
    return [(np.flatnonzero(merged != k), np.flatnonzero(merged == k)) for k in range(n_folds)]


def one_hold_out(groups: np.ndarray, share: float, rng: np.random.Generator) -> Fold:
    """Hold out about this share of the groups, at random. With many groups, that needs no stratification."""
    is_held_out = (rng.random(groups.max() + 1) < share)[groups]
    return np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)


def covered_rows(folds: Sequence[Fold]) -> np.ndarray:
    """The rows that some fold holds out."""
    return np.flatnonzero(np.bincount(np.concatenate([held_out for _, held_out in folds])))


def users_folds(cv: Any, features: Any, label: np.ndarray, groups: np.ndarray | None) -> list[Fold]:
    """The folds of a splitter or a list of index pairs, after a check that no group is on both sides of one."""
    if isinstance(cv, Integral | str | float):
        raise UnspurError(f"cv is {cv!r}. Give 2 or more folds, a splitter, or pairs of row numbers.")
    splitter = check_cv(cv)
    takes_groups = groups is not None and (
        not hasattr(splitter, "get_metadata_routing")
        or splitter.get_metadata_routing().consumes("split", ["groups"])
    )
    rows = np.arange(len(label))
    try:
        splits = splitter.split(features, label, groups if takes_groups else None)
        folds = [(rows[train], rows[held_out]) for train, held_out in splits]
    except (ValueError, IndexError) as error:
        raise UnspurError(f"cv cannot split these rows: {error} Mend that, or leave cv out.") from error
    if not folds or not all(len(train) and len(held_out) for train, held_out in folds):
        raise UnspurError(
            "cv gives no folds, or an empty one. Give a splitter or a list, not a spent iterator."
        )
    units = rows if groups is None else groups
    if any(np.isin(units[held_out], units[train]).any() for train, held_out in folds):
        raise UnspurError(
            f"cv puts one {'row' if groups is None else 'group'} on both sides of a fold, so held-out scores "
            "would be too good. Use a splitter that keeps them apart, such as GroupKFold, or leave cv out."
        )
    return folds
