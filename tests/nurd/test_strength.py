"""The choice of strength, the limit on its price, and risks that match the training rows."""

import numpy as np
import pytest
from scipy.special import ndtr

from benchmarks.common.measures import bounded_worst_case
from benchmarks.common.random_problems import RandomProblem
from unspur import NuRDClassifier, NuRDRegressor, UnspurError, UnspurWarning, compare
from unspur._data.label import Label
from unspur._nurd.strength import SelectionRows
from unspur._shift.bins import Bins
from unspur._shift.catalogue import choose_metric
from unspur._shift.cells import Cells

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")


def linear(**settings):
    return NuRDClassifier("linear", random_state=0, **settings)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(24))
def test_on_a_random_problem_the_default_pays_only_for_a_gain_and_its_mean_risk_is_right(seed):
    problem = RandomProblem.draw(seed)
    train, new = problem.rows(problem.n_rows, 0), problem.rows(30_000, 1)
    figures = []
    for strength in ("auto", 0):
        model = linear(strength=strength).fit(train.X, train.y, nuisance=train.site, groups=train.patient)
        assert model.predict_proba(train.X)[:, 1].mean() == pytest.approx(train.y.mean(), rel=0.1)
        risks = model.predict_proba(new.X)[:, 1]
        # The training rows' own rate is an estimate, from as few as 50 positive patients.
        n_positives = train.y.sum() if train.patient is None else len(set(train.patient[train.y == 1]))
        assert risks.mean() == pytest.approx(new.y.mean(), rel=max(0.1, 2.5 / np.sqrt(n_positives)))
        right = (risks > model.class_prior_[1]) == new.y
        today = np.mean([right[new.y == label].mean() for label in (0, 1)])
        figures.append((today, bounded_worst_case(new.y, right, new.site, repeats=2)))
    change_today, gain = np.subtract(*figures)
    assert -change_today <= 0.01 + 2 * max(gain, 0)


def chosen(signals, leanings, metric="auto"):
    """Among scores that are normal in each cell, when the site equals the label in four rows of five."""
    rng = np.random.default_rng(0)
    y, noise = rng.integers(2, size=20_000), rng.normal(size=20_000)
    site = np.where(rng.random(20_000) < 0.8, y, 1 - y)
    label, bins, ones = Label(y, np.arange(2)), Bins(site, ("a", "b"), "levels"), np.ones(20_000)
    cells, scoring = Cells.of(label, bins, ones), choose_metric(metric, label)
    rows = SelectionRows(cells, 1.0 * site[:, None], ones, ones, scoring, np.full(2, 0.5))
    path = [
        (a * (2 * y - 1) + b * (2 * site - 1) + noise)[:, None]
        for a, b in zip(signals, leanings, strict=True)
    ]
    return rows.choose(path)


@pytest.mark.parametrize(
    ("signals", "leanings"),
    [([1, 1, 1], [1, 0.3, 0]), ([1.5, 1.4, 0.5], [0.6, 0.3, 0]), ([2, 1, 0.9], [0.3, 0.1, 0])],
)
def test_the_choice_has_the_highest_true_utility(signals, leanings):
    usual, rare = ndtr(np.add(signals, leanings)), ndtr(np.subtract(signals, leanings))
    assert chosen(signals, leanings) == (np.argmax(rare + (0.8 * usual + 0.2 * rare) / 2), True)


@pytest.mark.parametrize("metric", ["auto", "accuracy", "roc_auc", "neg_log_loss"])
def test_of_two_that_nearly_tie_the_milder_is_chosen(metric):
    assert chosen([1, 1, 1], [1, 0.005, 0], metric)[0] == 1


def test_where_nothing_beats_a_constant_today_decides():
    assert chosen([0.1, 0.1], [1, 0.3]) == (0, False)


@pytest.mark.slow
@pytest.mark.parametrize(("signal", "noise"), [(0.1, 1), (0.7, 3)], ids=["weak", "noisy"])
def test_little_is_paid_where_one_site_is_hard_for_every_class(signal, noise):
    def draw(n_rows, seed):
        rng = np.random.default_rng(seed)
        y = rng.integers(2, size=n_rows)
        site = np.where(rng.random(n_rows) < 0.4, y, rng.integers(4, size=n_rows))
        X, is_hard = rng.normal(size=(n_rows, 5)), (site == 2)[:, None]
        X[:, :2] = X[:, :2] * np.where(is_hard, noise, 1) + (2 * y[:, None] - 1) * np.where(
            is_hard, signal, 0.7
        )
        X[:, :3] += np.array([[0, -1, -0.7], [0.5, 1, 0.7], [0, 0, 0], [0, 0, 0]])[site]
        return X, y, site.astype(str)

    (new, truth, _), prices = draw(20_000, 99), []
    for X, y, site in (draw(3000, seed) for seed in range(4)):
        zero, auto = (linear(strength=each).fit(X, y, nuisance=site).predict(new) for each in (0, "auto"))
        prices.append(np.mean(zero == truth) - np.mean(auto == truth))
    assert np.mean(prices) < 0.03


@pytest.mark.slow
def test_a_limit_on_the_price_lowers_the_strength_and_then_leaves_the_plain_model(clinic):
    frame, y = clinic(3000, 0.8)
    frame["marker"] += 0.7 * (frame.site == "south")
    free = compare(frame, y, nuisance="site", estimator=linear(strength=100)).to_dict()["comparison"]
    prices = {
        each["strength"]: free["models"][0]["today"]["value"] - each["today"] for each in free["trade_off"]
    }
    unlimited = linear(nuisance="site").fit(frame, y).strength_
    assert prices[unlimited] > prices[0] > 0.01

    limited = linear(nuisance="site", max_price=prices[0] + 1e-6).fit(frame, y)
    assert (
        limited.method_ == "NuRD" and limited.strength_ < unlimited and prices[limited.strength_] <= prices[0]
    )
    with pytest.warns(UnspurWarning, match="So the plain model was taken"):
        model = linear(nuisance="site", max_price=0.005).fit(frame, y)
    assert (model.method, model.method_) == ("NuRD", "plain")
    plain = linear(nuisance="site", method="plain").fit(frame, y)
    np.testing.assert_array_equal(model.predict_proba(frame), plain.predict_proba(frame))
    assert compare(frame, y, nuisance="site", estimator="linear", max_price=0.005).recommended == "plain"


@pytest.mark.parametrize(
    ("max_price", "words"), [(-0.1, "0 or more"), ("low", "0 or more"), (2, "give 0.02")]
)
def test_a_price_that_makes_no_sense_is_refused(clinic, max_price, words):
    with pytest.raises(UnspurError, match=words):
        linear(nuisance="site", max_price=max_price).fit(*clinic(200))


@pytest.mark.slow
def test_the_mean_of_the_folds_does_not_overstate_a_rare_class():
    ratios = []
    for rng in map(np.random.default_rng, range(8)):
        y, X = rng.random(1000) < 0.05, rng.normal(size=(1000, 20))
        site = np.where(rng.random(1000) < 0.3, y, rng.integers(3, size=1000))
        X[:, :6] += 0.7 * y[:, None]
        X[:, 6] += site == 1
        ratios.append(linear().fit(X, y, nuisance=site).predict_proba(X)[:, 1].mean() / y.mean())
    assert ratios == pytest.approx([1] * 8, abs=0.12)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["plain", "reweighted", "NuRD"])
@pytest.mark.parametrize("n_classes", [None, 2, 3])
def test_predictions_match_the_rows_when_the_sick_have_more_of_them(method, n_classes):
    rng = np.random.default_rng(0)
    severity, own = rng.normal(size=(2, 600))
    patient = np.repeat(np.arange(600), np.exp(1.5 + 0.8 * severity).clip(1, 30).astype(int))
    X, site = severity[patient, None] + rng.normal(0, 1.5, (len(patient), 1)), patient % 2
    value = (severity + own)[patient]
    if n_classes is None:
        model = NuRDRegressor("linear", method=method, random_state=0).fit(
            X, value, nuisance=site, groups=patient
        )
        assert model.predict(X).mean() == pytest.approx(value.mean(), abs=0.05)
    else:
        y = np.digitize(value, [2.5, 1][: n_classes - 1])
        model = linear(method=method).fit(X, y, nuisance=site, groups=patient)
        assert model.predict_proba(X).mean(axis=0) == pytest.approx(np.bincount(y) / len(y), rel=0.05)
