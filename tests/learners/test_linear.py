import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import approx_fprime
from sklearn.linear_model import LogisticRegression, Ridge

from unspur._data.task import Classification, Regression, log_probabilities, task_with
from unspur._learners import linear
from unspur._learners.base import WeightedRows, effective_size
from unspur._learners.linear import LinearLearner

FORMS = [np.asarray, sparse.csr_matrix]


def visits(n_rows, n_classes=None):
    """One-hot columns as real tables have them: eight drugs that few take, and a code with a long tail."""
    rng = np.random.default_rng(0)
    tail = 1 / np.arange(1, 161)
    blocks = [np.eye(2)[(rng.random(n_rows) < 0.05).astype(int)] for _ in range(8)]
    blocks += [np.eye(160)[rng.choice(160, n_rows, p=tail / tail.sum())], rng.normal(3, 1, (n_rows, 2))]
    X = np.hstack(blocks)
    scores = (X - X.mean(axis=0)) @ rng.normal(0, 0.5, (X.shape[1], n_classes or 1))
    scores += rng.gumbel(size=scores.shape)
    return X, scores.argmax(axis=1) if n_classes else scores[:, 0], rng.exponential(size=n_rows)


def as_the_learner_scales(X, weights, capacity):
    return weights * effective_size(weights) / weights.sum(), capacity / np.square(X).sum(axis=1).mean()


@pytest.mark.parametrize("form", FORMS)
def test_the_ridge_path_agrees_with_scikit_learn(form):
    X, y, weights = visits(600)
    rows = WeightedRows(form(X), y, weights, Regression())
    ours = LinearLearner((4.0,)).fit(rows, rows, 0).model_at(0)
    scaled, capacity = as_the_learner_scales(X, weights, 4.0)
    peer = Ridge(alpha=1 / capacity).fit(X, y, sample_weight=scaled)
    assert ours.scores(X)[:, 0] == pytest.approx(peer.predict(X), abs=5e-3)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("n_columns", [20, 178])
def test_the_logistic_path_agrees_with_scikit_learn(form, n_classes, n_columns):
    X, y, weights = visits(2000, n_classes)
    X, capacities = X[:, -n_columns:], (0.15, 4.0, 20.0)
    rows = WeightedRows(form(X), y, weights, task_with(n_classes))
    path = LinearLearner(capacities).fit(rows, rows, 0)
    for step, capacity in enumerate(capacities):
        scaled, capacity = as_the_learner_scales(X, weights, capacity)
        peer = LogisticRegression(C=capacity, solver="newton-cg", tol=1e-9).fit(X, y, sample_weight=scaled)
        ours = np.exp(log_probabilities(path.model_at(step).scores(X)))
        assert ours == pytest.approx(peer.predict_proba(X), abs=0.01)


@pytest.mark.parametrize("seen", [(1, 3), (0, 1, 3)])
def test_many_unknowns_keep_their_classes_when_some_are_absent(seen):
    X, y, weights = visits(600, len(seen))
    whole, gapped = (
        WeightedRows(X, y, weights, task_with(len(seen))),
        WeightedRows(X, np.array(seen)[y], weights, Classification(4)),
    )
    expected, found = (
        np.exp(log_probabilities(LinearLearner((4.0,)).fit(rows, rows, 0).best().scores(X)))
        for rows in (whole, gapped)
    )
    assert found[:, seen] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("weight", [0, 1e-18])
def test_a_class_of_next_to_no_weight_gets_next_to_no_probability(n_classes, weight):
    X, y, _ = visits(600, n_classes)
    rows = WeightedRows(X, y, np.where(y == 0, weight, 1.0), task_with(n_classes))
    assert log_probabilities(LinearLearner().fit(rows, rows, 0).best().scores(X))[:, 0].max() < np.log(1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_columns_of_unlike_spread_take_few_passes(form, monkeypatch):
    X, y, _ = visits(5000, 3)
    X[:, -1] = 30 * X[:, -1] + 1000
    passes, loss = [], linear.softmax_loss
    monkeypatch.setattr(linear, "softmax_loss", lambda *given: passes.append(1) or loss(*given))
    path = linear.logistic_path(form(X), y, np.ones(5000), np.array([1.0, 1.0]))
    coef, intercept = next(path)
    assert 0 < (first := len(passes)) < 20
    best = LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(X, y)
    assert np.exp(log_probabilities(X @ coef + intercept)) == pytest.approx(best.predict_proba(X), abs=0.01)
    next(path)
    assert len(passes) == first + 1  # It starts from the last fit.


@given(st.integers(2, 5), st.integers(1, 6), st.sampled_from([1.0, 1000.0]), st.integers(0, 2**32 - 1))
def test_the_loss_and_its_gradient_agree_with_brute_force(n_classes, n_rows, size, seed):
    rng = np.random.default_rng(seed)
    logits = rng.normal(0, size, (n_rows, 1 if n_classes == 2 else n_classes))
    target, weights, before = rng.integers(n_classes, size=n_rows), rng.random(n_rows), logits.copy()

    def expected(flat):
        return weights @ task_with(n_classes).losses(flat.reshape(logits.shape), target)

    loss, gradient = linear.softmax_loss(logits, target, weights)
    assert (logits == before).all()
    assert loss == pytest.approx(expected(logits))
    assert gradient.ravel() == pytest.approx(approx_fprime(logits.ravel(), expected, 1e-5), abs=1e-4)
