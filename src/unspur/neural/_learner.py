"""A network as a learner for the cross-fitting routine: it gives the label's score and the nuisance's."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.linear_model import Ridge
from torch import Tensor, nn

from .._learners.base import Candidates, Rows, as_scores, effective_size
from .._learners.linear import LinearModel
from .._learners.sampling import at_most
from ._data import Examples, Layout
from ._loop import Schedule, seeded, train
from ._networks import Network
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

    def fit(self, train_rows: Rows, held_out: Rows, seed: int) -> Candidates:
        n_classes = train_rows.n_classes
        unit = (
            (0.0, 1.0)
            if n_classes
            else (float(train_rows.target.mean()), float(train_rows.target.std()) or 1.0)
        )
        own, held = (Targets(rows, unit, self.device) for rows in (train_rows, held_out))
        with seeded(seed):
            network = Network(self.new_body(), self.layout.shape, count_outputs(n_classes)).to(self.device)
            penalty = self.new_penalty(network, own) if self.new_penalty and self.strength else None
        even = torch.full((self.schedule.batch_size,), 1 / self.schedule.batch_size, device=self.device)

        def objective(
            outputs: Tensor, targets: Targets, at: Tensor | slice, shares: Tensor, strength: float
        ) -> Tensor:
            loss = shares @ targets.losses(outputs, at)
            return loss if penalty is None else loss + strength * penalty(outputs, targets, at, shares)

        def batch_loss(rows: np.ndarray, progress: float) -> Tensor:
            share = 0.0 if penalty is None else penalty.before_step(progress)
            outputs = network(self.layout.batch(train_rows.features, rows, self.device))
            at = torch.from_numpy(rows).to(self.device, non_blocking=True)
            return objective(outputs, own, at, even, share * self.strength)

        def held_out_loss() -> float:
            outputs = held.tensor(run(network, self.layout, held_out.features, self.device))
            total = held_out.weights.sum()
            shares = held.tensor(held_out.weights / total)
            return total * objective(outputs, held, slice(None), shares, self.strength).item()

        checkpoints = train(
            network,
            batch_loss,
            held_out_loss,
            train_rows.weights,
            self.schedule,
            seed,
            next(self.stages),
            keeps_all=True,
        )

        def model_at(index: int) -> NetworkModel:
            network.load_state_dict(checkpoints.states[index])
            readout = self._readout(network, train_rows, unit, seed)
            return NetworkModel(copy.deepcopy(network.body).cpu(), readout, self.layout, self.device)

        return Candidates(np.array(checkpoints.losses), model_at)

    def _readout(self, network: Network, rows: Rows, unit: tuple[float, float], seed: int) -> LinearModel:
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
