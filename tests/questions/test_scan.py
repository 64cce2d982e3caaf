"""Which column?"""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from unspur import NuRDClassifier, UnspurError, audit, compare, scan

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
N = 2000


@pytest.fixture(scope="module")
def visits():
    rng = np.random.default_rng(0)
    y = pd.Series(rng.random(N) < 0.5, name="ill")
    north = y ^ (rng.random(N) < 0.25)
    table = pd.DataFrame(
        {
            "marker": y + rng.normal(size=N),
            "brightness": 3 * north + rng.normal(size=N),
            "country": np.where(north, "north", "south"),
            "hospital": [f"h{k}" for k in 6 * north + rng.integers(6, size=N)],
            "insured": y ^ (rng.random(N) < 0.3),
            "noise": rng.integers(40, size=N).astype(str),
        }
    )
    return table, y


def test_the_shortcut_leads_and_a_tie_without_a_trace_is_no_alarm(visits):
    frame = scan(
        *visits, candidates=["noise", "insured", "country", "hospital"], estimator="linear"
    ).to_frame()
    assert set(frame.index[:2]) == {"country", "hospital"}
    assert (frame["verdict"] == "leans").tolist() == [True, True, False, False]
    assert frame.loc["noise", "verdict"] == "no tie found" != frame.loc["insured", "verdict"]
    assert frame["like"].iloc[1] == frame.index[0] and frame["like"].count() == 1
    assert frame["drop"].is_monotonic_decreasing
    assert ((frame["low"] <= frame["drop"]) & (frame["drop"] <= frame["high"])).all()


@pytest.mark.parametrize("metric", ["balanced_accuracy", "roc_auc", "neg_log_loss"])
def test_the_drop_is_the_audits(visits, metric):
    table, y = visits
    p = expit(table["marker"] + table["brightness"] - 2)
    found = scan(table, y, candidates="country", prediction=p, metric=metric)
    scores = audit(y, p, nuisance=table["country"], metric=metric).to_frame().iloc[0]
    assert found.to_dict()["today"] == pytest.approx(scores["today"])
    assert found.to_frame()["drop"].item() == pytest.approx(
        scores["today"] - scores["bounded_worst_case"], abs=0.005
    )


def test_the_next_step_names_the_coarser_place_and_runs(visits):
    X, y = visits
    result = scan(X, y, estimator="linear")
    step = result.to_dict()["next"]
    assert (step["nuisance"], step["drop"]) == ("country", ["hospital"])
    assert repr(result).endswith(step["command"]) and "Only" in repr(result)
    call = step["python"].removeprefix("unspur.")
    assert eval(call, {"compare": compare, "X": X, "y": y}).recommended != "plain"
    json.dumps(result.to_dict(), allow_nan=False)


def test_cycles_and_gaps_are_candidates_and_ids_and_texts_are_not():
    rng = np.random.default_rng(0)
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(1000, size=N), "D")
    is_gap = rng.random(N) < 0.4
    y = rng.random(N) < expit(3 * (day.day_of_week >= 5) + 2 * is_gap - 2)
    texts = [" ".join(f"w{k}" for k in rng.integers(500, size=8)) for _ in range(N)]
    table = pd.DataFrame(
        {
            "day": day,
            "lab": np.where(is_gap, np.nan, rng.normal(size=N)),
            "id": range(N),
            "note": texts,
            "one": 1,
        }
    )
    found = scan(table, y, prediction=expit(3 * (day.day_of_week >= 5) + 2 * is_gap - 2 + rng.normal(size=N)))
    verdicts = found.to_frame()["verdict"]
    assert set(verdicts.index[verdicts == "leans"]) == {"day (weekday)", "lab (missing)", "lab"}
    assert {"day (trend)", "day (month)"} < set(verdicts.index)
    assert found.to_dict()["notes"] == [
        "Passed over: id (an ID), note (free text, in which no word goes with the label), one (constant)."
    ]


@pytest.mark.parametrize("has_classes", [True, False])
def test_a_column_that_gives_the_label_away_is_flagged_and_hides_nothing(visits, has_classes):
    table, y = visits
    y = y if has_classes else 2 * y + np.random.default_rng(1).normal(size=N)
    found = scan(table.assign(bill=np.exp(y.astype(float)) + table["marker"] / 1000), y, estimator="linear")
    frame = found.to_frame()
    assert frame["verdict"].iloc[0] == "gives the label away" and frame.index[0] == "bill"
    assert frame["drop"].isna().sum() == 1 and frame.loc["country", "verdict"] == "leans"
    assert "bill" in found.to_dict()["next"]["drop"] and "bill gives the label away" in found.to_html()


@pytest.mark.slow
def test_many_candidates_and_groups_raise_no_false_alarm():
    def alarms(seed, **groups):
        rng, unit = np.random.default_rng(seed), np.arange(N) // 20
        y = rng.integers(2, size=100)
        candidates = (
            pd.DataFrame(y[:, None] ^ (rng.random((100, 30)) < 0.2)).iloc[unit].reset_index(drop=True)
        )
        p = expit(y + rng.normal(size=100))[unit]
        return (
            scan(None, y[unit], candidates=candidates, prediction=p, **groups).to_frame()["low"] > 0
        ).any()

    assert sum(alarms(seed, groups=np.arange(N) // 20) for seed in range(8)) <= 1
    assert alarms(0)


def test_a_fitted_model_and_a_column_of_predictions_give_one_scan(visits):
    table, y = visits
    X = table[["marker", "brightness"]]
    model = LogisticRegression().fit(X, y)
    direct = scan(X, y, candidates=table[["country"]], prediction=model).to_frame()
    named = scan(
        table.assign(p=model.predict_proba(X)[:, 1]), y, candidates=["country"], prediction="p"
    ).to_frame()
    pd.testing.assert_frame_equal(direct, named)
    pd.testing.assert_frame_equal(direct, scan(table, y, candidates=["country"], prediction=model).to_frame())


def test_a_table_of_predictions_with_a_column_named_predict_is_not_taken_for_a_model(visits):
    table, y = visits
    p = expit(table["marker"])
    found = [
        scan(table, y, candidates=["country"], prediction=p.to_frame(name)).to_frame()
        for name in ("predict", "p")
    ]
    pd.testing.assert_frame_equal(*found)


def test_texts_are_scanned_by_candidates_of_their_own(visits):
    table, y = visits
    texts = [
        f"seen in the {place} by {k} nurses"
        for place, k in zip(table["country"], table["noise"], strict=True)
    ]
    assert (
        scan(texts, y, candidates=table[["noise", "country"]], estimator="linear").to_frame().index[0]
        == "country"
    )
    with pytest.raises(UnspurError, match="Give candidates"):
        scan(texts, y)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"candidates": ["contry"]}, "Did you mean 'country'"),
        ({"candidates": pd.DataFrame({"a": [1, 2]})}, "have 2 rows"),
        ({"candidates": pd.DataFrame({"a": np.ones(N)})}, r"No column can be a nuisance.*a \(constant\)"),
        ({"prediction": np.zeros(N), "estimator": "linear"}, "Keep one"),
        ({"estimator": NuRDClassifier()}, "Give its learner"),
        ({"estimator": "forest"}, "Give None, 'linear'"),
    ],
)
def test_refusals(visits, change, words):
    with pytest.raises(UnspurError, match=words):
        scan(*visits, **change)


def test_a_heart_rate_a_dose_and_an_age_are_no_times(visits):
    table, y = visits
    rate = (80 + 15 * table["marker"]).round()
    columns = pd.DataFrame({"HR": rate, "cigsPerDay": rate, "age_yr": rate, "hr": rate % 24})
    found = scan(columns, y, prediction=expit(table["marker"])).to_dict()["candidates"]
    assert [each["name"] for each in found if each["context"]] == ["hr"]


def test_the_next_call_names_what_the_user_gave(visits):
    table, y = visits
    north, p = table["country"] == "north", expit(table["marker"] + table["brightness"] - 2)
    X = np.column_stack([y, table["marker"], north])

    def call(X, y=y, prediction=p, **given):
        return (
            scan(X, y, prediction=prediction, **given)
            .to_dict()["next"]["python"]
            .removeprefix("unspur.compare")
        )

    assert call(X, candidates=[2]) == "(X, y, nuisance=2)"
    assert call(X, candidates=[0, 2]) == "(pd.DataFrame(X).drop(columns=[0]), y, nuisance=2)"
    assert call(X, candidates=north, groups=np.arange(N)) == "(X, y, nuisance=candidates, groups=groups)"
    assert call(X, candidates=np.column_stack([np.ones(N), north])) == "(X, y, nuisance=candidates[:, 1])"
    assert call(table, candidates=table[["country"]]) == "(X, y, nuisance='country')"
    assert call(table.assign(p=p), 1 * y, "p", candidates="country", task="regression") == (
        "(X.drop(columns=['p']), y, nuisance='country', task='regression')"
    )


def test_sites_too_small_for_their_own_score_are_still_held_out_next(visits):
    table, y = visits
    X = pd.DataFrame({"hospital": table["hospital"] + "-" + (np.arange(N) % 10).astype(str)})
    step = scan(X, y, prediction=expit(table["brightness"] - 1.5)).to_dict()["next"]
    assert step["nuisance"] == "hospital" and "--across hospital" in step["command"]


def test_an_answer_among_candidates_of_their_own_leaves_the_model(visits):
    table, y = visits
    X = table.assign(bill=1.0 * y)
    assert scan(X, y, candidates=X[["country", "bill"]], estimator="linear").to_dict()["today"] < 0.9


def test_the_headline_names_a_place_that_is_a_features_near_copy(visits):
    table, y = visits
    X = pd.DataFrame({"protocol": table["country"], "country": table["country"]})
    found = scan(X, y, prediction=expit(table["brightness"] - 1.5)).to_dict()
    assert found["headline"] == "The model leans on country, a place"


def test_without_a_shortcut_the_next_step_takes_a_column_with_a_tie(visits):
    table, y = visits
    is_hard = np.arange(N) % 2 == 0
    X = table[["insured"]].assign(hard=is_hard)
    found = scan(X, y, prediction=expit(np.where(is_hard, table["marker"] - 0.5, 4 * y - 2)))
    assert found.to_frame()["verdict"].iloc[0] == "no tie found"
    assert found.to_dict()["next"]["nuisance"] == "insured"


def test_a_models_training_rows_are_pointed_out(visits):
    X, y = (each[:400] for each in visits)
    model = NuRDClassifier("linear", nuisance="country", cv=2).fit(X, y)
    assert "training data" in scan(X, y, candidates="country", prediction=model).to_dict()["notes"][0]


@pytest.mark.parametrize("metric", ["balanced_accuracy", "roc_auc"])
def test_a_drop_and_its_interval_never_exceed_what_the_model_has_to_lose(metric):
    site, y = np.repeat([0, 1], 30), np.repeat([0, 1, 0, 1], [27, 3, 3, 27])
    noise = np.random.default_rng(0).integers(3, size=(60, 20))
    candidates = pd.DataFrame(noise).add_prefix("ward ").assign(site=site)
    found = scan(None, y, candidates=candidates, prediction=0.1 + 0.8 * site, metric=metric).to_dict()
    assert all(0 <= each["low"] <= each["drop"] <= each["high"] for each in found["candidates"])
    assert max(each["high"] for each in found["candidates"]) == pytest.approx(found["today"])


def test_a_plain_shortcut_is_found_in_sixty_rows():
    for rng in map(np.random.default_rng, range(8)):
        y, noise = rng.integers(2, size=60), rng.normal(size=(60, 3))
        table = pd.DataFrame(noise + np.outer(y, [1.5, 0, 0]), columns=list("abc"))
        assert scan(table, y, prediction=1 * (table["a"] > 0.75)).to_frame().loc["a", "verdict"] == "leans"
