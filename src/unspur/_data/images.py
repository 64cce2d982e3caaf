"""Arrays of images, in whichever layout the user has them."""

from typing import Any

import numpy as np

from .._errors import UnspurError
from .table import refuse_dask

_CHANNEL_COUNTS = (1, 2, 3, 4)
_MOST_SCALE_CHANGE = 100


def is_images(X: Any) -> bool:
    """An array with more than two axes, or a list or a column of pictures."""
    if isinstance(X, list | tuple) or (
        getattr(X, "ndim", 0) == 1 and getattr(X, "dtype", None) == np.dtype(object)
    ):
        first = next(iter(X), None)
        return not isinstance(first, str | dict) and np.asarray(first, dtype=object).ndim >= 2
    return len(getattr(X, "shape", ())) > 2


def image_array(X: Any) -> np.ndarray:
    """The images as one NumPy array, with their axes unchanged."""
    refuse_dask(X, "X")
    try:
        return np.asarray(
            X.detach().cpu() if hasattr(X, "detach") else list(X) if getattr(X, "ndim", 0) == 1 else X
        )
    except ValueError as error:
        raise UnspurError("The images differ in size. Resize them to one shape.") from error


def as_images(X: Any, channel_axis: int | str = "auto") -> np.ndarray:
    """A view of shape (n, channels, height, width), in the dtype given."""
    images = image_array(X)
    if images.ndim not in (3, 4) or images.dtype.kind not in "biuf" or not images.size:
        raise UnspurError(
            f"Images must be numbers of shape (n, height, width), with channels first or last if they have any, "
            f"but these are {images.dtype} of shape {images.shape}."
        )
    if images.ndim == 3:
        return images[:, None]
    return images if find_channel_axis(images.shape, channel_axis) == 1 else np.moveaxis(images, 3, 1)


def find_channel_axis(shape: tuple[int, ...], channel_axis: int | str) -> int:
    """The channel axis, 1 or 3, of a batch of images with four axes."""
    if channel_axis in (1, -3, 3, -1):
        return int(channel_axis) % 4
    if channel_axis != "auto":
        raise UnspurError(
            f"channel_axis is {channel_axis!r}. Give 1 for channels first, -1 for last, or 'auto'."
        )
    if not has_channel_axis(shape):
        raise UnspurError(
            f"Images of shape {shape} could have their channels first or last. Give channel_axis=1 or -1."
        )
    return 1 if shape[1] in _CHANNEL_COUNTS else 3


def has_channel_axis(shape: tuple[int, ...]) -> bool:
    """Whether a batch has four axes, and just one of the second and the last is short enough to be channels."""
    return len(shape) == 4 and (shape[1] in _CHANNEL_COUNTS) != (shape[3] in _CHANNEL_COUNTS)


def full_scale(dtype: np.dtype) -> float:
    """The value of white, for the types that have one. Other pixels are taken as they are."""
    return float(np.iinfo(dtype).max) if dtype.kind == "u" and dtype.itemsize <= 2 else 1.0


def check_pixel_scale(peak: float, in_training: float) -> None:
    """Stop if new images are on another scale than training's. Both arguments are maximum pixels, with white as 1."""
    if 0 < peak < in_training / _MOST_SCALE_CHANGE or peak > in_training * _MOST_SCALE_CHANGE:
        raise UnspurError(
            f"These pixels reach {peak:.3g}, and those of training {in_training:.3g}, where white is 1 for "
            "8- and 16-bit images. Give them in the type and on the scale of training."
        )


def is_torch_dataset(X: Any) -> bool:
    """Whether X is a torch `Dataset`, found without importing torch."""
    return any(kind.__name__ == "Dataset" and kind.__module__.startswith("torch") for kind in type(X).__mro__)
