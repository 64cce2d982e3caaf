"""A fitted model and a later batch of rows: what `monitor` and `adapt` read of the two, and the adapted model."""

from collections.abc import Iterable, Sized
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from .._data.label import Label, read_label
from .._data.numbers import sentinels_among
from .._data.table import take_rows
from .._errors import UnspurError, listing, warn
from .._estimators.base import BaseNuRD, Estimator, backend_of, features_for, with_result
from .._shift.catalogue import metric_for_task
from .batch import Finding, Tally, check_size
from .monitor import Monitor
from .shares import LITTLE_INFORMATION
from .stored.head import Head

_FEWEST_PLACEHOLDERS = 10
# An adapted model must be no worse in either metric. The second of each pair is robust to one outlying label.
_CHECKED_BY = {
    "classification": ("neg_log_loss", "accuracy"),
    "regression": ("neg_mean_squared_error", "neg_mean_absolute_error"),
}


def monitor_for(model: BaseNuRD) -> Monitor:
    check_is_fitted(model)
    if model.result_.mixture is None:
        raise UnspurError(
            "This model was saved by a release that kept nothing of its cells. To monitor it, give labelled rows "
            "that it never saw as reference=(X, y, nuisance), or --reference. To adapt it, fit it again."
        )
    return Monitor(model.result_)


def batch_for(model: BaseNuRD, X: Any) -> Any:
    """As `features_for`, but None if there are no rows."""
    return None if is_empty(X) else features_for(model, X)


def is_empty(X: Any) -> bool:
    shape = getattr(X, "shape", None) or ((len(X),) if isinstance(X, Sized) else ())
    return bool(shape[:1] == (0,))


def label_like(model: BaseNuRD, y: Any, n_rows: int) -> tuple[np.ndarray, Label]:
    """The rows that have a label, and that label in the model's classes."""
    trained, values = model.result_.label, np.asarray(y, dtype=object)
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise UnspurError(
            f"y has shape {values.shape}, but X has {n_rows:,} rows. Give one label a row, with None or NaN where it "
            "is not known."
        )
    rows = np.flatnonzero(pd.notna(values.ravel()))
    values = values.ravel()[rows]
    if trained.classes is None:
        numbers = read_label(values, "regression").values if len(rows) else np.zeros(0)
        return rows, replace(trained, values=numbers)
    codes = pd.Index(trained.classes, dtype=object).get_indexer(pd.Index(values, dtype=object))
    if (codes < 0).any():
        raise UnspurError(
            f"y holds {listing(map(repr, dict.fromkeys(values[codes < 0])))}, but the model's classes are "
            f"{listing(map(repr, trained.classes.tolist()))}. Spell them alike, with None or NaN where a label is not "
            "known. A new class needs a new fit."
        )
    return rows, replace(trained, values=codes)


def later_labels(model: BaseNuRD, y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows of a batch that have a label, and those labels. A sentinel such as -999 is no label."""
    rows, label = label_like(model, y, n_rows)
    trained = model.result_.label.values
    marks = [] if label.task.has_classes else sentinels_among(np.append(trained, label.values))
    is_mark = np.isin(label.values.round(2), marks)
    for mark in np.unique(label.values[is_mark]):
        warn(
            f"{mark:.10g} lies far from every other value of {label.name!r}, so those rows count as unlabelled."
        )
    if not label.task.has_classes and len(np.unique(label.values[~is_mark])) > 1:
        value = pd.Series(label.values[~is_mark]).mode()[0]
        is_placeholder, usual = label.values == value, np.mean(trained == value)
        if is_placeholder.sum() > _FEWEST_PLACEHOLDERS and is_placeholder.mean() > 0.1 + 5 * usual:
            warn(
                f"{value:.10g} is {is_placeholder.mean():.0%} of the labels, but was {usual:.0%} in training. "
                "It is taken for a placeholder, so those rows count as unlabelled."
            )
            is_mark |= is_placeholder
    return rows[~is_mark], label.values[~is_mark]


def placeholder_note(tally: Tally, label: Label) -> str:
    """Why the batch's labels cannot be used, if they are all one value. Training would refuse them too."""
    labels = tally.labels_and_outputs()[0]
    if len(np.unique(labels)) != 1:
        return ""
    value = (labels if label.classes is None else label.classes[labels]).tolist()[0]
    return (
        f"The {len(labels):,} labels were not used: {label.name!r} is {value!r} in all of them, as it would be for a "
        "placeholder or for confirmed cases alone. Label some rows at random, and leave the others empty."
    )


def adapted_to(model: Estimator, parts: Iterable[tuple[Any, Any]]) -> tuple[Estimator, str]:
    """The adapted model, and a description of what was done. Each part is some of the batch, as (X, y or None)."""
    monitor, tally = monitor_for(model), _tally(model, parts)
    if unused := placeholder_note(tally, model.result_.label):
        tally = replace(tally, labelled=())
    head, finding = monitor.shifted_head(tally)
    description, (labels, scored) = _description(monitor, finding), tally.labels_and_outputs()
    if not len(labels):
        return with_result(model, monitor.with_head(head, tally.rows)), f"{description} {unused}".strip()
    label, rows = replace(model.result_.label, values=labels), f"{len(labels):,} labelled rows"
    tried = [(head, description)]
    if not _is_balanced(model):  # Labels would undo a prior that was chosen to move the threshold.
        alone = f"Following the shortcut would do worse on the {rows}, so only the model's intercept was set by them."
        tried = [
            (monitor.with_intercept(head, label, scored), f"{description} Its intercept was set by {rows}."),
            *tried,
            (monitor.with_intercept(monitor.trained.head, label, scored), alone),
        ]
    before = _checked_scores(model, None, label, scored)
    for head, description in tried:
        if (_checked_scores(model, head, label, scored) >= before - 1e-12).all():
            return with_result(model, monitor.with_head(head, tally.rows)), description
    return with_result(model, monitor.result), (
        f"The model was not changed, since adapting it would do worse on the {rows}. If those labels are right, "
        "monitor says how far its score has moved."
    )


def _tally(model: BaseNuRD, parts: Iterable[tuple[Any, Any]]) -> Tally:
    monitor, backend, tallies = monitor_for(model), backend_of(model), []
    for X, y in parts:
        if (features := batch_for(model, X)) is None:
            continue
        # A long batch is sampled by position, so its rows are sorted by hash to make their order irrelevant.
        tally = monitor.tally(take_rows(features, np.argsort(backend.reader.hashes(features))), backend)
        if y is not None:
            rows, labels = later_labels(model, y, features.shape[0])
            known = [(labels, monitor.all_parts(take_rows(features, rows), backend))] if len(rows) else []
            tally = replace(tally, labelled=tuple(known))
        tallies.append(tally)
    check_size(sum(each.rows for each in tallies))
    return sum(tallies[1:], tallies[0])


def _is_balanced(model: BaseNuRD) -> bool:
    return isinstance(prior := getattr(model, "class_prior", None), str) and prior == "balanced"


def _checked_scores(model: BaseNuRD, head: Head | None, label: Label, parts: np.ndarray) -> np.ndarray:
    """The scores that decide whether to adapt, under this head or, for None, the model's own."""
    monitor, task = monitor_for(model), label.task.name
    weights = 1 / np.bincount(label.values)[label.values] if _is_balanced(model) else np.ones(len(label))
    metrics = [metric_for_task(name, task) for name in (*_CHECKED_BY[task], model.metric) if name != "auto"]
    scores = monitor.scores(parts, head)
    return np.array([metric.value(label, monitor.predictions(scores, metric), weights) for metric in metrics])


def _description(monitor: Monitor, finding: Finding) -> str:
    held_out, rows = monitor.result.fit.held_out, f"{finding.tally.rows:,} rows"
    association = f"how {held_out.label.name} goes with {held_out.nuisance_name}"
    if finding.verdict == "unfamiliar rows":
        names = [each["name"] for each in monitor.departed(finding) if each["is_outside"]]
        return (
            f"These {rows} are unfamiliar{f', as in {listing(names, 3)}' * bool(names)}: no change in {association} "
            "explains them, and monitor says more. So the new model uses the features as it was trained to."
        )
    if finding.shares.information < LITTLE_INFORMATION:
        return (
            f"These {rows} say little of {association}, so the new model stays near the one that was trained. It uses "
            "the shortcut on purpose only as far as they do."
        )
    return (
        f"The new model uses the shortcut on purpose: it follows {association} in these {rows}. It is worse on the "
        "rows that go against that, and fails if that changes again. Keep monitoring, and keep the first model."
    )
