"""Turn the files and the options of `unspur scan` into the arguments of `unspur.scan`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from ..._data.ids import IN_THE_SHELL, find_ids, hint_at_groups
from ..._data.numbers import warn_of_sentinels
from ..._errors import UnspurError, listing
from ..._tables import ReadOptions, find_column
from ..._tables.names import name_key
from . import images, scored
from .labels import labelled_rows
from .roles import Roles
from .tables import read_files


def scanned_rows(
    data: list[Path],
    options: ReadOptions,
    roles: Roles,
    predictions: list[str],
    positive: str | None,
    task: str,
    merge_labels: bool | None,
) -> tuple[dict[str, Any], list[str]]:
    """And the columns that a fit must drop too.

    `roles.nuisance` are the candidates. Without any, each row's file is one if there are several.
    """
    if images.are_images(data):
        raise UnspurError(
            "scan reads a table. Give one with a row for each image, and a model's --prediction."
        )
    if not roles.label:
        raise UnspurError("A scan needs a label. Name its column with --label.")
    if positive is not None and not predictions:
        raise UnspurError("--positive is for a --prediction. Leave it out.")
    types = dict.fromkeys(roles.drop, "text") | dict.fromkeys([roles.label, *predictions], "label")
    wanted = [*roles.set_aside, *["file"] * (len(data) > 1 and not roles.nuisance)]
    table = read_files(data, replace(options, types=types | dict(options.types or {})), wanted).frame
    roles = roles.found_in(table.columns)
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
    others = [name for name in rows.X if name not in (*outputs, *roles.drop) and name_key(name) not in typed]
    ids = find_ids(rows.X, others, IN_THE_SHELL, len(data))
    if roles.group is None:
        hint_at_groups(rows.X, [name for name in others if name not in ids])
    X = rows.X.drop(columns=[name for name in (*outputs, *roles.drop, *ids) if name not in roles.set_aside])
    warn_of_sentinels(X, rows.y)
    arguments = {
        "X": X,
        "y": rows.y,
        "candidates": roles.nuisance or None,
        "groups": roles.group,
        "task": "classification" if rows.are_classes else "regression",
        "prediction": None,
        "classes": None,
    } | (scored.read_predictions(rows, names, positive, merge_labels) if names else {})
    return arguments, [name for name in dict.fromkeys([*roles.drop, *outputs]) if name not in roles.set_aside]
