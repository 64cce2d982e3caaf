"""The built-in networks, and how a network is built from a name or copied from the user's module.

Their layers are part of the model format, so a change needs a new name.
"""

import copy
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from .._errors import UnspurError, needs_upgrade
from .._records import record
from ._calls import Batch, Call, output_of, representation
from ._randomness import seeded

_WIDTH = 64
_CHANNELS = (16, 32, 64, 64, 64)
_LAST_SIDE = 4  # The last feature map has at most this many positions a side.


@dataclass(frozen=True)
class NamedBody:
    """An architecture that unspur defines. A model file stores its name, and no code."""

    name: str
    build: Callable[[tuple[int, ...]], nn.Module]  # Takes the shape of one input.


Body = nn.Module | NamedBody | None  # None stands for the built-in network.


@record("body")
class Architecture:
    """The architecture that was trained. It is stored because the settings can be changed after a fit."""

    name: str  # The name of a `NamedBody`, or of the user's class.
    is_own: bool = False

    @classmethod
    def of(cls, body: Body) -> "Architecture":
        if isinstance(body, nn.Module):
            return cls(type(body).__name__, is_own=True)
        return cls((body or BUILT_IN).name)

    def resolve(self, given: object, known: Iterable[NamedBody]) -> Body:
        """The body into which the saved weights load. `given` is the `network` argument of `load`."""
        if self.is_own:
            if not isinstance(given, nn.Module):
                raise UnspurError(
                    f"The file holds the weights of your own {self.name}, but not its code. "
                    f"Build one, and call unspur.load(path, network={self.name}(...))."
                )
            return given
        bodies = {body.name: body for body in (BUILT_IN, *known)}
        if self.name not in bodies:
            raise needs_upgrade(f"the network {self.name!r}")
        if given is not None:
            raise UnspurError(
                f"network is given, but the file holds unspur's own {self.name!r}. Leave it out."
            )
        return bodies[self.name]


class Network(nn.Module):
    """A body that gives the representation, and a linear head on it."""

    def __init__(self, body: nn.Module, example: tuple[int, ...] | Batch, n_outputs: int) -> None:
        """`example` is a small batch, or the shape of one input."""
        super().__init__()
        self.body = body.eval()
        with torch.no_grad():
            width = self.embed(torch.zeros(2, *example) if isinstance(example, tuple) else example).shape[1]
        self.head = nn.Linear(width, n_outputs)
        if width == n_outputs == 1:
            # The head is then a single scale factor. An initial value near 0 would stall a short training.
            nn.init.ones_(self.head.weight)
            nn.init.zeros_(self.head.bias)
        self.train()

    def train(self, mode: bool = True) -> "Network":
        """Keep frozen modules in evaluation mode, so that their normalisation statistics do not change."""
        super().train(mode)
        for part in self.body.modules():
            parameters = list(part.parameters())
            if parameters and not any(parameter.requires_grad for parameter in parameters):
                part.eval()
        return self

    def embed(self, inputs: Batch) -> Tensor:
        return representation(self.body, inputs).float()

    def forward(self, inputs: Batch) -> Tensor:
        return self.head(self.embed(inputs))


def new_body(body: Body, shape: tuple[int, ...]) -> nn.Module:
    """An untrained body for inputs of this shape, or a copy of the user's module."""
    return copy.deepcopy(body).cpu() if isinstance(body, nn.Module) else (body or BUILT_IN).build(shape)


def failure_on(module: nn.Module, batch: Batch) -> str | None:
    """Why a copy of the user's module gives no representation of this small batch, or None if it gives one."""
    n_rows = batch.n_rows if isinstance(batch, Call) else len(batch)
    try:
        with torch.no_grad(), seeded(0):
            output = output_of(copy.deepcopy(module).cpu().eval(), batch)
    except Exception as error:  # A user's module can fail in any way.
        return f"{type(error).__name__}: {error}"
    if output.shape[:1] != (n_rows,) or not output.is_floating_point():
        return (
            f"it gave {output.dtype} of shape {tuple(output.shape)} for {n_rows} rows, and must give floats with a "
            "row for each input."
        )
    return None


def check_output(network: Body, batch: Tensor, setting: str) -> None:
    """Run the user's module on a small batch, so that a mismatch of shapes is reported before training."""
    if isinstance(network, nn.Module) and (failure := failure_on(network, batch)):
        of_tables = (
            "\nA table is encoded first, which drops constant columns and expands categories, so start with "
            "torch.nn.LazyLinear, which takes any width. An array of float32 is passed unchanged."
        )
        raise UnspurError(
            f"The {setting} must turn a batch of shape (n, {', '.join(map(str, batch.shape[1:]))}) into one tensor "
            f"with a row for each input, but it failed: {failure}{of_tables if batch.ndim == 2 else ''}"
        )


def built_in_body(shape: tuple[int, ...]) -> nn.Module:
    return _perceptron(shape[0]) if len(shape) == 1 else _convolutional(*shape)


BUILT_IN = NamedBody("built-in-1", built_in_body)


def _perceptron(n_columns: int) -> nn.Module:
    return nn.Sequential(nn.Linear(n_columns, _WIDTH), nn.SiLU(), nn.Linear(_WIDTH, _WIDTH), nn.SiLU())


def _convolutional(channels: int, height: int, width: int) -> nn.Module:
    layers: list[nn.Module] = [RandomShift()]
    for depth, next_channels in enumerate(_CHANNELS):
        can_halve = min(height, width) >= 2 * _LAST_SIDE - 1
        if depth >= 2 and not can_halve:
            break
        layers.append(nn.Conv2d(channels, next_channels, 3, padding=1, bias=False))
        if can_halve:
            layers.append(nn.MaxPool2d(2, ceil_mode=True))
            height, width = (height + 1) // 2, (width + 1) // 2
        layers += [nn.BatchNorm2d(next_channels), nn.ReLU()]
        channels = next_channels
    last = (min(height, _LAST_SIDE), min(width, _LAST_SIDE))
    layers.append(nn.Identity() if last == (height, width) else nn.AdaptiveAvgPool2d(last))
    layers += [nn.Flatten(), nn.Dropout(0.3), nn.Linear(channels * last[0] * last[1], _WIDTH), nn.ReLU()]
    return nn.Sequential(*layers)


class RandomShift(nn.Module):
    """Shifts each training batch by a few pixels, so that rare rows are harder to memorise."""

    augments = True

    def forward(self, images: Tensor) -> Tensor:
        height, width = images.shape[2:]
        if self.training and self.augments and (max_shift := min(height, width) // 14):
            top, left = torch.randint(2 * max_shift + 1, (2,)).tolist()
            padded = nn.functional.pad(images, (max_shift,) * 4, mode="replicate")
            images = padded[:, :, top : top + height, left : left + width]
        # Pooling and normalisation run several times faster on a CPU with channels last.
        return torch.empty_like(images, memory_format=torch.channels_last).copy_(images)
