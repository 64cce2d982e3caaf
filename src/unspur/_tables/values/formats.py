"""What goes into the reading of values, and what comes out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from ..._errors import UnspurError, listing
from ..._records import record

TYPES = ("number", "text", "date", "boolean")
# The commands' own type for a label: numbers if all cells are numbers, and otherwise text as written.
LABEL_TYPE = "label"
DATE_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
OTHER_MARK = {".": ",", ",": "."}

AS_TEXT = "types= (--type COL=text)"
DECIMAL = "decimal= (--decimal)"
DATE_ORDER = "date_order= (--date-order)"


@dataclass(frozen=True)
class ValueOptions:
    decimal: str | None = None
    thousands: str | None = None
    date_order: str | None = None
    missing: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        _check("decimal= (--decimal)", self.decimal, (".", ","))
        _check("thousands= (--thousands)", self.thousands, (",", ".", " ", "'"))
        _check("date_order= (--date-order)", self.date_order, tuple(DATE_ORDERS))
        if self.decimal is not None and self.decimal == self.thousands:
            raise UnspurError(
                f"decimal= (--decimal) and thousands= (--thousands) are both {self.decimal!r}, "
                "so numbers cannot be read. Change one of them."
            )
        given = [self.missing] if isinstance(self.missing, str | int | float) else self.missing
        spellings = () if given is None else tuple(str(spelling).strip() for spelling in given)
        object.__setattr__(self, "missing", spellings)

    @property
    def mark(self) -> str | None:
        """The decimal mark that the options state or imply."""
        return self.decimal or OTHER_MARK.get(self.thousands or "")


def _check(option: str, value: object, choices: tuple[str, ...]) -> None:
    if value is not None and value not in choices:
        raise UnspurError(f"{option} cannot be {value!r}. Give one of {listing(map(repr, choices))}.")


@record("column-format")
class ColumnFormat:
    """How a column was written in training, so that a later file is read the same way."""

    type: str  # "number", "text", "date" or "boolean"
    decimal: str | None = None
    grouped: bool = False  # It had thousands separators.
    unit: str = ""
    binary: bool = False  # Its numbers were all 0 or 1.
    date_order: str | None = None
    levels: tuple[str, ...] = ()  # The categories of a text column that has few, commonest first.
    empty: bool = False  # It had no value, so its type says nothing.
    # Of its times, or "" if they had none. None is for a model that learned them in UTC, whatever their zone.
    zone: str | None = None


@dataclass(frozen=True)
class Part:
    """The columns of one file. `place` names a row for a message; only delimited text has a separator."""

    columns: dict[str, pa.ChunkedArray]
    place: Callable[[int], str]
    separator: str | None
    weights: np.ndarray | None = None  # How many rows of the file each row stands for, in a digest.
    marks: str = ""  # As in `Grid`, like the next.
    counts_from_1960: bool = False


class Columns(NamedTuple):
    frame: pd.DataFrame
    formats: dict[str, ColumnFormat]
    guesses: list[str]


def check_type(name: str, kind: str) -> None:
    if kind not in TYPES:
        raise UnspurError(
            f"types= (--type) gives column {name!r} the unknown type {kind!r}. "
            f"Give one of {listing(map(repr, TYPES))}."
        )


class Guesses:
    def __init__(self) -> None:
        self.columns: dict[tuple[str, str], dict[str, None]] = {}

    def add(self, column: str, guess: str, option: str) -> None:
        self.columns.setdefault((guess, option), {})[column] = None

    def extend(self, other: "Guesses") -> None:
        for key, columns in other.columns.items():
            self.columns.setdefault(key, {}).update(columns)

    def lines(self) -> list[str]:
        return [
            f"{guess} in {listing(map(repr, columns), 4)}; {option} overrules this."
            for (guess, option), columns in self.columns.items()
        ]
