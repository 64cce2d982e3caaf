import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.stats import ortho_group

from unspur._learners.lbfgs import minimise

SEEDS = st.integers(0, 2**32 - 1)


def bowl(n_unknowns, steepness, seed):
    """A quadratic whose curvatures span a factor of 100, and its lowest point."""
    rng = np.random.default_rng(seed)
    axes, bottom = ortho_group.rvs(n_unknowns, random_state=rng), rng.normal(size=n_unknowns)
    hessian = steepness * (axes * np.geomspace(1, 100, n_unknowns)) @ axes.T
    return lambda x: ((x - bottom) @ hessian @ (x - bottom) / 2, hessian @ (x - bottom)), bottom


@given(st.integers(2, 30), st.sampled_from([1e-4, 1.0, 1e6]), SEEDS)
def test_it_finds_the_bottom_of_a_bowl_of_any_steepness(n_unknowns, steepness, seed):
    objective, bottom = bowl(n_unknowns, steepness, seed)
    found = minimise(objective, np.zeros(n_unknowns), gtol=1e-6 * steepness)
    assert found == pytest.approx(bottom, abs=1e-5)


@given(SEEDS)
def test_it_agrees_with_scipy_from_far_away_where_the_loss_is_nearly_straight(seed):
    rng = np.random.default_rng(seed)
    signed, start = rng.normal(size=(60, 5)), rng.normal(0, 100, 5)

    def objective(x):
        losses = np.logaddexp(0, signed @ x)
        return losses.sum() + x @ x / 200, -signed.T @ np.expm1(-losses) + x / 100

    peer = minimize(objective, np.zeros(5), jac=True, method="L-BFGS-B", tol=1e-12)
    assert minimise(objective, start, gtol=1e-6) == pytest.approx(peer.x, abs=1e-4)


def test_a_small_gain_stops_it_sooner():
    objective, _ = bowl(30, 1.0, 0)
    rough, fine = (objective(minimise(objective, np.zeros(30), gtol=0, ftol=g))[0] for g in (1e-3, 1e-9))
    assert fine < 1e-7 < rough < 0.1


def test_it_steps_back_from_where_the_objective_has_no_value():
    def objective(x):
        return (50 * (x[0] - 1) ** 2 if x[0] < 2 else np.nan), 100 * (x - 1)

    assert minimise(objective, np.zeros(1), gtol=1e-8) == pytest.approx([1])
