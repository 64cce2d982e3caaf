"""The tree operator alone, against LightGBM."""

import lightgbm
import numpy as np
import pytest

from unspur._learners.trees import TreeModel

onnxruntime = pytest.importorskip("onnxruntime")
pytest.importorskip("onnx")

from unspur._export.graph import Graph  # noqa: E402
from unspur._export.learners import Ensemble  # noqa: E402


def train(X, y, categories=(), **settings):
    data = lightgbm.Dataset(X, y, categorical_feature=list(categories))
    return lightgbm.train({"verbosity": -1, "min_data_per_group": 5, "num_threads": 1} | settings, data, 8)


def assert_routes_alike(booster, X):
    ensemble, graph = Ensemble(TreeModel(booster.model_to_string()), is_dense=True), Graph(["x"])
    scores = ensemble.add_to(graph, graph.input("x", float, X.shape[1:], ""))
    graph.output("y", scores, float, ensemble.offset.shape, "")
    (found,) = onnxruntime.InferenceSession(graph.serialised({})).run(None, {"x": X})
    expected = booster.predict(X, raw_score=True).reshape(len(X), -1)
    np.testing.assert_allclose(found + ensemble.offset, expected, atol=1e-6, rtol=0)


def test_values_at_and_next_to_every_threshold():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3))
    X[:, 0] = 1e9 + X[:, 0]  # one value, in single precision
    X[:, 1] = X[:, 1].round()  # so that trees split around 0
    X[::5, 2] = np.nan
    booster = train(X, X[:, 0] - 1e9 + (X[:, 1] == 0) + np.nan_to_num(X[:, 2], nan=9))
    splits = booster.trees_to_dataframe().dropna(subset="threshold")
    rows = []
    for name, threshold in set(zip(splits["split_feature"], splits["threshold"], strict=True)):
        for value in (threshold, np.nextafter(threshold, -np.inf), np.nextafter(threshold, np.inf), np.nan):
            rows.append(X[:20].copy())
            rows[-1][:, booster.feature_name().index(name)] = value
    assert splits["split_feature"].nunique() == 3 and splits["threshold"].abs().min() < 1e-30
    assert_routes_alike(booster, np.vstack(rows))


def test_large_sets_of_categories_with_three_classes():
    rng = np.random.default_rng(0)
    X = rng.integers(200, size=(5000, 2)).astype(float)
    y = (rng.integers(3, size=200)[X[:, 0].astype(int)] + (rng.random(200) < 0.2)[X[:, 1].astype(int)]) % 3
    booster = train(X, y, [0, 1], objective="multiclass", num_class=3, num_leaves=8)
    assert booster.trees_to_dataframe()["threshold"].str.count(r"\|\|").max() > 20
    X[:50, 0], X[50:100, 1] = np.nan, 200
    assert_routes_alike(booster, X)


def test_a_tree_of_one_leaf():
    X = np.arange(10.0)[:, None]
    booster = train(X, X[:, 0])
    assert booster.dump_model()["tree_info"][0]["num_leaves"] == 1
    assert_routes_alike(booster, X)
