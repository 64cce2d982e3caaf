"""The spellings of booleans and of a missing value."""

import string
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .cells import ColumnBlock

# A file must use the words of a single entry. A column of T and N, or of Y and F, is not boolean.
_BOOLEAN_SPELLINGS = [
    (  # As the editions of Excel write them.
        "true t wahr vrai verdadero verdadeiro vero waar sant sand sann tosi prawda pravda igaz истина",
        "false f falsch faux falso onwaar falskt falsk usann epätosi fałsz nepravda hamis ложь",
    ),
    ("yes y ja oui sí sì sim да", "no n nein nee nej non não нет"),
    ("1 1.0 1,0 1.00 1,00", "0 0.0 0,0 0.00 0,00"),
]
_FAMILIES = [
    dict.fromkeys(yes.split(), True) | dict.fromkeys(no.split(), False) for yes, no in _BOOLEAN_SPELLINGS
]
BOOLEAN_WORDS = _FAMILIES[0] | _FAMILIES[1]
_TRUTH = BOOLEAN_WORDS | _FAMILIES[2]

MISSING_AMONG_WORDS = ("?", r"\N")  # The last is how MySQL and PostgreSQL write NULL.
_MISSING_SPELLINGS = [
    r"na n/a n.a. nan -nan nat null none <na> ? \n - -- – — .",
    " ".join(f".{letter}" for letter in string.ascii_lowercase),  # Of Stata and SAS.
    "#n/a #div/0! #value! #ref! #name? #num! #null! #spill! #calc! #error! #nv #wert! #bezug! #zahl!",
    "#valeur! #nombre! #nom? #n/d #¡div/0! #¡valor! #¡ref! #valor! #valore! #n/b #waarde!",
]
# These are missing among numbers, dates and booleans. Among words they may be values: Namibia, sodium, no treatment.
MISSING_MARKS = frozenset(" ".join(_MISSING_SPELLINGS).split())


def are_booleans(files: Sequence[Collection[str]]) -> bool:
    """Whether the distinct values of each file spell true and false."""
    spellings = [{text.lower() for text in texts} for texts in files]
    if not all(any(words <= family.keys() for family in _FAMILIES) for words in spellings):
        return False
    words = set().union(*spellings)
    # A lone "F" or "No" may be one category of several.
    is_sure = len({_TRUTH[word] for word in words}) == 2 or any(
        len(word) > 1 for word in words & _FAMILIES[0].keys()
    )
    return is_sure and not words.isdisjoint(BOOLEAN_WORDS)


def truth_of(text: str) -> bool | None:
    return _TRUTH.get(text.lower().rstrip("."))


def to_truths(cells: ColumnBlock) -> np.ndarray:
    """1, 0 or NaN for each of the values."""
    found = pc.index_in(
        pc.utf8_rtrim(pc.utf8_lower(cells.values), "."), pa.array(list(_TRUTH), cells.values.type)
    )
    return np.array([*_TRUTH.values(), np.nan], np.float32)[pc.fill_null(found, -1).to_numpy()]
