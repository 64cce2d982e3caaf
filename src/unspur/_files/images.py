"""Find a command's images: in folders, as files, or through a table's column of paths."""

import os
import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._errors import UnspurError, listing
from .._io.dicom import is_dicom
from .._io.images import find_images, looks_like_image_paths, read_images
from .._tables import Reading, ReadOptions, TableFormat, find_column, read
from .._tables.formats.parquet import parquet_files
from .._tables.names import name_key
from .._tables.stack import file_labels
from .image_columns import MEASURES, PROPOSED, ImageColumns, are_named_for_patients, lacking
from .messages import counted, note_guess, refuse
from .roles import Roles
from .tables import given_flags, read_files, with_missing_of

IMAGE, LABEL, FOLDER = "image", "label", "folder"
_CELLS_TO_OPEN = 3


@dataclass(frozen=True)
class ImageOptions:
    column: str | None = None
    root: Path | None = None
    size: int | None = None

    def refuse(self, reason: str) -> None:
        """Stop if any is given."""
        refuse({"--image": self.column, "--image-root": self.root, "--image-size": self.size}, reason)


def are_images(data: Sequence[Path]) -> bool:
    """Whether the data is image files or folders of them, and not tables."""
    kinds = {
        not parquet_files(path)
        if path.expanduser().is_dir()
        else looks_like_image_paths(pd.Series([path])) or is_dicom(path)
        for path in data
    }
    if len(kinds) > 1:
        raise UnspurError(
            "The data mixes tables with images or folders. Give one kind. If a table's paths start in that "
            "folder, give the folder to --image-root."
        )
    return kinds == {True}


def list_images(data: Sequence[Path], options: ReadOptions, images: ImageOptions) -> pd.DataFrame:
    """A row an image: its path, its class if a subfolder names one, and the folder that was given."""
    given = given_flags(options) | {"--image": images.column, "--image-root": images.root}
    refuse(given, "the data is images, not a table")
    parts = [
        find_images(path).assign(**{FOLDER: name})
        if path.is_dir()
        else pd.DataFrame({IMAGE: [str(path)], LABEL: None, FOLDER: name}, dtype=object)
        for path, name in zip((path.expanduser() for path in data), _folder_names(data), strict=True)
    ]
    return pd.concat([part.astype(object) for part in parts], ignore_index=True)


def labelled_images(
    data: Sequence[Path],
    options: ReadOptions,
    images: ImageOptions,
    label: str | None,
    roles: Roles,
) -> pd.DataFrame:
    """`list_images`, if the subfolders are classes and the files can give what the `roles` name."""
    listed = list_images(data, options, images)
    refuse({"--label": None if label == LABEL else label}, "each image's subfolder is its label")
    if listed[LABEL].isna().all():
        raise UnspurError(
            f"The images in {listing(data, 3)} have no labels. Put each class in a subfolder, or give a table "
            "with a column of paths and one of labels."
        )
    if are_named_for_patients(listed[LABEL], listed[IMAGE]):
        raise UnspurError(
            "The subfolders are named for patients, but each is taken as a class, whose name goes into the model "
            "and the report. Put each class in a subfolder, or give a table of paths and labels."
        )
    files, named = ImageColumns(listed[IMAGE]), [*roles.set_aside, *roles.drop]
    if other := [repr(word) for word in lacking(named, [FOLDER]) if not files.source_of(word)]:
        tags = "a DICOM tag by its keyword, such as Manufacturer, or " * files.has_dicom
        raise UnspurError(
            f"Folders of images have no column {listing(other)}. Name {tags}one of {listing(MEASURES)}; or give "
            f"one folder a site with --nuisance {FOLDER}, or use --nuisance-from, or give a table with a column "
            "of paths."
        )
    is_shown = FOLDER in map(name_key, [*roles.nuisance, roles.across])
    if is_shown and are_named_for_patients(listed[FOLDER], listed[IMAGE]):
        raise UnspurError(
            f"The folders are named for patients, so {FOLDER!r} can only be the --group: as the shortcut, its "
            "values would be written into the model or the report."
        )
    if FOLDER in map(name_key, named) and listed[FOLDER].nunique() < 2:
        raise UnspurError(
            f"{FOLDER!r} is the name of the folder that was given, so it is the same for every image. Give "
            "several, such as one a hospital, each with a subfolder for each class."
        )
    return listed


def _folder_names(data: Sequence[Path]) -> list[str]:
    paths = [Path(os.path.abspath(path.expanduser())) for path in data]  # noqa: PTH100
    folders = [path if path.is_dir() else path.parent for path in paths]
    if len({folder.name for folder in folders}) == len(set(folders)):
        return [folder.name for folder in folders]
    return file_labels(list(map(str, folders)), ("", ""))[0]  # as for boston/train and leeds/train


def read_for_roles(
    data: Sequence[Path], options: ReadOptions, roles: Roles, labels: Sequence[str], wanted: Collection[str]
) -> Reading:
    """A table in which the `labels` are typed as such. As text, a dropped column cannot stop the run."""

    def attempt(dropped: Sequence[str]) -> Reading:
        types = dict.fromkeys(dropped, "text") | dict.fromkeys(labels, "label") | dict(options.types or {})
        return read_files(data, replace(options, types=types), wanted)

    try:
        return attempt(roles.drop)
    except UnspurError:
        # The reader refuses to type a column that is not there, and `scan` may advise dropping a tag.
        own = lacking(roles.drop, PROPOSED)
        if len(own) == len(roles.drop) or "-" in map(str, data):
            raise
    return attempt(own)


def found_so_far(roles: Roles, columns: Collection[str]) -> Roles:
    """The roles that name columns of the table. Its images may give the others."""

    def present(words: Sequence[str | None]) -> list[str]:
        return [word for word in words if word and not lacking([word], columns)]

    group, across = (next(iter(present([word])), None) for word in (roles.group, roles.across))
    there = replace(
        roles, nuisance=present(roles.nuisance), group=group, across=across, drop=present(roles.drop)
    )
    return there.found_in(columns)


def with_paths_as_text(options: ReadOptions, images: ImageOptions) -> ReadOptions:
    if images.column is None:
        return options
    return replace(options, types={images.column: "text"} | dict(options.types or {}))


def find_image_column(
    table: pd.DataFrame, data: Sequence[Path], images: ImageOptions, taken: Collection[str], way_out: str = ""
) -> str | None:
    """The column that --image names, or else the one that looks so among those that are not `taken`."""
    if images.column is not None:
        name = find_column(images.column, table.columns, "image column")
        if name in taken:
            raise UnspurError(f"--image names {name!r}, which another option names too. Keep one.")
        return name
    root, free = images.root or data[0].parent, [name for name in table.columns if name not in taken]
    names = [name for name in free if looks_like_image_paths(table[name])]
    names = names or [name for name in free if _names_dicom_files(table[name], root)]
    if len(names) > 1:
        # A table often keeps each image's original name beside its path.
        names = [name for name in names if _locate(table[name].dropna().iloc[0], root).is_file()] or names
    if len(names) > 1:
        raise UnspurError(
            f"The columns {listing(map(repr, names))} all name images. Choose one with --image."
        )
    if not names:
        return None
    note_guess(
        f"Took {names[0]!r} as paths of images; --image{way_out.format(shlex.quote(names[0]))} overrules that."
    )
    return names[0]


def _names_dicom_files(column: pd.Series, root: Path) -> bool:
    """Only the files can tell, where their names have no suffix."""
    if column.dtype.kind != "O":
        return False
    cells = [cell for cell in column.iloc[:_CELLS_TO_OPEN] if isinstance(cell, str)]
    # On Windows, looking for a cell such as //host/share would call that host.
    return any(
        is_dicom(_locate(cell, root)) for cell in cells if not cell.replace("\\", "/").startswith("//")
    )


def image_paths(
    reading: Reading, column: str, data: Sequence[Path], options: ReadOptions, images: ImageOptions
) -> pd.Series:
    """The column as paths that can be opened from here."""
    cells = reading.frame[column]
    if n_missing := int(cells.isna().sum()):
        raise UnspurError(
            f"{column!r} names no image in {counted(n_missing, 'row')} of {len(cells):,}. Fill in those paths, "
            "or remove the rows."
        )
    if images.root and not images.root.expanduser().is_dir():
        raise UnspurError(
            f"--image-root is {images.root}, which is no folder. Give the one where the paths start."
        )
    roots = [images.root] * len(cells) if images.root else _table_folders(reading, data, options)
    paths = [_locate(cell, root) for cell, root in zip(cells, roots, strict=True)]
    if not any(map(os.path.isfile, paths)):
        if os.path.isdir(paths[0]):  # noqa: PTH112
            raise UnspurError(
                f"{column!r} names folders, such as {paths[0]}. unspur reads one 2-D image a row, and no volumes "
                "or series. Name one file in each row."
            )
        raise UnspurError(
            f"None of the files that {column!r} names is there: the first would be {paths[0]}. Give --image-root "
            "the folder where those paths start."
        )
    return pd.Series(list(map(str, paths)), index=cells.index, dtype=object, name=column)


def _table_folders(reading: Reading, data: Sequence[Path], options: ReadOptions) -> list[Path]:
    """For each row, the folder of the table that it came from."""
    n_rows = len(reading.frame)
    if len({path.parent for path in data}) == 1:
        return [data[0].parent] * n_rows
    plain = replace(options, types=None, file_column=None)
    counts = {
        path: len(read(path, plain, like=reading.format, only=()).frame) for path in data if str(path) != "-"
    }
    piped = n_rows - sum(counts.get(path, 0) for path in data)
    return [path.parent for path in data for _ in range(counts.get(path, piped))]


def _locate(cell: object, root: Path) -> Path:
    """A backslash is Windows' separator, unless a file has it in its name."""
    path = root.expanduser() / str(cell)
    if "\\" not in str(cell) or os.path.isfile(path):  # noqa: PTH113
        return path
    return root.expanduser() / str(cell).replace("\\", "/")


def takes_images(model: Any) -> bool:
    return "image_format" in model.training_files_


def check_takes_tables(data: Sequence[Path], images: ImageOptions) -> None:
    if are_images(data):
        raise UnspurError(
            "The data is images, but `unspur fit` did not train this model on images. Give it a table, or a "
            "folder of Parquet files. A model fitted in Python on arrays of images is used from Python."
        )
    images.refuse("the model takes a table's columns, not images")


def read_image_table(
    model: Any,
    data: Sequence[Path],
    options: ReadOptions,
    images: ImageOptions,
    roles: Collection[str] = (),
    keep: Sequence[str] = (),
) -> tuple[Reading, pd.Series]:
    """A table for a model of images, and each row's path."""
    like: TableFormat | None = model.training_files_.get("table")
    options = with_missing_of(model, options)
    reading = read_files(data, with_paths_as_text(options, images), roles, like=like, verbatim=keep)
    column = model.training_files_.get("image")
    if images.column or column not in reading.frame:
        column = find_image_column(reading.frame, data, images, roles)
    if column is None:
        raise UnspurError(
            f"The model takes images, but no column of {listing(data, 3)} looks like their paths. Name it with "
            "--image, or give a folder of images."
        )
    return reading, image_paths(reading, column, data, options, images)


def read_at_own_size(paths: pd.Series) -> np.ndarray:
    return read_images(paths.tolist())[0]


def read_as_trained(model: Any, paths: pd.Series) -> np.ndarray:
    return read_images(paths.tolist(), like=model.training_files_["image_format"])[0]
