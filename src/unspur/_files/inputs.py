"""The files that a command was given, with the options that say how to read them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path

import pandas as pd

from .._errors import UnspurError
from .._io.dicom import is_dicom
from .._io.images import looks_like_image_paths
from .._tables import ReadOptions
from .._tables.formats.parquet import ParquetFolder, parquet_folder
from .._tables.options import SEPARATOR_WORDS
from .messages import refuse


@dataclass(frozen=True)
class ImageOptions:
    column: str | None = None
    root: Path | None = None
    size: int | None = None

    def refuse(self, reason: str) -> None:
        """Stop if any of these options was given."""
        refuse({"--image": self.column, "--image-root": self.root, "--image-size": self.size}, reason)


@dataclass(frozen=True)
class Files:
    """Tables, or else image files and folders of them."""

    paths: list[Path]
    options: ReadOptions
    images: ImageOptions = field(default_factory=ImageOptions)

    @cached_property
    def sources(self) -> list[Path | ParquetFolder]:
        """The paths, with each folder of Parquet files listed."""
        return [parquet_folder(path) or path for path in self.paths]

    @property
    def count(self) -> int:
        """The number of files that hold the table."""
        return sum(len(each.files) if isinstance(each, ParquetFolder) else 1 for each in self.sources)

    @cached_property
    def are_images(self) -> bool:
        """Whether the data is image files or folders of them, and not tables."""
        kinds = {isinstance(each, Path) and _holds_images(each) for each in self.sources}
        if len(kinds) > 1:
            raise UnspurError(
                "The data mixes tables with images or folders. Give one kind. If a table's paths start in that "
                "folder, give the folder to --image-root."
            )
        return kinds == {True}

    def refuse_read_options(self, reason: str) -> None:
        """Stop if any option for reading a table was given."""
        refuse(dict.fromkeys(self._given(), True), reason)

    def as_flags(self) -> list[str]:
        """The options that were given for reading a table, as words of a command."""
        words = []
        for flag, value in self._given().items():
            if isinstance(value, bool):
                words.append(flag if value else flag.replace("--", "--no-"))
            elif isinstance(value, Mapping):
                words += [flag, *map("=".join, value.items())]
            elif isinstance(value, tuple):
                words += [flag, *value]
            else:
                text = str(value)
                words += [flag, SEPARATOR_WORDS.get(text, text) if flag == "--separator" else text]
        return words

    def _given(self) -> dict[str, object]:
        return {
            "--" + option.name.replace("_", "-").replace("types", "type"): value
            for option in fields(self.options)
            if (value := getattr(self.options, option.name)) != option.default
        }


def _holds_images(path: Path) -> bool:
    return path.expanduser().is_dir() or looks_like_image_paths(pd.Series([path])) or is_dicom(path)
