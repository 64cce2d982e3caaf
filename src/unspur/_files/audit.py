"""Turn the files and the options of `unspur audit` into the arguments of `unspur.audit`."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._data.ids import IN_THE_SHELL, find_ids, hint_at_groups
from .._data.numbers import warn_of_sentinels
from .._errors import UnspurError, listing, warn
from .._nuisance.sources import Inferred, Source
from .._tables import ReadOptions, find_column
from .._tables.names import name_key
from . import images, scored
from .image_columns import ImageColumns, lacking
from .images import ImageOptions
from .labels import LabelledRows, labelled_rows
from .roles import Roles, checked_source, needs_images, nuisance_kinds
from .tables import read_labelled


@dataclass(frozen=True)
class Asked:
    label: str | None
    nuisance: list[str]
    source: Source | None = None
    images: ImageOptions = field(default_factory=ImageOptions)
    group: str | None = None
    drop: list[str] = field(default_factory=list)
    task: str = "auto"
    positive: str | None = None
    metric: str = "auto"
    merge_labels: bool | None = None
    categorical_nuisance: list[str] | None = None
    numeric_nuisance: list[str] | None = None
    needs_nuisance: bool = True

    def roles(self) -> Roles:
        if not self.label:
            raise UnspurError("An audit needs the true labels. Name their column with --label.")
        if self.needs_nuisance and not self.nuisance and self.source is None:
            raise UnspurError(
                "An audit needs the possible shortcut. Name its column with --nuisance, make it from images "
                "or text with --nuisance-from, or have it inferred with --nuisance-from infer."
            )
        return Roles(self.label, self.nuisance, self.group, self.drop)


def of_columns(words: list[str], data: list[Path], options: ReadOptions, asked: Asked) -> dict[str, Any]:
    """For predictions that stand in the table. Its other columns are the features."""
    if images.are_images(data):
        raise UnspurError(
            "--prediction names a table's column, but the data is images. Give a table, or --model."
        )
    roles, options = asked.roles(), images.with_paths_as_text(options, asked.images)
    reading = images.read_for_roles(data, options, roles, [roles.label, *words], roles.set_aside)
    table, named = reading.frame, roles
    roles = images.found_so_far(named, table.columns)
    names = list(dict.fromkeys(find_column(word, table.columns, "prediction") for word in words))
    taken = [roles.label, *roles.set_aside, *roles.drop]
    if twice := [repr(name) for name in names if name in taken]:
        raise UnspurError(f"--prediction names {listing(twice)}, which another option names too. Keep one.")

    image, needs_them = None, asked.images != ImageOptions() or needs_images(asked.source)
    if needs_them or lacking(named.set_aside, table.columns):
        image = images.find_image_column(table, data, asked.images, [*taken, *names])
    if image:
        table[image] = images.image_paths(reading, image, data, options, asked.images)
        table, roles = ImageColumns(table[image]).added_to(table, named)
    else:
        roles = named.found_in(table.columns)
        if needs_them:
            raise UnspurError("No column looks like paths of images. Name it with --image.")

    task = scored.task_of(table[roles.label], table[names], asked.task, asked.positive)
    rows = labelled_rows(table, roles.label, task, merge_labels=False)
    predictions = scored.read_predictions(rows, names, asked.positive, asked.merge_labels, asked.metric)
    predictions = scored.with_decisions(predictions, rows.X, names)
    if image:
        return _beside(rows, roles, asked, images.read_at_own_size(rows.X[image])) | predictions

    # A model's other outputs tell the nuisance as the prediction does, but are no features.
    taken += [*names, reading.format.file_column or "", *filter(scored.is_output, table.columns)]
    features = [name for name in table.columns if name not in taken]
    given = {name_key(name) for name in options.types or {}}
    guessed = [name for name in features if name_key(name) not in given]
    ids = find_ids(table, guessed, IN_THE_SHELL, len(data))
    if roles.group is None:
        hint_at_groups(table, [name for name in guessed if name not in ids])
    features = [name for name in features if name not in ids]
    return _beside(rows, roles, asked, rows.X[features] if features else None) | predictions


def of_model(model: Any, data: list[Path], options: ReadOptions, asked: Asked) -> dict[str, Any]:
    """For a saved model, whose own label, nuisance and group stand in for those not named."""
    task = "classification" if hasattr(model, "classes_") else "regression"
    if asked.task not in ("auto", task):
        raise UnspurError(f"--task is {asked.task}, but the model is for {task}. Leave it out.")
    pos_label = scored.positive_class(
        asked.positive, None, np.asarray(getattr(model, "classes_", [])).tolist()
    )
    trained, named_label = model.training_files_, asked.label
    is_optional = not (asked.needs_nuisance or asked.nuisance)
    asked = replace(asked, label=asked.label or trained.get("label") or model.result_.label.name)
    if not asked.nuisance and asked.source is None:
        own_source = model.nuisance if isinstance(model.nuisance, Source) else None
        if isinstance(own_source, Inferred):
            own_source = model.nuisance_source_
        own_nuisance = _names(trained.get("nuisance", model.nuisance))
        asked = replace(asked, nuisance=own_nuisance, source=own_source)
    roles, own_groups = asked.roles(), _names(trained.get("group", model.groups))
    if not images.takes_images(model):
        images.check_takes_tables(data, asked.images)
    if images.are_images(data):
        table = images.labelled_images(data, options, asked.images, named_label, roles)
        roles = replace(roles, label=images.LABEL, image=images.IMAGE)
    else:
        table, roles = _table_for(model, data, options, asked, own_groups)
    if roles.image:
        needed = replace(roles, nuisance=[]) if is_optional else roles
        wanted = [*roles.nuisance, *([] if roles.group else own_groups)]
        table, found = ImageColumns(table[roles.image]).added_to(table, needed, wanted)
        roles = replace(roles, drop=found.drop)
    if is_optional and lacking(roles.nuisance, table.columns):
        roles = replace(roles, nuisance=[])
    found = roles.found_in(table.columns)
    if found.group is None and own_groups:
        if len(own_groups) == 1 and own_groups[0] in table:
            found = replace(found, group=own_groups[0])
        else:
            warn(
                f"Training grouped rows by {listing(map(repr, own_groups))}, which is no single column here. "
                "Intervals are too narrow if rows go together: name their column with --group."
            )

    rows = labelled_rows(table, found.label, task, merge_labels=False)
    if rows.are_classes:
        y = scored.spelled_as(rows.y, model.classes_.tolist(), asked.merge_labels, "the model")
        rows = replace(rows, y=y)
    X = images.read_as_trained(model, rows.X[found.image]) if found.image else _features(model, rows.X, found)
    return _beside(rows, found, asked, X, model.nuisance_kinds_) | {
        "prediction": model,
        "pos_label": pos_label,
    }


def _table_for(
    model: Any, data: list[Path], options: ReadOptions, asked: Asked, own_groups: list[str]
) -> tuple[pd.DataFrame, Roles]:
    roles = asked.roles()
    # As a label, the reader would give the cells training's spellings.
    is_as_written = asked.merge_labels is False and isinstance(getattr(model, "classes_", [0])[0], str)
    types = {roles.label: "text" if is_as_written else "label"} | dict(options.types or {})
    options, sides = replace(options, types=types), [*roles.set_aside, *own_groups]
    if not images.takes_images(model):
        return read_labelled(model, data, options, roles.label, sides), roles
    reading, paths = images.read_image_table(model, data, options, asked.images, sides)
    return reading.frame.assign(**{str(paths.name): paths}), replace(roles, image=str(paths.name))


def _names(specification: Any) -> list[str]:
    """A model fitted in Python may have had positions or values, which name no column of a file."""
    given = specification if isinstance(specification, list | tuple) else [specification]
    return [name for name in given if isinstance(name, str)]


def _features(model: Any, table: pd.DataFrame, roles: Roles) -> pd.DataFrame:
    schema = model.result_.schema
    if schema.by_name is None:
        rest = table.drop(columns=roles.drop)
        return rest if rest.shape[1] == schema.count else rest.drop(columns=roles.set_aside)
    if needed := [repr(name) for name in roles.drop if name in schema.by_name]:
        raise UnspurError(f"--drop names {listing(needed)}, which the model needs. Leave it out.")
    return schema.align(table)


def _beside(
    rows: LabelledRows, roles: Roles, asked: Asked, X: Any, trained: dict[str, str] | None = None
) -> dict[str, Any]:
    """The arguments other than the predictions."""
    kinds = {name: kind == "category" for name, kind in (trained or {}).items() if name in roles.nuisance}
    given = nuisance_kinds(
        list(rows.X.columns), roles.nuisance, asked.categorical_nuisance, asked.numeric_nuisance
    )
    kinds |= given if isinstance(given, dict) else {}
    warn_of_sentinels(X, rows.y, rows.X[roles.nuisance])
    return {
        "y": rows.y,
        "task": "classification" if rows.are_classes else "regression",
        "X": X,
        "nuisance": rows.X[roles.nuisance]
        if asked.source is None
        else checked_source(asked.source, X, rows.are_classes),
        "groups": rows.X[roles.group] if roles.group else None,
        "categorical_nuisance": kinds or "auto",
    }
