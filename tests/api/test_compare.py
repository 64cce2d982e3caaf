"""The models that a comparison hands over."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression

from unspur import audit, compare, export_onnx, load
from unspur._audit.assemble import Rivals, summarise
from unspur._audit.cells import Crosstab
from unspur._audit.scores import Prediction
from unspur._data.label import read_label
from unspur._nuisance.bins import Bins
from unspur.metrics._catalogue import choose_metric

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
FEATURES = ["marker", "scanner", "noise"]


@pytest.fixture(scope="module")
def report(clinic):
    return compare(*clinic(3000, positive=0.3), nuisance="site", estimator="linear")


def test_the_models_are_those_that_were_scored(report, clinic):
    fresh, y = clinic(30_000, seed=1, positive=0.3)
    assert (list(report.models), report.recommended) == (["plain", "reweighted", "NuRD"], "NuRD")
    for name, model in report.models.items():
        shown = report.to_frame().loc[name]
        assert model.audit_.to_frame().loc[name].today == shown.today
        assert model.score(fresh, y) == pytest.approx(shown.worst_case, abs=0.1)


def test_the_plain_model_is_the_learners_own_fit(report, clinic):
    frame, y = clinic(3000, positive=0.3)
    expected = LogisticRegression().fit(frame[FEATURES], y).predict_proba(frame[FEATURES])
    assert np.abs(report.models["plain"].predict_proba(frame) - expected).mean() < 0.01


def test_the_plain_regressor_is_the_learners_own_fit(clinic):
    frame, y = clinic(2000)
    value = 50 + 3 * y + frame.noise
    plain = compare(frame, value, nuisance="site", estimator=LinearRegression()).models["plain"]
    expected = LinearRegression().fit(frame[FEATURES], value).predict(frame[FEATURES])
    assert plain.predict(frame) == pytest.approx(expected, abs=0.05)


def test_a_learner_that_balances_its_classes_is_not_balanced_twice(clinic):
    frame, y = clinic(6000, positive=0.05)
    learners = LogisticRegression(), LogisticRegression(class_weight="balanced")
    today = [compare(frame, y, nuisance="site", estimator=each).to_frame().today.plain for each in learners]
    assert today[1] == pytest.approx(today[0], abs=0.02)


@pytest.mark.parametrize("name", ["plain", "reweighted"])
def test_a_rival_saves_audits_refits_and_exports_as_itself(report, clinic, tmp_path, name):
    (frame, y), model = clinic(3000, positive=0.3), report.models[name]
    model.save(tmp_path / "model")
    loaded, expected = load(tmp_path / "model"), model.predict_proba(frame)
    assert np.abs(expected - report.models["NuRD"].predict_proba(frame)).max() > 0.01
    for same in (loaded, pickle.loads(pickle.dumps(model)), clone(loaded).fit(frame, y)):
        np.testing.assert_allclose(same.predict_proba(frame), expected)
        assert same.audit_.to_dict()["model"]["name"] == name
    assert compare(frame, y, nuisance="site", estimator=loaded).to_frame().equals(report.to_frame())
    pytest.importorskip("onnxruntime")
    export_onnx(loaded, tmp_path / "model.onnx")
    assert (tmp_path / "model.onnx").stat().st_size


def test_the_plain_model_is_recommended_where_the_nuisance_is_no_shortcut(clinic):
    frame, y = clinic(4000, 0.5)
    assert compare(frame, y, nuisance="site", estimator="linear").recommended == "plain"


@pytest.mark.parametrize(
    ("plain", "reweighted", "nurd", "recommended"),
    [
        (0.6, 0.8, 0.7, "reweighted"),
        (0.6, 0.801, 0.8, "NuRD"),
        (0.8, 0.8, 0.805, "plain"),
        (0.8, 0.7, 0.7, "plain"),
    ],
)
def test_the_best_worst_case_is_recommended_if_it_is_worth_a_change(plain, reweighted, nurd, recommended):
    rng = np.random.default_rng(0)
    (y, site), luck = rng.integers(2, size=(2, 20_000)), rng.random(20_000)
    crosstab = Crosstab.of(
        read_label(y), "site", Bins(site, ("a", "b"), "levels"), np.arange(20_000), np.ones(20_000), {}
    )

    def model(name, worst):
        noisy = np.where(rng.random(20_000) < 0.05, rng.random(20_000), luck)
        return Prediction(name, np.where(noisy < np.where(y == site, 0.9, worst), y, 1 - y))

    rivals = Rivals([model("plain", plain), model("reweighted", reweighted)], 1, {})
    summary = summarise(crosstab, model("NuRD", nurd), choose_metric("auto", crosstab.label), rivals=rivals)
    assert summary["comparison"]["recommended"] == recommended
    assert f"the {recommended} model" in summary["verdict"]["headline"]


def test_the_price_is_shown_along_the_strengths(report):
    points = report.to_dict()["comparison"]["trade_off"]
    for page in (repr(report), report.to_html()):
        assert all(
            f"{100 * point[when]:.1f}" in page for point in points for when in ("today", "bounded_worst_case")
        )


def test_an_audit_has_no_models():
    report = audit([0, 1, 0, 1], [0, 1, 1, 1], nuisance=list("aabb"))
    assert (report.models, report.recommended) == ({}, None)
