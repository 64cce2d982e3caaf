"""Every metric against scikit-learn's of its name, and a new one as a single class."""

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import get_scorer, mean_absolute_error

from unspur import UnspurError, audit, compare
from unspur._data.label import read_label
from unspur._shift import catalogue as _catalogue
from unspur._shift.catalogue import METRICS, choose_metric
from unspur._shift.metric import Metric


class AbsoluteError(Metric):
    name = "new_absolute_error"
    words = "a new absolute error"
    task = "regression"
    ceiling = 0.0

    def row_scores(self, label, prediction, weights, prior=None):
        return -abs(label.values - prediction)

    def baseline(self, label, weights):
        return -float(np.mean(abs(label.values - np.median(label.values))))


@pytest.mark.parametrize(
    "metric", [each for each in METRICS if ":" not in each.name], ids=lambda metric: metric.name
)
def test_the_value_and_the_baseline_are_scikit_learns(metric):
    rng = np.random.default_rng(0)
    X, weights, has_classes = rng.normal(size=(600, 1)), rng.random(600), metric.task == "classification"
    y = X[:, 0] + rng.normal(size=600)
    y = y > 0.7 if has_classes else y
    model, constant = (
        each.fit(X, y, sample_weight=weights)
        for each in (
            (LogisticRegression(), DummyClassifier())
            if has_classes
            else (LinearRegression(), DummyRegressor())
        )
    )
    if "absolute" in metric.name:
        constant = DummyRegressor(strategy="median").fit(X, y, sample_weight=weights)
    prediction = model.predict_proba(X) if has_classes else model.predict(X)
    label, scorer = read_label(y), get_scorer(metric.name)
    value = metric.value(label, prediction, weights, prior=np.full(2, 0.5))
    assert value == pytest.approx(scorer(model, X, y, sample_weight=weights))
    assert metric.floor <= value <= metric.ceiling
    assert metric.baseline(label, weights) == pytest.approx(scorer(constant, X, y, sample_weight=weights))


def test_an_unknown_name_is_answered_with_the_known_ones():
    with pytest.raises(UnspurError, match=r"no metric 'f2'\. For classes, use balanced_accuracy, accuracy"):
        choose_metric("f2", read_label([0, 1]))


@pytest.fixture
def new_metric(monkeypatch):
    monkeypatch.setattr(_catalogue, "METRICS", (*METRICS, AbsoluteError()))
    return AbsoluteError.name


def test_one_new_class_gives_a_whole_audit_and_a_comparison(new_metric):
    rng = np.random.default_rng(0)
    y = rng.normal(size=2000)
    site = (y + rng.normal(size=2000) > 0).astype(int)
    X = np.column_stack([y + rng.normal(size=2000), site + rng.normal(size=2000) / 10])
    report = audit(y, 2.0 * site - 1, nuisance=site, metric=new_metric)
    assert (report.metric, report.verdict) == (new_metric, "leans on the nuisance")
    assert report.to_frame()["today"].item() == pytest.approx(-mean_absolute_error(y, 2.0 * site - 1))
    for each in (report, compare(X, y, nuisance=site, estimator="linear", metric=new_metric)):
        assert "A new absolute error" in repr(each)
        assert "A new absolute error" in each.to_html()
