"""Columns of booleans."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .cells import Cells

# As English and other editions of Excel write them.
_TRUE = "true wahr vrai verdadero verdadeiro vero waar sant sand sann tosi prawda pravda igaz истина"
_FALSE = "false falsch faux falso onwaar falskt falsk usann epätosi fałsz nepravda hamis ложь"
_LOGICAL = dict.fromkeys(_TRUE.split(), True) | dict.fromkeys(_FALSE.split(), False)
_YES, _NO = "yes ja oui sí sì sim да", "no nein nee nej non não нет"
_ANSWERS = dict.fromkeys(_YES.split(), True) | dict.fromkeys(_NO.split(), False)
# A file keeps to one family: a column of T and N, or of Y and F, holds something else.
_FAMILIES = (_LOGICAL | {"t": True, "f": False}, _ANSWERS | {"y": True, "n": False})
WORDS = _FAMILIES[0] | _FAMILIES[1]
_DIGITS = {f"{digit}{tail}": digit == 1 for digit in (0, 1) for tail in ("", ".0", ",0", ".00", ",00")}
_TRUTH = WORDS | _DIGITS
_MOST_SPELLINGS = 100


def holds_booleans(parts: list[Cells]) -> bool:
    seen: set[str] = set()
    for cells in parts:
        if cells.present.sum() > _MOST_SPELLINGS:
            return False
        words = {text.lower() for text in cells.texts.filter(cells.present).to_pylist()}
        if not any(words <= family.keys() for family in (*_FAMILIES, _DIGITS)):
            return False
        seen |= words
    # A lone "F" or "No" may be one category of several.
    both = len({_TRUTH[word] for word in seen}) == 2
    return bool(seen & WORDS.keys()) and (both or bool(seen & _LOGICAL.keys()))


def truth_values(cells: Cells) -> np.ndarray:
    """1, 0 or NaN for each distinct cell."""
    spellings = pa.array(list(_TRUTH), cells.texts.type)
    found = pc.index_in(pc.utf8_rtrim(pc.utf8_lower(cells.texts), "."), spellings)
    return np.array([*_TRUTH.values(), np.nan])[pc.fill_null(found, -1).to_numpy()]


def read_booleans(parts: list[Cells]) -> np.ndarray | pd.arrays.BooleanArray:
    missing_code = 2
    codes = [np.nan_to_num(truth_values(cells), nan=missing_code).astype(np.int8) for cells in parts]
    rows = np.concatenate([own.take(cells.codes) for own, cells in zip(codes, parts, strict=True)])
    missing = rows == missing_code
    return pd.arrays.BooleanArray(rows == 1, missing) if missing.any() else rows == 1
