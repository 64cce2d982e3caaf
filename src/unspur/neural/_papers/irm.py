"""Invariant risk minimisation, with environments that are known, inferred, or made from a nuisance.

This module holds the estimator, its presets and its saved form. `environments.py` builds the environments, and
`invariance.py` has the objective.
"""

from os import PathLike
from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted, has_fit_parameter
from torch import nn

from ..._data.schema import Schema
from ..._data.task import Classification
from ..._errors import UnspurError
from ..._estimators.settings import from_settings, restored_settings, saved_settings
from ..._io.model_file import write_model
from ..._nuisance.encoding import as_rows
from ..._process_state import keeps_warning_filters
from ..._records import record
from ..._seeds import Seed, draw_seed
from ..._types import ArrayLike, Features
from .._device import Device, choose_device
from .._inputs import ChannelAxis, Examples, InputLayout
from .._networks import Architecture, Body, NamedBody, Network, built_in_body, check_output, new_body
from .._predictor import NetworkPredictor, SavedNetworks
from .._randomness import seeded
from .._saved_settings import nested_from_saved, nested_to_saved
from .._settings import check_choice, check_flag, check_integers, check_numbers
from .classifier import LabelledExamples, NetworkClassifier, set_fitted
from .environments import (
    SPLITS,
    Environments,
    generated,
    infer_environment,
    partition,
    read_environment,
    reweighted,
)
from .generators.base import GeneratorLike
from .generators.randomization import new_generator
from .invariance import IRMSchedule, train_invariant
from .networks import NURD_NETWORKS, read_network
from .settings import Presets, check_generator, inherit_settings, with_preset
from .vae import SplitVAE

_WIDTH = 390
_MAX_FLAT_VALUES = 3 * 32 * 32  # By default, inputs up to this size are flattened for a perceptron.

_IRM: dict[str, Any] = {
    "network": "irm-mnist",
    "strength": 91_257.0,
    "warm_up": 190,
    "l2": 1.1e-3,
    "steps": 501,
    "batch_size": None,
    "learning_rate": 4.9e-4,
    "standardize": False,
}
_INFERRED = _IRM | {"strength": 191_257.0, "split": "gradient", "split_steps": 10_000}
_VAE: dict[str, Any] = {"classifier_weight": 1.0, "likelihood": "learned-variance"}

PRESETS: Presets = {
    "irm-mnist": lambda: dict(_IRM),
    "eiil-mnist": lambda: _INFERRED | {"reference": "plain", "reference_epochs": None},
    "vae-mnist-1": lambda: _INFERRED | {"reference": SplitVAE(**_VAE)},
    # Beside a learned variance the classifier is slow to learn ten colours. Smaller batches give it more steps.
    "vae-mnist-2": lambda: (
        _INFERRED | {"reference": SplitVAE(batch_size=64, learning_rate=2e-3, **_VAE), "split_steps": 30_000}
    ),
    "vae-celeba": lambda: _INFERRED | {"reference": SplitVAE(latent=128, **_VAE), "standardize": True},
}

_MAX_VALUES_PER_BATCH, _MAX_ROWS_PER_BATCH, _MIN_ROWS_PER_BATCH = 400_000, 8192, 256
_WARM_UP_FRACTION = 0.4  # The default warm-up takes this part of the steps.
_REFERENCE_STEPS = 20  # A plain reference model stops after this many steps by default.


def _flat_built_in(shape: tuple[int, ...]) -> nn.Module:
    return nn.Sequential(nn.Flatten(), built_in_body((int(np.prod(shape)),)))


def _irm_perceptron(shape: tuple[int, ...]) -> nn.Module:
    first, second = nn.Linear(int(np.prod(shape)), _WIDTH), nn.Linear(_WIDTH, _WIDTH)
    return nn.Sequential(nn.Flatten(), first, nn.ReLU(inplace=True), second, nn.ReLU(inplace=True))


# Their layers are part of the model format, so a change needs a new name.
_FLAT, _PERCEPTRON = NamedBody("built-in-flat-1", _flat_built_in), NamedBody("irm-mnist", _irm_perceptron)


def _read_body(network: object) -> Body:
    return _PERCEPTRON if network == _PERCEPTRON.name else read_network(network)


def _new_network(body: Body, shape: tuple[int, ...], n_outputs: int) -> Network:
    network = Network(new_body(body, shape), shape, n_outputs)
    if body is _PERCEPTRON:
        for layer in network.modules():
            if isinstance(layer, nn.Linear):
                nn.init.xavier_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)
    return network


def _check_settings(model: "IRMClassifier") -> None:
    _read_body(model.network)
    if not (isinstance(model.reference, SplitVAE) or model.reference in (None, "plain", "vae")):
        raise UnspurError(f"reference is {model.reference!r}. Give None, 'plain', 'vae' or a SplitVAE(...).")
    check_choice("split", model.split, SPLITS)
    check_choice("randomization", model.randomization, ("reweight", "generate"))
    check_generator(model.generator, model.randomization)
    check_numbers(model, "strength", "l2", may_be_zero=True)
    check_numbers(model, "learning_rate")
    check_numbers(model, "reference_epochs", choices=("auto", None))
    check_integers(model, "steps", "split_steps")
    check_integers(model, "warm_up", minimum=0, choices=("auto",))
    check_integers(model, "batch_size", minimum=4, choices=("auto", None))
    check_flag(model, "standardize")
    if model.strength > 1 and model.warm_up != "auto" and model.warm_up >= model.steps:
        raise UnspurError(
            f"warm_up is {model.warm_up} of {model.steps} steps, so the strength would never apply. Lower it."
        )


def _choose_schedule(model: "IRMClassifier", n_rows: int, shape: tuple[int, ...]) -> IRMSchedule:
    batch_size = model.batch_size
    if batch_size == "auto":
        max_rows = _MAX_VALUES_PER_BATCH // int(np.prod(shape))
        max_rows = int(np.clip(max_rows, _MIN_ROWS_PER_BATCH, _MAX_ROWS_PER_BATCH))
        batch_size = None if n_rows <= max_rows else max_rows
    warm_up = int(_WARM_UP_FRACTION * model.steps) if model.warm_up == "auto" else model.warm_up
    return IRMSchedule(model.strength, warm_up, model.l2, model.steps, batch_size, model.learning_rate)


class IRMClassifier(NetworkClassifier):
    """A network trained with the IRMv1 penalty of "Invariant Risk Minimization", on images or a table.

    The loss is the mean over environments e of Rₑ(f) + strength · (dRₑ(w f) / dw at w = 1)², plus an L2 penalty.
    Rₑ is the cross-entropy in environment e, and f the logits.

    Unlike the NuRD estimators' `score`, this one is ordinary accuracy, which rewards the shortcut. In a parameter
    search, score with `unspur.metrics.worst_case_scorer`.

    Parameters
    ----------
    network : torch.nn.Module or "irm-mnist", optional
        The body, which is copied and given a linear head. By default one is chosen for the input's shape.
    reference : "plain", "vae" or SplitVAE, optional
        The model from whose errors two environments are inferred. "plain" is this network without the penalty.
    reference_epochs : "auto", None or float
        How long to train the reference. For "plain", "auto" means 20 steps and None means `steps`. For a VAE, both
        keep its own setting.
    split : "closed-form" or "gradient"
        How the environments are inferred. "closed-form" computes the optimal assignment of rows. "gradient"
        optimises each row's probability of assignment, and then samples from it.
    split_steps : int
        The number of Adam steps for `split="gradient"`.
    randomization : "reweight" or "generate"
        How a nuisance gives the second environment, in which it is independent of the label.
    generator : object with `fit(X, y, nuisance)` and `sample(y, nuisance, random_state=)`, optional
        The model of p(x | y, z) for "generate". The default is as in `NeuralNuRDClassifier`.
    strength : float
        The weight of the IRMv1 penalty.
    warm_up : "auto" or int
        The number of initial steps in which the strength is at most 1. "auto" is 40% of `steps`.
    l2 : float
        The weight of the sum of squared parameters.
    steps : int
        The number of training steps. The weights after the last step are kept.
    batch_size : "auto", None or int
        None uses all rows in each step, as "auto" does on small data.
    learning_rate : float
        The learning rate of Adam.
    standardize : bool
        Standardise each channel or column. If False, numbers are left unchanged and pixels are scaled to [0, 1].
    channel_axis : "auto", 1 or -1
        The axis of the images' channels.
    device : "auto", str or torch.device
        "auto" uses CUDA if it is available.
    random_state : int, NumPy generator or None
        The seed of all random choices in `fit`.

    Attributes
    ----------
    classes_ : array
        The label's classes, sorted.
    environment_ : array of shape (n_rows,) or None
        The environments that were given or inferred. If inferred, it is 1 for the rows that the reference tends to
        get wrong, and 0 for the others. It is None after a fit on a nuisance, and is not saved.
    reference_ : SplitVAE, IRMClassifier or None
        The fitted reference. It is not saved.
    """

    _tag: ClassVar[str] = "irm-classifier"
    __metadata_request__fit: ClassVar = {"environment": True, "nuisance": True, "groups": True}

    def __init__(
        self,
        network: nn.Module | str | None = None,
        *,
        reference: SplitVAE | Literal["plain", "vae"] | None = None,
        reference_epochs: float | Literal["auto"] | None = "auto",
        split: Literal["closed-form", "gradient"] = "closed-form",
        split_steps: int = 10_000,
        randomization: Literal["reweight", "generate"] = "reweight",
        generator: GeneratorLike | None = None,
        strength: float = 10_000.0,
        warm_up: int | Literal["auto"] = "auto",
        l2: float = 1e-3,
        steps: int = 500,
        batch_size: int | Literal["auto"] | None = "auto",
        learning_rate: float = 1e-3,
        standardize: bool = True,
        channel_axis: ChannelAxis = "auto",
        device: Device = "auto",
        random_state: Seed = None,
    ) -> None:
        self.network = network
        self.reference = reference
        self.reference_epochs = reference_epochs
        self.split = split
        self.split_steps = split_steps
        self.randomization = randomization
        self.generator = generator
        self.strength = strength
        self.warm_up = warm_up
        self.l2 = l2
        self.steps = steps
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.standardize = standardize
        self.channel_axis = channel_axis
        self.device = device
        self.random_state = random_state

    @classmethod
    def from_preset(cls, name: str, **settings: Any) -> Self:
        """A classifier with the settings of a published experiment.

        `name` is "irm-mnist", "eiil-mnist", "vae-mnist-1", "vae-mnist-2" or "vae-celeba". `settings` override the
        preset's, including nested ones such as `reference__width=64`.
        """
        return with_preset(cls, PRESETS, name, settings)

    @keeps_warning_filters
    def fit(
        self,
        X: Features,
        y: ArrayLike,
        *,
        environment: ArrayLike | None = None,
        nuisance: Features | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Train on environments that are given, made from a nuisance, or inferred by the `reference`.

        Parameters
        ----------
        X : images, a table or a torch Dataset
            The features.
        y : array-like of shape (n_rows,)
            The classes.
        environment : array-like of shape (n_rows,), optional
            Each row's environment, such as its hospital.
        nuisance : array-like, data frame or images, optional
            Each row's nuisance, in place of `environment`.
        groups : array-like of shape (n_rows,), optional
            Rows of one group are held out together while the nuisance's weights or generator are fitted.
        """
        _check_settings(self)
        self._check_one_source(environment, nuisance)
        seed = draw_seed(self.random_state)
        data = LabelledExamples.read(X, y, self.channel_axis)
        layout, reference = data.layout(self.standardize), None
        check_output(_read_body(self.network), layout.batch(data.examples, np.arange(2), "cpu"), "network")
        if self.reference is not None:
            reference = self._fit_reference(X, y, data, layout, seed + 1)
            logits = reference.decision_function(X)
            environment = infer_environment(logits, data.label.values, self.split, self.split_steps, seed)
            environments = partition(data, environment)
        elif environment is not None:
            environments = partition(data, read_environment(environment, data.label))
        elif self.randomization == "reweight":
            environments = reweighted(data, nuisance, groups, seed)
        else:
            generator = self._fit_generator(data, nuisance, groups, seed)
            environments = generated(data, layout, generator, nuisance, groups, seed)
        self._train(data, layout, environments, seed)
        self.environment_ = None if environment is None else np.array(environment).ravel()
        self.reference_ = reference
        return self

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model, with its preprocessing, to one file without pickle. `unspur.load` reads it."""
        check_is_fitted(self)
        settings = saved_settings(nested_to_saved(self.get_params(deep=False)))
        fit = SavedIRM(self._columns, self.classes_, None, self._predictor.saved())
        write_model(path, {"model": self._tag, "settings": settings, "fit": fit})

    def _check_one_source(self, environment: ArrayLike | None, nuisance: Features | None) -> None:
        sources = {"environment": environment, "nuisance": nuisance, "reference": self.reference}
        given = [name for name, value in sources.items() if value is not None]
        if not given:
            raise UnspurError(
                "IRM compares environments, but there are none. Pass fit(X, y, environment=site), make them "
                "with fit(X, y, nuisance=site), or infer them with IRMClassifier(reference='vae')."
            )
        if len(given) > 1:
            raise UnspurError(f"Environments would come from {' and from '.join(given)}. Give one of them.")
        if self.randomization == "generate" and nuisance is None:
            raise UnspurError(
                f"randomization is 'generate', but environments come from {given[0]}, so nothing would be generated. "
                "Pass fit(X, y, nuisance=site) instead, or leave randomization out."
            )

    def _fit_generator(
        self, data: LabelledExamples, nuisance: Features, groups: ArrayLike | None, seed: int
    ) -> GeneratorLike:
        X = data.features.fetch_all() if isinstance(data.features, Examples) else data.features
        generator = new_generator(self.generator, X, seed, self.device)
        extras = {"groups": groups} if groups is not None and has_fit_parameter(generator, "groups") else {}
        generator.fit(X, data.label.y, as_rows(nuisance), **extras)
        return generator

    def _fit_reference(
        self, X: Features, y: ArrayLike, data: LabelledExamples, layout: InputLayout, seed: int
    ) -> NetworkClassifier:
        epochs, n_rows = self.reference_epochs, len(data.label)
        if self.reference != "plain":
            vae = SplitVAE() if self.reference == "vae" else clone(self.reference)
            inherit_settings(vae, random_state=seed, channel_axis=self.channel_axis, device=self.device)
            return vae.set_params(epochs=vae.epochs if epochs in ("auto", None) else epochs).fit(X, y)
        if epochs in ("auto", None):
            steps = self.steps if epochs is None else _REFERENCE_STEPS
        else:
            batch_size = _choose_schedule(self, n_rows, layout.shape).batch_size or n_rows
            steps = int(np.ceil(epochs * n_rows / batch_size))
        plain = clone(self).set_params(reference=None, strength=0.0, steps=steps)
        plain._train(data, layout, partition(data, np.zeros(n_rows, dtype=int)), seed)
        plain.environment_ = plain.reference_ = None
        return plain

    def _train(
        self, data: LabelledExamples, layout: InputLayout, environments: Environments, seed: int
    ) -> None:
        body, n_outputs = _read_body(self.network), data.label.task.n_outputs
        if body is None and np.prod(layout.shape) <= _MAX_FLAT_VALUES:
            body = _FLAT  # The penalty needs large batches, which convolutions make slow on a CPU.
        with seeded(seed):
            network = _new_network(body, layout.shape, n_outputs)
        schedule = _choose_schedule(self, len(environments.labels), layout.shape)
        train_invariant(network, environments, layout, schedule, choose_device(self.device), seed)
        predictor = NetworkPredictor.of_one(network, n_outputs, Architecture.of(body), data.encoder, layout)
        set_fitted(self, data.columns, predictor, data.label.class_names)


@record("irm-fit")
class SavedIRM:
    columns: Schema | None
    classes: np.ndarray
    environment: np.ndarray | None  # Each training row's environment. New files hold None, for privacy.
    predictor: SavedNetworks


def restore_irm(content: dict[str, Any], network: nn.Module | None) -> IRMClassifier:
    """Rebuild a saved model. If it was fitted with the user's own module, `network` has the same architecture."""
    settings, fit = content["settings"], content["fit"]
    body = fit.predictor.body.resolve(network, (_FLAT, _PERCEPTRON, *NURD_NETWORKS.values()))
    model = from_settings(IRMClassifier, restored_settings(settings) | nested_from_saved(settings, network))
    shape, n_outputs = fit.predictor.layout.shape, Classification(len(fit.classes)).n_outputs
    predictor = NetworkPredictor.restored(fit.predictor, lambda: _new_network(body, shape, n_outputs))
    set_fitted(model, fit.columns, predictor, fit.classes)
    model.environment_, model.reference_ = fit.environment, None
    return model
