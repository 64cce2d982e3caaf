"""One picture, and how Pillow reads it from a PNG, JPEG, TIFF or the like."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .._errors import require

SUFFIXES = (".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp", ".gif", ".webp")
MOST_PIXELS = 80_000_000
# Pillow knows many more formats, but runs external programs for some of them.
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP")
_ORIENTATION, _TIFF_WIDTH, _TIFF_HEIGHT, _TIFF_PHOTOMETRIC = 274, 256, 257, 262
_QUARTER_TURNS = (5, 6, 7, 8)
_TOO_LARGE = f"over the limit of {MOST_PIXELS // 10**6} million pixels"


@dataclass(frozen=True)
class Picture:
    """A decoded and resized image.

    A 16-bit file may not state which value is white. It then has a `peak`, and its pixels stay unscaled floats until
    all the files' peaks show how many bits are in use.
    """

    pixels: np.ndarray  # (height, width, 1 or 3), as uint8, uint16 or float32
    peak: int | None = None  # the highest value before resizing, if white is unknown
    is_negative: bool = False  # whether 0 is white; used only with a `peak`
    has_more_pages: bool = False
    coverage: np.ndarray | float = 1.0  # each pixel's share that is not padding; used only with a `peak`

    @property
    def bit_depth(self) -> int:
        return 8 * self.pixels.itemsize if self.peak is None else 16

    def at_full_range(self, used_bits: int) -> np.ndarray:
        if self.peak is None:
            return self.pixels
        values = (self.pixels * np.float32(65535 / (2**used_bits - 1))).clip(0, 65535)
        if self.is_negative:
            values = (65535 * self.coverage - values).clip(0)
        return np.rint(values).astype(np.uint16)


class Unreadable(Exception):
    """Why one file cannot be used, in a few words."""


def check_pixel_count(height: int, width: int) -> None:
    if height * width > MOST_PIXELS:
        raise Unreadable(f"{height:,} x {width:,}, {_TOO_LARGE}")


def existing_file(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike) or not str(path).strip():
        raise Unreadable("no path")
    file = Path(path).expanduser()
    if not file.is_file():
        raise Unreadable("not a file" if file.exists() else "no such file")
    return file


@contextmanager
def _opened(path: Any) -> Iterator[Any]:
    pillow = require("PIL.Image", "neural")
    try:
        with existing_file(path).open("rb") as stream, pillow.open(stream, formats=_FORMATS) as image:
            check_pixel_count(image.height, image.width)
            yield image
    except (Unreadable, MemoryError):
        raise
    except pillow.DecompressionBombError as error:
        raise Unreadable(_TOO_LARGE) from error
    except pillow.UnidentifiedImageError as error:
        raise Unreadable("damaged, or not a kind of PNG, JPEG, TIFF or DICOM that can be read") from error
    except Exception as error:  # Decoders raise errors of many kinds on damaged files.
        raise Unreadable(getattr(error, "strerror", None) or f"damaged or cut short: {error}") from error


def upright_size(path: Any) -> tuple[int, int]:
    """Height and width after EXIF rotation, without decoding."""
    with _opened(path) as image:
        height, width = image.height, image.width
        if image.format == "TIFF":
            # Whether the size is already turned depends on Pillow's version.
            height, width = image.tag_v2[_TIFF_HEIGHT], image.tag_v2[_TIFF_WIDTH]
        with suppress(Exception):  # Broken EXIF data leave the pixels usable.
            # The PNG reader's own `getexif` would decode the whole image, so the base class's is called.
            if require("PIL.Image", "neural").Image.getexif(image).get(_ORIENTATION) in _QUARTER_TURNS:
                return width, height
        return height, width


def decode(path: Any, height: int, width: int) -> Picture:
    pillow, operations = require("PIL.Image", "neural"), require("PIL.ImageOps", "neural")
    with _opened(path) as image:
        # A camera's JPEG may hold a preview as a second frame.
        has_more_pages = image.format != "MPO" and getattr(image, "is_animated", False)
        white_is_zero = image.format == "TIFF" and image.tag_v2.get(_TIFF_PHOTOMETRIC) == 0
        image.draft(None, (4 * max(height, width),) * 2)
        image.load()
        with suppress(Exception):
            operations.exif_transpose(image, in_place=True)
        if image.mode[0] not in "IF":
            return Picture(_resized(_opaque(image, pillow), height, width), has_more_pages=has_more_pages)
        values = as_floats(image)
        peak = int(values.max()) if image.mode.startswith("I;16") else None
        # Pillow inverts a file whose white is zero only up to 8 bits.
        return Picture(resized(values, height, width), peak, white_is_zero, has_more_pages)


def as_floats(image: Any) -> np.ndarray:
    """The pixels as float32, with the darkest value for NaN. Pillow's own conversions clip at 255."""
    pixels = np.array(image, dtype=np.float32)
    known = np.isfinite(pixels)
    if not known.any():
        raise Unreadable("every pixel is NaN or infinite")
    if not known.all():
        pixels[~known] = pixels[known].min()
    return pixels


def _opaque(image: Any, pillow: Any) -> Any:
    """The image in grey or RGB, with any transparency flattened onto white."""
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if not image.has_transparency_data:
        return image.convert(mode)
    layer, page = image.convert("RGBA"), pillow.new(mode, image.size, "white")
    page.paste(layer.convert(mode), mask=layer.getchannel("A"))
    return page


def resized(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    """Resize grey float32 or colour uint8 pixels. The result has an axis of channels."""
    pillow = require("PIL.Image", "neural")
    return _resized(pillow.fromarray(pixels), height, width)


def _resized(image: Any, height: int, width: int) -> np.ndarray:
    bilinear = require("PIL.Image", "neural").Resampling.BILINEAR
    return np.asarray(image.resize((width, height), bilinear)).reshape(height, width, -1)
