"""The labels of later rows, which may be missing or filled with a placeholder."""

import numpy as np
import pandas as pd

from .._data.label import Label, read_label
from .._data.numbers import sentinels_among
from .._errors import UnspurError, counted, listing, warn
from .._types import ArrayLike

# A number is a placeholder if it has over 10 labels, and their share is over 10% plus five times its training share.
_MIN_COUNT, _MIN_SHARE, _MIN_GROWTH = 10, 0.1, 5


def read_later_labels(y: ArrayLike, n_rows: int, trained: Label) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have a label, and those labels, coded as the `trained` label is."""
    values = np.asarray(y, dtype=object)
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
