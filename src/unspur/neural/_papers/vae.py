"""A β-VAE whose latent splits in two, with a classifier that sees only the smaller, spurious part."""

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Literal, Self

import numpy as np
import torch
from scipy import sparse
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from ..._data.images import full_scale
from ..._errors import UnspurError
from ..._learners.base import Candidates, WeightedRows
from ..._learners.reference import Perceptron, by_clarity, centre_and_spread
from ..._nuisance.sources.inferred import ReferenceModel
from ..._seeds import Seed, draw_seed
from ..._types import ArrayLike, Features
from .._device import Device, choose_device
from .._inputs import ChannelAxis, Examples, is_dataset
from .._loop import Schedule, train
from .._networks import Architecture
from .._predictor import NetworkPredictor, run_in_blocks
from .._randomness import seeded
from .._saved_settings import saved_as
from .._settings import check_choice, check_integers, check_numbers
from .classifier import LabelledExamples, NetworkClassifier, set_fitted

_LIKELIHOODS = ("auto", "bernoulli", "gaussian", "learned-variance")
# Without a floor, a pixel that is always black would have an unbounded likelihood.
_MIN_VARIANCE = 1e-3
_EPOCHS, _MIN_STEPS, _MAX_STEPS, _BATCH_SIZE = 3, 600, 2000, 128
# The "auto" weight of the classifier stops growing at this many classes, because larger weights are untested.
_MAX_CLASSES_TO_WEIGH = 10
_REFERENCE_STATES = 6  # `Inferred` chooses among this many snapshots of the weights during training.


def reconstruction_loss(decoded: Tensor, x: Tensor, likelihood: str) -> Tensor:
    """−log p(x | latent) up to a constant, summed over rows and inputs."""
    if likelihood == "bernoulli":
        return nn.functional.binary_cross_entropy_with_logits(decoded, x, reduction="sum")
    if likelihood == "learned-variance":
        mean, spread = decoded.chunk(2, dim=1)
        variance = nn.functional.softplus(spread) + _MIN_VARIANCE
        return nn.functional.gaussian_nll_loss(mean, x, variance, reduction="sum")
    return (decoded - x).square().sum() / 2


def kl_divergence(mean: Tensor, log_variance: Tensor) -> Tensor:
    """The KL divergence of the encoder's Gaussian from N(0, I), summed over rows and units."""
    return (mean.square() + log_variance.exp() - log_variance - 1).sum() / 2


class SplitNetwork(nn.Module):
    """The VAE and its classifier, on flattened inputs. The first `n_spurious` units are the spurious part."""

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
        likelihood: str,
    ) -> None:
        super().__init__()
        self.n_inputs, self.n_spurious, self.likelihood = n_inputs, n_spurious, likelihood
        self.beta, self.classifier_weight = beta, classifier_weight
        n_decoded = 2 * n_inputs if likelihood == "learned-variance" else n_inputs
        self.encoder = nn.Sequential(*_hidden_layers(n_inputs, width))
        self.mean, self.log_variance = nn.Linear(width, latent), nn.Linear(width, latent)
        self.decoder = nn.Sequential(*_hidden_layers(latent, width), nn.Linear(width, n_decoded))
        self.classifier = nn.Linear(n_spurious, n_classes)

    def forward(self, x: Tensor) -> Tensor:
        """One logit for each class, from the mean of the spurious part."""
        return self.classifier(self.mean(self.encoder(x))[:, : self.n_spurious])

    def loss(self, x: Tensor, codes: Tensor) -> Tensor:
        """Eq. 4, averaged over rows. The decoder reads a sample of the latent, and the classifier its mean."""
        hidden = self.encoder(x)
        mean, log_variance = self.mean(hidden), self.log_variance(hidden).clamp(-20, 10)
        sampled = mean + torch.randn_like(mean) * (log_variance / 2).exp()
        decoded = self.decoder(sampled)
        reconstruction = reconstruction_loss(decoded, x, self.likelihood)
        divergence = kl_divergence(mean, log_variance)
        cross_entropy = nn.functional.cross_entropy(self.classifier(mean[:, : self.n_spurious]), codes)
        return (reconstruction + self.beta * divergence) / len(x) + self.classifier_weight * cross_entropy


def _hidden_layers(n_inputs: int, width: int) -> list[nn.Module]:
    sizes = (n_inputs, width, width)
    return [layer for size in sizes for layer in (nn.Linear(size, width), nn.ReLU(inplace=True))]


def choose_likelihood(likelihood: str, is_in_unit_range: bool) -> str:
    """`is_in_unit_range` says whether all inputs lie from 0 to 1."""
    if likelihood == "bernoulli" and not is_in_unit_range:
        raise UnspurError(
            "A Bernoulli likelihood needs inputs from 0 to 1, but some are not. Scale them, or give 'gaussian'."
        )
    if likelihood == "auto":
        return "bernoulli" if is_in_unit_range else "gaussian"
    return likelihood


@saved_as("reference")
class SplitVAE(ReferenceModel, NetworkClassifier):
    """A β-VAE with a classifier on a small part of its latent, meant to learn the shortcut and nothing else.

    From "Learning Disentangled Representations for Environment Inference in Out-of-distribution Generalization".
    The latent vector h is split into a spurious part hₛ and a core part, and the classifier reads the mean μₛ
    of hₛ. The loss is the paper's eq. 4, with the β of its supplement:

        −log p(x | h) + β KL(q(h | x) ‖ N(0, I)) − λ log p(y | μₛ)

    Use it as the `reference` of `IRMClassifier` or of `Inferred`.

    Parameters
    ----------
    latent : int
        The dimension of the latent vector, with both parts.
    spurious_share : float
        The paper's p: the fraction of the latent vector that the classifier sees, above 0 and below 0.5.
    beta : float
        The weight of the KL divergence. At 1, the first two terms are the negative ELBO of eq. 3.
    classifier_weight : "auto" or float
        The paper's λ, which it sets to 1. "auto" is the number of pairs of classes, up to 45, because beside a
        Bernoulli likelihood a weight of 1 learns ten classes very slowly.
    width : int
        The width of the three hidden layers of the encoder, and of the decoder.
    likelihood : "auto", "bernoulli", "gaussian" or "learned-variance"
        "gaussian" has variance 1, and with "learned-variance" the decoder also gives each input's variance. Inputs
        are standardised unless all lie in [0, 1], to which 8- and 16-bit pixels are scaled. "auto" is Bernoulli
        for such inputs, and otherwise Gaussian.
    epochs : "auto" or float
        "auto" is three epochs, but at least 600 steps and at most 2,000. The minimum is lower for batches of over
        128 rows.
    batch_size : int
        The number of rows in each training step.
    learning_rate : float
        The learning rate of Adam.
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
    steps_ : int
        The number of training steps.
    """

    def __init__(
        self,
        *,
        latent: int = 64,
        spurious_share: float = 0.25,
        beta: float = 0.5,
        classifier_weight: float | Literal["auto"] = "auto",
        width: int = 256,
        likelihood: Literal["auto", "bernoulli", "gaussian", "learned-variance"] = "auto",
        epochs: float | Literal["auto"] = "auto",
        batch_size: int = 128,
        learning_rate: float = 1e-3,
        channel_axis: ChannelAxis = "auto",
        device: Device = "auto",
        random_state: Seed = None,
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

    def fit(self, X: Features, y: ArrayLike) -> Self:
        """Train on `X`, which is images, a table or a torch Dataset, and on a class for each row."""
        self._check_settings()
        device, seed = choose_device(self.device), draw_seed(self.random_state)
        data = LabelledExamples.read(X, y, self.channel_axis)
        examples, n_classes = data.examples, data.label.n_classes
        is_in_unit_range = _is_in_unit_range(examples)
        layout = data.layout(standardise=not is_in_unit_range)
        with seeded(seed):
            network = self._new_network(int(np.prod(examples.item_shape)), n_classes, is_in_unit_range)
        network.to(device)
        codes = torch.tensor(data.label.values, device=device).long()

        def loss(rows: np.ndarray, progress: float = 1) -> Tensor:
            return network.loss(layout.batch(examples, rows, device).flatten(1), codes[rows])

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
        flat = nn.Sequential(nn.Flatten(), network.cpu())
        predictor = NetworkPredictor.of_one(flat, n_classes, Architecture.of(network), data.encoder, layout)
        set_fitted(self, data.columns, predictor, data.label.class_names)
        self._channel_axis = examples.pixels.channel_axis if examples.pixels and not is_dataset(X) else 1
        self._network, self.steps_ = network, schedule.steps
        return self

    def encode(self, X: Features) -> tuple[np.ndarray, np.ndarray]:
        """The means of the latent's spurious part and of its core part, as two matrices."""
        features = self._features(X)
        encoder = nn.Sequential(nn.Flatten(), self._network.encoder, self._network.mean)
        means = run_in_blocks(
            encoder, self._predictor.layout, self._predictor.examples(features), choose_device(self.device)
        )
        return means[:, : self._network.n_spurious], means[:, self._network.n_spurious :]

    def decode(self, spurious: np.ndarray, core: np.ndarray) -> np.ndarray:
        """The decoder's mean. Images have the layout that `fit` saw, with 8- and 16-bit pixels scaled to [0, 1].

        A table with categories or missing values is returned in its encoded columns.
        """
        check_is_fitted(self)
        network, layout = self._network.cpu(), self._predictor.layout
        widths = network.n_spurious, network.mean.out_features - network.n_spurious
        shapes = np.shape(spurious), np.shape(core)
        if shapes != tuple((*shapes[0][:1], width) for width in widths):
            raise UnspurError(
                f"The parts have shapes {shapes[0]} and {shapes[1]}. Give (n, {widths[0]}) and (n, {widths[1]}), "
                "as encode does."
            )
        with torch.no_grad():
            decoded = network.decoder(torch.tensor(np.hstack([spurious, core]), dtype=torch.float32))
        means = decoded.sigmoid() if network.likelihood == "bernoulli" else decoded[:, : network.n_inputs]
        values = means.numpy().reshape(-1, *layout.shape) * layout.spread + layout.centre
        return values[:, 0] if self._channel_axis is None else np.moveaxis(values, 1, self._channel_axis)

    def _as_reference(self) -> "VAEReference":
        """The learner with which `Inferred` fits this model."""
        return VAEReference(self)

    def _new_network(self, n_inputs: int, n_classes: int, is_in_unit_range: bool) -> SplitNetwork:
        n_pairs = math.comb(min(n_classes, _MAX_CLASSES_TO_WEIGH), 2)
        return SplitNetwork(
            n_inputs,
            n_classes,
            width=self.width,
            latent=self.latent,
            n_spurious=max(1, int(self.spurious_share * self.latent)),
            beta=self.beta,
            classifier_weight=n_pairs if self.classifier_weight == "auto" else self.classifier_weight,
            likelihood=choose_likelihood(self.likelihood, is_in_unit_range),
        )

    def _schedule(self, n_rows: int) -> Schedule:
        schedule = Schedule.adam(
            n_rows, _EPOCHS if self.epochs == "auto" else self.epochs, self.batch_size, self.learning_rate
        )
        min_steps = _MIN_STEPS * min(1, math.sqrt(_BATCH_SIZE / self.batch_size))
        steps = np.clip(schedule.steps, min_steps, _MAX_STEPS) if self.epochs == "auto" else schedule.steps
        return replace(schedule, steps=int(steps), n_validations=1)

    def _check_settings(self) -> None:
        check_integers(self, "latent", minimum=3)
        check_integers(self, "width", "batch_size")
        check_numbers(self, "beta", may_be_zero=True)
        check_numbers(self, "classifier_weight", may_be_zero=True, choices=("auto",))
        check_numbers(self, "learning_rate")
        check_numbers(self, "epochs", choices=("auto",))
        check_choice("likelihood", self.likelihood, _LIKELIHOODS)
        if not (isinstance(self.spurious_share, Real) and 0 < self.spurious_share < 0.5):
            raise UnspurError(
                f"spurious_share is {self.spurious_share!r}, but the spurious part must be the smaller one. "
                "Give a share above 0 and below 0.5."
            )


def _is_in_unit_range(examples: Examples) -> bool:
    return all(
        block.min() >= 0 and block.max() <= (full_scale(block.dtype) if block.ndim == 4 else 1)
        for block in map(examples.fetch, examples.blocks())
    )


@dataclass(frozen=True)
class VAEReference:
    """The VAE as a learner for `Inferred`, which keeps only the path from the input to the classifier."""

    settings: SplitVAE

    def fit(self, rows: WeightedRows, held_out: WeightedRows, seed: int) -> Candidates:
        settings, features = self.settings, rows.features
        settings._check_settings()
        device = choose_device(settings.device)
        is_in_unit_range = bool(features.min() >= 0 and features.max() <= 1 + 1e-5)
        centre, spread = (
            (np.zeros(features.shape[1], np.float32), 1.0)
            if is_in_unit_range
            else centre_and_spread(features)
        )
        with seeded(seed):
            network = settings._new_network(features.shape[1], rows.task.n_classes, is_in_unit_range)
        network.to(device)
        codes = torch.as_tensor(rows.target, device=device)
        schedule = replace(settings._schedule(len(codes)), n_validations=_REFERENCE_STATES)
        states: list[Perceptron] = []

        def loss(index: np.ndarray, progress: float) -> Tensor:
            batch = features[index].toarray() if sparse.issparse(features) else features[index]
            return network.loss(
                torch.as_tensor((batch - centre) / spread, dtype=torch.float32, device=device), codes[index]
            )

        def keep_state() -> float:
            step = schedule.steps * (len(states) + 1) // _REFERENCE_STATES
            states.append(as_perceptron(network, step).on_raw(centre, spread))
            return float(loss(np.arange(min(len(codes), settings.batch_size)), 1))

        validations = train(network, loss, keep_state, rows.weights, schedule, seed, "Training the VAE")
        return by_clarity(states[: len(validations.losses)], held_out)


@torch.no_grad()
def as_perceptron(network: SplitNetwork, steps: int) -> Perceptron:
    """The path from the input to the logits, without torch. Its last two linear layers are merged."""
    layers = [(layer.weight, layer.bias) for layer in network.encoder if isinstance(layer, nn.Linear)]
    spurious, classifier = slice(network.n_spurious), network.classifier
    weight = classifier.weight @ network.mean.weight[spurious]
    bias = classifier(network.mean.bias[spurious])
    layers.append((weight[1:] - weight[:1], bias[1:] - bias[:1]) if len(bias) == 2 else (weight, bias))
    coefs, intercepts = zip(
        *((w.T.cpu().numpy().copy(), b.cpu().numpy().copy()) for w, b in layers), strict=True
    )
    return Perceptron(coefs, intercepts, steps)
