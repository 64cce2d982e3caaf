"""An event by a horizon: censored times become two classes, and every question then gives the uncensored answer."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold

import unspur
from unspur import NuRDClassifier, NuRDRegressor, UnspurError, UnspurWarning, audit, compare, monitor, scan

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")


def cohort(n_rows=3000, longest=(9, 1.5), seed=0):
    """The risk by time 1 depends on the marker alone. At each site, follow-up ends by `longest`."""
    rng = np.random.default_rng(seed)
    marker, site = rng.normal(size=n_rows), rng.integers(len(longest), size=n_rows)
    time = rng.exponential(size=n_rows) * np.exp(0.7 - 0.8 * marker)
    end = np.array(longest)[site] * rng.uniform(1 / 3, 1, n_rows)
    X = pd.DataFrame({"marker": marker, "scanner": 3 * site + rng.normal(size=n_rows)})
    y = pd.DataFrame({"died": time <= end, "years": np.minimum(time, end)})
    return X.assign(site=np.array(["north", "south", "east"])[site]), y, time <= 1


def true_risk(X):
    return 1 - np.exp(-np.exp(0.8 * X["marker"].to_numpy() - 0.7))


def kaplan_meier(event, time, weights, horizon):
    steps = [
        1 - weights[event & (time == at)].sum() / weights[time >= at].sum()
        for at in np.unique(time[event & (time <= horizon)])
    ]
    return 1 - np.prod(steps)


def censoring_weights(y, site):
    """By the definition, for times without ties."""
    died, years, site, weights = y["died"].to_numpy(), y["years"].to_numpy(), np.asarray(site), []
    at_risk = np.array([np.sum((site == own) & (years >= at)) for own, at in zip(site, years, strict=True)])
    for own, at, event in zip(site, years, died, strict=True):
        earlier = (site == own) & ~died & (years < min(at, 1))
        weights.append((event or at >= 1) / np.prod(1 - 1 / at_risk[earlier]))
    return np.array(weights)


def test_auc_and_brier_score_are_the_time_dependent_ones():
    X, y, _ = cohort(600)
    risk, weights, event = (
        true_risk(X),
        censoring_weights(y, X["site"]),
        (y["died"] & (y["years"] <= 1)).to_numpy(),
    )
    summary = audit(y, risk, nuisance=X["site"], horizon=1, metric="roc_auc").to_dict()
    pairs = np.outer(weights * event, weights * ~event)
    auc = np.sum(pairs * (risk[:, None] > risk)) / pairs.sum()
    pooled = summary["validation"]["pooled"]
    assert [summary["model"]["today"]["value"], pooled["auc"]["value"]] == pytest.approx([auc, auc])
    assert pooled["brier"]["value"] == pytest.approx(np.mean(weights * (event - risk) ** 2))
    assert (pooled["rows"], pooled["events"]) == (600, event.sum())
    assert f"left out: {np.sum(weights == 0)} of 600 rows" in summary["notes"][0]


def test_each_site_s_figures_are_scikit_survival_s():
    metrics = pytest.importorskip("sksurv.metrics", reason="needs the bench extra")
    X, y, _ = cohort(600, longest=(2.5, 1.5))
    table = audit(y, true_risk(X), nuisance=X["site"], horizon=1).validation_table()
    for site, own in X.groupby("site"):
        times, risk = y.loc[own.index].to_records(index=False), true_risk(own)
        assert table.loc[site, "auc"] == pytest.approx(
            metrics.cumulative_dynamic_auc(times, times, risk, 1)[1]
        )
        assert table.loc[site, "brier"] == pytest.approx(
            metrics.brier_score(times, times, 1 - risk, [1])[1][0]
        )


@settings(max_examples=20, deadline=None)
@given(st.integers(0, 10**6))
def test_each_site_s_observed_risk_is_kaplan_meier_s_with_ties_and_weights(seed):
    rng = np.random.default_rng(seed)
    event, time, site = rng.random(240) < 0.5, rng.integers(11, size=240), np.arange(240) % 2
    weights, risk = rng.integers(4, size=240), rng.uniform(0.2, 0.8, 240)
    y = np.rec.fromarrays([event, time], names="event,time")
    report = audit(y, risk, nuisance=site, horizon=6, sample_weight=weights, metric="neg_brier_score")
    for code, row in enumerate(report.to_dict()["validation"]["sites"]):
        own = (site == code) & (weights > 0)
        observed = kaplan_meier(event[own], time[own], weights[own], 6)
        # O/E divides by the mean risk under the same weights, which a constant risk makes known.
        constant = audit(
            y[own], np.full(own.sum(), 0.5), nuisance=site[own], horizon=6, sample_weight=weights[own]
        )
        assert constant.validation_table()["observed_over_expected"].iloc[0] / 2 == pytest.approx(observed)
        assert (row["rows"], row["events"]) == (own.sum(), np.sum(own & event & (time <= 6)))


def test_rows_followed_exactly_to_the_horizon_have_no_event():
    X, _, by_then = cohort(400)
    y = pd.DataFrame({"days": np.where(by_then, 365 * np.linspace(0, 1, 400), 365), "died": 1 * by_then})
    found, expected = (
        audit(each, true_risk(X), nuisance=X["site"], horizon=horizon).to_dict()["validation"]["pooled"]
        for each, horizon in ((y, 365), (by_then, None))
    )
    assert found == expected


@pytest.mark.parametrize("longest", [(9, 1.5), (9, 0.8)], ids=["weighted", "imputed"])
@pytest.mark.parametrize("method", ["plain", "NuRD"])
def test_a_site_s_short_follow_up_does_not_become_a_risk(longest, method):
    X, y, _ = cohort(6000, longest)
    model = NuRDClassifier("linear", nuisance="site", method=method, horizon=1, random_state=0).fit(X, y)
    errors = pd.Series(model.predict_proba(X)[:, 1] - true_risk(X))
    assert model.classes_.tolist() == [0, 1]
    assert errors.groupby(X["site"]).mean().abs().max() < 0.025 and errors.abs().mean() < 0.035


def test_a_short_site_is_named_and_gets_no_measures_of_its_own(tmp_path):
    X, y, _ = cohort(longest=(9, 1.5, 0.8))
    with pytest.warns(UnspurWarning, match="falls short of the horizon of 1 where site is east"):
        NuRDClassifier("linear", nuisance="site", horizon=1, random_state=0).fit(X, y).save(tmp_path / "m")
    report = unspur.load(tmp_path / "m").audit_
    table, seen = report.validation_table(), y["died"] & (y["years"] <= 1)
    assert table["auc"].isna().to_dict() == {"east": True, "north": False, "south": False, "(pooled)": False}
    assert table["events"].to_dict() == {**seen.groupby(X["site"]).sum(), "(pooled)": seen.sum()}
    assert table["rows"].to_dict() == {**X["site"].value_counts(), "(pooled)": len(X)}
    assert any("where site is east" in note for note in report.to_dict()["notes"])


@pytest.mark.parametrize("role", ["nuisance", "feature", "date"])
def test_the_latest_entrants_do_not_get_a_high_risk(role):
    X, _, _ = cohort(6000)
    rng = np.random.default_rng(1)
    entry, time = rng.uniform(0, 2, 6000), rng.exponential(size=6000) / -np.log1p(-true_risk(X))
    y = pd.DataFrame({"died": time <= 2.3 - entry, "years": np.minimum(time, 2.3 - entry)})
    dates = pd.Timestamp("2020") + pd.to_timedelta((365 * entry).round(), "D")
    features = X[["marker"]].assign(entry=dates if role == "date" else entry + rng.normal(0, 0.02, 6000))
    model = NuRDClassifier("trees", method="plain", horizon=1, random_state=0)
    model.fit(features, y, nuisance=entry if role == "nuisance" else X["site"])
    errors = pd.Series(model.predict_proba(features)[:, 1] - true_risk(X))
    assert errors.groupby(entry // 0.25).mean().abs().max() < 0.05
    if role != "nuisance":
        assert model.audit_.validation_table()["auc"].notna().all()


def test_a_scan_does_not_take_uneven_follow_up_for_an_association():
    X, y, _ = cohort(longest=(9, 1.2))
    known = y["died"] | (y["years"] > 1)
    dropped = scan(X[known], (y["years"] <= 1)[known], candidates="site", estimator="linear")
    found = scan(X, y, candidates="site", horizon=1, estimator="linear")
    assert dropped.to_frame().loc["site", "verdict"] == "leans"
    assert found.to_frame().loc["site", "verdict"] == "no tie found"
    assert "horizon=1" in found.to_dict()["next"]["python"]


def test_held_out_sites_get_their_own_censoring_weights():
    X, y, _ = cohort(longest=(9, 1.5, 1.3))
    X = X.assign(sex=np.arange(len(X)) % 2, patient=np.arange(len(X)) // 2)
    report = compare(X, y, nuisance="sex", groups="patient", across="site", horizon=1, estimator="linear")
    assert report.validation_table()["observed_over_expected"].between(0.88, 1.12).all()
    assert {model.horizon for model in report.models.values()} == {1}


@pytest.fixture(scope="module")
def model():
    X, y, _ = cohort()
    named = y.assign(died=np.where(y["died"], "Dead", "Survived"))
    return NuRDClassifier("linear", nuisance="site", horizon=1, pos_label="Dead", random_state=0).fit(
        X, named
    )


def test_later_questions_give_about_the_uncensored_answer(model):
    X, y, by_then = cohort(4000, seed=1)
    y = y.assign(died=np.where(y["died"], "Dead", "Survived"))
    complete = pd.DataFrame({"died": np.where(by_then, "Dead", "Survived"), "years": 2.0 - by_then})
    questions = [
        lambda y: audit(y, model, X=X, nuisance=X["site"], metric="roc_auc").to_dict()["model"]["today"][
            "value"
        ],
        lambda y: model.score(X, y),
        lambda y: monitor(model, X, y=y, metric="neg_brier_score").estimate,
        lambda y: monitor(model, X, (X, y, "site"), metric="accuracy").estimate,
        lambda y: model.adapt(X, y).predict_proba(X)[:, 1].mean(),
    ]
    for ask in questions:
        assert ask(y) == pytest.approx(ask(complete), abs=0.02)
        with pytest.raises(UnspurError, match="The event alone"):
            ask(y["died"])
    assert unspur.explain(model, X, y).to_frame()["plain"]["scanner"] < 0.1
    student = unspur.fit_student(model, X, y, estimator=LogisticRegression())
    assert student.predict_proba(X[["marker", "scanner"]])[:, 1].mean() == pytest.approx(
        by_then.mean(), abs=0.03
    )
    assert 0.88 < model.predict_set(X)[np.arange(len(X)), 1 * by_then].mean() < 0.95


def test_a_batch_with_too_little_follow_up_counts_as_unlabelled(model):
    X, y, _ = cohort(1000, longest=(9, 0.5), seed=1)
    y = y.assign(died=np.where(y["died"], "Dead", "Survived"))
    with pytest.warns(UnspurWarning, match="in 1 of the batches were not used"):
        found = monitor(model, X, y=y, by="site").to_dict()
    assert found["labelled"]["rows"] == np.sum(X["site"] == "north")


def test_a_monitor_weights_each_new_site_by_its_own_censoring(model):
    X, y, by_then = cohort(6000, longest=(9, 1.2), seed=2)
    is_kept = (X["site"] == "north") == (X["marker"] < 0)  # The site with the short follow-up is the sicker.
    X, y, by_then = X[is_kept].assign(site="new " + X["site"]), y[is_kept], by_then[is_kept]
    found = monitor(
        model, X, y=y.assign(died=np.where(y["died"], "Dead", "Survived")), metric="neg_brier_score"
    )
    expected = -np.mean((model.predict_proba(X)[:, 1] - by_then) ** 2)
    assert found.to_dict()["labelled"]["score"]["value"] == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("event", [None, "Dead"])
def test_a_batch_without_its_censored_rows_marked_has_no_labels(model, event):
    X, y, _ = cohort(500, seed=1)
    y = y.assign(died=np.where(y["died"], event, None))
    assert monitor(model, X, y=y).to_dict()["labelled"] is None
    assert np.array_equal(model.adapt(X, y).predict_proba(X), model.adapt(X).predict_proba(X))


def test_a_search_scores_censored_times():
    X, y, _ = cohort(900)
    inner = NuRDClassifier(LogisticRegression(), nuisance="site", horizon=1, metric="roc_auc", random_state=0)
    search = GridSearchCV(inner, {"strength": [0, 1]}, cv=KFold(2), error_score="raise")
    assert 0.62 < search.fit(X, y.to_records(index=False)).best_score_ < 0.8


def test_a_network_takes_a_horizon():
    neural = pytest.importorskip("unspur.neural", exc_type=ImportError)
    X, y, _ = cohort(600)
    model = neural.NeuralNuRDClassifier(nuisance="site", horizon=1, epochs=3, random_state=0).fit(X, y)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(true_risk(X).mean(), abs=0.06)


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (lambda y: y.assign(died=y["died"] + 1), {}, "holds 1, 2, so it is unclear"),
        (lambda y: y.assign(died=y["died"] + 1), {"pos_label": 3}, "is 3, but the event 'died' holds 1, 2"),
        (lambda y: y.assign(died=np.arange(300) % 3), {}, "Competing risks are not supported"),
        (lambda y: y.assign(died=y["died"].astype(object).shift()), {}, "'died' is missing in 1 row"),
        (lambda y: y.assign(years=y["years"] - 0.1), {}, "'years' is missing, negative or no number"),
        (lambda y: y.assign(years=y["years"].shift()), {}, "first an empty cell"),
        (lambda y: y.assign(years=pd.to_timedelta(y["years"], "D")), {}, "dates or durations"),
        (lambda y: y["died"], {}, "needs an event and a time"),
        (lambda y: y.iloc[:200], {}, "X has 300 rows, but y has 200"),
        (lambda y: y.rename(columns={"years": "marker"}), {}, "X has 'marker', which is part of y"),
        (lambda y: y.rename(columns={"years": "site"}), {}, "X has 'site', which is part of y"),
        (lambda y: y.assign(died=False), {}, "no row has the event 'died' by then"),
        (lambda y: y.assign(died=True), {"horizon": 99}, "no row is known to reach it"),
        (lambda y: y, {"horizon": 0}, "Give a positive number"),
        (lambda y: y, {"horizon": "1y"}, "Give a positive number"),
        (lambda y: y, {"task": "regression"}, "Use a classifier"),
        (lambda y: y, {"estimator": NuRDRegressor()}, "Use a classifier"),
    ],
)
def test_bad_input_names_its_cause(change, options, words):
    X, y, _ = cohort(300)
    with pytest.raises(UnspurError, match=words):
        compare(X, change(y), nuisance="site", **{"horizon": 1} | options)


def test_the_longest_horizon_that_an_error_offers_is_accepted():
    X, y, _ = cohort(1000, longest=(200, 300))
    y = y.assign(died=y["died"] & (y["years"] < 1), years=y["years"].rank())
    with pytest.raises(UnspurError, match="follow-up reaches it in only") as refusal:
        audit(y, expit(X["marker"]), nuisance=X["site"], horizon=999)
    longest = float(str(refusal.value).split("at most ")[1].split(",")[0])
    assert audit(y, expit(X["marker"]), nuisance=X["site"], horizon=longest).verdict
    with pytest.raises(UnspurError, match="follow-up reaches it in only"):
        audit(y, expit(X["marker"]), nuisance=X["site"], horizon=longest + 1)


def test_another_horizon_than_the_model_s_is_refused(model):
    X, y, _ = cohort(300)
    with pytest.raises(UnspurError, match="the model gives the risk by 1"):
        audit(y, model, X=X, nuisance=X["site"], horizon=2)
