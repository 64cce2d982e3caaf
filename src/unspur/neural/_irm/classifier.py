"""The estimator: where its environments come from, its predictions, and its file."""

from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted
from torch import nn

from ..._api.settings import from_settings, restored_settings, saved_settings
from ..._data.label import Label
from ..._errors import UnspurError
from ..._io.model_file import write_model
from ..._process_state import keeps_warning_filters
from ..._records import record
from ..._seeds import draw_seed
from .._checks import choose_device
from .._classifier import NetworkClassifier
from .._data import Examples
from .._networks import Body, check_output
from .._predictor import state_of, with_state
from .._presets import with_preset
from .._randomness import seeded
from .._reader import Reader, read_classes
from .._saved_settings import restored_parts, saved_parts
from .._settings import hand_on
from .._targets import count_outputs
from .._vae import SplitVAE
from .environments import Environments, generated, partition, read_environment, reweighted, savable
from .presets import BODIES, PRESETS, choose_body, new_network
from .settings import check_settings, choose_recipe
from .split import infer_environment
from .training import train_invariant

_EARLY_STEPS = 20


@record("irm")
class SavedIRM:
    reader: Reader
    classes: np.ndarray
    environment: np.ndarray | None
    body: Body
    state: dict[str, np.ndarray]


class IRMClassifier(NetworkClassifier):
    """A network trained with the IRMv1 penalty of "Invariant Risk Minimization", on images or a table.

    Its `score` is plain accuracy, unlike that of the NuRD estimators, and so rewards the shortcut. In a search, score
    with `unspur.metrics.worst_case_scorer`.

    Parameters
    ----------
    network : torch.nn.Module or "irm-mnist", optional
        The body, which is copied and given a linear head. By default one is built to suit the input.
    reference : "plain", "vae" or SplitVAE, optional
        The model from which two environments are inferred. "plain" is this network without the penalty.
    reference_epochs : "auto", None or float
        "auto" stops a plain reference after 20 steps, and None trains it for `steps`. Both leave a VAE as it is.
    split : "closed-form" or "gradient"
        How the reference's rows are split: the best split in one pass, or a Bernoulli draw from a soft one.
    split_steps : int
        Of Adam on the soft split.
    randomization : "reweight" or "generate"
        How a nuisance gives the second environment, in which it is independent of the label.
    generator : object with `fit(X, y, nuisance)` and `sample(y, nuisance, random_state=)`, optional
        For "generate". The default is that of `NeuralNuRDClassifier`.
    strength : float
        The penalty's weight.
    warm_up : "auto" or int
        The first steps, in which the strength is at most 1. "auto" is 40% of them.
    l2 : float
        The weight on the sum of squared parameters.
    steps : int
        How long to train. The last state is kept.
    batch_size : "auto", None or int
        None takes all rows at each step, as "auto" does on small data.
    learning_rate : float
        Of Adam.
    standardize : bool
        Scale each channel or column. Otherwise numbers go in as they are, and white is 1.
    channel_axis : "auto", 1 or -1
        Where images have their channels.
    device : "auto", str or torch.device
        "auto" takes CUDA if there is one.
    random_state : int, NumPy generator or None
        Seeds the fit.

    Attributes
    ----------
    classes_ : array
        The label's classes, sorted.
    environment_ : array of shape (n_rows,) or None
        As given, or as inferred: 1 for the rows that go against the reference, and 0 for the rest. None after a
        fit on a nuisance. A model file holds objects such as dates as text.
    reference_ : SplitVAE, IRMClassifier or None
        The fitted reference. It is not saved.
    """

    _tag: ClassVar[str] = "irm-classifier"
    __metadata_request__fit: ClassVar = {"environment": True, "nuisance": True, "groups": True}

    _network: nn.Module
    _body: Body

    def __init__(
        self,
        network: nn.Module | str | None = None,
        *,
        reference: Any = None,
        reference_epochs: Any = "auto",
        split: str = "closed-form",
        split_steps: int = 10_000,
        randomization: str = "reweight",
        generator: Any = None,
        strength: float = 10_000.0,
        warm_up: Any = "auto",
        l2: float = 1e-3,
        steps: int = 500,
        batch_size: Any = "auto",
        learning_rate: float = 1e-3,
        standardize: bool = True,
        channel_axis: int | str = "auto",
        device: Any = "auto",
        random_state: Any = None,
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

        `name` is "irm-mnist", "eiil-mnist", "vae-mnist-1", "vae-mnist-2" or "vae-celeba". `settings` overrule the
        preset's, and may reach into its parts, as in `reference__width=64`.
        """
        return with_preset(cls, PRESETS, name, settings)

    @keeps_warning_filters
    def fit(
        self, X: Any, y: Any, *, environment: Any = None, nuisance: Any = None, groups: Any = None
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
        check_settings(self)
        self._check_one_source(environment, nuisance)
        seed = draw_seed(self.random_state)
        reader, examples = Reader.fit(X, self.channel_axis, self.standardize)
        label, reference = read_classes(y, len(examples)), None
        check_output(self.network, reader.layout.batch(examples, np.arange(2), "cpu"), "network")
        if self.reference is not None:
            reference = self._fit_reference(X, y, reader, examples, label, seed + 1)
            logits = reference.decision_function(X)
            environment = infer_environment(logits, label.values, self.split, self.split_steps, seed)
            environments = partition(examples, label, environment)
        elif environment is not None:
            environments = partition(examples, label, read_environment(environment, label))
        elif self.randomization == "reweight":
            environments = reweighted(examples, label, nuisance, groups, seed)
        else:
            environments = generated(self, X, reader, examples, label, nuisance, groups, seed)
        self._train(reader, label, environments, seed)
        self.environment_ = None if environment is None else np.array(environment).ravel()
        self.reference_ = reference
        return self

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model, with its preprocessing, to one file without pickle. `unspur.load` reads it."""
        check_is_fitted(self)
        settings = saved_settings(saved_parts(self.get_params(deep=False)))
        environment = savable(self.environment_)
        fit = SavedIRM(self._reader, self.classes_, environment, self._body, state_of(self._network))
        write_model(path, {"model": self._tag, "settings": settings, "fit": fit})

    @classmethod
    def _restore(cls, content: dict[str, Any], network: nn.Module | None = None) -> Self:
        saved, fit = content["settings"], content["fit"]
        body = fit.body.to_build(network, BODIES)
        model = from_settings(cls, restored_settings(saved) | restored_parts(saved, network))
        shape, n_outputs = fit.reader.layout.shape, count_outputs(len(fit.classes))
        with seeded(0):
            model._network = with_state(lambda: new_network(body, shape, n_outputs), fit.state)
        model._reader, model._body, model.classes_ = fit.reader, fit.body, fit.classes
        model.environment_, model.reference_ = fit.environment, None
        return model

    def _check_one_source(self, environment: Any, nuisance: Any) -> None:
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

    def _fit_reference(
        self, X: Any, y: Any, reader: Reader, examples: Examples, label: Label, seed: int
    ) -> Any:
        epochs = self.reference_epochs
        if self.reference != "plain":
            vae = SplitVAE() if self.reference == "vae" else clone(self.reference)
            hand_on(vae, random_state=seed, channel_axis=self.channel_axis, device=self.device)
            return vae.set_params(epochs=vae.epochs if epochs in ("auto", None) else epochs).fit(X, y)
        if epochs in ("auto", None):
            steps = self.steps if epochs is None else _EARLY_STEPS
        else:
            batch_size = choose_recipe(self, len(label), examples.item_shape).batch_size or len(label)
            steps = int(np.ceil(epochs * len(label) / batch_size))
        plain = clone(self).set_params(reference=None, strength=0.0, steps=steps)
        plain._train(reader, label, partition(examples, label, np.zeros(len(label), dtype=int)), seed)
        plain.environment_ = plain.reference_ = None
        return plain

    def _train(self, reader: Reader, label: Label, environments: Environments, seed: int) -> None:
        assert label.classes is not None
        shape = reader.layout.shape
        body = choose_body(self.network, shape)
        chosen = self.network if isinstance(self.network, nn.Module) else body.name
        with seeded(seed):
            network = new_network(chosen, shape, count_outputs(label.n_classes))
        recipe = choose_recipe(self, len(environments.labels), shape)
        train_invariant(network, environments, reader.layout, recipe, choose_device(self.device), seed)
        self._reader, self._body, self._network, self.classes_ = reader, body, network, label.classes

    def _outputs(self, X: Any) -> np.ndarray:
        return self._run(self._network, X)


def restore_irm(content: dict[str, Any], network: nn.Module | None) -> IRMClassifier:
    return IRMClassifier._restore(content, network)
