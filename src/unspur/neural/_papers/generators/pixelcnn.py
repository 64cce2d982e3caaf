"""The conditional PixelCNN of "Conditional Image Generation with PixelCNN Decoders", for binary images."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...._errors import UnspurError
from ...._seeds import Seed
from ...._types import Features
from ..._device import Device
from ..._inputs import ChannelAxis
from ..._loop import Schedule
from ..._saved_settings import saved_as
from ..._settings import check_flag, check_integers
from .base import Generator, ImageLayout
from .conditions import Condition, ConditionEncoder, ConditionVector

# Adam updates all weights at a similar rate, so a gain on a term acts as its relative learning rate. These
# are the gains of each colour channel's own input and logit, and of its bias given the label and the nuisance.
_CHANNEL_GAIN, _COLOUR_BIAS_GAIN = 0.1, 2.0

# Takes the network's outputs at one position, its row and its column, and samples the value there.
Draw = Callable[[Tensor, int, int], Tensor]

_FIRST_RADIUS = 3  # The first layer has a 7 × 7 kernel.
_DILATIONS = (1, 2, 4, 8)  # Layers cycle through these, so that a few of them cover a small image.
_DEFAULT_SIZE = (16, 16)  # The dilations are chosen for this size if none is given.


@saved_as("pixelcnn")
class PixelCNNGenerator(Generator):
    """A conditional PixelCNN for images whose pixels take two values.

    As in "Conditional Image Generation with PixelCNN Decoders", p(x | y, z) = ∏ᵢ p(xᵢ | x₁, …, xᵢ₋₁, y, z), with the
    pixels in raster order. Each colour channel of a pixel is a Bernoulli variable.

    The defaults are those of "Predictive Modeling in the Presence of Nuisance-Induced Spurious
    Correlations". Sampling caches activations, so it costs about one forward pass.

    Parameters
    ----------
    n_layers, channels : int
        The number of masked convolutions, and the filters in each.
    epochs : float
        The number of epochs. The weights with the best held-out likelihood are kept.
    batch_size : int
        The number of rows in each training step.
    learning_rate : float
        The learning rate of Adam.
    anneal_learning_rate : bool
        Use a warm-up and cosine decay instead of a constant learning rate. Short runs then give cleaner samples.
    channel_axis : "auto", 1 or -1
        The axis of the images' channels.
    device : "auto", str or torch.device
        "auto" uses CUDA if it is available.
    random_state : int, NumPy generator or None
        The seed of all random choices in `fit`.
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
        channel_axis: ChannelAxis = "auto",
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

    def _fit_format(self, X: Features) -> None:
        self._layout = ImageLayout.of(X, self.channel_axis)
        images = self._layout.read(X)
        self._values = np.array([images.min(), images.max()])
        self._fraction_on = (np.count_nonzero(images == self._values[1]) + 1) / (images.size + 2)

    def _read(self, X: Features) -> Tensor:
        images, (off, on) = self._layout.read(X), self._values
        is_on = images == on
        if not (is_known := is_on | (images == off)).all():
            raise UnspurError(
                f"PixelCNNGenerator models pixels that take two values, here {off} and {on}, but one is "
                f"{images[~is_known][0]}. Threshold the images, or use VQVAEGenerator."
            )
        return torch.from_numpy(is_on)

    def _write(self, targets: Tensor) -> np.ndarray:
        return self._layout.write(np.where(targets.numpy(), self._values[1], self._values[0]))

    def _build(self) -> nn.Module:
        return _PixelCNN(
            self._conditions, self._layout.shape, self.channels, self.n_layers, self._fraction_on
        )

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
        fraction_on: float,
    ) -> None:
        super().__init__()
        colours, self.size = shape[0], (shape[1], shape[2])
        self.vector = ConditionVector(conditions)
        self.stack = CausalStack(1 + colours, channels, n_layers, 1 + colours, self.vector.width, self.size)
        self.colour_bias = nn.Linear(self.vector.width, colours)
        # The initial logit is that of the proportion of pixels that are on.
        self.base_logit = float(np.log(fraction_on / (1 - fraction_on)))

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
        return self.base_logit + _COLOUR_BIAS_GAIN * self.colour_bias(vector)


def _inputs(pixels: Tensor) -> Tensor:
    return torch.cat([pixels.amax(dim=1, keepdim=True), _CHANNEL_GAIN * pixels], dim=1)


def _logits(outputs: Tensor, offsets: Tensor) -> Tensor:
    return outputs[:, :1] + _CHANNEL_GAIN * outputs[:, 1:] + offsets


class MaskedConvolution(nn.Conv2d):
    """Reads the rows above and the positions to the left (mask A), and with `has_centre` its own too (mask B).

    The rows below would be entirely masked, so the kernel leaves them out.
    """

    mask: Tensor

    def __init__(self, n_inputs: int, n_outputs: int, radius: int, dilation: int, has_centre: bool) -> None:
        super().__init__(n_inputs, n_outputs, (radius + 1, 2 * radius + 1), dilation=dilation)
        self.pad = radius * dilation
        mask = torch.ones(self.kernel_size)
        mask[-1, radius + has_centre :] = 0
        self.register_buffer("mask", mask, persistent=False)

    def forward(self, inputs: Tensor) -> Tensor:
        weight = (self.weight * self.mask).contiguous(memory_format=torch.channels_last)
        padded = functional.pad(inputs, (self.pad, self.pad, self.pad, 0))
        return functional.conv2d(padded, weight, self.bias, dilation=self.dilation)


class _ActivationCache:
    """Holds a masked convolution's latest input rows in a ring buffer, to compute one output at a time."""

    def __init__(self, layer: MaskedConvolution, n_rows: int, width: int) -> None:
        rows, columns = layer.mask.nonzero(as_tuple=True)
        self.pad, self.bias, dilation = layer.pad, layer.bias, layer.dilation[0]
        # The taps are the offsets of the inputs that the mask lets through.
        downs, rights = (rows * dilation - self.pad).tolist(), (columns * dilation).tolist()
        self.taps = list(zip(downs, rights, strict=True))
        self.weight = layer.weight[:, :, rows, columns].transpose(1, 2).flatten(1)
        self.buffer = self.weight.new_zeros(self.pad + 1, width + 2 * self.pad, n_rows, layer.in_channels)

    def put(self, values: Tensor, row: int, column: int) -> None:
        self.buffer[row % len(self.buffer), column + self.pad] = values

    def output(self, row: int, column: int) -> Tensor:
        # A row above the image maps to a part of the buffer that is still zero, which serves as padding.
        seen = [self.buffer[(row + down) % len(self.buffer), column + right] for down, right in self.taps]
        return functional.linear(torch.cat(seen, dim=1), self.weight, self.bias)


class CausalStack(nn.Module):
    """Residual masked convolutions. An output depends on the condition and on earlier inputs in raster order.

    Convolutions are translation invariant, so a stack that is given its grid's `size` also learns a positional
    embedding.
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
        dilations = [dilation for dilation in _DILATIONS if 2 * dilation < max(size or _DEFAULT_SIZE)] or [1]
        self.first = MaskedConvolution(in_channels, channels, _FIRST_RADIUS, 1, has_centre=False)
        self.later = nn.ModuleList(
            MaskedConvolution(channels, channels, 1, dilations[depth % len(dilations)], has_centre=True)
            for depth in range(n_layers - 1)
        )
        self.condition_biases = nn.ModuleList(
            nn.Linear(condition_channels, channels) for _ in range(n_layers)
        )
        self.position = nn.Parameter(torch.zeros(*(size or (1, 1)), channels))
        self.head = nn.Sequential(
            nn.Linear(channels, channels), nn.ReLU(inplace=True), nn.Linear(channels, n_outputs)
        )

    def forward(self, inputs: Tensor, condition: Tensor) -> Tensor:
        """From (n, c, h, w), and a condition (n, k) or (n, k, h, w), to (n, n_outputs, h, w)."""
        condition = condition[:, None, None] if condition.ndim == 2 else condition.movedim(1, 3)
        condition_biases = [bias(condition) for bias in self.condition_biases]
        hidden = (
            self.first(inputs.contiguous(memory_format=torch.channels_last)).movedim(1, 3) + self.position
        )
        for layer, bias in zip(self.later, condition_biases, strict=False):
            hidden = hidden + layer((hidden + bias).relu_().movedim(3, 1)).movedim(1, 3)
        return self.head((hidden + condition_biases[-1]).relu_()).movedim(3, 1)

    @torch.no_grad()
    def sample(self, condition: Tensor, size: tuple[int, int], draw: Draw) -> Tensor:
        """Sample an (n, c, h, w) tensor, one position at a time with `draw`. Activations are cached."""
        (height, width), n_rows = size, len(condition)
        layers = [layer for layer in self.modules() if isinstance(layer, MaskedConvolution)]
        first, *later = (_ActivationCache(layer, n_rows, width) for layer in layers)
        position = self.position.expand(height, width, -1)
        inputs = position.new_empty(height, width, n_rows, self.first.in_channels)
        condition_biases = [bias(condition) for bias in self.condition_biases] if condition.ndim == 2 else []
        for row in range(height):
            for column in range(width):
                if condition.ndim == 4:
                    here = condition[:, :, row, column].contiguous()
                    condition_biases = [bias(here) for bias in self.condition_biases]
                hidden = first.output(row, column) + position[row, column]
                for cache, bias in zip(later, condition_biases, strict=False):
                    cache.put((hidden + bias).relu_(), row, column)
                    hidden += cache.output(row, column)
                inputs[row, column] = draw(self.head((hidden + condition_biases[-1]).relu_()), row, column)
                first.put(inputs[row, column], row, column)
        return inputs.permute(2, 3, 0, 1)
