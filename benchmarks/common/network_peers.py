"""The peers for networks. They share unspur's network, loop and settings, and differ in loss and selection."""

from collections.abc import Callable
from copy import deepcopy
from typing import NamedTuple

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import StandardScaler
from torch import Tensor
from torch.nn.functional import cross_entropy

from unspur.neural._inputs import InputLayout, read_examples
from unspur.neural._loop import Schedule, train
from unspur.neural._networks import Network, built_in_body
from unspur.neural._randomness import seeded

from .measures import equal_cell_weights
from .problems import Problem

Loss = Callable[[Tensor, Tensor, Tensor], Tensor]  # of logits, labels and cells

GROUP_DRO_STEP = 0.01
DFR_INVERSE_PENALTIES = (1, 0.7, 0.3, 0.1, 0.07, 0.03, 0.01)
DFR_SUBSAMPLES = 10
_CPU = torch.device("cpu")
_CHUNK = 512
# scikit-learn 1.8 changed how to ask for an L1 penalty.
_L1 = {"penalty": "l1"} if LogisticRegression().l1_ratio is None else {"l1_ratio": 1}


class Model(NamedTuple):
    network: Network
    layout: InputLayout

    def outputs(self, module: Callable[[Tensor], Tensor], X: np.ndarray) -> Tensor:
        examples = read_examples(X, "auto")
        chunks = np.split(np.arange(len(X)), range(_CHUNK, len(X), _CHUNK))
        was_training = self.network.training
        self.network.eval()
        with torch.no_grad():
            outputs = torch.cat([module(self.layout.batch(examples, index, _CPU)) for index in chunks])
        self.network.train(was_training)
        return outputs

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.outputs(self.network, X).argmax(dim=1).numpy()


def cells(problem: Problem) -> np.ndarray:
    return problem.y if problem.continuous_nuisance else 2 * problem.y + problem.z


def hold_out(
    cell: np.ndarray, groups: np.ndarray | None, seed: int, parts: int = 5
) -> tuple[np.ndarray, np.ndarray]:
    """The kept rows and the held-out ones: one of so many parts of each cell's groups."""
    groups = np.arange(len(cell)) if groups is None else groups
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    _, chosen = next(StratifiedKFold(parts, shuffle=True, random_state=seed).split(first, cell[first]))
    held = np.isin(group, chosen)
    return np.flatnonzero(~held), np.flatnonzero(held)


def plain(problem: Problem, seed: int) -> Model:
    return _train(problem, seed, mean_loss, mean_loss, balanced=False)


def reweighted(problem: Problem, seed: int) -> Model:
    def equal_cell_loss(logits: Tensor, y: Tensor, cell: Tensor) -> Tensor:
        return _cell_means(cross_entropy(logits, y, reduction="none"), cell).mean()

    return _train(problem, seed, mean_loss, equal_cell_loss, balanced=True)


def group_dro(problem: Problem, seed: int) -> Model:
    return _train(problem, seed, GroupDROLoss(), worst_cell_error, balanced=True)


class GroupDROLoss:
    """The cells' losses, mixed by weights that rise exponentially with each cell's losses so far."""

    def __init__(self, n_cells: int = 4, step: float = GROUP_DRO_STEP):
        self.log_weights, self.step = torch.zeros(n_cells), step

    def __call__(self, logits: Tensor, y: Tensor, cell: Tensor) -> Tensor:
        losses = _cell_means(cross_entropy(logits, y, reduction="none"), cell, len(self.log_weights))
        self.log_weights += self.step * losses.detach()
        return self.log_weights.softmax(dim=0) @ losses


def worst_cell_error(logits: Tensor, y: Tensor, cell: Tensor) -> Tensor:
    errors = _cell_means((logits.argmax(dim=1) != y).float(), cell)
    losses = _cell_means(cross_entropy(logits, y, reduction="none"), cell)
    # A rare cell's error takes few values, so the loss breaks the ties.
    return errors.max() + 1e-4 * losses.max()


def dfr(problem: Problem, seed: int, trained: Model) -> Model:
    """A copy of that seed's plain model, its last layer refitted on the rows that it held out."""
    _, held = hold_out(cells(problem), problem.groups, seed)
    features = trained.outputs(trained.network.embed, problem.X[held]).numpy().astype(float)
    groups = None if problem.groups is None else problem.groups[held]
    weight, bias = refit_last_layer(features, problem.y[held], cells(problem)[held], groups, seed)
    network = deepcopy(trained.network)
    network.head = torch.nn.Linear(len(weight), 2)
    with torch.no_grad():
        network.head.weight.copy_(torch.tensor(np.stack([np.zeros_like(weight), weight])))
        network.head.bias.copy_(torch.tensor([0, bias]))
    return Model(network, trained.layout)


def refit_last_layer(
    features: np.ndarray, y: np.ndarray, cell: np.ndarray, groups: np.ndarray | None, seed: int
) -> tuple[np.ndarray, float]:
    """The mean of L1 logistic regressions on subsamples with equal cells, as a weight and a bias."""
    rng, scaler = np.random.default_rng(seed), StandardScaler().fit(features)
    features = scaler.transform(features)

    def fit(rows: np.ndarray, C: float) -> tuple[np.ndarray, float]:
        by_cell = [rows[cell[rows] == k] for k in np.unique(cell[rows])]  # A half may lack a rare one.
        size, fits = min(map(len, by_cell)), []
        for _ in range(DFR_SUBSAMPLES):
            chosen = np.concatenate([rng.choice(members, size, replace=False) for members in by_cell])
            learner = LogisticRegression(C=C, solver="liblinear", random_state=seed, **_L1)
            fits.append(learner.fit(features[chosen], y[chosen]))
        return np.mean([f.coef_[0] for f in fits], axis=0), np.mean([f.intercept_[0] for f in fits])

    halves = hold_out(cell, groups, seed, parts=2)

    def worst_cell_accuracy(C: float) -> float:
        right = np.empty(len(y))
        for fitted_on, scored_on in (halves, halves[::-1]):
            weight, bias = fit(fitted_on, C)
            right[scored_on] = (features[scored_on] @ weight + bias > 0) == y[scored_on]
        return min(right[cell == k].mean() for k in np.unique(cell))

    weight, bias = fit(np.arange(len(y)), max(DFR_INVERSE_PENALTIES, key=worst_cell_accuracy))
    return weight / scaler.scale_, float(bias - weight @ (scaler.mean_ / scaler.scale_))


def mean_loss(logits: Tensor, y: Tensor, cell: Tensor) -> Tensor:
    return cross_entropy(logits, y)


def _cell_means(values: Tensor, cell: Tensor, n_cells: int = 4) -> Tensor:
    """A cell with no row has mean 0."""
    totals = values.new_zeros(n_cells).index_add(0, cell, values)
    return totals / torch.bincount(cell, minlength=n_cells).clamp(min=1)


def _train(problem: Problem, seed: int, loss: Loss, selection: Loss, *, balanced: bool) -> Model:
    kept, held = hold_out(cells(problem), problem.groups, seed)
    y, cell = torch.tensor(problem.y), torch.tensor(cells(problem))
    examples = read_examples(problem.X[kept], "auto")
    layout = InputLayout.fit(examples)
    with seeded(seed):
        network = Network(built_in_body(layout.shape), layout.shape, 2)
    model = Model(network, layout)

    def batch_loss(index: np.ndarray, progress: float) -> Tensor:
        return loss(network(layout.batch(examples, index, _CPU)), y[kept[index]], cell[kept[index]])

    def held_out_loss() -> float:
        return float(selection(model.outputs(network, problem.X[held]), y[held], cell[held]))

    weights = equal_cell_weights(problem.y[kept], problem.z[kept]) if balanced else np.ones(len(kept))
    schedule = Schedule.default(len(problem.y), layout.shape)
    train(network, batch_loss, held_out_loss, weights, schedule, seed).restore_best(network)
    return model
