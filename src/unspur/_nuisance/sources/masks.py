"""Sources that hide the region where the meaning is."""

from pathlib import Path
from typing import Self

import numpy as np

from ..._errors import UnspurError
from ..._io.images import read_images
from ..._types import ArrayLike
from .base import ImageSource, in_pixels, is_number, numbers_in

_MOST_STRETCH = 0.1  # by how much the log of a mask's aspect ratio may differ from the images'


class Border(ImageSource):
    """Keep the frame of each image, and set the central patch to zero.

    Parameters
    ----------
    width : int or float
        Pixels, or a share of the side if below 1.
    channel_axis : "auto", 1 or -1
        Where images have their channels.

    Examples
    --------
    >>> Border(width=1).transform(np.ones((1, 3, 4), dtype=int))[0]
    array([[1, 1, 1, 1],
           [1, 0, 0, 1],
           [1, 1, 1, 1]])
    """

    _tag = _name = "border"
    _argument = "4", "a whole number of pixels, or a share of the side below 0.5"

    def __init__(self, width: float = 4, *, channel_axis: int | str = "auto") -> None:
        self.width = width
        self.channel_axis = channel_axis

    @staticmethod
    def _accepts(number: float) -> bool:
        return isinstance(number, int) or number < 0.5

    def _corrupt(self, images: np.ndarray) -> np.ndarray:
        height, width = images.shape[2:]
        rows, columns = (in_pixels(self.width, side, "The border's width") for side in (height, width))
        if 2 * rows >= height or 2 * columns >= width:
            raise UnspurError(
                f"A border of width {self.width} covers the whole of a {height} x {width} image, so the meaning "
                "would be removed with the shortcut. Give a narrower border."
            )
        result = images.copy()
        result[:, :, rows:-rows, columns:-columns] = 0
        return result


class RegionMask(ImageSource):
    """Set the meaningful region of each image to zero, and keep the rest.

    Parameters
    ----------
    region : (top, left, bottom, right), or a boolean array of shape (height, width)
        A box is in pixels, without its bottom row and right column, or in shares of the sides if it has
        fractions. A mask is true where the meaning is, and is scaled to the images if it has their proportions.
    channel_axis : "auto", 1 or -1
        Where images have their channels.
    """

    _tag, _name = "mask", "unmasked region"
    _argument = "0.2,0.1,0.8,0.9", "top,left,bottom,right, or a mask's image file"

    def __init__(
        self, region: ArrayLike = (0.25, 0.25, 0.75, 0.75), *, channel_axis: int | str = "auto"
    ) -> None:
        self.region = region
        self.channel_axis = channel_axis

    @classmethod
    def _from_argument(cls, text: str) -> Self | None:
        numbers = numbers_in(text)
        if not numbers and Path(text).suffix[1:].isalpha():
            # The bright part of the picture is hidden.
            brightness = read_images([text])[0][0].mean(axis=-1)
            return cls(brightness > brightness.max() / 2)
        return cls(tuple(numbers)) if len(numbers) == 4 else None

    def _corrupt(self, images: np.ndarray) -> np.ndarray:
        region = np.asarray(self.region, dtype=object)
        hidden = (_scaled_mask if region.ndim == 2 else _box_mask)(region, *images.shape[2:])
        if hidden.all() or not hidden.any():
            raise UnspurError(
                f"The region hides {'all' if hidden.any() else 'none'} of the image. It must cover the meaning "
                "and leave the rest, which becomes the nuisance."
            )
        return np.where(hidden, images.dtype.type(0), images)


def _box_mask(box: np.ndarray, height: int, width: int) -> np.ndarray:
    if box.shape != (4,) or not all(map(is_number, box)):
        raise UnspurError(
            f"The region has shape {box.shape}. Give four numbers (top, left, bottom, right), "
            "or a boolean mask of shape (height, width)."
        )
    edges = box.astype(float)
    if (edges % 1).any() or edges.max() <= 1:
        edges = edges * [height, width, height, width]
    top, left, bottom, right = np.rint(edges).astype(int)
    if not (0 <= top < bottom <= height and 0 <= left < right <= width):
        raise UnspurError(
            f"The box {tuple(box.tolist())} is empty or reaches outside a {height} x {width} image. "
            "Give top, left, bottom and right, all in pixels or all as shares between 0 and 1."
        )
    hidden = np.zeros((height, width), bool)
    hidden[top:bottom, left:right] = True
    return hidden


def _scaled_mask(mask: np.ndarray, height: int, width: int) -> np.ndarray:
    if not mask.size or not ((mask == 0) | (mask == 1)).all():
        raise UnspurError("The mask must hold only true and false: true where the meaning is.")
    if abs(np.log(mask.shape[0] * width / (mask.shape[1] * height))) > _MOST_STRETCH:
        raise UnspurError(
            f"The mask is {mask.shape[0]} x {mask.shape[1]} and the images are {height} x {width}, so it would "
            "hide the wrong region. Give a mask with the images' proportions."
        )
    rows = (2 * np.arange(height) + 1) * mask.shape[0] // (2 * height)
    columns = (2 * np.arange(width) + 1) * mask.shape[1] // (2 * width)
    return mask[np.ix_(rows, columns)].astype(bool)
