"""The mixture's maths, on Gaussian scores whose answers are known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logit, logsumexp
from scipy.stats import norm

from unspur._data.label import read_label
from unspur._learners.linear import LinearModel
from unspur._monitor.adapt import adapted_head, imputed_parts, offset_variance, with_offset
from unspur._monitor.posterior import estimate_shares
from unspur._monitor.prior import Prior
from unspur._monitor.shares import Moments
from unspur._monitor.stored.mixture import MixtureRows
from unspur._shift.bins import Bins

ROBUST = LinearModel(np.array([[1.5], [0.0]]), np.array([-1.125]))  # the Bayes logit of s alone


def draw(n_rows, in_bin, rng):
    """`in_bin` is p(z = 1 | y) for each class. s shows the label, and t the bin."""
    y = rng.integers(2, size=n_rows)
    z = (rng.random(n_rows) < np.take(in_bin, y)).astype(int)
    return np.column_stack([1.5 * y, 2.5 * z]) + rng.normal(size=(n_rows, 2)), y, z


@pytest.fixture(scope="module")
def known():
    parts, y, z = draw(20_000, (0.2, 0.8), np.random.default_rng(0))
    ones = np.ones(len(y))
    rows = MixtureRows(parts, ROBUST.scores(parts), read_label(y), Bins(z, ("a", "b"), "levels"), ones, ones)
    return rows.mixture, parts, y


def shares_of(mixture, parts):
    return estimate_shares(mixture, Moments(mixture.moments_of(parts).mean(axis=0), len(parts)))


@given(first=st.floats(0.05, 0.95), second=st.floats(0.05, 0.95))
def test_any_shares_are_recovered(known, first, second):
    parts, y, z = draw(20_000, (first, second), np.random.default_rng(1))
    found = shares_of(known[0], parts)
    assert found.fits and found.grown_stratum is None
    np.testing.assert_allclose(found.table.ravel(), np.bincount(2 * y + z) / len(y), atol=0.025)


@pytest.mark.slow
def test_the_stated_error_of_the_association_is_its_real_one(known):
    rng, agrees, errors = np.random.default_rng(2), np.array([[1.0, 0, 0, 1]]), []
    for _ in range(150):
        parts, y, z = draw(500, (0.6, 0.4), rng)
        found = shares_of(known[0], parts)
        errors.append(
            (agrees[0] @ found.table.ravel() - np.mean(y == z)) / np.sqrt(found.variances(agrees)[0])
        )
    assert 0.75 < np.sqrt(np.mean(np.square(errors))) < 1.25


def test_the_jacobian_has_the_derivatives_of_the_shares(known):
    prior, rng = Prior(known[0], 0.7 * np.eye(2)), np.random.default_rng(3)
    point, step = rng.normal(size=(2, prior.n_parameters)) * [[1], [1e-6]]
    change = prior.shares(point + step) - prior.shares(point)
    np.testing.assert_allclose(prior.jacobian(prior.shares(point)) @ step, change.ravel(), rtol=1e-4)


def test_the_adapted_head_is_bayes_rule(known):
    parts = draw(20_000, (0.9, 0.3), np.random.default_rng(4))[0]
    in_bins = norm.logpdf(parts[:, 1:], [0, 2.5])
    tie = logsumexp(in_bins + np.log([0.7, 0.3]), axis=1) - logsumexp(in_bins + np.log([0.1, 0.9]), axis=1)
    found = adapted_head(shares_of(known[0], parts), ROBUST).scores(parts)[:, 0]
    assert np.abs(found - ROBUST.scores(parts)[:, 0] - tie).mean() < 0.12 * np.abs(tie).mean()


def test_drawn_parts_give_the_stored_scores_and_keep_their_cells_means(known):
    mixture, parts, y = known
    drawn = imputed_parts(mixture, ROBUST, ROBUST.scores(parts), read_label(y), 2 * y + mixture.bins.codes)
    np.testing.assert_allclose(ROBUST.scores(drawn), ROBUST.scores(parts), atol=1e-9)
    assert drawn[mixture.bins.codes == 1, 1].mean() == pytest.approx(2.5, abs=0.05)


@pytest.mark.parametrize("decimals", [0, 6])
def test_the_strata_of_a_numeric_label_are_recovered_from_the_stored_shares(decimals):
    rng = np.random.default_rng(6)
    label, weights = read_label(rng.gamma(2, 9, 2000).round(decimals), "regression"), rng.gamma(1, size=2000)
    parts, bins = rng.normal(size=(2000, 2)), Bins(rng.integers(3, size=2000), ("a", "b", "c"), "levels")
    rows = MixtureRows(parts, parts[:, :1], label, bins, weights, np.ones(2000))
    assert len(rows.mixture.strata) > 10
    np.testing.assert_array_equal(rows.mixture.cells_of(label, weights), rows.cells)


def test_an_intercept_is_shrunk_by_the_spread_of_the_sites():
    rng, nothing, halves = (
        np.random.default_rng(5),
        LinearModel(np.zeros((1, 1)), np.zeros(1)),
        np.full(2, 0.5),
    )
    sites = np.repeat(np.arange(200), 300)
    values = read_label(0.5 * rng.normal(size=200)[sites] + rng.normal(size=len(sites)))
    assert offset_variance(np.zeros((len(sites), 1)), values, sites, None) == pytest.approx(
        0.25 / 1.25, rel=0.2
    )

    label, zeros = read_label(np.arange(40) < 30), np.zeros((40, 1))
    wide, narrow = (with_offset(nothing, zeros, label, halves, each).intercept[0] for each in (1e6, 0.01))
    assert wide == pytest.approx(logit(0.75), abs=1e-3)
    assert narrow == pytest.approx(10 / (10 + 100), abs=1e-3)  # One Newton step is nearly exact here.


@pytest.mark.parametrize("is_numeric", [False, True], ids=["classes", "values"])
def test_a_score_that_is_a_function_of_the_bin_reveals_it(is_numeric):
    """As with `keep_nuisance`. Training rounds the score to single precision, and one of its cells has few rows."""

    def drawn(n_rows, chances, rng):
        y = rng.integers(2, size=n_rows)
        z = (rng.random((n_rows, 1)) > np.cumsum(chances, axis=1)[y]).sum(axis=1)
        parts = np.column_stack([1.5 * y + rng.normal(size=n_rows), np.take([-0.7, 0.1, 0.9], z)])
        return parts, y + is_numeric * rng.normal(0, 0.1, n_rows), z

    rng, ones = np.random.default_rng(7), np.ones(4000)
    parts, y, z = drawn(4000, [[0.7, 0.29, 0.01], [0.1, 0.3, 0.6]], rng)
    parts, label = parts.astype(np.float32), read_label(y, "regression" if is_numeric else "classification")
    bins = Bins(z, ("a", "b", "c"), "levels")
    mixture = MixtureRows(parts, ROBUST.scores(parts), label, bins, ones, ones).mixture

    parts, y, z = drawn(3000, [[0.1, 0.6, 0.3], [0.5, 0.4, 0.1]], rng)
    found = shares_of(mixture, parts)
    assert found.fits and found.has_shifted
    np.testing.assert_allclose(found.table.sum(axis=0), np.bincount(z) / len(z), atol=0.01)
    in_upper_half = found.table[len(found.table) // 2 :].sum(axis=0)
    np.testing.assert_allclose(in_upper_half, np.bincount(z, y > 0.5) / len(z), atol=0.06)
    if not is_numeric:
        # Within a bin, the column says nothing of the label, so the likelihood ratio is that of s alone.
        likelihoods = mixture.gaussians.likelihoods.scores(parts).reshape(-1, 2, 3)[np.arange(len(z)), :, z]
        assert np.abs(np.diff(likelihoods) - ROBUST.scores(parts)).mean() < 0.15
