"""The shortcuts that a fit takes on a long table, and what they must not change."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.naive_bayes import BernoulliNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from benchmarks.common.measures import flip_scores
from benchmarks.common.simulated import two_classes, with_sites, words
from unspur import NuRDClassifier, NuRDRegressor, compare, load
from unspur._data.encoder import FeatureEncoder
from unspur._data.label import read_label
from unspur._data.task import Classification
from unspur._learners.base import Candidates, WeightedRows
from unspur._learners.cross_fit import ConstantModel, cross_fit
from unspur._learners.sampling import thin_to
from unspur._nuisance import directions
from unspur._nuisance.encoding import read_nuisance
from unspur._nuisance.weights import randomize

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
ROWS = 200_000


@pytest.fixture(scope="module")
def long():
    return two_classes("straight", ROWS, 0.9, 0, columns=17)


def rows_seen(X, y, cv=None, strength="auto", **values):
    """The row numbers of each fit of the learner, and the model."""
    seen = []

    class Spy(DecisionTreeClassifier):
        def fit(self, X, y, sample_weight=None):
            seen.append(X[:, 0].astype(int))
            return super().fit(X[:500], y[:500], sample_weight[:500])

    numbered = np.column_stack([np.arange(len(y)), X[:, 6:8]])
    model = NuRDClassifier(Spy(max_depth=2), cv=cv, strength=strength, random_state=0)
    return seen, model.fit(numbered, y, **values)


def test_the_learner_sees_fewer_rows_than_in_one_plain_fit_and_none_that_is_audited(long):
    groups = np.arange(ROWS) // 4
    seen, model = rows_seen(long.X, long.y, nuisance=long.z, groups=groups)
    assert len(seen) == 2
    assert sum(map(len, seen)) < ROWS / 2
    audited = model.result_.fit.held_out.groups
    assert len(audited) == pytest.approx(ROWS / 5, rel=0.05)
    assert not np.isin(audited, groups[np.concatenate(seen)]).any()


@pytest.mark.slow
@pytest.mark.parametrize("reason", ["asked", "rare class", "large groups", None])
def test_folds_remain_only_where_one_hold_out_would_not_do(long, reason):
    y = long.y * (np.arange(ROWS) % 20 == 0) if reason == "rare class" else long.y
    groups = np.arange(ROWS) % 40 if reason == "large groups" else None
    cv = 2 if reason == "asked" else None
    _, model = rows_seen(long.X, y, cv, strength=0, nuisance=long.z, groups=groups)
    assert (len(model.result_.fit.held_out.groups) == ROWS) == (reason is not None)


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "group_size"), [(600, 200), (60, 1)])
def test_a_small_site_is_not_lost_to_the_audit(long, rows, group_size):
    site = np.where(np.arange(ROWS) < rows, 2, long.z)
    _, model = rows_seen(long.X, long.y, strength=0, nuisance=site, groups=np.arange(ROWS) // group_size)
    assert np.count_nonzero(model.result_.fit.held_out.bins.codes == 2) == rows


class SpyLearner:
    def fit(self, train, held_out, seed):
        self.train = train
        return Candidates.only(ConstantModel.of(train))


@pytest.mark.parametrize(
    ("association", "sampling", "kept"),
    [(0.9, "thin", 0.28), (0.9, "trim", 0.46), (0.6, "thin", 0.88), (0.6, "trim", 0.9)],
)
def test_the_share_of_rows_that_thinning_keeps(association, sampling, kept):
    y, spy = np.arange(ROWS) % 2, SpyLearner()
    weights = np.where(np.arange(ROWS) < association * ROWS, 1 / association, 1 / (1 - association))
    cross_fit(
        spy,
        WeightedRows(y[:, None], y, weights, Classification(2)),
        [(np.arange(1, ROWS), np.arange(1))],
        seed=0,
        sampling=sampling,
    )
    assert len(spy.train.target) / ROWS == pytest.approx(kept, abs=0.005)


def test_a_cap_on_the_rows_spares_a_rare_class_and_keeps_its_share():
    y, spy = (np.arange(ROWS) % 1001 == 0).astype(int), SpyLearner()
    fold = (np.arange(100, ROWS), np.arange(100))
    cross_fit(
        spy, WeightedRows(y[:, None], y, np.ones(ROWS), Classification(2)), [fold], seed=0, most_rows=20_000
    )
    assert len(spy.train.target) < 21_000
    assert spy.train.target.sum() == y[100:].sum()
    assert np.average(spy.train.target, weights=spy.train.weights) == pytest.approx(y.mean(), rel=0.05)


@pytest.mark.slow
def test_negative_values_stay_possible_when_only_training_rows_have_them(long):
    refund = np.arange(ROWS) < 200
    X, y = np.column_stack([refund, long.X[:, 0]]), np.where(refund, -5, 10 + long.X[:, 0].clip(-3))
    cv = [(np.arange(ROWS // 2), np.arange(ROWS // 2, ROWS))]
    assert (
        NuRDRegressor("linear", cv=cv, random_state=0).fit(X, y, nuisance=long.z).predict(X[:200]).max() < 0
    )


def test_a_pipeline_that_refuses_unseen_categories_still_learns_the_nuisance(long):
    rare = np.where(np.arange(ROWS) < 8000, np.arange(ROWS) // 8, -1)
    X = np.column_stack([rare, long.X[:, 6:8] > 0, long.X[:, 12] > 0])
    cv = [(np.flatnonzero(np.arange(ROWS) % 8), np.arange(0, ROWS, 8))]
    pipeline = make_pipeline(OneHotEncoder(), BernoulliNB())
    model = NuRDClassifier(pipeline, cv=cv, random_state=0).fit(X, long.y, nuisance=long.z)
    assert len(model.result_.fit.predictor.blends) == 2


@pytest.mark.slow
def test_one_hold_out_holds_as_well_as_folds_and_its_audit_is_true(long, tmp_path):
    test = two_classes("straight", ROWS, 0.5, 1, columns=17)
    one, five = (
        NuRDClassifier("linear", cv=cv, random_state=0).fit(long.X, long.y, nuisance=long.z)
        for cv in (None, 5)
    )
    worst = [flip_scores(test.y, model.predict(test.X), test.z)["worst_case"] for model in (one, five)]
    assert worst[0] > worst[1] - 0.005 > 0.68
    assert one.audit_.worst_case == pytest.approx(worst[0], abs=0.015)
    of_one, of_five = (" ".join(str(model.audit_).split()) for model in (one, five))  # wherever lines wrap
    assert f"held out of {ROWS:,}" in of_one and "held out of" not in of_five
    one.save(tmp_path / "model.unspur")
    assert load(tmp_path / "model.unspur").audit_.worst_case == one.audit_.worst_case


@pytest.mark.slow
def test_a_comparison_on_one_hold_out_finds_the_shortcut(long):
    assert compare(long.X, long.y, nuisance=long.z, estimator="linear").verdict == "switch"


def test_values_with_a_numeric_nuisance():
    def draw(tie, seed):
        y, noise, own, other = np.random.default_rng(seed).normal(size=(4, 120_000))
        z = tie * y + noise
        return np.column_stack([y + z + own, z + 0.1 * other]), y, z

    (X, y, z), (flipped, truth, _) = draw(0.5, 0), draw(-0.5, 1)
    model = NuRDRegressor("linear", random_state=0).fit(X, y, nuisance=z)
    assert model.result_.fit.held_out.of_rows == len(y)  # one hold-out
    assert np.mean(np.square(model.predict(flipped) - truth)) < 0.52  # 0.5 at best


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.slow
def test_neither_fit_nor_prediction_copies_a_long_table():
    X, y, z = two_classes("straight", ROWS, 0.9, 0, columns=100)
    model = NuRDClassifier("linear", random_state=0).fit(X[:1000], y[:1000], nuisance=z[:1000])
    assert peak_bytes(lambda: model.predict(X)) < X.nbytes / 4
    assert peak_bytes(lambda: FeatureEncoder.fit(X)) < X.nbytes * 1.1
    assert peak_bytes(lambda: model.result_.fit.predictor.encoder.trees(X)) < X.nbytes / 4
    assert peak_bytes(lambda: rows_seen(X, y, nuisance=z)) < X.nbytes / 4


def test_prediction_in_blocks_equals_prediction_of_single_rows(long):
    model = NuRDClassifier("linear", random_state=0).fit(long.X[:1000], long.y[:1000], nuisance=long.z[:1000])
    rows = np.arange(0, ROWS, 997)
    np.testing.assert_allclose(model.predict_proba(long.X)[rows], model.predict_proba(long.X[rows]))


def test_sparse_stays_sparse():
    X, y, z = words(2000, 0.9, 0, columns=15_000)
    model = NuRDClassifier(cv=2, random_state=0)
    assert peak_bytes(lambda: model.fit(X, y, nuisance=z).predict(X)) < np.prod(X.shape) * 8 / 10


def test_one_odd_cell_in_a_long_table_is_noticed():
    frame = pd.DataFrame(np.zeros((400_000, 4)), columns=list("abcd")).assign(d=np.arange(400_000))
    frame.loc[399_998, "a"], frame.loc[300_001, "b"] = 5000, np.nan
    encoder = FeatureEncoder.fit(frame)
    assert encoder.kinds == ("number", "number", "constant", "number")
    assert not encoder.is_plain
    assert encoder.scaler.high[0] >= 5000
    assert len(np.unique(encoder.linear(frame.iloc[[0, 399_998, 300_001]].assign(d=0)), axis=0)) == 3


def test_directions_from_cells_equal_those_from_rows(long, monkeypatch):
    label = read_label(long.y)
    nuisance = read_nuisance(with_sites(long, 0, levels=6), label)
    found = randomize(label, nuisance, np.arange(ROWS), np.ones(ROWS), 0)

    def products():
        residuals = directions.nuisance_directions(
            label, nuisance, found.association, found.weights
        ).residuals
        return residuals[:200] @ residuals[:200].T  # which no rotation changes

    from_cells = products()
    monkeypatch.setattr(directions, "MANY_ROWS", ROWS)
    np.testing.assert_allclose(from_cells, products(), atol=1e-4)


@settings(max_examples=20)
@given(st.sampled_from([30_000, 150_000]), st.floats(0.1, 0.9), st.floats(0, 2), st.integers(0, 1000))
def test_thinning_to_a_size_keeps_weighted_means(n_rows, share, spread, seed):
    rng = np.random.default_rng(seed)
    weights, most = rng.lognormal(0, spread, n_rows), int(share * n_rows)
    values = weights > 1
    kept, thinned = thin_to(most, weights, np.zeros(n_rows), rng)
    assert 0.6 * most < len(kept) < most + 4 * np.sqrt(most)
    assert thinned.sum() == pytest.approx(weights.sum(), rel=0.03)
    assert np.average(values[kept], weights=thinned) == pytest.approx(
        np.average(values, weights=weights), abs=0.02
    )
