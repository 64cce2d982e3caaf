import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from unspur import NuRDClassifier, NuRDRegressor
from unspur._nurd import diagnostics


def suspicions(model, X, y, **values):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(X, y, **values)
    return [str(warning.message) for warning in caught if "nearly perfect" in str(warning.message)]


def test_the_parts_of_a_sum_are_named(clinic):
    frame, _ = clinic(400)
    frame.index = np.zeros(400, dtype=int)
    model = NuRDRegressor("linear", nuisance="site", random_state=0)
    [message] = suspicions(model, frame, 3 * frame["noise"] + frame["marker"])
    assert "rests mainly on 'noise', 'marker'." in message


@pytest.mark.parametrize("learner", ["linear", "trees"])
def test_a_category_that_gives_away_a_rare_class_is_named(clinic, learner):
    frame, y = clinic(3000, association=0.6, positive=0.04)
    frame["billed"] = pd.Categorical(np.array(["no", "yes"])[y])
    [message] = suspicions(NuRDClassifier(learner, nuisance="site", random_state=0), frame, y)
    assert "rests mainly on 'billed'" in message


def test_three_classes_in_an_array():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=300)
    X = np.column_stack([rng.normal(size=300), y == 1, y == 2])
    [message] = suspicions(NuRDClassifier("linear", random_state=0), X, y, nuisance=rng.integers(2, size=300))
    assert ["column 0" in message, "column 1" in message, "column 2" in message] == [False, True, True]


def test_a_column_of_lists_that_only_the_users_pipeline_reads_is_named():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=300)
    frame = pd.DataFrame({"pair": [[float(each), rng.random()] for each in y], "noise": rng.normal(size=300)})
    unpack = FunctionTransformer(lambda rows: np.column_stack([rows["pair"].tolist(), rows["noise"]]))
    model = NuRDClassifier(make_pipeline(unpack, LogisticRegression()), random_state=0)
    [message] = suspicions(model, frame, y, nuisance=rng.integers(2, size=300))
    assert "rests mainly on 'pair'" in message


def test_an_ordinary_model_is_not_even_probed(clinic, monkeypatch):
    monkeypatch.delattr(diagnostics, "main_features")
    assert suspicions(NuRDClassifier("linear", nuisance="site", random_state=0), *clinic(400)) == []


def test_tiny_data_proves_nothing(clinic):
    frame, y = clinic(60, association=0.5)
    model = NuRDClassifier("linear", nuisance="site", random_state=0)
    assert suspicions(model, frame.assign(copy=y), y) == []
    assert (model.predict(frame.assign(copy=y)) == y).all()


@pytest.mark.slow
@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sparse.csr_matrix])
def test_a_wide_table_takes_few_predictions(form):
    rng = np.random.default_rng(0)
    weights = np.zeros(2000)
    weights[[1234, 7, 1999]] = 3, 2, 1
    calls = []

    def predict(rows):
        calls.append(rows.shape)
        return np.asarray(rows @ weights)

    assert diagnostics.main_features(predict, form(rng.normal(size=(100, 2000))), rng) == [1234, 7, 1999]
    assert len(calls) < 100


def test_a_model_that_spreads_its_weight_is_said_to():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 30))
    model = NuRDRegressor("linear", random_state=0)
    [message] = suspicions(model, X, X.sum(axis=1), nuisance=rng.integers(2, size=400))
    assert "rests on many features" in message
