"""Find a command's images: in folders, as files, or through a table's column of paths."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from .._errors import UnspurError, counted, listing
from .._estimators.base import BaseNuRD
from .._io.dicom import is_dicom
from .._io.images import find_images, looks_like_image_paths
from .._shell import shell_word
from .._tables import Reading, find_column, read
from .._tables.names import name_key, respelt
from .._tables.stack import file_labels
from .image_columns import MEASURES, ImageColumns, are_named_for_patients
from .inputs import Files
from .messages import note_guess, refuse
from .roles import Roles, absent_columns

IMAGE, LABEL, FOLDER = "image", "label", "folder"
_CELLS_TO_OPEN = 3


def list_images(files: Files) -> pd.DataFrame:
    """One row for each image: its path, its class if a subfolder names one, and the folder that was given."""
    data, reason = files.paths, "the data is images, not a table"
    files.refuse_read_options(reason)
    refuse({"--image": files.images.column, "--image-root": files.images.root}, reason)
    parts = [
        find_images(path).assign(**{FOLDER: name})
        if path.is_dir()
        else pd.DataFrame({IMAGE: [str(path)], LABEL: None, FOLDER: name}, dtype=object)
        for path, name in zip((path.expanduser() for path in data), _folder_names(data), strict=True)
    ]
    return pd.concat([part.astype(object) for part in parts], ignore_index=True)


def refuse_label_column(label: str | None) -> None:
    """Stop if --label names a column, although the data is folders of images."""
    refuse({"--label": label not in (None, "", LABEL)}, "each image's subfolder is its label")


def labelled_images(files: Files, roles: Roles) -> pd.DataFrame:
    """`list_images`, after checking that the subfolders are classes and the images can give what `roles` name."""
    if roles.predictions:
        raise UnspurError(
            "--prediction names a table's column, but the data is images. Give a table with a column of paths."
        )
    listed = list_images(files)
    refuse_label_column(roles.label)
    if listed[LABEL].isna().all():
        raise UnspurError(
            f"The images in {listing(files.paths, 3)} have no labels. Put each class in a subfolder, or give a "
            "table with a column of paths and one of labels."
        )
    if are_named_for_patients(listed[LABEL], listed[IMAGE]):
        raise UnspurError(
            "The subfolders are named for patients, but each is taken as a class, whose name goes into the model "
            "and the report. Put each class in a subfolder, or give a table of paths and labels."
        )
    columns, named = ImageColumns(listed[IMAGE]), [*roles.set_aside, *roles.drop]
    if other := [repr(word) for word in absent_columns(named, [FOLDER]) if not columns.source_of(word)]:
        tags = "a DICOM tag by its keyword, such as Manufacturer, or " * columns.has_dicom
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
    """The value of the column `folder` for each path: its folder's name, or more of the path if names repeat."""
    paths = [Path(os.path.abspath(path.expanduser())) for path in data]  # noqa: PTH100
    folders = [path if path.is_dir() else path.parent for path in paths]
    if len({folder.name for folder in folders}) == len(set(folders)):
        return [folder.name for folder in folders]
    return file_labels(list(map(str, folders)), ("", ""))[0]  # as for boston/train and leeds/train


def find_image_column(reading: Reading, files: Files, taken: Sequence[str], can_drop: bool) -> str | None:
    """The column that --image names, or else the one that looks like paths among those that are not `taken`."""
    table, images = reading.frame, files.images
    taken = [*respelt(taken, table.columns), reading.format.file_column or ""]
    if images.column is not None:
        name = find_column(images.column, table.columns, "image column")
        if name in taken:
            raise UnspurError(f"--image names {name!r}, which another option names too. Keep one.")
        return name
    root, free = images.root or files.paths[0].parent, [name for name in table.columns if name not in taken]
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
    or_drop = f" or --drop {shell_word(names[0])}" if can_drop else ""
    note_guess(f"Took {names[0]!r} as paths of images; --image{or_drop} overrules that.")
    return names[0]


def _names_dicom_files(column: pd.Series, root: Path) -> bool:
    """Whether the cells are paths of DICOM files. Those often have no suffix, so a few are opened."""
    if column.dtype.kind != "O":
        return False
    cells = [cell for cell in column.iloc[:_CELLS_TO_OPEN] if isinstance(cell, str)]
    # On Windows, looking for a cell such as //host/share would connect to that host.
    return any(
        is_dicom(_locate(cell, root)) for cell in cells if not cell.replace("\\", "/").startswith("//")
    )


def image_paths(reading: Reading, column: str, files: Files) -> pd.Series:
    """The column as paths that can be opened from here."""
    cells, images = reading.frame[column], files.images
    if n_missing := int(cells.isna().sum()):
        raise UnspurError(
            f"{column!r} names no image in {counted(n_missing, 'row')} of {len(cells):,}. Fill in those paths, "
            "or remove the rows."
        )
    if images.root and not images.root.expanduser().is_dir():
        raise UnspurError(
            f"--image-root is {images.root}, which is no folder. Give the one where the paths start."
        )
    roots = [images.root] * len(cells) if images.root else _table_folders(reading, files)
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


def _table_folders(reading: Reading, files: Files) -> list[Path]:
    """For each row, the folder of the table that it came from."""
    paths, n_rows = files.paths, len(reading.frame)
    if len({path.parent for path in paths}) == 1:
        return [paths[0].parent] * n_rows
    # Each table is read again to count its rows. Standard input cannot be, and has the rows that are left.
    options = replace(files.options, types=None, file_column=None)
    counts = {
        path: len(read([source], options, like=reading.format, only=()).frame)
        for path, source in zip(paths, files.sources, strict=True)
        if str(path) != "-"
    }
    n_piped = n_rows - sum(counts.get(path, 0) for path in paths)
    return [path.parent for path in paths for _ in range(counts.get(path, n_piped))]


def _locate(cell: object, root: Path) -> Path:
    """The path that a cell names. A backslash is taken as a separator, unless a file has it in its name."""
    path = root.expanduser() / str(cell)
    if "\\" not in str(cell) or os.path.isfile(path):  # noqa: PTH113
        return path
    return root.expanduser() / str(cell).replace("\\", "/")


def takes_images(model: BaseNuRD) -> bool:
    return "image_format" in model.training_files_
