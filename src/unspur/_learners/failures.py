"""Why a user's estimator failed, in terms of the user's own table."""

import re
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.pipeline import Pipeline

from .._errors import UnspurError, listing

_LONGEST_CAUSE = 300
_OF_UNSEEN_CATEGORIES = re.compile(r"unknown categor|unseen|not in the training set")
_TAKE_UNSEEN = "Let its encoder take unseen values (handle_unknown='ignore')"


class LearnerError(UnspurError):
    """The user's estimator failed on these features. It may yet take them in another encoding."""


def columns_with_gaps(features: Any) -> np.ndarray:
    """The positions of the columns that hold a missing or infinite value."""
    if sparse.issparse(features):
        return np.unique(features.indices[~np.isfinite(features.data)])
    if isinstance(features, np.ndarray) and features.dtype.kind in "biuf":
        return np.flatnonzero(~np.isfinite(features).all(axis=0))
    frame = pd.DataFrame(features)
    numbers = np.flatnonzero([dtype.kind == "f" for dtype in frame.dtypes])
    infinite = np.isinf(frame.iloc[:, numbers].to_numpy(dtype=float, na_value=np.nan)).any(axis=0)
    return np.union1d(np.flatnonzero(frame.isna().any()), numbers[infinite])


def cannot_predict(
    estimator: Any, error: Exception, features: Any, had_gaps: np.ndarray
) -> LearnerError | None:
    """None if nothing in the rows explains the error."""
    failed, is_unseen = f"Your {name_of(estimator)} cannot predict", _OF_UNSEEN_CATEGORIES.search(str(error))
    if quoted := _quoted_cells(features, str(error)):
        remedy = f"{_TAKE_UNSEEN}, or correct those rows" if is_unseen else "Correct those rows"
        return LearnerError(
            f"{failed} rows with {listing(quoted, 3)}, which its training rows never had ({cause_of(error)}). "
            f"{remedy}."
        )
    if len(new := np.setdiff1d(columns_with_gaps(features), had_gaps)):
        return LearnerError(
            f"{failed} rows with a missing (NaN) or infinite value in {listing(_named(features, at) for at in new)}, "
            f"where its training rows had none ({cause_of(error)}). Fill those cells, put a SimpleImputer in "
            "front of it, or fit with the built-in learners, which take gaps."
        )
    if is_unseen:
        return LearnerError(
            f"{failed} rows with a category that its training rows never had ({cause_of(error)}). {_TAKE_UNSEEN}."
        )
    return None


def lacks_classes(estimator: Any, error: Exception, n_seen: int, n_classes: int) -> LearnerError:
    return LearnerError(
        f"Your {name_of(estimator)} failed on a fold that trains on only {n_seen} of the {n_classes} classes, as "
        f"happens when a class has few rows or lies in one group ({cause_of(error)}). Merge or drop the rarest "
        "classes, or leave out any setting that fixes their number."
    )


def fails_either_way(estimator: Any, as_given: Exception, as_numbers: Exception) -> UnspurError:
    """Either error may be the real one: the first is often just about words or gaps."""
    first, second = (
        str(error) if isinstance(error, LearnerError) else f"{cause_of(error)}."
        for error in (as_given, as_numbers)
    )
    return UnspurError(
        f"Your {name_of(estimator)} failed on the table, both as it is and encoded as numbers. Mend either cause, or "
        f"fit with the built-in learners.\nAs it is: {first}\nAs numbers: {second}"
    )


def name_of(estimator: Any) -> str:
    return "pipeline" if isinstance(estimator, Pipeline) else type(estimator).__name__


def cause_of(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:_LONGEST_CAUSE].rstrip(".") or type(error).__name__


def _named(features: Any, position: int) -> str:
    name = features.columns[position] if isinstance(features, pd.DataFrame) else position
    return f"column {name!r}" if isinstance(name, str) else f"column {name}"


def _quoted_cells(features: Any, message: str) -> list[str]:
    """Encoders quote the value that they refuse, but number its column among their own columns."""
    if sparse.issparse(features):
        return []
    return [
        f"{cell!r} in {_named(features, position)}"
        for position, (_, column) in enumerate(pd.DataFrame(features).items())
        if column.dtype.kind == "O"
        for cell in dict.fromkeys(str(cell) for cell in column if isinstance(cell, str))
        if repr(cell) in message
    ]
