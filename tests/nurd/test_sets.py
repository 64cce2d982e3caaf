"""Prediction sets and intervals."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.exceptions import NotFittedError

from unspur import NuRDClassifier, NuRDRegressor, UnspurError, UnspurWarning, compare, load
from unspur.datasets import make_gaussian_regression

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
SAVED = Path(__file__).parents[1] / "saved"


def fitted(frame, y, groups=None, sample_weight=None, **options):
    model = NuRDClassifier("linear", nuisance="site", random_state=0, **options)
    return model.fit(frame, y, groups=groups, sample_weight=sample_weight)


def covered(model, frame, y, coverage=0.9):
    return model.predict_set(frame, coverage)[np.arange(len(y)), y]


def worst_cell(model, frame, y, site):
    return pd.Series(covered(model, frame, y)).groupby([y, np.asarray(site)]).mean().min()


@pytest.fixture(scope="module")
def report(clinic):
    return compare(*clinic(4000), nuisance="site", estimator="linear")


@pytest.mark.parametrize("method", ["plain", "reweighted", "NuRD"])
def test_every_cell_is_covered_and_the_worst_only_just(report, clinic, method):
    frame, y = clinic(20_000, 0.5, seed=1)
    assert 0.86 < worst_cell(report.models[method], frame.drop(columns="site"), y, frame.site) < 0.93


def test_nurd_decides_more_rows_after_a_flip(report, clinic):
    frame, _ = clinic(5000, 0.1, seed=1)
    plain, nurd = (
        np.mean(report.models[each].predict_set(frame).sum(axis=1) == 1) for each in ("plain", "NuRD")
    )
    assert nurd > plain + 0.2


@settings(max_examples=12)
@given(seed=st.integers(0, 99), n_classes=st.integers(2, 4), coverage=st.sampled_from([0.5, 0.8, 0.9, 0.99]))
def test_the_sets_equal_a_plain_calculation(seed, n_classes, coverage):
    rng = np.random.default_rng(seed)
    y, site = rng.integers(n_classes, size=500), rng.integers(3, size=500)
    frame = pd.DataFrame({"marker": y + site + rng.normal(size=500), "site": np.array(list("abc"))[site]})
    model = fitted(frame, y, method="plain", class_prior="balanced")
    held_out = model.result_.fit.held_out
    own = held_out.label.task.predictions(held_out.scores.astype(float), None)[np.arange(500), y]

    def quantile(scores):
        rank = int(np.floor(round((1 - coverage) * (len(scores) + 1), 9)))
        return np.sort(scores)[rank - 1] if rank else 0

    least = [min(quantile(own[(y == k) & (site == z)]) for z in range(3)) for k in range(n_classes)]
    probabilities = model.predict_proba(frame)
    expected = probabilities >= least
    expected[np.arange(500), probabilities.argmax(axis=1)] |= ~expected.any(axis=1)
    np.testing.assert_array_equal(model.predict_set(frame, coverage), expected)


def test_intervals_hold_after_a_flip_and_are_nearly_as_narrow_as_possible():
    train, flipped = make_gaussian_regression(random_state=0), make_gaussian_regression(a=-1, random_state=1)
    model = NuRDRegressor("linear", random_state=0).fit(train.X, train.y, nuisance=train.nuisance)
    with pytest.warns(UnspurWarning, match="Few or no held-out rows have label="):
        lower, upper = model.predict_interval(flipped.X).T
    assert 0.89 < np.mean((lower <= flipped.y) & (flipped.y <= upper)) < 0.95
    # The best robust predictor's errors have a variance of 1/3. The worst of several small cells asks for more.
    assert 1 < np.mean(upper - lower) / (2 * 1.645 / np.sqrt(3)) < 1.25
    assert model.audit_.to_dict()["sets"][0]["width"] == pytest.approx(np.mean(upper - lower))
    assert "can fall short in cells" in " ".join(str(model.audit_).split())


def test_the_interval_is_for_the_noisier_site_and_stops_at_zero():
    rng = np.random.default_rng(0)
    x, site = rng.uniform(0, 100, size=(4000, 1)), rng.integers(2, size=4000)
    y = (x[:, 0] + rng.normal(size=4000) * (1 + 2 * site)).clip(0)
    model = NuRDRegressor("linear", method="plain", random_state=0).fit(x, y, nuisance=site)
    (at_zero, _), (lower, upper) = model.predict_interval([[0], [50]])
    assert at_zero == 0 and upper - lower == pytest.approx(2 * 1.645 * 3, rel=0.07)
    assert np.isinf(model.predict_interval([[50]], 0.9999)[0, 1])


def test_many_small_sites_are_covered_in_the_bounded_worst_case():
    rng = np.random.default_rng(0)
    offsets = np.linspace(-2, 2, 100)

    def rows(y, site):
        marker = 3 * y + offsets[site] + rng.normal(size=len(y))
        return pd.DataFrame({"marker": marker, "site": site.astype(str)})

    y, site = rng.integers(2, size=1500), rng.integers(100, size=1500)
    model = fitted(rows(y, site), y, method="plain")
    y = np.arange(4000) % 2
    worst = rows(y, rng.integers(20, size=4000) + 80 * (1 - y))
    assert 0.89 < covered(model, worst, y).mean() < 0.98
    assert "90% in the bounded worst case:" in " ".join(str(model.audit_).split())


def test_weights_say_which_rows_must_be_covered(clinic):
    frame, y = clinic(6000, 0.5)
    is_hard = np.arange(6000) % 5 == 0
    frame.loc[is_hard, "marker"] -= 0.7 * (2 * y[is_hard] - 1)
    weighted, unweighted = fitted(frame, y, sample_weight=np.where(is_hard, 100, 1)), fitted(frame, y)
    assert covered(weighted, frame, y)[is_hard].mean() > 0.89
    assert covered(unweighted, frame, y)[is_hard].mean() < 0.85


def test_near_copies_in_a_group_do_not_count_as_new_rows(clinic):
    frame, y = clinic(120, 0.5)
    person = np.repeat(np.arange(120), 10)
    frame = frame.iloc[person].assign(noise=np.random.default_rng(0).normal(size=1200))
    with pytest.warns(UnspurWarning, match="too few held-out rows .* every set holds 0"):
        assert fitted(frame, y[person], groups=person).predict_set(frame, 0.99).all()
    assert not fitted(frame, y[person]).predict_set(frame, 0.99).all()


def test_a_tiny_cell_puts_its_class_in_every_set(clinic):
    frame, y = clinic(600, 0.8)
    is_rare = (y == 1) & (frame.site == "north").to_numpy()
    kept = ~is_rare | (is_rare.cumsum() <= 8)
    model = fitted(frame[kept], y[kept])
    with pytest.warns(UnspurWarning, match="coverage of 0.9, so every set holds 1"):
        assert model.predict_set(frame).all(axis=0).tolist() == [False, True]
    assert not model.predict_set(frame, 8 / 9)[:, 1].all()


def test_a_small_third_site_is_pooled_and_named(clinic):
    frame, y = clinic(4000)
    frame.loc[:11, "site"] = "east"
    model, (later, truth) = fitted(frame, y, method="plain"), clinic(20_000, 0.5, seed=1)
    with pytest.warns(UnspurWarning, match="Few or no held-out rows have label=0 with site=east"):
        assert 0.86 < worst_cell(model, later, truth, later.site) < 0.93


def test_rows_at_unknown_sites_get_the_ordinary_models_sets_also_after_saving(clinic, tmp_path):
    frame, y = clinic(2000)
    known, ordinary = fitted(frame, y, method="plain", keep_nuisance=True), fitted(frame, y, method="plain")
    later = clinic(2000, 0.5, seed=1)[0]
    mixed = later.assign(site=later.site.where(later.index % 2 == 0, "new"))
    sets = known.predict_set(mixed)
    np.testing.assert_array_equal(sets[::2], known.predict_set(later)[::2])
    assert np.mean(sets[1::2] == ordinary.predict_set(later)[1::2]) > 0.99
    known.save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").predict_set(mixed), sets)


def test_the_report_says_how_many_rows_each_model_decides(report, clinic):
    frame, sizes = clinic(20_000, seed=1)[0], report.to_dict()["sets"]
    assert [each["model"] for each in sizes] == list(report.models)
    for each in sizes:
        model = report.models[each["model"]]
        assert each["decided"] == pytest.approx(np.mean(model.predict_set(frame).sum(axis=1) == 1), abs=0.03)
        assert model.audit_.to_dict()["sets"] == [each]
    line = ", ".join(f"{each['model']} {each['decided']:.0%}" for each in sizes)
    assert line in " ".join(str(report).split()) and line in report.to_html()


@pytest.mark.parametrize("coverage", [0, 1, 90, "0.9", None, np.nan])
def test_a_bad_coverage_is_refused(report, clinic, coverage):
    with pytest.raises(UnspurError, match="between 0 and 1"):
        report.models["NuRD"].predict_set(clinic(5)[0], coverage)


def test_a_model_without_held_out_scores_says_so(report, clinic):
    frame = clinic(500, 0.1, seed=1)[0]
    with pytest.raises(NotFittedError):
        NuRDClassifier().predict_set(frame)
    with pytest.raises(UnspurError, match="before adapt"):
        report.models["NuRD"].adapt(frame).predict_set(frame)
    old = load(SAVED / "plain-regressor-v1.unspur")
    with pytest.raises(UnspurError, match="needs a new fit"):
        old.predict_interval(pd.DataFrame({"age": [40]}))
    assert old.audit_.to_dict()["sets"] == []
