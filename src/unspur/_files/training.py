"""The table that `unspur fit` trains on: its files, without the columns that are no features."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from .._data.encoder import FeatureEncoder
from .._data.ids import IN_THE_SHELL, as_quantity, find_ids, hint_at_groups
from .._errors import UnspurError, listing, warn
from .._nurd.local import no_feature_left
from .._tables import ReadOptions, TableFormat, find_column
from .._tables.formats.parquet import parquet_files
from . import images
from .image_columns import ImageColumns
from .images import ImageOptions
from .roles import Roles


def read_training_data(
    data: list[Path], options: ReadOptions, where: ImageOptions, roles: Roles
) -> tuple[pd.DataFrame, Roles, TableFormat | None, pd.DataFrame]:
    """A table, in which `roles.image`, if there is one, holds paths, and last the columns that were dropped.

    An empty `roles.label` was not given.
    """
    if images.are_images(data):
        listed = images.labelled_images(data, options, where, roles.label or None, roles)
        roles = replace(roles, label=images.LABEL, image=images.IMAGE)
        return *ImageColumns(listed[images.IMAGE]).added_to(listed, roles), None, listed[[]]
    if not roles.label:
        raise UnspurError("Training needs a label. Name its column with --label.")
    return _read_training_table(data, images.with_paths_as_text(options, where), where, roles)


def _read_training_table(
    data: list[Path], options: ReadOptions, where: ImageOptions, roles: Roles
) -> tuple[pd.DataFrame, Roles, TableFormat, pd.DataFrame]:
    """The table without its dropped columns. IDs and an idle column of file names are among those."""
    reading, named = images.read_for_roles(data, options, roles, [roles.label], roles.set_aside), roles
    table, roles = reading.frame, images.found_so_far(named, reading.frame.columns)
    given = {find_column(name, table.columns): kind for name, kind in (options.types or {}).items()}

    taken = {roles.label, *roles.set_aside, *roles.drop}
    features = [name for name in table.columns if name not in taken]
    files = [name for name in features if name == reading.format.file_column]
    if image := images.find_image_column(table, data, where, [*taken, *files], " or --drop {}"):
        table[image] = images.image_paths(reading, image, data, options, where)
        table, roles = ImageColumns(table[image]).added_to(table, replace(named, image=image))
        return _without_dropped(table, _beside_images(table, roles), reading.format)
    roles = named.found_in(table.columns)
    where.refuse("no column looks like paths of images, and --image names none")
    if files:
        warn(
            f"Left {files[0]!r} out of the features: it names each row's file. To use it, add it to --nuisance."
        )
    guessed = [name for name in features if name not in given and name not in files]
    ids = find_ids(table, guessed, IN_THE_SHELL, sum(len(parquet_files(path)) or 1 for path in data))
    if roles.group is None:
        hint_at_groups(table, [name for name in guessed if name not in ids])
    roles = replace(roles, drop=roles.drop + files + ids)

    for name in [name for name in features if given.get(name) == "number"]:
        table[name] = as_quantity(table[name])
    for name in [name for name, kind in given.items() if kind == "text" and name != roles.label]:
        if (
            pd.to_numeric(table[name].dropna().drop_duplicates().astype(object), errors="coerce")
            .notna()
            .all()
        ):
            table[name] = table[name].astype("category")  # or the estimators would see numbers again
    _check_some_feature(table, [name for name in features if name not in files], ids)
    return _without_dropped(table, roles, reading.format)


def _check_some_feature(table: pd.DataFrame, features: list[str], ids: list[str]) -> None:
    """For every learner, networks included. The first usable column ends the search."""
    kinds: dict[str, str] = {}
    for name in features:
        kinds[name] = "id" if name in ids else FeatureEncoder.fit(table[[name]]).kinds[0]
        if kinds[name] not in ("id", "constant"):
            return
    if kinds:
        raise no_feature_left(kinds, "If a column holds paths of images, name it with --image.")


def _beside_images(table: pd.DataFrame, roles: Roles) -> Roles:
    taken = {roles.label, roles.image, *roles.set_aside, *roles.drop}
    others = [name for name in table.columns if name not in taken]
    if others:
        warn(f"The model sees the images alone, so these columns are not features: {listing(others, 10)}.")
    if roles.group is None:
        hint_at_groups(table, others)
    return replace(roles, drop=roles.drop + others)


def _without_dropped(
    table: pd.DataFrame, roles: Roles, found: TableFormat
) -> tuple[pd.DataFrame, Roles, TableFormat, pd.DataFrame]:
    # A format lists its column's categories, and a model file should hold no patients' IDs.
    unneeded = {*roles.drop, roles.group, roles.image, roles.across} - set(roles.nuisance)
    kept = {name: known for name, known in found.columns.items() if name not in unneeded}
    return (
        table.drop(columns=roles.drop),
        roles,
        replace(found, columns=kept, label=roles.label),
        table[roles.drop],
    )
