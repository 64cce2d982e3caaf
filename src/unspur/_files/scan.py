"""Turn the files and the options of `unspur scan` into the arguments of `unspur.scan`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from .._data.ids import IN_THE_SHELL, find_ids, hint_at_groups
from .._data.numbers import warn_of_sentinels
from .._errors import UnspurError, listing
from .._tables import ReadOptions, find_column
from .._tables.names import name_key
from . import image_scan, images, scored
from .image_columns import ImageColumns, are_named_for_patients
from .images import ImageOptions
from .labels import labelled_rows
from .roles import Roles


@dataclass(frozen=True)
class Scanned:
    arguments: dict[str, Any]
    dropped: list[str]  # the columns that a fit must drop too
    unused: pd.DataFrame  # the columns that are neither features nor candidates
    has_images: bool
    has_private_paths: bool  # The data's own paths name patients, so the result may not repeat them.


def scanned_rows(
    data: list[Path],
    options: ReadOptions,
    where: ImageOptions,
    roles: Roles,
    predictions: list[str],
    positive: str | None,
    task: str,
    merge_labels: bool | None,
    metric: str,
) -> Scanned:
    """`roles.nuisance` are the candidates. Without any, each row's file is one if there are several."""
    are_folders = images.are_images(data)
    read = _read_folders if are_folders else _read_table
    table, roles = read(data, options, where, roles, predictions)
    files = ImageColumns(table[roles.image]) if roles.image else None
    is_private = are_folders and are_named_for_patients(table[images.FOLDER], table[images.IMAGE])
    unlisted = [images.FOLDER] if is_private or (are_folders and len(data) == 1) else []
    if files:
        table, roles, personal = image_scan.with_candidates(table, roles, files)
        unlisted += [*personal, str(roles.image)]
    names = list(dict.fromkeys(find_column(word, table.columns, "prediction") for word in predictions))
    if roles.label in names:
        raise UnspurError(f"--prediction names the label, {roles.label!r}. Name a model's predictions of it.")
    if twice := [repr(name) for name in names if name in roles.set_aside]:
        raise UnspurError(f"--prediction names {listing(twice)}, which another option names too. Keep one.")
    if names:
        task = scored.task_of(table[roles.label], table[names], task, positive)
    rows = labelled_rows(table, roles.label, task, False if names else merge_labels)

    outputs = [*names, *filter(scored.is_output, rows.X.columns if names else ())]
    typed = {*map(name_key, options.types or {}), *map(name_key, roles.set_aside)}
    aside = [*outputs, *roles.drop, *unlisted]
    others = [name for name in rows.X if name not in aside and name_key(name) not in typed]
    ids = find_ids(rows.X, others, IN_THE_SHELL, len(data))
    if roles.group is None:
        hint_at_groups(rows.X, [name for name in others if name not in ids])
    X = rows.X.drop(columns=[name for name in (*aside, *ids) if name not in roles.set_aside])
    warn_of_sentinels(X, rows.y)
    arguments = {
        "X": X,
        "y": rows.y,
        "candidates": roles.nuisance or None,
        "groups": roles.group,
        "task": "classification" if rows.are_classes else "regression",
        "prediction": None,
        "classes": None,
    }
    if names:
        arguments |= scored.read_predictions(rows, names, positive, merge_labels, metric)
    else:
        arguments["pos_label"] = scored.positive_class(positive, rows.y) if rows.are_classes else positive
    if files:
        groups = [roles.group] if roles.group else []
        seen = [X[groups]] if groups else []
        if not names:
            seen.append(image_scan.thumbnail_features(files)[table[roles.label].notna().to_numpy()])
        arguments["X"] = pd.concat([part.reset_index(drop=True) for part in seen], axis=1) if seen else None
        arguments["candidates"] = X[roles.nuisance] if roles.nuisance else X.drop(columns=groups)
    dropped = [name for name in dict.fromkeys([*roles.drop, *outputs]) if name not in roles.set_aside]
    unused = rows.X[[name for name in roles.drop if name in rows.X]]
    return Scanned(arguments, dropped, unused, files is not None, is_private)


def _read_folders(
    data: list[Path], options: ReadOptions, where: ImageOptions, roles: Roles, predictions: list[str]
) -> tuple[pd.DataFrame, Roles]:
    if predictions:
        raise UnspurError(
            "--prediction names a table's column, but the data is images. Give a table of paths."
        )
    listed = images.labelled_images(data, options, where, roles.label or None, roles)
    return listed, replace(roles, label=images.LABEL, image=images.IMAGE)


def _read_table(
    data: list[Path], options: ReadOptions, where: ImageOptions, roles: Roles, predictions: list[str]
) -> tuple[pd.DataFrame, Roles]:
    """With images, the roles are still as they were typed, since the files may add columns."""
    if not roles.label:
        raise UnspurError("A scan needs a label. Name its column with --label.")
    options = images.with_paths_as_text(options, where)
    wanted = [*roles.set_aside, *["file"] * (len(data) > 1 and not roles.nuisance)]
    reading = images.read_for_roles(data, options, roles, [roles.label, *predictions], wanted)
    table, found = reading.frame, images.found_so_far(roles, reading.frame.columns)
    taken = [found.label, *found.set_aside, *found.drop, reading.format.file_column or ""]
    paths = image_scan.find_paths(reading, data, options, where, taken)
    if paths is None:
        return table, roles.found_in(table.columns)
    return table.assign(**{str(paths.name): paths}), replace(roles, image=str(paths.name))
