"""The peers, on unspur's loop, body and schedule. Each holds out a fifth of the rows, by person where there is one."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from unspur.neural import PretrainedEncoder
from unspur.neural._inputs import InputLayout, read_examples
from unspur.neural._loop import Schedule, train
from unspur.neural._networks import Network
from unspur.neural._pretrained.fine_tuning import to_fine_tune
from unspur.neural._randomness import seeded

from ..common.network_peers import GroupDROLoss, Loss, Model, hold_out, mean_loss, refit_last_layer
from ..inferred.peers import equal_totals, flip_labels, worst_cell_error

_CHECKS_TO_CHOOSE, _TWIN_STEPS, _TWIN_RATES = 2, 200, (1e-4, 1e-3, 1e-2)


class Peers:
    """Without an `encoder`, X is frozen features and a peer is a linear layer."""

    def __init__(
        self,
        X: np.ndarray,
        y: np.ndarray,
        groups: np.ndarray | None,
        seed: int,
        encoder: PretrainedEncoder | None,
        epochs: float,
    ):
        self.X, self.y, self.groups, self.seed = X, y, groups, seed
        self.examples, (self.kept, self.held) = read_examples(X, "auto"), hold_out(y, groups, seed)
        self.layout = InputLayout.fit(self.examples, standardise=encoder is None)
        self.body = nn.Identity() if encoder is None else to_fine_tune(encoder, self.examples).body
        self.schedule = Schedule.default(len(y), self.layout.shape)
        if encoder is not None:
            self.schedule = Schedule.fine_tuning(len(y), epochs, None, self.body.learning_rate)

    def plain(self, share: float = 1.0) -> Model:
        """With equal classes, for this share of the steps."""
        return self._fit(self.y, self.y, mean_loss, self._equal_cell_loss, share, 1)

    def reweighted(self, z: np.ndarray) -> Model:
        return self._fit(2 * self.y + z, 2 * self.y + z, mean_loss, self._equal_cell_loss)

    def group_dro(self, z: np.ndarray) -> Model:
        cell = 2 * self.y + z
        return self._fit(cell, cell, GroupDROLoss(2 * (self.y.max() + 1)), worst_cell_error)

    def dfr(self, z: np.ndarray, plain: Model) -> Model:
        """Frozen features never saw the rows, so all serve. A fine-tuned body leaves only the held-out ones."""
        rows = np.arange(len(self.y)) if isinstance(self.body, nn.Identity) else self.held
        features = plain.outputs(plain.network.embed, self.X[rows]).numpy().astype(float)
        weight, bias = refit_last_layer(
            features, self.y[rows], (2 * self.y + z)[rows], self.groups[rows], self.seed
        )
        network = deepcopy(plain.network)
        with torch.no_grad():
            network.head.weight.copy_(torch.tensor(np.stack([0 * weight, weight])))
            network.head.bias.copy_(torch.tensor([0, bias]))
        return Model(network, self.layout)

    def jtt(self, first_share: float = 0.25) -> Model:
        wrong = self.plain(first_share).predict(self.X) != self.y
        return self._fit(2 * self.y + wrong, wrong, mean_loss, worst_cell_error)

    def xrm(self, features: np.ndarray) -> Model:
        """Linear twins on frozen features find the environments, at the rate that flips most and loses no class."""
        inputs = torch.tensor(
            (features - features.mean(axis=0)) / features.std(axis=0).clip(1e-6), dtype=torch.float32
        )
        runs = [self._twins(inputs, rate) for rate in _TWIN_RATES]
        _, wrong = max(runs, key=lambda run: run[0])
        return self.group_dro(wrong)

    def _twins(self, inputs: torch.Tensor, rate: float) -> tuple[int, np.ndarray]:
        y, n_classes = torch.tensor(self.y), int(self.y.max()) + 1
        labels = y.clone()
        with seeded(self.seed):
            twins = nn.ModuleList(nn.Linear(inputs.shape[1], n_classes) for _ in range(2))
            is_firsts = torch.rand(len(y), 1) < 0.5

        def batch_loss(rows: np.ndarray, progress: float) -> torch.Tensor:
            (first, second), mask, own = (twin(inputs[rows]) for twin in twins), is_firsts[rows], labels[rows]
            unseen = torch.where(mask, second, first).detach().softmax(dim=1)
            labels[rows] = flip_labels(own, unseen, torch.rand(len(own)))
            weights = 1 / torch.bincount(own, minlength=n_classes).clamp(min=1)
            return nn.functional.cross_entropy(torch.where(mask, first, second), own, weight=weights)

        schedule = Schedule(_TWIN_STEPS, 512, rate, n_validations=1, is_constant=True)
        train(twins, batch_loss, lambda: 0.0, np.ones(len(y)), schedule, self.seed)
        wrong = torch.stack([twin(inputs).argmax(dim=1) != y for twin in twins]).any(dim=0).numpy()
        return int((labels != y).sum()) if len(labels.unique()) == n_classes else -1, wrong

    @staticmethod
    def _equal_cell_loss(logits: torch.Tensor, y: torch.Tensor, cell: torch.Tensor) -> torch.Tensor:
        losses = nn.functional.cross_entropy(logits, y, reduction="none")
        return torch.stack([losses[cell == each].mean() for each in cell.unique()]).mean()

    def _fit(
        self,
        cell: np.ndarray,
        drawn_by: np.ndarray,
        loss: Loss,
        selection: Loss,
        share: float = 1.0,
        checks: int = _CHECKS_TO_CHOOSE,
    ) -> Model:
        kept, held, y, cells = self.kept, self.held, torch.tensor(self.y), torch.tensor(cell)
        with seeded(self.seed):
            model = Model(Network(deepcopy(self.body), self.layout.shape, int(self.y.max()) + 1), self.layout)

        def batch_loss(index: np.ndarray, progress: float) -> torch.Tensor:
            rows = kept[index]
            return loss(model.network(self.layout.batch(self.examples, rows, "cpu")), y[rows], cells[rows])

        def held_out_loss() -> float:
            return float(selection(model.outputs(model.network, self.X[held]), y[held], cells[held]))

        steps, checks = max(int(share * self.schedule.steps), 1), max(self.schedule.n_validations, checks)
        schedule = replace(self.schedule, steps=steps, n_validations=checks)
        weights = equal_totals(drawn_by[kept])
        train(model.network, batch_loss, held_out_loss, weights, schedule, self.seed).restore_best(
            model.network
        )
        return model
