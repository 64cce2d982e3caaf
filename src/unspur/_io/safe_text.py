"""Text that a spreadsheet or a terminal would act on: how it is written harmlessly, and recognised again."""

import re
import unicodedata

# What a spreadsheet would run: a sign, = or @, then anything but a plain number.
FORMULA = re.compile(r"\s*(?![+-][0-9.,]+(?:[eE][+-]?[0-9]+)?%?\s*\Z)[=+@-]\s*\S")
# All control characters but the tab and the ends of lines.
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]|\r(?!\n)")
_JOINERS = "\u200c\u200d"  # Persian, Indian scripts and emoji are spelled with them.


def without_formula(text: str) -> str:
    """The text with an apostrophe in front, if a spreadsheet would run it as a formula."""
    return f"'{text}" if FORMULA.match(text) else text


def without_apostrophe(text: str) -> str:
    """Undo `without_formula`."""
    return text[1:] if text.startswith("'") and FORMULA.match(text, 1) else text


def without_controls(text: str) -> str:
    """The text with each control character escaped as Python would, such as `\\x1b`."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def printable(text: str) -> str:
    """Escape the characters that could control a terminal, break a line or reorder it. Spaces and joiners stay."""
    return "".join(
        char
        if char.isprintable() or char in _JOINERS or unicodedata.category(char) == "Zs"
        else ascii(char)[1:-1]
        for char in text
    )


def written_key(text: str) -> str:
    """A key that is the same for a text and for its escaped forms."""
    return without_controls(without_apostrophe(text))
