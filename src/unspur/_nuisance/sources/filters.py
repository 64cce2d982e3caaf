"""Sources that filter the meaning out, by frequency or by brightness."""

import numpy as np
from scipy import fft

from ..._errors import UnspurError
from .base import ImageSource, is_number


class HighPass(ImageSource):
    """Remove shapes and shading, and keep the grain: noise, sharpening and compression marks.

    Unsigned pixels cannot be negative, so they come out around mid-grey. All others come out around zero.

    Parameters
    ----------
    cutoff : float
        Waves with at most this many cycles across the image, both down and along, are removed.
    channel_axis : "auto", 1 or -1
        Where images have their channels.
    """

    _tag, _name = "highpass", "fine detail"
    _argument = "4", "a number of cycles above 0"

    def __init__(self, cutoff: float = 4, *, channel_axis: int | str = "auto") -> None:
        self.cutoff = cutoff
        self.channel_axis = channel_axis

    def _corrupt(self, images: np.ndarray) -> np.ndarray:
        height, width = images.shape[2:]
        finest = max(height, width) // 2
        if not is_number(self.cutoff) or not 0 < self.cutoff < finest:
            raise UnspurError(
                f"The cutoff is {self.cutoff!r}. Give a number of cycles above 0 and below {finest}, "
                f"the finest that a {height} x {width} image holds."
            )
        _refuse_gaps(images)
        spectrum = fft.rfft2(images.astype(np.result_type(images.dtype, np.float32)))
        down = np.minimum(np.arange(height), height - np.arange(height))
        spectrum[:, :, down <= self.cutoff, : int(self.cutoff) + 1] = 0
        detail = fft.irfft2(spectrum, s=(height, width))
        if images.dtype.kind == "f":
            return detail
        if images.dtype.kind == "b":
            return np.abs(detail) > 0.25
        limits = np.iinfo(images.dtype)
        # 64-bit types are centred like 32-bit ones, where a float still counts single steps.
        middle = 0 if limits.min else 2 ** (min(limits.bits, 32) - 1)
        return np.rint(detail + middle).clip(limits.min, limits.max)


class IntensityFilter(ImageSource):
    """Set the bright pixels to zero, for tasks whose meaning is bright, such as opacities in an X-ray.

    Parameters
    ----------
    threshold : float
        A pixel is bright if its mean over the channels lies above this share of the way from the image's
        darkest pixel to its brightest.
    channel_axis : "auto", 1 or -1
        Where images have their channels.
    """

    _tag, _name = "intensity", "dark pixels"
    _argument = "0.5", "a share of the range, between 0 and 1"

    def __init__(self, threshold: float = 0.5, *, channel_axis: int | str = "auto") -> None:
        self.threshold = threshold
        self.channel_axis = channel_axis

    @staticmethod
    def _accepts(number: float) -> bool:
        return number < 1

    def _corrupt(self, images: np.ndarray) -> np.ndarray:
        if not is_number(self.threshold) or not 0 < self.threshold < 1:
            raise UnspurError(
                f"The threshold is {self.threshold!r}. Give a share of the image's range, between 0 and 1."
            )
        _refuse_gaps(images)
        brightness = images.mean(axis=1, keepdims=True, dtype=float)
        brightness -= brightness.min(axis=(2, 3), keepdims=True)
        is_bright = brightness > self.threshold * brightness.max(axis=(2, 3), keepdims=True)
        return np.where(is_bright, images.dtype.type(0), images)


def _refuse_gaps(images: np.ndarray) -> None:
    if images.dtype.kind == "f" and not np.isfinite(images).all():
        raise UnspurError(
            "Some pixels are NaN or infinite, which would spoil the whole image. Fill them first."
        )
