"""Images from discrete codes: the NuRD paper's generator for chest X-rays."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..._errors import UnspurError
from ...datasets._sample import Seed
from .._data import as_type
from .._loop import Schedule
from .base import Generator, ImageForm, Rows, Training
from .conditions import Condition, ConditionEncoder, ConditionVector
from .priors import Prior
from .quantized import Autoencoder, Quantised

_COMMITMENT = 0.25
_LEAST_VARIANCE = 1e-6


class VQVAEGenerator(Generator):
    """Draw images given the label and the nuisance, with a VQ-VAE-2.

    An autoencoder turns each image into a top and a bottom grid of codes, with one code for every 4 × 4
    pixels. A PixelSNAIL then learns to draw the top codes, and a PixelCNN the bottom ones given the top. See
    "Generating Diverse High-Fidelity Images with VQ-VAE-2". The defaults, but for `priors_see_nuisance`, are
    the NuRD paper's for its X-rays, and call for a GPU.

    If the nuisance is images of the shape of X, the decoder sees them. The pixels that they copy from X in
    every training row, such as a border, are hidden from the encoder and pasted into samples. With any other
    nuisance the whole image is generated.

    `score` is a lower bound on the log-density of the generated pixels: the log-probability of an image's
    codes, plus that of the image under Gaussian noise about their decoding. Samples carry no such noise.

    Parameters
    ----------
    channels : int
        The autoencoder's width.
    n_codes : int
        The size of each of the two codebooks.
    prior_layers, prior_channels : int
        The depth and the width of each prior.
    epochs, learning_rate : float
        For the autoencoder. The state with the least held-out squared error is kept.
    prior_epochs, prior_learning_rate : float
        For each prior.
    batch_size : int
    priors_see_nuisance : bool
        If False, as in the paper, codes are drawn given the label alone. What they hold of the nuisance then
        stays tied to the label, as it was in training.
    channel_axis : "auto", 1 or -1
    device : str
    random_state : int, Generator or None

    Attributes
    ----------
    copied_ : boolean array of shape (channels, height, width)
        The pixels that samples take from the nuisance.
    """

    tag = "vqvae"
    _counts = ("channels", "n_codes", "prior_layers", "prior_channels", "batch_size")
    _amounts = ("epochs", "learning_rate", "prior_epochs", "prior_learning_rate")

    network_: "_Network"

    def __init__(
        self,
        *,
        channels: int = 128,
        n_codes: int = 512,
        prior_layers: int = 5,
        prior_channels: int = 128,
        epochs: float = 200,
        learning_rate: float = 3e-4,
        prior_epochs: float = 450,
        prior_learning_rate: float = 5e-5,
        batch_size: int = 256,
        priors_see_nuisance: bool = True,
        channel_axis: int | str = "auto",
        device: str = "auto",
        random_state: Seed = None,
    ) -> None:
        self.channels = channels
        self.n_codes = n_codes
        self.prior_layers = prior_layers
        self.prior_channels = prior_channels
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.prior_epochs = prior_epochs
        self.prior_learning_rate = prior_learning_rate
        self.batch_size = batch_size
        self.priors_see_nuisance = priors_see_nuisance
        self.channel_axis = channel_axis
        self.device = device
        self.random_state = random_state

    def sample(self, y: Any, nuisance: Any, *, random_state: Seed = None) -> Any:
        """Draw one image for each row, in the layout and type of the X that `fit` saw."""
        images = super().sample(y, nuisance, random_state=random_state)
        if self.copied_.any():  # from the values as given, which standardising would round
            given = self.conditions_.encode(y, nuisance).nuisance
            pixels = self.form_.read(images)
            np.copyto(pixels, as_type(given.fetch(np.arange(len(given))), pixels.dtype), where=self.copied_)
        return images

    def _check_settings(self) -> None:
        super()._check_settings()
        if not isinstance(self.priors_see_nuisance, bool | np.bool_):
            raise UnspurError(f"priors_see_nuisance is {self.priors_see_nuisance!r}. Give True or False.")

    def _measure(self, X: Any) -> None:
        self.form_ = ImageForm.of(X, self.channel_axis)
        images = self.form_.read(X)
        self.range_ = (float(images.min()), float(images.max()))

    def _read(self, X: Any) -> Tensor:
        images = torch.from_numpy(self.form_.read(X).astype(np.float32, order="C"))
        if not images.isfinite().all():
            raise UnspurError("Some pixels are missing (NaN) or infinite. Fill them, or drop their images.")
        return images

    def _write(self, targets: Tensor) -> np.ndarray:
        return self.form_.write(targets.numpy().clip(*self.range_))

    def _build(self) -> nn.Module:
        return _Network(self, self.form_.shape, self.conditions_)

    def _train(self, training: Training) -> None:
        self.copied_ = _copied_pixels(training.rows)
        if self.copied_.all():
            raise UnspurError(
                "The nuisance equals X in every pixel, so nothing is left to generate. Give a nuisance without "
                "the part that holds the label, such as the border alone."
            )
        self._train_coder(training)
        self._train_priors(training)

    def _train_coder(self, training: Training) -> None:
        coder = self.network_.coder
        coder.measure(training.rows.targets, self.copied_)
        schedule = self._stage_schedule(training, self.epochs, self.learning_rate)
        training.minimise(coder, coder.loss, schedule, "Training the autoencoder", coder.squared_error)
        coder.variance.fill_(max(training.rows.mean(coder.squared_error, training.held_out), _LEAST_VARIANCE))

    def _train_priors(self, training: Training) -> None:
        rows, coder, top, bottom = training.rows, self.network_.coder, self.network_.top, self.network_.bottom
        blocks = rows.blocks(np.arange(len(rows.targets)))
        codes = torch.cat([coder.codes(rows.targets[block].to(rows.device)).cpu() for block in blocks])
        on_codes = replace(training, rows=replace(rows, targets=codes))
        top.start_from(coder.autoencoder.top.codebook)
        bottom.start_from(coder.autoencoder.bottom.codebook, coder.autoencoder.top.codebook)

        def top_loss(codes: Tensor, condition: Condition) -> Tensor:
            return -top.log_likelihood(codes[:, 0], condition)

        def bottom_loss(codes: Tensor, condition: Condition) -> Tensor:
            return -bottom.log_likelihood(codes[:, 1], condition, codes[:, 0])

        schedule = self._stage_schedule(training, self.prior_epochs, self.prior_learning_rate)
        on_codes.minimise(top, top_loss, schedule, "Training the top prior")
        on_codes.minimise(bottom, bottom_loss, schedule, "Training the bottom prior")

    def _stage_schedule(self, training: Training, epochs: float, learning_rate: float) -> Schedule:
        return Schedule.adam(len(training.kept), epochs, self.batch_size, learning_rate)

    def _log_likelihood(self, targets: Tensor, condition: Condition) -> Tensor:
        network = self.network_
        top, bottom = network.coder.codes(targets).unbind(1)
        return (
            network.top.log_likelihood(top, condition)
            + network.bottom.log_likelihood(bottom, condition, top)
            + network.coder.log_density(targets, condition)
        )

    def _draw(self, condition: Condition) -> Tensor:
        top = self.network_.top.sample(condition)
        return self.network_.coder.images(top, self.network_.bottom.sample(condition, top), condition)


def _copied_pixels(rows: Rows) -> np.ndarray:
    images, nuisance = rows.targets.numpy(), rows.conditions.nuisance
    copied = np.full(images.shape[1:], nuisance.shape == images.shape)
    if copied.any():
        for block in nuisance.blocks():
            copied &= (nuisance.fetch(block).astype(np.float32) == images[block]).all(axis=0)
    return copied


class _Coder(nn.Module):
    """The autoencoder, on the pixels that are not copied, with each channel standardised."""

    centre: Tensor
    spread: Tensor
    generated: Tensor
    variance: Tensor  # of the held-out errors

    def __init__(
        self, shape: tuple[int, ...], channels: int, n_codes: int, conditions: ConditionEncoder
    ) -> None:
        super().__init__()
        self.border_channels = shape[0] if conditions.nuisance_shape == shape else 0
        self.vector = None if self.border_channels else ConditionVector(conditions)
        width = 0 if self.vector is None else self.vector.width
        self.autoencoder = Autoencoder(shape, channels, n_codes, self.border_channels, width)
        self.register_buffer("centre", torch.zeros(shape[0], 1, 1))
        self.register_buffer("spread", torch.ones(shape[0], 1, 1))
        self.register_buffer("generated", torch.ones(shape))
        self.register_buffer("variance", torch.ones(()))

    def measure(self, images: Tensor, copied: np.ndarray) -> None:
        spread, centre = torch.std_mean(images, (0, 2, 3), keepdim=True)
        self.centre.copy_(centre[0])
        self.spread.copy_(spread[0].where(spread[0] > 0, 1))
        self.generated.copy_(torch.from_numpy(~copied))

    @torch.no_grad()
    def codes(self, images: Tensor) -> Tensor:
        """(n, 2, h, w), with the top first."""
        return torch.stack([level.codes for level in self.autoencoder.encode(self._visible(images))], 1)

    def images(self, top: Tensor, bottom: Tensor, condition: Condition) -> Tensor:
        vectors = self.autoencoder.top.look_up(top), self.autoencoder.bottom.look_up(bottom)
        return self._decode(*vectors, condition) * self.spread + self.centre

    def loss(self, images: Tensor, condition: Condition) -> Tensor:
        error, top, bottom = self._reconstruct(images, condition)
        return error + _COMMITMENT * (top.commitment + bottom.commitment)

    def squared_error(self, images: Tensor, condition: Condition) -> Tensor:
        return self._reconstruct(images, condition)[0]

    def log_density(self, images: Tensor, condition: Condition) -> Tensor:
        """Of the generated pixels given their codes, in the images' own units."""
        normaliser = (self.generated * (2 * torch.pi * self.variance * self.spread**2).log()).sum()
        return (
            -(self.squared_error(images, condition) * self.generated.sum() / self.variance + normaliser) / 2
        )

    def _reconstruct(self, images: Tensor, condition: Condition) -> tuple[Tensor, Quantised, Quantised]:
        visible = self._visible(images)
        top, bottom = self.autoencoder.encode(visible)
        errors = self._decode(top.vectors, bottom.vectors, condition) * self.generated - visible
        return errors.square().sum((1, 2, 3)) / self.generated.sum(), top, bottom

    def _visible(self, images: Tensor) -> Tensor:
        return (images - self.centre) / self.spread * self.generated

    def _decode(self, top: Tensor, bottom: Tensor, condition: Condition) -> Tensor:
        if self.vector is None:
            return self.autoencoder.decode(top, bottom, condition.nuisance, None)
        return self.autoencoder.decode(top, bottom, None, self.vector(condition))


class _Network(nn.Module):
    def __init__(
        self, settings: VQVAEGenerator, shape: tuple[int, ...], conditions: ConditionEncoder
    ) -> None:
        super().__init__()
        self.coder = _Coder(shape, settings.channels, settings.n_codes, conditions)
        self.top, self.bottom = (
            Prior(
                ConditionVector(conditions, settings.priors_see_nuisance),
                self.coder.border_channels if settings.priors_see_nuisance else 0,
                self.coder.autoencoder.grid,
                settings.n_codes,
                settings.prior_channels,
                settings.prior_layers,
                is_top=is_top,
            )
            for is_top in (True, False)
        )
