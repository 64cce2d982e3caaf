"""Has it shifted? A model's score on new rows, from their features alone."""

import math
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator

from .._audit.across import times_in
from .._audit.monitor import summarise_monitor
from .._audit.report import Monitoring
from .._audit.scores import Prediction
from .._data.ids import without_identifying_keys
from .._data.schema import side_values
from .._data.table import as_table, warn_of_other_order
from .._errors import UnspurError, UnspurWarning, warn
from .._learners.linear import LinearModel
from .._mixture.batch import FEWEST_ROWS, Tally, check_size
from .._nuisance.association import find_association
from .._nuisance.encoding import as_frame, read_nuisance
from .._nuisance.sources import Source
from .._nurd import pipeline
from .._nurd.rows import Arguments
from .._nurd.watch import Watch, with_reference_rows
from .._process_state import keeps_warning_filters
from ..metrics._catalogue import choose_metric
from ..metrics._predictions import read_scored
from .adapt import batch_for, is_empty, label_like, watch_of
from .audit import columns_for, predictions_of
from .estimator import (
    BaseNuRD,
    backend_of,
    features_for,
    opened,
    result_of,
    set_result,
)
from .gate import figure_beside
from .nurd import NuRDClassifier, NuRDRegressor

_FEWEST_REFERENCE_ROWS = 100
_MOST_BATCHES, _MOST_DAYS = 500, 20_000
_CALENDAR, _MOST_PERIODS, _ROWS_A_PERIOD = ("D", "W", "M", "Q", "Y"), 36, 100
_BY_A_FEATURE = (
    "{0} is also a feature, so it is judged only over all the rows. The more the model rests on it, the rougher "
    "each batch's figures are, and the likelier it looks unfamiliar."
)


@keeps_warning_filters
def monitor(
    model: Any, X_new: Any, reference: Any = None, *, by: Any = None, metric: str = "auto"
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
        need none, unless they were saved by the first release.
    by : column name, or a value for each row, optional
        Also judge each batch alone. Dates are gathered into days, weeks, months or longer.
    metric : str
        As in `unspur.metrics.worst_case_score`. By default, the model's own.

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
    elif by is not None:
        warn_of_other_order(X=X_new, by=by)
    return monitor_parts(model, [(X_new, by)], reference, None if by is None else str(name), metric)


def monitor_parts(
    model: Any, parts: Iterable[tuple[Any, Any]], reference: Any, by: str | None, metric: str
) -> Monitoring:
    """Each part has some of the rows, and their values of `by`."""
    reader, watch, notes = _watch_for(model, reference)
    held_out = watch.result.fit.held_out
    chosen = choose_metric(model.metric if metric == "auto" and model is reader else metric, held_out.label)
    scores, backend, tallies = watch.cell_scores(chosen), backend_of(reader), dict[Any, Tally]()
    own: list[int] = []
    for X, values in parts:
        if (features := batch_for(reader, X if model is reader else columns_for(model, X))) is None:
            continue
        found: Iterable[tuple[Any, Tally]] = ()
        if by is None:
            found = [(None, watch.tally(features, backend))]
        else:
            codes, keys = _batches(values, features.shape[0])
            _check_count(by, {*tallies, *keys})
            own = watch.columns_of(str(values.name) if isinstance(values, pd.Series) else by)
            found = ((keys[code], tally) for code, tally in watch.tallies(features, codes, backend))
        for key, tally in found:
            tallies[key] = tallies[key] + tally if key in tallies else tally
    check_size(sum(each.rows for each in tallies.values()))
    first, *others = tallies.values()
    batches = {} if by is None else without_identifying_keys(by, _in_order(tallies))
    notes = notes + [_BY_A_FEATURE.format(by)] * bool(own)
    return Monitoring(
        summarise_monitor(
            watch.examine(sum(others, first)),
            {
                name: watch.examine(each, own) if each.rows >= FEWEST_ROWS else each.rows
                for name, each in batches.items()
            },
            scores,
            watch.departed,
            nuisance=held_out.nuisance_name,
            by=by,
            can_adapt=model is reader and (reference is None or _has_cells(model)),
            notes=notes,
        ),
        (chosen.floor, chosen.ceiling),
    )


def judge_estimates(summary: dict[str, Any], threshold: float) -> tuple[bool, str]:
    """Whether all the rows, and each batch that has enough, meet the threshold, and a line that says how."""
    judged = [summary, *(each for each in summary["batches"] if each["verdict"])]
    worst = min(judged, key=lambda each: -math.inf if each["estimate"] is None else each["estimate"]["value"])
    where = f" in {summary['by']}={worst['name']}" if "name" in worst else ""
    if worst["estimate"] is None:
        return False, f"Failed: the rows{where} are unfamiliar, so their score cannot be estimated."
    score = worst["estimate"]["value"]
    is_met = score >= threshold
    return is_met, (
        f"{'Passed' if is_met else 'Failed'}: the {'lowest ' * (len(judged) > 1)}estimate of the "
        f"{summary['metric']['words']} is {figure_beside(score, threshold)}{where}, "
        f"{'not under' if is_met else 'under'} {threshold:g}."
    )


def _is_names(given: Any) -> bool:
    """Of one column or a few, and not a value for each row."""
    is_few = isinstance(given, list) and 0 < len(given) < FEWEST_ROWS
    return isinstance(given, str | int) or (is_few and all(isinstance(name, str) for name in given))


def _has_cells(model: BaseNuRD) -> bool:
    return result_of(model).fit.ranges is not None


def _batches(values: Any, n_rows: int) -> tuple[np.ndarray, list[Any]]:
    """Codes, and their keys: days for dates, and None for a gap."""
    frame = as_frame(values)
    if frame.shape != (n_rows, 1):
        raise UnspurError(
            f"by has shape {frame.shape}. Name one column, or give a value for each of the {n_rows:,} rows."
        )
    column = frame.iloc[:, 0].infer_objects()
    times = times_in(column)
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


def _watch_for(model: Any, reference: Any) -> tuple[BaseNuRD, Watch, list[str]]:
    """With the estimator that reads new rows for it, and notes."""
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
        return model, watch_of(model), []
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
    return (
        _of_ours(model, X, y, nuisance) if isinstance(model, BaseNuRD) else _of_another(model, X, y, nuisance)
    )


def _of_ours(model: BaseNuRD, X: Any, y: Any, nuisance: Any) -> tuple[BaseNuRD, Watch, list[str]]:
    """Its own scores of the nuisance serve, so nothing is trained."""
    result, backend, features = result_of(model), backend_of(model), features_for(model, X)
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
    return (
        model,
        Watch.of(
            with_reference_rows(result, features, label, encoded, association, backend), has_reference=True
        ),
        notes,
    )


def _of_another(model: Any, X: Any, y: Any, nuisance: Any) -> tuple[BaseNuRD, Watch, list[str]]:
    """Its score is s, and t is cross-fitted to the reference rows, as in a repair."""
    X = columns_for(model, X)
    prediction, task, classes = predictions_of(model, X)
    label, values = read_scored(y, prediction, task, classes)
    is_source = isinstance(nuisance, Source)
    kind = NuRDClassifier if is_classifier(model) else NuRDRegressor
    reader = kind(
        FrozenEstimator(model), nuisance=nuisance if is_source else None, strength=1, cv=5, random_state=0
    )
    with (
        warnings.catch_warnings(action="ignore", category=UnspurWarning),
        opened(reader, Arguments(X, y, None if is_source else nuisance)) as ready,
    ):
        result = pipeline.fit_nurd(pipeline.randomise(ready.rows, ready.settings, ready.backend))
    result = replace(result, head_rows=None).complete()
    width, n_outputs = len(result.fit.predictor.head.coef), label.task.n_outputs
    prior = getattr(model, "class_prior_", None) if values.ndim == 2 else None
    if label.n_classes != result.fit.held_out.label.n_classes:
        raise UnspurError("The reference needs rows of every class of the model. Give more rows.")
    own = LinearModel.unchanged(n_outputs).widened(width)
    return set_result(reader, result), Watch(result, own, Prediction("model", values, prior)), []
