"""Columns of words: booleans, categories and text."""

import unicodedata
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..._errors import listing, warn
from ..._io.safe_text import written_key
from .cells import Cells, shown
from .formats import AS_TEXT, ColumnFormat, Guesses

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

_MOST_LEVELS = 1000
MOST_COUNTED = 2 * _MOST_LEVELS  # Distinct cells, before trimming.
_LONGEST_LEVEL = 100
_FEW_LEVELS = 20  # So few are categories even where they hardly repeat.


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


def read_text(
    parts: list[Cells], like: ColumnFormat | None, guesses: Guesses
) -> tuple[pd.Series, ColumnFormat]:
    texts = [_spelled_as_trained(cells, like, guesses) for cells in parts]
    rows = pa.chunked_array(
        [chunk for cells, own in zip(parts, texts, strict=True) for chunk in cells.spelled(own).chunks],
        pa.large_string(),
    )
    return rows.to_pandas(), ColumnFormat("text", levels=_levels(parts, texts))


def warn_of_clashes(name: str, levels: tuple[str, ...]) -> None:
    if found := clashes(levels):
        spellings = listing((" and ".join(map(shown, clash[:4])) for clash in found), 3)
        warn(
            f"Column {name!r} has values that differ only in letter case, spaces or a final full stop: "
            f"{spellings}. They count as different categories. If they are one, spell them alike."
        )


def _levels(parts: list[Cells], texts: list[pa.Array]) -> tuple[str, ...]:
    """The categories, or nothing for IDs and free text, which a model file should not hold."""
    counts: Counter[str] = Counter()
    for cells, distinct in zip(parts, texts, strict=True):
        if len(distinct) > MOST_COUNTED:
            return ()
        for text, count in zip(distinct.to_pylist(), cells.counts.tolist(), strict=True):
            counts[text] += count
    del counts[""]
    few = len(counts) <= min(_MOST_LEVELS, max(_FEW_LEVELS, counts.total() // 2))
    return tuple(commonest_first(counts)) if few and all(len(t) <= _LONGEST_LEVEL for t in counts) else ()


def respellings(cells: Cells, like: ColumnFormat | None) -> dict[str, str]:
    """The cells that training spelled otherwise."""
    if like is None or not like.levels:
        return {}
    known = pc.is_in(cells.texts, pa.array(like.levels, cells.texts.type))
    others = cells.texts.filter(pc.invert(known)).to_pylist()
    trained = {spelling_key(level): level for level in reversed(like.levels)} if others else {}
    return {text: trained[key] for text in others if (key := spelling_key(text)) in trained}


def _spelled_as_trained(cells: Cells, like: ColumnFormat | None, guesses: Guesses) -> pa.Array:
    """The distinct cells."""
    changes = respellings(cells, like)
    if not changes:
        return cells.texts
    pairs = listing((f"{shown(text)} as {shown(level)}" for text, level in changes.items()), 3)
    guesses.add(cells.name, f"Read {pairs}, as training spelled it,", AS_TEXT)
    return pa.array([changes.get(text, text) for text in cells.texts.to_pylist()], cells.texts.type)


def spelling_key(text: str) -> str:
    """Equal for texts that differ only in letter case or width, spaces, a final full stop or a CSV's apostrophe."""
    folded = "".join(unicodedata.normalize("NFKC", written_key(text)).casefold().split())
    return folded.removesuffix(".") or folded


def commonest_first(counts: dict[str, int]) -> list[str]:
    return sorted(counts, key=lambda text: (-counts[text], text))


def clashes(texts: Iterable[str]) -> list[list[str]]:
    by_key: dict[str, list[str]] = {}
    for text in texts:
        by_key.setdefault(spelling_key(text), []).append(text)
    return [spellings for spellings in by_key.values() if len(spellings) > 1]
