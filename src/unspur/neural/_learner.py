"""A network as a learner for cross-fitting. Each fold's model scores both the label and the nuisance."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any, Protocol

import numpy as np
import torch
from joblib import parallel_config
from sklearn.linear_model import Ridge
from torch import Tensor, nn

from .._data.encoder import FeatureEncoder
from .._data.label import Label
from .._data.task import as_scores
from .._errors import UnspurError, warn
from .._learners.base import Candidates, Learner, WeightedRows, effective_size
from .._learners.cross_fit import ConstantModel, CrossFit, MeanModel, cross_fit
from .._learners.folds import Fold, covered_rows
from .._learners.linear import LinearModel
from .._learners.sampling import at_most
from .._nurd.backend import Plan
from .._nurd.cross_fitter import LEAST_SKILL, skill
from ._calls import Batch
from ._checkpoint import Stateful
from ._device import mixed_precision, to_device
from ._inputs import Examples, InputLayout
from ._loop import Schedule, train
from ._networks import Architecture, Body, Network, RandomShift, check_output, new_body
from ._predictor import NetworkModel, NetworkPredictor, run_in_blocks
from ._pretrained.body import PretrainedBody
from ._randomness import seeded
from ._ranks import Ranks, Shard

# The linear probe of the nuisance embeds at most this many rows, and this many values in all.
_MAX_PROBE_ROWS, _MAX_PROBE_VALUES = 5000, 30_000_000
_VALIDATION_ROWS = 64  # A fine-tuned network is validated only to detect divergence, so few rows suffice.

FOLDS = 3
# The folds together take this multiple of the steps of a single network. A perceptron gets fewer, since the
# penalty doubles the cost of its steps.
_STEPS_FOR_IMAGES, _STEPS_FOR_VECTORS = 1.5, 1.0
_USER_LEARNING_RATES = (5e-4, 5e-3)  # The default for the user's largest networks, and for the smallest.
_MIN_GAIN = 0.005  # The relative reduction in loss by which a network must beat a constant.


class Targets:
    """The labels of some rows as tensors. `centre` and `spread` standardise a numeric label."""

    def __init__(self, rows: WeightedRows, device: str, centre: float = 0.0, spread: float = 1.0) -> None:
        self.rows, self.device = rows, device
        self.values = self.tensor((rows.target - centre) / spread)
        # Each row's position among the rows of the whole fit, where its nuisance is looked up.
        self.origin = torch.as_tensor(rows.features.origin, device=device)
        self._loss: Callable[[Tensor, Tensor], Tensor]
        # The basis spans the functions of the label that the penalty conditions on.
        if rows.task.has_classes:
            self.basis, self._loss = self.tensor(rows.task.design(rows.target)), log_losses
        else:
            self.basis, self._loss = label_basis(self.values), _squared_errors

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.device)

    def losses(self, outputs: Tensor, rows: Tensor | slice) -> Tensor:
        return self._loss(outputs, self.values[rows])


class Penalty(Protocol):
    """A term that is added to the loss: `CorrelationPenalty` or `CriticPenalty`."""

    can_be_sharded: bool  # Whether the ranks may each take a shard of the batch.
    state: Sequence[Stateful]  # The state that it updates at each step, which checkpoints must hold.

    def before_step(self, progress: float) -> float:
        """Prepare for a step, and return the fraction of the strength that applies at this point."""
        ...

    def __call__(self, outputs: Tensor, targets: Targets, rows: Tensor | slice, weights: Tensor) -> Tensor:
        """The penalty of the `outputs` for these `rows` of the targets. The `weights` sum to 1."""
        ...


def log_losses(logits: Tensor, codes: Tensor) -> Tensor:
    """The cross-entropy of each row. Two classes have one logit."""
    if logits.shape[1] == 1:
        return nn.functional.binary_cross_entropy_with_logits(
            logits[:, 0], codes.to(logits), reduction="none"
        )
    return nn.functional.cross_entropy(logits, codes.long(), reduction="none")


def _squared_errors(outputs: Tensor, values: Tensor) -> Tensor:
    return (outputs[:, 0] - values).square() / 2


def centred(outputs: Tensor) -> Tensor:
    """Subtract each row's mean logit, which does not affect the prediction."""
    return outputs if outputs.shape[1] == 1 else outputs - outputs.mean(dim=1, keepdim=True)


def label_basis(values: Tensor) -> Tensor:
    """The basis for conditioning on a numeric label: a constant, a linear term and a bounded quadratic."""
    standard = (values - values.mean()) / values.std(correction=0).clamp(min=1e-6)
    return torch.stack([torch.ones_like(standard), standard, torch.tanh(standard) ** 2], dim=1)


@dataclass(frozen=True)
class NetworkLearner:
    """Trains one fold's network. The candidate models are its weights at each validation."""

    new_body: Callable[[], nn.Module]
    layout: InputLayout
    schedule: Schedule
    device: str
    new_penalty: Callable[[Network, Targets], Penalty] | None
    strength: float
    # The whitened nuisance of each row of the fit. If given, the readout predicts it too.
    directions: np.ndarray | None
    descriptions: Iterator[str]  # The progress message for each fold.
    is_pretrained: bool = False

    def fit(self, train_rows: WeightedRows, held_out: WeightedRows, seed: int) -> Candidates:
        if self.is_pretrained:
            held_out = held_out.take(
                at_most(np.arange(len(held_out.target)), _VALIDATION_ROWS, np.random.default_rng(seed))
            )
        objective = NetworkObjective(self, train_rows, held_out, seed)
        network, penalty = objective.network, objective.penalty
        history = train(
            network,
            objective.batch_loss,
            objective.held_out_loss,
            train_rows.weights,
            self.schedule,
            seed,
            next(self.descriptions),
            keeps_all=True,
            is_sharded=objective.ranks.count > 1,
            extra_state=() if penalty is None else penalty.state,
        )

        def model_at(index: int) -> NetworkModel:
            network.load_state_dict(history.states[index])
            readout = self._fit_readout(network, objective.head(), train_rows, seed)
            return NetworkModel(copy.deepcopy(network.body).cpu(), readout, self.layout, self.device)

        return Candidates(np.array(history.losses), model_at)

    def _fit_readout(self, network: Network, head: LinearModel, rows: WeightedRows, seed: int) -> LinearModel:
        """The network's head, joined with a ridge regression of the nuisance on the representation."""
        if self.directions is None:
            return head
        n_rows = min(_MAX_PROBE_ROWS, max(200, _MAX_PROBE_VALUES // len(head.coef)))
        n_rows = min(n_rows, max(len(rows.target) // 3, _VALIDATION_ROWS)) if self.is_pretrained else n_rows
        rows = rows.take(at_most(np.arange(len(rows.target)), n_rows, np.random.default_rng(seed)))
        embedded = run_in_blocks(network.body, self.layout, rows.features, self.device).astype(float)
        weights = rows.weights / rows.weights.sum()
        centre = weights @ embedded
        scaled = (embedded - centre) * np.sqrt(weights)[:, None]
        target = self.directions[rows.features.origin]
        # The ridge penalty is the total variance of the representation, divided by the effective sample size.
        ridge = Ridge(np.square(scaled).sum() / effective_size(weights) + 1e-12, fit_intercept=False)
        slopes = ridge.fit(scaled, target * np.sqrt(weights)[:, None]).coef_.reshape(target.shape[1], -1).T
        return LinearModel(np.hstack([head.coef, slopes]), np.append(head.intercept, -centre @ slopes))


class NetworkObjective:
    """Builds a network, and computes its penalised loss on a batch or on the held-out rows."""

    def __init__(
        self, learner: NetworkLearner, train_rows: WeightedRows, held_out: WeightedRows, seed: int
    ) -> None:
        self.layout, self.device, self.strength = learner.layout, learner.device, learner.strength
        task, target, batch_size = train_rows.task, train_rows.target, learner.schedule.batch_size
        self.centre, self.spread = task.unit(target, np.full(len(target), 1 / len(target)))
        self.train_targets, self.held_out_targets = (
            Targets(rows, self.device, self.centre, self.spread) for rows in (train_rows, held_out)
        )
        self.batch_weights = torch.full((batch_size,), 1 / batch_size, device=self.device)
        with seeded(seed):
            example: tuple[int, ...] | Batch = self.layout.shape
            if (
                self.layout.signature
            ):  # Zeros may be no valid input, as when they are the lengths of sequences.
                example = self.layout.arguments(train_rows.features, np.arange(2), "cpu")
            self.network = Network(learner.new_body(), example, task.n_outputs)
            self.network.to(self.device)
            self.penalty = (
                learner.new_penalty(self.network, self.train_targets)
                if learner.new_penalty and self.strength
                else None
            )
        self.ranks = Ranks.connect() if self.penalty is None or self.penalty.can_be_sharded else Ranks()
        if batch_size < self.ranks.count:
            raise UnspurError(
                f"A batch of {batch_size} rows cannot be split among {self.ranks.count} ranks. batch_size counts "
                "the rows of all ranks together, so raise it."
            )
        self.shard = Shard.of(batch_size, self.ranks)

    def batch_loss(self, rows: np.ndarray, progress: float) -> Tensor:
        ramp = 0.0 if self.penalty is None else self.penalty.before_step(progress)
        inputs = self.layout.arguments(self.train_targets.rows.features, rows[self.shard.rows], self.device)
        # bfloat16 has enough precision for 8-bit pixels, but not for the values of a table.
        are_pixels = isinstance(inputs, Tensor) and inputs.ndim == 4
        with self.shard.global_batch(), mixed_precision(self.device) if are_pixels else nullcontext():
            embedded = self.network.embed(inputs)
        outputs = self.shard.gather(self.network.head(embedded))
        loss, penalty = self._terms(
            outputs, self.train_targets, to_device(rows, self.device), self.batch_weights
        )
        return loss + ramp * self.strength * penalty

    def held_out_loss(self) -> float:
        targets, n_rows = self.held_out_targets, len(self.held_out_targets.values)
        shard = Shard.of(n_rows, self.ranks if n_rows >= self.ranks.count else Ranks())
        examples = targets.rows.features[np.arange(n_rows)[shard.rows]]
        local = run_in_blocks(self.network, self.layout, examples, self.device)
        outputs = shard.gather(targets.tensor(local))
        total = targets.rows.weights.sum()
        weights = targets.tensor(targets.rows.weights / total)
        loss, penalty = map(float, self._terms(outputs, targets, slice(None), weights))
        # The true dependence is non-negative. A negative estimate is noise or a poor critic, so clip it at 0.
        return total * (loss + self.strength * max(penalty, 0))

    def head(self) -> LinearModel:
        """The current last layer as a linear model, with scores in the label's original units."""
        layer = self.network.head
        coef, intercept = (
            part.detach().cpu().double().numpy() for part in (layer.weight.T, layer.bias[None])
        )
        if coef.shape[1] > 1:
            coef, intercept = as_scores(coef), as_scores(intercept)
        return LinearModel(coef * self.spread, intercept[0] * self.spread + self.centre)

    def _terms(
        self, outputs: Tensor, targets: Targets, rows: Tensor | slice, weights: Tensor
    ) -> tuple[Tensor, Tensor | float]:
        loss = weights @ targets.losses(outputs, rows)
        return loss, 0.0 if self.penalty is None else self.penalty(outputs, targets, rows, weights)


@dataclass(frozen=True)
class Trainer:
    """Trains one network for each fold, with an estimator's settings. None stands for "auto"."""

    network: Body
    epochs: float | None
    batch_size: int | None
    learning_rate: float | None
    device: str
    folds: list[Fold]
    seed: int
    setting: str = "network"  # The parameter's name, for error messages.
    standardize: bool = True
    augment: bool = True

    def learner(
        self,
        examples: Examples,
        doing: str = "Training",
        new_penalty: Callable[[Network, Targets], Penalty] | None = None,
        strength: float = 0.0,
        directions: np.ndarray | None = None,
    ) -> NetworkLearner:
        shape, n_folds = examples.item_shape, len(self.folds)
        # The user's network may expect its own scaling, and an encoded table is already standardised.
        is_scaled = isinstance(self.network, nn.Module) or getattr(examples.source, "ndim", 0) == 2
        layout = InputLayout.fit(examples, standardise=self.standardize and not is_scaled)
        if layout.signature is None:
            check_output(self.network, layout.batch(examples, np.array([0, 1]), "cpu"), self.setting)
        else:
            shape = (
                1,
                *shape,
            )  # Signals, volumes and sequences get the schedule of images, not that of a table.
        return NetworkLearner(
            partial(self._new_body, layout.shape),
            layout,
            self._schedule(len(examples), shape),
            self.device,
            new_penalty,
            strength,
            directions,
            (doing if n_folds == 1 else f"{doing}, fold {k} of {n_folds}" for k in count(1)),
            isinstance(self.network, PretrainedBody),
        )

    def cross_fit(
        self, learner: Learner, examples: Examples, label: Label, weights: np.ndarray, **options: Any
    ) -> CrossFit:
        rows = WeightedRows(
            replace(examples, origin=np.arange(len(examples))), label.values, weights, label.task
        )
        # The folds share torch's random state and the checkpoint folder, so they train in sequence.
        with parallel_config(backend="sequential"):
            return cross_fit(learner, rows, self.folds, seed=self.seed, doing=None, **options)

    def predictor(self, fit: CrossFit, encoder: FeatureEncoder | None) -> NetworkPredictor:
        """The folds' networks as one predictor, whose head is still the identity."""
        members: Any = fit.model.models if isinstance(fit.model, MeanModel) else (fit.model,)
        identity = LinearModel.unchanged(fit.scores.shape[1])
        return NetworkPredictor(encoder, Architecture.of(self.network), members, identity, -np.inf)

    @property
    def description(self) -> str:
        """The learner's name in a report."""
        network = self.network
        name = "network" if network is None else Architecture.of(network).name
        name = f"{network.backbone.name}, fine-tuned" if isinstance(network, PretrainedBody) else name
        return name if len(self.folds) == 1 else f"{name}, one for each of {len(self.folds)} folds"

    def _new_body(self, shape: tuple[int, ...]) -> nn.Module:
        body = new_body(self.network, shape)
        for part in body.modules():
            if isinstance(part, RandomShift | PretrainedBody):
                part.augments = self.augment
        return body

    def _schedule(self, n_rows: int, shape: tuple[int, ...]) -> Schedule:
        batch_size = self.batch_size and int(self.batch_size)
        if isinstance(self.network, PretrainedBody):
            schedule = Schedule.fine_tuning(
                n_rows, self.epochs, batch_size, self.learning_rate or self.network.learning_rate
            )
            # Divide the steps among the folds, so that together they cost as much as one fine-tuning.
            return replace(schedule, steps=-(-schedule.steps // min(len(self.folds), FOLDS)))
        rate = self.learning_rate or (
            _learning_rate_of(self.network) if isinstance(self.network, nn.Module) else None
        )
        schedule = Schedule.default(n_rows, shape, self.epochs, batch_size, rate)
        if self.epochs is None and len(self.folds) > 1:
            # Averaging the folds' networks compensates for shorter runs, so each fold takes fewer steps.
            multiple = _STEPS_FOR_VECTORS if len(shape) == 1 else _STEPS_FOR_IMAGES
            schedule = replace(schedule, steps=int(schedule.steps * multiple / min(len(self.folds), FOLDS)))
        return schedule


def _learning_rate_of(network: nn.Module) -> float:
    """Adam's best rate falls with a network's width, and so with the square root of its number of parameters."""
    n_parameters = sum(parameter.size().numel() for parameter in network.parameters())
    return float(np.clip(max(n_parameters, 1) ** -0.5, *_USER_LEARNING_RATES))


def warn_if_collapsed(scores: np.ndarray, plan: Plan, weights: np.ndarray, *, is_final: bool = False) -> None:
    """Warn if the held-out scores have no skill.

    With `is_final`, no head will rescale the scores, so their loss must also be below that of a constant.
    """
    label, covered = plan.rows.label, covered_rows(plan.folds)
    rows = WeightedRows(None, label.values[covered], weights[covered], label.task)
    constant = ConstantModel.of(rows).scores(covered)
    loss, constant_loss = rows.loss(scores[covered]), rows.loss(constant)
    if skill(scores[covered], rows) < LEAST_SKILL or (is_final and loss > (1 - _MIN_GAIN) * constant_loss):
        warn(
            "The network collapsed to a constant, or does no better than one on held-out rows. Try a lower "
            "strength or learning rate, more epochs, or a pretrained encoder."
        )
