"""What the neural classifier and regressor share: networks in place of the learner."""

import copy
from dataclasses import replace
from itertools import count
from numbers import Real
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from .._errors import UnspurError, warn
from .._features import FeatureEncoder, as_table, hash_rows
from .._features.images import is_images
from .._learners.base import Rows
from .._learners.cross_fit import CrossFit, MeanModel, cross_fit
from .._learners.folds import Fold, covered_rows, make_folds
from .._nuisance.weights import Randomization
from .._nurd.base import BaseNuRD
from .._nurd.distil import Distilled, finish_head, weighting
from .._nurd.folds import choose_folds
from .._nurd.inputs import Inputs
from .._nurd.scoring import LEAST_SKILL, skill
from ._data import Examples, Layout, is_dataset, read_examples
from ._learner import NetworkLearner
from ._loop import Schedule, seeded
from ._networks import built_in_body
from ._predictor import NetworkPredictor, as_examples, choose_device

_FOLDS = 3
_EFFECTIVE_ROWS_FOR_ONE_NETWORK = 20_000
_STRENGTH_IN_TRAINING = 0.5
# The steps of all folds together, in plain trainings. For a perceptron the penalty doubles a step's cost.
_STEPS_FOR_IMAGES, _STEPS_FOR_VECTORS = 1.5, 1.0
_OWN_NETWORK_RATE = 5e-4  # it may be pretrained
_SOURCE_SIDE = 64


class BaseNeuralNuRD(BaseNuRD):
    network: nn.Module | None
    epochs: Any
    batch_size: Any
    learning_rate: Any
    device: Any
    channel_axis: int | str

    def embed(self, X: Any) -> np.ndarray:
        """The networks' representations, side by side. Only the final score is freed of the nuisance."""
        features = self._features(X)
        return self._predictor().embed(features)

    def _predict_scores(self, features: Any) -> np.ndarray:
        return self._predictor().scores(features)

    def _predictor(self) -> NetworkPredictor:
        return self._fit.predictor.on(choose_device(self.device))

    def _check_settings(self) -> None:
        if self.network is not None and not isinstance(self.network, nn.Module):
            raise UnspurError(f"network is {self.network!r}. Give None, or an instance of a torch.nn.Module.")
        for name in ("epochs", "batch_size", "learning_rate"):
            value = getattr(self, name)
            if value != "auto" and not (isinstance(value, Real) and 0 < float(value) < np.inf):
                raise UnspurError(f"{name} is {value!r}. Give 'auto' or a positive number.")
        if self.batch_size != "auto" and self.batch_size < 2:
            raise UnspurError(
                f"batch_size is {self.batch_size}, but a correlation needs several rows. Try 64."
            )
        choose_device(self.device)

    def _as_input(self, X: Any) -> Any:
        if is_dataset(X) or is_images(X):
            return read_examples(X, self.channel_axis)
        return as_table(X.detach().cpu().numpy() if isinstance(X, torch.Tensor) else X)

    def _hashes(self, features: Any) -> np.ndarray:
        if not isinstance(features, Examples):
            return hash_rows(features)
        return np.concatenate(
            [hash_rows(features.fetch(rows).reshape(len(rows), -1)) for rows in features.blocks()]
        )

    def _derive(self, source: Any, features: Any, y: Any) -> Any:
        if not isinstance(features, Examples):
            return super()._derive(source, features, y)
        source = copy.copy(source)
        source.channel_axis = 1
        # A block at a time and shrunk, so that the nuisance fits in memory when the images do not.
        side = [min(length, _SOURCE_SIDE) for length in features.item_shape[1:]]
        blocks = (
            torch.tensor(np.asarray(source.transform(features.fetch(rows)), np.float32))
            for rows in features.blocks()
        )
        return np.concatenate(
            [nn.functional.adaptive_avg_pool2d(block, (side[0], side[1])).numpy() for block in blocks]
        )

    def _images(self, features: Any, rows: np.ndarray) -> np.ndarray:
        return features.fetch(rows)

    def _choose_folds(
        self, inputs: Inputs, cells: np.ndarray, effective_rows: float, seed: int
    ) -> list[Fold]:
        if self.cv is None and effective_rows >= _EFFECTIVE_ROWS_FOR_ONE_NETWORK:
            return make_folds(cells, inputs.groups, 8, np.random.default_rng(seed))[:1]
        folds = choose_folds(_FOLDS if self.cv is None else self.cv, inputs, cells, None, seed)
        if any(np.ptp(inputs.label.values[train]) == 0 for train, _ in folds):
            raise UnspurError(
                "In some fold the training rows have only one class or value. Give more rows of the others."
            )
        return folds

    def _distil(
        self,
        inputs: Inputs,
        randomization: Randomization,
        folds: list[Fold],
        cells: np.ndarray,
        seed: int,
        strength: float | None,
    ) -> Distilled:
        label = inputs.label
        weighed = weighting(label, inputs.nuisance, randomization, inputs.sample_weight)
        encoder = None if isinstance(inputs.features, Examples) else FeatureEncoder.fit(inputs.features)
        if encoder is not None and set(encoder.kinds) <= {"id", "constant"}:
            raise UnspurError(
                "Every column of X is an ID or a constant. If they are paths, give the images themselves."
            )
        directions = weighed.directions.residuals[:, : 0 if strength == 0 else None]
        weights = weighed.weights if directions.shape[1] else weighed.loss_weights
        in_training = _STRENGTH_IN_TRAINING if strength is None else strength
        fit = self._cross_fit(inputs, encoder, weights, folds, seed, directions, in_training, cells=cells)

        covered = covered_rows(folds)
        width = fit.scores.shape[1] - directions.shape[1]
        own = Rows(None, label.values[covered], weighed.loss_weights[covered], label.n_classes)
        self._warn_if_collapsed(fit.scores[covered, :width], own)
        of_nuisance = Rows(None, directions[covered], weights[covered], None)
        is_used = directions.shape[1] and skill(fit.scores[covered, width:], of_nuisance) > LEAST_SKILL
        used = fit.scores.shape[1] if is_used else width
        rows = weighed.head_rows(fit.scores[:, :used], (np.eye(used, width),), label).take(covered)
        head, floor, chosen = finish_head(rows, strength, fit.probes[:, :, :used])
        padded = replace(head, coef=np.pad(head.coef, ((0, fit.scores.shape[1] - used), (0, 0))))
        members: Any = fit.model.models if isinstance(fit.model, MeanModel) else (fit.model,)
        name = "network" if self.network is None else type(self.network).__name__
        learner = name if len(members) == 1 else f"{name}, one for each of {len(members)} folds"
        return Distilled(
            NetworkPredictor(encoder, members, padded, floor), head, chosen, rows, covered, learner
        )

    def _rival_scores(self, inputs: Inputs, weights: np.ndarray, sampling: str, doing: str) -> np.ndarray:
        training, nothing = self._training, np.zeros((len(weights), 0))
        encoder = self._fit.predictor.encoder
        return self._cross_fit(
            inputs,
            encoder,
            weights,
            training.folds,
            training.seed,
            nothing,
            0,
            sampling=sampling,
            doing=doing,
        ).scores

    def _cross_fit(
        self,
        inputs: Inputs,
        encoder: FeatureEncoder | None,
        weights: np.ndarray,
        folds: list[Fold],
        seed: int,
        directions: np.ndarray,
        strength: float,
        doing: str = "Training",
        **options: Any,
    ) -> CrossFit:
        examples = as_examples(inputs.features, encoder)
        # The user's network may expect its own scaling, and a table's encoding is standardised already.
        layout = Layout.fit(examples, standardise=self.network is None and encoder is None)
        by_source_row = np.zeros((examples.index.max() + 1, directions.shape[1]))
        by_source_row[examples.index] = directions
        schedule = self._schedule(len(examples), layout.shape, len(folds))
        learner = NetworkLearner(
            lambda: self._new_body(layout.shape),
            layout,
            schedule,
            choose_device(self.device),
            by_source_row,
            strength,
            (doing if len(folds) == 1 else f"{doing}, fold {k} of {len(folds)}" for k in count(1)),
        )
        self._check_network(layout, examples)
        rows = Rows(examples, inputs.label.values, weights, inputs.label.n_classes)
        return cross_fit(learner, rows, folds, seed=seed, doing=None, **options)

    def _schedule(self, n_rows: int, shape: tuple[int, ...], n_folds: int) -> Schedule:
        epochs, batch_size, rate = (
            None if value == "auto" else value for value in (self.epochs, self.batch_size, self.learning_rate)
        )
        rate = rate or (None if self.network is None else _OWN_NETWORK_RATE)
        schedule = Schedule.default(n_rows, shape, epochs, batch_size and int(batch_size), rate)
        if epochs is None and n_folds > 1:
            # The folds' mean makes up for shorter runs, so each stops well short of a plain training.
            share = _STEPS_FOR_VECTORS if len(shape) == 1 else _STEPS_FOR_IMAGES
            schedule = replace(schedule, steps=int(schedule.steps * share / min(n_folds, _FOLDS)))
        return schedule

    def _new_body(self, shape: tuple[int, ...]) -> nn.Module:
        return built_in_body(shape) if self.network is None else copy.deepcopy(self.network).cpu()

    def _check_network(self, layout: Layout, examples: Examples) -> None:
        if self.network is None:
            return
        try:
            with torch.no_grad(), seeded(0):
                self._new_body(layout.shape).eval()(layout.batch(examples, np.array([0, 1]), "cpu")).reshape(
                    2, -1
                )
        except (RuntimeError, AttributeError, IndexError, TypeError) as error:
            raise UnspurError(
                f"The network must turn a batch of shape (n, {', '.join(map(str, layout.shape))}) into one tensor "
                f"with a row for each input, but it failed: {error}"
            ) from error

    @staticmethod
    def _warn_if_collapsed(scores: np.ndarray, rows: Rows) -> None:
        if skill(scores, rows) < LEAST_SKILL:
            warn(
                "The network collapsed to a constant, or learned nothing that holds on held-out rows. Try a lower "
                "strength or learning rate, more epochs, or a pretrained encoder."
            )

    def _saved_parts(self) -> tuple[dict[str, Any], Any]:
        own = None if self.network is None else type(self.network).__name__
        settings = self.get_params(deep=False) | {"network": own, "device": "auto"}
        return settings, replace(self._fit, predictor=self._fit.predictor.saved())

    @classmethod
    def _restore(cls, content: dict[str, Any], **objects: Any) -> Self:
        name, network = content["settings"]["network"], objects.get("network")
        if name is not None and network is None:
            raise UnspurError(
                f"The file holds the weights of your own {name}, but not its code. "
                f"Build one, and call unspur.load(path, network={name}(...))."
            )
        model = super()._restore(content, **objects | {"network": None if name is None else network})
        saved = model._fit.predictor
        with seeded(0):
            predictor = NetworkPredictor.restored(saved, lambda: model._new_body(saved.layout.shape))
        model._fit = replace(model._fit, predictor=predictor)
        return model
