"""`monitor`: test new rows for a shift, and estimate a model's score on them."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from .._data.ids import without_identifying_keys
from .._data.label import Label, read_sample_weight, with_positive
from .._data.schema import columns_for, columns_or_values
from .._data.table import as_table, take_rows, warn_of_other_order, without_torch
from .._errors import UnspurError, warn
from .._estimators.base import BaseNuRD, backend_of, features_for, metric_name_for
from .._process_state import keeps_warning_filters
from .._questions.audit.rows import predicted_codes, predictions_of, with_positive_of
from .._render.report import Monitoring
from .._shift.catalogue import choose_metric
from .._shift.metric import Metric
from .._types import ArrayLike, ClassLabel, ColumnNames, Features, TableLike
from ..metrics._predictions import class_codes
from .batch import UNKNOWN, Batch, check_size, combined
from .labels import find_placeholders, has_times, later_outcomes, read_later_labels
from .monitor import is_empty, rows_by_code
from .periods import batch_codes, check_batch_count, named_batches
from .reference import ReferenceRows, from_held_out, from_reference, names_columns
from .score import ScoreEstimator
from .sites import SiteReader
from .summary import summarise

_ROWS_TO_RECOGNISE = 5000  # This many of the first rows are looked for among the training rows.


@keeps_warning_filters
def monitor(
    model: BaseEstimator,
    X_new: Features,
    reference: ReferenceRows | None = None,
    *,
    y: ArrayLike | None = None,
    nuisance: TableLike | ColumnNames | None = None,
    sample_weight: ArrayLike | None = None,
    by: ColumnNames | ArrayLike | None = None,
    metric: str = "auto",
    pos_label: ClassLabel | None = None,
) -> Monitoring:
    """Has it shifted? Estimate a model's score on new rows, which need neither a label nor a nuisance.

    Parameters
    ----------
    model : a fitted model
        A NuRD model, or with a `reference` any scikit-learn classifier or regressor.
    X_new
        The new rows, as `predict` takes them. At least 20, and better a few hundred. If they have the columns
        of the model's nuisance, those are used, and make the estimate more precise.
    reference : (X, y, nuisance), optional
        Labelled rows like the training ones, which the model never saw. The nuisance may be column names. A NuRD
        model needs none, unless it was saved by version 0.1.0.
    y : array-like of shape (n_rows,), optional
        The labels that are known, with None or NaN for the others. They correct the estimate, and should be a random
        sample. By default, the column of `X_new` that has the name of the model's label, if there is one. For a model
        with a `horizon`, (event, time) as in its `fit`.
    nuisance : column names, or values for each row, optional
        The new rows' nuisance. By default, the columns of `X_new` that held it in training, if they are there. With
        labels too, ``to_dict()["change"]`` splits the change in the score among the classes' proportions, the
        association and the cells themselves.
    sample_weight : array-like of shape (n_rows,), optional
        The new rows' weights, as from a survey. Intervals use Kish's effective sample size, so the scale of the
        weights does not matter. Rows with a weight of zero are left out.
    by : column name, or a value for each row, optional
        Also report on each batch separately. Dates are gathered into days, weeks, months or longer.
    metric, pos_label
        As in `unspur.metrics.worst_case_score`. By default, the model's own. Accuracy and balanced accuracy are of
        the classes that `predict` gives, and R² is against the variance of the training or reference labels.

    Returns
    -------
    Monitoring
        With `verdict`, `estimate` and `interval`.

    Examples
    --------
    >>> from unspur import NuRDClassifier
    >>> from unspur.datasets import make_gaussian_classes
    >>> X, y, z = make_gaussian_classes(random_state=0)
    >>> model = NuRDClassifier("linear", random_state=0).fit(X, y, nuisance=z)
    >>> monitor(model, make_gaussian_classes(a=-0.9, random_state=1).X).verdict
    'the association has shifted'
    """
    if is_empty(X_new) and (names_columns(by) or names_columns(nuisance)):
        check_size(0)
    if names_columns(nuisance):
        nuisance = columns_or_values(as_table(X_new), nuisance, None, "nuisance")
    if names_columns(by):
        name = by[0] if isinstance(by, list) and len(by) == 1 else by
        by = columns_or_values(as_table(X_new), name, None, "by")
    else:
        name = getattr(by, "name", None) or "batch"
    warn_of_other_order(X=X_new, y=y, nuisance=nuisance, sample_weight=sample_weight, by=by)
    by_name = None if by is None else str(name)
    options = MonitorOptions(by_name, metric, pos_label, is_label_named=y is not None)
    return monitor_blocks(model, [Block(X_new, y, by, X_new, nuisance, sample_weight)], reference, options)


class Block(NamedTuple):
    """Some of the new rows. What was not given is None."""

    X: Features
    y: Any
    by: Any
    table: Any  # all their columns
    nuisance: Any
    sample_weight: Any


@dataclass(frozen=True)
class MonitorOptions:
    by: str | None
    metric: str
    pos_label: ClassLabel | None
    is_label_named: bool  # If not, labels that are found in the batch but cannot be read are ignored.


def monitor_blocks(
    model: BaseEstimator,
    blocks: Iterable[Block],
    reference: ReferenceRows | None,
    options: MonitorOptions,
) -> Monitoring:
    if not hasattr(model, "predict"):
        raise UnspurError(
            f"monitor needs a fitted model, but got a {type(model).__name__}. Give the model first."
        )
    monitor, notes = (from_held_out(model), []) if reference is None else from_reference(model, reference)
    label = with_positive(with_positive_of(model, monitor.fit.held_out.label), options.pos_label)
    metric, by = choose_metric(metric_name_for(model, options.metric), label), options.by
    is_ours = isinstance(model, BaseNuRD)
    other_model = None if is_ours or reference is None else _predictions(model, reference[0], label, metric)

    estimator, batches, by_columns = None, dict[Hashable, Batch](), list[int]()
    is_weighted = False
    sites = SiteReader(monitor.model, monitor.mixture)
    for X, y, by_values, table, nuisance, sample_weight in blocks:
        if is_empty(X):
            continue
        features = features_for(monitor.model, X if is_ours else columns_for(model, X))
        if estimator is None:
            estimator = ScoreEstimator.of(monitor, metric, label, features, other_model)
            notes += _training_row_notes(model, features) if is_ours else []
        codes, keys = np.zeros(features.shape[0], int), list[Hashable]([None])
        if by is not None:
            codes, keys = batch_codes(by_values, len(codes))
            check_batch_count(by, {*batches, *keys})
            by_columns = monitor.columns_of(str(by_values.name) if isinstance(by_values, pd.Series) else by)
        bins, weights = sites.bins(table, nuisance), _weights(sample_weight, len(codes))
        is_weighted = sample_weight is not None
        if bins is not None and len(bins) != len(codes):
            raise UnspurError(
                f"The nuisance has {len(bins):,} rows, but X has {len(codes):,}. Give a value for each row."
            )
        label_weights = weights
        if has_times(model, y):
            y, label_weights = later_outcomes(
                model, y, features, sites.values(table, nuisance), codes, weights
            )
        rows, labels = _labels(monitor.model, X, y, len(codes), options.is_label_named)
        predictions = _predictions(model, X, label, metric)[rows] if len(rows) else np.zeros(0)
        own_bins, counted = (
            np.full(len(rows), UNKNOWN) if bins is None else bins[rows],
            np.flatnonzero(weights[rows]),
        )
        labelled = {
            code: ((labels[at], predictions[at], own_bins[at], label_weights[rows[at]]),)
            for code, among in rows_by_code(codes[rows[counted]]).items()
            for at in [counted[among]]
        }
        if not weights.all():
            if not len(kept := np.flatnonzero(weights)):
                continue
            features, codes, weights = take_rows(features, kept), codes[kept], weights[kept]
            bins = None if bins is None else bins[kept]
        found = (
            [(0, monitor.batch(features, bins, weights))]
            if by is None
            else monitor.batches(features, bins, weights, codes)
        )
        for code, batch in found:
            batch, key = replace(batch, labelled=labelled.pop(code, ())), keys[code]
            batches[key] = batches[key] + batch if key in batches else batch

    if estimator is not None and not batches:
        raise UnspurError("Every sample weight is zero, so no row counts. Give some a positive weight.")
    whole = combined(batches.values())
    assert estimator is not None
    # A cluster holds out a sample, whose weights may only undo its unequal sampling.
    held_out = monitor.fit.held_out
    if (
        held_out.of_rows is None
        and np.ptp(held_out.sample_weight)
        and not (is_weighted or held_out.label.notes)
    ):
        notes.append(
            "The training rows had weights and these rows have none, which alone can look like a shift. If they were "
            "sampled in the same way, give their weights with sample_weight= or --weight."
        )
    placeholders = find_placeholders(whole.labels, label)
    named = {} if by is None else without_identifying_keys(by, named_batches(batches))
    summary = summarise(
        monitor,
        estimator,
        sites,
        whole.without_labels(placeholders),
        {name: batch.without_labels(placeholders) for name, batch in named.items()},
        by=by,
        by_columns=by_columns,
        can_adapt=is_ours and model.result_.fit.ranges is not None,
        notes=[*notes, *placeholders.values()],
    )
    return Monitoring(summary, (metric.floor, metric.ceiling))


def _training_row_notes(model: BaseNuRD, features: Any) -> list[str]:
    first = take_rows(features, np.arange(min(features.shape[0], _ROWS_TO_RECOGNISE)))
    if not model.result_.fit.provenance.share_seen(backend_of(model).reader.hashes(first)):
        return []
    return [
        "Many of these rows were in the model's training data. It is surer of those than of new rows, so they can "
        "look unfamiliar, and their estimate can be too high. Monitor rows that it never saw."
    ]


def _weights(given: Any, n_rows: int) -> np.ndarray:
    """One block of a file may have no weight, though the whole has."""
    is_weightless = np.shape(given) == (n_rows,) and not np.any(np.asarray(without_torch(given), dtype=float))
    return np.zeros(n_rows) if is_weightless else read_sample_weight(given, n_rows)


def _labels(
    model: BaseNuRD, X: Features, y: Any, n_rows: int, is_named: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have a label, and those labels. By default they are the column with the training label's name."""
    trained, schema = model.result_.label, model.result_.fit.columns
    # The column of a censored event does not say whether it came by the horizon.
    name = (
        trained.name
        if "time" in model.training_files_
        else model.training_files_.get("label") or trained.name
    )
    if y is None and isinstance(X, pd.DataFrame) and schema and schema.by_name and name not in schema.by_name:
        y = X.get(name)
    if y is not None:
        try:
            return read_later_labels(y, n_rows, trained)
        except UnspurError as error:
            if is_named:
                raise
            warn(f"The labels in {name!r} were not used. {error}")
    return np.zeros(0, int), np.zeros(0)


def _predictions(model: BaseEstimator, X: Features, label: Label, metric: Metric) -> np.ndarray:
    """Probabilities in the label's order of classes, or the output of `predict` if the metric needs that."""
    if metric.is_share:
        return predicted_codes(model, X, label)
    values, _, classes = predictions_of(model, X, metric.name)
    if classes is None:
        return np.ravel(values).astype(float)
    if np.ndim(values) == 1:
        return class_codes(np.asarray(values), label)
    return np.asarray(values)[:, np.argsort(class_codes(np.asarray(classes), label))]
