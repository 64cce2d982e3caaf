"""The conditional PixelCNN of "Conditional Image Generation with PixelCNN Decoders", for two-valued pixels."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...._errors import UnspurError
from ...._seeds import Seed
from ..._device import Device
from ..._inputs import InputLike
from ..._loop import Schedule
from ..._saved_settings import saved_as
from ..._settings import check_flag, check_integers
from .base import Generator, ImageForm
from .conditions import Condition, ConditionEncoder, ConditionVector

# Adam updates all weights at a similar rate, so scaling a part's output sets how fast that part is learned.
_OWN_GAIN, _PALETTE_GAIN = 0.1, 2.0

# Takes a position's outputs, row and column, and returns its input.
Draw = Callable[[Tensor, int, int], Tensor]

_FIRST_REACH = 3  # a 7×7 kernel
_DILATIONS = (1, 2, 4, 8)  # Layers cycle through these, so that a few of them cover a small image.
_USUAL_SIZE = (16, 16)


@saved_as("pixelcnn")
class PixelCNNGenerator(Generator):
    """Draws pixels in reading order, each colour on or off given the label, the nuisance and earlier pixels.

    The defaults are those of "Predictive Modeling in the Presence of Nuisance-Induced Spurious
    Correlations". Sampling caches activations, so it costs about one forward pass.

    Parameters
    ----------
    n_layers, channels : int
        The number of masked convolutions, and the filters in each.
    epochs : float
        The one with the best held-out likelihood is kept.
    batch_size : int
        The rows in a step.
    learning_rate : float
        Of Adam.
    anneal_learning_rate : bool
        Warm the rate up and then let it fall, instead of holding it. Short runs give far cleaner samples so.
    channel_axis : "auto", 1 or -1
        Where images have their channels.
    device : "auto", str or torch.device
        "auto" takes CUDA if there is one.
    random_state : int, NumPy generator or None
        Seeds the fit.
    """

    _network: "_PixelCNN"

    def __init__(
        self,
        *,
        n_layers: int = 10,
        channels: int = 64,
        epochs: float = 10,
        batch_size: int = 128,
        learning_rate: float = 1e-3,
        anneal_learning_rate: bool = False,
        channel_axis: int | str = "auto",
        device: Device = "auto",
        random_state: Seed = None,
    ) -> None:
        self.n_layers = n_layers
        self.channels = channels
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.anneal_learning_rate = anneal_learning_rate
        self.channel_axis = channel_axis
        self.device = device
        self.random_state = random_state

    def _check_settings(self) -> None:
        super()._check_settings()
        check_integers(self, "n_layers", "channels")
        check_flag(self, "anneal_learning_rate")

    def _fit_format(self, X: InputLike) -> None:
        self._form = ImageForm.of(X, self.channel_axis)
        images = self._form.read(X)
        self._values = np.array([images.min(), images.max()])
        self._share_on = (np.count_nonzero(images == self._values[1]) + 1) / (images.size + 2)

    def _read(self, X: InputLike) -> Tensor:
        images, (off, on) = self._form.read(X), self._values
        is_on = images == on
        if not (is_known := is_on | (images == off)).all():
            raise UnspurError(
                f"PixelCNNGenerator models pixels that take two values, here {off} and {on}, but one is "
                f"{images[~is_known][0]}. Threshold the images, or use VQVAEGenerator."
            )
        return torch.from_numpy(is_on)

    def _write(self, targets: Tensor) -> np.ndarray:
        return self._form.write(np.where(targets.numpy(), self._values[1], self._values[0]))

    def _build(self) -> nn.Module:
        return _PixelCNN(self._conditions, self._form.shape, self.channels, self.n_layers, self._share_on)

    def _schedule(self, n_rows: int) -> Schedule:
        return replace(super()._schedule(n_rows), is_constant=not self.anneal_learning_rate)

    def _log_likelihood(self, targets: Tensor, condition: Condition) -> Tensor:
        pixels = targets.float()
        logits = self._network(pixels, condition)
        return -functional.binary_cross_entropy_with_logits(logits, pixels, reduction="none").sum((1, 2, 3))

    def _draw(self, condition: Condition) -> Tensor:
        return self._network.sample(condition)


class _PixelCNN(nn.Module):
    """All colour channels share one input and one logit for the shape, plus a small term for each channel.

    Without sharing, each colour would learn shapes only from its own rows. If colour is the nuisance, the
    samples would then keep its association with the label.
    """

    def __init__(
        self,
        conditions: ConditionEncoder,
        shape: tuple[int, ...],
        channels: int,
        n_layers: int,
        share_on: float,
    ) -> None:
        super().__init__()
        colours, self.size = shape[0], (shape[1], shape[2])
        self.vector = ConditionVector(conditions)
        self.stack = CausalStack(1 + colours, channels, n_layers, 1 + colours, self.vector.width, self.size)
        self.palette = nn.Linear(self.vector.width, colours)
        # The initial logit is that of the proportion of pixels that are on.
        self.base_logit = float(np.log(share_on / (1 - share_on)))

    def forward(self, pixels: Tensor, condition: Condition) -> Tensor:
        vector = self.vector(condition)
        return _logits(self.stack(_inputs(pixels), vector), self._offsets(vector)[:, :, None, None])

    def sample(self, condition: Condition) -> Tensor:
        vector = self.vector(condition)
        offsets = self._offsets(vector)
        inputs = self.stack.sample(
            vector, self.size, lambda outputs, *_: _inputs(_logits(outputs, offsets).sigmoid().bernoulli())
        )
        return inputs[:, 1:] > 0

    def _offsets(self, vector: Tensor) -> Tensor:
        return self.base_logit + _PALETTE_GAIN * self.palette(vector)


def _inputs(pixels: Tensor) -> Tensor:
    return torch.cat([pixels.amax(dim=1, keepdim=True), _OWN_GAIN * pixels], dim=1)


def _logits(outputs: Tensor, offsets: Tensor) -> Tensor:
    return outputs[:, :1] + _OWN_GAIN * outputs[:, 1:] + offsets


class MaskedConvolution(nn.Conv2d):
    """Sees the rows above and the positions to the left (mask A), and its own too if `sees_itself` (mask B).

    The rows below would be wholly masked, so the kernel has none.
    """

    mask: Tensor

    def __init__(self, n_inputs: int, n_outputs: int, reach: int, step: int, sees_itself: bool) -> None:
        super().__init__(n_inputs, n_outputs, (reach + 1, 2 * reach + 1), dilation=step)
        self.margin = reach * step
        mask = torch.ones(self.kernel_size)
        mask[-1, reach + sees_itself :] = 0
        self.register_buffer("mask", mask, persistent=False)

    def forward(self, inputs: Tensor) -> Tensor:
        weight = (self.weight * self.mask).contiguous(memory_format=torch.channels_last)
        padded = functional.pad(inputs, (self.margin, self.margin, self.margin, 0))
        return functional.conv2d(padded, weight, self.bias, dilation=self.dilation)


class _Cache:
    """The last rows of a masked convolution's input, in a ring, and its output at one position."""

    def __init__(self, layer: MaskedConvolution, n_rows: int, width: int) -> None:
        rows, columns = layer.mask.nonzero(as_tuple=True)
        self.margin, self.bias, step = layer.margin, layer.bias, layer.dilation[0]
        self.taps = list(zip((rows * step - self.margin).tolist(), (columns * step).tolist(), strict=True))
        self.weight = layer.weight[:, :, rows, columns].transpose(1, 2).flatten(1)
        self.ring = self.weight.new_zeros(self.margin + 1, width + 2 * self.margin, n_rows, layer.in_channels)

    def put(self, values: Tensor, row: int, column: int) -> None:
        self.ring[row % len(self.ring), column + self.margin] = values

    def output(self, row: int, column: int) -> Tensor:
        # A row above the grid falls on a part of the ring that is still zero, as padding is.
        seen = [self.ring[(row + down) % len(self.ring), column + right] for down, right in self.taps]
        return functional.linear(torch.cat(seen, dim=1), self.weight, self.bias)


class CausalStack(nn.Module):
    """Each position's outputs, from the condition and the inputs before it in reading order.

    Convolutions cannot tell where they are, so a stack that is given its grid's `size` learns a bias for
    each position.
    """

    def __init__(
        self,
        in_channels: int,
        channels: int,
        n_layers: int,
        n_outputs: int,
        condition_channels: int,
        size: tuple[int, int] | None = None,
    ) -> None:
        super().__init__()
        steps = [step for step in _DILATIONS if 2 * step < max(size or _USUAL_SIZE)] or [1]
        self.first = MaskedConvolution(in_channels, channels, _FIRST_REACH, 1, sees_itself=False)
        self.later = nn.ModuleList(
            MaskedConvolution(channels, channels, 1, steps[depth % len(steps)], sees_itself=True)
            for depth in range(n_layers - 1)
        )
        self.shifts = nn.ModuleList(nn.Linear(condition_channels, channels) for _ in range(n_layers))
        self.position = nn.Parameter(torch.zeros(*(size or (1, 1)), channels))
        self.head = nn.Sequential(
            nn.Linear(channels, channels), nn.ReLU(inplace=True), nn.Linear(channels, n_outputs)
        )

    def forward(self, inputs: Tensor, condition: Tensor) -> Tensor:
        """From (n, c, h, w), and a condition (n, k) or (n, k, h, w), to (n, n_outputs, h, w)."""
        condition = condition[:, None, None] if condition.ndim == 2 else condition.movedim(1, 3)
        shifts = [shift(condition) for shift in self.shifts]
        hidden = (
            self.first(inputs.contiguous(memory_format=torch.channels_last)).movedim(1, 3) + self.position
        )
        for layer, shift in zip(self.later, shifts, strict=False):
            hidden = hidden + layer((hidden + shift).relu_().movedim(3, 1)).movedim(1, 3)
        return self.head((hidden + shifts[-1]).relu_()).movedim(3, 1)

    @torch.no_grad()
    def sample(self, condition: Tensor, size: tuple[int, int], draw: Draw) -> Tensor:
        """The inputs (n, c, h, w) that `draw` chose. Each activation is computed once."""
        (height, width), n_rows = size, len(condition)
        layers = [layer for layer in self.modules() if isinstance(layer, MaskedConvolution)]
        first, *later = (_Cache(layer, n_rows, width) for layer in layers)
        position = self.position.expand(height, width, -1)
        inputs = position.new_empty(height, width, n_rows, self.first.in_channels)
        shifts = [shift(condition) for shift in self.shifts] if condition.ndim == 2 else []
        for row in range(height):
            for column in range(width):
                if condition.ndim == 4:
                    here = condition[:, :, row, column].contiguous()
                    shifts = [shift(here) for shift in self.shifts]
                hidden = first.output(row, column) + position[row, column]
                for cache, shift in zip(later, shifts, strict=False):
                    cache.put((hidden + shift).relu_(), row, column)
                    hidden += cache.output(row, column)
                inputs[row, column] = draw(self.head((hidden + shifts[-1]).relu_()), row, column)
                first.put(inputs[row, column], row, column)
        return inputs.permute(2, 3, 0, 1)
