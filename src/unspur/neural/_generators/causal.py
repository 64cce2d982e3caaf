"""Masked convolutions over a grid, as in "Conditional Image Generation with PixelCNN Decoders"."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

Draw = Callable[[Tensor, int, int], Tensor]  # from a position's outputs, row and column, to its input

_FIRST_REACH = 3  # a 7×7 kernel
_DILATIONS = (1, 2, 4, 8)  # taken in turn, so that a few layers see across a small image
_USUAL_SIZE = (16, 16)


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
