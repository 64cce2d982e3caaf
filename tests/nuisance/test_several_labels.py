"""Weights for several labels a row, and for labels that torch would ignore."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from unspur import UnspurError, UnspurWarning, nuisance_weights

RNG = np.random.default_rng(0)
VIEW = RNG.integers(2, size=900)
Y = (RNG.random((900, 3)) < np.array([[0.1, 0.6, 0.2], [0.5, 0.2, 0.4]])[VIEW]).astype(int)


def by_counting(y, is_known):
    """p(y) / p(y | z) among the known rows, at a mean of 1 over all rows."""
    rows = pd.DataFrame({"y": y, "z": VIEW, "n": is_known * 1.0})
    of_y, of_z, of_both = (rows.groupby(by)["n"].transform("sum") for by in ("y", "z", ["y", "z"]))
    weights = np.where(is_known, of_y * of_z / of_both, 0)
    return weights / weights.mean()


@pytest.mark.parametrize(
    "form",
    [
        np.asarray,
        np.ndarray.tolist,
        pd.DataFrame,
        sparse.csr_matrix,
        lambda y: y == 1,
        lambda y: pd.DataFrame(y).astype("boolean"),
        lambda y: pytest.importorskip("torch").tensor(y).float(),
    ],
)
def test_each_label_gets_its_own_column(form):
    expected = np.column_stack([by_counting(y, y >= 0) for y in Y.T])
    np.testing.assert_allclose(nuisance_weights(form(Y), VIEW), expected)


@pytest.mark.parametrize(("mark", "dtype"), [(np.nan, float), (-100, int), (-100, float), (None, "Int64")])
def test_a_missing_label_has_no_weight_there_alone(mark, dtype):
    is_known = np.random.default_rng(1).random(Y.shape) > 0.2
    weights = nuisance_weights(pd.DataFrame(np.where(is_known, Y, mark)).astype(dtype), VIEW)
    np.testing.assert_allclose(weights.T, [by_counting(*each) for each in zip(Y.T, is_known.T, strict=True)])


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, pd.Series, lambda y: y.astype(float)])
def test_an_ignored_row_of_one_label_is_no_class(form):
    y = np.where(np.arange(900) % 5, Y[:, 0] + Y[:, 2], -100)
    np.testing.assert_allclose(nuisance_weights(form(y), VIEW), by_counting(y, y >= 0))


def test_minus_100_among_negative_values_is_a_value():
    assert nuisance_weights(np.arange(900) % 300 - 150 + 40 * VIEW, VIEW).all()


def test_hopeless_labels_stop_no_other_and_share_one_warning():
    labels = pd.DataFrame({"good": Y[:, 0], "never": 0, "nor": 0, "unread": np.nan, "copy": VIEW})
    labels["rare"] = np.arange(900) == 3
    with pytest.warns(UnspurWarning) as caught:
        weights = nuisance_weights(labels, VIEW, class_prior={0: 0.7, 1: 0.3})
    np.testing.assert_allclose(weights[:, 0], nuisance_weights(Y[:, 0], VIEW, class_prior={0: 0.7, 1: 0.3}))
    assert (weights[:, 1:5] == [1, 1, 0, 1]).all() and weights[:, 5].mean() == pytest.approx(1)
    (message,) = (str(each.message) for each in caught)
    assert "never, nor: Not reweighted" in message and "copy: Not reweighted. The classes do not" in message
    assert "unread:" in message and "rare:" in message and "good" not in message


def test_sample_weights_may_differ_by_label_and_go_by_name():
    given = pd.DataFrame(np.random.default_rng(2).uniform(1, 2, Y.shape), columns=list("abc"))
    with warnings.catch_warnings(action="error"):
        weights = nuisance_weights(
            pd.DataFrame(Y, columns=list("abc")), VIEW, sample_weight=given[list("cab")]
        )
    np.testing.assert_allclose(weights[:, 1], nuisance_weights(Y[:, 1], VIEW, sample_weight=given["b"]))


@pytest.mark.parametrize(
    ("y", "options", "words"),
    [
        (Y - 1, {}, "label 0 holds -1"),
        (np.column_stack([Y[:, 0], np.arange(900) + 2]), {}, "choose a horizon"),
        (Y[1:], {}, "nuisance has 900 rows"),
        (Y, {"sample_weight": np.ones((900, 2))}, "sample_weight has shape"),
        (Y, {"task": "regression"}, "0 or 1"),
        (np.full(900, -100), {}, "every row"),
    ],
)
def test_bad_arguments_are_errors(y, options, words):
    with pytest.raises(UnspurError, match=words):
        nuisance_weights(y, VIEW, **options)
