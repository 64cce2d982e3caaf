"""The estimator: its settings, its fit, and the way into the latent and out of it."""

from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from ..._data.images import full_scale
from ..._errors import UnspurError
from ..._nuisance.sources.inferred import ReferenceModel
from ..._seeds import draw_seed
from .._checks import check_amounts, check_counts, check_word, choose_device
from .._classifier import NetworkClassifier
from .._data import Examples, Layout, is_dataset
from .._loop import Schedule, train
from .._randomness import seeded
from .._reader import Reader, read_classes
from .network import SplitNetwork, takes_bernoulli
from .reference import VAEReference

_LIKELIHOODS = ("auto", "bernoulli", "gaussian")
_EPOCHS, _FEWEST_STEPS, _MOST_STEPS = 3, 600, 2000


class SplitVAE(ReferenceModel, NetworkClassifier):
    """A β-VAE with a classifier on a small part of its latent, meant to learn the shortcut and nothing else.

    It is a `reference` for `IRMClassifier` and for `Inferred`. From "Learning Disentangled Representations for
    Environment Inference in Out-of-distribution Generalization".

    Parameters
    ----------
    latent : int
        The units of the latent, in both parts together.
    spurious_share : float
        The paper's p: the share of the latent that the classifier sees, above 0 and below 0.5.
    beta, classifier_weight : float
        The paper's β and λ, which weigh the divergence and the classifier's loss.
    width : int
        Of the three hidden layers of the encoder, and of the decoder.
    likelihood : "auto", "bernoulli" or "gaussian"
        "auto" takes inputs from 0 to 1, where white is 1, for Bernoulli pixels. Others are standardised, and
        Gaussian with variance 1.
    epochs : "auto" or float
        "auto" is three, but from 600 to 2,000 steps.
    batch_size : int
        The rows in a step.
    learning_rate : float
        Of Adam.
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
    steps_ : int
        How long it trained.
    """

    def __init__(
        self,
        *,
        latent: int = 64,
        spurious_share: float = 0.25,
        beta: float = 0.5,
        classifier_weight: float = 1.0,
        width: int = 256,
        likelihood: str = "auto",
        epochs: Any = "auto",
        batch_size: int = 128,
        learning_rate: float = 1e-3,
        channel_axis: int | str = "auto",
        device: Any = "auto",
        random_state: Any = None,
    ) -> None:
        self.latent = latent
        self.spurious_share = spurious_share
        self.beta = beta
        self.classifier_weight = classifier_weight
        self.width = width
        self.likelihood = likelihood
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.channel_axis = channel_axis
        self.device = device
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Train on `X`, which is images, a table or a torch Dataset, and on a class for each row."""
        self._check_settings()
        device, seed = choose_device(self.device), draw_seed(self.random_state)
        reader, examples = Reader.fit(X, self.channel_axis, standardise=False)
        label = read_classes(y, len(examples))
        assert label.classes is not None
        is_bernoulli = takes_bernoulli(self.likelihood, _is_in_range(examples))
        if not is_bernoulli and reader.encoder is None:
            reader = replace(reader, layout=Layout.fit(examples))
        with seeded(seed):
            network = self._new_network(int(np.prod(examples.item_shape)), len(label.classes), is_bernoulli)
        network.to(device)
        codes = torch.tensor(label.values, device=device).long()

        def loss(rows: np.ndarray, progress: float = 1) -> Tensor:
            return network.loss(reader.layout.batch(examples, rows, device).flatten(1), codes[rows])

        schedule = self._schedule(len(examples))
        train(
            network,
            loss,
            lambda: float(loss(next(examples.blocks()))),
            np.ones(len(examples)),
            schedule,
            seed,
            "Training the VAE",
        )
        self._reader = reader
        self._axis = examples.pixels.channel_axis if examples.pixels and not is_dataset(X) else 1
        self.classes_, self._network, self.steps_ = label.classes, network.cpu(), schedule.steps
        return self

    def encode(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """The means of the latent's spurious part and of its core part, as two matrices."""
        check_is_fitted(self)
        means = self._run(nn.Sequential(nn.Flatten(), self._network.encoder, self._network.mean), X)
        return means[:, : self._network.n_spurious], means[:, self._network.n_spurious :]

    def decode(self, spurious: Any, core: Any) -> np.ndarray:
        """The expected input, laid out as in `fit`, where white is 1.

        A table that holds more than finite numbers comes back in its encoded columns.
        """
        check_is_fitted(self)
        network, layout = self._network.cpu(), self._reader.layout
        widths = network.n_spurious, network.mean.out_features - network.n_spurious
        shapes = np.shape(spurious), np.shape(core)
        if shapes != tuple((*shapes[0][:1], width) for width in widths):
            raise UnspurError(
                f"The parts have shapes {shapes[0]} and {shapes[1]}. Give (n, {widths[0]}) and (n, {widths[1]}), "
                "as encode does."
            )
        with torch.no_grad():
            decoded = network.decoder(torch.tensor(np.hstack([spurious, core]), dtype=torch.float32))
        values = (decoded.sigmoid() if network.is_bernoulli else decoded).numpy().reshape(-1, *layout.shape)
        values = values * layout.spread + layout.centre
        return values[:, 0] if self._axis is None else np.moveaxis(values, 1, self._axis)

    def _as_reference(self) -> VAEReference:
        """For `Inferred`."""
        return VAEReference(self)

    def _outputs(self, X: Any) -> np.ndarray:
        return self._run(nn.Sequential(nn.Flatten(), self._network), X)

    def _new_network(self, n_inputs: int, n_classes: int, is_bernoulli: bool) -> SplitNetwork:
        return SplitNetwork(
            n_inputs,
            n_classes,
            width=self.width,
            latent=self.latent,
            n_spurious=max(1, int(self.spurious_share * self.latent)),
            beta=self.beta,
            classifier_weight=self.classifier_weight,
            is_bernoulli=is_bernoulli,
        )

    def _schedule(self, n_rows: int) -> Schedule:
        schedule = Schedule.adam(
            n_rows, _EPOCHS if self.epochs == "auto" else self.epochs, self.batch_size, self.learning_rate
        )
        steps = (
            np.clip(schedule.steps, _FEWEST_STEPS, _MOST_STEPS) if self.epochs == "auto" else schedule.steps
        )
        return replace(schedule, steps=int(steps), checks=1)

    def _check_settings(self) -> None:
        check_counts(self, "latent", least=3)
        check_counts(self, "width", "batch_size")
        check_amounts(self, "beta", "classifier_weight", may_be_zero=True)
        check_amounts(self, "learning_rate")
        check_amounts(self, "epochs", words=("auto",))
        check_word("likelihood", self.likelihood, _LIKELIHOODS)
        if not (isinstance(self.spurious_share, Real) and 0 < self.spurious_share < 0.5):
            raise UnspurError(
                f"spurious_share is {self.spurious_share!r}, but the spurious part must be the smaller one. "
                "Give a share above 0 and below 0.5."
            )


def _is_in_range(examples: Examples) -> bool:
    return all(
        block.min() >= 0 and block.max() <= (full_scale(block.dtype) if block.ndim == 4 else 1)
        for block in map(examples.fetch, examples.blocks())
    )
