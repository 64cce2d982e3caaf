"""A sheet of an xlsx workbook as a grid."""

import io
import re
import warnings
import zipfile
from itertools import islice
from typing import Any

import pyarrow as pa

from .._errors import UnspurError, listing
from . import limits
from .grid import Grid, as_text, chunked, column_of, no_rows
from .layout import Expected, find_layout
from .names import name_key
from .options import ReadOptions, option
from .sources import damaged
from .store import File

_UNCOMPUTED = re.compile(rb'<c (?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>')
_MOST_ROWS = 1_048_576  # The format's own limit.


def read_workbook(file: File, options: ReadOptions, expected: Expected, guesses: list[str]) -> Grid:
    import openpyxl

    with damaged(file.name, "xlsx"), warnings.catch_warnings():
        # openpyxl warns of styles and extensions that it drops; none of them holds a value.
        warnings.simplefilter("ignore")
        book = openpyxl.load_workbook(io.BytesIO(file.content), read_only=True, data_only=True)
        sheet = _chosen_sheet(book.worksheets, file.name, options.sheet, guesses)
        source = file.name if len(book.worksheets) == 1 else f"{file.name} (sheet {sheet.title!r})"
        skipped = options.skip_rows or 0
        values = _columns(sheet, skipped, source)
        if _has_uncomputed_formulas(file):
            guesses.append(
                f"{file.name} has formulas with no saved result, which read as missing; "
                "open it in a spreadsheet and save it to compute them."
            )

    def place(row: int) -> str:
        return f"row {skipped + row + 1} of {source}"

    texts = [chunked(pa.array(map(as_text, column), pa.string())) for column in values]
    table = find_layout(Grid.of(source, None, texts, place), options, expected, guesses)
    kept = table.whole().rows.tolist()
    columns = [column_of([values[at][row] for row in kept]) for at in table.positions]
    return Grid.of(source, table.names, columns, lambda row: place(kept[row]))


def _chosen_sheet(sheets: list[Any], source: str, wanted: str | int | None, guesses: list[str]) -> Any:
    for sheet in sheets:
        sheet.reset_dimensions()  # Many writers state a wrong size, which would cut rows off.
    titles = listing((repr(sheet.title) for sheet in sheets), 12)
    if wanted is not None:
        named = [
            sheet for sheet in sheets if isinstance(wanted, str) and name_key(sheet.title) == name_key(wanted)
        ]
        numbered = [sheet for number, sheet in enumerate(sheets, 1) if str(number) == str(wanted)]
        if not named and not numbered:
            raise UnspurError(
                f"{source} has no sheet {wanted!r}. Give {option('sheet')} one of {titles}, or a number from 1."
            )
        return min(named + numbered, key=lambda sheet: sheet.title != wanted)
    if len(sheets) == 1:
        return sheets[0]
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"] or sheets
    sizes = [_cells_at_the_top(sheet) for sheet in visible]
    chosen = next(sheet for sheet, size in zip(visible, sizes, strict=True) if size >= max(sizes) / 2)
    guesses.append(
        f"Read sheet {chosen.title!r} of {source}, which has {titles}; {option('sheet')} overrules that."
    )
    return chosen


def _cells_at_the_top(sheet: Any) -> int:
    """A table's size, roughly. Capped, so that the first real table wins over a wider one."""
    counts = (sum(value is not None for value in row) for row in islice(sheet.values, 30))
    return min(sum(count if count > 1 else 0 for count in counts), 80)


def _columns(sheet: Any, skipped: int, source: str) -> list[list[Any]]:
    rows, width, last = [], 0, 0
    for row in islice(sheet.values, min(skipped, _MOST_ROWS), _MOST_ROWS):
        end = len(row)
        while end and row[end - 1] in (None, ""):
            end -= 1
        rows.append(row[:end])
        if end:
            width, last = max(width, end), len(rows)
            limits.check_shape(last, width, source)
    if not width:
        raise no_rows(source)
    columns = [
        [row[at] if at < len(row) and row[at] != "" else None for row in rows[:last]] for at in range(width)
    ]
    margin = next(at for at, column in enumerate(columns) if column.count(None) < last)
    return columns[margin:]


def _has_uncomputed_formulas(file: File) -> bool:
    with zipfile.ZipFile(io.BytesIO(file.content)) as archive:
        parts = (archive.read(name) for name in archive.namelist() if name.startswith("xl/worksheets/sheet"))
        return any(b"<f" in part and _UNCOMPUTED.search(part) for part in parts)
