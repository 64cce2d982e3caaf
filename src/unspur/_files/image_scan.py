"""What `unspur scan` needs for images: candidates from the files and the table, and pixels for a plain model."""

from collections.abc import Collection
from pathlib import Path

import pandas as pd

from .._errors import UnspurError, require, warn
from .._io.dicom import is_dicom
from .._tables import Reading, ReadOptions
from . import images
from .image_columns import ImageColumns, is_personal, lacking
from .images import ImageOptions
from .messages import note_guess
from .roles import Roles


def find_paths(
    reading: Reading, data: list[Path], options: ReadOptions, where: ImageOptions, taken: Collection[str]
) -> pd.Series | None:
    """Unless they were asked for, images that cannot be opened leave the table to be scanned by itself."""
    column = images.find_image_column(reading.frame, data, where, taken, " or --drop {}")
    if column is None:
        where.refuse("no column looks like paths of images, and --image names none")
        return None
    try:
        paths = images.image_paths(reading, column, data, options, where)
        require("pydicom", "dicom") if is_dicom(paths.iloc[0]) else require("PIL.Image", "neural")
    except UnspurError as error:
        if where != ImageOptions():
            raise
        warn(f"The images are left out, and only the table is scanned. {error}")
        return None
    return paths


def with_candidates(
    table: pd.DataFrame, roles: Roles, files: ImageColumns
) -> tuple[pd.DataFrame, Roles, list[str]]:
    """The table with what the files add, the roles as found in it, and its columns that are never proposed."""
    spoken_for = {files.source_of(word) for word in [*roles.drop, *filter(None, [roles.group])]}
    usual = [] if roles.nuisance else [name for name in files.usual if name not in spoken_for]
    added = lacking(usual, table.columns)
    table, roles = files.added_to(table, roles, added)
    # Most tags are the same in all files, and a list of those would only hide the columns that were passed over.
    table = table.drop(columns=[name for name in added if name in table and table[name].nunique(False) < 2])
    return (
        table,
        roles,
        [name for name in table.columns if is_personal(name) or files.names_patients(table[name])],
    )


def thumbnail_features(files: ImageColumns) -> pd.DataFrame:
    note_guess(
        "The plain model sees small thumbnails, so it finds only coarse shortcuts; --prediction with a real "
        "model's held-out predictions overrules that."
    )
    return pd.DataFrame(files.thumbnails()).add_prefix("thumbnail pixel ")
