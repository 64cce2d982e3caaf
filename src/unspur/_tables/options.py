"""The options for reading a file. Each overrules a guess."""

import codecs
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .._errors import UnspurError, listing

TYPES = ("number", "text", "date", "boolean")
# The commands' own type for a label: numbers if all cells are numbers, and otherwise text as written.
LABEL_TYPE = "label"
DATE_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
AS_TEXT, AS_NUMBER = "types= (--type COL=text)", "types= (--type COL=number)"

NO_SEPARATOR = "\x1f"  # A control character that no one types, so that each line is one cell.
SEPARATOR_WORDS = {
    ",": "comma",
    ";": "semicolon",
    "\t": "tab",
    "|": "pipe",
    " ": "space",
    NO_SEPARATOR: "none",
}
_SEPARATOR_OF_WORD = {word: mark for mark, word in SEPARATOR_WORDS.items()} | {"\\t": "\t"}
_CHOICES = {"decimal": (".", ","), "thousands": (",", ".", " ", "'"), "date_order": tuple(DATE_ORDERS)}


@dataclass(frozen=True)
class ReadOptions:
    """`None` asks for a guess. `read_table` documents all the fields but the last."""

    separator: str | None = None
    encoding: str | None = None
    header: bool | None = None
    names: Sequence[str] | None = None
    skip_rows: int | None = None
    sheet: str | int | None = None
    quotes: bool | None = None
    totals: bool | None = None
    transpose: bool | None = None
    file_column: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    date_order: str | None = None
    missing: Sequence[str] = ()
    types: Mapping[str, str] | None = None
    is_file_column_optional: bool = False  # If so, a column of that name in the table is used instead.

    def __post_init__(self) -> None:
        if self.separator is not None:
            object.__setattr__(self, "separator", _separator(self.separator))
        if self.encoding is not None:
            _check_encoding(self.encoding)
        for switch in ("header", "quotes", "totals", "transpose"):
            # pandas' header=0 means the first row, so it must not pass for False.
            if not isinstance(value := getattr(self, switch), bool | None):
                raise UnspurError(f"{switch}= is {value!r}. Give True or False, or None to have it guessed.")
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise UnspurError(
                    f"{option(name)} cannot be {value!r}. Give one of {listing(map(repr, choices))}."
                )
        for name, kind in (self.types or {}).items():
            if kind not in (*TYPES, LABEL_TYPE):
                raise UnspurError(
                    f"types= (--type) gives column {name!r} the unknown type {kind!r}. "
                    f"Give one of {listing(map(repr, TYPES))}."
                )
        if self.decimal is not None and self.decimal == self.thousands:
            raise UnspurError(
                f"{option('decimal')} and {option('thousands')} are both {self.decimal!r}, so numbers cannot be "
                "read. Change one of them."
            )
        if self.skip_rows is not None and not (isinstance(self.skip_rows, int) and self.skip_rows >= 0):
            raise UnspurError(
                f"{option('skip_rows')} is {self.skip_rows!r}. Give a count of rows, 0 or more."
            )
        if isinstance(self.names, str):
            raise UnspurError(
                f"names= is the one text {self.names!r}. Give a list with a name for each column."
            )
        names = None if self.names is None else tuple(map(str, self.names))
        object.__setattr__(self, "names", names or None)
        missing = [self.missing] if isinstance(self.missing, str | int | float) else self.missing or ()
        object.__setattr__(self, "missing", tuple(str(spelling).strip() for spelling in missing))


def option(name: str, value: object = None) -> str:
    """An option in both its spellings, for a message: `skip_rows= (--skip-rows)`."""
    flag = name.replace("_", "-")
    if isinstance(value, bool):
        return f"{name}={value} (--{'' if value else 'no-'}{flag})"
    return f"{name}= (--{flag})" if value is None else f"{name}={value!r} (--{flag} {value})"


def _separator(given: str) -> str:
    mark = _SEPARATOR_OF_WORD.get(str(given).lower(), str(given))
    if len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0':
        raise UnspurError(
            f"{option('separator')} is {given!r}, which cannot separate cells. Give one ASCII character, or "
            f"one of {', '.join(SEPARATOR_WORDS.values())}."
        )
    return mark


def _check_encoding(name: str) -> None:
    try:
        "a".encode(codecs.lookup(name).name)
    except (LookupError, TypeError, ValueError):
        raise UnspurError(
            f"{option('encoding')} is {name!r}, which is no known encoding. Try utf-8, utf-16 or cp1252."
        ) from None
