"""What a GPU needs of a step, as far as a CPU can show it. The `meta` device holds no values to wait for."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.scale import step
from unspur._data.task import task_with
from unspur._learners.base import WeightedRows
from unspur.neural import Critic, NeuralNuRDClassifier, _device, _penalty, _ranks, nuisance_penalty
from unspur.neural._inputs import read_examples
from unspur.neural._learner import NetworkObjective, Trainer
from unspur.neural._loop import OptimiserSteps
from unspur.neural._papers.critic import CriticPenalty
from unspur.neural._randomness import seeded
from unspur.neural._ranks import Ranks

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
WAITS = (
    "_local_scalar_dense",
    "nonzero",
    "unique",
    "masked_select",
    "equal",
    "_linalg_check_errors",
    "eigh",
    "svd",
)


class NoWaiting(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, func.__name__
        first = args[0] if args and isinstance(args[0], torch.Tensor) else torch.empty(0)
        assert not (first.is_meta and any(word in name for word in WAITS)), name
        if name.startswith("index.") and first.is_meta:
            assert all(at is None or (at.is_meta and at.dtype != torch.bool) for at in args[1]), name
        if name.startswith("_to_copy") and kwargs.get("device", first.device) != first.device:
            assert kwargs.get("non_blocking") and not first.is_meta, name
        return func(*args, **kwargs)


def on_meta(*shape, dtype=torch.float32):
    return torch.empty(shape, dtype=dtype, device="meta")


@pytest.mark.parametrize(
    "waits",
    [
        lambda: on_meta(1).item(),
        lambda: on_meta(3).unique(),
        lambda: on_meta(3)[on_meta(3) > 0],
        lambda: on_meta(3)[np.array([0, 1])],
        lambda: torch.linalg.eigh(on_meta(3, 3)),
        lambda: torch.ones(3).to("meta"),
    ],
)
def test_the_watch_catches_waits(waits):
    with NoWaiting(), pytest.raises(AssertionError):
        waits()


@pytest.fixture
def steps_on_meta(monkeypatch):
    for name in ("Adam", "AdamW"):  # The fused kernels, which a GPU runs without a wait, know no meta device.
        monkeypatch.setattr(torch.optim, name, lambda parameters, *_, **__: torch.optim.SGD(parameters))

    def build(shape, n_classes, is_critic=False):
        rng = np.random.default_rng(0)
        examples = replace(read_examples(rng.random((40, *shape)), 1), origin=np.arange(40))
        rows, nuisance = (
            WeightedRows(examples, np.arange(40) % (n_classes or 9), np.ones(40), task_with(n_classes)),
            rng.random((40, 2)),
        )
        learner = Trainer(None, 1, 8, None, "meta", [], 0).learner(examples, strength=1.0)
        critic = partial(
            CriticPenalty, Critic(steps=2), read_examples(nuisance, 1), learner.layout, learner.schedule
        )
        penalty = critic if is_critic else partial(_penalty.CorrelationPenalty, nuisance)
        objective = NetworkObjective(replace(learner, new_penalty=penalty), rows, rows, 0)
        return objective, OptimiserSteps(
            objective.network, objective.batch_loss, rows.weights, learner.schedule, 0
        )

    return build


@pytest.mark.parametrize("case", [((1, 14, 14), 2), ((5,), 3), ((5,), None), ((5,), 2, True)], ids=str)
def test_a_step_never_waits(steps_on_meta, case):
    steps = steps_on_meta(*case)[1]
    with NoWaiting():
        steps.take(1)
    assert all(parameter.grad.is_meta for parameter in steps.parameters)


def test_a_ranks_step_never_waits(steps_on_meta, monkeypatch):
    objective, steps = steps_on_meta((1, 14, 14), 2)
    objective.shard, steps.is_sharded, sent = _ranks.Shard.of(8, Ranks(0, 2)), True, []
    monkeypatch.setattr(_ranks.dist, "all_reduce", lambda tensor, group=None: sent.append(tensor))
    monkeypatch.setattr(_ranks.dist, "get_rank", lambda: 0)
    monkeypatch.setattr(_ranks.dist, "get_world_size", lambda: 2)
    with NoWaiting():
        steps.take(1)
    assert len(sent) == 2 * 2 + 2  # two normalisations, there and back; the outputs; the gradients


@pytest.mark.parametrize("dtype", [torch.long, torch.float32])
def test_the_public_penalty_never_waits(dtype):
    scores = on_meta(32, 3).requires_grad_()
    with NoWaiting():
        nuisance_penalty(scores, on_meta(32, dtype=dtype), nuisance=on_meta(32, 2, dtype=dtype)).backward()
    assert scores.grad.shape == (32, 3)


def test_the_indicators_that_a_gpu_uses_give_the_same_penalty(monkeypatch):
    rng = np.random.default_rng(0)
    y, site = torch.tensor(rng.choice([-4, 0, 70], 200)), torch.tensor(rng.integers(5, size=(200, 2)))
    scores = (torch.tensor(rng.normal(size=(200, 2))) + site + y[:, None]).requires_grad_()
    counted = nuisance_penalty(scores, y, nuisance=site)
    monkeypatch.setattr(_penalty, "_indicators", _penalty._padded_indicators)
    padded = nuisance_penalty(scores, y, nuisance=site)
    assert padded.item() == pytest.approx(counted.item(), abs=1e-5) and counted > 0.5
    torch.testing.assert_close(
        *(torch.autograd.grad(each, scores) for each in (padded, counted)), atol=1e-6, rtol=0
    )


def test_the_public_penalty_ignores_the_callers_autocast():
    scores, y = torch.linspace(0, 1, 64).bfloat16(), torch.arange(64) % 2
    with torch.autocast("cpu", torch.bfloat16):
        inside = nuisance_penalty(scores, y, nuisance=torch.arange(64) // 16)
    assert inside.dtype == torch.float32
    assert inside == nuisance_penalty(scores, y, nuisance=torch.arange(64) // 16)


def test_the_body_trains_in_bfloat16_and_the_rest_stays_in_float32(monkeypatch):
    rng, seen, penalty = np.random.default_rng(0), set(), _penalty.squared_correlation
    y, site = rng.integers(2, size=(2, 200))
    images = rng.normal(size=(200, 6, 6)) + y[:, None, None]
    torch.manual_seed(0)
    network = nn.Sequential(nn.Flatten(), nn.Linear(36, 8))
    network.register_forward_hook(lambda body, _, output: seen.add((body.training, output.dtype)))
    monkeypatch.setattr(_device, "_is_faster_in_bfloat16", lambda device: True)
    monkeypatch.setattr(
        _penalty,
        "squared_correlation",
        lambda *given: (
            seen.add(("penalty", given[0].dtype, torch.is_autocast_enabled("cpu"))) or penalty(*given)
        ),
    )
    model = NeuralNuRDClassifier(network, epochs=5, learning_rate=0.01, device="cpu", random_state=0)
    assert np.mean(model.fit(images, y, nuisance=site).predict(images) == y) > 0.95
    assert seen == {(True, torch.bfloat16), (False, torch.float32), ("penalty", torch.float32, False)}


def test_the_benchmark_times_the_penalty_in_only_one_kind_of_step(monkeypatch):
    calls, penalty = [], _penalty.squared_correlation
    monkeypatch.setattr(_penalty, "squared_correlation", lambda *given: calls.append(1) or penalty(*given))
    monkeypatch.setattr(step, "STEPS", 2)
    times = step.step_times(0, 8, 4)
    assert len(calls) == step.WARM_UP + 2
    assert times["ratio"] == times["penalised"] / times["plain"]


def test_a_copy_to_apples_gpu_waits_for_its_array(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "to", lambda self, device, non_blocking: non_blocking)
    assert not _device.to_device(np.ones(3), "mps")
    assert _device.to_device(np.ones(3), "meta")


def test_seeding_leaves_an_idle_gpu_alone(monkeypatch):
    touched = []
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    for name in ("get_rng_state", "set_rng_state", "manual_seed_all"):
        monkeypatch.setattr(torch.cuda, name, lambda *_, name=name: touched.append(name))
    with seeded(3):
        drawn = torch.rand(2)
    assert not touched
    assert drawn.equal(torch.rand(2, generator=torch.Generator().manual_seed(3)))
