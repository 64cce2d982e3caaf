"""Text that a spreadsheet or a terminal would act on: how it is written harmlessly, and recognised again."""

import re

# What a spreadsheet would run: a sign, = or @, then anything but a plain number.
FORMULA = re.compile(r"\s*(?![+-][0-9.,]+(?:[eE][+-]?[0-9]+)?%?\s*\Z)[=+@-]\s*\S")
# All control characters but the tab and the ends of lines.
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]|\r(?!\n)")


def without_formula(text: str) -> str:
    return f"'{text}" if FORMULA.match(text) else text


def without_apostrophe(text: str) -> str:
    """Undo `without_formula`."""
    return text[1:] if text.startswith("'") and FORMULA.match(text, 1) else text


def without_controls(text: str) -> str:
    """Each is spelled out as Python would, such as `\\x1b`."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def written_key(text: str) -> str:
    """Equal for a text and each of its harmless forms."""
    return without_controls(without_apostrophe(text))
