"""Several labels a row, each of which is 0, 1 or missing. Everything else sees them one at a time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._errors import SURVIVAL, UnspurError, listing, warn
from .label import IGNORED, read_sample_weight
from .table import as_table, refuse_dask, without_torch

_MOST_NOTICES = 6


@dataclass(frozen=True)
class SeveralLabels:
    """A row whose label is missing has the value 0 and the weight 0, so that every label keeps all the rows."""

    names: list[str]
    values: np.ndarray  # of shape (n_rows, n_labels)
    weights: np.ndarray  # likewise
    are_named: bool  # by the user, and not by their positions

    def __iter__(self) -> Iterator[tuple[pd.Series, np.ndarray]]:
        """Each label under its name, with its weights."""
        for name, values, weights in zip(self.names, self.values.T, self.weights.T, strict=True):
            yield pd.Series(values, name=name), weights


def has_several_labels(y: Any) -> bool:
    """A single column is one label, as in scikit-learn."""
    if isinstance(y, list | tuple):  # `np.shape` would fail on lists of several lengths.
        return len(y) > 0 and np.size(y[0]) > 1 and len(set(map(np.shape, y))) == 1 and np.ndim(y[0]) == 1
    return len(getattr(y, "shape", ())) == 2 and y.shape[1] > 1


def read_several_labels(y: Any, sample_weight: Any = None, task: str = "auto") -> SeveralLabels:
    """`sample_weight` has a weight for each row, or for each row and label."""
    if task not in ("auto", "classification"):
        raise UnspurError(f"task is {task!r}, but each of several labels a row is 0 or 1. Leave it out.")
    refuse_dask(y, "y")
    frame = as_label_frame(y)
    is_missing = (frame.isna() | frame.isin([IGNORED])).to_numpy(bool)
    is_one = frame.isin([1, True]).to_numpy(bool)
    is_other = ~(is_missing | is_one | frame.isin([0, False]).to_numpy(bool))
    names = [name if isinstance(name, str) else f"label {name}" for name in frame.columns]
    if is_other.any():
        row, at = np.argwhere(is_other)[0]
        raise UnspurError(
            f"y has {len(names)} columns, so each is a label of 0 and 1, but {names[at]} holds "
            f"{frame.iloc[:, at].tolist()[row]!r}. Recode it, with NaN or {IGNORED} where a label is missing or "
            "uncertain." + f" {SURVIVAL}" * (len(names) == 2)
        )
    weights = _read_weights(sample_weight, frame) * ~is_missing
    return SeveralLabels(names, is_one.astype(int), weights, names == frame.columns.tolist())


def as_label_frame(table: Any) -> pd.DataFrame:
    """A table with a column for each label. The columns of an array are numbered."""
    table = as_table(table)
    return pd.DataFrame(table.toarray() if sparse.issparse(table) else table)


def _read_weights(sample_weight: Any, labels: pd.DataFrame) -> np.ndarray:
    if not has_several_labels(sample_weight):
        return read_sample_weight(sample_weight, len(labels))[:, None]
    weights = _in_order_of(labels.columns.tolist(), as_label_frame(sample_weight))
    if weights.shape != labels.shape:
        raise UnspurError(
            f"sample_weight has shape {weights.shape}, but y has {labels.shape}. Give a weight for each row, or "
            "one for each row and label."
        )
    return read_sample_weight(weights.to_numpy().ravel(), labels.size).reshape(labels.shape)


def _in_order_of(names: list[Any], frame: pd.DataFrame) -> pd.DataFrame:
    """The columns of these names if the frame has them all, and otherwise the frame as it is."""
    return frame[names] if isinstance(names[0], str) and set(names) <= set(frame.columns) else frame


def check_varies(label: pd.Series, weights: np.ndarray) -> None:
    if len(seen := label[weights > 0].unique()) < 2:
        raise UnspurError(f"The label is {seen[0] if len(seen) else 'missing'} in every row that counts.")


def with_ignored_rows(y: Any, task: str) -> tuple[Any, np.ndarray | bool]:
    """One label with another row's class in place of -100, and whether each row is known.

    Only class numbers are marked so. Among fractions or other negative numbers, -100 is a value.
    """
    refuse_dask(y, "y")
    values = pd.Series(y).to_numpy() if isinstance(y, list | tuple) else np.asarray(without_torch(y))
    if task == "regression" or values.dtype.kind not in "if":
        return y, True
    is_known = values != IGNORED
    known = values[is_known]
    if is_known.all() or not ((known >= 0) & (known == known.round())).all():
        return y, True
    if not len(known):
        raise UnspurError(
            f"The label is {IGNORED} in every row, which marks it as missing. Give labelled rows."
        )
    filled = np.where(is_known, values, known[0]).ravel()
    return pd.Series(filled, name=getattr(y, "name", None)), is_known.ravel()


def grouped_notices(notices: Mapping[str, Sequence[str]]) -> list[str]:
    """Each distinct notice once, after the names of the labels that it is about. Those of all labels need none."""
    about: dict[str, list[str]] = {}
    for name, own in notices.items():
        for notice in dict.fromkeys(own):
            about.setdefault(notice, []).append(name)
    return [
        notice if len(names) == len(notices) else f"{listing(names, 20)}: {notice}"
        for notice, names in about.items()
    ]


def warn_once(notices: Mapping[str, Sequence[str]]) -> None:
    """One warning for all the labels, with a line for each of the first few notices."""
    lines = grouped_notices(notices)
    shown, rest = lines[:_MOST_NOTICES], "\n".join(lines[_MOST_NOTICES:])
    if others := [name for name, own in notices.items() if any(notice in rest for notice in own)]:
        shown.append(f"There are more notices for {listing(others, 20)}. Pass a label alone to see its own.")
    if shown:
        warn("\n".join(shown))
