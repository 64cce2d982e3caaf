"""Scoring by column gives LightGBM's own numbers."""

import lightgbm
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unspur import NuRDClassifier
from unspur._learners import tree_nodes
from unspur._learners.tree_nodes import raw_scores, read_trees

EDGES = [np.nan, 0.0, -0.0, 1e-36, -1e-36, 1e30, -1e30]


def table(rng, n_rows, has_gaps):
    X = np.column_stack([rng.normal(size=n_rows), rng.integers(-1, 2, n_rows), rng.integers(70, size=n_rows)])
    X[rng.random(X.shape) < 0.1 * has_gaps] = np.nan
    return X


@settings(max_examples=20, deadline=None)
@given(st.integers(0, 10**6), st.booleans(), st.sampled_from([1, 3]), st.sampled_from([2, 63]))
def test_the_scores_are_lightgbms(seed, has_gaps, width, n_leaves):
    rng = np.random.default_rng(seed)
    X = table(rng, 1500, has_gaps)
    filled = np.nan_to_num(X, nan=5)
    y = (filled[:, 0].round() + filled[:, 1] + filled[:, 2] % 3) % 3
    objective = {"objective": "multiclass", "num_class": 3} if width > 1 else {}
    options = {"verbosity": -1, "num_threads": 1, "num_leaves": n_leaves, "min_data_in_leaf": 2}
    options |= {"min_data_per_group": 2, "cat_smooth": 1}
    booster = lightgbm.train(options | objective, lightgbm.Dataset(X, y, categorical_feature=[2]), 6)

    new = table(rng, 500, has_gaps=True)
    new[:100, :2], new[100:120, 2] = rng.choice(EDGES, (100, 2)), 999
    splits = booster.trees_to_dataframe().query("split_feature == 'Column_0'")["threshold"]
    new[200 : 200 + len(splits[:300]), 0] = splits[:300]
    found = raw_scores(read_trees(booster.dump_model(), is_dense=True), new, width)
    np.testing.assert_array_equal(found, booster.predict(new, raw_score=True).reshape(-1, width))


def test_a_tree_that_never_splits_gives_its_one_value():
    booster = lightgbm.train({"verbosity": -1}, lightgbm.Dataset(np.arange(5.0)[:, None], np.arange(5.0)), 2)
    assert raw_scores(read_trees(booster.dump_model(), is_dense=True), np.zeros((3, 1)), 1) == pytest.approx(
        2
    )


def test_a_large_batch_gets_the_predictions_of_small_ones(clinic, monkeypatch):
    monkeypatch.setattr(tree_nodes, "_ROWS_A_BLOCK", 2500)
    model = NuRDClassifier("trees", nuisance="site", random_state=0).fit(*clinic(600))
    frame, _ = clinic(6000)
    in_parts = [model.predict_proba(frame[start : start + 2000]) for start in range(0, 6000, 2000)]
    np.testing.assert_allclose(model.predict_proba(frame), np.vstack(in_parts), rtol=1e-12)
