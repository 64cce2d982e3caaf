"""The work that a fit spares itself."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from unspur import NuRDClassifier
from unspur._data.encoder import FeatureEncoder
from unspur._learners.folds import make_folds, merged_folds
from unspur._learners.trees import TreeLearner
from unspur._nurd.predictor import Views
from unspur._progress import reporting_to

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")


@pytest.mark.slow
@pytest.mark.parametrize(("signal", "learner", "n_fits"), [("sum", "linear", 1), ("product", "trees", 5)])
def test_trees_are_dropped_after_a_fold_only_where_they_lose(signal, learner, n_fits, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 30 if signal == "sum" else 4))
    y = (X.sum(axis=1) if signal == "sum" else X[:, 0] * X[:, 1]) > 0
    fits, fit = [], TreeLearner.fit
    monkeypatch.setattr(TreeLearner, "fit", lambda *given: fits.append(1) or fit(*given))
    model = NuRDClassifier(strength=0, random_state=0).fit(X, y, nuisance=rng.integers(2, size=1500))
    assert (model.learner_, len(fits)) == (learner, n_fits)


def test_merged_folds_keep_groups_whole_and_leave_a_time_series_alone():
    groups = np.arange(100) // 4
    merged = merged_folds(make_folds(groups % 2, groups, 5, np.random.default_rng(0)), 2, 100)
    assert len(merged) == 2
    assert sorted(np.concatenate([held_out for _, held_out in merged])) == list(range(100))
    for train, held_out in merged:
        assert len(train) + len(held_out) == 100
        assert not set(groups[train]) & set(groups[held_out])
    in_time = list(TimeSeriesSplit(4).split(groups))
    assert merged_folds(in_time, 2, 100) is in_time


@pytest.mark.parametrize(("n_rows", "n_models"), [(12_000, 5 + 2), (1000, 10 + 10)])
def test_only_a_table_with_few_rows_gets_more_folds(n_rows, n_models, clinic, flipped_accuracy, monkeypatch):
    frame, y = clinic(n_rows)
    model = NuRDClassifier(
        DecisionTreeClassifier(min_samples_leaf=n_rows // 120), nuisance="site", random_state=0
    )
    model.fit(frame, y)
    assert flipped_accuracy(model) > 0.72
    assert model.audit_.to_dict()["data"]["rows"] == len(y)

    calls, predict = Counter(), DecisionTreeClassifier.predict_proba
    monkeypatch.setattr(
        DecisionTreeClassifier, "predict_proba", lambda *given: calls.update([0]) or predict(*given)
    )
    model.predict(frame[:10])
    assert calls[0] == n_models


def test_texts_are_read_with_progress_and_only_once_for_both_learners():
    rng = np.random.default_rng(0)
    words = np.array([f"word{number}" for number in range(60)])
    frame = pd.DataFrame(
        {
            "title": [" ".join(row) for row in rng.choice(words, (6000, 6))],
            "ward": rng.choice(["a", "b"], 6000),
            "note": [" ".join(row) for row in rng.choice(words[:9], (6000, 7))],
            "age": rng.normal(size=6000),
        }
    )
    heard = []
    with reporting_to(lambda *news: heard.append(news)):
        encoder = FeatureEncoder.fit(frame)
    assert ("Reading the texts", 1, 2) in heard

    views, expected = Views(frame, encoder), encoder.trees(frame)
    views["linear"]
    frame["title"] = frame["note"] = ""  # Reading them again would now give zeros.
    assert expected.nnz > 20 * 6000 and (views["trees"] != expected).nnz == 0


def test_a_small_table_leaves_the_users_estimator_its_rows_for_the_nuisance(clinic):
    frame, y = clinic(200, 0.6)
    model = NuRDClassifier(KNeighborsClassifier(100), nuisance="site", random_state=0).fit(frame, y)
    assert {len(blend.models[0].models) for blend in model.result_.fit.predictor.blends} == {5}
