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
from ._penalty import label_basis, squared_correlation

_RAMP = 0.5  # of training. At full strength from the start, some seeds collapse to a constant.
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
    directions: np.ndarray  # of the nuisance, whitened, for every row of the examples' source
    strength: float
    stages: Iterator[str]  # what to call each fold's training

    def fit(self, train_rows: Rows, held_out: Rows, seed: int) -> Candidates:
        n_classes = train_rows.n_classes
        with seeded(seed):
            n_outputs = n_classes if n_classes is not None and n_classes > 2 else 1
            network = Network(self.new_body(), self.layout.shape, n_outputs).to(self.device)
        unit = (
            (0.0, 1.0)
            if n_classes
            else (float(train_rows.target.mean()), float(train_rows.target.std()) or 1.0)
        )
        own, held = _Objective(self, train_rows, unit), _Objective(self, held_out, unit)
        even = torch.full((self.schedule.batch_size,), 1 / self.schedule.batch_size, device=self.device)

        def batch_loss(rows: np.ndarray, progress: float) -> Tensor:
            outputs = network(self.layout.batch(train_rows.features, rows, self.device))
            at = torch.from_numpy(rows).to(self.device, non_blocking=True)
            return own(outputs, at, even, self.strength * min(1, progress / _RAMP))

        def held_out_loss() -> float:
            outputs = self.tensor(run(network, self.layout, held_out.features, self.device))
            total = held_out.weights.sum()
            return (
                total
                * held(outputs, slice(None), self.tensor(held_out.weights / total), self.strength).item()
            )

        checkpoints = train(
            network, batch_loss, held_out_loss, train_rows.weights, self.schedule, seed, next(self.stages)
        )

        def model_at(index: int) -> NetworkModel:
            network.load_state_dict(checkpoints.states[index])
            readout = self._readout(network, train_rows, unit, seed)
            return NetworkModel(copy.deepcopy(network.body).cpu(), readout, self.layout, self.device)

        return Candidates(np.array(checkpoints.losses), model_at)

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.device)

    def _readout(self, network: Network, rows: Rows, unit: tuple[float, float], seed: int) -> LinearModel:
        """The network's own head, beside a ridge regression for what it still holds of the nuisance."""
        coef, intercept = (
            part.detach().double().cpu().numpy() for part in (network.head.weight.T, network.head.bias[None])
        )
        if coef.shape[1] > 1:
            coef, intercept = as_scores(coef), as_scores(intercept)
        coef, intercept = coef * unit[1], intercept[0] * unit[1] + unit[0]
        if not self.directions.shape[1]:
            return LinearModel(coef, intercept)
        most = min(_MOST_PROBE_ROWS, max(200, _MOST_PROBE_VALUES // len(coef)))
        rows = rows.take(at_most(np.arange(len(rows.target)), most, np.random.default_rng(seed)))
        embedded = run(network.body, self.layout, rows.features, self.device).astype(float)
        shares = rows.weights / rows.weights.sum()
        centre = shares @ embedded
        scaled, target = (embedded - centre) * np.sqrt(shares)[:, None], self.directions[rows.features.index]
        ridge = Ridge(np.square(scaled).sum() / effective_size(shares) + 1e-12, fit_intercept=False)
        slopes = ridge.fit(scaled, target * np.sqrt(shares)[:, None]).coef_.reshape(target.shape[1], -1).T
        return LinearModel(np.hstack([coef, slopes]), np.append(intercept, -centre @ slopes))


class _Objective:
    """The loss plus strength times the penalty, on some of the rows."""

    def __init__(self, learner: NetworkLearner, rows: Rows, unit: tuple[float, float]) -> None:
        self.n_classes = rows.n_classes
        self.white = learner.tensor(learner.directions[rows.features.index])
        self.target = learner.tensor((rows.target - unit[0]) / unit[1])
        self.basis = (
            label_basis(self.target)
            if rows.n_classes is None
            else learner.tensor(np.eye(rows.n_classes)[rows.target])
        )

    def __call__(self, outputs: Tensor, at: Tensor | slice, shares: Tensor, strength: float) -> Tensor:
        target = self.target[at]
        if self.n_classes is None:
            losses = (outputs[:, 0] - target).square() / 2
        elif self.n_classes == 2:
            losses = nn.functional.binary_cross_entropy_with_logits(outputs[:, 0], target, reduction="none")
        else:
            losses = nn.functional.cross_entropy(outputs, target.long(), reduction="none")
            outputs = outputs - outputs.mean(dim=1, keepdim=True)
        if not strength or not self.white.shape[1]:
            return shares @ losses
        return shares @ losses + strength * squared_correlation(
            outputs, self.white[at], self.basis[at], shares
        )
