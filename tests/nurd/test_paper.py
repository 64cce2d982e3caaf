"""Known answers from "Predictive Modeling in the Presence of Nuisance-Induced Spurious Correlations"."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

from unspur import NuRDClassifier, NuRDRegressor, nuisance_weights
from unspur.datasets import make_gaussian_classes, make_gaussian_regression


def moments(a):
    """Cov(x) and Cov(x, y) in eq. 2, where x1 = y - z + noise, x2 = y + z + noise and z = a y + noise."""
    loading = np.array([1 - a, 1 + a])
    return np.outer(loading, loading) + 0.5 * np.array([[1, -1], [-1, 1]]) + np.diag([1.5, 0.5]), loading


def squared_error(coef, a):
    covariance, loading = moments(a)
    return 1 - 2 * coef @ loading + coef @ covariance @ coef


def expected_kl(coef, variance, a):
    """E KL[q_a(y | x) || N(coef x, variance)], the paper's measure."""
    true_variance = squared_error(np.linalg.solve(*moments(a)), a)
    return (np.log(variance / true_variance) + squared_error(coef, a) / variance - 1) / 2


def as_gaussian(model, train):
    coef = model.predict(np.eye(2)) - model.predict(np.zeros((1, 2)))
    return coef, np.mean((train.y - model.predict(train.X)) ** 2)


@pytest.fixture(scope="module")
def train():
    return make_gaussian_regression(a=1, random_state=0)


@pytest.fixture(scope="module")
def ours(train):
    return as_gaussian(NuRDRegressor(random_state=0).fit(train.X, train.y, nuisance=train.nuisance), train)


@pytest.fixture(scope="module")
def invariant(train):
    model = NuRDRegressor("linear", strength=100, random_state=0)
    return as_gaussian(model.fit(train.X, train.y, nuisance=train.nuisance), train)


def test_the_plain_fit_does_worse_than_no_features_after_the_flip(train):
    plain = as_gaussian(LinearRegression().fit(train.X, train.y), train)
    assert expected_kl(*plain, a=1) < 0.01
    assert expected_kl(*plain, a=-1) > expected_kl(np.zeros(2), 1, a=-1) + 0.5


def test_ours_recovers_the_sum_of_the_features(ours):
    assert ours[0] == pytest.approx([1 / 3, 1 / 3], abs=0.025)


@pytest.mark.parametrize("a", [-4, -2, -1, -0.5, 0, 0.5, 1, 2, 4])
def test_ours_never_does_worse_than_no_features(ours, invariant, a):
    # Lemma 1. An invariant predictor gains log(3) / 2 = 0.55 nats at every a. The default keeps a little of the
    # shortcut where that is worth more today, which shows only far beyond a reversal.
    assert expected_kl(np.zeros(2), 1, a) - expected_kl(*invariant, a) > 0.45
    assert expected_kl(np.zeros(2), 1, a) - expected_kl(*ours, a) > (0.45 if abs(a) <= 1 else 0)


def test_reweighting_alone_fails_on_the_gaussian_classes_and_the_head_mends_it():
    X, y, z = make_gaussian_classes(random_state=0)
    flipped = make_gaussian_classes(50_000, a=-0.9, random_state=1)
    reweighted = LogisticRegression().fit(X, y, sample_weight=nuisance_weights(y, z))
    ours = NuRDClassifier(LogisticRegression(), random_state=0).fit(X, y, nuisance=z)
    assert reweighted.score(flipped.X, flipped.y) < 0.52
    assert np.mean(ours.predict(flipped.X) == flipped.y) > 0.61


def test_strength_runs_from_reweighting_to_invariance():
    X, y, z = make_gaussian_classes(random_state=0)
    ratios = []
    for strength in (0, 1, 1000):
        model = NuRDClassifier("linear", strength=strength, random_state=0).fit(X, y, nuisance=z)
        first, second = model.decision_function(np.eye(2)) - model.decision_function(np.zeros((1, 2)))
        assert model.strength_ == strength
        ratios.append(first / second)
    assert ratios[0] < 0.4
    assert ratios[0] < ratios[1] < ratios[2] == pytest.approx(1, abs=0.1)


def test_the_unit_of_the_label_changes_nothing(train):
    small, large = (
        NuRDRegressor("linear", random_state=0).fit(train.X, (train.y + 1) * unit, nuisance=train.nuisance)
        for unit in (1, 1e6)
    )
    assert large.predict(train.X[:50]) / 1e6 == pytest.approx(small.predict(train.X[:50]), abs=1e-6)
