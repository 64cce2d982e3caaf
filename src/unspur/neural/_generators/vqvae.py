"""Images from discrete codes: the NuRD paper's generator for chest X-rays."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..._errors import UnspurError
from ..._seeds import Seed
from .._checks import check_amounts, check_counts, check_flag
from .._data import as_type
from .._loop import Schedule
from .base import ConditionedRows, Generator, Training
from .coder import Coder
from .conditions import Condition, ConditionEncoder, ConditionVector
from .images import ImageForm
from .priors import Prior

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
        The rows in a step.
    priors_see_nuisance : bool
        If False, as in the paper, codes are drawn given the label alone. What they hold of the nuisance then
        stays tied to the label, as it was in training.
    channel_axis : "auto", 1 or -1
        Where images have their channels.
    device : "auto", str or torch.device
        "auto" takes CUDA if there is one.
    random_state : int, NumPy generator or None
        Seeds the fit.
    """

    _tag = "vqvae"
    _network: "_Network"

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
        device: Any = "auto",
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
        if self._copied.any():  # from the values as given, which standardising would round
            given = self._conditions.encode(y, nuisance).nuisance
            pixels = self._form.read(images)
            np.copyto(pixels, as_type(given.fetch(np.arange(len(given))), pixels.dtype), where=self._copied)
        return images

    def _check_settings(self) -> None:
        super()._check_settings()
        check_counts(self, "channels", "n_codes", "prior_layers", "prior_channels")
        check_amounts(self, "prior_epochs", "prior_learning_rate")
        check_flag(self, "priors_see_nuisance")

    def _measure(self, X: Any) -> None:
        self._form = ImageForm.of(X, self.channel_axis)
        images = self._form.read(X)
        self._range = (float(images.min()), float(images.max()))

    def _read(self, X: Any) -> Tensor:
        return torch.from_numpy(self._form.read(X).astype(np.float32, order="C"))

    def _write(self, targets: Tensor) -> np.ndarray:
        return self._form.write(targets.numpy().clip(*self._range))

    def _build(self) -> nn.Module:
        return _Network(self, self._form.shape, self._conditions)

    def _train(self, training: Training) -> None:
        self._copied = _copied_pixels(training.rows)
        if self._copied.all():
            raise UnspurError(
                "The nuisance equals X in every pixel, so nothing is left to generate. Give a nuisance without "
                "the part that holds the label, such as the border alone."
            )
        self._train_coder(training)
        self._train_priors(training)

    def _train_coder(self, training: Training) -> None:
        coder = self._network.coder
        coder.measure(training.rows.targets, self._copied)
        schedule = self._stage_schedule(training, self.epochs, self.learning_rate)
        training.minimise(coder, coder.loss, schedule, "Training the autoencoder", coder.squared_error)
        coder.variance.fill_(max(training.rows.mean(coder.squared_error, training.held_out), _LEAST_VARIANCE))

    def _train_priors(self, training: Training) -> None:
        rows, coder, top, bottom = training.rows, self._network.coder, self._network.top, self._network.bottom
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
        network = self._network
        top, bottom = network.coder.codes(targets).unbind(1)
        return (
            network.top.log_likelihood(top, condition)
            + network.bottom.log_likelihood(bottom, condition, top)
            + network.coder.log_density(targets, condition)
        )

    def _draw(self, condition: Condition) -> Tensor:
        top = self._network.top.sample(condition)
        return self._network.coder.images(top, self._network.bottom.sample(condition, top), condition)


def _copied_pixels(rows: ConditionedRows) -> np.ndarray:
    images, nuisance = rows.targets.numpy(), rows.conditions.nuisance
    copied = np.full(images.shape[1:], nuisance.shape == images.shape)
    if copied.any():
        for block in nuisance.blocks():
            copied &= (nuisance.fetch(block).astype(np.float32) == images[block]).all(axis=0)
    return copied


class _Network(nn.Module):
    def __init__(
        self, settings: VQVAEGenerator, shape: tuple[int, ...], conditions: ConditionEncoder
    ) -> None:
        super().__init__()
        self.coder = Coder(shape, settings.channels, settings.n_codes, conditions)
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
