"""A sheet of a workbook as a grid: xlsx through openpyxl, and xls and ods through calamine."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple
from xml.parsers import expat

import numpy as np
import pyarrow as pa

from ..._errors import UnspurError, listing, require
from .. import limits
from ..grid import Block, Grid, as_text, column_of, no_rows, place_in
from ..header import HEAD_ROWS, Expected, find_top, trimmed
from ..layout import table_of
from ..names import name_key
from ..options import ReadOptions, option
from ..sources import File, damaged

_NO_RESULT = re.compile(rb'<c (?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>')
_ASKS_TO_COMPUTE = re.compile(rb'<calcPr [^>]*fullCalcOnLoad="(1|true)"')
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-F])_")  # How xlsx stores a carriage return, say.
_MOST_ROWS = 1_048_576  # The formats' own limit.
_CELL_BYTES = {"xlsx": 8, "xls": 32, "ods": 32}  # In memory, for an empty cell too.
_COMPUTE = "open it in a spreadsheet, recalculate it and save it"
_NO_RESULT_NOTE = "{} has formulas with no saved result, which read as missing; " + _COMPUTE + "."


class Sheet(NamedTuple):
    title: str
    is_visible: bool
    rows: Callable[[], Iterable[Sequence[Any]]]  # From the sheet's first row and column.


def read_workbook(file: File, kind: str, options: ReadOptions, expected: Expected, notes: list[str]) -> Grid:
    skipped = min(options.skip_rows or 0, _MOST_ROWS)
    with damaged(file.name, kind), warnings.catch_warnings():
        # openpyxl warns of styles and extensions that it drops; none of them holds a value.
        warnings.simplefilter("ignore")
        may_hold_zeros = _inspect_xlsx(file, notes) if kind == "xlsx" else False
        if kind == "ods":
            _inspect_ods(file, notes)
        sheets = _xlsx_sheets(file) if kind == "xlsx" else _calamine_sheets(file, kind)
        sheet = _chosen_sheet(sheets, file.name, options.sheet, notes)
        source = file.name if len(sheets) == 1 else f"{file.name} (sheet {sheet.title!r})"
        values = _columns(islice(sheet.rows(), skipped, _MOST_ROWS), file, kind, source)
        results = _formula_results(file, sheet) if may_hold_zeros else {}

    numbers, place = np.arange(len(values[0])) + skipped + 1, place_in(source, "row")
    lines = zip(
        numbers.tolist(), (trimmed(map(as_text, row)) for row in zip(*values, strict=True)), strict=True
    )
    head = dict(islice(((number, row) for number, row in lines if any(row)), HEAD_ROWS))
    if not head:
        raise no_rows(source)
    names, width, start = find_top(head, place, options, expected, notes)
    texts = [pa.array(map(as_text, column), pa.large_string()) for column in values]
    below = Block(numbers, texts).take(np.flatnonzero(numbers >= start))
    cells = Grid(source, names, width, lambda: [below], place)
    table = table_of(
        cells, [row for number, row in head.items() if number >= start], options, expected, notes
    )
    (kept,) = (block.rows for block in table.blocks())
    _check_computed(results, set(kept.tolist()), expected.is_transposed, source)
    rows = (kept - skipped - 1).tolist()
    columns = [column_of([values[at][row] for row in rows]) for at in table.positions]
    return Grid.of(source, table.names, Block(kept, columns))


def _xlsx_sheets(file: File, with_formulas: bool = False) -> list[Sheet]:
    """The sheets, through openpyxl. calamine would allocate a sheet's whole range before its size could be checked."""
    import openpyxl

    def rows(sheet: Any) -> Iterable[Sequence[Any]]:
        sheet.reset_dimensions()  # Many writers state a wrong size, which would cut rows off.
        return sheet.values

    book = openpyxl.load_workbook(io.BytesIO(file.content()), read_only=True, data_only=not with_formulas)
    return [Sheet(each.title, each.sheet_state == "visible", partial(rows, each)) for each in book.worksheets]


def _calamine_sheets(file: File, kind: str) -> list[Sheet]:
    calamine = require("python_calamine", "formats")

    def rows(title: str) -> Iterable[Sequence[Any]]:
        sheet = book.get_sheet_by_name(title)
        _check_extent(sheet.total_height + 1, sheet.total_width + 1, file, kind)
        return sheet.to_python(skip_empty_area=False)

    try:
        book = calamine.load_workbook(io.BytesIO(file.content()))
    except calamine.PasswordError as error:
        raise UnspurError(f"{file.name} is protected by a password. Save a copy without one.") from error
    return [
        Sheet(each.name, each.visible == calamine.SheetVisibleEnum.Visible, partial(rows, each.name))
        for each in book.sheets_metadata
        if each.typ == calamine.SheetTypeEnum.WorkSheet
    ]


def _chosen_sheet(sheets: list[Sheet], source: str, wanted: str | int | None, notes: list[str]) -> Sheet:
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
    notes.append(
        f"Read sheet {chosen.title!r} of {source}, which has {titles}; {option('sheet')} overrules that."
    )
    return chosen


def _cells_at_the_top(sheet: Sheet) -> int:
    """The number of values in a sheet's first rows.

    It is capped, so that the first real table wins over a wider one.
    """
    counts = (sum(value not in (None, "") for value in row) for row in islice(sheet.rows(), 30))
    return min(sum(count for count in counts if count > 1), 80)


def _columns(rows: Iterable[Sequence[Any]], file: File, kind: str, source: str) -> list[list[Any]]:
    """The values up to the last row and column that have one, without the empty columns on the left."""
    found: dict[int, dict[int, Any]] = {}
    width = characters = 0
    for number, row in enumerate(rows):
        if cells := {at: _plain(value) for at, value in enumerate(row) if value is not None and value != ""}:
            found[number], width = cells, max(width, max(cells) + 1)
            characters += sum(len(value) for value in cells.values() if type(value) is str)
            _check_extent(number + 1, width, file, kind)
            limits.check_packing(characters, file.size, file.name)  # Many cells can share one long text.
    if not found:
        raise no_rows(source)
    margin, height = min(map(min, found.values())), max(found) + 1
    columns: list[list[Any]] = [[None] * height for _ in range(margin, width)]
    for number, cells in found.items():
        for at, value in cells.items():
            columns[at - margin][number] = value
    return columns


def _plain(value: Any) -> Any:
    if type(value) is str and "_x0" in value:
        return _ESCAPED_CONTROL.sub(lambda found: chr(int(found[1], 16)), value)
    if type(value) is datetime.date:  # calamine returns midnight as a date, but a column needs one type.
        return datetime.datetime.combine(value, datetime.time())
    return value.total_seconds() if type(value) is datetime.timedelta else value


def _check_extent(height: int, width: int, file: File, kind: str) -> None:
    remedy = f"Delete the cells that lie far from its table, as far as row {height:,} and column {width:,}."
    limits.check_packing(_CELL_BYTES[kind] * height * width, file.size, file.name, remedy)
    limits.check_shape(height, width, file.name)


def _inspect_ods(file: File, notes: list[str]) -> None:
    """Check an ods file's expanded size before calamine opens it, and note formulas that have no result.

    A few bytes can repeat a cell a billion times, and calamine aborts the process when it runs out of memory.
    """
    row = column = height = width = cells_before = characters = 0
    row_repeats = column_repeats = 1
    note = _NO_RESULT_NOTE.format(file.name)

    def opened(tag: str, attributes: dict[str, str]) -> None:
        nonlocal row, column, height, width, cells_before, row_repeats, column_repeats
        if tag == "table:table":  # calamine holds all sheets at once.
            cells_before, row, height, width = cells_before + height * width, 0, 0, 0
        elif tag == "table:table-row":
            row, column = row + (row_repeats := int(attributes.get("table:number-rows-repeated", 1))), 0
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            column += (column_repeats := int(attributes.get("table:number-columns-repeated", 1)))
            has_value = any(name.startswith("office:") for name in attributes)
            if "table:formula" in attributes and not has_value and note not in notes:
                notes.append(note)
            if has_value or "table:formula" in attributes:
                height, width = row, max(width, column)
                _check_extent(height + cells_before // width, width, file, "ods")
                count_text(attributes.get("office:string-value", "") + attributes.get("table:formula", ""))

    def count_text(text: str) -> None:
        nonlocal characters
        characters += 0 if text.isspace() else len(text) * row_repeats * column_repeats
        limits.check_packing(characters, file.size, file.name, "Save it as CSV.")

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.CharacterDataHandler = opened, count_text
    with file.open() as stream, zipfile.ZipFile(stream) as archive:
        if b"encryption-data" not in archive.read("META-INF/manifest.xml"):
            parser.ParseFile(archive.open("content.xml"))


def _inspect_xlsx(file: File, notes: list[str]) -> bool:
    """Whether formulas may hold a placeholder: XlsxWriter stores 0, and asks the spreadsheet to compute on opening."""
    has_zeros = asks_to_compute = False
    with file.open() as stream, zipfile.ZipFile(stream) as archive:
        for name in archive.namelist():
            is_relevant = name.startswith(("xl/workbook.xml", "xl/worksheets/sheet"))
            part = archive.read(name) if is_relevant else b""
            if b"purl.oclc.org/ooxml/spreadsheetml" in part[:1000]:
                raise UnspurError(
                    f"{file.name} is a Strict Open XML workbook, which is not read. Save it as an ordinary Excel "
                    "workbook, or as CSV."
                )
            if b"<f" in part and _NO_RESULT.search(part):
                notes.append(_NO_RESULT_NOTE.format(file.name))
            has_zeros |= b"</f><v>0</v>" in part
            asks_to_compute |= bool(_ASKS_TO_COMPUTE.search(part))
    return has_zeros and asks_to_compute


def _formula_results(file: File, sheet: Sheet) -> dict[tuple[int, int], Any]:
    """The saved result of each formula, by its row's number and its column."""
    written = next(each for each in _xlsx_sheets(file, with_formulas=True) if each.title == sheet.title)
    return {
        (row, column): result
        for row, both in enumerate(zip(written.rows(), sheet.rows(), strict=True), 1)
        for column, (formula, result) in enumerate(zip(*both, strict=True))
        if formula != result
    }


def _check_computed(
    results: dict[tuple[int, int], Any], rows: set[int], is_transposed: bool, source: str
) -> None:
    """Stop if all the formulas of a column have the result 0, which is then a placeholder."""
    results = {cell: each for cell, each in results.items() if cell[0] in rows and str(each)[:1] != "#"}
    axis = 0 if is_transposed else 1
    real = {cell[axis] for cell, result in results.items() if result != 0 or result is False}
    if placeholders := [cell[0] for cell in results if cell[axis] not in real]:
        raise UnspurError(
            f"The formulas from row {min(placeholders)} of {source} were never computed: the program that wrote "
            f"the file stored 0 for each. To get their values, {_COMPUTE}."
        )
