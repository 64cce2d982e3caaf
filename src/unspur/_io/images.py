"""Image files: finding them, and reading many, of any sizes and depths, as one array."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import islice
from numbers import Integral
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from .._data.images import full_scale
from .._errors import UnspurError, listing, require, warn
from .._process_state import warning_filters_kept
from .._progress import track
from .._records import record

_SUFFIXES = (".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp", ".gif", ".webp")
_SYSTEM_NAMES = ("thumbs.db", "desktop.ini", "__macosx")
_MOST_CELLS_READ = 1000

MOST_PIXELS = 80_000_000
# Pillow knows many more, and hands some of them to other programs.
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP")
_ORIENTATION, _TIFF_WIDTH, _TIFF_HEIGHT, _TIFF_PHOTOMETRIC = 274, 256, 257, 262
_QUARTER_TURNS = (5, 6, 7, 8)
_TOO_LARGE = f"over the limit of {MOST_PIXELS // 10**6} million pixels"

T = TypeVar("T")

_LONGEST_SIDE = 64
_MOST_THREADS = 8
_FILES_AHEAD = 256
BATCH_VALUES = 2**22
_GREY_TOLERANCE = 3  # Compression leaves the channels of a grey picture this far apart.
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_DTYPE_OF_DEPTH: dict[int, np.dtype] = {
    8: np.dtype(np.uint8),
    16: np.dtype(np.uint16),
    32: np.dtype(np.float32),
}


def find_images(folder: str | os.PathLike[str]) -> pd.DataFrame:
    """A sorted frame of `image`, the path, and `label`, the first folder below `folder` if there is one."""
    root = Path(folder).expanduser()
    if not root.is_dir():
        raise UnspurError(
            f"{folder} is not a folder. Give a folder of images, with one folder for each class."
        )
    files = list(_visible_files(root, frozenset()))
    images = [file for file in files if file.suffix.lower() in _SUFFIXES]
    others = [file.relative_to(root) for file in files if file.suffix.lower() not in _SUFFIXES]
    if not images:
        found = f", only {listing(others, 3)}" if others else ""
        raise UnspurError(
            f"{folder} holds no PNG, JPEG or TIFF files{found}. Check the path, or convert the files."
        )
    if others:
        warn(f"Files in {folder} that are not PNG, JPEG or TIFF images were left out: {listing(others)}.")
    places = [image.relative_to(root).parts for image in images]
    labels = [parts[0] if len(parts) > 1 else None for parts in places]
    return pd.DataFrame({"image": [str(image) for image in images], "label": labels}, dtype=object)


def _visible_files(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    """Links are followed, as data sets are often made of them, but never in a circle."""
    target = folder.resolve()
    if target in above:
        return
    try:
        entries = sorted(folder.iterdir(), key=lambda entry: entry.name)
    except OSError as error:
        raise UnspurError(
            f"The folder {folder} cannot be read ({error.strerror}). Check its permissions."
        ) from error
    for entry in entries:
        if entry.name.startswith(".") or entry.name.lower() in _SYSTEM_NAMES:
            continue
        if entry.is_dir():
            yield from _visible_files(entry, above | {target})
        else:
            yield entry


def looks_like_image_paths(column: pd.Series) -> bool:
    """Whether most cells end like an image file's name. Whether the files exist is not checked."""
    present = column.dropna()
    cells = present.iloc[:: max(1, len(present) // _MOST_CELLS_READ)]
    texts = [str(cell).strip().lower() for cell in cells if isinstance(cell, str | os.PathLike)]
    return sum(text.endswith(_SUFFIXES) and "://" not in text for text in texts) > len(cells) / 2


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


@record("image-format")
class ImageFormat:
    height: int
    width: int
    channels: int  # 1 or 3
    bit_depth: int  # 8 or 16 for unsigned pixels, 32 for floats on the files' own scale


def read_images(
    paths: Iterable[Any], *, size: int | tuple[int, int] | None = None, like: ImageFormat | None = None
) -> tuple[np.ndarray, ImageFormat]:
    """An array of shape (n, height, width, channels), and the format with which to read more files the same way.

    Images are resized whole, since a crop would hide their borders. `size` is the longer side, or
    (height, width). By default it is the files' median size, scaled down to at most 64 pixels. `like` overrules it.
    """
    files = _listed(paths)
    _check_size(size)
    problems: dict[int, str] = {}
    if like is not None:
        height, width = like.height, like.width
    elif isinstance(size, tuple | list):
        height, width = map(int, size)
    else:
        sizes = [found for _, found in _each(upright_size, files, problems, "Measuring images")]
        height, width = _common_size(sizes or [(1, 1)], size)
    decoded = list(_each(lambda path: decode(path, height, width), files, problems, "Reading images"))
    if problems:
        raise _unreadable_error(files, problems)
    pictures = [picture for _, (picture, _) in decoded]
    depths = {8 * picture.itemsize for picture in pictures}
    form = like or ImageFormat(
        height, width, 3 if any(map(_has_colour, pictures)) else 1, min(depths) if len(depths) == 1 else 16
    )
    notices = _Notices()
    images = _stacked(decoded, form, notices)
    notices.report()
    return images, form


def read_image_batches(paths: Iterable[Any], like: ImageFormat) -> Iterator[np.ndarray]:
    """`read_images`, a batch at a time. Its notices, and its error, come at the end and cover all files."""
    files, notices = _listed(paths), _Notices()
    problems: dict[int, str] = {}
    decoded = _each(lambda path: decode(path, like.height, like.width), files, problems, "Reading images")
    size = max(1, min(BATCH_VALUES // (like.height * like.width * like.channels), 1024))
    while batch := list(islice(decoded, size)):
        if not problems:
            yield _stacked(batch, like, notices)
    if problems:
        raise _unreadable_error(files, problems)
    notices.report()


class _Notices:
    def __init__(self) -> None:
        self.paged: list[Any] = []
        self.coloured: list[Any] = []
        self.rescaled: list[Any] = []

    def report(self) -> None:
        for files, finding in (
            (self.paged, "have several pages or frames, and only the first was read"),
            (self.coloured, "have colour, which was dropped, since the training images were grey"),
            (
                self.rescaled,
                "are not on the scale of the other images, so their brightness is a guess. "
                "Save all with one pixel type",
            ),
        ):
            if files:
                warn(f"Some image files ({listing(files, 3)}) {finding}.")


def _listed(paths: Iterable[Any]) -> list[Any]:
    require("PIL.Image", "neural")
    files = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not files:
        raise UnspurError("No image files were given. Give one path for each row.")
    return files


def _stacked(
    decoded: list[tuple[Any, tuple[np.ndarray, bool]]], form: ImageFormat, notices: _Notices
) -> np.ndarray:
    images = np.empty((len(decoded), form.height, form.width, form.channels), _DTYPE_OF_DEPTH[form.bit_depth])
    for row, (file, (picture, has_more_pages)) in enumerate(decoded):
        if has_more_pages:
            notices.paged.append(file)
        if form.channels == 1 and _has_colour(picture):
            notices.coloured.append(file)
        if _scale_is_guessed(picture, form):
            notices.rescaled.append(file)
        images[row] = _converted(picture, form)
    return images


def _each(
    read: Callable[[Any], T], files: list[Any], problems: dict[int, str], doing: str
) -> Iterator[tuple[Any, T]]:
    """Each file that can be read, with its result. The others are added to `problems`."""

    def attempt(row: int) -> T | None:
        try:
            return read(files[row])
        except Unreadable as error:
            problems[row] = str(error)
            return None

    def results(rows: list[int]) -> Iterator[tuple[int, T | None]]:
        for start in range(0, len(rows), _FILES_AHEAD):
            some = rows[start : start + _FILES_AHEAD]
            with _pool() as pool:
                found = list(pool.map(attempt, some))
            yield from zip(some, found, strict=True)

    rows = [row for row in range(len(files)) if row not in problems]
    return ((files[row], found) for row, found in track(results(rows), doing, len(rows)) if found is not None)


@contextmanager
def _pool() -> Iterator[ThreadPoolExecutor]:
    pool = ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1))
    with warning_filters_kept(), warnings.catch_warnings():
        # Pillow's warnings name no file, and what matters in them is reported here.
        warnings.filterwarnings("ignore", module=r"PIL\.")
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)


def _check_size(size: Any) -> None:
    if size is None:
        return
    sides: Any = size if isinstance(size, tuple | list) else (size, size)
    is_valid = len(sides) == 2 and all(isinstance(side, Integral) and int(side) > 0 for side in sides)
    if not is_valid or int(sides[0]) * int(sides[1]) > MOST_PIXELS:
        raise UnspurError(
            f"The image size is {size!r}. Give the longer side in pixels, or a height and a width, "
            f"for at most {MOST_PIXELS // 10**6} million pixels."
        )


def _common_size(sizes: list[tuple[int, int]], longer_side: int | None) -> tuple[int, int]:
    median = np.quantile(sizes, 0.5, axis=0, method="lower")
    scale = (longer_side or min(_LONGEST_SIDE, median.max())) / median.max()
    height, width = np.rint(median * scale).clip(1)
    return int(height), int(width)


def _has_colour(picture: np.ndarray) -> bool:
    if picture.shape[2] != 3:
        return False
    return bool(np.ptp(np.ascontiguousarray(picture.transpose(2, 0, 1)), axis=0).max() > _GREY_TOLERANCE)


def _scale_is_guessed(picture: np.ndarray, form: ImageFormat) -> bool:
    """Floats from 0 to 1 run from black to white. Any others have no white in common with whole numbers."""
    if picture.dtype.kind != "f":
        return form.bit_depth == 32
    return form.bit_depth != 32 and bool(picture.min() < -1e-3 or picture.max() > 1 + 1e-3)


def _converted(picture: np.ndarray, form: ImageFormat) -> np.ndarray:
    """One channel is left for the caller to broadcast to three."""
    dtype = _DTYPE_OF_DEPTH[form.bit_depth]
    if picture.dtype == dtype and picture.shape[2] <= form.channels:
        return picture
    shares = picture / full_scale(picture.dtype)
    if picture.dtype.kind == "f" and _scale_is_guessed(picture, form):
        shares = (shares - shares.min()) / (np.ptp(shares) or 1)
    if picture.shape[2] > form.channels:
        shares = shares @ _LUMA[:, None]
    return shares if dtype.kind == "f" else np.rint(shares.clip(0, 1) * full_scale(dtype))


def _unreadable_error(files: list[Any], problems: dict[int, str]) -> UnspurError:
    named = [
        f"{f'row {row + 1}' if reason == 'no path' else files[row]} ({reason})"
        for row, reason in sorted(problems.items())
    ]
    return UnspurError(
        f"{len(problems):,} of {len(files):,} image files cannot be read: {listing(named, 10)}. "
        "Correct the paths, replace or shrink the files, or leave their rows out."
    )
