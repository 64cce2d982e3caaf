"""Will it hold at the next site, or next year?"""

import numpy as np
import pandas as pd
import pytest

from unspur import NuRDRegressor, UnspurError, UnspurWarning, compare
from unspur._data.label import read_label
from unspur._questions.across.sites import Sites, forecast
from unspur._shift.catalogue import metric_for_task

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")


def hospitals(n_sites, seed=0, n_rows=200):
    rng = np.random.default_rng(seed)
    site = np.repeat(np.arange(n_sites), n_rows)
    y = (rng.random(len(site)) < np.linspace(0.2, 0.8, n_sites)[site]).astype(int)
    return pd.DataFrame({"marker": y + rng.normal(size=len(y)), "site": [f"s{k}" for k in site]}), y


def test_the_report_has_each_sites_score_a_forecast_and_the_plain_model_where_it_ties():
    X, y = hospitals(5)
    report = compare(X, y, across="site", estimator="linear", metric="roc_auc", cv=2)
    models = report.to_dict()["across"]["models"]
    assert [model["name"] for model in models] == ["plain", "reweighted", "NuRD"]
    for model in models:
        scores = [site["score"] for site in model["sites"]]
        assert len(scores) == 5 and model["mean"] == pytest.approx(np.mean(scores))
        assert model["forecast"]["low"] < 0.76 < model["forecast"]["high"]
    assert (report.recommended, report.verdict) == ("plain", "keep the plain model")
    assert list(report.models["plain"].feature_names_in_) == ["marker"]
    assert "next site" in repr(report) and "at a new site" in report.to_html()


def test_a_sites_score_is_that_of_a_model_fitted_without_it():
    X, y = hospitals(3)
    y = y + np.random.default_rng(0).normal(size=len(y))
    model = NuRDRegressor("linear", nuisance="site", cv=2, random_state=0)
    found = compare(X, y, estimator=model, across="site").to_dict()["across"]["models"][-1]
    new = X["site"] == "s1"
    errors = y[new] - model.fit(X[~new], y[~new]).predict(X[new])
    assert found["sites"][1]["score"] == pytest.approx(1 - np.mean(errors**2) / y.var())
    assert found["forecast"] is None


def test_a_model_that_wins_in_later_years_is_recommended():
    rng = np.random.default_rng(0)
    year, y = np.repeat([2020, 2021, 2022], [2000, 400, 400]), rng.integers(2, size=2800)
    z = y ^ (rng.random(2800) < np.where(year == 2020, 0.1, 0.9))
    X = pd.DataFrame(
        {"marker": y + rng.normal(size=2800), "scan": 3 * z + rng.normal(size=2800), "year": year}
    )
    report = compare(X, y, nuisance=z, across="year", estimator="linear", cv=2)
    across = report.to_dict()["across"]
    assert [site["name"] for site in across["models"][0]["sites"]] == ["2021", "2022"]
    assert report.verdict == "switch" and report.recommended == across["recommended"] != "plain"
    assert "year" not in report.models["NuRD"].feature_names_in_


@pytest.mark.parametrize("as_given", [lambda days: days, lambda days: days.dt.strftime("%Y-%m-%d")])
def test_periods_train_only_on_the_past(as_given):
    rng = np.random.default_rng(0)
    days = pd.Series(
        pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=3000), "D"), name="day"
    )
    sites = Sites.read(as_given(days), read_label(rng.integers(2, size=3000)))
    assert sites.names[-2:] == ["2022Q1", "2022Q2"]
    folds = sites.folds(np.arange(3000))
    assert len(folds) == 5 and all(days[train].max() < days[later].min() for train, later in folds)


def test_every_site_is_held_out_once_with_its_groups():
    X, y = hospitals(20, n_rows=100)
    site = X["site"].mask(np.arange(2000) < 10, "tiny")
    sites, groups = Sites.read(site, read_label(y)), np.arange(2000) % 1900
    folds = sites.folds(groups)
    assert sorted(np.concatenate([held_out for _, held_out in folds])) == list(range(2000))
    for train, held_out in folds:
        assert not set(site[train]) & set(site[held_out]) and not set(groups[train]) & set(groups[held_out])


@pytest.mark.slow
def test_patients_who_visit_every_site_are_new_where_they_are_scored():
    rng = np.random.default_rng(0)
    own, ill, patient = rng.normal(size=(120, 60)), rng.random(120) < 0.5, np.tile(np.arange(120), 3)
    X, site = own[patient] + 0.2 * rng.normal(size=(360, 60)), np.repeat(list("ABC"), 120)
    report = compare(X, ill[patient], across=site, groups=patient, estimator="linear", metric="roc_auc", cv=2)
    assert all(model["mean"] < 0.62 for model in report.to_dict()["across"]["models"])


@pytest.mark.slow
def test_small_sites_count_by_their_size_and_a_site_of_equal_labels_does_not_swamp_the_mean():
    rng = np.random.default_rng(0)
    site = np.repeat(["large", "other", "equal", *range(10)], [150, 150, 60, *[8] * 10])
    age = np.where(site == "equal", 40, rng.normal(40, 10, 440))
    X = pd.DataFrame({"marker": age + rng.normal(0, 5, 440)})
    report = compare(X, age, across=site, estimator="linear", cv=2)
    plain = report.to_dict()["across"]["models"][0]
    scores = [each["score"] for each in [*plain["sites"], plain["pooled"]] if each["score"] is not None]
    assert (len(scores), plain["pooled"]["rows"]) == (4, 80)
    assert scores == pytest.approx([0.78] * 4, abs=0.12) and plain["mean"] == pytest.approx(
        np.average(scores, weights=[1, 1, 1, 80 / 30])
    )
    assert "10 small, pooled" in repr(report) and "10 small, pooled" in report.to_html()


@pytest.mark.slow
def test_small_sites_are_scored_within_each_so_that_telling_them_apart_earns_nothing():
    rng = np.random.default_rng(0)
    site, effect = np.repeat(np.arange(60), 20), rng.normal(size=60)
    y, X = rng.logistic(effect[site]) > 0, effect[site, None] + rng.normal(0, 0.3, (1200, 1))
    report = compare(X, y, across=[f"H{each}" for each in site], estimator="linear", metric="roc_auc", cv=2)
    assert report.to_frame().today["plain"] > 0.65
    assert report.to_dict()["across"]["models"][0]["mean"] == pytest.approx(0.5, abs=0.05)


def test_a_column_given_as_values_is_no_feature():
    X, y = hospitals(3)
    report = compare(X, y, across=X["site"].to_numpy(), estimator="linear", cv=2)
    assert list(report.models["plain"].feature_kinds_) == ["marker"]


@pytest.mark.slow
def test_the_forecast_covers_one_more_draw_nine_times_in_ten():
    metric, draws = metric_for_task("r2", "regression"), np.random.default_rng(0).normal(0.5, 0.05, (1500, 6))
    ends = pd.DataFrame([forecast(scores[:5], metric) for scores in draws])
    assert np.mean((ends["low"] < draws[:, 5]) & (draws[:, 5] < ends["high"])) == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize(
    ("across", "words"),
    [
        (np.arange(600), "a score takes 30 rows"),
        (np.zeros(600), "two sites"),
        ("place", "not in the data"),
        (np.zeros(5), "shape"),
    ],
)
def test_refusals(across, words):
    with pytest.raises(UnspurError, match=words):
        compare(*hospitals(3), nuisance="site", across=across)


def test_a_position_is_not_moved_by_the_column_that_across_takes_out():
    X, y = hospitals(3)
    X = X.assign(ward=np.arange(600) % 2, age=np.arange(600) % 7)
    with pytest.raises(UnspurError, match="all by name"):
        compare(X, y, nuisance=2, across=["site"], estimator="linear", cv=2)


@pytest.mark.parametrize(
    ("name", "values", "unit"),
    [
        ("when", [2019, 2020, 2021], "period"),
        ("when", ["0000-00-00", "2020-01-01", "2020-01-02", "2020-01-03"], "period"),
        ("code", pd.Categorical([2019, 2020, 2021]), "site"),
        ("when", pd.Categorical(pd.date_range("2020", periods=3)), "period"),
        ("when", ["2020-01", "2020-02", "2020-03"], "period"),
        ("when", ["2019Q4", "2020Q1", "2020Q2"], "period"),
        ("when", [201912, 202001, 202002], "period"),
        ("when", [20191231, 20200101, 20200102], "period"),
        ("code", ["2001", "2002", "2003"], "site"),
        ("code", ["2015-16", "2016-17", "2017-18"], "site"),
    ],
)
def test_periods_are_told_from_sites(name, values, unit):
    column = pd.Series(values, name=name).repeat(100).mask(np.arange(100 * len(values)) == 0)
    sites = Sites.read(column, read_label(np.arange(len(column)) % 2))
    assert (sites.unit, sites.is_scored.sum()) == (unit, 3 if unit == "site" else 2)


@pytest.mark.parametrize(
    ("name", "values", "unit", "warning"),
    [
        ("hospital", [2001, 2002, 2003], "period", "If they are codes of sites"),
        ("year", ["2019", "2020", "2021"], "site", "also train on later rows"),
    ],
)
def test_a_name_that_contradicts_the_values_only_warns(name, values, unit, warning):
    with pytest.warns(UnspurWarning, match=warning):
        sites = Sites.read(pd.Series(values, name=name).repeat(100), read_label(np.arange(300) % 2))
    assert sites.unit == unit


def test_a_time_without_an_order_is_pointed_out():
    X, y = hospitals(2)
    with pytest.warns(UnspurWarning, match="also train on later rows"):
        compare(X.rename(columns={"site": "month"}), y, across="month", estimator="linear", cv=2)
