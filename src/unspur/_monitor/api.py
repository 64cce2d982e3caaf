"""Has it shifted? A model's score on new rows, from their features alone."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator

from .._data.ids import without_identifying_keys
from .._data.kinds import as_times
from .._data.label import Label, with_positive
from .._data.schema import side_values
from .._data.table import as_table, warn_of_other_order
from .._errors import UnspurError, warn
from .._estimators.base import BaseNuRD, backend_of, features_for, fit_quietly
from .._estimators.nurd import NuRDClassifier, NuRDRegressor
from .._nuisance.association import find_association
from .._nuisance.encoding import as_frame, read_nuisance
from .._nuisance.sources import Source
from .._nurd.rows import Arguments
from .._process_state import keeps_warning_filters
from .._questions.audit.api import columns_for, predictions_of, with_positive_of
from .._questions.gate import figure_beside
from .._render.report import Monitoring
from .._shift.catalogue import choose_metric
from .._shift.metric import Metric
from ..metrics._predictions import class_codes
from .adapt import batch_for, is_empty, label_like, later_labels, monitor_for, placeholder_note
from .batch import FEWEST_ROWS, Tally, check_size
from .estimates import summarise_monitor
from .monitor import Monitor, with_reference_rows

_FEWEST_REFERENCE_ROWS = 100
_MOST_BATCHES, _MOST_DAYS = 500, 20_000
_CALENDAR, _MOST_PERIODS, _ROWS_A_PERIOD = ("D", "W", "M", "Q", "Y"), 36, 100
_BY_A_FEATURE = (
    "{0} is also a feature, so it is judged only over all the rows. The more the model rests on it, the rougher "
    "each batch's figures are, and the likelier it looks unfamiliar."
)


@keeps_warning_filters
def monitor(
    model: Any,
    X_new: Any,
    reference: Any = None,
    *,
    y: Any = None,
    by: Any = None,
    metric: str = "auto",
    pos_label: Any = None,
) -> Monitoring:
    """Has it shifted? Estimate a model's score on new rows, which need neither a label nor a nuisance.

    Parameters
    ----------
    model : a fitted model
        One of ours, or with a `reference` any scikit-learn classifier or regressor.
    X_new
        The new rows, as `predict` takes them. At least 20, and better a few hundred.
    reference : (X, y, nuisance), optional
        Labelled rows like the training ones, which the model never saw. The nuisance may be columns' names. Ours
        need none, unless they were saved by version 0.1.0.
    y : array-like of shape (n_rows,), optional
        The labels that are known, with None or NaN for the others. They correct the estimate, and should be a random
        sample. By default, the column of `X_new` that has the name of the model's label, if there is one.
    by : column name, or a value for each row, optional
        Also judge each batch alone. Dates are gathered into days, weeks, months or longer.
    metric, pos_label
        As in `unspur.metrics.worst_case_score`. By default, the model's own. Accuracy and balanced accuracy are of
        the classes that `predict` gives, and R² is against the variance of the training or reference labels.

    Returns
    -------
    Monitoring
        With `verdict`, `estimate` and `interval`.

    Examples
    --------
    >>> from unspur.datasets import make_gaussian_classes
    >>> X, y, z = make_gaussian_classes(random_state=0)
    >>> model = NuRDClassifier("linear", random_state=0).fit(X, y, nuisance=z)
    >>> monitor(model, make_gaussian_classes(a=-0.9, random_state=1).X).verdict
    'the association has shifted'
    """
    by = by[0] if _is_names(by) and isinstance(by, list) and len(by) == 1 else by
    name = by if _is_names(by) else getattr(by, "name", None) or "batch"
    if _is_names(by):
        if is_empty(X_new):
            check_size(0)
        by = side_values(as_table(X_new), by, None, "by")
        warn_of_other_order(X=X_new, y=y)
    else:
        warn_of_other_order(X=X_new, y=y, by=by)
    by_name = None if by is None else str(name)
    options = MonitorOptions(by_name, metric, pos_label, is_label_named=y is not None)
    return monitor_parts(model, [(X_new, y, by)], reference, options)


@dataclass(frozen=True)
class MonitorOptions:
    by: str | None
    metric: str
    pos_label: Any
    is_label_named: bool  # If not, labels that are found in the batch but cannot be read are ignored.


def monitor_parts(
    model: Any, parts: Iterable[tuple[Any, Any, Any]], reference: Any, options: MonitorOptions
) -> Monitoring:
    """Each part has some of the rows, their labels if any, and their values of `by`."""
    reader, model_monitor, notes = _reader_and_monitor(model, reference)
    label, by, backend = model_monitor.result.label, options.by, backend_of(reader)
    label = with_positive(with_positive_of(model, label), options.pos_label)
    metric = choose_metric(
        model.metric if options.metric == "auto" and model is reader else options.metric, label
    )
    own = None if model is reader else _predictions(model, reference[0], label, metric)
    scores, tallies, picked_by = None, dict[Any, Tally](), list[int]()
    for X, y, values in parts:
        if (features := batch_for(reader, X if model is reader else columns_for(model, X))) is None:
            continue
        scores = scores or model_monitor.cell_scores(metric, label, own, features, backend)
        codes, keys = np.zeros(features.shape[0], int), [None]
        if by is None:
            found: Iterator[tuple[int, Tally]] = iter([(0, model_monitor.tally(features, backend))])
        else:
            codes, keys = _batches(values, features.shape[0])
            _check_count(by, {*tallies, *keys})
            picked_by = model_monitor.columns_of(str(values.name) if isinstance(values, pd.Series) else by)
            found = model_monitor.tallies(features, codes, backend)
        rows, labels = _labels(reader, X, y, len(codes), options.is_label_named)
        blocks = {}
        if len(rows):
            predicted = _predictions(model, X, label, metric)[rows]
            groups = pd.Series(rows).groupby(codes[rows]).indices
            blocks = {code: ((labels[at], predicted[at]),) for code, at in groups.items()}
        for code, tally in found:
            tally, key = replace(tally, labelled=blocks.pop(code, ())), keys[code]
            tallies[key] = tallies[key] + tally if key in tallies else tally
    check_size(sum(each.rows for each in tallies.values()))
    assert scores is not None
    if unused := placeholder_note(reduce(add, tallies.values()), label):
        warn(unused)
        tallies = {key: replace(tally, labelled=()) for key, tally in tallies.items()}
    batches = {} if by is None else without_identifying_keys(by, _in_order(tallies))
    return Monitoring(
        summarise_monitor(
            model_monitor.examine(reduce(add, tallies.values())),
            {
                name: model_monitor.examine(each, picked_by) if each.rows >= FEWEST_ROWS else each.rows
                for name, each in batches.items()
            },
            scores,
            model_monitor.departed,
            nuisance=model_monitor.result.fit.held_out.nuisance_name,
            by=by,
            can_adapt=model is reader and (reference is None or _has_cells(model)),
            notes=notes + [_BY_A_FEATURE.format(by)] * bool(picked_by) + [unused] * bool(unused),
        ),
        (metric.floor, metric.ceiling),
    )


def _labels(reader: BaseNuRD, X: Any, y: Any, n_rows: int, is_named: bool) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have a label, and those labels."""
    name = reader.training_files_.get("label") or reader.result_.label.name
    schema = reader.result_.fit.columns
    if y is None and isinstance(X, pd.DataFrame) and schema and name not in (schema.by_name or [name]):
        y = X.get(name)
    try:
        if y is not None:
            return later_labels(reader, y, n_rows)
    except UnspurError as error:
        if is_named:
            raise
        warn(f"The labels in {name!r} were not used. {error}")
    return np.zeros(0, int), np.zeros(0)


def _predictions(model: Any, X: Any, label: Label, metric: Metric) -> np.ndarray:
    """Probabilities in the label's order of classes, or the output of `predict` if the metric needs that."""
    if metric.is_share:
        return class_codes(
            np.ravel(model.predict(X if isinstance(model, BaseNuRD) else columns_for(model, X))), label
        )
    values, _, classes = predictions_of(model, X, metric.name)
    if classes is None:
        return np.ravel(values).astype(float)
    if np.ndim(values) == 1:
        return class_codes(np.asarray(values), label)
    return np.asarray(values)[:, np.argsort(class_codes(np.asarray(classes), label))]


def judge_estimates(summary: dict[str, Any], threshold: float) -> tuple[bool, str]:
    """Whether all the rows, and each batch that has enough, meet the threshold, and a line that says how."""
    judged = [summary, *(each for each in summary["batches"] if each["verdict"])]
    unfamiliar = [each for each in judged if each["verdict"] == "unfamiliar rows"]
    worst = unfamiliar[-1] if unfamiliar else min(judged, key=lambda each: each["estimate"]["value"])
    where = f" in {summary['by']}={worst['name']}" if "name" in worst else ""
    if unfamiliar:
        return False, f"Failed: the rows{where} are unfamiliar, so their features cannot tell their score."
    score, words = worst["estimate"]["value"], summary["metric"]["words"]
    if summary["predicts_one_class"]:
        return False, (
            f"Failed: the model predicts only one class, so its {words} of {score:.3f} shows no skill. Fit it with "
            "--class-prior balanced, or judge its ranking with --metric roc_auc."
        )
    is_met, labelled = score >= threshold, worst["labelled"]
    return is_met, (
        f"{'Passed' if is_met else 'Failed'}: the {'lowest ' * (len(judged) > 1)}estimate of the {words} is "
        f"{figure_beside(score, threshold)}{where}, {'not under' if is_met else 'under'} {threshold:g}."
        + (f" It uses the {labelled['rows']:,} labels in {summary['label']!r}." if labelled else "")
    )


def _is_names(given: Any) -> bool:
    """Whether this names one column or a few, rather than giving a value for each row."""
    is_few = isinstance(given, list) and 0 < len(given) < FEWEST_ROWS
    return isinstance(given, str | int) or (is_few and all(isinstance(name, str) for name in given))


def _has_cells(model: BaseNuRD) -> bool:
    return model.result_.fit.ranges is not None


def _batches(values: Any, n_rows: int) -> tuple[np.ndarray, list[Any]]:
    """Each row's batch code, and each code's key: the day of a date, or None for a missing value."""
    frame = as_frame(values)
    if frame.shape != (n_rows, 1):
        raise UnspurError(
            f"by has shape {frame.shape}. Name one column, or give a value for each of the {n_rows:,} rows."
        )
    column = frame.iloc[:, 0].infer_objects()
    times = as_times(column, with_periods=True)
    codes, keys = pd.factorize(column if times is None else times.to_period("D"), use_na_sentinel=False)
    return codes, [None if pd.isna(key) else key for key in keys]


def _check_count(by: str, keys: set[Any]) -> None:
    if sum(not isinstance(key, pd.Period) for key in keys) > _MOST_BATCHES or len(keys) > _MOST_DAYS:
        raise UnspurError(
            f"{by} has over {_MOST_BATCHES} values. Name a column of dates, or of fewer batches."
        )


def _in_order(tallies: dict[Any, Tally]) -> dict[str, Tally]:
    """Dates and numbers are sorted. Words stay as they came, since "March" comes before "April"."""
    keys = [key for key in tallies if key is not None]
    if not any(isinstance(key, str) for key in keys):
        with suppress(TypeError):  # Keys of mixed kinds have no order.
            keys = sorted(keys)
    names = [f"{key:g}" if isinstance(key, float) and abs(key) < 1e5 else str(key) for key in keys]
    if keys and all(isinstance(key, pd.Period) for key in keys):
        most = min(_MOST_PERIODS, max(sum(each.rows for each in tallies.values()) // _ROWS_A_PERIOD, 2))
        counts = {unit: pd.PeriodIndex(keys).asfreq(unit).nunique() for unit in _CALENDAR}
        fitting = max((count for count in counts.values() if count <= most), default=counts["Y"])
        unit = next(unit for unit, count in counts.items() if count == fitting)
        # Years and months come as their first days.
        for whole in ("M", "Y"):
            if counts[whole] == fitting and all(
                key.asfreq(whole).asfreq("D", "start") == key for key in keys
            ):
                unit = whole
        names = [str(period).partition("/")[0] for period in pd.PeriodIndex(keys).asfreq(unit)]
    batches: dict[str, Tally] = {}
    for key, name in [*zip(keys, names, strict=True), *[(None, "(missing)")] * (None in tallies)]:
        batches[name] = batches[name] + tallies[key] if name in batches else tallies[key]
    return batches


def _reader_and_monitor(model: Any, reference: Any) -> tuple[BaseNuRD, Monitor, list[str]]:
    """The estimator that reads new rows for this model, the monitor of those rows, and notes for the report."""
    if not hasattr(model, "predict"):
        raise UnspurError(
            f"monitor needs a fitted model, but got a {type(model).__name__}. Give the model first."
        )
    if reference is None:
        if not isinstance(model, BaseNuRD):
            raise UnspurError(
                f"A {type(model).__name__} does not know its own cells. Give labelled rows that it never saw, as "
                "reference=(X, y, nuisance)."
            )
        return model, monitor_for(model), []
    if not isinstance(reference, tuple | list) or len(reference) != 3:
        raise UnspurError("reference must be (X, y, nuisance): labelled rows that the model never saw.")
    X, y, nuisance = reference
    if y is None or isinstance(y, str):
        raise UnspurError(f"The reference's y is {y!r}. Give the labels themselves, one for each row.")
    warn_of_other_order(X=X, y=y, nuisance=nuisance)
    if len(y) < _FEWEST_REFERENCE_ROWS:
        raise UnspurError(
            f"The reference has {len(y)} rows. Give {_FEWEST_REFERENCE_ROWS} or more, and better 1,000."
        )
    if _is_names(nuisance):
        nuisance = side_values(as_table(X), nuisance, None, "nuisance")
    prepare = _for_nurd_model if isinstance(model, BaseNuRD) else _for_other_model
    return prepare(model, X, y, nuisance)


def _for_nurd_model(model: BaseNuRD, X: Any, y: Any, nuisance: Any) -> tuple[BaseNuRD, Monitor, list[str]]:
    """A NuRD model has its own scores of the nuisance, so nothing is trained."""
    result, backend, features = model.result_, backend_of(model), features_for(model, X)
    known, label = label_like(model, y, features.shape[0])
    if len(known) < features.shape[0] or len(np.unique(label.values)) < (label.n_classes or 2):
        raise UnspurError(
            "The reference needs a label in every row, and rows of every class. Give such rows."
        )
    if isinstance(nuisance, Source):
        nuisance = backend.reader.derive(
            model.nuisance_source_ if nuisance is model.nuisance else nuisance, features
        )
    encoded, rows = read_nuisance(nuisance, label), np.arange(len(label))
    for note in (notes := result.fit.provenance.warnings(backend.reader.hashes(features), encoded)):
        warn(note)
    association = find_association(label, encoded, rows, np.ones(len(label)), 0)
    result = with_reference_rows(result, features, label, encoded, association, backend)
    return model, Monitor(result, has_reference=True), notes


def _for_other_model(model: Any, X: Any, y: Any, nuisance: Any) -> tuple[BaseNuRD, Monitor, list[str]]:
    """Cross-fit a score of the nuisance beside the model's own. A linear one extrapolates best to small cells."""
    is_source, kind = isinstance(nuisance, Source), NuRDClassifier if is_classifier(model) else NuRDRegressor
    reader = kind(
        FrozenEstimator(model), nuisance=nuisance if is_source else None, method="plain", cv=5, random_state=0
    )
    given = Arguments(columns_for(model, X), y, None if is_source else nuisance)
    reader = fit_quietly(reader, given, ["plain"])["plain"]
    return reader, Monitor(reader.result_, has_reference=True), []
