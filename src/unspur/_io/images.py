"""Image files: finding them, and reading many, of any sizes and depths, as one array."""

import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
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
from . import dicom, pictures
from .folders import entries_of
from .pictures import MOST_PIXELS, Picture, Unreadable

_SUFFIXES = (*pictures.SUFFIXES, *dicom.SUFFIXES)
_SYSTEM_NAMES = ("thumbs.db", "desktop.ini", "__macosx", "dicomdir")
_MOST_CELLS_READ = 1000
_FEWEST_SLICES = 3  # A series with this many positions is a volume. Two may be just two views.

T = TypeVar("T")

LONGEST_SIDE = 64  # for a network that is trained from scratch
ENCODER_IMAGE_SIZE = 224
_MOST_THREADS = 8
_FILES_AHEAD = 256
BATCH_VALUES = 2**22
_FEWEST_USED_BITS = 8
# An image that uses this many bits fewer than training reaches a sixteenth of white at most.
_DIM_BY_BITS = 4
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
    scans = _dicom_images([file for file in files if dicom.is_dicom(file)], folder)
    images = [file for file in files if file in scans or file.suffix.lower() in pictures.SUFFIXES]
    others = [file.relative_to(root) for file in sorted(set(files) - set(images))]
    if not images:
        found = f", only {listing(others, 3)}" if others else ""
        raise UnspurError(
            f"{folder} holds no PNG, JPEG, TIFF or DICOM images{found}. Check the path, or convert the files."
        )
    if others:
        warn(
            f"Files in {folder} that are not PNG, JPEG, TIFF or DICOM images were left out: {listing(others)}."
        )
    places = [image.relative_to(root).parts for image in images]
    labels = [parts[0] if len(parts) > 1 else None for parts in places]
    return pd.DataFrame({"image": [str(image) for image in images], "label": labels}, dtype=object)


def _dicom_images(files: list[Path], folder: str | os.PathLike[str]) -> set[Path]:
    """The DICOM files that are images, and not reports or plans. Damaged ones are kept, and reported when read."""
    if not files:
        return set()
    images = set(files)
    series: dict[tuple[str, str], dict[str, Path]] = defaultdict(dict)
    for file, entry in _read_in_threads(dicom.read_entry, files, {}, "Listing DICOM files"):
        if not entry.is_image:
            images.remove(file)
        elif entry.series and entry.position:
            series[entry.series].setdefault(entry.position, file)
    for slices in series.values():
        if len(slices) >= _FEWEST_SLICES:
            raise UnspurError(
                f"{folder} holds a volume: {len(slices):,} slices of one series, such as "
                f"{next(iter(slices.values()))}. unspur reads 2-D images, and would take each slice for a case of "
                "its own. To use slices, list those that you choose in a table, and fit with --group PatientID."
            )
    return images


def _visible_files(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    """The files below a folder, except hidden ones. Symbolic links are followed, but not in a cycle."""
    target = folder.resolve()
    if target in above:
        return
    for entry in sorted(entries_of(folder), key=lambda entry: entry.name):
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


def upright_size(path: Any) -> tuple[int, int]:
    """Height and width, without decoding."""
    return (dicom.size if dicom.is_dicom(path) else pictures.upright_size)(path)


def _decoded(
    files: list[Any], height: int, width: int, is_standard: bool, problems: dict[int, str]
) -> Iterator[tuple[Any, Picture]]:
    def decode(path: Any) -> Picture:
        if dicom.is_dicom(path):
            return dicom.decode(path, height, width, is_standard)
        return pictures.decode(path, height, width)

    return _read_in_threads(decode, files, problems, "Reading images")


@record("image-format")
class ImageFormat:
    height: int
    width: int
    channels: int  # 1 or 3
    bit_depth: int  # 8 or 16 for unsigned pixels, 32 for floats on the files' own scale
    # For 16-bit files that do not state their white, the bits in use: with 12, white is 4,095.
    used_bits: int = 16
    # Versions up to 0.2 misread some DICOM files, and their models must go on seeing what they were trained on.
    has_standard_dicom: bool = False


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
        sizes = [found for _, found in _read_in_threads(upright_size, files, problems, "Measuring images")]
        height, width = _common_size(sizes or [(1, 1)], size)
    decoded = list(_decoded(files, height, width, like is None or like.has_standard_dicom, problems))
    if problems:
        raise _unreadable_error(files, problems)
    form = like or _common_format([picture for _, picture in decoded], height, width)
    notices = _Notices()
    images = _stacked(decoded, form, notices)
    notices.report()
    return images, form


def _common_format(found: list[Picture], height: int, width: int) -> ImageFormat:
    """The format that holds all these images without loss of colour or depth."""
    depths = {picture.bit_depth for picture in found}
    peaks = [picture.peak for picture in found if picture.peak is not None]
    return ImageFormat(
        height,
        width,
        3 if any(_has_colour(picture.pixels) for picture in found) else 1,
        min(depths) if len(depths) == 1 else 16,
        max(max(peaks).bit_length(), _FEWEST_USED_BITS) if peaks else 16,
        has_standard_dicom=True,
    )


def read_each(read: Callable[[Any], T], paths: Iterable[Any], doing: str) -> list[T]:
    """Apply `read` to every file, in threads. One error lists all the files that are `Unreadable`."""
    files = _listed(paths)
    problems: dict[int, str] = {}
    found = [each for _, each in _read_in_threads(read, files, problems, doing)]
    if problems:
        raise _unreadable_error(files, problems)
    return found


def read_image_batches(paths: Iterable[Any], like: ImageFormat) -> Iterator[np.ndarray]:
    """`read_images`, a batch at a time. Its notices, and its error, come at the end and cover all files."""
    files, notices = _listed(paths), _Notices()
    problems: dict[int, str] = {}
    decoded = _decoded(files, like.height, like.width, like.has_standard_dicom, problems)
    size = max(1, min(BATCH_VALUES // (like.height * like.width * like.channels), 1024))
    while batch := list(islice(decoded, size)):
        if not problems:
            yield _stacked(batch, like, notices)
    if problems:
        raise _unreadable_error(files, problems)
    notices.report()


class _Notices:
    """The files that had each kind of problem, for one warning of each kind."""

    def __init__(self) -> None:
        self.paged: list[Any] = []
        self.coloured: list[Any] = []
        self.rescaled: list[Any] = []
        self.clipped: list[Any] = []
        self.dim: list[Any] = []

    def report(self) -> None:
        for files, finding in (
            (self.paged, "have several pages or frames, and only the first was read"),
            (self.coloured, "have colour, which was dropped, since the training images were grey"),
            (
                self.rescaled,
                "are not on the scale of the other images, so their brightness is a guess. "
                "Save all with one pixel type",
            ),
            (
                self.clipped,
                "use more bits than the training images did, so their highest values were cut off. "
                "Save all on one scale",
            ),
            (
                self.dim,
                "use a sixteenth of the training images' range at most, so they show little. If they have "
                "fewer bits than those, save all on one scale",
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


def _stacked(decoded: list[tuple[Any, Picture]], form: ImageFormat, notices: _Notices) -> np.ndarray:
    images = np.empty((len(decoded), form.height, form.width, form.channels), _DTYPE_OF_DEPTH[form.bit_depth])
    for row, (file, found) in enumerate(decoded):
        picture = found.at_full_range(form.used_bits)
        if found.has_more_pages:
            notices.paged.append(file)
        if found.peak and found.peak.bit_length() > form.used_bits:
            notices.clipped.append(file)
        if found.peak and found.peak.bit_length() <= form.used_bits - _DIM_BY_BITS:
            notices.dim.append(file)
        if form.channels == 1 and _has_colour(picture):
            notices.coloured.append(file)
        if _scale_is_guessed(picture, form):
            notices.rescaled.append(file)
        images[row] = _converted(picture, form)
    return images


def _read_in_threads(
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
        # Silence Pillow and pydicom. Their warnings name no file, and pydicom's may quote a patient's data.
        warnings.filterwarnings("ignore", module=r"PIL\.|pydicom\.")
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
    scale = (longer_side or min(LONGEST_SIDE, median.max())) / median.max()
    height, width = np.rint(median * scale).clip(1)
    return int(height), int(width)


def _has_colour(picture: np.ndarray) -> bool:
    if picture.shape[2] != 3:
        return False
    return bool(np.ptp(np.ascontiguousarray(picture.transpose(2, 0, 1)), axis=0).max() > _GREY_TOLERANCE)


def _scale_is_guessed(picture: np.ndarray, form: ImageFormat) -> bool:
    """Whether converting the image to the format needs a guess at its white.

    Floats from 0 to 1 run from black to white. Other floats have no known scale relative to integer pixels.
    """
    if picture.dtype.kind != "f":
        return form.bit_depth == 32
    return form.bit_depth != 32 and bool(picture.min() < -1e-3 or picture.max() > 1 + 1e-3)


def _converted(picture: np.ndarray, form: ImageFormat) -> np.ndarray:
    """The image in the format's dtype and channels. A grey image keeps one channel, for the caller to broadcast."""
    dtype = _DTYPE_OF_DEPTH[form.bit_depth]
    if picture.dtype == dtype and picture.shape[2] <= form.channels:
        return picture
    scaled = picture / full_scale(picture.dtype)
    if picture.dtype.kind == "f" and _scale_is_guessed(picture, form):
        scaled = (scaled - scaled.min()) / (np.ptp(scaled) or 1)
    if picture.shape[2] > form.channels:
        scaled = scaled @ _LUMA[:, None]
    return scaled if dtype.kind == "f" else np.rint(scaled.clip(0, 1) * full_scale(dtype))


def _unreadable_error(files: list[Any], problems: dict[int, str]) -> UnspurError:
    named = [
        f"{f'row {row + 1}' if reason == 'no path' else files[row]} ({reason})"
        for row, reason in sorted(problems.items())
    ]
    return UnspurError(
        f"{len(problems):,} of {len(files):,} image files cannot be read: {listing(named, 10)}. "
        "Correct the paths, replace or shrink the files, or leave their rows out."
    )
