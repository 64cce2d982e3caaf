"""From the user's images to a generator's, and back."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._data.images import as_images, image_array, is_images
from ..._errors import UnspurError
from .._data import Pixels, as_type


@dataclass(frozen=True)
class ImageForm:
    """The layout and type of the user's images, so that samples can be given in the same."""

    shape: tuple[int, ...]  # channels, height, width
    channel_axis: int | None
    dtype: np.dtype

    @classmethod
    def of(cls, X: Any, channel_axis: int | str) -> "ImageForm":
        if not is_images(X):
            raise UnspurError(
                "This generator models images, but X is not. For a table, use GaussianGenerator."
            )
        given = image_array(X)
        shape = as_images(given, channel_axis).shape[1:]
        return cls(shape, Pixels.of(given, channel_axis).channel_axis, given.dtype)

    def read(self, X: Any) -> np.ndarray:
        """With channels first."""
        images = as_images(X, self.channel_axis or 1)
        if images.shape[1:] != self.shape:
            raise UnspurError(
                f"The generator was trained on images of shape {self.shape}, with channels first, but these "
                f"have {images.shape[1:]}. Resize and convert them as in training."
            )
        if images.dtype.kind == "f" and not np.isfinite(images).all():
            raise UnspurError("Some pixels are missing (NaN) or infinite. Fill them, or drop their images.")
        return images

    def write(self, images: np.ndarray) -> np.ndarray:
        arranged = images[:, 0] if self.channel_axis is None else np.moveaxis(images, 1, self.channel_axis)
        return np.ascontiguousarray(as_type(arranged, self.dtype))
