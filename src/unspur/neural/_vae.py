"""A β-VAE whose latent splits in two, with a classifier that sees only the smaller, spurious part."""

from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
import torch
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from .._errors import UnspurError, listing
from .._features.images import find_channel_axis, full_scale, image_array, is_images
from ._data import Examples, Layout, is_dataset
from ._learner import run
from ._loop import Schedule, seeded, train
from ._predictor import choose_device
from ._reader import Reader, check_number, draw_seed, read_classes
from ._vae_reference import VAEReference

_LIKELIHOODS = ("auto", "bernoulli", "gaussian")
_EPOCHS, _FEWEST_STEPS, _MOST_STEPS = 3, 600, 2000


class SplitNetwork(nn.Module):
    """Takes a flat matrix. The first `n_spurious` units of the latent are its spurious part."""

    def __init__(
        self,
        n_inputs: int,
        n_classes: int,
        *,
        width: int,
        latent: int,
        n_spurious: int,
        beta: float,
        classifier_weight: float,
        is_bernoulli: bool,
    ) -> None:
        super().__init__()
        self.n_spurious, self.is_bernoulli = n_spurious, is_bernoulli
        self.beta, self.classifier_weight = beta, classifier_weight
        self.encoder = nn.Sequential(*_hidden_layers(n_inputs, width))
        self.mean, self.log_variance = nn.Linear(width, latent), nn.Linear(width, latent)
        self.decoder = nn.Sequential(*_hidden_layers(latent, width), nn.Linear(width, n_inputs))
        self.classifier = nn.Linear(n_spurious, n_classes)

    def forward(self, x: Tensor) -> Tensor:
        """One logit a class, from the mean of the spurious part."""
        return self.classifier(self.mean(self.encoder(x))[:, : self.n_spurious])

    def loss(self, x: Tensor, codes: Tensor) -> Tensor:
        """Eq. 4: reconstruction summed over the inputs, β times the divergence, λ times the cross-entropy."""
        hidden = self.encoder(x)
        mean, log_variance = self.mean(hidden), self.log_variance(hidden).clamp(-20, 10)
        drawn = mean + torch.randn_like(mean) * (log_variance / 2).exp()
        decoded = self.decoder(drawn)
        if self.is_bernoulli:
            reconstruction = nn.functional.binary_cross_entropy_with_logits(decoded, x, reduction="sum")
        else:
            reconstruction = (decoded - x).square().sum() / 2
        divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum() / 2
        errors = nn.functional.cross_entropy(self.classifier(drawn[:, : self.n_spurious]), codes)
        return (reconstruction + self.beta * divergence) / len(x) + self.classifier_weight * errors


def _hidden_layers(n_inputs: int, width: int) -> list[nn.Module]:
    sizes = (n_inputs, width, width)
    return [layer for size in sizes for layer in (nn.Linear(size, width), nn.ReLU(inplace=True))]


class SplitVAE(ClassifierMixin, BaseEstimator):
    """A reference model that is meant to learn the shortcut, and to predict from nothing else.

    From "Learning Disentangled Representations for Environment Inference in Out-of-distribution Generalization".

    Parameters
    ----------
    latent : int
    spurious_share : float
        The paper's p: the share of the latent that the classifier sees, above 0 and below 0.5.
    beta, classifier_weight : float
        The paper's β and λ.
    width : int
        Of the three hidden layers of the encoder, and of the decoder.
    likelihood : "auto", "bernoulli" or "gaussian"
        "auto" takes inputs from 0 to 1, where white is 1, for Bernoulli pixels. Others are standardised, and
        Gaussian with variance 1.
    epochs : "auto" or float
        "auto" is three, but from 600 to 2,000 steps.
    batch_size, learning_rate : of Adam
    channel_axis, device, random_state : as in `NeuralNuRDClassifier`

    Attributes
    ----------
    classes_ : array
    network_ : torch.nn.Module
        With `encoder`, `mean`, `log_variance`, `decoder` and `classifier`.
    steps_ : int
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
        """`X` is images, a Dataset or a table."""
        self._check()
        device, seed = choose_device(self.device), draw_seed(self.random_state)
        reader, examples = Reader.fit(X, self.channel_axis, standardise=False)
        label = read_classes(y, len(examples))
        assert label.classes is not None
        is_bernoulli = self._is_bernoulli(examples)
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
        self._reader, self._axis = reader, _given_channel_axis(X, self.channel_axis)
        self.classes_, self.network_, self.steps_ = label.classes, network.cpu(), schedule.steps
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """One logit a class, or for two classes the log-odds of the second."""
        logits = self._logits(X)
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits

    def predict_proba(self, X: Any) -> np.ndarray:
        return softmax(self._logits(X), axis=1)

    def predict(self, X: Any) -> np.ndarray:
        best = self._logits(X).argmax(axis=1)
        return self.classes_[best]

    def encode(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """The means of the latent's spurious part and of its core part."""
        check_is_fitted(self)
        means = self._run(X, self.network_.encoder, self.network_.mean)
        return means[:, : self.network_.n_spurious], means[:, self.network_.n_spurious :]

    def decode(self, spurious: Any, core: Any) -> np.ndarray:
        """The expected input, laid out as in `fit`, where white is 1.

        A table that holds more than finite numbers comes back in its encoded columns.
        """
        check_is_fitted(self)
        network, layout = self.network_.cpu(), self._reader.layout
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

    def _logits(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self._run(X, self.network_).astype(float)

    def _run(self, X: Any, *modules: nn.Module) -> np.ndarray:
        examples = self._reader.read(X, self.channel_axis, type(self).__name__)
        stack = nn.Sequential(nn.Flatten(), *modules)
        return run(stack, self._reader.layout, examples, choose_device(self.device))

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

    def _is_bernoulli(self, examples: Examples) -> bool:
        if self.likelihood == "gaussian":
            return False
        is_in_range = all(
            block.min() >= 0 and block.max() <= (full_scale(block.dtype) if block.ndim == 4 else 1)
            for block in map(examples.fetch, examples.blocks())
        )
        if self.likelihood == "bernoulli" and not is_in_range:
            raise UnspurError(
                "A Bernoulli likelihood needs inputs from 0 to 1, but some are not. Scale them, or give 'gaussian'."
            )
        return is_in_range

    def _check(self) -> None:
        for name, least in (("latent", 3), ("width", 1), ("batch_size", 1)):
            check_number(self, name, least, is_whole=True)
        for name in ("beta", "classifier_weight"):
            check_number(self, name, 0)
        check_number(self, "learning_rate", 1e-12)
        check_number(self, "epochs", 1e-6, words=("auto",))
        if not (isinstance(self.spurious_share, Real) and 0 < self.spurious_share < 0.5):
            raise UnspurError(
                f"spurious_share is {self.spurious_share!r}, but the spurious part must be the smaller one. "
                "Give a share above 0 and below 0.5."
            )
        if self.likelihood not in _LIKELIHOODS:
            raise UnspurError(f"likelihood is {self.likelihood!r}. Give one of {listing(_LIKELIHOODS)}.")


def _given_channel_axis(X: Any, channel_axis: int | str) -> int | None:
    """None for images that came without one."""
    if is_dataset(X) or not is_images(X):
        return 1
    shape = image_array(X).shape
    return None if len(shape) == 3 else find_channel_axis(shape, channel_axis)
