"""The weights on their own, for any training procedure."""

from typing import Any

import numpy as np

from .._errors import UnspurError, warn
from .._features.pairing import warn_of_other_order
from .._learners.base import class_shares
from .._learners.folds import encode_groups
from .._learners.labels import read_class_prior, read_label
from .._process_state import keeps_warning_filters
from .._seeds import draw_seed
from .encoding import read_nuisance
from .weights import randomize, with_shares


@keeps_warning_filters
def nuisance_weights(
    y: Any,
    nuisance: Any,
    *,
    groups: Any = None,
    class_prior: Any = None,
    categorical_nuisance: Any = "auto",
    task: str = "auto",
    random_state: Any = 0,
) -> np.ndarray:
    """One weight a row, w = p(y) / p(y | z), under which the label and the nuisance are independent.

    Levels of a categorical nuisance are counted. For any other, p(y | z) comes from a cross-fitted, calibrated
    model, and weights too heavy for the effective sample size are clipped, with a warning.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        Classes or values.
    nuisance : array-like or data frame with n_rows rows
    groups : array-like of shape (n_rows,), optional
        Rows of one group stay in one fold, and weigh less as far as their labels repeat each other.
    class_prior : "balanced", dict or sequence, optional
        The classes' weighted shares. By default they keep the shares that they have in `y`.
    categorical_nuisance : "auto", bool, list or dict
        As in `NuRDClassifier`.
    task : "auto", "classification" or "regression"
        "auto" takes fractions, or more than 20 distinct numbers, for values.
    random_state : int, RandomState or None

    Returns
    -------
    ndarray of shape (n_rows,), with mean 1

    Examples
    --------
    >>> nuisance_weights([0, 0, 0, 1, 1, 1, 1, 0] * 50, ["a", "a", "a", "a", "b", "b", "b", "b"] * 50)[:4].round(2)
    array([0.67, 0.67, 0.67, 2.  ])
    """
    warn_of_other_order(y=y, nuisance=nuisance, groups=groups)
    label = read_label(y, task)
    ones = np.ones(len(label))
    if label.classes is None and class_prior is not None:
        raise UnspurError(
            "class_prior needs classes, but the label was taken as values. Set task='classification'."
        )
    result = randomize(
        label,
        read_nuisance(nuisance, label, categorical_nuisance),
        encode_groups(groups, len(label)),
        ones,
        draw_seed(random_state),
    )
    for notice in result.notices:
        warn(notice)
    if label.classes is None:
        return result.weights
    observed = class_shares(label.values, ones, len(label.classes))
    return with_shares(result.weights, label.values, read_class_prior(class_prior, label.classes, observed))
