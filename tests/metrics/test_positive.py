"""The positive class, and scores that only rank, against scikit-learn's figures."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import average_precision_score, balanced_accuracy_score, roc_auc_score, roc_curve
from sklearn.svm import LinearSVC

import unspur
from unspur import NuRDClassifier, UnspurError, audit
from unspur.metrics import worst_case_score, worst_case_scorer

RNG = np.random.default_rng(0)
IS_ILL, SITE = RNG.random(1500) < 0.15, RNG.integers(2, size=1500)
LOGIT = 1.4 * IS_ILL - 2.4 + RNG.normal(size=1500)
RISK, WORDS, X = expit(LOGIT), np.where(IS_ILL, "cancer", "normal"), LOGIT[:, None]
PRECISION, AUC = average_precision_score(IS_ILL, RISK), roc_auc_score(IS_ILL, RISK)


def as_they_are(y, prediction, metric, **options):
    """With a constant nuisance, the worst case is the ordinary score."""
    return worst_case_score(y, prediction, nuisance=np.zeros(len(y)), metric=metric, **options)


@pytest.mark.parametrize(
    ("y", "prediction", "options"),
    [
        (WORDS, np.c_[RISK, 1 - RISK], {"pos_label": "cancer"}),
        (WORDS, RISK, {"pos_label": "cancer"}),
        (WORDS, pd.Series(RISK, name="probability_cancer"), {}),
        (WORDS, pd.Series(1 - RISK, name="probability_normal"), {"pos_label": "cancer"}),
        (WORDS, np.c_[1 - RISK, RISK], {"classes": ["normal", "cancer"]}),
        (1 - IS_ILL, LOGIT, {"pos_label": 0}),
    ],
)
def test_precision_and_sensitivity_are_of_the_positive_class(y, prediction, options):
    assert as_they_are(y, prediction, "average_precision", **options) == pytest.approx(PRECISION)
    false, found, _ = roc_curve(IS_ILL, RISK, drop_intermediate=False)
    sensitivity = as_they_are(y, prediction, "sensitivity_at_specificity:0.8", **options)
    assert sensitivity == pytest.approx(found[false <= 0.2].max())


def test_a_report_names_the_class_and_is_that_of_the_recoded_label():
    options = {"nuisance": SITE, "metric": "average_precision", "sensitivity": 0.8}
    named = audit(WORDS, np.c_[RISK, 1 - RISK], pos_label="cancer", **options)
    ours, recoded = named.to_dict(), audit(IS_ILL, RISK, **options).to_dict()
    assert "Average precision for label=cancer" in str(named)
    assert ours["calibration"]["of"] == "probability of cancer"
    assert ours["calibration"]["error"] == pytest.approx(recoded["calibration"]["error"])
    assert ours["constant_worst_case"] == pytest.approx(IS_ILL.mean())
    assert ours["threshold"]["positive"] == "cancer"
    assert ours["threshold"]["value"] == pytest.approx(recoded["threshold"]["value"])
    assert ours["threshold"]["today"] == pytest.approx(recoded["threshold"]["today"])


def test_a_common_word_is_positive_only_if_it_is_given():
    both = np.c_[RISK, 1 - RISK]
    for call in (
        lambda: as_they_are(WORDS, both, "average_precision"),
        lambda: as_they_are(WORDS, both, "average_precision", classes=["cancer", "normal"]),
        lambda: audit(WORDS, both, nuisance=SITE, sensitivity=0.8),
        lambda: NuRDClassifier("linear", metric="average_precision").fit(X, WORDS, nuisance=SITE),
    ):
        with pytest.raises(UnspurError, match="pos_label"):
            call()
    assert as_they_are(WORDS, both, "roc_auc") == pytest.approx(AUC)
    of_the_common = pytest.approx(average_precision_score(~IS_ILL, 1 - RISK))
    assert as_they_are(WORDS, both, "average_precision", pos_label="normal") == of_the_common
    assert as_they_are(1 - IS_ILL, both, "average_precision") == of_the_common


def test_a_model_keeps_its_positive_class_and_the_order_of_its_columns(tmp_path):
    model = NuRDClassifier("linear", metric="average_precision", pos_label="cancer", random_state=0)
    model.fit(X, WORDS, nuisance=SITE).save(tmp_path / "model.unspur")
    model = unspur.load(tmp_path / "model.unspur")
    assert model.classes_.tolist() == ["cancer", "normal"]
    assert roc_auc_score(IS_ILL, model.predict_proba(X)[:, 0]) == pytest.approx(AUC)
    assert model.audit_.to_dict()["model"]["today"]["value"] == pytest.approx(PRECISION, abs=0.03)
    report = audit(WORDS, model, X=X + 1e-3, nuisance=SITE)
    assert report.to_dict()["model"]["today"]["value"] == pytest.approx(PRECISION)
    assert model.score(X, WORDS, nuisance=SITE) == pytest.approx(report.worst_case)


def test_score_counts_a_class_that_the_model_never_saw_as_wrong():
    model = NuRDClassifier("linear", strength=0, random_state=0).fit(X, WORDS, nuisance=IS_ILL ^ (RISK > 0.2))
    later = np.where(np.arange(1500) < 100, "other", WORDS)
    expected = balanced_accuracy_score(later, model.predict(X))
    assert model.score(X, later, nuisance=np.zeros(1500)) == pytest.approx(expected)


def test_a_lone_column_of_the_other_class_is_refused():
    for prediction, options in [(RISK, {}), (LOGIT, {}), (1 - RISK, {"pos_label": "cancer"})]:
        for call in (audit, worst_case_score):
            with pytest.raises(UnspurError, match="surely lower"):
                call(WORDS, prediction, nuisance=SITE, metric="roc_auc", **options)
    named = pd.Series(RISK, name="probability_normal")
    assert as_they_are(WORDS, named, "roc_auc") == pytest.approx(1 - AUC)


def test_a_model_that_follows_a_reversed_shortcut_is_scored():
    site = IS_ILL ^ (np.random.default_rng(1).random(1500) < 0.9)
    risk = expit(LOGIT + 5 * site)
    today = audit(IS_ILL, risk, nuisance=site, metric="roc_auc").to_dict()["model"]["today"]["value"]
    assert today == pytest.approx(roc_auc_score(IS_ILL, risk))
    assert today < 0.3


@pytest.mark.parametrize(
    "score", [LOGIT, 100 * RISK, (2 * LOGIT).round().astype(int), np.digitize(LOGIT, [-2, -1])]
)
def test_points_and_logits_serve_the_metrics_that_rank_and_no_other(score):
    summary = audit(1 * IS_ILL, score, nuisance=SITE, metric="roc_auc", sensitivity=0.5).to_dict()
    assert summary["model"]["today"]["value"] == pytest.approx(roc_auc_score(IS_ILL, score))
    assert summary["calibration"] is summary["bound"] is None
    assert summary["threshold"]["today"]["sensitivity"] == pytest.approx(
        np.mean(score[IS_ILL] >= summary["threshold"]["value"])
    )
    for metric in ("auto", "accuracy", "neg_log_loss", "neg_brier_score"):
        with pytest.raises(UnspurError, match="metric='roc_auc'"):
            as_they_are(1 * IS_ILL, score, metric)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_one_logit_a_class(n_classes):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=600)
    logits = np.eye(n_classes)[y] + rng.normal(size=(600, n_classes)) + 5 * rng.normal(size=(600, 1))
    expected = pytest.approx(as_they_are(y, softmax(logits, axis=1), "roc_auc"))
    assert as_they_are(y, logits, "roc_auc") == expected
    assert as_they_are(y, 100 * softmax(logits, axis=1), "roc_auc") == expected


def test_a_model_with_margins_and_no_probabilities():
    model = LinearSVC().fit(X, WORDS)
    summary = audit(WORDS, model, X=X, nuisance=SITE, metric="roc_auc").to_dict()
    assert summary["model"]["today"]["value"] == pytest.approx(AUC)
    scorer = worst_case_scorer(metric="average_precision", pos_label="cancer")
    assert scorer(model, X, WORDS, nuisance=np.zeros(1500)) == pytest.approx(PRECISION)


@pytest.mark.parametrize("metric", ["auto", "roc_auc"])
def test_score_is_the_bounded_worst_case_of_the_report(metric):
    rng = np.random.default_rng(0)
    site = rng.integers(40, size=3000)
    y = rng.random(3000) < 0.2 + 0.015 * site
    table = pd.DataFrame({"a": 1.5 * y + rng.normal(size=3000), "site": site.astype(str)})
    model = NuRDClassifier("linear", nuisance="site", metric=metric, strength=1, random_state=0)
    model.fit(table[:1000], y[:1000])
    new, truth = table[1000:], y[1000:]
    figures = audit(truth, model, X=new, nuisance=new["site"]).to_frame().iloc[0]
    assert model.score(new, truth) == pytest.approx(figures["bounded_worst_case"])
    assert worst_case_scorer(metric=metric)(model, new, truth) == model.score(new, truth)
    assert figures["worst_case"] < figures["bounded_worst_case"] - 0.1
