"""Categories: listing a training file's levels, and matching a later file's cells to them."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from ..._data.categories import MOST_LEVELS, as_level
from ..._errors import listing, warn
from ..._io.safe_text import written_key
from ..options import AS_TEXT
from ..table_format import CategoryFormat, ColumnFormat
from .cells import ColumnBlock, Kind, is_among, replaced
from .survey import MANY_VALUES, Guesses, KindCount, Kinds, count_rows, examples, shown
from .words import BOOLEAN_WORDS, MISSING_MARKS

_LONGEST_LEVEL = 100
# Warn if more than this share of the rows have unseen categories, which suggests another spelling.
_MOST_UNSEEN = 0.25
_DECIMAL = re.compile(r"[+-]?[0-9]{1,15}(\.[0-9]*)?")
_OUTCOMES = ["known", "blank", "respelt", "unclear", "unseen"]


def spelling_key(text: str) -> str:
    """Equal for texts that differ only in letter case or width, spaces, a final full stop or a CSV's apostrophe."""
    folded = "".join(unicodedata.normalize("NFKC", written_key(text)).casefold().split())
    return folded.removesuffix(".") or folded


def levels_of(blocks: Sequence[ColumnBlock]) -> tuple[str, ...]:
    """The categories, commonest first, or nothing for IDs and free text, which a model file should not hold."""
    counts: Counter[str] = Counter()
    for cells in blocks:
        if len(counts) > MOST_LEVELS + 1 or len(cells.values[: 4 * MOST_LEVELS].unique()) > MOST_LEVELS + 1:
            return ()
        for text, count in zip(cells.values.to_pylist(), cells.counts.tolist(), strict=True):
            counts[text] += count
    del counts[""]
    are_few = len(counts) <= min(MOST_LEVELS, max(MANY_VALUES, counts.total() // 2))
    are_short = all(len(text) <= _LONGEST_LEVEL for text in counts)
    return tuple(sorted(counts, key=lambda text: (-counts[text], text))) if are_few and are_short else ()


def warn_of_near_spellings(name: str, levels: Sequence[str]) -> None:
    alike = defaultdict(list)
    for level in levels:
        alike[spelling_key(level)].append(level)
    if found := [" and ".join(map(shown, texts[:4])) for texts in alike.values() if len(texts) > 1]:
        warn(
            f"Column {name!r} has values that differ only in letter case, spaces or a final full stop: "
            f"{listing(found, 3)}. They count as different categories. If they are one, spell them alike."
        )


class TrainedLevels:
    """Finds the training category that a later cell means, however the program that saved the file spelled it."""

    def __init__(self, trained: ColumnFormat) -> None:
        self._levels, self._is_feature = trained.levels, isinstance(trained, CategoryFormat)
        self._blank = trained.blank_level if isinstance(trained, CategoryFormat) else ""

    @cached_property
    def _by_number(self) -> dict[str, list[str]]:
        """The numeric levels by their value, since a spreadsheet saves 00501 as 501."""
        levels = defaultdict(list)
        for level in filter(_DECIMAL.fullmatch, self._levels):
            levels[as_level(float(level))].append(level)
        return levels

    @cached_property
    def _by_key(self) -> dict[str, str]:
        """The commonest level for each spelling key. "true" finds Y too, since some programs save it as a boolean."""
        rarest_first = self._levels[::-1]
        by_truth = {str(BOOLEAN_WORDS.get(level.lower(), "")).lower(): level for level in rarest_first}
        return by_truth | {spelling_key(level): level for level in rarest_first}

    def kinds(self, cells: ColumnBlock) -> Kinds:
        is_other, matches = self._unmatched(cells)
        codes = np.zeros(len(is_other), int)
        codes[is_other] = [_OUTCOMES.index(outcome) for outcome, _ in matches]
        return list(map(Kind, _OUTCOMES)), codes

    def respelt(self, cells: ColumnBlock) -> pa.Array:
        is_other, matches = self._unmatched(cells)
        return replaced(cells.values, is_other, [level for _, level in matches])

    def report(self, name: str, found: Sequence[KindCount], guesses: Guesses) -> None:
        respelt, unclear, unseen = ([s for s in found if s.kind.type == each] for each in _OUTCOMES[2:])
        if pairs := {text: self._match(text)[1] for text in examples(respelt)[:3]}:
            changes = (
                f"{shown(text)} as {shown(level) if level else 'missing'}" for text, level in pairs.items()
            )
            guesses.add(name, f"Read {listing(changes)}, as training spelled it,", AS_TEXT)
        if unclear:
            choices = (" or ".join(map(repr, self._by_number[as_level(text)])) for text in examples(unclear))
            warn(
                f"Column {name!r} was text in training, and its numbers could be {listing(choices, 3)}. Each was "
                "taken for the commonest. Save or read that column as text."
            )
        if self._is_feature and count_rows(unseen) > _MOST_UNSEEN * count_rows(found):
            warn(
                f"Column {name!r} held categories such as {shown(self._levels[0])} in training, but the model does "
                f"not know {count_rows(unseen):,} of its {count_rows(found):,} values, such as {unseen[0].quote()}. "
                "They may be new, or have been too rare to learn. If they are codes or other spellings of known "
                "categories, write them as in training."
            )

    def _unmatched(self, cells: ColumnBlock) -> tuple[np.ndarray, list[tuple[str, str]]]:
        """A mask of the values that need matching, and the result of `_match` for each.

        Numbers always need it: a stored 7 may have been 007, even if 7 is a level too.
        """
        is_other = (cells.stored_type == "number") | ~is_among(cells.values, self._levels)
        return is_other, list(map(self._match, cells.values.filter(is_other).to_pylist()))

    def _match(self, text: str) -> tuple[str, str]:
        """One of `_OUTCOMES`, and the level that the text stands for."""
        if not text:
            return "respelt" if self._blank else "blank", self._blank
        choices = self._by_number.get(as_level(text)) or [self._by_key.get(spelling_key(text), "")]
        if choices[0]:
            return "unclear" if len(choices) > 1 else "known" if choices == [text] else "respelt", choices[0]
        return ("respelt", self._blank) if text.lower() in MISSING_MARKS else ("unseen", text)
