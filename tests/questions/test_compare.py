"""The models that a comparison hands over."""

import pickle
import re

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression

from unspur import audit, compare, export_onnx, load
from unspur._data.label import read_label
from unspur._nuisance.binnings import Binnings
from unspur._questions.audit.assemble import Audit
from unspur._questions.compare.assemble import ComparisonInputs, summarise_comparison
from unspur._questions.compare.verdict import overtaking
from unspur._shift.bins import Bins
from unspur._shift.catalogue import choose_metric
from unspur._shift.cells import Cells
from unspur._shift.metric import Prediction

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
FEATURES = ["marker", "scanner", "noise"]


@pytest.fixture(scope="module")
def report(clinic):
    return compare(*clinic(3000, positive=0.3), nuisance="site", estimator="linear")


def test_the_models_are_those_that_were_scored(report, clinic):
    fresh, y = clinic(30_000, seed=1, positive=0.3)
    assert list(report.models) == ["plain", "reweighted", "NuRD"]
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


@pytest.mark.slow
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


@pytest.mark.slow
def test_the_plain_model_is_recommended_where_the_nuisance_is_no_shortcut(clinic):
    frame, y = clinic(4000, 0.5)
    assert compare(frame, y, nuisance="site", estimator="linear").recommended == "plain"


def compared(*accuracies, max_price=None):
    """The summary for three models, each with its accuracy in the usual cells and in the rare ones."""
    rng = np.random.default_rng(0)
    y, luck, is_usual = rng.integers(2, size=40_000), rng.random(40_000), rng.random(40_000) < 0.8
    bins = Bins(np.where(is_usual, y, 1 - y), ("a", "b"), "levels")
    cells = Cells.of(read_label(y), bins, np.ones(40_000), nuisance_name="site")
    predictions = [
        Prediction(name, np.where(luck < np.where(is_usual, *own), y, 1 - y))
        for name, own in zip(("plain", "reweighted", "NuRD"), accuracies, strict=True)
    ]
    audit = Audit(Binnings(cells), predictions, choose_metric("auto", cells.label))
    return summarise_comparison(audit, ComparisonInputs(1, {}, max_price))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("accuracies", "max_price", "recommended", "words"),
    [
        # Today the plain model has 84% and NuRD 80%. With no association they have 75% and 80%.
        (((0.9, 0.6), (0.9, 0.6), (0.8, 0.8)), None, "NuRD", r"plain model once the .* weakened by [345]\d%"),
        (((0.9, 0.6), (0.9, 0.8), (0.9, 0.7)), None, "reweighted", "ahead of it already today"),
        (((0.9, 0.6), (0.9, 0.8), (0.9, 0.805)), None, "reweighted", "Switch"),
        (((0.9, 0.8), (0.9, 0.8), (0.9, 0.805)), None, "plain", "under a point or within noise"),
        (((0.99, 0.6), (0.99, 0.6), (0.65, 0.65)), None, "plain", "counted at half"),
        (((0.9, 0.6), (0.88, 0.65), (0.8, 0.8)), 0.02, "reweighted", "rules out the NuRD model"),
        (((0.9, 0.6), (0.85, 0.7), (0.8, 0.8)), 0.01, "plain", "rules out the reweighted and the NuRD"),
        (((0.7, 0.1), (0.6, 0.3), (0.5, 0.47)), None, "plain", "No model clearly beats"),
        (((0.9, 0.1), (0.9, 0.1), (0.51, 0.505)), None, "plain", "No model clearly beats"),
        (((0.9, 0.3), (0.75, 0.75), (0.75, 0.75)), 0.01, "plain", "No model within the price clearly beats"),
    ],
)
def test_the_mildest_model_within_noise_of_the_best_is_recommended(accuracies, max_price, recommended, words):
    summary = compared(*accuracies, max_price=max_price)
    assert summary["comparison"]["recommended"] == recommended
    assert f"the {recommended} model" in summary["verdict"]["headline"]
    assert re.search(words, "{headline}. {reason}".format(**summary["verdict"]))


def test_a_model_that_wins_only_in_the_worst_case_says_what_share_of_the_rows_that_takes():
    def scores(name, everywhere, worst):
        curve = [{"relative_association": at, "value": everywhere} for at in (1, 0, -1)]
        case = {"value": worst, "is_figure": True}
        return {
            "name": name,
            "curve": curve,
            "bounded_worst_case": case,
            "worst_case": case,
            "coarse_worst_case": None,
        }

    assert "once 25% of the rows" in overtaking(scores("NuRD", 0.79, 0.73), scores("reweighted", 0.8, 0.7))


@pytest.mark.slow
@pytest.mark.parametrize("association", [0.5, 0.9])
def test_every_part_of_the_page_is_of_the_recommended_model(clinic, association):
    report = compare(*clinic(3000, association, positive=0.3), nuisance="site", estimator="linear")
    name, page = report.recommended, report.to_html()
    assert name == ("plain" if association == 0.5 else "reweighted")
    header, cells = (
        re.search(part, page, re.S)[0] for part in ("<header.*?</header>", 'id="cells".*?</section>')
    )
    assert f"<dt>{name.capitalize()}" in header and "<dt>NuRD" not in header
    assert f"{name}</h3>" in cells and "NuRD" not in cells
    assert f"does the {name} model&#39;s prediction" in page and f"for {name}" in repr(report)
    own = report.models[name].audit_.to_dict()
    assert report.to_dict()["calibration"]["error"] == pytest.approx(own["calibration"]["error"])
    assert report.to_dict()["comparison"]["leakage"][name]["dependence"] == own["leakage"]["dependence"]


def test_nurd_has_one_score_today(report):
    summary = report.to_dict()
    points = {each["strength"]: each for each in summary["comparison"]["trade_off"]}
    taken = points[report.models["NuRD"].strength_]
    assert taken["today"] == pytest.approx(summary["model"]["today"]["value"])
    assert taken["bounded_worst_case"] == pytest.approx(summary["model"]["bounded_worst_case"]["value"])


def test_the_price_is_shown_along_the_strengths(report):
    points = report.to_dict()["comparison"]["trade_off"]
    for page in (repr(report), report.to_html()):
        assert all(
            f"{100 * point[when]:.1f}" in page for point in points for when in ("today", "bounded_worst_case")
        )


def test_an_audit_has_no_models():
    report = audit([0, 1, 0, 1], [0, 1, 1, 1], nuisance=list("aabb"))
    assert (report.models, report.recommended) == ({}, None)
