"""A sheet of a workbook as a grid: xlsx through openpyxl, and xls and ods through calamine."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa

from .._errors import UnspurError, listing, require
from . import limits
from .grid import Grid, as_text, chunked, column_of, no_rows
from .layout import Expected, find_layout
from .names import name_key
from .options import ReadOptions, option
from .sources import File, damaged

_NO_RESULT = re.compile(rb'<c (?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>')
_ZERO_RESULT = re.compile(rb"</f><v>0</v>")
_ASKS_TO_COMPUTE = re.compile(rb'<calcPr [^>]*fullCalcOnLoad="(1|true)"')
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-F])_")  # How the format stores a carriage return, say.
_MOST_ROWS = 1_048_576  # The formats' own limit.
_CELL_BYTES = 32  # In calamine's memory, empty ones too.
_COMPUTE = "open it in a spreadsheet, recalculate it and save it"


class Sheet(NamedTuple):
    title: str
    is_visible: bool
    rows: Callable[[], Iterable[Sequence[Any]]]  # From the sheet's first row and column.


def read_workbook(
    file: File, kind: str, options: ReadOptions, expected: Expected, guesses: list[str]
) -> Grid:
    skipped = options.skip_rows or 0
    with damaged(file.name, kind), warnings.catch_warnings():
        # openpyxl warns of styles and extensions that it drops; none of them holds a value.
        warnings.simplefilter("ignore")
        sheets = _xlsx_sheets(file) if kind == "xlsx" else _calamine_sheets(file)
        sheet = _chosen_sheet(sheets, file.name, options.sheet, guesses)
        source = file.name if len(sheets) == 1 else f"{file.name} (sheet {sheet.title!r})"
        values = _columns(sheet, skipped, source)
        results = _doubtful_results(file, sheet, guesses) if kind == "xlsx" else {}

    def place(row: int) -> str:
        return f"row {skipped + row + 1} of {source}"

    texts = [chunked(pa.array(map(as_text, column), pa.string())) for column in values]
    table = find_layout(Grid.of(source, None, texts, place), options, expected, guesses)
    kept = table.whole().rows.tolist()
    if inside := _uncomputed(results, {skipped + row for row in kept}, expected.is_turned):
        raise UnspurError(
            f"The formulas from {place(min(inside) - skipped)} were never computed: the program that wrote "
            f"the file stored 0 for each. To get their values, {_COMPUTE}."
        )
    columns = [column_of([values[at][row] for row in kept]) for at in table.positions]
    return Grid.of(source, table.names, columns, lambda row: place(kept[row]))


def _xlsx_sheets(file: File, with_formulas: bool = False) -> list[Sheet]:
    """calamine reads xlsx too, but holds a sheet's whole rectangle, and so refuses one with a stray far cell."""
    import openpyxl

    def rows(sheet: Any) -> Iterable[Sequence[Any]]:
        sheet.reset_dimensions()  # Many writers state a wrong size, which would cut rows off.
        return ([_unescaped(cell) if type(cell) is str else cell for cell in row] for row in sheet.values)

    book = openpyxl.load_workbook(io.BytesIO(file.content), read_only=True, data_only=not with_formulas)
    return [Sheet(each.title, each.sheet_state == "visible", partial(rows, each)) for each in book.worksheets]


def _unescaped(text: str) -> str:
    return _ESCAPED_CONTROL.sub(lambda found: chr(int(found[1], 16)), text) if "_x0" in text else text


def _calamine_sheets(file: File) -> list[Sheet]:
    calamine = require("python_calamine", "formats")

    def rows(title: str) -> Iterable[Sequence[Any]]:
        sheet = book.get_sheet_by_name(title)
        height, width = sheet.total_height + 1, sheet.total_width + 1
        limits.check_shape(height, width, file.name)
        limits.check_packing(_CELL_BYTES * height * width, file.size, file.name)
        # A column holds one type, and midnight comes as a bare day.
        midnight = partial(datetime.datetime.combine, time=datetime.time())
        cells = sheet.to_python(skip_empty_area=False)
        return ([midnight(cell) if type(cell) is datetime.date else cell for cell in row] for row in cells)

    try:
        book = calamine.load_workbook(io.BytesIO(file.content))
    except calamine.PasswordError as error:
        raise UnspurError(f"{file.name} is protected by a password. Save a copy without one.") from error
    return [
        Sheet(each.name, each.visible == calamine.SheetVisibleEnum.Visible, partial(rows, each.name))
        for each in book.sheets_metadata
        if each.typ == calamine.SheetTypeEnum.WorkSheet
    ]


def _chosen_sheet(sheets: list[Sheet], source: str, wanted: str | int | None, guesses: list[str]) -> Sheet:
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
    visible = [sheet for sheet in sheets if sheet.is_visible] or sheets
    sizes = [_cells_at_the_top(sheet) for sheet in visible]
    chosen = next(sheet for sheet, size in zip(visible, sizes, strict=True) if size >= max(sizes) / 2)
    guesses.append(
        f"Read sheet {chosen.title!r} of {source}, which has {titles}; {option('sheet')} overrules that."
    )
    return chosen


def _cells_at_the_top(sheet: Sheet) -> int:
    """A table's size, roughly. Capped, so that the first real table wins over a wider one."""
    counts = (sum(value not in (None, "") for value in row) for row in islice(sheet.rows(), 30))
    return min(sum(count if count > 1 else 0 for count in counts), 80)


def _columns(sheet: Sheet, skipped: int, source: str) -> list[list[Any]]:
    rows, width, last = [], 0, 0
    for row in islice(sheet.rows(), min(skipped, _MOST_ROWS), _MOST_ROWS):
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


def _uncomputed(results: Mapping[tuple[int, int], Any], rows: set[int], is_turned: bool) -> set[int]:
    """Those of the rows whose 0 only holds a place. Any other value in a column shows that its results are real."""
    results = {cell: each for cell, each in results.items() if cell[0] in rows and str(each)[:1] != "#"}
    axis = 0 if is_turned else 1
    real = {cell[axis] for cell, result in results.items() if result != 0 or result is False}
    return {cell[0] for cell in results if cell[axis] not in real}


def _doubtful_results(file: File, sheet: Sheet, guesses: list[str]) -> dict[tuple[int, int], Any]:
    """By row and column. XlsxWriter stores 0, and asks the spreadsheet to compute all on opening.

    Formulas with no result at all get a note.
    """
    with zipfile.ZipFile(io.BytesIO(file.content)) as archive:
        parts = [archive.read(name) for name in archive.namelist() if name.startswith("xl/worksheets/sheet")]
        books = [archive.read(name) for name in archive.namelist() if name == "xl/workbook.xml"]
    if any(b"<f" in part and _NO_RESULT.search(part) for part in parts):
        guesses.append(f"{file.name} has formulas with no saved result, which read as missing; {_COMPUTE}.")
    if not (any(map(_ASKS_TO_COMPUTE.search, books)) and any(map(_ZERO_RESULT.search, parts))):
        return {}
    written = next(each for each in _xlsx_sheets(file, with_formulas=True) if each.title == sheet.title)
    return {
        (row, column): result
        for row, both in enumerate(zip(written.rows(), sheet.rows(), strict=True))
        for column, (formula, result) in enumerate(zip(*both, strict=True))
        if formula != result
    }
