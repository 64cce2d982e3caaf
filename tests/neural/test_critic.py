from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from unspur._data.task import task_with
from unspur._learners.base import WeightedRows
from unspur.neural import Critic
from unspur.neural._inputs import InputLayout, read_examples
from unspur.neural._learner import Targets
from unspur.neural._loop import Schedule
from unspur.neural._networks import Network
from unspur.neural._papers.critic import CriticPenalty
from unspur.neural._randomness import seeded

N = 8000


def penalty_for(critic, r, y, z, weights=None, strength=1, learning_rate=5e-3):
    """The critic of a network whose output is r itself."""
    examples = replace(read_examples(r[:, None], "auto"), origin=np.arange(len(r)))
    weights = np.ones(len(r)) if weights is None else weights
    targets = Targets(
        WeightedRows(examples, y, weights, task_with(2 if y.dtype.kind == "i" else None)), "cpu"
    )
    nuisance = read_examples(z[:, None] if z.ndim == 1 else z, "auto")
    with seeded(0):
        network = Network(nn.Identity(), (1,), 1)
        return CriticPenalty(
            critic,
            nuisance,
            InputLayout.fit(examples, False),
            Schedule(1, 256, learning_rate),
            network,
            targets,
            strength,
        )


def estimate(critic, r, y, z, weights=None):
    penalty = penalty_for(critic, r, y, z, weights, learning_rate=1e-2)
    penalty.before_step(1.0)
    # A lower rate takes the optimiser's own noise out of the estimate.
    penalty.optimiser.param_groups[0]["lr"], penalty.steps = 1e-3, 80
    penalty.before_step(1.0)
    targets = penalty.targets
    shares = targets.tensor(targets.rows.weights / targets.rows.weights.sum())
    return penalty(targets.tensor(r[:, None]), targets, slice(None), shares).item()


@pytest.mark.parametrize(("slope", "kind"), [(0.0, "logit"), (1.5, "logit"), (0.7, "normalized")])
def test_the_joint_estimate_is_the_information_of_a_gaussian_channel(slope, kind):
    rng = np.random.default_rng(0)
    y, z = rng.integers(2, size=N), rng.normal(size=N)
    r = 2 * y + slope * z + rng.normal(size=N)
    assert estimate(Critic(steps=150, estimate=kind), r, y, z) == pytest.approx(
        np.log1p(slope**2) / 2, abs=0.06
    )


@pytest.mark.parametrize(("of_label", "information"), [(1, -np.log(1 - 0.8**2) / 2), (0, 0)])
def test_the_conditional_estimate_follows_the_partial_correlation(of_label, information):
    """Without the label, r is one of eq. 6's bad optima: all nuisance, and no penalty."""
    rng = np.random.default_rng(0)
    y, z = rng.normal(size=(2, N))
    r = of_label * y + z + rng.normal(size=N) / 2
    assert estimate(Critic("conditional", steps=250), r, y, z) == pytest.approx(information, abs=0.1)


def test_the_estimate_is_taken_under_the_weights():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=N)
    z = np.where(rng.random(N) < 0.9, y, 1 - y)
    r, critic = y + rng.normal(size=N), Critic(steps=100)
    tie = np.log(2) + 0.9 * np.log(0.9) + 0.1 * np.log(0.1)
    assert estimate(critic, r, y, z.astype(float)) == pytest.approx(tie, abs=0.06)
    assert estimate(critic, r, y, z.astype(float), np.where(y == z, 1, 9.0)) == pytest.approx(0, abs=0.05)


@pytest.mark.parametrize("reinitialize", [True, False])
def test_a_reinitialised_critic_keeps_nothing_from_step_to_step(reinitialize):
    rng = np.random.default_rng(0)
    y, z = rng.integers(2, size=500), rng.normal(size=500)
    penalty = penalty_for(Critic(steps=2, reinitialize=reinitialize), z, y, z)
    penalty.before_step(0.0)
    before = [parameter.clone() for parameter in penalty.critic.parameters()]
    penalty.before_step(0.0)
    moved = [(now - then).abs().max() for now, then in zip(penalty.critic.parameters(), before, strict=True)]
    is_far = {bool(distance > 0.03) for distance, then in zip(moved, before, strict=True) if then.numel() > 1}
    assert is_far == {reinitialize}
    assert {int(state["step"]) for state in penalty.optimiser.state.values()} == {2 if reinitialize else 4}


def test_an_epoch_of_steps_and_annealing():
    rng = np.random.default_rng(0)
    y, z = rng.integers(2, size=600), rng.normal(size=600)
    penalty = penalty_for(Critic(anneal=0.5), z, y, z)
    assert [penalty.before_step(progress) for progress in (0.1, 0.5, 0.9)] == [0.2, 1, 1]
    assert {int(state["step"]) for state in penalty.optimiser.state.values()} == {3 * 3}


@pytest.mark.parametrize(("strength", "course"), [(100, [0.01, 1, 100, 100]), (0.5, [0.5] * 4)])
def test_a_high_strength_is_reached_by_degrees(strength, course):
    y = np.arange(600) % 2
    penalty = penalty_for(Critic(steps=1), y * 1.0, y, y * 1.0, strength=strength)
    assert [strength * penalty.before_step(at) for at in (0, 0.15, 0.3, 1)] == pytest.approx(course)


def test_the_absolute_estimate_is_never_negative():
    rng = np.random.default_rng(0)
    y, z = rng.integers(2, size=600), rng.normal(size=600)
    values = []
    for kind in ("logit", "absolute"):
        penalty = penalty_for(Critic(steps=100, estimate=kind), z, y, z)
        penalty.before_step(1.0)
        opposite = penalty.targets.tensor(-z[:, None])
        values.append(penalty(opposite, penalty.targets, slice(None), torch.full((600,), 1 / 600)).item())
    assert values[0] < 0 and values[1] == pytest.approx(-values[0])


def test_the_normalized_estimate_ignores_an_offset_in_the_critic():
    rng = np.random.default_rng(0)
    y, z = rng.integers(2, size=600), rng.normal(size=600)
    for kind, change in (("logit", 3), ("normalized", 0)):
        penalty, values = penalty_for(Critic(estimate=kind), z, y, z), []
        for _ in range(2):
            with seeded(0):
                outputs, shares = penalty.targets.tensor(z[:, None]), torch.full((600,), 1 / 600)
                values.append(penalty(outputs, penalty.targets, slice(None), shares).item())
            penalty.critic.joint[-1].bias.data += 3
        assert values[1] - values[0] == pytest.approx(change, abs=1e-4)


@pytest.mark.parametrize("kind", ["joint", "conditional"])
def test_the_estimate_ignores_the_scores_scale_and_offset(kind):
    rng = np.random.default_rng(0)
    y, z = rng.integers(2, size=600), rng.normal(size=600)
    penalty, values = penalty_for(Critic(kind, steps=50), y + z, y, z), []
    penalty.before_step(1.0)
    for scores in (y + z, (y + z) / 50 + 1):
        with seeded(0):
            outputs, shares = penalty.targets.tensor(scores[:, None]), torch.full((600,), 1 / 600)
            values.append(penalty(outputs, penalty.targets, slice(None), shares).item())
    assert abs(values[0]) > 0.01 and values[1] == pytest.approx(values[0], abs=1e-4)


def test_constant_scores_get_no_gradient():
    rng = np.random.default_rng(0)
    y, z = rng.integers(2, size=600), rng.normal(size=600)
    penalty, outputs = penalty_for(Critic(), z, y, z), torch.zeros(600, 1, requires_grad=True)
    penalty(outputs, penalty.targets, slice(None), torch.full((600,), 1 / 600)).backward()
    assert not outputs.grad.any()


def test_reading_each_distinct_nuisance_once_changes_nothing():
    rng = np.random.default_rng(0)
    y, z = rng.integers(2, size=600), rng.integers(3, size=600).astype(float)
    penalty = penalty_for(Critic(), z, y, z)
    assert len(penalty.nuisance) == 3
    every_row = torch.tensor((z[:, None] - z.mean()) / z.std()).float()
    assert torch.allclose(penalty._summary(torch.arange(600)), penalty.critic.summary(every_row), atol=0.02)
