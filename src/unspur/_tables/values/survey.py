"""The first pass over a column: sort its cells into kinds, and count each kind."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from ..._errors import listing
from ..grid import Place, as_text, buffers, holds_times
from ..options import DATE_ORDERS
from .cells import MOST_DIGITS, ColumnBlock, Kind, shape_of
from .dates import date_kinds, date_spelling
from .numbers import MARKS, is_known_unit, number_spelling
from .words import BOOLEAN_WORDS, MISSING_MARKS, to_truths

MANY_VALUES = 20  # A column with more distinct values is taken for measurements, not categories.
_MANY_SHAPES = 200
_CODE = re.compile(r"(?=.*[09])(?=.*[A-Za-z])[A-Za-z09][A-Za-z09./_-]*")  # V57, E909, C-1043

# Distinct kinds, and the position among them of each value of a `ColumnBlock`.
Kinds = tuple[list[Kind], np.ndarray]


@dataclass
class KindCount:
    """The cells of one kind in one column of one file."""

    kind: Kind
    place: str  # Where the first of them is, for messages.
    rows: int = 0
    examples: list[str] = field(default_factory=list)  # The first distinct cells, until there are many.

    def quote(self) -> str:
        return f"{shown(self.examples[0])} at {self.place}"


def classify(cells: ColumnBlock, wanted: str | None) -> Kinds:
    """The kind of each value. `wanted` is the column's type, if that is already known."""
    if cells.is_stored:
        kind = Kind("number", tuple(MARKS))
        if pa.types.is_timestamp(cells.values.type):
            kind = Kind("date", tuple(DATE_ORDERS), unit=cells.values.type.tz or "")
        return [kind, Kind("blank")], np.asarray(cells.values.is_null(nan_is_null=True)).view(np.uint8)
    shapes, codes = cells.shapes
    # IDs and free text have a different shape in each cell. If a sample has few numbers or dates, skip the rest.
    if wanted is None and len(shapes) > _MANY_SHAPES:
        some = shapes.take(codes[:: 1 + len(codes) // _MANY_SHAPES]).to_pylist()
        if 4 * sum(bool(number_spelling(shape) or date_spelling(shape)) for shape in some) < len(some):
            return [Kind("word")], np.zeros_like(codes)
    kinds = [_kind_of(shape, wanted not in ("date", "boolean")) for shape in shapes.to_pylist()]
    if wanted == "boolean":
        kinds, codes = [*kinds, Kind("boolean")], np.where(np.isnan(to_truths(cells)), codes, len(kinds))
    may_be_dates, takes_bare = wanted in (None, "date"), wanted == "date"
    for group, match in cells.groups(lambda shape: may_be_dates and date_spelling(shape, takes_bare)):
        dates, of_members = date_kinds(group, match)
        codes = codes if codes.flags.writeable else codes.copy()
        codes[group.members] = len(kinds) + of_members
        kinds += dates
    positions = {kind: at for at, kind in enumerate(dict.fromkeys(kinds))}
    return list(positions), np.array([positions[kind] for kind in kinds], np.int32).take(codes)


def plain_kinds(cells: ColumnBlock) -> Kinds | None:
    """A fast path of `classify` for plain numbers, or None if it does not apply.

    It needs no leading zeros, and either only short integers or an early value that shows the decimal mark is a point.
    """
    if cells.is_stored:
        return None
    offsets, data = buffers(cells.values)
    if len(data) < 2 or (floats := cells.floats) is None:
        return None
    early = (number_spelling(shape_of(text)) for text in cells.values[:8].to_pylist())
    proof = next((at for at, found in enumerate(early) if found and found.kind.formats == (".",)), None)
    is_blank = (lengths := np.diff(offsets)) == 0
    if proof is None and (lengths.max() > MOST_DIGITS or (data == ord(".")).any()):
        return None
    from_zero = np.flatnonzero((data.take(offsets[:-1], mode="clip") == ord("0")) & (lengths > 1))
    if (data[offsets[from_zero] + 1] != ord(".")).any() or (np.isnan(floats) != is_blank).any():
        return None
    number = Kind("number", tuple(MARKS))
    codes = (floats == 0).view(np.uint8) + 2 * is_blank.view(np.uint8)
    if proof is not None:
        codes[proof] = 3
    return [number, number._replace(unit=None), Kind("blank"), Kind("number", (".",), trait=".")], codes


def _kind_of(shape: str, may_be_number: bool) -> Kind:
    if may_be_number and (number := number_spelling(shape)):
        return number.kind
    is_mark = shape.lower() in MISSING_MARKS
    return Kind("blank" if not shape else "mark" if is_mark else "code" if _CODE.fullmatch(shape) else "word")


def tally(
    found: dict[Kind, KindCount], cells: ColumnBlock, kinds: Kinds, rows: np.ndarray, place: Place
) -> None:
    """Add a block to what was `found`, which stays in the order in which the kinds first occur."""
    each, codes = kinds
    masks = ((kind, codes == code) for code, kind in enumerate(each))
    for first, kind, mask in sorted((int(mask.argmax()), kind, mask) for kind, mask in masks if mask.any()):
        if kind not in found:
            found[kind] = KindCount(kind, place(int(rows[cells.first_row(first)])))
        seen = found[kind]
        seen.rows += cells.count(mask)
        if len(seen.examples) <= MANY_VALUES:
            new = cells.values.filter(pa.array(mask)).unique()[: MANY_VALUES + 1]
            new = (new.view(pa.timestamp("us")) if holds_times(new) else new).to_pylist()
            seen.examples = list(dict.fromkeys([*seen.examples, *map(as_text, new)]))


def is_date(cell: str) -> bool:
    return date_spelling(shape_of(cell)) is not None


def is_number_or_date(cell: str) -> bool:
    """Whether a trimmed cell is a date, or a number with no unit or a known one. "2020 sales" is neither."""
    if len(cell) > 60 or not any(map(str.isdigit, cell)):
        return False
    number = number_spelling(shape_of(cell))
    return (not number.kind.unit or is_known_unit(number.kind.unit)) if number else is_date(cell)


def is_word(cell: str) -> bool:
    """Whether a cell is no number, date, boolean or missing value. Single letters such as y and t are words."""
    is_boolean = len(cell) > 1 and cell.lower() in BOOLEAN_WORDS
    is_infinite = cell.lower().lstrip("+-") in ("inf", "infinity")
    is_missing = not cell or cell.lower() in MISSING_MARKS
    return not (is_missing or is_boolean or is_infinite or is_number_or_date(cell))


def count_rows(found: Iterable[KindCount]) -> int:
    return sum(seen.rows for seen in found)


def examples(found: Iterable[KindCount]) -> list[str]:
    return list(dict.fromkeys(text for seen in found for text in seen.examples))


def quote_first(found: Sequence[KindCount]) -> str:
    return found[0].quote() + (f" (one of {rows:,} such rows)" if (rows := count_rows(found)) > 1 else "")


def shown(text: str) -> str:
    return repr(text if len(text) <= 40 else f"{text[:37]}...")


class Guesses(dict[tuple[str, str], dict[str, None]]):
    """Notes on how columns were read, with one line for all the columns that share a note."""

    def add(self, column: str, guess: str, option: str) -> None:
        self.setdefault((guess, option), {})[column] = None

    def lines(self) -> list[str]:
        return [
            f"{guess} in {listing(map(repr, columns), 4)}; {option} overrules this."
            for (guess, option), columns in self.items()
        ]
