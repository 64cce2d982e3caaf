"""A network as a learner for the cross-fitting routine: it gives the label's score and the nuisance's."""

import copy
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.linear_model import Ridge
from torch import Tensor, nn

from .._data.task import as_scores
from .._errors import UnspurError
from .._learners.base import Candidates, WeightedRows, effective_size
from .._learners.linear import LinearModel
from .._learners.sampling import at_most
from ._data import Examples, Layout
from ._device import mixed_precision, to_device
from ._loop import Schedule, train
from ._networks import Network
from ._randomness import seeded
from ._ranks import Ranks
from ._share import Share
from ._targets import Penalty, Targets, count_outputs

_MOST_PROBE_ROWS, _MOST_PROBE_VALUES = 5000, 30_000_000


@dataclass(frozen=True, eq=False)
class NetworkModel:
    """A trained body, and one linear map from its representation to the scores: the label's, then the nuisance's."""

    body: nn.Module
    readout: LinearModel
    layout: Layout
    device: str

    def scores(self, examples: Examples) -> np.ndarray:
        return run(self.body, self.layout, examples, self.device, self.readout.scores)


def run(
    module: nn.Module,
    layout: Layout,
    examples: Examples,
    device: str,
    then: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> np.ndarray:
    module.to(device)
    with torch.no_grad():
        outputs = (
            module(layout.batch(examples, rows, device)).reshape(len(rows), -1) for rows in examples.blocks()
        )
        return np.concatenate([then(output.float().cpu().numpy()) for output in outputs])


@dataclass(frozen=True)
class NetworkLearner:
    new_body: Callable[[], nn.Module]
    layout: Layout
    schedule: Schedule
    device: str
    new_penalty: Callable[[Network, Targets], Penalty] | None
    strength: float
    directions: np.ndarray | None  # of the nuisance, for each row of the fit, if they are to be read out too
    stages: Iterator[str]  # what to call each fold's training

    def fit(self, train_rows: WeightedRows, held_out: WeightedRows, seed: int) -> Candidates:
        objective = Objective(self, train_rows, held_out, seed)
        network, penalty = objective.network, objective.penalty
        checks = train(
            network,
            objective.batch_loss,
            objective.held_out_loss,
            train_rows.weights,
            self.schedule,
            seed,
            next(self.stages),
            keeps_all=True,
            is_split=objective.ranks.count > 1,
            also_saved=() if penalty is None else penalty.learned,
        )

        def model_at(index: int) -> NetworkModel:
            network.load_state_dict(checks.states[index])
            readout = self._readout(network, train_rows, objective.unit, seed)
            return NetworkModel(copy.deepcopy(network.body).cpu(), readout, self.layout, self.device)

        return Candidates(np.array(checks.losses), model_at)

    def _readout(
        self, network: Network, rows: WeightedRows, unit: tuple[float, float], seed: int
    ) -> LinearModel:
        """The network's own head, beside a ridge regression for what it still holds of the nuisance."""
        coef, intercept = (
            part.detach().double().cpu().numpy() for part in (network.head.weight.T, network.head.bias[None])
        )
        if coef.shape[1] > 1:
            coef, intercept = as_scores(coef), as_scores(intercept)
        coef, intercept = coef * unit[1], intercept[0] * unit[1] + unit[0]
        if self.directions is None:
            return LinearModel(coef, intercept)
        most = min(_MOST_PROBE_ROWS, max(200, _MOST_PROBE_VALUES // len(coef)))
        rows = rows.take(at_most(np.arange(len(rows.target)), most, np.random.default_rng(seed)))
        embedded = run(network.body, self.layout, rows.features, self.device).astype(float)
        shares = rows.weights / rows.weights.sum()
        centre = shares @ embedded
        scaled, target = (embedded - centre) * np.sqrt(shares)[:, None], self.directions[rows.features.origin]
        ridge = Ridge(np.square(scaled).sum() / effective_size(shares) + 1e-12, fit_intercept=False)
        slopes = ridge.fit(scaled, target * np.sqrt(shares)[:, None]).coef_.reshape(target.shape[1], -1).T
        return LinearModel(np.hstack([coef, slopes]), np.append(intercept, -centre @ slopes))


class Objective:
    """A new network, and its loss with the penalty: on a batch, and on the held-out rows."""

    def __init__(
        self, learner: NetworkLearner, train_rows: WeightedRows, held_out: WeightedRows, seed: int
    ) -> None:
        self.layout, self.device, self.strength = learner.layout, learner.device, learner.strength
        n_classes, target, batch_size = train_rows.n_classes, train_rows.target, learner.schedule.batch_size
        self.unit = (0.0, 1.0) if n_classes else (float(target.mean()), float(target.std()) or 1.0)
        self.own, self.held = (Targets(rows, self.unit, self.device) for rows in (train_rows, held_out))
        self.even = torch.full((batch_size,), 1 / batch_size, device=self.device)
        with seeded(seed):
            self.network = Network(learner.new_body(), self.layout.shape, count_outputs(n_classes))
            self.network.to(self.device)
            self.penalty = (
                learner.new_penalty(self.network, self.own) if learner.new_penalty and self.strength else None
            )
        self.ranks = Ranks.join() if self.penalty is None or self.penalty.can_be_split else Ranks()
        if batch_size < self.ranks.count:
            raise UnspurError(
                f"A batch of {batch_size} rows cannot be shared among {self.ranks.count} ranks. batch_size counts "
                "the rows of all ranks together, so raise it."
            )
        self.share = Share.of(batch_size, self.ranks)

    def batch_loss(self, rows: np.ndarray, progress: float) -> Tensor:
        ramp = 0.0 if self.penalty is None else self.penalty.before_step(progress)
        inputs = self.layout.batch(self.own.rows.features, rows[self.share.rows], self.device)
        # bfloat16 holds about a pixel's 8 bits, but would round a table's values.
        with self.share.as_whole(), mixed_precision(self.device) if inputs.ndim == 4 else nullcontext():
            embedded = self.network.embed(inputs)
        outputs = self.share.join(self.network.head(embedded.float()))
        return self._loss(outputs, self.own, to_device(rows, self.device), self.even, ramp * self.strength)

    def held_out_loss(self) -> float:
        held, n_rows = self.held, len(self.held.values)
        share = Share.of(n_rows, self.ranks if n_rows >= self.ranks.count else Ranks())
        examples = held.rows.features[np.arange(n_rows)[share.rows]]
        outputs = share.join(held.tensor(run(self.network, self.layout, examples, self.device)))
        total = held.rows.weights.sum()
        shares = held.tensor(held.rows.weights / total)
        return total * self._loss(outputs, held, slice(None), shares, self.strength).item()

    def _loss(
        self, outputs: Tensor, targets: Targets, at: Tensor | slice, shares: Tensor, strength: float
    ) -> Tensor:
        loss = shares @ targets.losses(outputs, at)
        return loss if self.penalty is None else loss + strength * self.penalty(outputs, targets, at, shares)
