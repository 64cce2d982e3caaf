"""Many image files, of any sizes and depths, as one array."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from numbers import Integral
from typing import Any, TypeVar

import numpy as np

from ..._errors import UnspurError, listing, require, warn
from ..._features.images import full_scale
from ..._process_state import warning_filters_kept
from ..._progress import track
from ..._records import record
from .decode import MOST_PIXELS, Unreadable, decode, upright_size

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
