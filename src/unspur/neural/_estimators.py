"""The NuRD classifier and regressor that train neural networks."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any, Literal, Self

import numpy as np
from torch import nn

from .._errors import UnspurError
from .._estimators.base import BaseNuRD, FitInputs, PredictsClasses, PredictsValues, features_for, restored
from .._nuisance.sources import Source
from .._nurd.backend import Backend
from .._nurd.result import Fit, Result
from .._nurd.rows import Arguments, Settings
from .._progress import never_silent
from .._seeds import Seed
from .._types import CategoricalChoice, ClassLabel, ClassPrior, ColumnNames, Features, Splits
from ._backend import NetworkBackend
from ._device import Device
from ._inputs import ChannelAxis
from ._networks import new_body
from ._paper_options import NURD_NETWORKS, Critic, GeneratorLike, choose_backend, from_nurd_preset
from ._predictor import NetworkPredictor
from ._pretrained import PretrainedEncoder
from ._pretrained.fine_tuning import columns_read
from ._ranks import Ranks
from ._saved_settings import nested_from_saved, nested_to_saved
from ._synchronise import synchronised_fit


class BaseNeuralNuRD(BaseNuRD):
    network: Any
    checkpoint: str | PathLike[str] | None = None

    @property
    def generator_(self) -> GeneratorLike:
        """The fitted model of p(x | y, z), which takes images with channels first. It is not saved."""
        if self.result_.generator is None:
            raise AttributeError("This model has no generator_.")
        return self.result_.generator

    def embed(self, X: Features) -> np.ndarray:
        """Concatenate the representations of the folds' networks. Unlike the scores, they can hold the nuisance."""
        features = features_for(self, X)
        return self._backend().placed(self.result_.fit.predictor).embed(features)

    def _backend(self) -> NetworkBackend:
        return choose_backend(self)

    @contextmanager
    def _open(self, given: Arguments, settings: Settings, backend: Backend) -> Iterator[FitInputs]:
        if is_fine_tuned := isinstance(self.network, PretrainedEncoder):
            settings = replace(settings, columns_read=partial(columns_read, self.network))
        with (
            never_silent() if is_fine_tuned else nullcontext(),
            self._open_on_ranks(given, settings, backend) as inputs,
        ):
            yield inputs

    @contextmanager
    def _open_on_ranks(self, given: Arguments, settings: Settings, backend: Backend) -> Iterator[FitInputs]:
        ranks = Ranks.connect()
        if ranks.count == 1 and self.checkpoint is None:
            with super()._open(given, settings, backend) as inputs:
                yield inputs
            return
        with synchronised_fit(self, settings.method, given, backend.reader, ranks) as (synced, folder):
            settings = replace(settings, random_state=synced.random_state)
            with (
                super()._open(given, settings, synced._backend()) as inputs,
                nullcontext() if folder is None else folder.in_use(),
            ):
                yield inputs

    def _to_save(self, result: Result) -> tuple[dict[str, Any], Fit]:
        settings = self.get_params(deep=False)
        del settings["checkpoint"]
        return nested_to_saved(settings), result.fit.with_predictors(NetworkPredictor.saved)


class NeuralNuRDClassifier(PredictsClasses, BaseNeuralNuRD):
    """A neural classifier that stays accurate when the label's association with a nuisance changes.

    Batches are sampled so that the label and the nuisance are independent, and `nuisance_penalty` penalises the
    correlation of the logits with the nuisance. A final linear layer, fitted on held-out rows, removes the
    dependence that remains.

    X can be images of shape (n, h, w) with or without a channel axis, a table, or a torch Dataset whose items are
    inputs or tuples that start with one. For your own module it can be any array or tensor, or a tuple or a dict of
    them. Under `torchrun`, every rank calls `fit` with all the rows, and each batch is split among the ranks.

    Parameters
    ----------
    network : torch.nn.Module, PretrainedEncoder or the name of a preset, optional
        By default, a small convolutional network for images and a multilayer perceptron for tables. A
        `PretrainedEncoder` is fine-tuned, on images or texts. Your own module maps a batch to representations or
        logits. It is copied, and a linear layer is added. It gets arrays and tensors unchanged. Only images that it
        cannot take as they are get channels first, and 8- and 16-bit pixels scaled to [0, 1].
    nuisance : source, or column names of a table, optional
        For example `unspur.sources.Border()`. To give the nuisance of each row, which may be an image, pass it to
        `fit` instead.
    strength : "auto" or float
        The weight of the penalty, both in training and in the final layer. "auto" trains with 0.5, and chooses the
        final layer's weight by the worst case on held-out rows. 0 only reweights.
    randomization : "reweight", "generate", "both" or "none"
        How the label and the nuisance are made independent: by weights, by rows sampled from a model of
        p(x | y, z), or by pooling the two. "none" with `strength=0` is ordinary training.
    generator : object with `fit(X, y, nuisance)` and `sample(y, nuisance, random_state=)`, optional
        The model of p(x | y, z) for "generate" and "both". The default is `GaussianGenerator` for tables,
        `PixelCNNGenerator` for binary images, and `VQVAEGenerator` for other images. It gets images with channels
        first. The fitted copy is `generator_`.
    critic : Critic, optional
        Train as the paper does, with the critic's estimate of mutual information as the penalty. No final layer is
        then fitted, `strength="auto"` means 1, and the optimiser is Adam at a constant learning rate.
    horizon : float, optional
        As in `NuRDClassifier`.
    weight_network : torch.nn.Module or the name of a preset, optional
        The model of p(y | z) that gives the weights. By default they come from counts or a cross-fitted table model.
    cv : int, splitter or list of index pairs, optional
        By default there are three folds, each with its own network. From an effective sample size of 20,000, one
        network is trained and an eighth of the rows is held out. Below that, a critic or a generator holds out a fifth.
    epochs, batch_size, learning_rate : "auto" or number
        These apply to each network. The weights with the lowest held-out loss plus penalty are kept.
    channel_axis : "auto", 1 or -1
        The axis of the images' channels. Giving it also has images converted for your own module.
    standardize : bool
        Whether each channel of an image, for the built-in networks, and each column of a table of numbers is
        standardised. A table with words or gaps is always encoded, and a pretrained model keeps its own scaling.
    augment : bool
        Whether images are shifted at random in training, for the built-in network or a pretrained one, for which
        they are also shrunk slightly. Your own module is never given augmented inputs.
    device : "auto", str or torch.device
        "auto" uses CUDA if it is available, and under `torchrun` the rank's own GPU.
    checkpoint : folder, optional
        Training is saved here about once a minute. Running the same fit again resumes it.
    groups, method, max_price, metric, pos_label, class_prior, categorical_nuisance, keep_nuisance, random_state
        As in `NuRDClassifier`. The fitted attributes are the same too.
    """

    _tag = "neural-nurd-classifier"

    def __init__(
        self,
        network: nn.Module | PretrainedEncoder | str | None = None,
        *,
        nuisance: Source | ColumnNames | None = None,
        groups: ColumnNames | None = None,
        method: str = "NuRD",
        strength: float | Literal["auto"] = "auto",
        max_price: float | None = None,
        metric: str = "auto",
        pos_label: ClassLabel | None = None,
        horizon: float | None = None,
        class_prior: ClassPrior | None = None,
        weight_network: nn.Module | str | None = None,
        categorical_nuisance: CategoricalChoice = "auto",
        keep_nuisance: bool = False,
        randomization: Literal["reweight", "generate", "both", "none"] = "reweight",
        generator: GeneratorLike | None = None,
        critic: Critic | None = None,
        cv: Splits | None = None,
        epochs: float | Literal["auto"] = "auto",
        batch_size: int | Literal["auto"] = "auto",
        learning_rate: float | Literal["auto"] = "auto",
        channel_axis: ChannelAxis = "auto",
        standardize: bool = True,
        augment: bool = True,
        device: Device = "auto",
        checkpoint: str | PathLike[str] | None = None,
        random_state: Seed = None,
    ) -> None:
        self.network = network
        self.nuisance = nuisance
        self.groups = groups
        self.method = method
        self.strength = strength
        self.max_price = max_price
        self.metric = metric
        self.pos_label = pos_label
        self.horizon = horizon
        self.class_prior = class_prior
        self.weight_network = weight_network
        self.categorical_nuisance = categorical_nuisance
        self.keep_nuisance = keep_nuisance
        self.randomization = randomization
        self.generator = generator
        self.critic = critic
        self.cv = cv
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.channel_axis = channel_axis
        self.standardize = standardize
        self.augment = augment
        self.device = device
        self.checkpoint = checkpoint
        self.random_state = random_state

    @classmethod
    def from_preset(cls, name: str, **settings: Any) -> Self:
        """A classifier with the networks and settings of an experiment in the NuRD paper.

        `name` is "nurd-gaussians", "nurd-mnist" or "nurd-xray". `settings` override the preset's, including
        nested ones such as `critic__steps=20`.
        """
        return from_nurd_preset(cls, name, settings)


class NeuralNuRDRegressor(PredictsValues, BaseNeuralNuRD):
    """A neural regressor that stays accurate when the label's association with a nuisance changes.

    It takes the same X as `NeuralNuRDClassifier`, and trains the same way.

    Parameters
    ----------
    network : torch.nn.Module, PretrainedEncoder or the name of a preset, optional
        By default, a small convolutional network for images and a multilayer perceptron for tables. A
        `PretrainedEncoder` is fine-tuned. Your own module maps a batch to representations or predictions, and a
        linear layer is added.
    nuisance, strength, randomization, generator, critic, cv
        As in `NeuralNuRDClassifier`.
    epochs, batch_size, learning_rate, channel_axis, standardize, augment, device, checkpoint
        As in `NeuralNuRDClassifier`.
    groups, method, max_price, metric, categorical_nuisance, keep_nuisance, random_state
        As in `NuRDRegressor`. The fitted attributes are the same too.
    """

    _tag = "neural-nurd-regressor"

    def __init__(
        self,
        network: nn.Module | PretrainedEncoder | str | None = None,
        *,
        nuisance: Source | ColumnNames | None = None,
        groups: ColumnNames | None = None,
        method: str = "NuRD",
        strength: float | Literal["auto"] = "auto",
        max_price: float | None = None,
        metric: str = "auto",
        categorical_nuisance: CategoricalChoice = "auto",
        keep_nuisance: bool = False,
        randomization: Literal["reweight", "generate", "both", "none"] = "reweight",
        generator: GeneratorLike | None = None,
        critic: Critic | None = None,
        cv: Splits | None = None,
        epochs: float | Literal["auto"] = "auto",
        batch_size: int | Literal["auto"] = "auto",
        learning_rate: float | Literal["auto"] = "auto",
        channel_axis: ChannelAxis = "auto",
        standardize: bool = True,
        augment: bool = True,
        device: Device = "auto",
        checkpoint: str | PathLike[str] | None = None,
        random_state: Seed = None,
    ) -> None:
        self.network = network
        self.nuisance = nuisance
        self.groups = groups
        self.method = method
        self.strength = strength
        self.max_price = max_price
        self.metric = metric
        self.categorical_nuisance = categorical_nuisance
        self.keep_nuisance = keep_nuisance
        self.randomization = randomization
        self.generator = generator
        self.critic = critic
        self.cv = cv
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.channel_axis = channel_axis
        self.standardize = standardize
        self.augment = augment
        self.device = device
        self.checkpoint = checkpoint
        self.random_state = random_state


def restore_network(content: dict[str, Any], network: nn.Module | None) -> BaseNuRD:
    """Rebuild a saved model. If it was fitted with the user's own module, `network` has the same architecture."""

    def rebuilt(saved: Any) -> NetworkPredictor:
        if saved.backbone is None:
            body = saved.body.resolve(network, NURD_NETWORKS.values())
            return NetworkPredictor.restored(saved, lambda: new_body(body, saved.layout.shape))
        if network is not None:
            raise UnspurError(
                f"network is given, but the file holds {saved.backbone.name} itself. Leave it out."
            )
        return NetworkPredictor.restored(saved, saved.backbone.untrained)

    cls = NeuralNuRDClassifier if content["fit"].held_out.label.task.has_classes else NeuralNuRDRegressor
    result = Result(content["fit"].with_predictors(rebuilt))
    return restored(cls, content, result, **nested_from_saved(content["settings"], network))
