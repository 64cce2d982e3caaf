"""NuRD with networks, for classes and for values."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any, Self

import numpy as np
from torch import nn

from .._errors import UnspurError
from .._estimators.base import BaseNuRD, FitInputs, PredictsClasses, PredictsValues, features_for, restored
from .._nurd.backend import Backend
from .._nurd.result import Fit, Result
from .._nurd.rows import Arguments, Settings
from .._progress import never_silent
from .._seeds import Seed
from ._backend import NetworkBackend
from ._device import Device
from ._inputs import InputLike
from ._networks import new_body
from ._paper_options import NURD_NETWORKS, Critic, GeneratorLike, choose_backend, from_nurd_preset
from ._predictor import NetworkPredictor
from ._pretrained import PretrainedEncoder
from ._pretrained.fine_tuning import columns_read
from ._ranks import Ranks
from ._same_fit import same_fit
from ._saved_settings import nested_from_saved, nested_to_saved


class BaseNeuralNuRD(BaseNuRD):
    network: Any
    checkpoint: str | PathLike[str] | None = None

    @property
    def generator_(self) -> Any:
        """The fitted model of p(x | y, z), which is not saved. Its images have channels first."""
        if self.result_.generator is None:
            raise AttributeError("This model has no generator_.")
        return self.result_.generator

    def embed(self, X: InputLike) -> np.ndarray:
        """The networks' representations, side by side. Only the final score is freed of the nuisance."""
        features = features_for(self, X)
        return self._backend().placed(self.result_.fit.predictor).embed(features)

    def _backend(self) -> NetworkBackend:
        return choose_backend(self)

    @contextmanager
    def _open(self, given: Arguments, settings: Settings, backend: Backend) -> Iterator[FitInputs]:
        if is_tuned := isinstance(self.network, PretrainedEncoder):
            settings = replace(settings, columns_read=partial(columns_read, self.network))
        with (
            never_silent() if is_tuned else nullcontext(),
            self._open_on_ranks(given, settings, backend) as ready,
        ):
            yield ready

    @contextmanager
    def _open_on_ranks(self, given: Arguments, settings: Settings, backend: Backend) -> Iterator[FitInputs]:
        ranks = Ranks.connect()
        if ranks.count == 1 and self.checkpoint is None:
            with super()._open(given, settings, backend) as ready:
                yield ready
            return
        with same_fit(self, settings.method, given, backend.reader, ranks) as (synced, folder):
            settings = replace(settings, random_state=synced.random_state)
            with (
                super()._open(given, settings, synced._backend()) as ready,
                nullcontext() if folder is None else folder.in_use(),
            ):
                yield ready

    def _to_save(self, result: Result) -> tuple[dict[str, Any], Fit]:
        settings = self.get_params(deep=False)
        del settings["checkpoint"]
        return nested_to_saved(settings), replace(result.fit, predictor=result.fit.predictor.saved())


class NeuralNuRDClassifier(PredictsClasses, BaseNeuralNuRD):
    """A neural classifier that stays accurate when the label's association with a nuisance changes.

    Batches are drawn so that the label and the nuisance are independent, and `nuisance_penalty` penalises the
    logits' correlation with the nuisance. A last linear layer, fitted on held-out rows, removes what remains.

    X is images of shape (n, h, w) or with channels, a table, or a torch Dataset whose items are inputs or tuples
    that start with one. Under `torchrun`, every rank calls `fit` with all the rows, and they share each batch.

    Parameters
    ----------
    network : torch.nn.Module, PretrainedEncoder or the name of a preset, optional
        A `PretrainedEncoder` is fine-tuned, on images or texts. Your own module
        turns a batch, with channels first, into representations or logits; a linear layer is added. It is copied,
        not changed. It gets 8- and 16-bit pixels scaled to [0, 1], and other pixels as they are. By default, a small
        convolutional network for images and a perceptron for tables.
    nuisance : source, or column names of a table, optional
        Such as `unspur.sources.Border()`. Values for each row, which may be images, go to `fit` instead.
    strength : "auto" or float
        A number weighs the penalty in training and in the last layer. "auto" trains with a mild one, and chooses the
        last layer's by the worst case on held-out rows. 0 only reweights.
    randomization : "reweight", "generate", "both" or "none"
        How the label and the nuisance are made independent: by weights, by rows drawn from a model of
        p(x | y, z), or by both pooled. "none" with `strength=0` is a plain fit.
    generator : object with `fit(X, y, nuisance)` and `sample(y, nuisance, random_state=)`, optional
        For "generate" and "both". By default `GaussianGenerator` for tables, `PixelCNNGenerator` for images with
        two pixel values, and `VQVAEGenerator` for other images. It gets images with channels first. The fitted
        copy is `generator_`.
    critic : Critic, optional
        Train as the paper does, with the critic's estimate of mutual information as the penalty. There is then
        no last layer to fit, "auto" is a strength of 1, and the optimiser is plain Adam.
    weight_network : torch.nn.Module or the name of a preset, optional
        The model of p(y | z). By default counts or a cross-fitted table model give the weights.
    cv : int, splitter or list of index pairs, optional
        By default three folds, each with its own network, or one held-out eighth when rows are plenty. With a
        critic or a generator, one held-out fifth.
    epochs, batch_size, learning_rate : "auto" or number
        For each network. The state that is kept is chosen by the held-out loss plus the penalty.
    channel_axis : "auto", 1 or -1
    device : "auto", str or torch.device
        "auto" takes CUDA if there is one, and under `torchrun` the rank's own GPU.
    checkpoint : folder, optional
        Where training is saved about once a minute. The same fit, run again, goes on from there.
    groups, method, max_price, metric, pos_label, class_prior, categorical_nuisance, keep_nuisance, random_state
        As in `NuRDClassifier`, whose attributes it has too.
    """

    _tag = "neural-nurd-classifier"

    def __init__(
        self,
        network: nn.Module | PretrainedEncoder | str | None = None,
        *,
        nuisance: Any = None,
        groups: Any = None,
        method: str = "NuRD",
        strength: float | str = "auto",
        max_price: float | None = None,
        metric: str = "auto",
        pos_label: Any = None,
        class_prior: Any = None,
        weight_network: nn.Module | str | None = None,
        categorical_nuisance: Any = "auto",
        keep_nuisance: bool = False,
        randomization: str = "reweight",
        generator: GeneratorLike | None = None,
        critic: Critic | None = None,
        cv: Any = None,
        epochs: float | str = "auto",
        batch_size: int | str = "auto",
        learning_rate: float | str = "auto",
        channel_axis: int | str = "auto",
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
        self.device = device
        self.checkpoint = checkpoint
        self.random_state = random_state

    @classmethod
    def from_preset(cls, name: str, **settings: Any) -> Self:
        """A classifier with the networks and settings of an experiment in the NuRD paper.

        `name` is "nurd-gaussians", "nurd-mnist" or "nurd-xray". `settings` overrule the preset's, and may
        reach into its parts, as in `critic__steps=20`.
        """
        return from_nurd_preset(cls, name, settings)


class NeuralNuRDRegressor(PredictsValues, BaseNeuralNuRD):
    """A neural regressor that stays accurate when the label's association with a nuisance changes.

    It takes the same X as `NeuralNuRDClassifier`, and trains the same way.

    Parameters
    ----------
    network : torch.nn.Module, PretrainedEncoder or the name of a preset, optional
        A `PretrainedEncoder` is fine-tuned. Your own module
        turns a batch, with channels first, into representations or values; a linear layer is added. By default, a
        small convolutional network for images and a perceptron for tables.
    nuisance, strength, randomization, generator, critic, cv
        As in `NeuralNuRDClassifier`.
    epochs, batch_size, learning_rate, channel_axis, device, checkpoint
        As in `NeuralNuRDClassifier`.
    groups, method, max_price, metric, categorical_nuisance, keep_nuisance, random_state
        As in `NuRDRegressor`, whose attributes it has too.
    """

    _tag = "neural-nurd-regressor"

    def __init__(
        self,
        network: nn.Module | PretrainedEncoder | str | None = None,
        *,
        nuisance: Any = None,
        groups: Any = None,
        method: str = "NuRD",
        strength: float | str = "auto",
        max_price: float | None = None,
        metric: str = "auto",
        categorical_nuisance: Any = "auto",
        keep_nuisance: bool = False,
        randomization: str = "reweight",
        generator: GeneratorLike | None = None,
        critic: Critic | None = None,
        cv: Any = None,
        epochs: float | str = "auto",
        batch_size: int | str = "auto",
        learning_rate: float | str = "auto",
        channel_axis: int | str = "auto",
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
        self.device = device
        self.checkpoint = checkpoint
        self.random_state = random_state


def restore_network(content: dict[str, Any], network: nn.Module | None) -> BaseNuRD:
    """Rebuild a saved model. If it was fitted with the user's own module, `network` is one like it."""
    saved = content["fit"].predictor
    if saved.backbone is None:
        body = saved.body.resolve(network, NURD_NETWORKS.values())
        predictor = NetworkPredictor.restored(saved, lambda: new_body(body, saved.layout.shape))
    elif network is None:
        predictor = NetworkPredictor.restored(saved, saved.backbone.untrained)
    else:
        raise UnspurError(f"network is given, but the file holds all of {saved.backbone.name}. Leave it out.")
    kind = NeuralNuRDRegressor if content["fit"].classes is None else NeuralNuRDClassifier
    result = Result(replace(content["fit"], predictor=predictor))
    return restored(kind, content, result, **nested_from_saved(content["settings"], network))
