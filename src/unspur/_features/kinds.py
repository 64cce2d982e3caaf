"""Deciding what a training column holds."""

import re
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from .._errors import UnspurError
from .categories import CategoryColumn, count_levels
from .cells import MISSING_LEVEL, MISSING_MARKS, as_text, distinct_cells
from .dates import ISO_DATE, DateColumn
from .numbers import as_number
from .text import TextColumn

Kind: TypeAlias = Literal["number", "category", "date", "text", "id", "constant"]
Part: TypeAlias = CategoryColumn | DateColumn | TextColumn

_NUMERIC_OBJECTS = {"boolean", "decimal", "floating", "integer", "mixed-integer-float", "timedelta"}
_DIGITS = re.compile(r"\d+")
_FEWEST_IDS = 20
_DISTINCT_SHARE_OF_IDS = 0.9
_MOST_PHRASES_AS_LEVELS = 50
_WORDS_IN_A_SENTENCE = 6


def holds_durations(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(column) in ("timedelta", "timedelta64")


def holds_numbers(column: pd.Series, digits_are_numbers: bool) -> bool:
    """Strings of digits alone are codes, unless the table had no other way to store a number."""
    if column.dtype.kind in "biufm":
        return True
    if column.dtype.kind == "M" or isinstance(column.dtype, pd.CategoricalDtype):
        return False
    if pd.api.types.infer_dtype(column) in _NUMERIC_OBJECTS:
        return True
    cells = distinct_cells(column)[1]
    try:
        present = [cell for cell in cells if not np.isnan(as_number(cell))]
    except ValueError:
        return False
    is_code = (isinstance(cell, str) and _DIGITS.fullmatch(cell.strip()) for cell in present)
    return bool(present) and (digits_are_numbers or not all(is_code))


def fit_part(column: pd.Series) -> tuple[Kind, Part | None]:
    """The kind and the encoding of a column that does not hold numbers. None leaves it out."""
    if _holds_dates(column):
        try:
            dates = DateColumn.fit(column)
        except UnspurError:
            pass  # Shaped like dates, but not on the calendar: they are codes.
        else:
            return ("date", dates) if dates else ("constant", None)
    counts = count_levels(column)
    if len(counts) < 2:
        return "constant", None
    present = {level: count for level, count in counts.items() if level != MISSING_LEVEL}
    declared_levels = isinstance(column.dtype, pd.CategoricalDtype)
    if _is_text(present, declared_levels) and (text := TextColumn.fit(column)):
        return "text", text
    rows = sum(present.values())
    if rows >= _FEWEST_IDS and len(present) >= _DISTINCT_SHARE_OF_IDS * rows:
        return "id", None
    return "category", CategoryColumn.fit(counts)


def _holds_dates(column: pd.Series) -> bool:
    if column.dtype.kind == "M" or pd.api.types.infer_dtype(column) == "period":
        return True
    if isinstance(column.dtype, pd.CategoricalDtype):
        return False
    found = False
    for text in map(as_text, distinct_cells(column)[1]):
        if ISO_DATE.fullmatch(text):
            found = True
        elif text.lower() not in MISSING_MARKS:
            return False
    return found


def _is_text(counts: dict[str, int], declared_levels: bool) -> bool:
    """Mostly several words, and not just a few short phrases that repeat, such as "Never married"."""
    rows = np.array(list(counts.values()))
    words = np.array([len(level.split(maxsplit=_WORDS_IN_A_SENTENCE)) for level in counts])
    few_that_repeat = len(counts) <= min(_MOST_PHRASES_AS_LEVELS, rows.sum() / 2)
    enough = _WORDS_IN_A_SENTENCE if declared_levels or few_that_repeat else 2
    return bool(2 * rows[words >= enough].sum() > rows.sum())
