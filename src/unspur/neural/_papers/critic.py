"""The critic of "Predictive Modeling in the Presence of Nuisance-Induced Spurious Correlations".

It classifies real triples (y, r, z) against triples whose nuisance z is shuffled. Its optimal logit is the log
density ratio log p(y, r, z) / (p(y, r) p(z)), whose mean over real triples is the mutual information I([y, r]; z).
"""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
import torch
from sklearn.base import BaseEstimator
from torch import Tensor, nn
from torch.nn.utils.parametrize import register_parametrization

from ..._data.hashing import hash_rows
from ..._errors import UnspurError
from .._checkpoint import Stateful
from .._device import to_device
from .._inputs import Examples, InputLayout
from .._learner import Targets, centred
from .._loop import Schedule
from .._networks import Network, check_output, new_body
from .._randomness import WeightedSampler
from .._saved_settings import saved_as
from .networks import read_network

_WIDTH = 16
_SCALE_AND_OFFSET_GAIN = 20  # The scores' scale and offset learn this many times faster than other weights.
_WARM_UP_FRACTION = 0.3  # Over this part of training, a strength λ above 1 grows from 1 / λ to λ.
_N_SHUFFLES = 8  # An estimate pairs each row with this many shuffled nuisances.


@saved_as("critic")
class Critic(BaseEstimator):
    """Settings of the NuRD paper's critic, for the `critic` argument of the neural estimators.

    Before each step of the predictor, the critic is trained to tell rows with their own nuisance from rows with a
    shuffled one. Its mean logit on real rows then estimates the mutual information that is penalised.

    Parameters
    ----------
    penalty : "joint" or "conditional"
        With r the representation, "joint" is I([y, r]; z) of the paper's eq. 7. "conditional" is I(y; z | r) of its
        eq. 6, which has bad local optima.
    steps : "epoch" or int
        The number of the critic's steps before each step of the predictor.
    reinitialize : bool
        Reset the critic's weights before each step of the predictor, so that it cannot memorise the rows.
    anneal : float
        The fraction of training over which the strength rises linearly from 0. If it is 0, a strength λ above 1
        grows from 1 / λ to λ over the first 30% of training.
    estimate : "normalized", "logit" or "absolute"
        "logit" is the paper's formula: the mean logit on real rows. "normalized" subtracts the logarithm of the
        mean odds on shuffled rows, which gives the Donsker-Varadhan bound. That term is 0 for a perfect critic, and
        cancels most of an imperfect one's error. "absolute" is the absolute value of "logit", as in the authors'
        later code.
    network : torch.nn.Module or the name of a preset, optional
        The encoder of the nuisance. A linear layer reduces its output to one number.
    """

    def __init__(
        self,
        penalty: Literal["joint", "conditional"] = "joint",
        *,
        steps: int | Literal["epoch"] = "epoch",
        reinitialize: bool = False,
        anneal: float = 0.0,
        estimate: Literal["normalized", "logit", "absolute"] = "normalized",
        network: nn.Module | str | None = None,
    ) -> None:
        self.penalty = penalty
        self.steps = steps
        self.reinitialize = reinitialize
        self.anneal = anneal
        self.estimate = estimate
        self.network = network


def check_critic(critic: object) -> None:
    if critic is None:
        return
    if not isinstance(critic, Critic):
        raise UnspurError(f"critic is {critic!r}. Give None, or an instance of unspur.neural.Critic.")
    if critic.penalty not in ("joint", "conditional"):
        raise UnspurError(f"The critic's penalty is {critic.penalty!r}. Give 'joint' or 'conditional'.")
    if critic.estimate not in ("normalized", "logit", "absolute"):
        raise UnspurError(
            f"The critic's estimate is {critic.estimate!r}. Give 'normalized', 'logit' or 'absolute'."
        )
    if critic.steps != "epoch" and not (isinstance(critic.steps, Integral) and int(critic.steps) > 0):
        raise UnspurError(
            f"The critic's steps are {critic.steps!r}. Give 'epoch', or a whole number from 1 up."
        )
    if not (isinstance(critic.anneal, Real) and 0 <= float(critic.anneal) <= 1):
        raise UnspurError(f"anneal is {critic.anneal!r}. Give a share of training, from 0 to 1.")
    read_network(critic.network, "The critic's network")


class CriticNetwork(nn.Module):
    """The logit that (y, r, s(z)) is real, where `summary` is s and encodes the nuisance as one number.

    For eq. 6 a second head leaves y out, since I(y; z | r) = I([y, r]; z) − I(r; z).
    """

    def __init__(self, summary: nn.Module, n_labels: int, n_scores: int, is_conditional: bool) -> None:
        super().__init__()
        self.summary = summary
        self.joint = _perceptron(n_labels + n_scores + 1)
        self.marginal = _perceptron(n_scores + 1) if is_conditional else None

    def forward(self, label: Tensor, scores: Tensor, summary: Tensor) -> Tensor:
        """Log density ratios, a column for each head."""
        joint = self.joint(torch.cat([label, scores, summary], dim=1))
        if self.marginal is None:
            return joint
        return torch.cat([joint, self.marginal(torch.cat([scores, summary], dim=1))], dim=1)

    def loss(self, label: Tensor, scores: Tensor, summary: Tensor) -> Tensor:
        """The logistic loss of real against shuffled pairs. Rows are i.i.d., so a roll serves as a shuffle."""
        real, shuffled = self._real_and_shuffled(label, scores, summary, summary.roll(1, 0))
        return nn.functional.softplus(torch.cat([-real, shuffled])).mean()

    def information(
        self, label: Tensor, scores: Tensor, summary: Tensor, weights: Tensor, normalized: bool
    ) -> Tensor:
        # Held-out rows may be sorted, so they need a random permutation.
        permutations = [torch.randperm(len(weights), device=weights.device) for _ in range(_N_SHUFFLES)]
        partners = torch.cat(permutations)
        real, shuffled = self._real_and_shuffled(label, scores, summary, summary[partners])
        estimates = weights @ real
        if normalized:  # This gives the Donsker-Varadhan bound.
            pairs = weights.repeat(_N_SHUFFLES) * weights[partners]
            estimates = estimates - (shuffled + (pairs / pairs.sum()).log()[:, None]).logsumexp(dim=0)
        return estimates[0] if self.marginal is None else estimates[0] - estimates[1]

    def _real_and_shuffled(
        self, label: Tensor, scores: Tensor, summary: Tensor, others: Tensor
    ) -> tuple[Tensor, ...]:
        times = 1 + len(others) // len(summary)
        ratios = self(label.repeat(times, 1), scores.repeat(times, 1), torch.cat([summary, others]))
        return ratios.split([len(summary), len(others)])


class _FastScaleOrOffset(nn.Module):
    """Adds a fast-learning scale to the last layer's weights, or a fast-learning offset to its bias.

    The critic sees standardised scores, so only the likelihood has a gradient in these parameters.
    """

    def __init__(self, start: Tensor) -> None:
        super().__init__()
        self.change = nn.Parameter(start.new_zeros(start.shape if start.ndim == 1 else ()))

    def forward(self, values: Tensor) -> Tensor:
        return values + _SCALE_AND_OFFSET_GAIN * self.change * (1 if values.ndim == 1 else values)


class CriticPenalty:
    """Trains the critic before each step of one network. This is the inner loop of Algorithms 1 and 2."""

    can_be_sharded = False

    def __init__(
        self,
        settings: Critic,
        nuisance: Examples,
        layout: InputLayout,
        schedule: Schedule,
        network: Network,
        targets: Targets,
        strength: float = 1.0,
    ) -> None:
        self.strength = strength
        self.settings, self.layout, self.network, self.targets = settings, layout, network, targets
        for name in ("weight", "bias"):
            register_parametrization(
                network.head, name, _FastScaleOrOffset(getattr(network.head, name)), unsafe=True
            )
        self.batch_size = schedule.batch_size
        per_epoch = int(np.ceil(len(targets.values) / schedule.batch_size))
        self.steps = per_epoch if settings.steps == "epoch" else int(settings.steps)
        self.sampler = WeightedSampler(targets.rows.weights, int(torch.randint(2**31 - 1, ())))

        shape = nuisance.item_shape
        nuisance_layout = InputLayout.fit(nuisance, standardise=not isinstance(settings.network, nn.Module))
        inputs = nuisance_layout.batch(nuisance, np.arange(len(nuisance)), "cpu")
        body = read_network(settings.network)
        check_output(body, inputs[:2], "critic's network")
        self.critic = CriticNetwork(
            Network(new_body(body, shape), shape, 1),
            _label(targets, slice(None)).shape[1],
            network.head.out_features,
            settings.penalty == "conditional",
        ).to(targets.device)
        self.optimiser = torch.optim.Adam(self.critic.parameters(), schedule.learning_rate, fused=True)
        self.state: Sequence[Stateful] = (self.critic, self.optimiser, self.sampler)

        # A nuisance may have few distinct values, such as two colours. Each is then encoded once a step.
        _, first_rows, codes = np.unique(
            hash_rows(inputs.reshape(len(inputs), -1).numpy()), return_index=True, return_inverse=True
        )
        deduplicates = len(first_rows) < schedule.batch_size and _is_row_wise(self.critic)
        self.nuisance = (inputs[first_rows] if deduplicates else inputs).to(targets.device)
        self.codes = torch.as_tensor(codes, device=targets.device) if deduplicates else None

    def before_step(self, progress: float) -> float:
        if self.settings.reinitialize:
            self.reinitialize()
        sampled = self.sampler(self.steps * self.batch_size)
        batches = to_device(sampled, self.targets.device).split(self.batch_size)
        all_scores = self._scores(sampled).split(self.batch_size)
        self.critic.train()
        for rows, scores in zip(batches, all_scores, strict=True):
            self.optimiser.zero_grad()
            summary = self._summary(self.targets.origin[rows])
            self.critic.loss(_label(self.targets, rows), scores, summary).backward()
            self.optimiser.step()
        self.critic.eval()
        if self.settings.anneal:
            return min(1.0, progress / self.settings.anneal)
        # At full strength from the start, a network can get stuck with outputs that are independent of both z
        # and y.
        return max(self.strength, 1.0) ** (2 * min(progress / _WARM_UP_FRACTION - 1, 0.0))

    def __call__(self, outputs: Tensor, targets: Targets, rows: Tensor | slice, weights: Tensor) -> Tensor:
        with torch.no_grad():
            blocks = targets.origin[rows].split(self.batch_size)
            summary = torch.cat([self._summary(block) for block in blocks])
        kind = self.settings.estimate
        estimate = self.critic.information(
            _label(targets, rows), _standardised(outputs, weights), summary, weights, kind == "normalized"
        )
        return estimate.abs() if kind == "absolute" else estimate

    def reinitialize(self) -> None:
        for part in self.critic.modules():
            is_frozen = not any(parameter.requires_grad for parameter in part.parameters())
            if hasattr(part, "reset_parameters") and not is_frozen:
                part.reset_parameters()  # type: ignore[operator]
        self.optimiser.state.clear()

    def _summary(self, origin: Tensor) -> Tensor:
        if self.codes is None:
            return self.critic.summary(self.nuisance[origin])
        return self.critic.summary(self.nuisance)[self.codes[origin]]

    @torch.no_grad()
    def _scores(self, rows: np.ndarray) -> Tensor:
        """Score the drawn rows. The predictor is fixed while the critic trains, so repeats are scored once."""
        distinct, inverse = np.unique(rows, return_inverse=True)
        if not _is_row_wise(self.network.body):
            distinct, inverse = rows, np.arange(len(rows))
        examples: Any = self.targets.rows.features[distinct]
        # Use blocks of equal size, since batch normalisation would fail on a last block of one row.
        blocks = np.array_split(np.arange(len(distinct)), len(list(examples.blocks())))
        outputs = [
            self.network(self.layout.arguments(examples, block, self.targets.device)) for block in blocks
        ]
        drawn = torch.cat(outputs)[to_device(inverse, self.targets.device)]
        return _standardised(drawn, drawn.new_full((len(drawn),), 1 / len(drawn)))


def _standardised(outputs: Tensor, weights: Tensor) -> Tensor:
    """Standardise the scores, since mutual information does not depend on their scale or offset.

    Otherwise the critic's errors, multiplied by the strength, would dominate the likelihood's gradient in the
    scale and offset, and could even give the scores the wrong sign.
    """
    deviations = centred(outputs) - weights @ centred(outputs)
    variance = (weights @ deviations.square()).mean()
    # A network with constant outputs would get a huge gradient, which stalls Adam for many steps.
    return deviations * (variance > 1e-12) * variance.clamp(min=1e-12).rsqrt()


def _label(targets: Targets, rows: Tensor | slice) -> Tensor:
    return targets.basis[rows] if targets.rows.task.n_outputs > 1 else targets.values[rows, None]


def _perceptron(n_inputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(n_inputs, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, 1)
    )


def _is_row_wise(network: nn.Module) -> bool:
    """Whether each row's output is known to be deterministic, and independent of the rest of its batch."""
    known = (nn.Linear, nn.Conv2d, nn.ReLU, nn.SiLU, nn.Flatten, nn.Sequential, Network, CriticNetwork)
    return all(type(part) in known for part in network.modules())
