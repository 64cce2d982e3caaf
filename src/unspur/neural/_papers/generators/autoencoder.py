"""The autoencoder of "Generating Diverse High-Fidelity Images with VQ-VAE-2", with both codes on one grid."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .conditions import Condition, ConditionEncoder, ConditionVector

STRIDE = 4  # Each code covers a square with this many pixels on a side.
CODE_SIZE = 64

_DECAY = 0.95  # The decay of the codebook's exponential moving averages.
_DEAD_FRACTION = 0.03  # A code is dead if its usage is below this fraction of uniform usage.
_DROPOUT = 0.1
_COMMITMENT = 0.25  # The weight β of the commitment loss.


class Quantised(NamedTuple):
    vectors: Tensor  # The codes' vectors, with a straight-through gradient to the input.
    codes: Tensor
    commitment: Tensor


class Quantiser(nn.Module):
    """Vector quantisation: replaces each vector by the nearest code. Codes are updated by moving averages."""

    codebook: Tensor
    usage: Tensor

    def __init__(self, n_codes: int, size: int) -> None:
        super().__init__()
        self.register_buffer("codebook", torch.randn(n_codes, size))
        self.register_buffer("usage", torch.zeros(n_codes))

    def forward(self, inputs: Tensor) -> Quantised:
        flat = inputs.detach().movedim(1, -1).flatten(0, -2)
        if self.training:
            self._restart_dead_codes(flat)
        nearest = torch.addmm(self.codebook.square().sum(1), flat, self.codebook.T, alpha=-2).argmin(1)
        codes = nearest.view(len(inputs), *inputs.shape[2:])
        vectors = self.look_up(codes)
        if self.training:
            self._update_codes(flat, nearest)
        return Quantised(inputs + (vectors - inputs).detach(), codes, functional.mse_loss(inputs, vectors))

    def look_up(self, codes: Tensor) -> Tensor:
        return self.codebook[codes].movedim(-1, 1)

    def _restart_dead_codes(self, flat: Tensor) -> None:
        """Move unused codes to random inputs. All start unused, so the first batch sets the codebook."""
        floor = _DEAD_FRACTION * len(flat) / len(self.codebook)
        dead = self.usage < floor
        drawn = flat[torch.randint(len(flat), (len(self.codebook),), device=flat.device)]
        self.codebook.copy_(torch.where(dead[:, None], drawn, self.codebook))
        # Give a restarted code some usage, so that it is not restarted again at once.
        self.usage.masked_fill_(dead, 2 * floor)

    def _update_codes(self, flat: Tensor, nearest: Tensor) -> None:
        counts = torch.bincount(nearest, minlength=len(self.codebook)).to(flat.dtype)
        sums = torch.zeros_like(self.codebook).index_add_(0, nearest, flat)
        totals = (self.usage[:, None] * self.codebook).lerp(sums, 1 - _DECAY)
        self.usage.lerp_(counts, 1 - _DECAY)
        self.codebook.copy_(totals / self.usage[:, None])


class Autoencoder(nn.Module):
    """Encodes images as a top and a bottom grid of codes. The decoder is conditioned on the nuisance.

    It takes the nuisance as an image with `nuisance_channels`, or else in a vector of `condition_channels`.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        channels: int,
        n_codes: int,
        nuisance_channels: int,
        condition_channels: int,
    ) -> None:
        super().__init__()
        self.size = shape[1:]
        self.grid = (-(-shape[1] // STRIDE), -(-shape[2] // STRIDE))
        half = max(channels // 2, 1)
        self.encode_bottom = nn.Sequential(downsampler(shape[0], channels), _residuals(channels))
        self.encode_top = nn.Sequential(_residuals(channels), nn.Conv2d(channels, CODE_SIZE, 1))
        self.join = nn.Conv2d(channels + CODE_SIZE, CODE_SIZE, 1)
        self.top, self.bottom = Quantiser(n_codes, CODE_SIZE), Quantiser(n_codes, CODE_SIZE)
        self.project_codes = nn.Conv2d(2 * CODE_SIZE, channels, 1)
        self.project_nuisance = downsampler(nuisance_channels, channels) if nuisance_channels else None
        self.project_condition = nn.Linear(condition_channels, channels) if condition_channels else None
        self.decoder = nn.Sequential(
            _residuals(channels),
            nn.ConvTranspose2d(channels, half, 4, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv2d(half, 4 * shape[0], 3, padding=1),
            nn.PixelShuffle(2),
        )

    def encode(self, images: Tensor) -> tuple[Quantised, Quantised]:
        """The top and the bottom codes."""
        features = self.encode_bottom(images)
        top = self.top(self.encode_top(features))
        return top, self.bottom(self.join(torch.cat([features, top.vectors], 1)))

    def decode(
        self, top: Tensor, bottom: Tensor, nuisance: Tensor | None, condition: Tensor | None
    ) -> Tensor:
        """Images from the vectors of both codes."""
        features = self.project_codes(torch.cat([top, bottom], 1))
        if self.project_nuisance is not None:
            features = features + self.project_nuisance(nuisance)
        if self.project_condition is not None:
            features = features + self.project_condition(condition)[:, :, None, None]
        return self.decoder(features)[:, :, : self.size[0], : self.size[1]]


class _Residual(nn.Sequential):
    def __init__(self, channels: int) -> None:
        narrow = max(channels // 2, 1)
        super().__init__(
            nn.ReLU(),
            nn.Conv2d(channels, narrow, 3, padding=1),
            nn.ReLU(),
            nn.Dropout(_DROPOUT),
            nn.Conv2d(narrow, channels, 1),
        )

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs + super().forward(inputs)


def _residuals(channels: int) -> nn.Module:
    return nn.Sequential(_Residual(channels), _Residual(channels), nn.ReLU())


def downsampler(in_channels: int, channels: int) -> nn.Module:
    """Two strided convolutions, which map images of any size to features on the grid of codes."""
    half = max(channels // 2, 1)
    return nn.Sequential(
        _PadToGrid(),
        nn.Conv2d(in_channels, half, 4, stride=2, padding=1),
        nn.ReLU(),
        nn.Conv2d(half, channels, 4, stride=2, padding=1),
    )


class _PadToGrid(nn.Module):
    def forward(self, images: Tensor) -> Tensor:
        padded = functional.pad(images, (0, -images.shape[3] % STRIDE, 0, -images.shape[2] % STRIDE))
        return padded.contiguous(memory_format=torch.channels_last)


class ImageCoder(nn.Module):
    """Wraps the autoencoder: standardises each channel, and masks the pixels that the nuisance supplies."""

    centre: Tensor
    spread: Tensor
    generated: Tensor  # A mask that is 0 for the pixels that are copied from the nuisance.
    variance: Tensor  # The variance of the held-out reconstruction errors.

    def __init__(
        self, shape: tuple[int, ...], channels: int, n_codes: int, conditions: ConditionEncoder
    ) -> None:
        super().__init__()
        self.nuisance_channels = shape[0] if conditions.nuisance_shape == shape else 0
        self.vector = None if self.nuisance_channels else ConditionVector(conditions)
        width = 0 if self.vector is None else self.vector.width
        self.autoencoder = Autoencoder(shape, channels, n_codes, self.nuisance_channels, width)
        self.register_buffer("centre", torch.zeros(shape[0], 1, 1))
        self.register_buffer("spread", torch.ones(shape[0], 1, 1))
        self.register_buffer("generated", torch.ones(shape))
        self.register_buffer("variance", torch.ones(()))

    def fit_scaling(self, images: Tensor, copied: np.ndarray) -> None:
        spread, centre = torch.std_mean(images, (0, 2, 3), keepdim=True)
        self.centre.copy_(centre[0])
        self.spread.copy_(spread[0].where(spread[0] > 0, 1))
        self.generated.copy_(torch.from_numpy(~copied))

    @torch.no_grad()
    def codes(self, images: Tensor) -> Tensor:
        """The codes, of shape (n, 2, h, w), with the top level first."""
        return torch.stack([level.codes for level in self.autoencoder.encode(self._masked(images))], 1)

    def images(self, top: Tensor, bottom: Tensor, condition: Condition) -> Tensor:
        vectors = self.autoencoder.top.look_up(top), self.autoencoder.bottom.look_up(bottom)
        return self._decode(*vectors, condition) * self.spread + self.centre

    def loss(self, images: Tensor, condition: Condition) -> Tensor:
        """The mean squared error plus β ‖e − stop_gradient(code)‖² for the encoding e at each level."""
        error, top, bottom = self._reconstruct(images, condition)
        return error + _COMMITMENT * (top.commitment + bottom.commitment)

    def squared_error(self, images: Tensor, condition: Condition) -> Tensor:
        return self._reconstruct(images, condition)[0]

    def log_density(self, images: Tensor, condition: Condition) -> Tensor:
        """The log-density of the generated pixels given their codes, in the images' original units."""
        normaliser = (self.generated * (2 * torch.pi * self.variance * self.spread**2).log()).sum()
        return (
            -(self.squared_error(images, condition) * self.generated.sum() / self.variance + normaliser) / 2
        )

    def _reconstruct(self, images: Tensor, condition: Condition) -> tuple[Tensor, Quantised, Quantised]:
        masked = self._masked(images)
        top, bottom = self.autoencoder.encode(masked)
        errors = self._decode(top.vectors, bottom.vectors, condition) * self.generated - masked
        return errors.square().sum((1, 2, 3)) / self.generated.sum(), top, bottom

    def _masked(self, images: Tensor) -> Tensor:
        return (images - self.centre) / self.spread * self.generated

    def _decode(self, top: Tensor, bottom: Tensor, condition: Condition) -> Tensor:
        if self.vector is None:
            return self.autoencoder.decode(top, bottom, condition.nuisance, None)
        return self.autoencoder.decode(top, bottom, None, self.vector(condition))
