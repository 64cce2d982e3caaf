"""Tell a last row of totals from a row of data."""

import math
import re
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .grid import Piece
from .header import Row, filled, is_figure

TOTAL = re.compile(
    r"(grand |sub-?)?(totals?|totaal|totale|sum|summe|summa|suma|gesamt|average|mean|итого|合计|合計)\s*:?",
    re.IGNORECASE,
)
_MARKS = ((".", ","), (",", "."))  # Of decimals and of thousands.


def may_be_totals(row: Row) -> bool:
    """Whether the row is figures with one word such as Total, or figures and blanks."""
    cells = filled(row)
    if len(cells) == len(row) and not any(map(TOTAL.fullmatch, cells)):
        return False
    words = [cell for cell in cells if not is_figure(cell) and cell != "-"]
    return len(words) < len(cells) and len(words) <= 1 and all(map(TOTAL.fullmatch, words))


def is_totals(row: Row, previous: Row, n_above: int, above: Callable[[], Iterable[Piece]]) -> bool:
    """Each call of `above` is a pass over the rows above."""

    def occurs(cell: str, at: int) -> bool:
        return any(pc.any(pc.equal(piece.columns[at], cell)).as_py() for piece in above())

    at = next((at for at, cell in enumerate(row) if TOTAL.fullmatch(cell)), None)
    if at is None:
        blank_under_full = any(not cell and not occurs("", at) for at, cell in enumerate(row))
        return n_above > 2 and blank_under_full and all(_are_sums(row, above))
    if occurs(row[at], at):
        return False
    return "" in row or is_figure(previous[at]) or any(_are_sums(row, above))


def _are_sums(row: Row, above: Callable[[], Iterable[Piece]]) -> Iterator[bool]:
    """For each figure of the row. The first mostly settles the matter, so it has a pass of its own."""
    figures = [at for at, cell in enumerate(row) if is_figure(cell)]
    for some in filter(None, (figures[:1], figures[1:])):
        tallies = sum(np.array([_tallies(piece.columns[at]) for at in some]) for piece in above())
        for at, own in zip(some, np.asarray(tallies), strict=True):
            totals = (_numbers(pa.array([row[at]]), *marks) for marks in _MARKS)
            # Small counts add up by chance: 1 is the sum of 0, 1 and 0.
            yield any(
                len(total) and terms > 1 and math.isclose(added, total[0].as_py(), rel_tol=1e-4)
                for total, (added, terms) in zip(totals, own, strict=True)
            )


def _tallies(column: pa.ChunkedArray) -> list[tuple[float, int]]:
    """The sum and the count of terms other than 0, under each decimal mark."""
    readings = (_numbers(column, *marks).to_numpy() for marks in _MARKS)
    return [(float(numbers.sum()), int(np.count_nonzero(numbers))) for numbers in readings]


def _numbers(cells: pa.ChunkedArray, decimal: str, thousands: str) -> pa.ChunkedArray:
    bare = pc.replace_substring_regex(cells, f"[{thousands} \u00a0\u202f'$€£]", "")
    bare = pc.replace_substring(bare, decimal, ".")
    return bare.filter(pc.match_substring_regex(bare, r"^-?[0-9]+(\.[0-9]*)?$")).cast(pa.float64())
