"""One image file: its size from the header, and its pixels upright, opaque and resized."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from ..._errors import require

MOST_PIXELS = 80_000_000
# Pillow knows many more, and hands some of them to other programs.
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP")
_ORIENTATION, _TIFF_WIDTH, _TIFF_HEIGHT, _TIFF_PHOTOMETRIC = 274, 256, 257, 262
_QUARTER_TURNS = (5, 6, 7, 8)
_TOO_LARGE = f"over the limit of {MOST_PIXELS // 10**6} million pixels"


class Unreadable(Exception):
    """Why one file cannot be used, in a few words."""


@contextmanager
def _opened(path: Any) -> Iterator[Any]:
    pillow = require("PIL.Image", "neural")
    if not isinstance(path, str | os.PathLike) or not str(path).strip():
        raise Unreadable("no path")
    try:
        file = Path(path).expanduser()
        if not file.is_file():
            raise Unreadable("not a file" if file.exists() else "no such file")
        with file.open("rb") as stream, pillow.open(stream, formats=_FORMATS) as image:
            if image.width * image.height > MOST_PIXELS:
                raise Unreadable(f"{image.height:,} x {image.width:,}, {_TOO_LARGE}")
            yield image
    except (Unreadable, MemoryError):
        raise
    except pillow.DecompressionBombError as error:
        raise Unreadable(_TOO_LARGE) from error
    except pillow.UnidentifiedImageError as error:
        raise Unreadable("damaged, or not a kind of PNG, JPEG or TIFF that can be read") from error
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
            # The PNG reader's own method would decode the image to look behind it.
            if require("PIL.Image", "neural").Image.getexif(image).get(_ORIENTATION) in _QUARTER_TURNS:
                return width, height
        return height, width


def decode(path: Any, height: int, width: int) -> tuple[np.ndarray, bool]:
    """Pixels of shape (height, width, 1 or 3) as uint8, uint16 or float32, and whether more pages follow."""
    pillow, operations = require("PIL.Image", "neural"), require("PIL.ImageOps", "neural")
    with _opened(path) as image:
        # A camera's JPEG may hold a preview as a second frame.
        has_more_pages = image.format != "MPO" and getattr(image, "is_animated", False)
        white_is_zero = image.format == "TIFF" and image.tag_v2.get(_TIFF_PHOTOMETRIC) == 0
        image.draft(None, (4 * max(height, width),) * 2)
        image.load()
        with suppress(Exception):
            operations.exif_transpose(image, in_place=True)
        is_16_bit = image.mode.startswith("I;16")
        flat = pillow.fromarray(_as_floats(image)) if image.mode[0] in "IF" else _opaque(image, pillow)
        pixels = np.asarray(flat.resize((width, height), pillow.Resampling.BILINEAR))
    if is_16_bit:
        # Pillow inverts such files itself only up to 8 bits.
        pixels = np.rint(65535 - pixels if white_is_zero else pixels).astype(np.uint16)
    return pixels.reshape(height, width, -1), has_more_pages


def _as_floats(image: Any) -> np.ndarray:
    """Pillow's own conversions clip deep pixels at 255. Gaps take the darkest value."""
    pixels = np.array(image, dtype=np.float32)
    known = np.isfinite(pixels)
    if not known.any():
        raise Unreadable("every pixel is NaN or infinite")
    if not known.all():
        pixels[~known] = pixels[known].min()
    return pixels


def _opaque(image: Any, pillow: Any) -> Any:
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if not image.has_transparency_data:
        return image.convert(mode)
    layer, page = image.convert("RGBA"), pillow.new(mode, image.size, "white")
    page.paste(layer.convert(mode), mask=layer.getchannel("A"))
    return page
