"""A small picture of an array, to embed in a page. The PNG is written here, so that reports need no Pillow."""

import base64
import struct
import zlib
from typing import Any

import numpy as np

from .._errors import UnspurError

_MIN_UNSTRETCHED_PEAK = 0.25


def thumbnail_uri(image: Any, side: int = 64) -> str:
    """A PNG data URI of an image of shape (height, width[, channels]), whose longer side becomes `side`."""
    pixels = np.asarray(image)
    if pixels.ndim not in (2, 3) or not pixels.size or pixels.dtype.kind not in "biuf" or side < 1:
        raise UnspurError(
            f"A thumbnail of side {side} cannot be made from {pixels.dtype} of shape {pixels.shape}. "
            "Give numbers of shape (height, width, channels)."
        )
    scaled = _black_to_white(np.atleast_3d(pixels)[:, :, :3])
    if scaled.shape[2] == 2:
        scaled = np.pad(scaled, ((0, 0), (0, 0), (0, 1)))
    scale = side / max(scaled.shape[:2])
    for axis in (0, 1):
        scaled = _resized(scaled, max(1, round(scaled.shape[axis] * scale)), axis)
    png = _as_png(np.rint(255 * scaled).astype(np.uint8))
    return "data:image/png;base64," + base64.b64encode(png).decode()


def _black_to_white(pixels: np.ndarray) -> np.ndarray:
    """Scale pixels to [0, 1]. Ordinary images keep their brightness, which may be the shortcut."""
    values = pixels / 255 if pixels.dtype == np.uint8 else pixels.astype(float)
    is_known = np.isfinite(values)
    known = values[is_known]
    if not known.size:
        return np.zeros_like(values)
    low, high = known.min(), known.max()
    if low == high or (low >= 0 and _MIN_UNSTRETCHED_PEAK <= high <= 1):
        low, high = 0, 1
    elif np.ptp(inner := np.quantile(known, [0.005, 0.995])):
        low, high = inner  # A few hot pixels must not darken the rest.
    return np.where(is_known, (values - low) / (high - low), 0).clip(0, 1)


def _resized(values: np.ndarray, length: int, axis: int) -> np.ndarray:
    """Averages when shrinking, and repeats when growing."""
    starts = np.arange(length) * values.shape[axis] // length
    counts = np.diff(starts, append=values.shape[axis]).clip(1)
    return np.add.reduceat(values, starts, axis=axis) / np.expand_dims(counts, (1 - axis, 2))


def _as_png(pixels: np.ndarray) -> bytes:
    height, width, channels = pixels.shape
    # Each line opens with the number of its filter, and 0 is none.
    lines = np.pad(pixels.reshape(height, -1), ((0, 0), (1, 0)))
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0 if channels == 1 else 2, 0, 0, 0),
        b"IDAT" + zlib.compress(lines.tobytes()),
        b"IEND",
    ]
    framed = (
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)
