import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, log_loss, r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from unspur import UnspurError, UnspurWarning
from unspur.datasets import make_colored_digits, swap_core
from unspur.metrics import (
    invariant_penalty,
    spurious_feature_score,
    worst_case_score,
    worst_case_scorer,
    worst_cell_score,
)


@given(st.integers(0, 10_000), st.integers(2, 3), st.integers(2, 3))
def test_the_worst_case_is_the_lowest_of_all_shifts(seed, n_classes, n_levels):
    rng = np.random.default_rng(seed)
    y, z, prediction = (rng.integers(n, size=300) for n in (n_classes, n_levels, n_classes))
    right = prediction == y
    moves = list(itertools.product(range(n_levels), repeat=n_classes))
    cells = np.array(
        [[right[(y == k) & (z == level)].mean() for k, level in enumerate(move)] for move in moves]
    )
    assert worst_case_score(y, prediction, nuisance=z) == pytest.approx(cells.mean(axis=1).min())
    assert worst_case_score(y, prediction, nuisance=z, metric="accuracy") == pytest.approx(
        (cells @ np.bincount(y)).min() / 300
    )
    assert worst_cell_score(y, prediction, nuisance=z) == pytest.approx(cells.min())


def test_without_a_shift_the_metrics_are_scikit_learns():
    rng = np.random.default_rng(0)
    y, p, same, weights = rng.random(500) < 0.2, rng.random(500), np.zeros(500), rng.random(500)
    assert worst_case_score(y, p, nuisance=same) == pytest.approx(balanced_accuracy_score(y, p > y.mean()))
    assert worst_case_score(y, p, nuisance=same, metric="neg_log_loss") == pytest.approx(-log_loss(y, p))
    assert worst_case_score(p, p + y, nuisance=same, sample_weight=weights) == pytest.approx(
        r2_score(p, p + y, sample_weight=weights)
    )


@pytest.mark.slow
@pytest.mark.parametrize("n_columns", [1, 40])
def test_a_numeric_shortcut_is_caught(n_columns):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=3000)
    z = (y[:, None] - 0.5) * 2 / np.sqrt(n_columns) + rng.normal(size=(3000, n_columns))
    assert worst_case_score(y, (z.sum(axis=1) > 0).astype(int), nuisance=z) < 0.05
    assert worst_case_score(y, y, nuisance=z) == 1


def test_columns_of_probabilities_go_by_their_classes():
    y, z = ["a", "b"] * 4, [0, 0, 1, 1] * 2
    backwards = pd.DataFrame({"b": [0.1, 0.9] * 4, "a": [0.9, 0.1] * 4})
    assert worst_case_score(y, backwards, nuisance=z) == 1
    assert worst_case_score(y, backwards.to_numpy(), nuisance=z, classes=["b", "a"]) == 1
    assert worst_case_score(y, backwards.to_numpy(), nuisance=z) == 0


@pytest.mark.parametrize(
    ("prediction", "options", "message"),
    [
        (["no", "yes"] * 2, {}, "Spell them alike"),
        ([0.2, np.nan, 0.3, 0.4], {}, "position 1"),
        ([-2.5, 1.5, 0.1, 3.0], {}, "not probabilities"),
        ([[0.2, 0.2]] * 4, {}, "add up to 0.4"),
        ([0, 1], {}, "4 labels"),
        ([0, 1, 0, 1], {"metric": "neg_log_loss"}, "needs probabilities"),
        ([0, 1, 0, 1], {"metric": "r2"}, "not one for classes"),
    ],
)
def test_bad_predictions_are_named(prediction, options, message):
    with pytest.raises(UnspurError, match=message):
        worst_case_score([0, 1, 0, 1], prediction, nuisance=[0, 0, 1, 1], **options)


def test_the_scorer_steers_any_search_away_from_the_shortcut():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2000)
    site = y ^ (rng.random(2000) < 0.1)
    frame = pd.DataFrame(
        {"marker": y + rng.normal(size=2000), "scanner": site + rng.normal(size=2000) / 9, "site": site}
    )
    choices = [make_column_transformer(("passthrough", [name])) for name in ("scanner", "marker")]
    pipeline = Pipeline([("pick", choices[0]), ("fit", LogisticRegression())])
    for scoring, best in (("accuracy", 0), (worst_case_scorer("site"), 1)):
        assert GridSearchCV(pipeline, {"pick": choices}, scoring=scoring).fit(frame, y).best_index_ == best


def test_empty_cells_are_never_silent():
    with pytest.warns(UnspurWarning, match="No row has label=0 with nuisance=b"):
        worst_case_score([0, 0, 1, 1], [0, 0, 1, 1], nuisance=list("aabb"))


def test_the_spurious_feature_score_tells_colour_from_shape():
    X, digit, _ = make_colored_digits(as_images=True, random_state=0)
    np.testing.assert_allclose(swap_core(X, X), X)
    np.testing.assert_allclose(
        swap_core(X[:9].reshape(9, -1), X[9:18].reshape(9, -1)).ravel(), swap_core(X[:9], X[9:18]).ravel()
    )
    assert spurious_feature_score(lambda rows: rows.max((1, 2)).argmax(1), X, swap_core, core=digit) == 1
    known = {ink.tobytes(): label for ink, label in zip(X.max(3), digit, strict=True)}

    def by_shape(rows):
        return [known[ink.tobytes()] for ink in rows.max(3)]

    assert spurious_feature_score(by_shape, X, swap_core, core=digit) == pytest.approx(0.1)
    with pytest.raises(UnspurError, match="one class for each"):
        spurious_feature_score(lambda rows: rows, X, swap_core)


def test_the_invariant_penalty_is_that_of_the_worst_split():
    y, logits = [0, 1, 2, 1, 0], np.random.default_rng(0).normal(size=(5, 3))
    worst = max(
        invariant_penalty(y, logits, environment=sides) for sides in itertools.product((0, 1), repeat=5)
    )
    assert invariant_penalty(y, logits) == pytest.approx(worst)
    assert invariant_penalty(y, np.exp(logits) / np.exp(logits).sum(1, keepdims=True)) == pytest.approx(worst)
    known = 2 * (3 * np.log(3) / 16) ** 2
    assert invariant_penalty([1, 1, 0, 0], [0.75, 0.75, 0.25, 0.75]) == pytest.approx(known)
