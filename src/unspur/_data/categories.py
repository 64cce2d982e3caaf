"""Columns of categories: one-hot for linear models, codes for trees. 1, 1.0 and "1" are one level."""

import re
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._errors import UnspurError
from .._records import record

TRUTH_VALUES = {"false": 0, "true": 1}
# These stand for a missing number or date. In a column of categories, "NA" may be Namibia.
MISSING_MARKS = frozenset({"", "?", "na", "n/a", "nan", "nat", "null", "<na>"})
MISSING_LEVEL = ""

_WHOLE_WITH_POINT = re.compile(r"(-?\d+)\.0+")

MOST_LEVELS = 1000


def distinct_cells(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Each row's index into the list of distinct values. Missing rows get -1, the index of a final None."""
    try:
        codes, values = pd.factorize(column)
    except (TypeError, NotImplementedError):  # Lists and dictionaries have no hash.
        codes, values = pd.factorize(column.astype(object).map(str, na_action="ignore"))
    # Floats stay NumPy scalars, so that a float32 still prints as 0.1 and not as 0.10000000149.
    cells = list(np.asarray(values)) if np.asarray(values[:0]).dtype.kind == "f" else values.tolist()
    return codes, [*cells, None]


def as_text(cell: object) -> str:
    if cell is None:
        return ""
    return (cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)).strip()


def as_level(cell: object) -> str:
    """The canonical name of a category, so that 1, 1.0, "1" and True are the same level."""
    if isinstance(cell, float | np.floating) and cell.is_integer():
        return str(int(cell))
    text = as_text(cell)
    if whole := _WHOLE_WITH_POINT.fullmatch(text):
        return whole[1]
    return str(TRUTH_VALUES.get(text.lower(), text))


def level_name(cell: object) -> str:
    """A category as a report shows it: as it was given, but 1 for 1.0."""
    return str(int(cell)) if isinstance(cell, float | np.floating) and cell.is_integer() else str(cell)


def read_levels(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Each row's index into an array of level names. The array may have repeats, and names that no row uses."""
    codes, cells = distinct_cells(column)
    return codes, np.array([as_level(cell) for cell in cells], dtype=object)


def unreadable(column: pd.Series, position: int, expected: str) -> UnspurError:
    """The error for a cell that is not of its column's kind."""
    value = as_text(column.iloc[position])
    shown = value if len(value) <= 60 else f"{value[:57]}..."
    name = repr(column.name) if isinstance(column.name, str) else column.name
    return UnspurError(
        f"Column {name} held {expected} in training, but row {column.index[position]} has {shown!r}. "
        "Correct that value, or leave it empty to have it treated as missing. If training read a file through "
        "unspur, read this one with unspur.read_table, which converts such values as yes, no and 12%."
    )


def count_levels(column: pd.Series) -> dict[str, int]:
    """The number of rows of each level, commonest first.

    The order depends neither on the rows' order nor on the dtype.
    """
    codes, levels = read_levels(column)
    counts: dict[str, int] = {}
    for level, count in zip(levels, np.bincount(codes % len(levels)).tolist(), strict=False):
        counts[level] = counts.get(level, 0) + count
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))


@record("category-column")
class CategoryColumn:
    levels: tuple[str, ...]
    pooled: tuple[str, ...]  # Rare levels, which share the last code.

    @classmethod
    def fit(cls, counts: dict[str, int]) -> "CategoryColumn":
        """Give each common level its own code, and pool the rare ones.

        A level with a single row could identify that row, so it is not stored, and is treated as unseen.
        """
        fewest_rows = min(5, 1 + sum(counts.values()) // 100)
        counts = {level: count for level, count in counts.items() if count > 1 or level == MISSING_LEVEL}
        has_own_code = {
            level: rank < MOST_LEVELS and count >= fewest_rows
            for rank, (level, count) in enumerate(counts.items())
        }
        if MISSING_LEVEL in has_own_code:
            has_own_code[MISSING_LEVEL] = True
        return cls(
            levels=tuple(level for level in has_own_code if has_own_code[level]),
            pooled=tuple(level for level in has_own_code if not has_own_code[level]),
        )

    @property
    def linear_width(self) -> int:
        return len(self.levels) + bool(self.pooled)

    @property
    def tree_width(self) -> int:
        return 1

    def linear(self, column: pd.Series) -> sparse.csr_matrix:
        codes = self._codes(column)
        rows = np.flatnonzero(codes >= 0)
        shape = (len(codes), self.linear_width)
        return sparse.csr_matrix((np.ones(len(rows)), (rows, codes[rows])), shape=shape)

    def trees(self, column: pd.Series) -> np.ndarray:
        codes = self._codes(column)
        return np.where(codes >= 0, codes, np.nan)[:, None]

    def code_of_level(self) -> dict[str, int]:
        return dict.fromkeys(self.pooled, len(self.levels)) | {
            level: code for code, level in enumerate(self.levels)
        }

    def _codes(self, column: pd.Series) -> np.ndarray:
        """Each row's code, or -1 for a level that training never saw."""
        code_of = self.code_of_level()
        rows, levels = read_levels(column)
        return np.array([code_of.get(level, -1) for level in levels])[rows]
