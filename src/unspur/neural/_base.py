"""What the neural classifier and regressor share: networks in place of the learner."""

import copy
from contextlib import nullcontext
from dataclasses import replace
from os import PathLike
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from .._errors import UnspurError
from .._features import hash_rows
from .._learners.base import Learner, effective_size
from .._learners.folds import Fold, make_folds
from .._nuisance.weights import Randomization
from .._nurd.base import BaseNuRD
from .._nurd.distil import Distilled, Plan
from .._nurd.folds import choose_folds
from .._nurd.inputs import Inputs, read_inputs
from .._nurd.rivals import LabelFit
from .._process_state import keeps_warning_filters
from ._checks import choose_device
from ._critic import Critic
from ._data import Examples, as_type, read_examples
from ._distil import as_on_first_rank, distil_with_critic, distil_with_head, fit_label
from ._generated import Generating, check_randomization
from ._networks import check_network, new_body
from ._predictor import NetworkPredictor
from ._randomness import seeded
from ._ranks import Ranks, take_own_gpu
from ._reader import table_of
from ._same_fit import same_fit
from ._saved_settings import restored_parts, saved_parts
from ._settings import check_schedule
from ._trainer import FOLDS, Trainer
from ._vae import SplitVAE
from ._weights import network_weights

_EFFECTIVE_ROWS_FOR_ONE_NETWORK = 20_000
_SOURCE_SIDE = 64
_VAE_WIDTH = 128


class BaseNeuralNuRD(BaseNuRD):
    network: nn.Module | str | None
    randomization: str
    generator: Any
    critic: Critic | None
    epochs: Any
    batch_size: Any
    learning_rate: Any
    device: Any
    checkpoint: str | PathLike[str] | None = None
    channel_axis: int | str

    @keeps_warning_filters
    def fit(
        self, X: Any, y: Any, *, nuisance: Any = None, groups: Any = None, sample_weight: Any = None
    ) -> Self:
        """Learn to predict `y` from `X`. The arguments are those of `NuRDClassifier.fit`."""
        take_own_gpu(self.device)
        ranks, values = Ranks.join(), {"nuisance": nuisance, "groups": groups, "sample_weight": sample_weight}
        if ranks.count == 1 and self.checkpoint is None:
            return super().fit(X, y, **values)
        self._checked_strength()
        self._check_settings()
        with same_fit(self, X, {"y": y, **values}, ranks) as (twin, folder):
            inputs = read_inputs(twin, X, y, nuisance, groups, sample_weight)
            with nullcontext() if folder is None else folder.in_use():
                twin._fit_on(inputs)
        self.__dict__ = twin.__dict__ | self.get_params(deep=False)
        return self

    @property
    def generator_(self) -> Any:
        """The fitted model of p(x | y, z), which is not saved. Its images have channels first."""
        if self.__dict__.get("_generator") is None:
            raise AttributeError("This model has no generator_.")
        return self._generator

    def embed(self, X: Any) -> np.ndarray:
        """The networks' representations, side by side. Only the final score is freed of the nuisance."""
        features = self._features(X)
        return self._predictor().embed(features)

    def _predict_scores(self, features: Any) -> np.ndarray:
        return self._predictor().scores(features)

    def _predictor(self) -> NetworkPredictor:
        return self._fit.predictor.on(choose_device(self.device))

    def _check_settings(self) -> None:
        check_network(self.network, "network")
        check_network(self._weight_network, "weight_network")
        check_randomization(self.randomization, self.generator)
        if self.critic is not None:
            if not isinstance(self.critic, Critic):
                raise UnspurError(
                    f"critic is {self.critic!r}. Give None, or an instance of unspur.neural.Critic."
                )
            self.critic._check()
        check_schedule(self)
        if self.checkpoint is not None and not (
            isinstance(self.checkpoint, str | PathLike) and self.checkpoint
        ):
            raise UnspurError(f"checkpoint is {self.checkpoint!r}. Give the name of a folder, or None.")
        choose_device(self.device)

    def _as_input(self, X: Any) -> Any:
        table = table_of(X)
        return read_examples(X, self.channel_axis) if table is None else table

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

        def shrunk(rows: np.ndarray) -> np.ndarray:
            block = np.asarray(source.transform(features.fetch(rows)))
            pixels = torch.tensor(block.astype(np.float32))
            return as_type(nn.functional.adaptive_avg_pool2d(pixels, (side[0], side[1])).numpy(), block.dtype)

        return np.concatenate([shrunk(rows) for rows in features.blocks()])

    def _vae_to_try(self) -> Learner:
        return SplitVAE(width=_VAE_WIDTH, device=self.device)._as_reference()

    def _images(self, features: Any, rows: np.ndarray) -> np.ndarray:
        return features.fetch(rows)

    def _choose_folds(self, inputs: Inputs, cells: np.ndarray, weights: np.ndarray, seed: int) -> list[Fold]:
        if self.cv is None and effective_size(weights) >= _EFFECTIVE_ROWS_FOR_ONE_NETWORK:
            return make_folds(cells, inputs.groups, 8, np.random.default_rng(seed))[:1]
        if self.cv is None and (self.critic is not None or self._generates):
            # The paper's share. Each further fold would cost a generator, or a critic's training.
            return make_folds(cells, inputs.groups, 5, np.random.default_rng(seed))[:1]
        folds = choose_folds(FOLDS if self.cv is None else self.cv, inputs, cells, None, seed)
        if any(np.ptp(inputs.label.values[train]) == 0 for train, _ in folds):
            raise UnspurError(
                "In some fold the training rows have only one class or value. Give more rows of the others."
            )
        return folds

    @property
    def _weight_network(self) -> nn.Module | str | None:
        """Only the classifier has this setting."""
        return getattr(self, "weight_network", None)

    @property
    def _generates(self) -> bool:
        return self.randomization in ("generate", "both")

    def _reweigh(self, plan: Plan) -> Randomization:
        if self.randomization == "none":
            return replace(plan.randomization, notices=[])
        if self._weight_network is None or self.randomization == "generate":
            return plan.randomization
        return network_weights(self._weight_network, self._trainer(plan.folds, plan.seed), plan)

    def _distil(self, plan: Plan) -> Distilled:
        trainer = self._trainer(plan.folds, plan.seed)
        if self.randomization == "none":
            plan = replace(plan, randomization=replace(plan.randomization, weights=plan.inputs.sample_weight))
        generating = None
        if self._generates:
            generating = Generating(self.generator, plan.inputs, self.randomization == "both", self.device)
        if self.critic is None:
            distilled = distil_with_head(trainer, plan, generating)
        else:
            distilled = distil_with_critic(trainer, plan, generating, self.critic)
        self._generator = None if generating is None else generating.fitted[0]
        return replace(distilled, predictor=as_on_first_rank(distilled.predictor))

    def _fit_label(self, inputs: Inputs, weights: np.ndarray, sampling: str, doing: str) -> LabelFit:
        trainer = self._trainer(self._training.folds, self._training.seed)
        return fit_label(trainer, inputs, self._fit.predictor.encoder, weights, sampling, doing)

    def _trainer(self, folds: list[Fold], seed: int) -> Trainer:
        epochs, batch_size, rate = (
            None if value == "auto" else value for value in (self.epochs, self.batch_size, self.learning_rate)
        )
        device = choose_device(self.device)
        return Trainer(self.network, epochs, batch_size, rate, self.critic is not None, device, folds, seed)

    def _saved_parts(self) -> tuple[dict[str, Any], Any]:
        settings = self.get_params(deep=False)
        del settings["checkpoint"]
        return saved_parts(settings), replace(self._fit, predictor=self._fit.predictor.saved())

    @classmethod
    def _restore(cls, content: dict[str, Any], **objects: Any) -> Self:
        saved, given = content["fit"].predictor, objects.get("network")
        network = saved.body.to_build(given)
        model = super()._restore(content, **restored_parts(content["settings"], given))
        with seeded(0):
            predictor = NetworkPredictor.restored(saved, lambda: new_body(network, saved.layout.shape))
        model._fit = replace(model._fit, predictor=predictor)
        return model
