"""Columns of text."""

from collections import Counter

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..._errors import listing, warn
from .cells import Cells, shown
from .formats import ColumnFormat
from .guesses import AS_TEXT, Guesses
from .spelling import clashes, commonest_first, spelling_key

_MOST_LEVELS = 1000
MOST_COUNTED = 2 * _MOST_LEVELS  # Distinct cells, before trimming.
_LONGEST_LEVEL = 100
_FEW_LEVELS = 20  # So few are categories even where they hardly repeat.


def read_text(
    parts: list[Cells], like: ColumnFormat | None, guesses: Guesses
) -> tuple[pd.Series, ColumnFormat]:
    texts = [_spelled_as_trained(cells, like, guesses) for cells in parts]
    with_nulls = [
        pc.if_else(pc.equal(distinct, ""), pa.scalar(None, distinct.type), distinct) for distinct in texts
    ]
    rows = pa.chunked_array(
        [pc.take(own, cells.codes, boundscheck=False) for cells, own in zip(parts, with_nulls, strict=True)]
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
