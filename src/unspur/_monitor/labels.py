"""The labels of later rows, which may be missing, censored or filled with a placeholder."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from .._data.follow_up import FollowUp, event_and_time
from .._data.label import Label, read_label
from .._data.numbers import sentinels_among
from .._data.table import take_rows, without_torch
from .._errors import UnspurError, UnspurWarning, counted, listing, warn
from .._nuisance.censoring import at_horizon
from .._types import ArrayLike

# A number is a placeholder if it has over 10 labels, and their share is over 10% plus five times its training share.
_MIN_COUNT, _MIN_SHARE, _MIN_GROWTH = 10, 0.1, 5


def read_later_labels(y: ArrayLike, n_rows: int, trained: Label) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have a label, and those labels, coded as the `trained` label is."""
    values = np.asarray(without_torch(y), dtype=object)
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise UnspurError(
            f"y has shape {values.shape}, but X has {n_rows:,} rows. Give one label a row, with None or NaN where it "
            "is not known."
        )
    rows = np.flatnonzero(pd.notna(values.ravel()))
    values = values.ravel()[rows]
    if not trained.task.has_classes:
        return rows, read_label(values, "regression").values if len(rows) else np.zeros(0)
    codes = pd.Index(trained.class_names, dtype=object).get_indexer(pd.Index(values, dtype=object))
    if (codes < 0).any():
        raise UnspurError(
            f"y holds {listing(map(repr, dict.fromkeys(values[codes < 0])))}, but the model's classes are "
            f"{listing(map(repr, trained.class_names.tolist()))}. Spell them alike, with None or NaN where a label "
            "is not known. A new class needs a new fit."
        )
    return rows, codes


def later_outcomes(
    model: Any, y: Any, features: Any, nuisance: Any, batches: np.ndarray, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """From events and times: labels by the model's horizon, with NaN for an unknown one, and their weights.

    Each batch stands alone, and has no labels if its follow-up is too short. Without `weights`, the censored rows'
    outcomes are all imputed.
    """
    labels = np.full(len(batches), np.nan)
    label_weights = np.ones(len(batches)) if weights is None else weights.copy()
    follow_up, known = _rows_with_times(model, y, len(batches))
    reasons, n_imputed = [], 0
    for among in pd.Series(known).groupby(batches[known]).indices.values():
        rows = known[among]
        if not label_weights[rows].any():
            continue
        try:
            with warnings.catch_warnings(action="ignore", category=UnspurWarning):
                label, label_weights[rows] = at_horizon(
                    follow_up.take(among),
                    None if nuisance is None else take_rows(nuisance, rows),
                    take_rows(features, rows),
                    sample_weight=label_weights[rows],
                    imputes_all=weights is None,
                )
        except UnspurError as error:
            reasons.append(str(error).rpartition(" Give ")[0])
            continue
        labels[rows] = np.where(label_weights[rows] > 0, label.values, np.nan)
        n_imputed += 0 if label.is_imputed is None else int(label.is_imputed.sum())
    if reasons:
        where = f" in {len(reasons):,} of the batches" if batches.any() else ""
        warn(f"The events and times{where} were not used, so those rows count as unlabelled. {reasons[0]}")
    if n_imputed:
        warn(
            f"The outcomes of {counted(n_imputed, 'censored row')} were drawn from a Cox model of the features."
        )
    return labels, label_weights


def _rows_with_times(model: Any, y: Any, n_rows: int) -> tuple[FollowUp, np.ndarray]:
    """The follow-up of the rows that have both an event and a time, and their positions."""
    if isinstance(y, FollowUp):
        return y, np.arange(n_rows)
    events, times = event_and_time(y)
    if len(events) != n_rows:
        raise UnspurError(f"y has {len(events):,} rows, but X has {n_rows:,}. Give the same rows.")
    known = np.flatnonzero(events.notna() & times.notna())
    follow_up = FollowUp.of(events.iloc[known], times.iloc[known], model.horizon, model.pos_label)
    if len(known) and follow_up.had_event.all() and (events.isna() & times.notna()).any():
        warn(
            f"{events.name!r} holds only events, and is empty in other rows that have a time, so it was not used. If "
            "those rows were censored, say so in that column."
        )
        return follow_up, known[:0]
    return follow_up, known


def has_times(model: Any, y: Any) -> bool:
    return y is not None and getattr(model, "horizon", None) is not None


def find_placeholders(labels: np.ndarray, trained: Label) -> dict[float, str]:
    """The values that stand for an unknown label, each with a note, which is also issued as a warning.

    They are sentinels such as -999, a value that all the labels have, and a number that is far too common.
    """
    notes, is_numeric = {}, not trained.task.has_classes
    sentinels = sentinels_among(np.append(trained.values, labels)) if is_numeric and len(labels) else []
    is_sentinel = np.isin(labels.round(2), sentinels)
    for value in np.unique(labels[is_sentinel]).tolist():
        notes[value] = (
            f"{value:.10g} lies far from every other value of {trained.name!r}, so those rows count as unlabelled."
        )
    values, counts = np.unique(labels[~is_sentinel], return_counts=True)
    if len(values):
        value, count = values[counts.argmax()].item(), int(counts.max())
        share, usual = count / counts.sum(), np.mean(trained.values == value)
        if share == 1 or (is_numeric and count > _MIN_COUNT and share > _MIN_SHARE + _MIN_GROWTH * usual):
            shown = f"{value:.10g}" if is_numeric else repr(trained.class_names.tolist()[value])
            notes[value] = (
                f"{shown} is {share:.0%} of the {counted(counts.sum(), 'label')} in {trained.name!r}, against "
                f"{usual:.0%} in training, as for a placeholder or for confirmed cases alone. Those labels were not "
                "used, and their rows count as unlabelled. Label some rows at random, and leave the others empty."
            )
    for note in notes.values():
        warn(note)
    return notes
