"""Make the `Monitor` of a model, from its own held-out rows or from labelled reference rows."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from .._data.schema import columns_for, columns_or_values
from .._data.table import as_table, warn_of_other_order
from .._data.task import task_name_of
from .._errors import UnspurError, warn
from .._estimators.base import BaseNuRD, backend_of, features_for, fit_quietly, with_result
from .._estimators.nurd import NURD_FOR_TASK
from .._nuisance.association import find_association
from .._nuisance.encoding import as_frame, read_nuisance
from .._nuisance.sources import Source
from .._nurd.provenance import Provenance
from .._nurd.result import HeldOut
from .._nurd.rows import Arguments
from .._types import ArrayLike, ColumnNames, Features, TableLike
from .batch import MIN_ROWS
from .labels import has_times, later_outcomes, read_later_labels
from .monitor import Monitor
from .stored.cells import mixture_bins, sole_number
from .stored.mixture import MixtureRows
from .stored.ranges import ranges_of

ReferenceRows = tuple[Features, ArrayLike, TableLike | ColumnNames | Source]

_MIN_REFERENCE_ROWS = 100


def from_held_out(model: BaseEstimator) -> Monitor:
    if not isinstance(model, BaseNuRD):
        raise UnspurError(
            f"A {type(model).__name__} does not know its own cells. Give labelled rows that it never saw, as "
            "reference=(X, y, nuisance)."
        )
    check_is_fitted(model)
    if model.result_.mixture_rows is None and model.result_.mixture is None:
        raise UnspurError(
            "This model was saved by a release that kept nothing of its cells. To monitor it, give labelled rows "
            "that it never saw as reference=(X, y, nuisance), or --reference. To adapt it, fit it again."
        )
    return Monitor(model)


def from_reference(model: BaseEstimator, reference: Any) -> tuple[Monitor, list[str]]:
    """Also gives notes for the report."""
    if not isinstance(reference, tuple | list) or len(reference) != 3:
        raise UnspurError("reference must be (X, y, nuisance): labelled rows that the model never saw.")
    X, y, nuisance = reference
    if y is None or isinstance(y, str):
        raise UnspurError(f"The reference's y is {y!r}. Give the labels themselves, one for each row.")
    warn_of_other_order(X=X, y=y, nuisance=nuisance)
    if len(y) < _MIN_REFERENCE_ROWS:
        raise UnspurError(
            f"The reference has {len(y)} rows. Give {_MIN_REFERENCE_ROWS} or more, and better 1,000."
        )
    if names_columns(nuisance):
        nuisance = columns_or_values(as_table(X), nuisance, None, "nuisance")
    if isinstance(model, BaseNuRD):
        model, notes = _with_reference_rows(model, X, y, nuisance)
    else:
        model, notes = _wrapped(model, X, y, nuisance), []
    return Monitor(model, has_reference=True), notes


def names_columns(given: object) -> bool:
    """Whether this names one column or a few, rather than giving a value for each row."""
    if isinstance(given, list):
        return 0 < len(given) < MIN_ROWS and all(isinstance(name, str) for name in given)
    return isinstance(given, str | int)


def _with_reference_rows(model: BaseNuRD, X: Any, y: Any, nuisance: Any) -> tuple[BaseNuRD, list[str]]:
    """A copy with these rows as its held-out ones. It already scores the nuisance, so nothing is trained."""
    result, backend, features = model.result_, backend_of(model), features_for(model, X)
    if has_times(model, y):
        sites = None if isinstance(nuisance, Source) else as_frame(nuisance)
        y = later_outcomes(model, y, features, sites, np.zeros(features.shape[0], int), None)[0]
    rows, labels = read_later_labels(y, features.shape[0], result.label)
    label, ones = result.label.of_other_rows(labels), np.ones(len(rows))
    if len(rows) < features.shape[0] or len(np.unique(labels)) < (label.n_classes or 2):
        raise UnspurError(
            "The reference needs a label in every row, and rows of every class. Give such rows."
        )
    if isinstance(nuisance, Source):
        source = model.nuisance_source_ if nuisance is model.nuisance else nuisance
        nuisance = backend.reader.derive(source, features)
    nuisance, hashes = read_nuisance(nuisance, label), backend.reader.hashes(features)
    for note in (notes := result.fit.provenance.warnings(hashes, nuisance)):
        warn(note)
    association = find_association(label, nuisance, rows, ones, 0)

    predictor, inputs = backend.placed(result.fit.predictor), result.inputs(features)
    parts = predictor.parts(inputs)
    final = predictor.head.scores(parts).clip(predictor.floor)
    bins = mixture_bins(label, nuisance, association)
    known = MixtureRows(
        parts, final, label, bins, ones, ones, numbers=sole_number(nuisance), unpooled=association.bins
    )
    held_out = HeldOut(label, final, association.bins, nuisance.name, rows, ones, {})
    ranges = ranges_of(inputs, rows, known, predictor.encoder, backend.reader.images)
    provenance = Provenance.of(hashes, nuisance)
    fit = replace(
        result.fit, held_out=held_out, ranges=ranges, nuisance_kinds=nuisance.kinds, provenance=provenance
    )
    return with_result(model, replace(result, fit=fit, mixture_rows=known, path={})), notes


def _wrapped(model: BaseEstimator, X: Any, y: Any, nuisance: Any) -> BaseNuRD:
    """A plain model of ours, which takes s from the other model and cross-fits a linear score t of the nuisance."""
    source = nuisance if isinstance(nuisance, Source) else None
    kind = NURD_FOR_TASK[task_name_of(model)]
    wrapper = kind(FrozenEstimator(model), nuisance=source, method="plain", cv=5, random_state=0)
    given = Arguments(columns_for(model, X), y, nuisance if source is None else None)
    return fit_quietly(wrapper, given, ["plain"])["plain"]
