"""Tell titles, the header and a row of units from data, by the first rows of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from .._errors import UnspurError, counted, listing
from .grid import SPACES, Place
from .names import name_key
from .options import ReadOptions, option
from .values.survey import is_number_or_date, is_word

Row = Sequence[str]  # Trimmed cells.
Head = dict[int, Row]  # The first rows that have values, by number. In a text file their widths may differ.

HEAD_ROWS = 200
COMMENT = ("#", "//", "```")
_JUDGED_COLUMNS = 200
_YEAR = re.compile(r"(19|20)[0-9]{2}")
# What stands below a name in a row of units, or in the rule that a database client draws.
_UNIT = re.compile(r"[(\[].*[)\]]|[-–—:+]*|units?:?", re.IGNORECASE)


class Expected(NamedTuple):
    """What is known of a file's columns in advance, from training, the options or an earlier file."""

    keys: frozenset[str] = frozenset()  # Names, as `name_key` gives them.
    widths: frozenset[int] = frozenset()
    header: bool = True
    is_transposed: bool = False

    def count_known(self, row: Row) -> int:
        return len(self.keys.intersection(map(name_key, filled(row)))) if self.keys else 0


class Top(NamedTuple):
    """The column names, if any, and where the data starts."""

    names: list[str] | None
    width: int
    start: int  # The number of the first row that may hold data.


def find_top(
    head: Head, place: Place, options: ReadOptions, expected: Expected, notes: list[str], separator: str = ""
) -> Top:
    """Find the header, skipping titles above it and a row of units below it. Each guess is added to `notes`."""
    numbers, rows = list(head), list(head.values())
    if options.skip_rows is None and (titles := _count_titles(head, expected.is_transposed)):
        remedy = f"{option('skip_rows')} overrules that"
        notes.append(left_out(f"above the table ({shown(rows[0])})", titles, place(numbers[0]), remedy))
        numbers, rows = numbers[titles:], rows[titles:]
    # With commas, an extra cell may come from a decimal comma, so row names are assumed only in a transposed table.
    if options.header is not False and (separator != "," or expected.is_transposed) and _has_row_names(rows):
        rows[0], remedy = ["row_name", *rows[0]], f"{option('names')} overrules that"
        notes.append(
            f"Named the first column 'row_name', since {place(numbers[0])} is one name short; {remedy}."
        )
    # A header may end in a separator that the rows lack, or the other way round.
    width, usual = len(rows[0]), usual_width(rows)
    if not any(any(row[min(usual, width) :]) for row in rows if len(row) in (usual, width)):
        width = usual
    first, *body = ([*row, *[""] * width][:width] for row in rows[:50])
    header = options.header
    if header is None:
        verdict = _is_header(first, [row for row in body if row != first], expected, place(numbers[0]))
        header = expected.header if verdict is None else verdict
        if not header or verdict is None or not could_be_names(first):
            taken = "the columns' names" if header else "data, not as names"
            notes.append(
                f"Took {place(numbers[0])} as {taken}; {option('header', not header)} overrules that."
            )
        if header and len(body) > 1 and _is_units(body[0], body[1:], options.missing):
            remedy = f"{option('header', True)} keeps it"
            notes.append(left_out(f"of units or dashes ({shown(body[0])})", 1, place(numbers[1]), remedy))
            numbers = numbers[1:]
    if not header:
        return Top(None, width, numbers[0])
    # In a table of one column, an empty line below the header is a missing value.
    below = numbers[0] + 1 + len(re.findall(r"\r\n?|\n", "".join(first)))
    return Top(first, width, numbers[1] if width > 1 and numbers[1:] else below)


def trimmed(cells: Iterable[str]) -> Row:
    return [cell.strip(SPACES) for cell in cells]


def filled(row: Row) -> list[str]:
    return [cell for cell in row if cell]


def shown(row: Row) -> str:
    return repr(listing((cell[:30] for cell in filled(row)), 3))


def left_out(what: str, count: int, place: str, remedy: str = "") -> str:
    """The note that some rows were skipped."""
    rows, where = counted(count, "row"), "at" if count == 1 else "from"
    return f"Left out {rows} {what} {where} {place}" + (f"; {remedy}." if remedy else ".")


def could_be_names(row: Row) -> bool:
    """Whether the row has values, and none is a number or a date."""
    return any(row) and not any(map(is_number_or_date, filled(row)[:_JUDGED_COLUMNS]))


def usual_width(rows: Iterable[Row]) -> int:
    """The commonest row width above 1. Wide rows get more weight, so that a few outweigh a preamble of short lines."""
    counts = Counter(len(row) for row in rows if len(row) > 1)
    return max(counts, key=lambda width: (counts[width] * min(width, 4), width), default=1)


def _count_titles(head: Head, is_transposed: bool) -> int:
    """How many of the first rows are titles, export details, comments or names of groups of columns."""
    numbers, rows = list(head), list(head.values())
    width = usual_width([row for row in rows if not row[0].startswith(COMMENT)] or rows)
    full_width = [
        at for at, row in enumerate(rows) if len(row) == width and not row[0].startswith(("# ", "// "))
    ]
    if not full_width:
        return 0
    start = full_width[_count_sparse_rows([rows[at] for at in full_width], is_transposed)]
    above = head.get(numbers[start] - 1, [""])
    has_header = could_be_names(rows[start]) and any(
        is_number_or_date(cell) for row in rows[start:] for cell in row[:50]
    )
    if above[0].startswith(COMMENT):
        is_header_above = len(above) == width > 1 and not has_header  # NumPy writes its header as a comment.
    else:
        # A header of another width than its rows must be reported, and not skipped.
        lacks_row_names = is_transposed and len(above) == width - 1
        is_header_above = (
            len(above) != width and len(filled(above)) > 1 and (lacks_row_names or not has_header)
        )
    return start - is_header_above


def _count_sparse_rows(rows: Sequence[Row], is_transposed: bool) -> int:
    """The number of leading rows that are titles or group headings, among rows of equal width.

    A title leaves most cells empty, and group headings repeat or leave gaps.
    """
    counts = [len(filled(row)) for row in rows]
    start = next(at for at, count in enumerate(counts) if count > max(counts) / 2)
    # In a transposed table, a row of words is data, such as the label.
    for at in range(start + 1, 0 if is_transposed else len(rows) - 1):
        if not could_be_names(rows[at]):
            break
        above = _cells_above_numbers(rows[at], rows[at + 1 :])
        is_fuller = len(set(filled(rows[at]))) > len(set(filled(rows[start])))
        if is_fuller and _count_words(above) >= min(2, len(above)) > 0:
            start = at
    are_lone_words = len(rows[0]) > 2 and all(
        len(filled(row)) == 1 and could_be_names(row) for row in rows[:start]
    )
    # With no header below them, other rows with many gaps are data.
    return start if are_lone_words or could_be_names(rows[start]) else 0


def _has_row_names(rows: Sequence[Row]) -> bool:
    """Whether each row opens with a name of its own, which the header skips, as R's write.table has it."""
    header, *body = rows
    is_one_short = all(len(row) == len(header) + 1 for row in body) and any(row[-1] for row in body)
    return is_one_short and len(header) > 1 and all(header) and len({row[0] for row in body}) == len(body)


def _is_header(first: Row, body: Sequence[Row], expected: Expected, place: str) -> bool | None:
    """Whether the first row is a header. None if there is no evidence, as when every column is text."""
    known = expected.count_known(first)
    if known > len(filled(first)) / 2 or (known and could_be_names(first)):
        return True
    if not body:
        return None if could_be_names(first) else False
    above = _cells_above_numbers(first, body)
    words, numbers = _count_words(above), sum(map(is_number_or_date, above))
    if words >= max(numbers, 1) or _are_numbered_names(first, body):
        return True
    if words:
        raise UnspurError(
            f"The first row, {shown(first)} in {place}, has both words and numbers above columns of numbers, "
            f"so it may be names or data. Give {option('header', True)} or {option('header', False)}."
        )
    recurring = sum(bool(cell) and any(row[at] == cell for row in body) for at, cell in enumerate(first))
    return False if numbers or recurring >= len(first) / 2 else None


def _are_numbered_names(first: Row, body: Sequence[Row]) -> bool:
    """Whether the row's numbers are column names: years, or 0, 1, 2, ... as pandas writes them."""
    numbers = {at: cell for at, cell in enumerate(first) if is_number_or_date(cell)}
    if not numbers or any(
        row[at] == cell for at, cell in enumerate(first) if cell[:1].isalpha() for row in body
    ):
        return False
    if len(set(numbers.values())) == len(numbers) > 1 and all(map(_YEAR.fullmatch, numbers.values())):
        return not all(_YEAR.fullmatch(body[0][at]) for at in numbers)
    counts = [[str(start + step) for step in range(len(numbers))] for start in (0, 1)]
    # Data may open with 0, 1, 2 by chance, but not above fractions or beside an index with no name.
    has_index = not first[0] and all(row[0] for row in body)
    are_fractions = len(numbers) > 1 and not any(row[at].isdecimal() for at in numbers for row in body[:5])
    return list(numbers.values()) in counts and (len(numbers) > 4 or has_index or are_fractions)


def _is_units(row: Row, body: Sequence[Row], missing: Collection[str]) -> bool:
    """Whether the row is a rule of dashes, or units: in brackets, or as short words above numeric columns only."""
    unmarked = [cell for cell in row if not _UNIT.fullmatch(cell)]
    if not unmarked and "---" in "".join(row):
        return True
    if len(row) < 2 or not could_be_names(row) or any(len(cell) > 20 or cell in missing for cell in row):
        return False
    words = list(filter(is_word, above := _cells_above_numbers(row, body)))
    are_bare_units = len(set(words)) > 1 and (
        _count_words(unmarked) <= len(words) or len(words) == len(above) > 2
    )
    return bool(words) and (not unmarked or are_bare_units)


def _count_words(cells: Row) -> int:
    return sum(map(is_word, cells))


def _cells_above_numbers(row: Row, body: Sequence[Row]) -> Row:
    """The row's cells in those columns that are mostly numbers or dates. Of a wide table, only both ends count."""
    judged = (at for at in range(len(row)) if min(at, len(row) - 1 - at) < _JUDGED_COLUMNS / 2)
    columns = {at: [below[at] for below in body[:20]] for at in judged}
    return [row[at] for at, cells in columns.items() if _are_mostly_numbers(cells)]


def _are_mostly_numbers(cells: Row) -> bool:
    return sum(map(is_number_or_date, cells)) > 2 * _count_words(cells)
