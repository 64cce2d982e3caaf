"""Metrics that rank: against scikit-learn under weights, against brute force, and against DeLong's variance."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax
from scipy.stats import norm
from sklearn import metrics

from unspur import NuRDClassifier, UnspurError, audit, compare
from unspur._data.label import Label
from unspur._shift.catalogue import metric_for_task
from unspur._shift.ranking import row_scoring
from unspur.metrics import worst_case_score, worst_cell_score

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")


def sensitivity(y, p, sample_weight=None):
    false, found, _ = metrics.roc_curve(y, p, sample_weight=sample_weight, drop_intermediate=False)
    return found[false <= 0.2 + 1e-12].max()


PEERS = {
    "roc_auc": metrics.roc_auc_score,
    "average_precision": metrics.average_precision_score,
    "sensitivity_at_specificity:0.8": sensitivity,
}
each_metric = pytest.mark.parametrize("name", PEERS)


def rows(seed, n_rows=900, n_sites=3, decimals=12):
    """Each cell has a mean and a spread of its own, so the worst pair is not found one class at a time."""
    rng = np.random.default_rng(seed)
    y = (rng.random(n_rows) < 0.35).astype(int)
    site = np.where(rng.random(n_rows) < 0.2, y, rng.integers(n_sites, size=n_rows))
    means, spreads = rng.normal(0, 0.6, (2, n_sites)), rng.uniform(0.3, 2, (2, n_sites))
    return y, expit(y + rng.normal(means[y, site], spreads[y, site])).round(decimals), site


def weights_for(mix, y, site):
    today = np.array([np.bincount(site[y == k], minlength=mix.shape[1]) / np.sum(y == k) for k in (0, 1)])
    return mix[y, site] / today[y, site]


def scoring_of(name, y, p):
    return row_scoring(
        metric_for_task(name, "classification"), Label(y, np.arange(2)), np.c_[1 - p, p], np.ones(len(y))
    )


@each_metric
@given(seed=st.integers(0, 1000), decimals=st.sampled_from([1, 12]))
def test_the_value_under_weights_is_scikit_learns(name, seed, decimals):
    y, p, _ = rows(seed, 120, decimals=decimals)
    weights = np.random.default_rng(seed).random(120).round(1)
    value = metric_for_task(name, "classification").value(Label(y, np.arange(2)), np.c_[1 - p, p], weights)
    assert value == pytest.approx(PEERS[name](y, p, sample_weight=weights))


@pytest.mark.parametrize("name", ["roc_auc", "average_precision"])
def test_row_scores_give_the_derivative_by_the_weights(name):
    y, p, site = rows(0)
    scoring, moved = scoring_of(name, y, p), 1 + 1e-4 * (site == 0)
    change = np.mean([np.average(scoring.today[y == k], weights=moved[y == k]) for k in (0, 1)])
    exact, start = scoring.value(moved), PEERS[name](y, p)
    assert change - start == pytest.approx(exact - start, rel=1e-3)


@each_metric
def test_the_curve_is_scikit_learns_under_each_shifts_weights(name):
    y, p, site = rows(1)
    today, shares = (
        np.array([np.bincount(site[y == k]) / np.sum(y == k) for k in (0, 1)]),
        np.bincount(site) / len(y),
    )
    for point in audit(y, p, nuisance=site, metric=name).to_dict()["model"]["curve"][::5]:
        mix = shares * (today / shares) ** point["relative_association"]
        weights = weights_for(mix / mix.sum(axis=1, keepdims=True), y, site)
        assert point["value"] == pytest.approx(PEERS[name](y, p, sample_weight=weights))
        assert point["low"] < point["value"] < point["high"]


@pytest.mark.slow
@each_metric
@pytest.mark.parametrize("seed", range(4))
def test_the_worst_case_is_that_of_brute_force(name, seed):
    y, p, site = rows(seed)
    corners = np.eye(3)
    mixes = [a * corners[i] + (1 - a) * corners[i - 1] for i in range(3) for a in (1, 0.75, 0.5, 0.25)]
    lowest = min(
        PEERS[name](y, p, sample_weight=weights_for(np.array(pair), y, site))
        for pair in product(mixes, corners)
    )
    found = worst_case_score(y, p, nuisance=site, metric=name)
    assert found == pytest.approx(lowest, abs=2e-3 if name == "average_precision" else 1e-9)
    assert audit(y, p, nuisance=site, metric=name).worst_case == pytest.approx(found)
    assert worst_cell_score(y, p, nuisance=site, metric=name) == pytest.approx(found)


def test_the_bounded_worst_auc_is_that_of_brute_force():
    rng = np.random.default_rng(0)
    y, site = rng.integers(2, size=20_000), np.arange(20_000) % 10
    p = expit(y + site / 4 + rng.normal(size=20_000))
    # A level holds a tenth, so each class lies in two of them.
    lowest = metrics.roc_auc_score(y, p, sample_weight=np.where(y, site < 2, site > 7))
    found = audit(y, p, nuisance=site, metric="roc_auc").to_dict()["model"]
    assert found["bounded_worst_case"]["value"] == pytest.approx(lowest, abs=0.004)
    assert found["worst_case"]["value"] < found["bounded_worst_case"]["value"] - 0.02


def test_the_interval_of_auc_is_delongs():
    rng = np.random.default_rng(0)
    y = np.arange(3000) % 3 == 0
    p = expit(y + rng.normal(size=3000))
    wins = p[y][:, None] > p[~y]
    error = np.sqrt(wins.mean(axis=1).var() / y.sum() + wins.mean(axis=0).var() / (~y).sum())
    report = audit(y, p, nuisance=rng.integers(2, size=3000), metric="roc_auc")
    today = report.to_dict()["model"]["today"]
    assert today["high"] - today["low"] == pytest.approx(2 * norm.ppf(0.95) * error, rel=0.04)
    assert report.verdict == "holds"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["average_precision", "neg_log_loss", "neg_brier_score"])
def test_an_interval_allows_for_the_share_of_a_rare_class(name):
    def draw(seed):
        rng = np.random.default_rng(seed)
        y = rng.random(3000) < 0.1
        return y, expit(1.5 * y - 3 + rng.normal(size=3000)), rng.integers(2, size=3000)

    peer = PEERS.get(name, metrics.log_loss if "log" in name else metrics.brier_score_loss)
    spread = np.std([peer(*draw(seed)[:2]) for seed in range(150)])
    y, p, site = draw(0)
    today = audit(y, p, nuisance=site, metric=name).to_dict()["model"]["today"]
    # It may be wider, since it also allows for skew.
    assert 0.85 < (today["high"] - today["low"]) / (2 * norm.ppf(0.95) * spread) < 1.3


def test_more_classes_are_each_ranked_against_the_rest():
    rng = np.random.default_rng(0)
    y, site = rng.integers(3, size=(2, 900))
    p = softmax(np.eye(3)[y] + np.eye(3)[site] + rng.normal(size=(900, 3)), axis=1)
    for name, expected in {
        "roc_auc": metrics.roc_auc_score(y, p, multi_class="ovr"),
        "average_precision": metrics.average_precision_score(np.eye(3)[y], p),
        "neg_brier_score": -np.square(p - np.eye(3)[y]).sum(axis=1).mean(),
    }.items():
        report = audit(y, p, nuisance=site, metric=name)
        assert report.to_frame()["today"].item() == pytest.approx(expected)
        assert report.verdict == "leans on the nuisance"


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("roc_auc", "ROC AUC needs probabilities"),
        ("sensitivity_at_specificity:90", "between 0 and 1"),
        ("roc_auc:3", "nothing after a colon"),
        ("log_loss", "use neg_log_loss"),
    ],
)
def test_refusals(name, words):
    y, _, site = rows(0)
    with pytest.raises(UnspurError, match=words):
        audit(y, y, nuisance=site, metric=name)


@pytest.mark.slow
def test_the_metric_chooses_the_strength_and_stays_with_the_model():
    rng = np.random.default_rng(0)
    y = (rng.random(6000) < 0.05).astype(int)
    site = y ^ (rng.random(6000) < 0.4)
    X = np.c_[y + 2 * site + rng.normal(size=6000), site + rng.normal(size=6000)]
    # Nearly every row is called negative at any strength, so accuracy has nothing to gain from a penalty.
    by_accuracy = NuRDClassifier("linear", metric="accuracy", random_state=0).fit(X, y, nuisance=site)
    report = compare(X, y, nuisance=site, estimator="linear", metric="roc_auc")
    assert by_accuracy.strength_ < report.models["NuRD"].strength_
    assert report.models["NuRD"].audit_.metric == "roc_auc"
    expected = worst_case_score(y, report.models["NuRD"].predict_proba(X), nuisance=site, metric="roc_auc")
    assert report.models["NuRD"].score(X, y, nuisance=site) == pytest.approx(expected)
