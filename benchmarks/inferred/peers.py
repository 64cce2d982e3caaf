"""Plain training, JTT and XRM with GroupDRO, on unspur's loop. None sees a nuisance or a shifted row."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from unspur import UnspurError
from unspur.neural._inputs import InputLayout, read_examples
from unspur.neural._loop import Schedule, train
from unspur.neural._networks import Network
from unspur.neural._randomness import seeded

from ..common.colored_mnist import mlp
from ..common.network_peers import GroupDROLoss, Loss, Model, hold_out, mean_loss


class _Rows:
    """A task's images as a network's input, with a tenth of each class held out."""

    def __init__(self, X: np.ndarray, y: np.ndarray, seed: int):
        examples = read_examples(X, "auto")
        self.layout, self.seed = InputLayout.fit(examples), seed
        self.inputs = self.layout.batch(examples, np.arange(len(y)), "cpu")
        self.y, self.n_classes = torch.tensor(y), int(y.max()) + 1
        self.kept, self.held = hold_out(y, None, seed, parts=10)

    def networks(self, width: int, count: int) -> list[Network]:
        shape = self.layout.shape
        with seeded(self.seed):
            return [Network(mlp(shape, width, self.seed + k), shape, self.n_classes) for k in range(count)]

    def wrong(self, network: Network) -> np.ndarray:
        with torch.no_grad():
            return (network(self.inputs).argmax(dim=1) != self.y).numpy()

    def fit(
        self,
        cell: np.ndarray,
        weights: np.ndarray,
        loss: Loss,
        selection: Loss,
        *,
        width: int,
        epochs: float,
        batch_size: int,
        learning_rate: float,
    ) -> Model:
        """Train on the kept rows, drawn by their weights, and keep the state that `selection` scores lowest."""
        [network], cells = self.networks(width, 1), torch.tensor(cell)

        def on(rows: np.ndarray, measure: Loss) -> Tensor:
            return measure(network(self.inputs[rows]), self.y[rows], cells[rows])

        train(
            network,
            lambda index, progress: on(self.kept[index], loss),
            lambda: float(on(self.held, selection)),
            weights,
            Schedule.default(len(self.kept), self.layout.shape, epochs, batch_size, learning_rate),
            self.seed,
        ).restore_best(network)
        return Model(network, self.layout)

    def fit_plain(self, **training: Any) -> Model:
        return self.fit(self.y.numpy(), np.ones(len(self.kept)), mean_loss, mean_loss, **training)


def plain(X: np.ndarray, y: np.ndarray, seed: int, **training: Any) -> Model:
    return _Rows(X, y, seed).fit_plain(**training)


def jtt(X: np.ndarray, y: np.ndarray, seed: int, *, first_epochs: float, **training: Any) -> Model:
    """Train briefly, then again with the first model's errors weighing as much as all other rows."""
    rows = _Rows(X, y, seed)
    wrong = rows.wrong(rows.fit_plain(**training | {"epochs": first_epochs}).network)
    return rows.fit(2 * y + wrong, equal_totals(wrong[rows.kept]), mean_loss, worst_cell_error, **training)


def xrm(
    X: np.ndarray,
    y: np.ndarray,
    seed: int,
    *,
    twin_steps: int,
    twin_batch_size: int,
    twin_rates: list[float],
    **training: Any,
) -> Model:
    """GroupDRO on class × environment, from the twins that flipped the most labels and lost no class."""
    rows = _Rows(X, y, seed)
    schedules = (
        Schedule(twin_steps, twin_batch_size, rate, n_validations=1, is_constant=True) for rate in twin_rates
    )
    runs = (_train_twins(rows, training["width"], schedule) for schedule in schedules)
    usable = [(twins, labels) for twins, labels in runs if len(labels.unique()) == rows.n_classes]
    if not usable:
        raise UnspurError("XRM's twins flipped a whole class away at every rate. Try lower rates.")
    twins, _ = max(usable, key=lambda run: int((run[1] != rows.y[rows.kept]).sum()))
    cell = 2 * y + (rows.wrong(twins[0]) | rows.wrong(twins[1]))
    loss = GroupDROLoss(2 * rows.n_classes)
    return rows.fit(cell, equal_totals(cell[rows.kept]), loss, worst_cell_error, **training)


def _train_twins(rows: _Rows, width: int, schedule: Schedule) -> tuple[list[Network], Tensor]:
    """The twins, and the labels that the kept rows end with."""
    twins, labels = rows.networks(width, 2), rows.y[rows.kept]
    is_firsts = torch.tensor(np.random.default_rng([rows.seed, 2]).random(len(labels)) < 0.5)

    def batch_loss(index: np.ndarray, progress: float) -> Tensor:
        inputs, mask, y = rows.inputs[rows.kept[index]], is_firsts[index, None], labels[index]
        first, second = (twin(inputs) for twin in twins)
        held_in, held_out = torch.where(mask, first, second), torch.where(mask, second, first)
        labels[index] = flip_labels(y, held_out.detach().softmax(dim=1), torch.rand(len(y)))
        return cross_entropy(held_in, y, weight=1 / torch.bincount(y, minlength=rows.n_classes).clamp(min=1))

    train(nn.ModuleList(twins), batch_loss, lambda: 0.0, np.ones(len(labels)), schedule, rows.seed)
    return twins, labels


def flip_labels(labels: Tensor, probabilities: Tensor, uniform: Tensor) -> Tensor:
    """XRM's rule: take the held-out twin's prediction with chance (p_max − 1/K) · K / (K − 1)."""
    n_classes, (confidence, prediction) = probabilities.shape[1], probabilities.max(dim=1)
    return torch.where(uniform < (confidence * n_classes - 1) / (n_classes - 1), prediction, labels)


def equal_totals(cell: np.ndarray) -> np.ndarray:
    """Weights that sum to 1 in each cell."""
    _, code, counts = np.unique(cell, return_inverse=True, return_counts=True)
    return 1 / counts[code]


def worst_cell_error(logits: Tensor, y: Tensor, cell: Tensor) -> Tensor:
    wrong = (logits.argmax(dim=1) != y).float()
    errors = torch.stack([wrong[cell == k].mean() for k in cell.unique()])
    # A rare cell's error takes few values, so the mean breaks the ties.
    return errors.max() + 1e-4 * errors.mean()
