"""The arguments of `unspur.audit`, from predictions in a table or from a saved model.

`unspur explain` and the reference rows of `unspur monitor` use the same arguments.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from .._data.numbers import warn_of_sentinels
from .._errors import UnspurError, listing, warn
from .._io.images import read_images
from .._nuisance.sources import Concepts, Inferred, Source
from .._tables import find_column
from .._tables.options import LABEL_TYPE
from .features import id_columns
from .follow_up import read_outcome, with_trained_time
from .inputs import Files
from .labels import LabelledRows, LabelOptions, as_model_classes, classes_of, labelled_rows, positive_class
from .opener import Dataset, UseImages, open_files
from .roles import Roles, check_source, needs_images
from .scored import is_output, scored_rows, with_decisions


@dataclass(frozen=True)
class AuditOptions:
    roles: Roles
    labels: LabelOptions = field(default_factory=LabelOptions)
    metric: str = "auto"


def prediction_arguments(files: Files, options: AuditOptions) -> dict[str, Any]:
    """The arguments for predictions that are columns of the table. Its other columns are the features."""
    data = _open_scored(files, options.roles)
    table, roles = data.table, data.roles
    outcome = read_outcome(table, roles, options.labels)
    rows, predictions = scored_rows(outcome.table, roles, outcome.labels, options.metric)
    X = _other_columns(files, data, rows.X)
    return _other_arguments(rows, roles, X) | with_decisions(predictions, rows.X) | outcome.arguments


def several_label_arguments(files: Files, options: AuditOptions, other_labels: list[str]) -> dict[str, Any]:
    """The same for several labels, of which the roles hold the first."""
    data = _open_scored(files, options.roles)
    table, roles = data.table, data.roles
    names = [roles.label, *(find_column(word, table.columns, "label") for word in other_labels)]
    for name in names:
        replace(roles, label=name).found_in(table.columns)  # It refuses a label that has another role.
    if len(set(names)) < len(names):
        raise UnspurError("--label names a column twice. Name each label once.")
    table = table.dropna(how="all", subset=names).reset_index(drop=True)
    X = _other_columns(files, replace(data, table=data.table.drop(columns=names)), table)
    return _other_arguments(LabelledRows(table, table[roles.label], True, 0), roles, X) | {
        "y": table[names],
        "prediction": table[roles.predictions],
        "pos_label": positive_class(options.labels.positive, [0, 1]),
        "task": "classification" if options.labels.task == "auto" else options.labels.task,
    }


def _open_scored(files: Files, roles: Roles) -> Dataset:
    _check_has_nuisance(roles)
    use_images = UseImages.ALWAYS if needs_images(roles.source) else UseImages.IF_NEEDED
    if isinstance(roles.source, Concepts):
        use_images = UseImages.IF_FOUND
    return open_files(files, roles, use_images=use_images)


def _other_columns(files: Files, data: Dataset, rows: pd.DataFrame) -> pd.DataFrame | np.ndarray | None:
    """The features of these rows: their images, or the columns that have no role."""
    table, roles = data.table, data.roles
    if roles.image:
        size = data.images.size_for_concepts() if data.images and isinstance(roles.source, Concepts) else None
        return read_images(rows[roles.image].tolist(), size=size)[0]
    # A model's other outputs reveal the nuisance as its prediction does, but they are not features.
    taken = [*roles.named, data.format and data.format.file_column]
    others = [name for name in table.columns if name not in taken and not is_output(name)]
    ids = id_columns(table, others, files, roles)
    features = [name for name in others if name not in ids]
    return rows[features] if features else None


def model_arguments(files: Files, model: Any, options: AuditOptions) -> dict[str, Any]:
    """The arguments for a saved model. The label, nuisance, group and weight default to those of its training."""
    classes, labels, roles = classes_of(model), options.labels, options.roles
    task = "classification" if classes else "regression"
    if labels.task not in ("auto", task):
        raise UnspurError(f"--task is {labels.task}, but the model is for {task}. Leave it out.")
    roles, labels = with_trained_time(roles, labels, model)
    pos_label = None if roles.time else positive_class(labels.positive, classes)
    if not roles.nuisance and roles.source is None:
        roles = _with_trained_nuisance(roles, model)
    _check_has_nuisance(roles)

    own_groups = [] if roles.group else _names(model.training_files_.get("group", model.groups))
    # With --no-merge-labels, read the label as text. The reader would otherwise respell it as in training.
    is_as_written = labels.merge is False and classes and isinstance(classes[0], str)
    label_type = "text" if is_as_written else LABEL_TYPE
    own_weight = [] if roles.weight else _names(model.training_files_.get("weight"))
    data = open_files(files, roles, model, optional=own_groups + own_weight, label_type=label_type)
    roles = data.roles
    if own_weight and own_weight[0] in data.table:
        roles = replace(roles, weight=own_weight[0])
    elif own_weight:
        warn(
            f"Training weighted rows by {own_weight[0]!r}, which is no column here, so these rows count equally."
        )
    if len(own_groups) == 1 and own_groups[0] in data.table:
        roles = replace(roles, group=own_groups[0])
    elif own_groups:
        warn(
            f"Training grouped rows by {listing(map(repr, own_groups))}, which is no single column here. "
            "Intervals are too narrow if rows go together: name their column with --group."
        )

    outcome = read_outcome(data.table, roles, labels)
    rows = labelled_rows(outcome.table, roles.label, task, merge_labels=False)
    if classes:
        rows = replace(rows, y=as_model_classes(rows.y, classes, labels.merge))
    arguments = _other_arguments(rows, roles, _features(model, rows.X, roles), model.nuisance_kinds_)
    return arguments | {"prediction": model, "pos_label": pos_label} | outcome.arguments


def _check_has_nuisance(roles: Roles) -> None:
    if not roles.nuisance and not roles.is_nuisance_optional and roles.source is None:
        raise UnspurError(
            "An audit needs the possible shortcut. Name its column with --nuisance, make it from images "
            "or text with --nuisance-from, or have it inferred with --nuisance-from infer."
        )


def _with_trained_nuisance(roles: Roles, model: Any) -> Roles:
    source = model.nuisance_source_ if isinstance(model.nuisance, Inferred) else model.nuisance
    names = _names(model.training_files_.get("nuisance", model.nuisance))
    return replace(roles, nuisance=names, source=source if isinstance(source, Source) else None)


def _names(specification: object) -> list[str]:
    """The column names in a parameter. After a fit in Python it may hold positions or values instead."""
    given = specification if isinstance(specification, list | tuple) else [specification]
    return [name for name in given if isinstance(name, str)]


def _features(model: Any, table: pd.DataFrame, roles: Roles) -> pd.DataFrame | np.ndarray:
    """The model's input: the images, or the columns that it was trained on."""
    if roles.image:
        return read_images(table[roles.image].tolist(), like=model.training_files_["image_format"])[0]
    schema = model.result_.schema
    if schema.by_name is None:
        rest = table.drop(columns=roles.drop)
        return rest if rest.shape[1] == schema.count else rest.drop(columns=roles.set_aside)
    if needed := [repr(name) for name in roles.drop if name in schema.by_name]:
        raise UnspurError(f"--drop names {listing(needed)}, which the model needs. Leave it out.")
    return schema.align(table)


def _other_arguments(
    rows: LabelledRows,
    roles: Roles,
    X: pd.DataFrame | np.ndarray | None,
    trained: dict[str, str] | None = None,
) -> dict[str, Any]:
    """The arguments other than the predictions. `trained` has the kind of each nuisance in training."""
    kinds = {name: kind == "category" for name, kind in (trained or {}).items() if name in roles.nuisance}
    kinds |= roles.nuisance_kinds(rows.X.columns)
    warn_of_sentinels(X, rows.y, rows.X[roles.nuisance])
    if roles.source is not None:
        if X is None:
            raise UnspurError(
                "No column is left to make the nuisance from. Add the features, or use --nuisance."
            )
        check_source(roles.source, X.ndim == 4, rows.has_classes)
    return {
        "y": rows.y,
        "task": rows.task,
        "X": X,
        "nuisance": rows.X[roles.nuisance] if roles.source is None else roles.source,
        "groups": rows.X[roles.group] if roles.group else None,
        "sample_weight": roles.weights(rows.X),
        "categorical_nuisance": kinds or "auto",
    }
