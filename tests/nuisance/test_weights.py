import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from unspur import UnspurError, UnspurWarning, nuisance_weights
from unspur._learners.base import effective_size
from unspur._nuisance.weights import clip_heavy_weights
from unspur.datasets import make_gaussian_classes, make_gaussian_regression

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")


def correlation(a, b, weights):
    covariance = np.cov(a, b, aweights=weights)
    return covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1])


@given(st.integers(2, 4), st.integers(2, 5), st.data())
def test_counted_weights_make_any_full_table_independent(n_classes, n_levels, data):
    counts = data.draw(
        st.lists(st.integers(3, 60), min_size=n_classes * n_levels, max_size=n_classes * n_levels)
    )
    y, z = np.divmod(np.repeat(np.arange(len(counts)), counts), n_levels)
    joint = pd.crosstab(y, z, nuisance_weights(y, z), aggfunc="sum").to_numpy()
    np.testing.assert_allclose(joint, np.outer(np.bincount(y), np.bincount(z)) / len(y))


def test_an_association_of_99_percent_is_undone():
    y, z = np.repeat([0, 0, 1, 1], [990, 10, 10, 990]), np.repeat([0, 1, 0, 1], [990, 10, 10, 990])
    assert nuisance_weights(y, z).max() == pytest.approx(50)


def test_modelled_weights_match_the_true_ones():
    _, y, z = make_gaussian_classes(random_state=0)
    truth = 0.5 / expit((2 * y - 1) * z)
    assert np.mean(np.abs(np.log(nuisance_weights(y, z) / truth))) < 0.04


def test_an_interaction_of_two_columns_is_found():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(4000, 2))
    agree = z.prod(axis=1) > 0
    y = agree ^ (rng.random(4000) < 0.15)
    assert abs(correlation(y, agree, nuisance_weights(y, z))) < 0.15


def test_noise_in_many_levels_leaves_the_weights_even():
    rng = np.random.default_rng(0)
    y, z = rng.integers(2, size=4000), rng.integers(400, size=4000).astype(str)
    assert effective_size(nuisance_weights(y, z)) > 3900


@pytest.mark.parametrize("as_levels", [False, True])
def test_weights_for_values(as_levels):
    _, y, z = make_gaussian_regression(a=0.4, random_state=0)
    z = np.digitize(z, [-0.5, 0.5]) if as_levels else z
    weights = nuisance_weights(y, z)
    assert correlation(y, z, None) > 0.4
    assert abs(correlation(y, z, weights)) < 0.06
    assert np.cov(y, aweights=weights) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(("prior", "share"), [(None, 0.25), ("balanced", 0.5), ({"b": 0.1, "a": 0.9}, 0.1)])
def test_the_weighted_classes_have_the_prior(prior, share):
    y = np.repeat(["a", "b"], [750, 250])
    z = (y == "b") + np.random.default_rng(0).normal(size=1000)
    weights = nuisance_weights(y, z, class_prior=prior)
    assert weights.mean() == pytest.approx(1)
    assert np.average(y == "b", weights=weights) == pytest.approx(share)


def test_groups_keep_the_weight_model_from_memorising():
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(100), 20)
    y, z = rng.integers(2, size=100)[patient], rng.normal(size=(100, 3))[patient]
    assert effective_size(nuisance_weights(y, z, groups=patient)) > 1500
    with pytest.raises(UnspurError, match="do not overlap"):
        nuisance_weights(y, z)


def test_clipping_follows_the_effective_size_and_is_reported():
    weights = np.append(np.ones(999), 1000)
    clipped, n_clipped = clip_heavy_weights(weights)
    assert n_clipped == 1
    assert clipped.max() / clipped.sum() < 1 / np.sqrt(effective_size(clipped))
    _, y, z = make_gaussian_regression(random_state=0)
    with pytest.warns(UnspurWarning, match=r"clipped.*effective sample size"):
        nuisance_weights(y, z)
