"""What a column holds, judged by its dtype and its values, and never by its name.

Features, the nuisance, sites and batches all start from `column_kind`, and differ only in what they do with a kind:

    kind      example                     as a feature   as the nuisance
    number    1.5                         a number       a number, or categories if whole and few
    boolean   True, "false"               a number       categories
    duration  Timedelta("2 days")         a number       a number
    numerals  "1.5"                       a number       categories
    digits    "007"                       categories     categories
    date      Timestamp, "2024-01-31"     a date         a date, or categories if written and few
    category  "Leeds", "Never married"    categories     categories
    phrases   many such as "St Mary"      TF-IDF         categories
    text      sentences that vary         TF-IDF         directions of the TF-IDF

Sites and batches are periods if `as_times` can read them, and categories otherwise.
"""

import re
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from .categories import MISSING_MARKS, TRUTH_VALUES, as_text, distinct_cells
from .dates import ISO_DATE, WRITTEN_PERIOD, read_times
from .numbers import as_number, read_numbers

ColumnKind: TypeAlias = Literal[
    "number", "boolean", "duration", "numerals", "digits", "date", "category", "phrases", "text"
]
NUMERIC_KINDS = ("number", "boolean", "duration", "numerals")

# The keys are NumPy's letters for a dtype, and pandas' names for the objects in a column.
_KIND_OF_TYPE: dict[str, ColumnKind] = {
    **dict.fromkeys(["i", "u", "f", "integer", "floating", "mixed-integer-float", "decimal"], "number"),
    **dict.fromkeys(["b", "boolean"], "boolean"),
    **dict.fromkeys(["m", "timedelta", "timedelta64"], "duration"),
    **dict.fromkeys(["M", "date", "datetime", "period"], "date"),
}
_DIGITS = re.compile(r"\d+")

_MOST_PHRASES_AS_CATEGORIES = 50
_FEWEST_TEXTS, _WORDS_IN_A_TEXT = 15, 3  # Two words that never repeat are usually a person's name.
_FEWEST_SENTENCES, _WORDS_IN_A_SENTENCE, _MOST_ROWS_PER_SENTENCE = 50, 6, 10

# The lowest and the highest number that each format can stand for.
_DAYS_AS_NUMBERS = {"%Y%m%d": (19000101, 21001231)}
_PERIODS_AS_NUMBERS = {"%Y": (1900, 2099), "%Y%m": (190001, 209912)}


def column_kind(column: pd.Series) -> ColumnKind:
    """One of the kinds in the table above. A categorical dtype is never taken for numbers or dates."""
    if kind := stored_kind(column):
        return kind
    codes, cells = distinct_cells(column)
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    if not is_categorical and (kind := _written_kind(cells)):
        return kind

    words = np.array([len(as_text(cell).split(maxsplit=_WORDS_IN_A_SENTENCE)) for cell in cells])
    counts = np.bincount(codes[codes >= 0], minlength=len(cells)) * (words > 0)
    n_rows, n_distinct = counts.sum(), np.count_nonzero(counts)

    def most_rows_have(n_words: int) -> bool:
        return bool(2 * counts[words >= n_words].sum() > n_rows)

    are_varied = n_distinct >= max(_FEWEST_TEXTS, n_rows / 2) and most_rows_have(_WORDS_IN_A_TEXT)
    # Long sentences count as text even if they repeat, as a premise does for each of its hypotheses.
    are_many = n_distinct >= max(_FEWEST_SENTENCES, n_rows / _MOST_ROWS_PER_SENTENCE)
    are_sentences = are_many and most_rows_have(_WORDS_IN_A_SENTENCE)
    if (are_varied or are_sentences) and infer_dtype(column) == "string":
        return "text"
    are_levels = is_categorical or n_distinct <= min(_MOST_PHRASES_AS_CATEGORIES, n_rows / 2)
    return "phrases" if most_rows_have(_WORDS_IN_A_SENTENCE if are_levels else 2) else "category"


def stored_kind(column: pd.Series) -> ColumnKind | None:
    """The kind that follows from the column's dtype alone. None for strings, categoricals and mixed objects."""
    return _KIND_OF_TYPE.get(column.dtype.kind) or _KIND_OF_TYPE.get(infer_dtype(column))


def _written_kind(cells: list[Any]) -> ColumnKind | None:
    """The kind that all these distinct cells parse as, ignoring missing values. None if they are words."""
    present = {text: cell for cell in cells if (text := as_text(cell)).lower() not in MISSING_MARKS}
    if not present:
        return None
    if all(map(ISO_DATE.fullmatch, present)):
        return "date"
    if all(text.lower() in TRUTH_VALUES for text in present):
        return "boolean"
    if all(isinstance(cell, str) and _DIGITS.fullmatch(text) for text, cell in present.items()):
        return "digits"
    try:
        for cell in present.values():
            as_number(cell)
    except ValueError:
        return None
    return "numerals"


def as_times(column: pd.Series, with_periods: bool = False) -> pd.DatetimeIndex | None:
    """The column's local times, if it holds dates or numbers such as 20240131. Otherwise None.

    `with_periods` also reads years, months and quarters: the numbers 2024 and 202401, and "2024-01" or "2024Q1".
    """
    if stored_kind(column) == "number":
        formats = _DAYS_AS_NUMBERS | (_PERIODS_AS_NUMBERS if with_periods else {})
        return _numbers_as_times(read_numbers(column), formats)
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    if column_kind(column) == "date":
        # Databases write 0000-00-00 for a missing date. If most values are invalid dates, they are codes.
        times = read_times(column, None, strict=False)
        return times if 2 * times.nunique() >= max(column.nunique(), 1) else None
    texts = map(as_text, distinct_cells(column)[1][:-1])
    if with_periods and all(WRITTEN_PERIOD.fullmatch(text) or ISO_DATE.fullmatch(text) for text in texts):
        times = read_times(column, None, strict=False)
        return times if 0 < times.notna().sum() == column.count() else None  # 2015-16 is not a month.
    return None


def _numbers_as_times(numbers: np.ndarray, formats: dict[str, tuple[int, int]]) -> pd.DatetimeIndex | None:
    known = numbers[~np.isnan(numbers)]
    for form, (lowest, highest) in formats.items():
        if len(known) and lowest <= known.min() and known.max() <= highest and not (known % 1).any():
            times = pd.to_datetime(
                pd.Series(numbers, dtype="Int64").astype(str), format=form, errors="coerce"
            )
            return pd.DatetimeIndex(times) if times.count() == len(known) else None
    return None
