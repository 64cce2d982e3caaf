"""The spellings of numbers."""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .cells import MOST_DIGITS, ColumnBlock, Group, Kind

MARKS = {".": "point", ",": "comma"}
OTHER_MARK = {".": ",", ",": "."}

# The patterns below match shapes, in which every digit is 9, except that a leading zero stays 0.
_DIGITS = [  # The decimal mark, and the digits before it.
    (".", r"[09]*"),  # 1234.5
    (",", r"[09]*"),  # 1234,5
    (".", r"9{1,3}(,[09]99)+"),  # 1,234.5
    (",", r"9{1,3}(\.[09]99)+"),  # 1.234,5
    (".", r"9{1,3}([ '][09]99)+"),  # 1 234.5 and 1'234.5
    (",", r"9{1,3}([ '][09]99)+"),  # 1 234,5
    (".", r"99?(,[09]9)+,[09]99"),  # 1,23,456.5, as in India
]
_SIGNS = {"#": 1, "+#": 1, "-#": -1, "#-": -1, "(#)": -1}  # With # for the digits.
_CURRENCY = r"[A-Z]{0,2}\$|[¢£¥\u20a0-\u20bf]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|kr\.?|zł|Kč|円|元"
# Only these units and currencies may follow the digits directly, so 4G, 12B and 10th are words. After a space, any word
# is a unit.
_MEASURES = (
    "% ‰ ° °C °F ℃ mg g kg lb lbs oz nm µm μm mm cm m km ft mi m² m³ ml mL ms sec min h hr hrs yr yrs "
    "Hz kHz MHz GHz kB KB MB GB TB kW kWh mAh mph km/h m/s bpm mmHg kcal px cc"
)
_TYPOGRAPHIC = str.maketrans("−–‐‑\u00a0\u2009\u202f\u3000’ʼ￥", "----    ''¥")

_NUMBER = re.compile(
    rf"(?P<before>[(+\- ]*(?:(?P<currency>{_CURRENCY})[(+\- ]*)?)"
    r"(?P<digits>[.,]?[09](?:[09.,]|[ '](?=[09]))*)(?P<exponent>[eE][+-]?[09]+)?"
    r"(?P<after>[)\- ]*(?P<unit>[^\s09()+\-.,<>=*?][^\s09()+\-,<>=*?]{0,11})?[)\- ]*)"
)
_INFINITY = re.compile(r"[+-]?(?:inf|infinity|∞)", re.IGNORECASE)
_ACCOUNTING_ZERO = re.compile(rf"({_CURRENCY}) *-|- *({_CURRENCY})")  # A spreadsheet shows $0 as "$ -".
_PLAIN = re.compile(r"-?[09]+(\.[09]+)?([eE][+-]?[09]+)?")  # Arrow's own cast reads these.
_LONGEST = 400


class Spelling(NamedTuple):
    kind: Kind
    factor: float  # The sign, or the whole value if there are no digits.
    span: range = range(0)  # Of the digits and the exponent.


@lru_cache(maxsize=2**14)
def number_spelling(shape: str) -> Spelling | None:
    """How to parse the numbers of this shape, or None if it is no number."""
    shape, any_mark = shape.translate(_TYPOGRAPHIC), Kind("number", tuple(MARKS))
    if _INFINITY.fullmatch(shape):
        return Spelling(any_mark, -np.inf if shape.startswith("-") else np.inf)
    if zero := _ACCOUNTING_ZERO.fullmatch(shape):
        return Spelling(any_mark._replace(unit=zero[1] or zero[2]), 0)
    if len(shape) > _LONGEST or not (match := _NUMBER.fullmatch(shape)):
        return None
    digits, currency, unit = match["digits"], match["currency"] or "", match["unit"] or ""
    is_word = f" {unit}" in shape and re.match(r"(?![ap]m$)([^\W\d_]|°)", unit, re.IGNORECASE)
    if unit and (currency or not (is_word or is_known_unit(unit))):
        return None
    sign = f"{match['before'].replace(currency, '')}#{match['after'].replace(unit, '')}".replace(" ", "")
    marks = [mark for mark, whole in _DIGITS if re.fullmatch(rf"{whole}([{mark}][09]*)?", digits)]
    # An exponent never follows thousands separators.
    formats = tuple(
        mark for mark in MARKS if mark in marks and not (match["exponent"] and OTHER_MARK[mark] in digits)
    )
    if sign not in _SIGNS or not formats:
        return None
    marks_seen = "".join(mark for mark in MARKS if mark in digits)
    is_long = digits.isdigit() and len(digits) > MOST_DIGITS
    trait = "padded" if re.fullmatch(r"09[09.]*", shape) else "long" if is_long else marks_seen
    kind = Kind(
        "number",
        formats,
        len(formats) == 2 and bool(marks_seen),
        None if shape == "0" else currency or unit,
        trait,
    )
    return Spelling(kind, _SIGNS[sign], range(match.start("digits"), match.start("after")))


def is_currency(unit: str) -> bool:
    return bool(re.fullmatch(_CURRENCY, unit))


def is_known_unit(unit: str) -> bool:
    return unit in _MEASURES.split() or is_currency(unit)


def to_numbers(cells: ColumnBlock, mark: str | None) -> np.ndarray:
    """A float for each of the values, NaN if it is no number. With no `mark`, 1.234 and 1,234 are both fractions."""
    if (cells.is_stored or mark != ",") and cells.floats is not None:
        return cells.floats
    shapes, codes = cells.shapes
    plain = {
        shape: bool(_PLAIN.fullmatch(shape)) and not (mark == "," and "." in shape)
        for shape in shapes.to_pylist()
    }
    numbers, is_plain = np.full(len(codes), np.nan), np.array(list(plain.values()), bool)[codes]
    numbers[is_plain] = cells.narrow.filter(is_plain).cast(pa.float64()).to_numpy()
    for group, spelling in cells.groups(lambda shape: not plain[shape] and number_spelling(shape)):
        numbers[group.members] = spelling.factor * (
            _magnitudes(group, spelling, mark) if spelling.span else 1
        )
    return numbers


def _magnitudes(group: Group, spelling: Spelling, mark: str | None) -> np.ndarray:
    formats, shape = spelling.kind.formats, group.shape.translate(_TYPOGRAPHIC)
    mark = formats[0] if len(formats) == 1 else mark or ("," if "," in shape else ".")
    characters = group.characters([at for at in spelling.span if shape[at] not in f" '{OTHER_MARK[mark]}"])
    characters[characters == ord(",")] = ord(".")
    characters[characters > 127] = ord("-")  # The first byte of a typographic minus in the exponent.
    return pa.array(characters.view(f"S{characters.shape[1]}")[:, 0]).cast(pa.float64()).to_numpy()


@lru_cache
def missing_numbers(spellings: tuple[str, ...]) -> list[tuple[float, float]]:
    """The missing-value spellings that are the same number under either decimal mark, each as a closed interval."""
    cells = ColumnBlock(pa.array(spellings, pa.string()))
    values = to_numbers(cells, ".")
    values = values[values == to_numbers(cells, ",")]
    # Stata's usual float has 32 bits, in which -99.9 is -99.9000015.
    return [(value, value) for value in (*values, *values[values % 1 != 0].astype(np.float32).astype(float))]
