"""Tell a last row of totals from a row of data."""

import math
import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from .header import Row, filled, is_figure

TOTAL = re.compile(
    r"(grand |sub-?)?(totals?|totaal|totale|sum|summe|summa|suma|gesamt|average|mean|итого|合计|合計)\s*:?",
    re.IGNORECASE,
)


def may_be_totals(row: Row) -> bool:
    """Whether the row is figures with one word such as Total, or figures and blanks."""
    cells = filled(row)
    if len(cells) == len(row) and not any(map(TOTAL.fullmatch, cells)):
        return False
    words = [cell for cell in cells if not is_figure(cell) and cell != "-"]
    return len(words) < len(cells) and len(words) <= 1 and all(map(TOTAL.fullmatch, words))


def is_totals(row: Row, above: Sequence[pa.ChunkedArray]) -> bool:
    sums = (_is_sum(cell, column) for cell, column in zip(row, above, strict=True) if is_figure(cell))
    at = next((at for at, cell in enumerate(row) if TOTAL.fullmatch(cell)), None)
    if at is None:
        blank_under_full = any(
            not cell and pc.all(pc.not_equal(column, "")).as_py()
            for cell, column in zip(row, above, strict=True)
        )
        return len(above[0]) > 2 and blank_under_full and all(sums)
    if pc.any(pc.equal(above[at], row[at])).as_py():
        return False
    return "" in row or is_figure(above[at][-1].as_py()) or any(sums)


def _is_sum(cell: str, column: pa.ChunkedArray) -> bool:
    for decimal, thousands in (".,", ",."):
        total, parts = (_numbers(cells, decimal, thousands) for cells in (pa.array([cell]), column))
        # Small counts add up by chance: 1 is the sum of 0, 1 and 0.
        telling = len(total) and pc.sum(pc.not_equal(parts, 0), min_count=0).as_py() > 1
        if telling and math.isclose(pc.sum(parts).as_py(), total[0].as_py(), rel_tol=1e-4):
            return True
    return False


def _numbers(cells: pa.ChunkedArray, decimal: str, thousands: str) -> pa.ChunkedArray:
    bare = pc.replace_substring_regex(cells, f"[{thousands} \u00a0\u202f'$€£]", "")
    bare = pc.replace_substring(bare, decimal, ".")
    return bare.filter(pc.match_substring_regex(bare, r"^-?[0-9]+(\.[0-9]*)?$")).cast(pa.float64())
