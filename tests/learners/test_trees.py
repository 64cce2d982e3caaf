"""Smoothed leaves: what they gain on a long table, and what they must not lose."""

import sys
from dataclasses import replace

import numpy as np
import pytest

from unspur import UnspurError
from unspur._data.task import Classification
from unspur._learners import trees
from unspur._learners.base import WeightedRows
from unspur._nurd.cross_fitter import tree_learner
from unspur._nurd.predictor import Views


def draw(n_rows, seed):
    """The log odds are a wave, and 3 higher in a segment of one row in a thousand."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 8))
    X[:, 1] = rng.random(n_rows) < 0.001
    truth = np.sin(2 * X[:, 0]) + 3 * X[:, 1]
    return WeightedRows(
        X, (truth + rng.logistic(size=n_rows) > 0).astype(int), np.ones(n_rows), Classification(2)
    ), truth


def default_learner(rows):
    return tree_learner(Views(rows.features), rows.task, is_rough=False)


@pytest.mark.slow
def test_smoothing_comes_closer_to_the_truth_and_keeps_most_of_a_small_segment():
    (train, _), (held_out, truth) = draw(200_000, 0), draw(25_000, 1)
    learner = default_learner(train)
    smoothed, rough = (
        one.fit(train, held_out, 0).best().scores(held_out.features)[:, 0] - truth
        for one in (learner, replace(learner, is_smoothed=False))
    )
    assert np.mean(smoothed**2) < 0.9 * np.mean(rough**2)
    assert abs(smoothed[held_out.features[:, 1] == 1].mean()) < 1.5


def test_a_short_table_is_not_smoothed():
    (train, _), (held_out, _) = draw(3000, 0), draw(500, 1)
    learner = default_learner(train)
    smoothed, rough = (
        one.fit(train, held_out, 0).best().scores(held_out.features)
        for one in (learner, replace(learner, is_smoothed=False))
    )
    np.testing.assert_array_equal(smoothed, rough)


@pytest.mark.parametrize(("platform", "threads"), [("linux", 4), ("darwin", 1)])
def test_trees_take_one_thread_beside_torch_on_macos(monkeypatch, platform, threads):
    monkeypatch.setitem(sys.modules, "torch", sys.modules.get("torch"))
    monkeypatch.setattr(sys, "platform", platform)
    monkeypatch.setattr(trees, "threads_for", lambda n_values: 4)
    assert trees._threads(np.broadcast_to(0, (10**6, 100))) == threads


def test_a_missing_openmp_is_named_with_its_remedy(monkeypatch):
    def fail(name):
        raise OSError("Library not loaded: @rpath/libomp.dylib")

    monkeypatch.setattr(trees, "import_module", fail)
    rows = draw(200, 0)[0]
    with pytest.raises(UnspurError, match="brew install libomp"):
        default_learner(rows).fit(rows, rows, 0)
