"""The rows and columns of data below the header of a text file or a sheet, and notes on what was left out."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._errors import listing
from .grid import Block, Grid, no_rows
from .header import Expected, Row, could_be_names, filled, left_out, shown, trimmed
from .options import ReadOptions, option
from .values.cells import Cells, is_among, trim
from .values.numbers import to_numbers
from .values.survey import is_figure

TOTAL = re.compile(
    r"(grand |sub-?)?(totals?|totaal|totale|sum|summe|summa|suma|gesamt|average|mean|итого|合计|合計)\s*:?",
    re.IGNORECASE,
)
_MOST_NOTES = 10
_MANY_ROWS = 1000


def table_of(
    cells: Grid, head: list[Row], options: ReadOptions, expected: Expected, notes: list[str]
) -> Grid:
    """`cells` are all text, and `head` has their first rows. Each pass adds the same notes, which are shown once."""
    names, used = cells.names, list(range(cells.width))
    empty = {
        at for at in used if not (names and names[at]) and not any(any(row[at : at + 1]) for row in head)
    }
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
    for block, is_blank in _above_closing_rows(cells, options.totals, notes):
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


def _above_closing_rows(
    cells: Grid, totals: bool | None, notes: list[str]
) -> Iterator[tuple[Block, np.ndarray]]:
    """Each block with a mask of its empty rows. The last two that have values are held back, and judged as one."""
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
            kept = _without_totals(cells, block, _without_notes(cells, block, kept, notes), totals, notes)
        if len(kept):
            yield block.take(np.arange(kept[-1] + 1)), is_blank[: kept[-1] + 1]


def _without_notes(cells: Grid, block: Block, kept: np.ndarray, notes: list[str]) -> np.ndarray:
    """Notes are remarks in the first column, below an empty row. `kept` are positions in the block."""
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
    row, place = _row(block, kept[-1]), cells.place(int(block.rows[kept[-1]]))
    is_named = any(map(TOTAL.fullmatch, row))
    if totals or (len(kept) > 1 and _is_totals(row, block.take(kept[:-1]).columns)):
        notes.append(left_out(f"of totals ({shown(row)})", 1, place, f"{option('totals', False)} keeps it"))
        # A row of means may follow that of sums.
        return _without_totals(cells, block, kept[:-1], None, notes) if is_named and not totals else kept[:-1]
    if is_named and any(map(is_figure, row)):
        notes.append(f"Kept {place} ({shown(row)}) as data; {option('totals', True)} leaves it out.")
    return kept


def _is_totals(row: Row, above: Sequence[pa.Array]) -> bool:
    """Figures, with a word such as Total or an empty cell, where the rows `above` in the last block have none."""
    figures = [at for at, cell in enumerate(row) if is_figure(cell)]
    words = [at for at, cell in enumerate(row) if cell not in ("", "-") and not is_figure(cell)]
    marks = words or [at for at, cell in enumerate(row) if not cell]
    if not figures or len(words) > 1 or all(is_among(above[at], [row[at]]).any() for at in marks):
        return False
    are_sums = (_is_sum(row[at], above[at]) for at in figures)
    if not words:
        return len(above[0]) > 2 and all(are_sums)
    # A firm may be called Total.
    is_plain = "" in row or is_figure(above[words[0]][-1].as_py().strip())
    return bool(TOTAL.fullmatch(row[words[0]])) and (is_plain or any(are_sums))


def _is_sum(cell: str, column: pa.Array) -> bool:
    """Of a long file only the last block is at hand, whose sum the total then exceeds."""
    cells = Cells(pa.concat_arrays([column, pa.array([cell], column.type)]))
    for mark in ".,":
        *terms, total = np.nan_to_num(cells.by_row(to_numbers(cells, mark)))
        is_far_above = len(terms) > _MANY_ROWS and abs(total) > max(sum(terms), 10 * max(map(abs, terms)))
        # Small counts add up by chance: 1 is the sum of 0, 1 and 0.
        if np.count_nonzero(terms) > 1 and (math.isclose(total, sum(terms), rel_tol=1e-4) or is_far_above):
            return True
    return False


def _row(block: Block, at: int) -> Row:
    return trimmed(column[at].as_py() for column in block.columns)


def _rows_equal_to(block: Block, row: Row) -> np.ndarray:
    """A mask. Each column looks only at the rows that all columns before it matched, which is seldom any."""
    is_equal, among = np.zeros(len(block.rows), bool), np.arange(len(block.rows))
    for cell, column in zip(row, block.columns, strict=True):
        some = column if len(among) == len(column) else column.take(among)
        if not len(among := among[np.asarray(pc.equal(trim(some), cell))]):
            break
    is_equal[among] = True
    return is_equal
