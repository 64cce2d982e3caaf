"""Finding images: in a folder with one folder a class, or in a column of paths."""

import os
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from ..._errors import UnspurError, listing, warn

_SUFFIXES = (".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp", ".gif", ".webp")
_SYSTEM_NAMES = ("thumbs.db", "desktop.ini", "__macosx")
_MOST_CELLS_READ = 1000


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
