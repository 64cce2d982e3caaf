"""Converts images, a Dataset or a table to a network's batches, in the same way for fit and predict."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from .._data.encoder import FeatureEncoder
from .._data.images import (
    as_images,
    check_pixel_scale,
    find_channel_axis,
    full_scale,
    image_array,
    is_images,
    is_torch_dataset,
)
from .._data.table import Table, as_table, is_numeric
from .._errors import UnspurError
from .._records import record
from ._calls import Batch, Call
from ._device import to_device

ChannelAxis: TypeAlias = Literal["auto"] | int

_BLOCK_VALUES = 500_000  # Rows are fetched in blocks of about this many values.
_SAMPLE_ROWS = 1000  # The input's mean and standard deviation are estimated from at most this many rows.
_NOT_FINITE = "Some inputs are missing (NaN) or infinite. Fill those values, or drop their rows."


@record("pixels")
class Pixels:
    """The dtype and channel axis of the user's images. An exported model expects the same."""

    dtype: str = "float32"
    channel_axis: int | None = 1  # It is None for greyscale images without a channel axis.

    @classmethod
    def of(cls, images: np.ndarray, channel_axis: int | str) -> "Pixels":
        return cls(
            images.dtype.name if full_scale(images.dtype) > 1 else "float32",
            find_channel_axis(images.shape, channel_axis) if images.ndim == 4 else None,
        )


@dataclass(frozen=True)
class Examples:
    """A lazy selection of rows from a source. Indexing copies no data, and only `fetch` reads it."""

    source: Any  # Images of shape (n, c, h, w), a matrix, or a Dataset.
    index: np.ndarray
    item_shape: tuple[int, ...]
    channel_axis: int | str
    # Each row's position among the rows of the fit, which is used to look up its nuisance.
    origin: np.ndarray | None = None
    pixels: Pixels | None = None
    signature: "Signature | None" = None  # Only `OwnExamples` have one.

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.index), *self.item_shape)

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: np.ndarray) -> "Examples":
        return replace(
            self, index=self.index[rows], origin=None if self.origin is None else self.origin[rows]
        )

    def fetch(self, rows: np.ndarray) -> np.ndarray:
        index = self.index[rows]
        if not is_dataset(self.source):
            values = self.source[index]
            return values.toarray() if sparse.issparse(values) else values
        batch = _stacked(items_at(self.source, index))
        return batch if batch.ndim == 2 else as_images(batch, self.channel_axis)

    def tensors(self, rows: np.ndarray) -> list[torch.Tensor]:
        """The rows as the tensors that the `signature` describes."""
        raise NotImplementedError

    def fetch_all(self) -> np.ndarray:
        return self.fetch(np.arange(len(self)))

    def blocks(self) -> Iterator[np.ndarray]:
        """All row numbers, in consecutive blocks that fit in memory."""
        size = int(np.clip(_BLOCK_VALUES // np.prod(self.item_shape), 16, 8192))
        return iter(np.split(np.arange(len(self)), range(size, len(self), size)))


def read_features(X: Any, channel_axis: int | str) -> Table | Examples:
    """Read images or a Dataset as `Examples`, and anything else as a table."""
    if isinstance(X, Examples):
        return X
    if is_dataset(X) or is_images(X):
        return read_examples(X, channel_axis)
    return as_table(X.detach().cpu().numpy() if isinstance(X, torch.Tensor) else X)


@dataclass(frozen=True)
class NetworkInput:
    """The training rows as examples, and their encoder if they came from a table."""

    examples: Examples
    encoder: FeatureEncoder | None
    body: torch.nn.Module | None = None  # The pretrained body to fine-tune on these rows, if there is one.

    @classmethod
    def fit(cls, features: Table | Examples, *, keeps_numbers: bool = False) -> "NetworkInput":
        """With `keeps_numbers`, a dense table of finite numbers is not encoded."""
        if isinstance(features, Examples) or (keeps_numbers and _is_finite_numeric(features)):
            return cls(as_examples(features, None), None)
        encoder = FeatureEncoder.fit(features)
        return cls(as_examples(features, encoder), encoder)


def as_examples(features: Table | Examples, encoder: FeatureEncoder | None) -> Examples:
    if isinstance(features, Examples):
        return features
    if encoder is not None:
        return read_examples(encoder.linear(features), "auto")
    try:
        return read_examples(np.asarray(features, dtype=np.float32), "auto")
    except (TypeError, ValueError) as error:
        raise UnspurError(
            f"The model was trained on a dense table of numbers, but this is not one: {error}"
        ) from error


def _is_finite_numeric(table: Any) -> bool:
    is_dense = isinstance(table, np.ndarray | pd.DataFrame) and table.ndim == 2
    return is_dense and is_numeric(table) and bool(np.isfinite(table).all(axis=None))


def is_dataset(X: Any) -> bool:
    """Whether X is a Dataset, or the list of tuples that scikit-learn's splitters make of one."""
    first = X[0] if isinstance(X, list) and X else None
    is_pair = isinstance(first, tuple) and bool(first) and getattr(first[0], "ndim", 0) > 0
    return is_pair or is_torch_dataset(X)


def read_examples(X: Any, channel_axis: int | str) -> Examples:
    """Images, a numeric matrix, or a Dataset whose items are inputs or tuples that start with one."""
    if is_dataset(X):
        check_map_style(X)
        first = read_examples(_stacked([X[0]]), channel_axis)
        return replace(first, source=X, index=np.arange(len(X)))
    if getattr(X, "ndim", 0) == 2:
        return Examples(X, np.arange(X.shape[0]), X.shape[1:], channel_axis)
    given = image_array(X)
    images = as_images(given, channel_axis)
    return Examples(
        images, np.arange(len(images)), images.shape[1:], channel_axis, pixels=Pixels.of(given, channel_axis)
    )


def check_map_style(dataset: Any) -> None:
    if (
        not hasattr(dataset, "__len__")
        or isinstance(dataset, torch.utils.data.IterableDataset)
        or not len(dataset)
    ):
        raise UnspurError(
            "Batches are drawn by weight, so the Dataset must be map-style, with a length above 0."
        )


def items_at(dataset: Any, index: np.ndarray) -> list[Any]:
    # Torch's DataLoader uses this batched method too.
    get_batch = getattr(dataset, "__getitems__", None)
    return get_batch(index.tolist()) if get_batch else [dataset[row] for row in index.tolist()]


def _stacked(items: list[Any]) -> np.ndarray:
    arrays = [np.asarray(item[0] if isinstance(item, tuple | list) else item) for item in items]
    if len({array.shape for array in arrays}) > 1 or arrays[0].dtype.kind not in "biuf" or not arrays[0].ndim:
        raise UnspurError(
            "Each item of the Dataset must be a tensor or an array, or a tuple that starts with one, and all of "
            "one shape. Resize and convert them in the Dataset. Only your own module, as `network`, takes several "
            "inputs."
        )
    return np.stack(arrays)


def batch_shape(shape: tuple[int, ...]) -> str:
    return f"({', '.join(map(str, ('n', *shape)))})"


@record("signature")
class Signature:
    """The tensors that the user's module gets unchanged, and how they are passed to it."""

    keys: tuple[str, ...] | None  # It is None for one tensor, or a tuple of them.
    shapes: tuple[tuple[int, ...], ...]  # These are of one row.
    dtypes: tuple[str, ...]
    is_unpacked: bool  # If not, the whole tuple or dict is one argument.

    @property
    def is_one_tensor(self) -> bool:
        return self.keys is None and len(self.shapes) == 1

    @property
    def description(self) -> str:
        names = [f"{key}: " for key in self.keys] if self.keys else [""] * len(self.shapes)
        parts = zip(names, self.dtypes, self.shapes, strict=True)
        return " and ".join(f"{name}{dtype} of shape {batch_shape(shape)}" for name, dtype, shape in parts)

    def call(self, tensors: list[torch.Tensor], device: torch.device | str) -> Call:
        # The sum of a batch in half precision could overflow.
        if not all(each.sum(dtype=torch.float64).isfinite() for each in tensors if each.is_floating_point()):
            raise UnspurError(_NOT_FINITE)
        n_rows, placed = len(tensors[0]), tuple(to_device(each, device) for each in tensors)
        if self.keys is None:
            return Call(n_rows, placed if self.is_unpacked else (placed,), {})
        named = dict(zip(self.keys, placed, strict=True))
        return Call(n_rows, (), named) if self.is_unpacked else Call(n_rows, (named,), {})


@record("layout")
class InputLayout:
    """The input's shape, and the scaling of each channel or column. Pixels are first scaled to [0, 1]."""

    shape: tuple[int, ...]
    centre: np.ndarray
    spread: np.ndarray
    peak: float  # The largest absolute value in a sample of the training rows.
    pixels: Pixels | None = None
    signature: Signature | None = (
        None  # With one, nothing is scaled, and `shape` is that of its first tensor.
    )

    @classmethod
    def fit(cls, examples: Examples, standardise: bool = True) -> "InputLayout":
        if (signature := examples.signature) is not None:
            return cls(
                signature.shapes[0], np.zeros(1, np.float32), np.ones(1, np.float32), 1.0, None, signature
            )
        shape = examples.item_shape
        n_rows = int(np.clip(20 * _BLOCK_VALUES // np.prod(shape), 16, _SAMPLE_ROWS))
        sample = as_floats(examples.fetch(np.linspace(0, len(examples) - 1, n_rows).astype(int)))
        axes = (0, *range(2, sample.ndim))
        centre, spread = sample.mean(axes, keepdims=True), sample.std(axes, keepdims=True)
        peak = float(np.abs(sample).max())
        if not standardise:
            return cls(shape, np.zeros_like(centre), np.ones_like(spread), peak, examples.pixels)
        return cls(shape, centre, np.where(spread > 0, spread, 1).astype(np.float32), peak, examples.pixels)

    def check(self, examples: Examples) -> None:
        if self.signature is not None:
            # Lengths may differ from training's, as they do when a tokenizer pads each set to its longest text.
            trained, given = self.signature, examples.signature
            if given is None or (given.dtypes, [*map(len, given.shapes)]) != (
                trained.dtypes,
                [*map(len, trained.shapes)],
            ):
                raise UnspurError(
                    f"The model was trained on {trained.description}, but X holds "
                    f"{given.description if given else 'something else'}. Convert it as in training."
                )
            return
        if examples.item_shape != self.shape:
            raise UnspurError(
                f"The model was trained on inputs of shape {self.shape}, with any channels first, but these have "
                f"{examples.item_shape}. Resize and convert them as in training."
            )
        if len(self.shape) == 3:
            peak = float(np.abs(as_floats(examples.fetch(np.arange(min(len(examples), 16))))).max())
            check_pixel_scale(peak, self.peak)

    def batch(self, examples: Examples, rows: np.ndarray, device: torch.device | str) -> torch.Tensor:
        values = (as_floats(examples.fetch(rows)) - self.centre) / self.spread
        return to_device(values, device)

    def arguments(self, examples: Examples, rows: np.ndarray, device: torch.device | str) -> Batch:
        """What the body is called with: the scaled `batch`, or the tensors of the signature."""
        if self.signature is None:
            return self.batch(examples, rows, device)
        return self.signature.call(examples.tensors(rows), device)


def as_type(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Cast to `dtype`, with rounding and clipping if it is an integer or boolean type."""
    if values.dtype.kind == "f" and dtype.kind in "biu":
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        values = np.rint(values).clip(low, high)
    return values.astype(dtype, copy=False)


def as_floats(values: np.ndarray) -> np.ndarray:
    floats = values.astype(np.float32)
    if values.dtype.kind == "f" and not np.isfinite(floats).all():
        raise UnspurError(_NOT_FINITE)
    return floats / np.float32(full_scale(values.dtype)) if values.ndim == 4 else floats
