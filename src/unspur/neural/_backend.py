"""The backend of the neural estimators: weighted batches, the closed-form penalty, and a fitted head."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from typing import Any, Literal

import numpy as np
import torch
from torch import nn

from .._data.hashing import hash_rows
from .._data.task import Regression
from .._errors import UnspurError
from .._learners.base import Learner, WeightedRows, effective_size
from .._learners.folds import Fold, covered_rows, make_folds
from .._learners.linear import LinearModel
from .._nuisance.sources import Concepts
from .._nuisance.sources.inferred import ReferenceModel
from .._nuisance.weights import Randomization
from .._nurd.backend import Backend, CrossFitted, CrossFittedForNuRD, Plan, Weighting
from .._nurd.cross_fitter import LEAST_SKILL, skill
from .._nurd.folds import choose_folds
from .._nurd.rows import FeatureReader, Rows, Settings
from .._types import Splits
from ._device import Device, choose_device
from ._inputs import Examples, NetworkInput, as_type, read_examples, read_features
from ._learner import FOLDS, Trainer, warn_if_collapsed
from ._own_inputs import OwnExamples, holds_tensors, read_as_trained, read_for_module
from ._penalty import CorrelationPenalty
from ._predictor import NetworkPredictor
from ._pretrained.encoder import PretrainedEncoder
from ._pretrained.fine_tuning import to_fine_tune
from ._ranks import Ranks
from ._settings import check_flag, check_integers, check_numbers

_STRENGTH_IN_TRAINING = 0.5  # The penalty's weight when `strength` is "auto".
_EFFECTIVE_ROWS_FOR_ONE_NETWORK = (
    20_000  # From this size on, one eighth is held out instead of cross-fitting.
)
_MAX_NUISANCE_SIDE = 64  # In pixels. A nuisance that is derived from larger images is downsampled.


@dataclass(frozen=True)
class NetworkReader(FeatureReader):
    """Reads X as a table, or as images or tensors. Those, in an array or a Dataset, are fetched a block at a time."""

    new_reference: Callable[[], ReferenceModel] = field(kw_only=True)
    own_module: nn.Module | None = field(kw_only=True)  # The user's network, if it gets arrays unchanged.

    def read(self, X: Any) -> Any:
        if self.own_module is not None:
            return read_for_module(self.own_module, X, self.channel_axis)
        if (isinstance(X, Mapping) and holds_tensors(X)) or getattr(X, "ndim", 0) > 4:
            raise UnspurError(
                "X holds volumes or a dict of tensors, which only your own torch.nn.Module can take. Give it as "
                "network, and pass the nuisance and the groups as values."
            )
        return read_features(X, self.channel_axis)

    def read_new(self, X: Any, fit: Any) -> Any:
        if fit.columns is not None:
            return read_features(X, self.channel_axis)
        return read_as_trained(fit.predictor.layout, X, self.channel_axis)

    def hashes(self, features: Any) -> np.ndarray:
        if not isinstance(features, Examples):
            return hash_rows(features)
        return np.concatenate(
            [hash_rows(features.fetch(rows).reshape(len(rows), -1)) for rows in features.blocks()]
        )

    def images(self, features: Any, rows: np.ndarray) -> np.ndarray:
        return features.fetch(rows)

    def like(self, features: Any, images: np.ndarray) -> Any:
        return features.with_images(images) if isinstance(features, OwnExamples) else read_examples(images, 1)

    def derive(self, source: Any, features: Any, y: Any = None) -> Any:
        if not isinstance(features, Examples) or isinstance(source, Concepts):
            return super().derive(source, features, y)
        if len(features.item_shape) != 3:
            held = features.signature.description if features.signature else "vectors"
            raise UnspurError(
                f"{type(source).__name__} cannot make a nuisance of X, which holds {held}. Pass the nuisance of "
                "each row instead. If these are images, give channel_axis."
            )
        source = copy.copy(source)
        source.channel_axis = 1
        # Transform and downsample a block at a time, so that the nuisance fits in memory even if the images
        # do not.
        height, width = (min(length, _MAX_NUISANCE_SIDE) for length in features.item_shape[1:])

        def downsampled(rows: np.ndarray) -> np.ndarray:
            block = np.asarray(source.transform(features.fetch(rows)))
            pixels = torch.tensor(block.astype(np.float32))
            return as_type(nn.functional.adaptive_avg_pool2d(pixels, (height, width)).numpy(), block.dtype)

        return np.concatenate([downsampled(rows) for rows in features.blocks()])

    def second_reference(self) -> ReferenceModel:
        return self.new_reference()


@dataclass(frozen=True)
class NetworkBackend(Backend):
    network: nn.Module | PretrainedEncoder | str | None  # Only a subclass takes a name.
    randomization: str  # "reweight" or "none". A subclass adds others.
    epochs: float | Literal["auto"]
    batch_size: int | Literal["auto"]
    learning_rate: float | Literal["auto"]
    channel_axis: int | str
    device: Device
    checkpoint: str | PathLike[str] | None
    new_reference: Callable[[], ReferenceModel]  # Builds the extra reference model that `Inferred` tries.
    standardize: bool
    augment: bool
    names_columns: bool  # Whether the nuisance or the groups are columns of X, which makes an array a table.

    @property
    def reader(self) -> NetworkReader:
        own = self.network if isinstance(self.network, nn.Module) and not self.names_columns else None
        return NetworkReader(True, self.channel_axis, new_reference=self.new_reference, own_module=own)

    def check(self, settings: Settings) -> None:
        check_numbers(self, "epochs", "learning_rate", choices=("auto",))
        check_integers(self, "batch_size", choices=("auto",))
        check_flag(self, "standardize")
        check_flag(self, "augment")
        if self.batch_size == 1:
            raise UnspurError(
                "batch_size is 1, but the penalty is a correlation, and needs several rows. Try 64."
            )
        if self.checkpoint is not None and not (
            isinstance(self.checkpoint, str | PathLike) and self.checkpoint
        ):
            raise UnspurError(f"checkpoint is {self.checkpoint!r}. Give the name of a folder, or None.")
        choose_device(self.device)

    def folds(
        self, rows: Rows, cv: Splits | None, cells: np.ndarray, weights: np.ndarray, seed: int
    ) -> list[Fold]:
        if cv is None and (n_parts := self._single_split(weights)):
            return make_folds(cells, rows.groups, n_parts, np.random.default_rng(seed))[:1]
        folds = choose_folds(FOLDS if cv is None else cv, rows, cells, seed)
        if any(np.ptp(rows.label.values[train]) == 0 for train, _ in folds):
            raise UnspurError(
                "In some fold the training rows have only one class or value. Give more rows of the others."
            )
        return folds

    def reweigh(self, plan: Plan) -> Randomization:
        if self.randomization == "none":
            return replace(plan.randomization, notices=[])
        return plan.randomization

    def encode(self, rows: Rows) -> NetworkInput:
        if isinstance(self.network, PretrainedEncoder):
            return to_fine_tune(self.network, rows.features)
        encoded = NetworkInput.fit(rows.features, keeps_numbers=not self.standardize)
        if encoded.encoder is not None and set(encoded.encoder.kinds) <= {"id", "constant"}:
            raise UnspurError(
                "Every column of X is an ID or a constant. If they are paths, give the images themselves."
            )
        return encoded

    def encode_again(self, plan: Plan, rows: Rows) -> NetworkInput | None:
        # The encoder leaves a constant column out, and only the built-in network takes any number of columns.
        if self.network is not None:
            return None
        return NetworkInput.fit(rows.features, keeps_numbers=not self.standardize)

    def cross_fit(self, plan: Plan) -> CrossFittedForNuRD:
        if self.randomization == "none":
            plan = replace(plan, randomization=replace(plan.randomization, weights=plan.rows.sample_weight))
        return self._cross_fit(plan)

    def cross_fit_label(self, plan: Plan, weights: np.ndarray, sampling: str, doing: str) -> CrossFitted:
        trainer, examples = self._trainer(plan), plan.encoded.examples
        fit = trainer.cross_fit(
            trainer.learner(examples, doing), examples, plan.rows.label, weights, sampling=sampling
        )
        return CrossFitted(
            predictor=trainer.predictor(fit, plan.encoded.encoder),
            scores=fit.scores,
            learner=trainer.description,
        )

    def with_head(self, predictor: NetworkPredictor, head: LinearModel, floor: float) -> NetworkPredictor:
        # Nuisance scores without skill were left out of the head's fit, so give them zero coefficients.
        head, members = head.widened(len(predictor.members[0].readout.intercept)), predictor.members
        # Each rank fitted its own linear maps. Rounding can differ between machines, so all use rank 0's.
        head, readouts = Ranks.connect().on_rank_zero(lambda: (head, [member.readout for member in members]))
        members = tuple(replace(member, readout=each) for member, each in zip(members, readouts, strict=True))
        return replace(predictor, members=members, head=head, floor=floor)

    def placed(self, predictor: NetworkPredictor) -> NetworkPredictor:
        return predictor.on(choose_device(self.device))

    def _single_split(self, weights: np.ndarray) -> int | None:
        """Return k to train one network with a k-th of the rows held out, or None to cross-fit."""
        return 8 if effective_size(weights) >= _EFFECTIVE_ROWS_FOR_ONE_NETWORK else None

    def _cross_fit(self, plan: Plan) -> CrossFittedForNuRD:
        return cross_fit_with_penalty(self._trainer(plan), plan, Weighting.of(plan))

    def _trainer(self, plan: Plan) -> Trainer:
        schedule: list[Any] = [self.epochs, self.batch_size, self.learning_rate]
        epochs, batch_size, rate = (None if value == "auto" else value for value in schedule)
        network: Any = plan.encoded.body if plan.encoded and plan.encoded.body else self.network
        trainer = Trainer(
            network, epochs, batch_size, rate, choose_device(self.device), plan.folds, plan.seed
        )
        return replace(trainer, standardize=self.standardize, augment=self.augment)


def cross_fit_with_penalty(
    trainer: Trainer,
    plan: Plan,
    weighting: Weighting,
    wrap: Callable[[Learner], Learner] = lambda learner: learner,
) -> CrossFittedForNuRD:
    """Train with the correlation penalty. Also predict the nuisance, so that the head can remove the rest.

    `wrap` may replace the learner by one that changes each fold's training rows first.
    """
    label, strength, examples = plan.rows.label, plan.strength, plan.encoded.examples
    directions = weighting.directions.residuals[:, : 0 if strength == 0 else None]
    has_penalty = directions.shape[1] > 0
    if has_penalty:
        weights, penalty = weighting.weights, partial(CorrelationPenalty, directions)
        strength = _STRENGTH_IN_TRAINING if strength is None else strength
        learner = trainer.learner(examples, "Training", penalty, strength, directions)
    else:
        weights, learner = weighting.loss_weights, trainer.learner(examples)
    fit = trainer.cross_fit(wrap(learner), examples, label, weights, cells=plan.cells)

    # The first `width` scores are the label's. The others are the nuisance's, and are kept if they have skill.
    covered, width = covered_rows(plan.folds), label.task.n_outputs
    warn_if_collapsed(fit.scores[:, :width], plan, weighting.loss_weights)
    nuisance_rows = WeightedRows(None, directions[covered], weights[covered], Regression())
    predicts_nuisance = has_penalty and skill(fit.scores[covered, width:], nuisance_rows) > LEAST_SKILL
    used = fit.scores.shape[1] if predicts_nuisance else width
    return CrossFittedForNuRD(
        predictor=trainer.predictor(fit, plan.encoded.encoder),
        scores=fit.scores[:, :used],
        learner=trainer.description,
        weighting=weighting,
        bases=(np.eye(used, width),),
        probes=fit.probes[:, :, :used],
    )
