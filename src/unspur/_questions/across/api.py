"""`across=`: fit each model without some sites, or on earlier periods, and score it on the rest."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from ..._data.label import Label, read_label, read_sample_weight
from ..._data.schema import column_names, columns_or_values, without_columns
from ..._data.table import as_columns, as_table, refuse_dask, take_rows
from ..._errors import UnspurError, UnspurWarning
from ..._estimators.base import BaseNuRD, backend_of, fit_quietly, settings_of
from ..._estimators.horizon import with_two_classes
from ..._learners.folds import encode_groups
from ..._nuisance.encoding import as_frame, as_rows
from ..._nuisance.sources import Source
from ..._nurd.rows import Arguments
from ..._progress import reporting_to, track
from ..._render.summary import Across
from ..._shift.bins import Bins
from ..._shift.catalogue import choose_metric
from ..._shift.metric import Metric, Prediction
from ..audit.validation import RowsAtSites
from .sites import Sites, summarise_across

_METHODS = ("plain", "reweighted", "NuRD")


def with_sites(model: BaseNuRD, given: Arguments, across: Any) -> tuple[Arguments, Sites | None]:
    """The arguments without a column that only `across` names. It is read first, so a mistake costs no fit.

    A censored label is settled here too, so that every later fit and score has the same outcomes and weights.
    """
    settings, reader = settings_of(model), backend_of(model).reader
    if across is None:
        return with_two_classes(given, settings, reader), None
    refuse_dask(given.X, "With across=, X")
    if isinstance(across, list | tuple) and len(across) == 1:
        (across,) = across
    if not isinstance(across, str | int):
        columns = as_columns(reader.read(given.X)).items()
        across = next((name for name, column in columns if _is_copy(column, across)), across)
    if isinstance(across, str | int):
        name, table = across, as_table(given.X)
        across = columns_or_values(table, name, None, "across")
        nuisance = [] if isinstance(model.nuisance, Source) else column_names(model.nuisance, "nuisance")
        if name not in (named := nuisance + column_names(model.groups, "groups")):
            if not isinstance(name, str):
                raise UnspurError(
                    f"across names column {name} by position. Give its values, and X without it."
                )
            # Once the column is gone, a later position would mean its neighbour.
            if positions := [each for each in named if not isinstance(each, str)]:
                raise UnspurError(
                    f"across goes by name, but the nuisance or the groups by position ({positions[0]}). "
                    "Give them all by name."
                )
            given = replace(given, X=without_columns(table, [name]))
    values = as_frame(across)
    given = with_two_classes(given, settings, reader, values)
    label = read_label(given.y, settings.task)
    if values.shape != (len(label), 1):
        raise UnspurError(
            f"across has shape {values.shape}. Name one column, or give a site or a date for each of the "
            f"{len(label):,} rows."
        )
    column = values.iloc[:, 0].infer_objects()
    column = column.rename("across") if column.name == "nuisance" else column
    # A row without weight is left out of every score, as a row without a site is.
    weights = read_sample_weight(given.sample_weight, len(label))
    return given, Sites.read(column if weights.all() else column.where(weights > 0), label)


def _is_copy(column: pd.Series, values: Any) -> bool:
    """`across=X["site"]` means the same as `across="site"`, so that column is no feature either."""
    if not isinstance(column.name, str) or (given := as_frame(values)).shape != (len(column), 1):
        return False
    return pd.Index(column, dtype=object).equals(pd.Index(given.iloc[:, 0], dtype=object))


def score_across(
    model: BaseNuRD, given: Arguments, sites: Sites, metric_name: str, over_price: Sequence[str]
) -> tuple[Across, RowsAtSites]:
    """The scores, and the recommended model's predictions. Each fold fits everything anew, the strength too."""
    settings = settings_of(model)
    label, X = read_label(given.y, settings.task, settings.pos_label), backend_of(model).reader.read(given.X)
    metric = choose_metric(metric_name, label)
    groups = encode_groups(columns_or_values(X, model.groups, given.groups, "groups"), len(label))
    folds, predictions = sites.folds(groups), dict[str, np.ndarray]()
    outputs = dict[str, np.ndarray]()
    weights = read_sample_weight(given.sample_weight, len(label))
    columns = {
        role: as_rows(own) for role in ("nuisance", "groups") if (own := getattr(given, role)) is not None
    }
    for train, held_out in track(folds, f"Holding out {sites.unit}s", len(folds)):
        part = Arguments(take_rows(X, train), label.take(train).compact(), sample_weight=weights[train])
        part = replace(part, **{role: take_rows(own, train) for role, own in columns.items()})
        try:
            # The fit on all rows has given the warnings already, and a held-out site's new levels are expected.
            with (
                warnings.catch_warnings(action="ignore", category=UnspurWarning),
                reporting_to(lambda *_: None),
            ):
                for name, fitted in fit_quietly(_for_part_of_the_rows(model), part, _METHODS).items():
                    own = _predictions(fitted, take_rows(X, held_out), label, metric)
                    for found, values in zip((outputs, predictions), own, strict=True):
                        empty = np.zeros((len(label), *values.shape[1:]), values.dtype)
                        found.setdefault(name, empty)[held_out] = values
        except UnspurError as error:
            raise UnspurError(
                f"No model can be fitted without {sites.name}={sites.names[sites.codes[held_out[0]]]}"
                f"{' and the groups that have rows there' * bool(groups.max() + 1 < len(groups))}. {error}"
            ) from error
    across = summarise_across(sites, label, groups, weights, predictions, metric, len(folds), over_price)
    best = Prediction(across["recommended"], outputs[across["recommended"]])
    levels = Bins(sites.codes, tuple(sites.names), "levels")
    return across, RowsAtSites(label, best, levels, sites.name, weights, groups, sites.unit)


def _for_part_of_the_rows(model: BaseNuRD) -> BaseNuRD:
    """A clone without the settings that refer to the whole table: folds that list rows, and a checkpoint."""
    model = clone(model)
    if not (isinstance(model.cv, Integral) or hasattr(model.cv, "split")):
        model.set_params(cv=None)
    if getattr(model, "checkpoint", None) is not None:
        model.set_params(checkpoint=None)
    return model


def _predictions(model: Any, X: Any, label: Label, metric: Metric) -> tuple[np.ndarray, np.ndarray]:
    """Values or probabilities, and what the metric scores: for balanced accuracy classes, at the fold's own prior."""
    if not label.task.has_classes:
        return (values := model.predict(X)), values
    known = pd.Index(label.class_names).get_indexer(model.classes_)  # The training rows may lack a class.
    probabilities = np.zeros((X.shape[0], label.n_classes))
    probabilities[:, known] = model.predict_proba(X)
    if metric.divides_by_prior:
        return probabilities, known[(probabilities[:, known] / model.class_prior_).argmax(axis=1)]
    return probabilities, probabilities
