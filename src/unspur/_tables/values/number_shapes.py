"""The ways to write a number."""

import re
from dataclasses import dataclass

import numpy as np

from .formats import OTHER_MARK
from .shapes import Group

MOST_DIGITS = 15  # A float holds no more exactly, so a longer run of digits is a code.

_CURRENCY = r"(?:[A-Z]{0,2}\$|[¢£¥\u20a0-\u20bf]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|kr\.?|zł|Kč|円|元)"
_MEASURES = (
    "% ‰ ° °C °F ℃ mg g kg lb lbs oz nm µm μm mm cm m km ft mi m² m³ ml mL ms sec min h hr hrs yr yrs "
    "Hz kHz MHz GHz kB KB MB GB TB kW kWh mAh mph km/h m/s bpm mmHg kcal px cc"
)
# Only these may touch the digits: 4G, 12B and 10th are words.
_KNOWN_UNIT = re.compile("|".join([_CURRENCY, *map(re.escape, _MEASURES.split())]))
_NUMBER = re.compile(
    rf"(?P<before>[(+\- ]*(?:(?P<currency>{_CURRENCY})[(+\- ]*)?)"
    r"(?P<body>[.,]?[0-9](?:[0-9.,]|[ '](?=[0-9]))*)(?P<exponent>[eE][+-]?[0-9]+)?"
    r"(?P<after>[)\- ]*(?P<unit>[^\s0-9()+\-.,<>=*?][^\s0-9()+\-,<>=*?]{0,11})?[)\- ]*)"
)
_INFINITY = re.compile(r"[+-]?(?:inf|infinity|∞)", re.IGNORECASE)
# A spreadsheet's accounting format shows zero as a dash beside the currency.
_ACCOUNTING_ZERO = re.compile(rf"({_CURRENCY}) *-|- *({_CURRENCY})")
_IS_NEGATIVE = {"#": False, "+#": False, "-#": True, "#-": True, "(#)": True}
_LONGEST = 400


def _body_pattern(mark: str) -> re.Pattern[str]:
    lakhs = r"|99?(?:,[09]9)+,[09]99" if mark == "." else ""
    grouped = rf"9{{1,3}}(?P<gap>[{OTHER_MARK[mark]} '])[09]99(?:(?P=gap)[09]99)*{lakhs}"
    return re.compile(rf"(?:[09]+|{grouped})(?:[{mark}][09]*)?|[{mark}][09]+")


_BODY = {mark: _body_pattern(mark) for mark in ".,"}


@dataclass(frozen=True)
class NumberShape:
    negative: bool
    marks: str = ".,"  # The decimal marks under which it is a number.
    body: str = ""  # Its digits and their separators.
    span: tuple[int, int] = (0, 0)  # Of the body and the exponent.
    unit: str = ""
    fixed: float = np.inf  # Its size, if it has no digits.

    @property
    def ambiguous(self) -> bool:
        """Whether its value depends on the decimal mark, as that of 1.234 does."""
        return len(self.marks) == 2 and ("." in self.body or "," in self.body)

    def values(self, group: Group, mark: str) -> np.ndarray:
        sign = -1.0 if self.negative else 1.0
        if not self.body:
            return np.full(len(group.indexes), sign * self.fixed)
        characters = group.characters(*self.span)
        characters = characters[:, ~np.isin(characters[0], list(f" '{OTHER_MARK[mark]}".encode()))]
        characters[characters == ord(",")] = ord(".")
        with np.errstate(over="ignore"):
            return sign * np.ascontiguousarray(characters).view(f"S{characters.shape[1]}")[:, 0].astype(float)


def number_shape(shape: str) -> NumberShape | None:
    if _INFINITY.fullmatch(shape):
        return NumberShape(shape.startswith("-"))
    if zero := _ACCOUNTING_ZERO.fullmatch(shape):
        return NumberShape(False, unit=zero[1] or zero[2], fixed=0.0)
    if len(shape) > _LONGEST or not (match := _NUMBER.fullmatch(shape)):
        return None
    body, currency, unit = match["body"], match["currency"] or "", match["unit"] or ""
    if unit and (currency or not _is_unit(unit, spaced=shape[match.start("unit") - 1] == " ")):
        return None
    signs = f"{match['before'].replace(currency, '')}#{match['after'].replace(unit, '')}".replace(" ", "")
    marks = "".join(mark for mark in ".," if _BODY[mark].fullmatch(body))
    if match["exponent"]:
        marks = "".join(mark for mark in marks if OTHER_MARK[mark] not in body)
    if signs not in _IS_NEGATIVE or not marks:
        return None
    return NumberShape(
        _IS_NEGATIVE[signs], marks, body, (match.start("body"), match.start("after")), currency or unit
    )


def _is_unit(unit: str, spaced: bool) -> bool:
    is_word = spaced and (unit[0].isalpha() or unit[0] == "°") and unit.lower() not in ("am", "pm")
    return is_word or is_known_unit(unit)


def is_known_unit(unit: str) -> bool:
    return bool(_KNOWN_UNIT.fullmatch(unit))


def is_currency(unit: str) -> bool:
    return bool(re.fullmatch(_CURRENCY, unit))
