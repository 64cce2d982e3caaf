"""Columns that name rows or people, and measure nothing."""

import re
import shlex
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from .._errors import listing, warn
from .schema import without_columns

_IN_PYTHON = "store it as one, with X[{name}] = X[{name}].astype('Float64')"
IN_THE_SHELL = "add --type {typed}"

_FEWEST_IDS = 20
_FEWEST_FROM_ANY_START = 200  # a shorter run may be years or ages
_IMPLAUSIBLE_REPEATS = 14  # where this many repeats are expected, none has a chance under one in a million
_FIRST_ROWS = 100
_MOST_ROWS_AN_ID = 20  # beyond this it is a code, such as admission_type_id

_WHO = "patient|subject|participant|person|customer|client|user|member|student|employee|household"
_WHAT = f"{_WHO}|account|case|encounter|invoice|order|record|row|sample|serial|visit"
_ID_NAME = re.compile(
    rf"(.* )?(id|uid|uuid|mrn|nbr)|id .*|(.* )?({_WHAT}) ?(id|no|nr|num|number|key)|{_WHO}|index|unnamed 0"
)


def find_ids(frame: pd.DataFrame, candidates: Iterable[str], remedy: str, n_files: int = 1) -> list[str]:
    """The columns of whole numbers that number the rows, each with a warning. The encoder finds IDs in text.

    `remedy` says how to keep one, with {name} or {typed} for the column.
    """
    names = [name for name in candidates if _numbers_the_rows(frame[name], n_files)]
    for name in names:
        warn(
            f"Left out {name!r} as an ID: it gives each row a number of its own, which says nothing of new "
            f"rows. If it is a quantity, {remedy.format(name=repr(name), typed=shlex.quote(f'{name}=number'))}."
        )
    return names


def without_ids(features: Any, nuisance: Any) -> tuple[Any, tuple[tuple[str, int], ...]]:
    """The features of a fit, and the name and position of each ID taken out.

    Only its name proves that a column is an ID: days and doses also count up, and a file's index column, which the
    command line must expect, is not a column of a data frame.
    """
    if not isinstance(features, pd.DataFrame):
        return features, ()
    kept = nuisance.columns if isinstance(nuisance, pd.DataFrame) else ()
    counting = [
        name
        for name in features.columns
        if isinstance(name, str) and name not in kept and _numbers_the_rows(features[name], 1)
    ]
    if len(counting) == features.shape[1]:
        return features, ()  # They are all that the model can go by.
    if unsure := [repr(name) for name in counting if not _is_named_as_id(name)]:
        warn(
            f"{listing(unsure)} gives each row a number of its own. It is used as a quantity; if it is an ID, drop it."
        )
    names = find_ids(features, filter(_is_named_as_id, counting), _IN_PYTHON)
    ids = tuple((name, position) for position, name in enumerate(features.columns) if name in names)
    return without_columns(features, names), ids


def as_quantity(column: pd.Series) -> pd.Series:
    """The same numbers, in the one type that is never taken for an ID."""
    return column.astype("Float64") if column.dtype.kind in "iuf" else column


def hint_at_groups(table: pd.DataFrame, candidates: Iterable[str]) -> None:
    for name in filter(_is_named_as_id, candidates):
        n_ids, n_rows = table[name].nunique(), table[name].count()
        if max(_FEWEST_IDS, n_rows / _MOST_ROWS_AN_ID) <= n_ids < n_rows:
            warn(
                f"{name!r} looks like an ID that repeats ({n_ids:,} values in {n_rows:,} rows). Scores and "
                f"intervals are too good if its rows count as separate: add --group {shlex.quote(name)}."
            )


def _is_named_as_id(name: str) -> bool:
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return bool(_ID_NAME.fullmatch(" ".join(words)))


def _numbers_the_rows(column: pd.Series, n_files: int) -> bool:
    """Distinct values alone prove nothing: incomes and prices are often distinct too."""
    if column.dtype.kind not in "iuf" or isinstance(column.dtype, pd.Float64Dtype):
        return False
    if isinstance(column.dtype, pd.SparseDtype) or _starts_as_no_id(column, n_files):
        return False
    values = column.dropna()
    count = len(values)
    if count < _FEWEST_IDS or not _are_whole(values.to_numpy(dtype=float)):
        return False
    if not values.is_unique:
        # Each file may count its own rows.
        starts = values[values.diff() != 1]
        return len(starts) <= n_files and starts.max() <= 1 and values.nunique() >= _FEWEST_IDS
    if _is_named_as_id(str(column.name)):
        return True
    is_a_count = (values.diff().iloc[1:] == 1).all()
    if column.dtype.kind == "f" and not column.hasnans and not is_a_count:
        return False  # IDs turn into floats only through gaps, but ranks always are.
    # The birthday problem: a quantity spread over this span would repeat about this often, or more.
    lowest = float(values.min())
    expected_repeats = count * (count - 1) / (2 * (float(values.max()) - lowest + 1))
    is_implausible = expected_repeats >= _IMPLAUSIBLE_REPEATS or is_a_count
    return bool(is_implausible) and (lowest in (0, 1) or count >= _FEWEST_FROM_ANY_START)


def _starts_as_no_id(column: pd.Series, n_files: int) -> bool:
    """The first rows rule out most columns, which spares a long table a pass over each."""
    start = column.array[:_FIRST_ROWS].to_numpy(dtype=float, na_value=np.nan)
    start = start[~np.isnan(start)]
    exact = start[np.abs(start) < 2**53]  # Longer IDs may round to the same float.
    return not _are_whole(start) or (n_files == 1 and len(np.unique(exact)) < len(exact))


def _are_whole(values: np.ndarray) -> bool:
    return bool(np.isfinite(values).all() and (values == np.floor(values)).all())
