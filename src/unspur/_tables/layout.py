"""The rows and columns of data below the header of a text file or a sheet, and notes on what was left out."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._errors import listing
from .grid import Block, Grid, no_rows
from .header import Expected, Row, could_be_names, filled, left_out, shown, trimmed
from .options import ReadOptions, option
from .values.cells import ColumnBlock, is_among, trim
from .values.numbers import to_numbers
from .values.survey import is_number_or_date

_SUMS = r"(grand |sub-?)?(totals?|totaal|totale|summe|gesamt|итого|合计|合計)\s*:?"
# "Sum", "average" and "mean" may also be ordinary values, so such a row's numbers must match the column totals.
TOTAL = re.compile(rf"{_SUMS}|(sum|summa|suma|average|mean)\s*:?", re.IGNORECASE)
_MOST_NOTES = 10
_MANY_ROWS = 1000
_ROUNDING = 2e-3  # A sum or a mean may be shown to three digits.


def table_of(
    cells: Grid, head: list[Row], options: ReadOptions, expected: Expected, notes: list[str]
) -> Grid:
    """The grid of data, without empty columns, empty rows, repeated headers and the footer.

    `cells` are all text, and `head` has their first rows. Each pass adds the same notes, and repeats are removed later.
    """
    names, used = cells.names, list(range(cells.width))
    unnamed = (at for at in used if not (names and names[at]))
    empty = {at for at in unnamed if not any(any(row[at : at + 1]) for row in head)}
    for block in cells.blocks() if empty else ():
        empty = {at for at in empty if _rows_equal_to(Block(block.rows, [block.columns[at]]), [""]).all()}
    if names:
        used = [at for at in used if at not in empty]
    # Without names a column is known by its position, so only those at the end can go.
    while not names and len(used) not in expected.widths and used[-1] in empty:
        used.pop()
    if unused := sorted(empty - set(used)):
        notes.append(f"Left out column {listing(at + 1 for at in unused)}, with no name and no values.")

    def blocks() -> Iterator[Block]:
        for block in _rows_of_data(cells, options, notes):
            yield Block(block.rows, [block.columns[at] for at in used])

    return replace(
        cells, names=names and [names[at] for at in used], width=len(used), blocks=blocks, positions=used
    )


def _rows_of_data(cells: Grid, options: ReadOptions, notes: list[str]) -> Iterator[Block]:
    """Without empty rows and repeats of the header. In a table of one column, an empty line is a missing value."""
    header = cells.names or []
    may_repeat = options.header is None and cells.width > 1 and could_be_names(header)
    found: dict[str, list[int]] = {}  # The first row and the count.
    has_data = False
    for block, is_blank in _without_footer(cells, options.totals, notes):
        is_repeat = _rows_equal_to(block, header) if may_repeat else np.zeros_like(is_blank)
        for what, chosen in (("with no values", is_blank), ("repeating the header", is_repeat)):
            if chosen.any():
                found.setdefault(what, [int(block.rows[chosen.argmax()]), 0])[1] += int(chosen.sum())
        if (is_data := ~is_repeat & (~is_blank | (cells.width == 1))).any():
            has_data = True
            yield block.take(np.flatnonzero(is_data))
    if not has_data:
        raise no_rows(cells.source)
    if found and cells.width == 1:
        notes.append(f"Took the empty lines of {cells.source}, which has one column, as missing values.")
    else:
        notes += [left_out(what, count, cells.place(first)) for what, (first, count) in found.items()]


def _without_footer(cells: Grid, totals: bool | None, notes: list[str]) -> Iterator[tuple[Block, np.ndarray]]:
    """Each block with a mask of its empty rows, without the footer of totals and notes.

    The footer may span two blocks, so the last two non-empty blocks are joined before it is looked for.
    """
    earlier: list[tuple[Block, np.ndarray]] = []
    held: list[tuple[Block, np.ndarray]] = []
    for block in cells.blocks():
        if not (is_blank := _rows_equal_to(block, [""] * cells.width)).all():
            yield from earlier
            earlier, held = held, []
        held.append((block, is_blank))
    if held:
        blocks, masks = zip(*earlier, held[0], strict=True)
        block, is_blank = Block.joined(blocks), np.concatenate(masks)
        kept = np.flatnonzero(~is_blank)
        if totals is not False and len(kept):
            kept = _without_totals(cells, block, _without_footnotes(cells, block, kept, notes), totals, notes)
        if len(kept):
            yield block.take(np.arange(kept[-1] + 1)), is_blank[: kept[-1] + 1]


def _without_footnotes(cells: Grid, block: Block, kept: np.ndarray, notes: list[str]) -> np.ndarray:
    """Remove footnotes from the row positions `kept`. They are text in the first column, below an empty row."""
    gaps = np.flatnonzero(np.diff(tail := kept[-_MOST_NOTES:]) > 1)
    if cells.width < 3 or not len(gaps):
        return kept
    remarks = [_row(block, at) for at in tail[gaps[-1] + 1 :]]
    if not all(filled(row) == [row[0]] and could_be_names(row) for row in remarks):
        return kept
    place = cells.place(int(block.rows[kept[-len(remarks)]]))
    remedy = f"{option('totals', False)} keeps such rows"
    notes.append(left_out(f"of notes ({shown(remarks[0])})", len(remarks), place, remedy))
    return kept[: -len(remarks)]


def _without_totals(
    cells: Grid, block: Block, kept: np.ndarray, totals: bool | None, notes: list[str]
) -> np.ndarray:
    """Remove a last row of totals from the row positions `kept`.

    Such a row has numbers, and either one word such as Total or an empty cell, which no row above has in that column.
    """
    row, place, above = _row(block, kept[-1]), cells.place(int(block.rows[kept[-1]])), block.take(kept[:-1])
    words = [at for at, cell in enumerate(row) if cell not in ("", "-") and not is_number_or_date(cell)]
    marks = [at for at, cell in enumerate(row) if (TOTAL.fullmatch(cell) if words else not cell)]
    are_sums = (
        _adds_up(cell, column)
        for cell, column in zip(row, above.columns, strict=True)
        if is_number_or_date(cell)
    )
    is_new = len(kept) > 1 and not all(is_among(above.columns[at], [row[at]]).any() for at in marks)
    is_totals = False
    if is_new and len(words) == 1 and any(map(is_number_or_date, row)):
        # A firm may be called Total.
        is_plain = "" in row and re.fullmatch(_SUMS, row[words[0]], re.IGNORECASE)
        over = _row(block, kept[-2])[words[0]]
        is_totals = bool(is_plain) or is_number_or_date(over) or bool(TOTAL.fullmatch(over)) or any(are_sums)
        if not (totals or is_totals):
            notes.append(f"Kept {place} ({shown(row)}) as data; {option('totals', True)} leaves it out.")
    elif is_new and not words and not totals and len(kept) > 3 and all(are_sums):
        notes.append(
            f"Kept {place} ({shown(row)}), which may hold totals; {option('totals', True)} leaves it out."
        )
    if not (totals or is_totals):
        return kept
    notes.append(left_out(f"of totals ({shown(row)})", 1, place, f"{option('totals', False)} keeps it"))
    # A row of means may follow that of sums.
    return kept[:-1] if totals else _without_totals(cells, block, kept[:-1], None, notes)


def _adds_up(cell: str, column: pa.Array) -> bool:
    """Whether the cell is the column's sum or mean.

    Of a long file only the last rows are in memory, so a number far above them all also counts as their sum.
    """
    cells = ColumnBlock(pa.concat_arrays([column, pa.array([cell], column.type)]))
    for mark in ".,":
        numbers = cells.by_row(to_numbers(cells, mark))
        terms, total = numbers[:-1][np.isfinite(numbers[:-1])], numbers[-1]
        if len(terms) > _MANY_ROWS and abs(total) > max(terms.sum(), 10 * abs(terms).max()):
            return True
        summaries = (terms.sum(), terms.mean()) if len(terms) else ()
        if any(math.isclose(total, each, rel_tol=_ROUNDING) for each in summaries):
            return True
    return False


def _row(block: Block, at: int) -> Row:
    return trimmed(column[at].as_py() for column in block.columns)


def _rows_equal_to(block: Block, row: Row) -> np.ndarray:
    """A mask of the rows that equal `row`. Each column checks only the rows that have matched so far."""
    is_equal, among = np.zeros(len(block.rows), bool), np.arange(len(block.rows))
    for cell, column in zip(row, block.columns, strict=True):
        some = column if len(among) == len(column) else column.take(among)
        if not len(among := among[np.asarray(pc.equal(trim(some), cell))]):
            break
    is_equal[among] = True
    return is_equal
