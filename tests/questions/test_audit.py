import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score

from unspur import NuRDClassifier, NuRDRegressor, UnspurError, UnspurWarning, audit, compare, load
from unspur._data.label import read_label
from unspur._shift.bins import Bins
from unspur._shift.catalogue import choose_metric
from unspur._shift.cell_scores import CellScores
from unspur._shift.cells import Cells
from unspur._shift.intervals import gain_in_worst_case
from unspur._shift.ranking import row_scoring
from unspur.datasets import make_gaussian_regression
from unspur.metrics import worst_case_score

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
FEATURES = ["marker", "scanner", "noise"]


@given(
    st.integers(0, 10_000),
    st.integers(8, 400),
    st.sampled_from(["classes", "probabilities", "values"]),
    st.sampled_from(["levels", "number", "several"]),
    st.booleans(),
)
def test_any_input_gives_a_consistent_summary_in_json(seed, n_rows, form, kind, grouped):
    rng = np.random.default_rng(seed)
    y = (
        rng.normal(size=n_rows)
        if form == "values"
        else np.append([0, 1, 2], rng.integers(3, size=n_rows - 3))
    )
    prediction = {
        "classes": rng.integers(3, size=n_rows),
        "probabilities": rng.dirichlet([1, 1, 1], n_rows),
        "values": y / 2,
    }[form]
    z = {
        "levels": rng.integers(4, size=n_rows),
        "number": rng.normal(size=n_rows),
        "several": rng.normal(size=(n_rows, 3)),
    }[kind]
    report = audit(y, prediction, nuisance=z, groups=np.arange(n_rows) // 2 if grouped else None)
    summary = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert report.interval[0] <= report.worst_case <= report.interval[1]
    assert report.worst_case <= min(point["value"] for point in summary["model"]["curve"]) + 1e-9
    assert sum(cell["rows"] for cell in summary["model"]["cells"]) == n_rows
    if not grouped:
        assert report.worst_case == pytest.approx(worst_case_score(y, prediction, nuisance=z))


def test_the_plain_model_leans_and_ours_holds(clinic):
    (frame, y), (fresh, fresh_y) = clinic(3000), clinic(6000, seed=1)
    plain = LogisticRegression().fit(frame[FEATURES], y)
    ours = NuRDClassifier("linear", nuisance="site", random_state=0).fit(frame, y)
    report = audit(fresh_y, plain, X=fresh[FEATURES], nuisance=fresh.site)
    assert report.verdict == "leans on the nuisance"
    assert report.to_frame().today.item() == pytest.approx(
        balanced_accuracy_score(fresh_y, plain.predict(fresh[FEATURES])), abs=0.01
    )
    assert audit(fresh_y, ours, X=fresh, nuisance=fresh.site).verdict == "holds"


def test_carriers_are_named_with_missingness_and_words(clinic):
    frame, y = clinic(3000)
    south = frame.site == "south"
    X = frame[FEATURES].assign(
        lab=frame.noise[::-1].to_numpy(),
        note=np.where(south, "seen by the sea on day ", "seen in the hills on day ")
        + (frame.index % 89).astype(str),
    )
    X["lab"] = X.lab.mask(south & (frame.index % 2 == 0))
    carriers = audit(y, y, X=X, nuisance=frame.site).to_dict()["leakage"]["carriers"]
    assert {(c["feature"], c["through"]) for c in carriers} == {
        ("scanner", "values"),
        ("lab", "missingness"),
        ("note", "words"),
    }


def test_tiny_cells_give_a_range_and_a_coarser_figure():
    rng = np.random.default_rng(0)
    y = rng.integers(10, size=3000)
    z = np.where(rng.random(3000) < 0.9, y, rng.integers(10, size=3000))
    report = audit(y, z, nuisance=z)
    model = report.to_dict()["model"]
    assert "Coarse worst case" in report.to_html()
    assert not model["worst_case"]["is_figure"]
    assert model["coarse_worst_case"]["is_figure"]
    assert model["coarse_worst_case"]["value"] == 0


def test_an_empty_cell_lets_its_class_fall_to_zero():
    y, z = np.repeat([0, 0, 1], 500), np.repeat(["a", "b", "a"], 500)
    report = audit(y, y, nuisance=z)
    assert report.verdict == "too few rows to tell"
    assert report.interval[0] <= 0.5
    assert "No row has label=1 with nuisance=b" in report.to_dict()["notes"][0]


def test_a_saved_model_knows_its_training_rows_and_sites(clinic, tmp_path):
    (frame, y), (fresh, fresh_y) = clinic(3000), clinic(seed=1)
    NuRDClassifier("linear", nuisance="site", random_state=0).fit(frame, y).save(tmp_path / "model.unspur")
    model = load(tmp_path / "model.unspur")
    with pytest.warns(UnspurWarning, match="100% of these rows were in the model's training data"):
        audit(y[::-3], model, X=frame[::-3], nuisance=frame.site[::-3])
    assert audit(fresh_y, model, X=fresh, nuisance=fresh.site).to_dict()["notes"] == []
    with pytest.warns(UnspurWarning, match=r"never saw site=west.*new site"):
        audit(fresh_y, model, X=fresh, nuisance=fresh.site.replace("south", "west"))


def test_audit_survives_saving_and_follows_a_refit(clinic, tmp_path):
    model = NuRDClassifier("linear", nuisance="site", random_state=0).fit(*clinic())
    model.save(tmp_path / "model.unspur")
    assert load(tmp_path / "model.unspur").audit_.to_dict() == model.audit_.to_dict()
    assert model.fit(*clinic(600)).audit_.to_dict()["data"]["rows"] == 600
    frame, _ = clinic()
    assert (
        NuRDRegressor("linear", nuisance="site", random_state=0)
        .fit(frame, frame.marker + frame.noise)
        .audit_.metric
        == "r2"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": [1, 1, 1, 1]}, "only one class"),
        ({"y": [0, 1, None, 1]}, "label is missing"),
        ({"X": np.zeros((3, 2))}, "X has 3 rows"),
        ({"prediction": LogisticRegression()}, "needs features"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(UnspurError, match=message):
        audit(**{"y": [0, 1, 0, 1], "prediction": [0, 1, 1, 1], "nuisance": list("aabb")} | options)


def test_a_column_that_does_not_go_with_the_label_today_is_still_tried():
    rng = np.random.default_rng(0)
    y, z = rng.integers(2, size=3000), rng.normal(size=(3000, 3))
    report = audit(y, (2 * y - 1 + 3 * z[:, 1] > 0).astype(int), nuisance=z)
    assert (report.verdict, report.to_dict()["data"]["nuisance"]) == ("leans on the nuisance", "nuisance 1")
    assert audit(y, y, nuisance=np.zeros(3000)).verdict != "holds"


def test_a_u_shape_is_seen_on_few_rows_and_a_few_gaps_do_no_harm():
    rng = np.random.default_rng(0)
    z = rng.normal(size=600)
    y = (np.abs(z) + rng.normal(size=600) / 2 > 0.7).astype(int)
    assert audit(y, (np.abs(z) > 0.7).astype(int), nuisance=z).verdict == "leans on the nuisance"
    assert audit(y, y, nuisance=np.append(z[3:], [np.nan] * 3)).verdict == "holds"


def test_leakage_is_found_within_a_few_large_groups(clinic):
    frame, y = clinic(4000)
    report = audit(y, (frame.scanner > 1.5).astype(int), nuisance=frame.site, groups=frame.index % 15)
    assert report.to_dict()["leakage"]["is_found"]


@pytest.mark.slow
def test_an_invariant_regressor_keeps_its_score():
    y, noise, other = np.random.default_rng(0).normal(size=(3, 20_000))
    low, high = audit(y, (y + noise) / 2, nuisance=y / 2 + other).interval
    assert low < 0.5 < high


def test_tied_cells_do_not_hide_a_gain():
    rng = np.random.default_rng(0)
    y, z = np.divmod(np.arange(8000) % 40, 20)
    cells = Cells.of(read_label(y), Bins(z, tuple(map(str, range(20))), "levels"), np.ones(8000))
    metric = choose_metric("accuracy", cells.label)
    predictions = (y ^ (rng.random(8000) >= chance) for chance in (0.8, np.where(z, 0.85, 0.74)))
    ours, plain = (
        CellScores.for_today(cells, row_scoring(metric, cells.label, each, cells.weights))
        for each in predictions
    )
    assert gain_in_worst_case(ours, plain)["high"] > 0.06


def test_compare_says_switch_with_its_price(clinic):
    frame, y = clinic(3000)
    report = compare(frame, y, nuisance="site", estimator="linear")
    table, summary = report.to_frame(), report.to_dict()
    assert report.verdict == "switch"
    assert table.index.tolist() == ["plain", "reweighted", "subsampled", "NuRD"]
    change = 100 * (table.loc[report.recommended] - table.loc["plain"])
    assert f"{-change.today:.0f} points lower than the plain model's" in summary["verdict"]["reason"]
    assert f"and {change.worst_case:.0f} higher" in summary["verdict"]["reason"]
    assert table.worst_case.drop("plain").min() > table.worst_case.plain + 0.2
    assert len(summary["comparison"]["trade_off"]) > 3
    pd.testing.assert_frame_equal(
        compare(frame[FEATURES], y, nuisance=frame.site, estimator="linear").to_frame(), table
    )


@pytest.mark.slow
def test_compare_keeps_the_plain_model_when_no_feature_carries_the_nuisance(clinic):
    frame, y = clinic(6000, 0.6)
    assert compare(frame.drop(columns="scanner"), y, nuisance="site").verdict == "keep the plain model"


def test_compare_says_when_rows_are_too_few(clinic):
    assert compare(*clinic(100), nuisance="site", estimator="linear").verdict == "too few rows to tell"


@pytest.mark.slow
def test_a_mild_coarse_question_never_clears_a_plain_model_that_leaks():
    X, y, z = make_gaussian_regression(3000, random_state=0)
    assert compare(X, y, nuisance=z, estimator="linear").verdict != "keep the plain model"


@pytest.mark.slow
@pytest.mark.parametrize("given", [{"cv": 2}, {"categorical_nuisance": False}])
def test_compare_hands_its_settings_to_a_nurd_estimator(clinic, given):
    frame, y = clinic(400)
    frame["site"] = 3 * (frame.site == "north") + np.arange(400) % 3

    def scores(estimator, **settings):
        return compare(frame, y, nuisance="site", estimator=estimator, **settings).to_frame()

    own = NuRDClassifier("linear")
    handed = scores(own, **given)
    assert handed.equals(scores(NuRDClassifier("linear", **given)))
    assert not handed.equals(scores(own))


def test_subsampling_is_a_fair_rival_with_a_class_under_one_percent(clinic):
    frame, y = clinic(40_000, 0.7, positive=0.004)
    today = compare(frame[["marker", "site"]], y, nuisance="site", estimator="linear").to_frame()["today"]
    assert today["subsampled"] == pytest.approx(today["reweighted"], abs=0.03)
