"""Identifiers: columns that name rows or people, and measure nothing.

No report or model file shows the values of a column that `is_identifier` finds: its levels get pseudonyms.
"""

import hashlib
import re
from collections.abc import Callable, Collection, Hashable, Iterable
from itertools import islice
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from .._errors import warn
from .._shell import shell_word
from .categories import as_level
from .names import (
    is_just_name,
    names_a_person,
    names_a_personal_id,
    names_a_study_subject,
    names_a_thing,
    names_an_id,
)

T = TypeVar("T")

_IN_PYTHON = "store it as one, with X[{name}] = X[{name}].astype('Float64')"
IN_THE_SHELL = "add --type {typed}"

_FEWEST_IDS = 20
_FEWEST_IDS_FROM_ANY_START = 200  # A shorter run of consecutive numbers may be years or ages.
_IMPLAUSIBLE_REPEATS = 14  # If this many repeats are expected, the probability of none is below 1e-6.
_FIRST_ROWS = 100
_MOST_ROWS_PER_ID = 20  # With more rows for each value, the column is a category, such as admission_type_id.


# MRN771230, patient 12, P017 or sub-01; an e-mail address; a social security number.
_PERSONAL_VALUE = re.compile(
    r"(?<![a-z])((mrn|patient|subject|participant)[ _#:-]{0,2}\d|(p|pat|pt|subj?)[_-]?\d{3}|sub-\d\d)"
    r"|\w@\w[\w-]*\.\w|\b\d{3}-\d\d-\d{4}\b",
    re.IGNORECASE,
)
# Six digits, or five after a letter. Fractions, round amounts, and dates such as 202401 or 20240131 are no codes.
_LONG_CODE = re.compile(r"(?<![\d.])\d{6,}(?!\.?\d)|[A-Za-z][_-]?\d{5}|[\da-f]{8}-[\da-f]{4}-")
_AMOUNT_OR_DATE = re.compile(r"\D*(\d+000|(19|20)\d\d(0[1-9]|1[0-2])([0-3]\d)?)\D*")
_MOST_MEAN_GAP = 5  # the largest mean gap between serial numbers
_MOST_WORDS_IN_A_NAME = 3
_MOST_LEVELS_READ = 1000
# Smaller numbers are a running index within one table, and identify nobody elsewhere.
_LEAST_PERSONAL_NUMBER = 1000
_PSEUDONYM = "anonymous "


def is_identifier(name: Hashable, levels: Collection[str], n_rows: float = np.inf) -> bool:
    """Whether a column's distinct values could single out a person, by the column's name or by their own form.

    A generic name such as `talker_id` counts only if each level has few rows. So a `discharge_id` with twenty common
    codes is no identifier.
    """
    if _identifies_people(name, levels):
        return True
    if names_a_thing(str(name)):
        return False
    is_named = names_an_id(str(name)) or is_just_name(str(name))
    return _are_mostly(levels, has_long_code) or (is_named and _have_few_rows_each(levels, n_rows))


def must_not_be_stored(name: Hashable, levels: Collection[str], n_rows: int) -> bool:
    """Whether a model must leave out these categories, since its file would hold identifiers.

    This is stricter than `is_identifier`, because dropping a feature can cost accuracy: a long code counts only if each
    level has few rows.
    """
    if _are_mostly(levels, lambda level: len(level.split()) > _MOST_WORDS_IN_A_NAME):
        return False  # Free text, such as notes that mention a number, or the `subject` of e-mails.
    return (
        is_identifier(name, levels, n_rows)
        if _have_few_rows_each(levels, n_rows)
        else _identifies_people(name, levels)
    )


def _have_few_rows_each(levels: Collection[str], n_rows: float) -> bool:
    return len(levels) >= max(_FEWEST_IDS, n_rows / _MOST_ROWS_PER_ID)


def _identifies_people(name: Hashable, levels: Collection[str]) -> bool:
    """Whether the column's name or its values identify people.

    A bare noun as the name needs many levels too: `student` may be yes or no, and `household` may be a size.
    """
    if names_a_personal_id(str(name)) and len(levels) > 2:  # Two values may only be a flag.
        return True
    if names_a_person(str(name)) and len(levels) >= _FEWEST_IDS:
        return True
    pattern = r"\d" if names_a_study_subject(str(name)) and len(levels) > 2 else _PERSONAL_VALUE
    return _are_mostly(levels, re.compile(pattern).search)


def has_long_code(text: str) -> bool:
    """Whether a level or a word holds a number that is long enough to be one person's."""
    return bool(_LONG_CODE.search(text)) and not _AMOUNT_OR_DATE.fullmatch(text)


def _are_mostly(levels: Collection[str], condition: Callable[[str], object]) -> bool:
    """Whether over half of the levels meet the condition, judged on an even sample of them."""
    some = list(islice(levels, 0, None, len(levels) // _MOST_LEVELS_READ + 1))
    return 2 * sum(bool(condition(level)) for level in some) > len(some)


def pseudonyms(levels: Iterable[str], secret: bytes) -> dict[str, str]:
    """A pseudonym such as "anonymous C" for each level. Their order is a keyed hash, so it reveals nothing."""
    ordered = sorted(set(levels), key=lambda level: hashlib.sha256(secret + repr(level).encode()).digest())
    width = 1
    while 26**width < len(ordered):
        width += 1
    return {
        level: _PSEUDONYM + "".join(chr(ord("A") + at // 26**place % 26) for place in reversed(range(width)))
        for at, level in enumerate(ordered)
    }


def is_pseudonym(level: str) -> bool:
    return bool(re.fullmatch(f"{_PSEUDONYM}[A-Z]+", level))


def without_identities(column: pd.Series, labels: np.ndarray | None = None) -> pd.Series:
    """The column, with pseudonyms if it is an identifier. A hash of the rows and their labels sets their order."""
    codes, found = pd.factorize(column)
    levels = [as_level(cell) for cell in found]
    if not is_identifier(column.name, levels, len(column)) or all(map(is_pseudonym, levels)):
        return column
    rows = pd.DataFrame({"level": np.array([*levels, ""], object)[codes], "label": labels})
    names = pseudonyms(levels, pd.util.hash_pandas_object(rows, index=False).to_numpy().sum().tobytes())
    cells = np.array([*(names[level] for level in levels), None], object)[codes]
    return pd.Series(cells, column.index, object, column.name)


def without_identifying_keys(name: str, by_level: dict[str, T]) -> dict[str, T]:
    """The mapping, with its keys replaced by pseudonyms and sorted by them if the column is an identifier."""
    if not is_identifier(name, by_level):
        return by_level
    names = pseudonyms(by_level, repr(list(by_level.values())).encode())
    return {pseudonym: by_level[level] for level, pseudonym in names.items()}


def find_ids(frame: pd.DataFrame, candidates: Iterable[str], remedy: str, n_files: int = 1) -> list[str]:
    """The candidates that are row numbers, each with a warning. IDs in text are found by the encoder instead.

    `remedy` says how to keep one, with {name} or {typed} for the column.
    """
    names = [name for name in candidates if is_row_id(frame[name], n_files)]
    for name in names:
        warn(
            f"Left out {name!r} as an ID: it gives each row a number of its own, which says nothing of new "
            f"rows. If it is a quantity, {remedy.format(name=repr(name), typed=shell_word(f'{name}=number'))}."
        )
    return names


def without_ids(features: Any, nuisance: Any) -> tuple[Any, tuple[tuple[str, int], ...]]:
    """The features without their integer ID columns, and the name and position of each column that was removed."""
    if not isinstance(features, pd.DataFrame):
        return features, ()
    kept = nuisance.columns if isinstance(nuisance, pd.DataFrame) else ()
    candidates = [name for name in features.columns if isinstance(name, str) and name not in kept]
    names = [name for name in candidates if is_row_id(features[name])]
    if len(names) == features.shape[1]:
        return features, ()  # The model would have no feature left.
    names = find_ids(features, names, _IN_PYTHON)
    people = [name for name in candidates if name not in names and _holds_personal_numbers(features[name])]
    for name in people if len(names + people) < features.shape[1] else ():
        warn(
            f"Left out {name!r} as an ID: it numbers people, and a model would keep some of their numbers. "
            f"If it is a quantity, {_IN_PYTHON.format(name=repr(name))}; in the shell, "
            f"{IN_THE_SHELL.format(typed=shell_word(f'{name}=number'))}."
        )
        names.append(name)
    ids = tuple((name, position) for position, name in enumerate(features.columns) if name in names)
    return features.drop(columns=names) if names else features, ids


def as_quantity(column: pd.Series) -> pd.Series:
    """The numbers as pandas' nullable Float64, the dtype that is never taken for an ID."""
    return column.astype("Float64") if column.dtype.kind in "iuf" else column


def hint_at_groups(table: pd.DataFrame, candidates: Iterable[str]) -> None:
    """Warn of each candidate that is named like an ID and repeats, since it should probably be the group."""
    for name in filter(names_an_id, candidates):
        n_ids, n_rows = table[name].nunique(), table[name].count()
        if max(_FEWEST_IDS, n_rows / _MOST_ROWS_PER_ID) <= n_ids < n_rows:
            warn(
                f"{name!r} looks like an ID that repeats ({n_ids:,} values in {n_rows:,} rows). Scores and "
                f"intervals are too good if its rows count as separate: add --group {shell_word(name)}."
            )


def _may_be_an_id(column: pd.Series) -> bool:
    """Whether the column is numeric, and not marked as a quantity by `as_quantity`."""
    return column.dtype.kind in "iuf" and not isinstance(column.dtype, pd.Float64Dtype | pd.SparseDtype)


def _holds_personal_numbers(column: pd.Series) -> bool:
    """Whether a column of numbers is named for people, and holds numbers that could be looked up elsewhere."""
    if not _may_be_an_id(column):
        return False
    if not (names_a_personal_id(str(column.name)) or names_a_study_subject(str(column.name))):
        return False
    values = column.dropna().to_numpy(dtype=float)
    return _are_whole(values) and values.max(initial=0) >= _LEAST_PERSONAL_NUMBER and np.ptp(values) > 0


def holds_identifiers(column: pd.Series) -> bool:
    """Whether a column of numbers names people: by its name, or since they are long serial numbers."""
    if _holds_personal_numbers(column):
        return True
    if not _may_be_an_id(column):
        return False
    values = column.dropna().unique().astype(float)
    is_serial = (
        0 < len(values) < len(column) and _are_whole(values) and np.ptp(values) < _MOST_MEAN_GAP * len(values)
    )
    return is_serial and values.min() >= 10**5 and is_identifier(column.name, list(map(as_level, values)))


def is_row_id(column: pd.Series, n_files: int = 1, by_name: bool = True) -> bool:
    """Whether a column of whole numbers gives each row a number of its own, and measures nothing.

    Incomes and prices are often distinct too. So the numbers must also be consecutive, or too dense to be distinct by
    chance, or, if `by_name`, have a name such as `id`.
    """
    if not _may_be_an_id(column) or _first_rows_rule_out_an_id(column, n_files):
        return False
    values = column.dropna()
    count = len(values)
    if count < _FEWEST_IDS or not _are_whole(values.to_numpy(dtype=float)):
        return False
    if not values.is_unique:
        # Repeats are allowed if the numbering restarts in each file.
        starts = values[values.diff() != 1]
        return len(starts) <= n_files and starts.max() <= 1 and values.nunique() >= _FEWEST_IDS
    if by_name and names_an_id(str(column.name)):
        return True
    is_a_count = (values.diff().iloc[1:] == 1).all()
    if column.dtype.kind == "f" and not column.hasnans and not is_a_count:
        return False  # These may be ranks. IDs are stored as floats only when some are missing.
    # The birthday problem: a quantity spread over this span would repeat about this often, or more.
    lowest = float(values.min())
    expected_repeats = count * (count - 1) / (2 * (float(values.max()) - lowest + 1))
    is_implausible = expected_repeats >= _IMPLAUSIBLE_REPEATS or is_a_count
    return bool(is_implausible) and (lowest in (0, 1) or count >= _FEWEST_IDS_FROM_ANY_START)


def _first_rows_rule_out_an_id(column: pd.Series, n_files: int) -> bool:
    """Whether the first rows have a fraction or a repeat. This saves a pass over most columns of a long table."""
    start = column.array[:_FIRST_ROWS].to_numpy(dtype=float, na_value=np.nan)
    start = start[~np.isnan(start)]
    exact = start[np.abs(start) < 2**53]  # Longer IDs may round to the same float.
    return not _are_whole(start) or (n_files == 1 and len(np.unique(exact)) < len(exact))


def _are_whole(values: np.ndarray) -> bool:
    return bool(np.isfinite(values).all() and (values == np.floor(values)).all())
