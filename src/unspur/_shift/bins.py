"""Bins: the rows of a column sorted into levels or ranges."""

from dataclasses import replace
from typing import Literal

import numpy as np

from .._records import record

MISSING = "(missing)"
FINER = " (finer)"
JOINT = " / "  # between the levels in the name of a bin of several columns


@record("bins")
class Bins:
    codes: np.ndarray
    names: tuple[str, ...]
    # Ranges are of one number, or of the statistic. Finer ones serve only to find a cell that is bad.
    kind: Literal["levels", "ranges", "statistic", "pairs", "finer"]


def joint_bins(one: Bins, other: Bins, kind: Literal["levels", "pairs"]) -> Bins:
    """The combinations that occur."""
    used, codes = np.unique(one.codes.astype(int) * len(other.names) + other.codes, return_inverse=True)
    pairs = zip(*np.divmod(used, len(other.names)), strict=True)
    return Bins(codes, tuple(f"{one.names[a]}{JOINT}{other.names[b]}" for a, b in pairs), kind)


def cell_codes(strata: np.ndarray, bins: np.ndarray, n_bins: int) -> np.ndarray:
    """Each row's position in the flattened table of strata by bins."""
    return strata * n_bins + bins


def cell_counts(strata: np.ndarray, bins: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """A table with a row for each stratum of the label and a column for each bin."""
    shape = (strata.max() + 1, bins.max() + 1)
    return np.bincount(cell_codes(strata, bins, shape[1]), weights, minlength=shape[0] * shape[1]).reshape(
        shape
    )


def compact(bins: Bins) -> Bins:
    """Without the bins that no row has, and in few bytes, as a model file holds several."""
    is_used = np.bincount(bins.codes) > 0
    codes = (np.cumsum(is_used) - 1).astype(np.int16 if len(is_used) < 2**15 else np.int32)[bins.codes]
    return replace(bins, codes=codes, names=tuple(bins.names[code] for code in np.flatnonzero(is_used)))
