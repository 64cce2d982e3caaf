"""The validation table, against scikit-learn and brute force."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, logit
from scipy.stats import binomtest, t
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from unspur import NuRDClassifier, UnspurError, audit, compare

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
MEASURES = "auc observed_over_expected calibration_slope brier sensitivity specificity ppv npv".split()  # noqa: SIM905


def cohort(n=3000, n_sites=3, base=-1.0, spread=0.5, seed=0):
    """Outcomes, risks with ties, and sites. The sites' true intercepts differ by `spread`."""
    rng = np.random.default_rng(seed)
    site, score = rng.integers(0, n_sites, n), base + rng.normal(size=n).round(1)
    y = rng.random(n) < expit(score + rng.normal(0, spread, n_sites)[site])
    return 1 * y, expit(score), np.array([f"site {at}" for at in site])


def by_sklearn(y, p, w, threshold):
    flagged, fit = 1 * (p >= threshold), LogisticRegression(C=1e12, tol=1e-10, solver="newton-cholesky")
    return [
        metrics.roc_auc_score(y, p, sample_weight=w),
        (w @ y) / (w @ p),
        fit.fit(logit(p)[:, None], y, sample_weight=w).coef_.item(),
        metrics.brier_score_loss(y, p, sample_weight=w),
        *(
            score(y, flagged, sample_weight=w, pos_label=positive)
            for score in (metrics.recall_score, metrics.precision_score)
            for positive in (1, 0)
        ),
    ]


def widths(table):
    return np.array([table[f"{name}_high"] - table[f"{name}_low"] for name in MEASURES])


@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_figures_are_those_of_scikit_learn(is_weighted):
    y, p, site = cohort()
    w = np.random.default_rng(1).integers(0, 9, len(y)) * 0.37 if is_weighted else np.ones(len(y))
    report = audit(y, p, nuisance=site, sample_weight=w)
    table = report.validation_table()
    assert list(table.index) == ["site 0", "site 1", "site 2", "(pooled)"]
    for name, row in table.iterrows():
        own = (w > 0) & ((site == name) | (name == "(pooled)"))
        assert (row.rows, row.events) == (own.sum(), y[own].sum())
        assert list(row[MEASURES]) == pytest.approx(
            by_sklearn(y[own], p[own], w[own], report.threshold), abs=1e-6
        )
    for point in report.to_dict()["validation"]["decision_curve"]:
        cut = point["threshold"]
        gains = np.where(y == 1, 1, -cut / (1 - cut))
        assert point["model"] == pytest.approx(np.average(gains * (p >= cut), weights=w))
        assert point["treat_all"] == pytest.approx(np.average(gains, weights=w))


def test_weighted_intervals_match_the_bootstrap():
    y, p, site = cohort(1500)
    rng = np.random.default_rng(1)
    w = rng.uniform(0.2, 3, len(y))
    report = audit(y, p, nuisance=site, sample_weight=w)
    draws = [by_sklearn(y[at], p[at], w[at], report.threshold) for at in rng.integers(0, 1500, (100, 1500))]
    assert widths(report.validation_table())[:, -1] == pytest.approx(3.29 * np.std(draws, axis=0), rel=0.25)


def test_an_unweighted_rate_has_the_exact_binomial_interval():
    y, p, site = cohort()
    report = audit(y, p, nuisance=site)
    exact = binomtest(int((p[y == 1] >= report.threshold).sum()), int(y.sum())).proportion_ci(0.9)
    found = report.to_dict()["validation"]["pooled"]["sensitivity"]
    assert (found["low"], found["high"]) == pytest.approx(tuple(exact))


def test_copies_of_a_row_add_nothing_once_they_are_a_group():
    y, p, site = cohort(1500)
    again = np.tile(np.arange(1500), 4)
    once = widths(audit(y, p, nuisance=site).validation_table())
    grouped = widths(audit(y[again], p[again], nuisance=site[again], groups=again).validation_table())
    apart = widths(audit(y[again], p[again], nuisance=site[again]).validation_table())
    assert grouped == pytest.approx(once, rel=0.1)
    assert apart[:4] == pytest.approx(once[:4] / 2, rel=0.15)


def test_the_heterogeneity_is_that_of_dersimonian_and_laird():
    y, p, site = cohort(8000, 8)
    report = audit(y, p, nuisance=site)
    counts = pd.crosstab(site[y == 1], p[y == 1] >= report.threshold).to_numpy() + 0.5
    values, variances = np.log(counts[:, 1] / counts[:, 0]), (1 / counts).sum(axis=1)
    found = report.to_dict()["validation"]["heterogeneity"]["sensitivity"]
    w = 1 / variances
    q = w @ (values - w @ values / w.sum()) ** 2
    assert q > 7
    tau_squared = (q - 7) / (w.sum() - w @ w / w.sum())
    assert (found["tau_squared"], found["i_squared"]) == pytest.approx((tau_squared, 1 - 7 / q))
    w = 1 / (variances + tau_squared)
    mean = w @ values / w.sum()
    margin = t.isf(0.05, 6) * np.sqrt(tau_squared + max(w @ (values - mean) ** 2 / 7, 1) / w.sum())
    assert list(found["prediction"].values()) == pytest.approx(expit([mean, mean - margin, mean + margin]))


@pytest.mark.parametrize("spread", [0, 0.4])
def test_tau_finds_the_spread_of_a_rare_events_rate(spread):
    y, p, site = cohort(60_000, 40, base=-4.0, spread=spread)
    found = audit(y, p, nuisance=site).to_dict()["validation"]["heterogeneity"]["observed_over_expected"]
    assert np.sqrt(found["tau_squared"]) == pytest.approx(spread, abs=0.1)


def test_many_small_sites_without_events_do_not_feign_heterogeneity():
    y, p, site = cohort(40_000, 4, base=-4.4, spread=0)
    site = np.where(np.arange(len(y)) < 3000, (np.arange(len(y)) // 30).astype(str), site)
    found = audit(y, p, nuisance=site).to_dict()["validation"]
    for name in ("brier", "ppv"):
        between = found["heterogeneity"][name]
        assert between["tau_squared"] < 0.05
        assert between["mean"]["value"] == pytest.approx(found["pooled"][name]["value"], rel=0.1)


@settings(max_examples=25, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.integers(0, 1),
            st.sampled_from([0.0, 1e-9, 0.1, 0.5, 0.7, 1.0]),
            st.sampled_from("abc"),
            st.sampled_from([0.0, 1e-3, 1.0, 50.0]),
        ),
        min_size=1,
        max_size=12,
    ),
    st.booleans(),
)
def test_no_small_site_breaks_it(extra, is_grouped):
    rows = pd.DataFrame([*zip(*cohort(300, 2), np.ones(300), strict=True), *extra], columns=[*"ypzw"])
    groups = rows.index // 2 if is_grouped else None
    report = audit(rows.y, rows.p, nuisance=rows.z, sample_weight=rows.w, groups=groups)
    json.dumps(report.to_dict(), allow_nan=False)
    assert not re.search(r"\b(nan|inf)\b", report.to_html())
    table = report.validation_table()
    assert table.rows.iloc[:-1].sum() == table.rows.iloc[-1] == (rows.w > 0).sum()
    assert table.auc.isna().equals((table.events == 0) | (table.events == table.rows))
    for name in MEASURES:
        assert not ((table[f"{name}_low"] > table[name]) | (table[name] > table[f"{name}_high"])).any()


def test_a_site_with_no_event_or_with_separated_classes_gives_what_it_can():
    y, p, site = cohort(1500)
    y = np.select([site == "site 0", site == "site 1"], [0, 1 * (p > 0.3)], y)
    none, separated, _ = audit(y, p, nuisance=site).to_dict()["validation"]["sites"]
    assert (
        none["auc"]
        is none["sensitivity"]
        is none["calibration_slope"]
        is separated["calibration_slope"]
        is None
    )
    assert none["observed_over_expected"]["value"] == 0 < none["observed_over_expected"]["high"] < 0.05
    assert 0.97 < separated["auc"]["low"] < separated["auc"]["value"] == pytest.approx(1)


def test_it_is_about_the_positive_class_and_needs_probabilities():
    y, p, site = cohort(600)
    table = audit(y, np.column_stack([1 - p, p]), nuisance=site, pos_label=0).validation_table()
    assert table.observed_over_expected.iloc[-1] == pytest.approx((1 - y).sum() / (1 - p).sum())
    for report in (
        audit(y, 1 * (p > 0.5), nuisance=site),
        audit(y, logit(p), nuisance=site, metric="roc_auc"),
    ):
        assert report.to_dict()["validation"] is None
        with pytest.raises(UnspurError, match="needs probabilities of two classes"):
            report.validation_table()


def test_across_validates_each_site_by_a_model_that_never_saw_it():
    y, p, site = cohort(900, spread=1.0)
    X, ward = pd.DataFrame({"score": logit(p)}), np.arange(900) % 2
    options = {"estimator": "linear", "cv": 2, "random_state": 0}
    report = compare(X, y, nuisance=ward, across=site, **options)
    own = site == "site 1"
    model = NuRDClassifier(method=report.recommended, **options).fit(X[~own], y[~own], nuisance=ward[~own])
    risks = model.predict_proba(X[own])[:, 1]
    row = report.validation_table().loc["site 1", MEASURES]
    assert list(row) == pytest.approx(
        by_sklearn(y[own], risks, np.ones(own.sum()), report.threshold), abs=1e-5
    )
    assert model.audit_.validation_table().rows.iloc[-1] == (~own).sum()


def test_the_calibration_plot_of_a_rare_event_fills_its_axes():
    y, p, site = cohort(20_000, base=-4.4, spread=0)
    plot = (
        audit(y, p, nuisance=site)
        .to_html()
        .partition('<section id="calibration">')[2]
        .partition("</figure>")[0]
    )
    xs = [float(x) for x in re.findall(r'<svg x="([\d.]+)%"', plot)]
    assert max(xs) - min(xs) > 50
    assert max(map(float, re.findall(r">([\d.]+)%</text>", plot))) <= 10
