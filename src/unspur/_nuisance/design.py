"""Matrices made from a nuisance, for the models that read it."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtri
from scipy.stats import rankdata
from sklearn.preprocessing import SplineTransformer

from .encoding import Nuisance

_MOST_DENSE_LEVELS = 100


def one_hot(codes: np.ndarray, most: int | None = None) -> np.ndarray:
    """Indicators of the levels, or of the `most` commonest."""
    counts = np.bincount(codes)
    kept = np.sort(np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), most or len(counts))])
    return (codes[:, None] == kept).astype(float)


def normal_scores(values: np.ndarray) -> np.ndarray:
    """Ranks on the normal scale, which outliers cannot sway."""
    return ndtri((rankdata(values) - 0.5) / len(values))


def splines(values: np.ndarray, n_knots: int = 6) -> np.ndarray:
    """A straight line and smooth bumps. A penalty on both leaves the line where the data ask for no more."""
    ranks = normal_scores(values)[:, None]
    if np.ptp(ranks) == 0:
        return np.zeros_like(ranks)
    return np.hstack([ranks, SplineTransformer(n_knots=n_knots, degree=2).fit_transform(ranks)])


def standardised_numbers(nuisance: Nuisance) -> np.ndarray:
    """The numeric columns with gaps at their means, then an indicator for each pattern of gaps."""
    if not nuisance.numbers:
        return np.zeros((len(nuisance), 0))
    frame = pd.DataFrame(np.column_stack([column.values for column in nuisance.numbers]))
    scaled = ((frame - frame.mean()) / frame.std().replace(0, 1)).fillna(0).clip(-6, 6)
    gaps = frame.isna().to_numpy()
    gaps = gaps[:, gaps.any(axis=0)]
    return np.hstack([scaled.to_numpy(), np.unique(gaps, axis=1) if gaps.size else gaps])


def linear_design(nuisance: Nuisance, bends: bool) -> Any:
    """Numbers, with splines if `bends`, and indicators of the categories."""
    numbers = standardised_numbers(nuisance)
    blocks = [numbers]
    if bends:
        blocks += [splines(column) for column in numbers.T[: len(nuisance.numbers)]]
    if sum(len(column.levels or ()) for column in nuisance.categories) <= _MOST_DENSE_LEVELS:
        return np.hstack(blocks + [one_hot(column.values) for column in nuisance.categories])
    rows = np.arange(len(nuisance))
    indicators = [sparse.csr_matrix((np.ones(len(rows)), (rows, c.values))) for c in nuisance.categories]
    return sparse.hstack([sparse.csr_matrix(np.hstack(blocks)), *indicators], format="csr")


def tree_design(nuisance: Nuisance) -> tuple[np.ndarray, tuple[int, ...]]:
    """The columns as they are, and which of them are categories."""
    matrix = np.column_stack([column.values for column in nuisance.columns]).astype(float)
    return matrix, tuple(i for i, column in enumerate(nuisance.columns) if column.levels is not None)
