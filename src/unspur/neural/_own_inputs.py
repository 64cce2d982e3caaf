"""Reads X for the user's own module, which gets its tensors with their shapes and dtypes unchanged."""

import copy
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from .._data.images import as_images, has_channel_axis, is_images, is_torch_dataset
from .._data.table import Table, is_dask
from .._errors import UnspurError, listing, warn
from ._device import as_array
from ._inputs import (
    Examples,
    InputLayout,
    Pixels,
    Signature,
    batch_shape,
    check_map_style,
    items_at,
    read_examples,
    read_features,
)
from ._networks import failure_on, output_of

# Given these, a model of transformers computes its own loss, and any other module could read the answer.
_LABEL_KEYS = frozenset({"label", "labels", "label_ids", "target", "targets", "y"})
# An unbatched convolution would take a batch of 1 to 4 rows for the channels of one input.
_PROBED_ROWS = 5
_MAX_BLOCK_ROWS = 256  # A row of a few token IDs can take megabytes inside a transformer.


@dataclass(frozen=True, kw_only=True)
class OwnExamples(Examples):
    """Rows of the tensors that the user's module takes. The source is a Dataset, or a tuple of arrays.

    The module gets `tensors`. Hashes, reports and the monitor get `fetch`, which gives images with channels first
    if that is what the rows are, and otherwise all of a row's values as one vector.
    """

    signature: Signature = field()

    def tensors(self, rows: np.ndarray) -> list[Tensor]:
        index = self.index[rows]
        if isinstance(self.source, tuple):
            return [_as_tensor(array[index]) for array in self.source]
        return _collated(items_at(self.source, index), self.signature.keys)

    def fetch(self, rows: np.ndarray) -> np.ndarray:
        arrays = [as_array(tensor) for tensor in self.tensors(rows)]
        if self.pixels is not None:
            return as_images(arrays[0], self.channel_axis)
        return np.hstack([array.reshape(len(rows), -1) for array in arrays])

    def fetch_all(self) -> np.ndarray:
        raise UnspurError(
            f"A shortcut can be inferred from images or a table, but X holds {self.signature.description}. Give "
            "the nuisance of each row, or fit Inferred on a table of features and pass its output."
        )

    def blocks(self) -> Iterator[np.ndarray]:
        for block in super().blocks():
            yield from np.split(block, range(_MAX_BLOCK_ROWS, len(block), _MAX_BLOCK_ROWS))

    def with_images(self, images: np.ndarray) -> "OwnExamples":
        """Other images, which are given with channels first, in the layout and dtype of these."""
        assert self.pixels is not None and self.pixels.channel_axis is not None
        tensor = _as_tensor(np.moveaxis(images, 1, self.pixels.channel_axis))
        source = (tensor.to(getattr(torch, self.signature.dtypes[0])),)
        return replace(self, source=source, index=np.arange(len(images)), origin=None)


def read_for_module(module: nn.Module, X: Any, channel_axis: int | str) -> Table | Examples:
    """The training rows. A table is left to be encoded, and a matrix or images are converted only if need be."""
    if isinstance(X, Examples) or not holds_tensors(X):
        return read_features(X, channel_axis)
    first = _first_input(X)
    own = _read(X, *_convention(module, first), channel_axis)
    signature, rows = own.signature, np.arange(min(len(own), _PROBED_ROWS))
    is_bare = not isinstance(first, tuple | Mapping)
    may_be_images = is_bare and len(signature.shapes[0]) in (2, 3)
    if may_be_images and channel_axis != "auto":
        return read_features(X, channel_axis)
    if (failure := failure_on(module, signature.call(own.tensors(rows), "cpu"))) is None:
        if own.pixels is not None and own.pixels.dtype != "float32":
            warn(
                f"The network gets these images unchanged, as {own.pixels.dtype}, and not scaled to [0, 1]. If it "
                "expects them scaled, give channel_axis."
            )
        return _as_plain_examples(X, channel_axis) if is_bare and _needs_no_conversion(own) else own
    if is_bare and len(signature.shapes[0]) == 1 and not _needs_no_conversion(own):
        return read_features(X, channel_axis)  # a table of numbers, such as NumPy's float64
    message = f"The network gets X unchanged, as {signature.description}, and it failed on that: {failure}"
    if may_be_images and (own.pixels is not None or len(signature.shapes[0]) == 2):
        images = read_examples(X, channel_axis)
        batch = InputLayout.fit(images, standardise=False).batch(images, rows, "cpu")
        if failure_on(module, batch) is not None:
            message += (
                f"\nIt also failed on X as images, in a batch of shape {batch_shape(images.item_shape)}."
            )
        elif not _are_sequences(module, own.tensors(rows)[0], batch):
            return images
    raise UnspurError(
        f"{message}\nGive X the shape and dtype that the network takes, as with X.astype('float32'). If X is a "
        "table to be encoded, give a data frame. If it holds images, give channel_axis."
    )


def _are_sequences(module: nn.Module, given: Tensor, as_images: Tensor) -> bool:
    """Whether only the dtype was wrong, and a channel axis would make the module compute something else."""
    if failure_on(module, given.float()) is not None:
        return False
    with torch.no_grad():
        probe = copy.deepcopy(module).cpu().eval()
        return output_of(probe, given.float()).numel() != output_of(probe, as_images).numel()


def read_as_trained(layout: InputLayout, X: Any, channel_axis: int | str) -> Table | Examples:
    """New rows for a model that was not trained on a table. The fit, and no new probe, decides their form."""
    signature = layout.signature
    if isinstance(X, Examples) or not holds_tensors(X, may_have_gaps=True):
        return read_features(X, channel_axis)
    if signature is not None:
        return _read(X, signature.keys, signature.is_unpacked, channel_axis)
    are_vectors = len(layout.shape) == 1 and not isinstance(X, tuple | Mapping)
    return _as_plain_examples(X, channel_axis) if are_vectors else read_features(X, channel_axis)


def holds_tensors(X: Any, *, may_have_gaps: bool = False) -> bool:
    """Whether X holds arrays for a module, and is not a table with named columns, words or gaps."""
    if isinstance(X, Tensor) or _is_dataset(X):
        return True
    if isinstance(X, Mapping):
        return any(isinstance(part, Tensor) or _holds_array(next(iter(part), None)) for part in _arrays_in(X))
    if isinstance(X, tuple) and X and all(hasattr(part, "shape") for part in X):
        return True
    if is_dask(X) or isinstance(X, pd.DataFrame | np.ma.MaskedArray):
        return False
    if is_images(X):
        return True
    if isinstance(X, list) and X and _holds_array(X[0]):
        return holds_tensors(_as_tensor_or_array(X), may_have_gaps=may_have_gaps)
    is_matrix = isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "biuf"
    return is_matrix and (may_have_gaps or bool(np.isfinite(X).all()))


def _arrays_in(X: Mapping[str, Any]) -> list[Any]:
    return [
        part for part in X.values() if isinstance(part, Tensor | np.ndarray | list) and _holds_array(part)
    ]


def _holds_array(value: Any) -> bool:
    """Whether this is an array with an axis, or a tuple or a dict with one inside."""
    if isinstance(value, tuple | Mapping):
        return any(map(_holds_array, value.values() if isinstance(value, Mapping) else value))
    return isinstance(value, list) or getattr(value, "ndim", 0) > 0


def _is_dataset(X: Any) -> bool:
    """A Dataset of torch or of Hugging Face, or the list of items that scikit-learn's splitters make of one."""
    if is_torch_dataset(X):
        return True
    first = X[0] if (isinstance(X, list) or hasattr(X, "__getitems__")) and len(X) else None
    return isinstance(first, tuple | Mapping) and _holds_array(first)


def _first_input(X: Any) -> Any:
    """The first item's input for a Dataset, and otherwise X itself. Either shows how the inputs are arranged."""
    if not _is_dataset(X):
        return X
    check_map_style(X)
    return _input_of(X[0])


def _input_of(item: Any) -> Any:
    """A tuple starts with the input. Its other elements, such as the label, never reach the module."""
    if not isinstance(item, tuple | list):
        return item
    if not item or isinstance(item[0], int | float):
        raise UnspurError(
            "An item of the Dataset is a tuple or a list that starts with no array, and only its first element "
            "counts as the input. Return the input as a tensor."
        )
    return item[0]


def _convention(module: nn.Module, given: Any) -> tuple[tuple[str, ...] | None, bool]:
    """The keys of a dict that the module gets, and whether its `forward` takes each input as an argument."""
    forward = inspect.signature(module.forward)
    if not isinstance(given, Mapping):
        return None, not isinstance(given, tuple) or _binds(forward.bind, *given)
    keys = tuple(key for key in given if key not in _LABEL_KEYS)
    taken = tuple(key for key in keys if _binds(forward.bind_partial, **{str(key): None}))
    return (taken, True) if taken and _binds(forward.bind, **dict.fromkeys(taken)) else (keys, False)


def _binds(bind: Callable[..., object], /, *args: Any, **kwargs: Any) -> bool:
    try:
        bind(*args, **kwargs)
    except TypeError:
        return False
    return True


def _read(X: Any, keys: tuple[str, ...] | None, is_unpacked: bool, channel_axis: int | str) -> OwnExamples:
    if _is_dataset(X):
        check_map_style(X)
        source, n_rows, first = X, len(X), _collated([X[0]], keys)
    else:
        source = tuple(map(_as_tensor_or_array, _parts(X, keys)))
        lengths = {len(array) if array.ndim else 0 for array in source}
        if len(lengths) != 1 or 0 in lengths:
            raise UnspurError(
                f"The arrays of X have {listing(sorted(lengths)) or 0} rows. Give each a row for every label."
            )
        n_rows, first = len(source[0]), [_as_tensor(array[:1]) for array in source]
    shapes = tuple(tuple(tensor.shape[1:]) for tensor in first)
    dtypes = tuple(str(tensor.dtype).removeprefix("torch.") for tensor in first)
    signature, index = Signature(keys, shapes, dtypes, is_unpacked), np.arange(n_rows)
    n_values = sum(tensor.numel() for tensor in first)
    own = OwnExamples(source, index, (n_values,), channel_axis, signature=signature)
    if not (signature.is_one_tensor and has_channel_axis(first[0].shape)):
        return own
    image = own.fetch(index[:1]).reshape(first[0].shape)
    return replace(
        own, item_shape=as_images(image, channel_axis).shape[1:], pixels=Pixels.of(image, channel_axis)
    )


def _parts(given: Any, keys: tuple[str, ...] | None) -> Sequence[Any]:
    if keys is None and not isinstance(given, Mapping):
        return given if isinstance(given, tuple) else (given,)
    if keys is None:
        raise UnspurError("X holds a dict, but the first rows of training did not. Arrange all inputs alike.")
    if missing := [repr(key) for key in keys if not isinstance(given, Mapping) or key not in given]:
        raise UnspurError(
            f"The network takes a dict, and X lacks {listing(missing)}. Give the keys of training."
        )
    return [given[key] for key in keys]


def _collated(items: Sequence[Any], keys: tuple[str, ...] | None) -> list[Tensor]:
    rows = [[_as_tensor(part) for part in _parts(_input_of(item), keys)] for item in items]
    if len({tuple(part.shape for part in row) for row in rows}) > 1:
        raise UnspurError(
            "The items of the Dataset differ in shape. Pad or resize them to one shape in the Dataset."
        )
    return [torch.stack(parts) for parts in zip(*rows, strict=True)]


def _as_tensor_or_array(values: Any) -> Any:
    """A NumPy array is not copied, so one that is mapped from a file is still read a batch at a time."""
    if isinstance(values, Tensor):
        return values.detach()
    try:
        if isinstance(values, list) and values and isinstance(values[0], Tensor):
            return torch.stack(values).detach()
        return np.asarray(
            list(values) if isinstance(values, pd.Series) and values.dtype == object else values
        )
    except (ValueError, RuntimeError) as error:
        raise UnspurError(
            "The rows of X differ in size. Pad or resize them to one shape, as a tokenizer does with padding=True. "
            "Several inputs go in a tuple or a dict, and not in a list."
        ) from error


def _as_tensor(values: Any) -> Tensor:
    """A copy on the CPU, since a module may change its input in place."""
    array = _as_tensor_or_array(values)
    if isinstance(array, Tensor):
        return array.to("cpu", copy=True)
    if array.dtype.kind not in "biuf":
        raise UnspurError(
            f"One of the network's inputs holds {array.dtype} values, such as texts, and a tensor holds only "
            "numbers. Leave that input out, or convert it."
        )
    return torch.from_numpy(array.astype(array.dtype.newbyteorder("="), order="C"))


def _needs_no_conversion(own: OwnExamples) -> bool:
    """Whether the rows are as unspur's own networks take them, so that generators and sources work on them too."""
    signature = own.signature
    is_plain = len(signature.shapes[0]) == 1 or (own.pixels is not None and own.pixels.channel_axis == 1)
    return signature.dtypes == ("float32",) and is_plain


def _as_plain_examples(X: Any, channel_axis: int | str) -> Examples:
    if not _is_dataset(X):
        X = _as_tensor_or_array(X)
        X = as_array(X) if isinstance(X, Tensor) else X
    return read_examples(X, channel_axis)
