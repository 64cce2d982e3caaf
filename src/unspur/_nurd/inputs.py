"""Checking what `fit` was given, and sorting it into features, label, nuisance and groups."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from .._errors import UnspurError
from .._features import Columns, Table, take_rows
from .._features.pairing import warn_of_other_order
from .._learners.folds import encode_groups, join_duplicates
from .._learners.labels import Label, read_label, read_sample_weight
from .._nuisance.columns import column_names, side_values, without_columns
from .._nuisance.encoding import Nuisance, as_rows, read_nuisance
from .._nuisance.sources import Inferred, Source
from .._nuisance.sources.inferred import Reference
from .._seeds import draw_seed


class Inference(NamedTuple):
    reference: Reference
    sides: pd.Series  # out of fold


@dataclass(frozen=True)
class Inputs:
    features: Any  # a table, or images
    label: Label
    nuisance: Nuisance
    groups: np.ndarray  # with duplicate rows joined
    given_groups: np.ndarray | None
    sample_weight: np.ndarray
    n_duplicates: int
    row_hashes: np.ndarray
    given_nuisance: Any  # as the user or the source gave it
    inference: Inference | None


def read_inputs(
    model: Any, X: Any, y: Any, nuisance: Any, groups: Any, sample_weight: Any, refit: bool = True
) -> Inputs:
    """`model` holds the constructor's specifications; the other arguments hold values for each row.

    Unless `refit`, these are the rows that the model has just been fitted on, and an inferred nuisance is reused.
    """
    if refit:
        warn_of_other_order(X=X, y=y, nuisance=nuisance, groups=groups, sample_weight=sample_weight)
    table = model._as_input(X)
    label = read_label(y, model._task)
    if table.shape[0] != len(label):
        raise UnspurError(
            f"Found inconsistent numbers of samples: X has {table.shape[0]:,} rows and y has {len(label):,}. "
            "Give one label for each row."
        )
    source = model.nuisance if isinstance(model.nuisance, Source) else None
    if source is not None and nuisance is not None:
        raise UnspurError(
            "The nuisance is given twice: as a source in the constructor, and as values. Give one of them."
        )
    if not has_columns(table):
        _refuse_names(model)
    if source is None and (nuisance := side_values(table, model.nuisance, nuisance, "nuisance")) is None:
        raise UnspurError(
            "No nuisance was given, so there is no shortcut to remove. Name its column, as in "
            f"{type(model).__name__}(nuisance='site'), or pass values, as in fit(X, y, nuisance=site). "
            "Inside a search or a pipeline, values need sklearn.set_config(enable_metadata_routing=True). "
            "If nobody recorded it, see unspur.sources."
        )
    groups = side_values(table, model.groups, groups, "groups")
    features = without_columns(table, _set_aside(model))
    inference = None
    if isinstance(source, Inferred):
        inference = (
            _infer(model, source, features, label, groups, sample_weight)
            if refit
            else model._training.inference
        )
        nuisance = inference.sides
    elif source is not None:
        nuisance = model._derive(source, features, y)

    weights = read_sample_weight(sample_weight, len(label))
    encoded = read_nuisance(nuisance, label, model.categorical_nuisance, title=source and source._name)
    codes = encode_groups(groups, len(label))
    if not weights.all():
        if model.cv is not None and not np.isscalar(model.cv) and not hasattr(model.cv, "split"):
            # The user's folds name rows by position, so the rows must stay.
            weights = weights.clip(1e-12 * weights.max())
        else:
            rows = np.flatnonzero(weights)
            features, weights, codes = take_rows(features, rows), weights[rows], codes[rows]
            label, encoded = label.take(rows).compact(), encoded.take(rows)
            nuisance = take_rows(as_rows(nuisance), rows)
    hashes = model._hashes(features)
    joined, n_duplicates = join_duplicates(codes, hashes, label.values)
    return Inputs(
        features,
        label,
        encoded,
        joined,
        None if groups is None else codes,
        weights,
        n_duplicates,
        hashes,
        nuisance,
        inference,
    )


def _infer(
    model: Any, source: Inferred, features: Any, label: Label, groups: Any, sample_weight: Any
) -> Inference:
    if label.classes is None:
        raise UnspurError(
            "A shortcut can be inferred only for classes, and this label holds values. Name the nuisance, or derive "
            "it with another source."
        )
    source = clone(source)
    if source.random_state is None:
        source.random_state = draw_seed(model.random_state)
    sides = source._infer(features, label.classes[label.values], groups, sample_weight, model._vae_to_try())
    return Inference(source._fitted, sides)


def has_columns(features: Any) -> bool:
    """Not so for images, or for a Dataset."""
    return getattr(features, "ndim", 3) <= 2


def check_same_kind(trained_on: Columns | None, is_table: bool) -> None:
    if (trained_on is not None) != is_table:
        kind = "a table" if trained_on else "images or a Dataset"
        raise UnspurError(f"The model was trained on {kind}. Give it the same kind of input.")


def _refuse_names(model: Any) -> None:
    if named := _set_aside(model):
        raise UnspurError(
            f"The constructor names the column {named[0]!r}, but X has no columns. Pass values instead, as in "
            "fit(X, y, nuisance=site, groups=patient)."
        )


def _set_aside(model: Any) -> list[Any]:
    is_feature = model.keep_nuisance or isinstance(model.nuisance, Source)
    nuisance = [] if is_feature else column_names(model.nuisance, "nuisance")
    return nuisance + column_names(model.groups, "groups")


def without_named_positions(model: Any, table: Table, n_features: int) -> Table:
    """An array may come with or without the columns that were named by position. Frames go by name, later."""
    if isinstance(table, pd.DataFrame) or table.ndim == 1:
        return table
    named = _set_aside(model)
    by_position = all(not isinstance(name, str) for name in named)
    return (
        without_columns(table, named)
        if by_position and table.shape[1] == n_features + len(set(named))
        else table
    )
