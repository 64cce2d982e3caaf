"""A fit on data as it comes: rare classes, large groups, dates, gaps, and ties that are mild."""

import warnings

import numpy as np
import pandas as pd
import pytest

from unspur import NuRDClassifier, NuRDRegressor, UnspurWarning

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
FEATURES = ["marker", "scanner", "noise"]


def linear(**settings):
    return NuRDClassifier("linear", random_state=0, **settings)


def notices(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call()
    return " ".join(str(each.message) for each in caught)


@pytest.mark.slow
@pytest.mark.parametrize("prior", [None, "balanced"])
@pytest.mark.parametrize(("n_rows", "is_one_group"), [(1, False), (3, False), (60, True)])
def test_a_stray_class_leaves_the_others_as_good(clinic, flipped_accuracy, n_rows, is_one_group, prior):
    frame, y = clinic(1000)
    groups = np.arange(1000).clip(n_rows - 1) if is_one_group else None
    without = flipped_accuracy(linear(class_prior=prior).fit(frame[FEATURES], y, nuisance=frame.site))
    y[:n_rows] = 2
    with pytest.warns(UnspurWarning, match="Too few (rows|groups) have label=2"):
        model = linear(class_prior=prior).fit(frame[FEATURES], y, nuisance=frame.site, groups=groups)
    assert flipped_accuracy(model) > without - 0.03


@pytest.mark.slow
@pytest.mark.parametrize("n_sites", [2, 36])
def test_a_good_feature_that_follows_the_site_is_kept(n_sites):
    def draw(n_rows, seed):
        rng = np.random.default_rng(seed)
        site = rng.integers(n_sites, size=n_rows)
        age = rng.normal(0.5 * site / (n_sites - 1))
        return np.c_[age, rng.normal(size=n_rows)], rng.logistic(age) > 0.3, site.astype(str)

    (X, y, site), (new, truth, where) = draw(5000, 0), draw(40_000, 1)
    auto, zero = (linear(strength=each).fit(X, y, nuisance=site) for each in ("auto", 0))
    assert auto.score(new, truth) > zero.score(new, truth) - 0.01
    assert auto.score(new, truth, nuisance=where) > zero.score(new, truth, nuisance=where) - 0.01


@pytest.mark.parametrize("seed", range(3))
def test_a_few_huge_groups_do_not_steer_the_fit(clinic, flipped_accuracy, seed):
    patients, y = clinic(500, 0.8, seed)
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(500), [1500, 1200, 900, *rng.integers(1, 5, size=497)])
    X = patients[FEATURES].iloc[groups] + rng.normal(size=(len(groups), 3)) / 5
    model = linear(class_prior="balanced").fit(X, y[groups], nuisance=patients.site[groups], groups=groups)
    assert flipped_accuracy(model) > 0.7
    assert 200 < model.effective_sample_size_ < 500
    assert model.audit_.to_dict()["data"]["effective_sample_size"] < 500


@pytest.mark.parametrize("cycle", ["month", "weekday"])
def test_a_shortcut_in_a_cycle_of_a_date_is_removed_and_audited(clinic, flipped_accuracy, cycle):
    frame, y = clinic(2500)
    days = pd.date_range("2012", periods=3000)
    is_south = days.month < 7 if cycle == "month" else days.day_of_week < 3
    rng = np.random.default_rng(0)
    day = np.where(frame.site == "south", rng.choice(days[is_south], 2500), rng.choice(days[~is_south], 2500))
    model = linear(nuisance="day").fit(frame[FEATURES].assign(day=day), y)
    assert flipped_accuracy(model) > 0.72
    assert model.nuisance_kinds_ == {"day": "number"}
    assert model.audit_.to_frame().bounded_worst_case.item() < 0.78


@pytest.mark.parametrize("is_numeric", [False, True])
def test_a_nuisance_that_most_rows_lack_is_noticed_and_still_removed(clinic, flipped_accuracy, is_numeric):
    frame, y = clinic(8000)
    rng = np.random.default_rng(0)
    site = (frame.site == "south") + rng.normal(size=8000) / 100 if is_numeric else frame.site
    with pytest.warns(UnspurWarning, match="missing in 85% of the rows"):
        model = linear().fit(frame[FEATURES], y, nuisance=site.mask(np.arange(8000) % 20 > 2))
    assert flipped_accuracy(model) > 0.71


def test_rows_without_the_nuisance_still_teach_the_label():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=16_000)
    site = np.where(rng.random(16_000) < 0.8, y, 1 - y)
    X = np.c_[0.14 * y[:, None] + rng.normal(size=(16_000, 150)), 3 * site + rng.normal(size=16_000)]
    known = np.where(np.arange(6000) < 600, site[:6000], np.nan)
    every, few = (
        linear().fit(X[:6000], y[:6000], nuisance=known),
        linear().fit(X[:600], y[:600], nuisance=site[:600]),
    )
    scores = [model.score(X[6000:], y[6000:], nuisance=site[6000:]) for model in (every, few)]
    assert scores[0] > scores[1] + 0.01


def test_only_a_tie_is_blamed_for_too_few_rows():
    X = np.random.default_rng(0).normal(size=(120, 2))
    y, site = np.divmod(np.arange(120) % 9, 3)
    assert "Too few rows go against" not in notices(lambda: linear().fit(X[:63], y[:63], nuisance=site[:63]))
    tied = np.where(np.arange(120) < 9, site, y)
    assert "Too few rows go against" in notices(lambda: linear().fit(X, y, nuisance=tied))


def test_a_series_in_another_order_is_warned_of(clinic):
    frame, y = clinic(300)
    X, y, shuffled = frame[FEATURES], pd.Series(y), frame.site.sample(frac=1, random_state=0)
    assert "nuisance has the index of X" in notices(lambda: linear().fit(X, y, nuisance=shuffled))
    assert "y has the index of X" in notices(
        lambda: NuRDRegressor("linear").fit(X, y[::-1], nuisance=frame.site)
    )
    assert "index" not in notices(lambda: linear().fit(X[::-1], y[::-1], nuisance=frame.site[::-1]))
