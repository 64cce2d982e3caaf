"""Decide a column's type, and its format in each file, from the counts of its kinds of cells."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from ..._data.names import names_a_date
from ..._errors import UnspurError, warn
from ..options import AS_NUMBER, AS_TEXT, DATE_ORDERS, option
from .numbers import MARKS, is_currency, is_known_unit
from .survey import MANY_VALUES, Guesses, KindCount, count_rows, examples, quote_first, shown
from .words import are_booleans

Values = Sequence[KindCount]  # The kinds in one file's column, without the missing ones.

FORMATS = {"number": tuple(MARKS), "date": tuple(DATE_ORDERS)}
OPTIONS = {"number": option("decimal"), "date": option("date_order")}
_WHAT = {"number": "decimal mark", "date": "order of day and month"}
# Up to this many words among numbers or dates are errors. With more, the column is categories, as in 0, 1, 2, 3+.
_FEW_STRAY_ROWS, _STRAY_SHARE, _FEW_STRAY_WORDS = 2, 0.05, 5
_MOST_STRAYS = 2 / 3  # If this share of the rows do not parse, the column is plainly text, and needs no note.
_NUMBERED_DATE = re.compile(r"[1-6][0-9]{4}([.,][0-9]+)?|(19|20)[0-9]{2}[01][0-9][0-3][0-9]")


def guess_type(name: str, files: Sequence[Values], is_label: bool, guesses: Guesses) -> str:
    """The column's type: "boolean", "number", "date" or "text". A label can only be "number" or "text"."""
    values = [seen for of_file in files for seen in of_file]
    rows, has_many_values = count_rows(values), len(examples(values)) > MANY_VALUES
    if not is_label and not has_many_values and are_booleans(list(map(examples, files))):
        guesses.add(name, "Read the values as booleans", AS_TEXT)
        return "boolean"
    for kind in ["number"] if is_label else FORMATS:
        misfits = strays(files, kind)
        if count_rows(misfits) >= _MOST_STRAYS * rows:
            continue
        if kind == "number" and _are_codes(values, misfits):
            guesses.add(name, "Kept codes of digits as text", AS_NUMBER)
            return "text"
        # "1 star" is the name of a class.
        if is_label and any(unit and not is_known_unit(unit) for unit in map(unit_of, files)):
            return "text"
        if not misfits or (is_label and not has_many_values):
            return "text" if misfits else kind
        are_few = count_rows(misfits) <= max(_FEW_STRAY_ROWS, _STRAY_SHARE * rows)
        have_few_spellings = has_many_values and len(examples(misfits)) <= _FEW_STRAY_WORDS
        if 2 * count_rows(misfits) < rows and (are_few or have_few_spellings):
            raise stray_error(name, f"holds {kind}s", misfits)
        guess = f"Read {kind}s as text, since many cells are like {shown(misfits[0].examples[0])},"
        guesses.add(name, guess, option("missing"))
    return "text"


def _are_codes(values: Values, misfits: Values) -> bool:
    """Whether a column that is mostly numbers has cells like 007 or V57, or whole numbers too long for a float."""
    traits = {seen.kind.trait for seen in values if seen.kind.type == "number"}
    codes = examples(seen for seen in misfits if seen.kind.type == "code")
    are_mostly_codes = len(codes) > min(len(examples(misfits)) / 2, MANY_VALUES)
    return "padded" in traits or traits - {""} == {"long"} or are_mostly_codes


def strays(files: Sequence[Values], kind: str) -> list[KindCount]:
    """The cells of another type, and the numbers in another unit than their file's."""
    found = []
    for values in files:
        unit = unit_of(values)
        # A currency sign on only some cells changes no value; 50% beside 0.5, or 5 kg beside 70, may.
        units = (unit, None, "" if is_currency(unit) else unit)
        found += [s for s in values if s.kind.type != kind or (kind == "number" and s.kind.unit not in units)]
    return found


def stray_error(name: str, holds: str, found: Values) -> UnspurError:
    return UnspurError(
        f"Column {name!r} {holds}, but has {quote_first(found)}. Correct it, name it as a missing value with "
        f"{option('missing')}, or read the column with {AS_TEXT}."
    )


def unit_of(values: Values) -> str:
    """The commonest unit among the numbers, or the currency that some of them have."""
    rows: Counter[str] = Counter()
    for seen in values:
        if seen.kind.type == "number" and seen.kind.unit is not None:
            rows[seen.kind.unit] += seen.rows
    return max(rows, key=lambda unit: (is_currency(unit), rows[unit]), default="")


def possible_formats(values: Values, kind: str) -> list[str]:
    """The formats that fit every cell. "ymd" counts only if no other does, since 31/01/24 is seldom a day in 2031."""
    own = [seen.kind.formats for seen in values if seen.kind.type == kind]
    formats = [each for each in FORMATS[kind] if all(each in valid for valid in own)]
    return [each for each in formats if each != "ymd"] or formats


def choose_format(
    name: str, values: Values, kind: str, given: str | None, hints: Sequence[str | None]
) -> str | None:
    """The `given` format, or else the only one that fits the column, or else the first of the `hints` that fits.

    None if every possible format gives the same values.
    """
    values, what = [seen for seen in values if seen.kind.type == kind], _WHAT[kind]
    possible = possible_formats(values, kind)
    if given and (misfits := [seen for seen in values if given not in seen.kind.formats]):
        raise UnspurError(
            f"Column {name!r} has {misfits[0].quote()}, which is no {kind} with the {what} {given!r}. Correct it, "
            f"change {OPTIONS[kind]}, or read the column with {AS_TEXT}."
        )
    if not possible:
        second, first = (next(s for s in values if each not in s.kind.formats) for each in FORMATS[kind][:2])
        raise UnspurError(
            f"Column {name!r} has {first.quote()} but {second.quote()}, so it has no one {what}, and "
            f"{OPTIONS[kind]} cannot help. Correct one of them, or read the column with {AS_TEXT}."
        )
    if given or len(possible) == 1:
        return given or possible[0]
    if hint := next((hint for hint in hints if hint in possible), None):
        return hint
    if ambiguous := [seen for seen in values if seen.kind.is_ambiguous]:
        raise UnspurError(
            f"Column {name!r} has {ambiguous[0].quote()}, and the file does not show its {what}. "
            f"Give {possible[0]!r} or {possible[1]!r} with {OPTIONS[kind]}."
        )
    return None


def only(formats: Collection[str | None]) -> str | None:
    """The one format among these, if there is just one."""
    distinct = set(formats) - {None}
    return distinct.pop() if len(distinct) == 1 else None


def warn_of_numbered_dates(name: str, values: Values) -> None:
    """Warn if a column is named like a date and holds numbers such as 45365 or 20240314. It is not converted."""
    if names_a_date(name) and values and all(map(_NUMBERED_DATE.fullmatch, examples(values))):
        warn(
            f"Column {name!r} has numbers such as {values[0].quote()}, and they were read as numbers. If they are "
            "dates, as a count of days or as year, month and day, give types= (--type COL=date)."
        )
