"""A folder of Parquet files, as Spark, Dask and Arrow save a large table."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from .._errors import UnspurError

SUFFIXES = (".parquet", ".parq", ".pq")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def parquet_files(folder: str | os.PathLike[str]) -> list[Path]:
    """The files with part 2 before part 10. None unless the path is a folder, and most files in it are Parquet."""
    files, others = _sorted_out(folder)
    return files if len(files) >= len(others) else []


def other_files(folder: str | os.PathLike[str]) -> list[Path]:
    return _sorted_out(folder)[1]


def partition_values(file: Path, folder: str | os.PathLike[str]) -> dict[str, str | None]:
    """The columns that folders such as `site=leeds` stand for."""
    folders = file.relative_to(os.path.expanduser(folder)).parts[:-1]  # noqa: PTH111
    pairs = (name.split("=", 1) for name in folders if "=" in name)
    return {unquote(key): None if value == _NO_VALUE else unquote(value) for key, value in pairs}


def _sorted_out(folder: str | os.PathLike[str]) -> tuple[list[Path], list[Path]]:
    root = Path(os.path.expanduser(folder))  # noqa: PTH111
    is_folder = os.fspath(folder) not in ("", "-") and os.path.isdir(root)  # noqa: PTH112
    found: tuple[list[Path], list[Path]] = [], []
    for file in _visible_files(root) if is_folder else ():
        found[file.suffix.lower() not in SUFFIXES].append(file)
    return sorted(found[0], key=_natural_key), found[1]


def _visible_files(folder: Path) -> Iterator[Path]:
    """Without the writers' own notes, such as _SUCCESS."""
    try:
        entries = [entry for entry in folder.iterdir() if not entry.name.startswith((".", "_"))]
    except OSError as error:
        raise UnspurError(
            f"The folder {folder} cannot be read ({error.strerror}). Check its permissions."
        ) from error
    for entry in entries:
        yield from _visible_files(entry) if entry.is_dir() and not entry.is_symlink() else [entry]


def _natural_key(path: Path) -> list[str | int]:
    return [int(word) if at % 2 else word for at, word in enumerate(re.split(r"([0-9]+)", path.as_posix()))]
