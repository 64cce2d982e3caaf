"""Survey weights: every question describes the population, and its intervals count the weights."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

from unspur import NuRDClassifier, UnspurError, compare, explain, nuisance_weights, scan

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")


def survey(n_rows=3000, seed=0):
    """In the sample the label and the site are independent. In the population, they agree in 90% of the rows."""
    rng = np.random.default_rng(seed)
    y, site = rng.integers(2, size=(2, n_rows))
    X = pd.DataFrame({"marker": y + rng.normal(size=n_rows), "scanner": 4 * site + rng.normal(size=n_rows)})
    return X.assign(site=np.where(site, "north", "south")), y, np.where(y == site, 9.0, 1.0)


@settings(max_examples=25, deadline=None)
@given(st.integers(0, 10**6))
def test_whole_weights_give_the_nuisance_weights_of_repeated_rows(seed):
    rng = np.random.default_rng(seed)
    y, site, counts = rng.integers(3, size=300), rng.integers(3, size=300), rng.integers(4, size=300)
    found = nuisance_weights(y, site, sample_weight=counts)
    of_copies = nuisance_weights(y.repeat(counts), site.repeat(counts))
    expected = np.bincount(np.arange(300).repeat(counts), of_copies, 300)
    np.testing.assert_allclose(found, expected / expected.mean())


def test_a_comparison_finds_the_populations_shortcut():
    X, y, weights = survey()
    sample, population = (
        compare(X, y, nuisance="site", sample_weight=each, estimator="linear") for each in (None, weights)
    )
    assert (sample.verdict, population.verdict) == ("keep the plain model", "switch")
    X_new, y_new, new_weights = survey(50_000, 1)
    for name, model in population.models.items():
        truth = np.average(model.predict(X_new) == y_new, weights=new_weights)
        assert population.to_frame().loc[name, "today"] == pytest.approx(truth, abs=0.025)


def test_uneven_weights_widen_the_intervals_by_kishs_factor():
    X, y, _ = survey()
    weights = np.random.default_rng(1).lognormal(0, 0.7, len(y))
    even, uneven = (
        compare(X, y, nuisance="site", sample_weight=each, estimator="linear").to_dict()["model"]["today"]
        for each in (None, weights)
    )
    factor = np.sqrt(len(y) * (weights @ weights)) / weights.sum()
    assert (uneven["high"] - uneven["low"]) / (even["high"] - even["low"]) == pytest.approx(factor, rel=0.08)


def test_held_out_sites_are_scored_under_the_weights():
    """The marker tells the label only in the rows that have a large weight."""
    rng = np.random.default_rng(0)
    y, is_heavy = rng.integers(2, size=2400), rng.random(2400) < 0.5
    X = pd.DataFrame(
        {"marker": 2 * y * is_heavy + ~is_heavy + rng.normal(size=2400), "site": np.arange(2400) % 3}
    )
    for light in (0.001, 0):
        report = compare(X, y, across="site", sample_weight=np.where(is_heavy, 1, light), estimator="linear")
        assert report.to_dict()["across"]["models"][0]["mean"] == pytest.approx(norm.cdf(1), abs=0.025)


def test_a_scan_finds_the_populations_shortcut():
    X, y, weights = survey()
    sample, population = (
        scan(X, y, candidates=["site"], sample_weight=each, estimator="linear") for each in (None, weights)
    )
    assert [each.to_frame().loc["site", "verdict"] for each in (sample, population)] == [
        "no tie found",
        "leans",
    ]
    summary = population.to_dict()
    south, north = (np.average(y, weights=weights * (X["site"] == site)) for site in ("south", "north"))
    assert f"{south:.0%} (south) to {north:.0%} (north)" in summary["candidates"][0]["tie"]
    assert "sample_weight=" in summary["next"]["python"]


def test_a_scan_of_predictions_gives_the_weighted_drop():
    X, y, weights = survey()
    prediction = (X["scanner"] + X["marker"] > 2.5).to_numpy(int)
    found = scan(X, y, candidates=["site"], prediction=prediction, sample_weight=weights)
    is_right = pd.Series(prediction == y)
    today = np.mean([np.average(is_right[y == k], weights=weights[y == k]) for k in (0, 1)])
    worst = is_right.groupby([y, X["site"]]).mean().groupby(level=0).min().mean()
    assert found.to_dict()["today"] == pytest.approx(today)
    assert found.to_frame().loc["site", "drop"] == pytest.approx(today - worst, abs=0.01)


def test_one_heavy_row_does_not_make_an_association():
    X, y, _ = survey(600)
    found = scan(X, y, candidates=["site"], prediction=y, sample_weight=np.append(300, np.ones(599)))
    assert found.to_frame().loc["site", "verdict"] == "no tie found"


@pytest.mark.parametrize(
    "ask",
    [
        lambda X, y, w: scan(X, y, sample_weight=w, estimator="linear").to_frame()["drop"],
        lambda X, y, w: compare(X, y, nuisance="site", sample_weight=w, estimator="linear").to_frame(),
    ],
    ids=["scan", "compare"],
)
def test_rows_without_weight_are_left_out_and_the_scale_does_not_matter(ask):
    X, y, weights = survey(600)
    weights[::3] = 0
    kept = weights > 0
    np.testing.assert_allclose(ask(X, y, 1000 * weights), ask(X[kept], y[kept], weights[kept]), atol=1e-6)


def test_explain_measures_the_population():
    X, y, weights = survey()
    model = NuRDClassifier("linear", nuisance="site", random_state=0).fit(X, y, sample_weight=weights)
    sample, population = (explain(model, X, y, sample_weight=each).to_frame() for each in (None, weights))
    assert sample.loc["scanner", "plain"] < 0.15 < 0.7 < population.loc["scanner", "plain"]

    # The marker varies only in the light rows.
    flat = X.assign(marker=X["marker"].where(X.index % 2 == 0, 0))
    uses = explain(model, flat, y, sample_weight=X.index % 2).to_frame()
    assert uses.loc["marker", "importance"] == 0


def test_words_as_weights_are_refused():
    X, y, _ = survey(100)
    with pytest.raises(UnspurError, match="sample_weight must hold a number for each row"):
        compare(X, y, nuisance="site", sample_weight="weight")
