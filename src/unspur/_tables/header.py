"""Tell titles, the header and a row of units from data, by the first rows of a table."""

import re
from collections.abc import Collection, Sequence
from itertools import pairwise

from .._errors import UnspurError, listing
from .names import name_key
from .options import option
from .values import looks_typed

Row = Sequence[str]
_JUDGED_COLUMNS = 200
_UNIT = re.compile(r"[(\[].*[)\]]|[-–—]|units?:?", re.IGNORECASE)


def is_figure(cell: str) -> bool:
    """Whether a cell is a number or a date."""
    return len(cell) < 60 and any(map(str.isdigit, cell)) and looks_typed(cell)


def filled(row: Row) -> list[str]:
    return [cell for cell in map(str.strip, row) if cell]


def shown(row: Row) -> str:
    return repr(listing((cell[:30] for cell in filled(row)), 3))


def could_be_names(row: Row) -> bool:
    cells = filled(row)
    return bool(cells) and not any(map(is_figure, cells[:_JUDGED_COLUMNS]))


def known_names(row: Row, known: Collection[str]) -> int:
    return len({name_key(cell) for cell in filled(row)} & set(known)) if known else 0


def count_titles(head: Sequence[Row], is_turned: bool) -> int:
    """How many of the first rows are titles, export details or names of groups of columns."""
    counts = [len(filled(row)) for row in head]
    start = next(at for at, count in enumerate(counts) if count > max(counts) / 2)
    for at in range(start + 1, len(head) - 1):
        # In a table on its side, each row of words is a column, such as the label.
        if is_turned or not could_be_names(head[at]):
            break
        fuller = len(set(filled(head[at]))) > len(set(filled(head[start])))
        if fuller and _votes(head[at], head[at + 1 :])[0] >= min(2, _figure_columns(head[at + 1 :])) > 0:
            start = at
    lone_words = max(counts) > 2 and all(
        len(filled(row)) == 1 and could_be_names(row) for row in head[:start]
    )
    return start if lone_words or could_be_names(head[start]) else 0


def is_header(head: Sequence[Row], known: Collection[str], place: str) -> bool | None:
    """Whether the first row holds names. None where every column is words, so that nothing tells."""
    first, body = head[0], [row for row in head[1:] if row != head[0]]
    words, figures = _votes(first, body)
    matches = known_names(first, known)
    if matches > len(filled(first)) / 2 or (matches and could_be_names(first)):
        return True
    if not body:
        return None if could_be_names(first) else False
    if words >= max(figures, 1) or _counts_up(first, body) or _names_pairs(first, body):
        return True
    if words:
        raise UnspurError(
            f"The first row, {shown(first)} in {place}, has both words and numbers above columns of numbers, "
            f"so it may be names or data. Give {option('header', True)} or {option('header', False)}."
        )
    recurring = sum(bool(cell) and any(row[at] == cell for row in body) for at, cell in enumerate(first))
    return False if figures or recurring >= len(first) / 2 else None


def is_rule(row: Row) -> bool:
    """Whether a row is the dashes that database clients and Markdown draw below the names."""
    cells = filled(row)
    return all(re.fullmatch(r"[-+:]+", cell) for cell in cells) and any("---" in cell for cell in cells)


def is_units(row: Row, body: Sequence[Row], missing: Collection[str]) -> bool:
    """Whether a row has only short words above numbers, and nothing of its own above words."""
    if not body or not could_be_names(row) or any(len(cell) > 20 or cell in missing for cell in row):
        return False
    words = _votes(row, body)[0]
    unmarked = [cell for cell in filled(row) if not _UNIT.fullmatch(cell) and not _is_plain(cell)]
    if not words:
        return "" in row and all(map(_UNIT.fullmatch, filled(row))) and _figure_columns(body) > 0
    return len(row) > 1 and (len(unmarked) <= words or words == _figure_columns(body) > 2)


def _is_plain(cell: str) -> bool:
    # A single letter may spell a boolean, but above numbers it is a name or a unit.
    return looks_typed(cell) and not (len(cell) == 1 and cell.isalpha())


def _judged(width: int) -> list[int]:
    return [at for at in range(width) if min(at, width - 1 - at) < _JUDGED_COLUMNS / 2]


def _holds_figures(at: int, body: Sequence[Row]) -> bool:
    cells = [row[at] for row in body[:20] if row[at]]
    return sum(map(is_figure, cells)) > 2 * sum(not looks_typed(cell[:60]) for cell in cells)


def _figure_columns(body: Sequence[Row]) -> int:
    return sum(_holds_figures(at, body) for at in _judged(len(body[0])))


def _votes(row: Row, body: Sequence[Row]) -> tuple[int, int]:
    """How many words, and how many figures, the row has above columns of figures."""
    cells = [row[at] for at in _judged(len(row)) if row[at] and _holds_figures(at, body)]
    figures = sum(map(is_figure, cells))
    return sum(not is_figure(cell) and not _is_plain(cell) for cell in cells), figures


def _counts_up(first: Row, body: Sequence[Row]) -> bool:
    """Whether the row's figures count columns or years, as names do, where the next row's do not."""

    def run(row: Row) -> list[int]:
        figures = [cell for cell in row if is_figure(cell)]
        numbers = [int(cell) for cell in figures if cell.isdecimal()]
        steady = len(numbers) == len(figures) and all(b - a == 1 for a, b in pairwise(numbers))
        return numbers if steady else []

    numbers = run(first)
    if len(numbers) < 2 or run(body[0]) or not (numbers[0] <= 1 or 1900 <= numbers[0] <= 2100):
        return False
    if any(row[at] == cell for at, cell in enumerate(first) if cell[:1].isalpha() for row in body):
        return False
    below = [row[at] for at, cell in enumerate(first) if cell.isdecimal() for row in body[:5]]
    return len(numbers) > 4 or numbers[0] > 1 or not any(cell.isdecimal() for cell in below)


def _names_pairs(first: Row, body: Sequence[Row]) -> bool:
    """Whether the row is like `gene,1,flag,2,flag`: numbered samples, each beside a word that no other row has."""
    places = [at for at, cell in enumerate(first[:-1]) if cell.isdecimal()]
    numbers, words = [int(first[at]) for at in places], {first[at + 1] for at in places}
    if len(numbers) < 2 or len(set(numbers)) < len(numbers) or len(words) > 1:
        return False
    (word,) = words
    is_new = not looks_typed(word) and not any(word in row for row in body)
    return is_new and (len(numbers) > 4 or all(b - a == 1 for a, b in pairwise(numbers)))
