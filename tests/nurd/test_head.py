import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression

from unspur import NuRDClassifier
from unspur._data.task import task_with
from unspur._nurd.head import head_rows
from unspur._nurd.head_solver import Problem, solve


def random_problem(n_classes, n_columns=4, n_rows=300):
    rng = np.random.default_rng(0)
    scores, shares = rng.normal(size=(n_rows, n_columns)), rng.dirichlet(np.ones(n_rows))
    width = n_classes if (n_classes or 0) > 2 else 1
    noisy = scores[:, : n_classes or 1] + rng.normal(size=(n_rows, n_classes or 1))
    target = noisy.argmax(axis=1) if n_classes else noisy[:, 0]
    bases = (np.eye(n_columns, width),)
    return Problem(
        scores,
        target,
        shares,
        task_with(n_classes),
        bases,
        np.full(n_columns, 0.05),
        rng.normal(size=(2, n_columns)),
    )


@pytest.mark.parametrize("n_classes", [None, 2, 3])
@pytest.mark.parametrize("strength", [0, 3])
def test_the_solvers_reach_the_optimum_of_the_stated_objective(n_classes, strength):
    problem = random_problem(n_classes)
    (basis,), width = problem.bases, problem.bases[0].shape[1]

    def unpack(flat):
        theta, free = flat[0] if width > 1 else 1, flat[1 + width :].reshape(basis.shape)
        return theta, free, theta * basis + free, flat[1 : 1 + width]

    def objective(flat):
        theta, free, coef, intercept = unpack(flat)
        out = problem.scores @ coef + intercept
        if n_classes is None:
            losses = (out[:, 0] - problem.target) ** 2 / 2
        else:
            logits = np.hstack([0 * out, out]) if n_classes == 2 else out
            losses = -log_softmax(logits, axis=1)[np.arange(len(out)), problem.target]
        penalty = strength * np.sum((problem.covariance @ coef) ** 2) / width
        return (
            problem.shares @ losses
            + 0.05 * np.sum(free**2) / 2
            + penalty
            + problem.pull * (theta - 1) ** 2 / 2
        )

    expected = unpack(minimize(objective, np.zeros(1 + width + basis.size), tol=1e-10).x)[2]
    assert solve(problem, strength, None).coef == pytest.approx(expected, abs=5e-3)


def test_a_rows_held_out_score_does_not_depend_on_its_own_label(clinic, monkeypatch):
    frame, y = clinic(600)
    fit = NuRDClassifier(LogisticRegression(), nuisance="site", strength=3, random_state=0).fit
    before = fit(frame, y).result_.fit.held_out.scores

    def with_one_label_flipped(*given):
        rows = head_rows(*given)
        rows.label.values[7] ^= 1
        return rows

    monkeypatch.setattr("unspur._nurd.pipeline.head_rows", with_one_label_flipped)
    after = fit(frame, y).result_.fit.held_out.scores
    assert after[7] == before[7]
    assert (after != before).mean() > 0.5


@pytest.mark.parametrize("method", ["NuRD", "reweighted"])
def test_a_site_where_nothing_can_be_seen_is_not_handed_to_its_usual_class(method):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=6000)
    is_clear = y == (rng.random(6000) < 0.9)  # The clear site has mostly the ill.
    X = np.column_stack([is_clear * (4 * y - 2) + 0.3 * rng.normal(size=6000), rng.normal(size=6000)])
    model = NuRDClassifier("linear", method=method, random_state=0).fit(X, y, nuisance=is_clear)
    assert model.predict_proba(X[~is_clear])[:, 1].mean() == pytest.approx(0.5, abs=0.04)
