"""An audit scores the classes that a model really predicts, and shows each site under its own name."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, balanced_accuracy_score
from sklearn.model_selection import FixedThresholdClassifier

from unspur import audit
from unspur.metrics import worst_case_scorer

RNG = np.random.default_rng(0)
Y, SITE = 1 * (RNG.random(6000) < 0.1), RNG.integers(2, size=6000)
X = (0.7 * Y + RNG.normal(size=6000))[:, None]


@pytest.mark.parametrize(
    ("metric", "by_hand"), [("auto", balanced_accuracy_score), ("accuracy", accuracy_score)]
)
def test_a_models_own_threshold_counts(metric, by_hand):
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.25).fit(X, Y)
    written = {"prediction": model.predict(X), "probability_1": model.predict_proba(X)[:, 1]}
    for prediction in (model, pd.DataFrame(written)):
        report = audit(Y, prediction, X=X, nuisance=SITE, metric=metric)
        assert report.to_dict()["model"]["today"]["value"] == pytest.approx(by_hand(Y, model.predict(X)))
        assert report.to_dict()["calibration"]["error"] < 0.02
    assert worst_case_scorer(metric=metric)(model, X, Y, nuisance=SITE) == pytest.approx(report.worst_case)


def test_a_model_that_predicts_one_class_does_not_hold():
    model = LogisticRegression(C=0.002).fit(X, Y)
    assert not model.predict(X).any()
    assert audit(Y, model.predict_proba(X), nuisance=SITE).verdict == "holds"
    assert audit(Y, model, X=X, nuisance=SITE).verdict == "no better than guessing"


@pytest.mark.parametrize("tiny", [["tiny"], ["tiny"] * 4, ["x", "y", None]])
def test_a_tiny_site_is_not_counted_under_a_large_one(tiny):
    site = ["big"] * 300 + ["mid"] * (100 - len(tiny)) + tiny
    rows = Counter()
    for cell in audit(Y[:400], Y[:400], nuisance=site).to_dict()["model"]["cells"]:
        rows[cell["nuisance"]] += cell["rows"]
    assert rows == {"big": 300, "mid": 100 - len(tiny), "(rare)": len(tiny)}


def test_a_range_that_holds_missing_values_says_so():
    age = np.r_[np.linspace(20, 80, 398), np.nan, np.nan]
    names = audit(Y[:400], Y[:400], nuisance=age).to_dict()["data"]["nuisance_bins"]
    assert [name.endswith("or (missing)") for name in names] == [False, True, False]
