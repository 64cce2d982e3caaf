"""Rows in which the label and the nuisance are independent, drawn from a fitted generator."""

from numbers import Integral
from typing import Any

import numpy as np

from .._data.label import read_label
from .._data.table import take_rows
from .._errors import UnspurError
from .._nuisance.encoding import as_rows
from .._nuisance.weights import with_shares
from .._seeds import draw_seed
from ..datasets import Sample
from ._randomness import Sampler


def generate_randomized(
    generator: Any,
    y: Any,
    nuisance: Any,
    *,
    n_samples: int | None = None,
    class_prior: Any = None,
    random_state: Any = None,
) -> Sample:
    """Draw rows in which the label and the nuisance are independent, to train any model on.

    Each row takes the label of one real row and the nuisance of another, and the generator draws its features.

    Parameters
    ----------
    generator : object with `sample(y, nuisance, random_state=)`
        A fitted model of p(x | y, z), such as a `GaussianGenerator`.
    y : array-like of shape (n_rows,)
        The real rows' labels.
    nuisance : array-like, data frame or images
        The real rows' nuisances.
    n_samples : int, optional
        How many rows to draw. By default as many as there are real rows.
    class_prior : "balanced", or a share for each class, optional
        By default the label keeps its distribution.
    random_state : int, NumPy generator or None
        Seeds the draw.

    Returns
    -------
    Sample
        `X`, `y` and `nuisance`.
    """
    label, nuisance = read_label(y, "auto" if class_prior is None else "classification"), as_rows(nuisance)
    if len(nuisance) != len(label):
        raise UnspurError(
            f"There are {len(label):,} labels and {len(nuisance):,} nuisances. Give one of each a row."
        )
    if n_samples is not None and not (isinstance(n_samples, Integral) and n_samples > 0):
        raise UnspurError(f"n_samples is {n_samples!r}. Give a whole number from 1 up.")
    weights = np.ones(len(label))
    if class_prior is not None and (prior := label.prior(class_prior, weights)) is not None:
        weights = with_shares(weights, label.values, prior)
    seed = draw_seed(random_state)
    of_label, of_nuisance = independent_rows(weights, np.ones(len(label)), n_samples or len(label), seed)
    labels, nuisances = np.asarray(y).ravel()[of_label], take_rows(nuisance, of_nuisance)
    return Sample(generator.sample(labels, nuisances, random_state=seed), labels, nuisances)


def independent_rows(
    label_weights: np.ndarray, nuisance_weights: np.ndarray, n_rows: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that give their labels, and those that give their nuisances."""
    shares = nuisance_weights / nuisance_weights.sum() if np.ptp(nuisance_weights) else None
    of_nuisance = np.random.default_rng([seed, 1]).choice(len(nuisance_weights), n_rows, p=shares)
    return Sampler(label_weights, seed)(n_rows), of_nuisance
