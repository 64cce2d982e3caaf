"""The candidates that texts give: their lengths, overlaps, negation and words.

Each holds the source that removes it, so the suggested fit removes the very thing that was measured.
"""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from ..._data.ids import has_long_code
from ..._data.label import Label
from ..._data.text import word_indicators
from ..._errors import counted
from ..._nuisance.bins import column_bins
from ..._nuisance.columns import NuisanceColumn
from ..._nuisance.sources import Source
from ..._nuisance.sources.text_measures import Length, Overlap
from ..._nuisance.sources.words import NONE_OF_THEM, Words, first_position
from ..._render.scan_summary import Kind, Side
from ..._render.summary import Example
from ..._shift.independence import independence_test, information
from ..audit.inferred import written
from .candidates import Candidate

NEGATION = "not|no|never|*n't|cannot|nothing|nobody|none|nowhere|neither|nor"

_MOST_WORDS, _FEWEST_TEXTS = 15, 20  # the words from one column, and the texts that each must be in
_MOST_PAIRED_COLUMNS = 6  # They make 15 pairs.
_EXAMPLES_A_SIDE, _LONGEST_EXAMPLE = 3, 200


def text_candidates(texts: pd.DataFrame, label: Label) -> list[Candidate]:
    """`texts` has the columns of free text, with strings as their names."""
    names, n_strata = texts.columns.tolist(), len(label.strata()[1])
    found: list[Candidate] = []

    def add(values: NuisanceColumn, kind: Kind, source: Source, word: str | None = None) -> None:
        bins, columns = column_bins(values, n_strata), source.get_params()["columns"]
        if np.ptp(bins.codes):
            found.append(Candidate(values.name, columns[0], kind, bins, values, word, source))

    for name in names:
        add(_last_measure(Length(columns=[name]), texts), "length", Length(columns=[name]))
        negation = Words([NEGATION], columns=[name])
        if (is_negated := negation.transform(texts) != NONE_OF_THEM).sum() >= _FEWEST_TEXTS:
            add(_indicator(f"negation in {name}", is_negated), "negation", negation)
        for word, has_word in _associated_words(texts[name], label):
            add(_indicator(f'"{word}" in {name}', has_word), "word", Words([word], columns=[name]), word)
    for pair in map(list, combinations(names[:_MOST_PAIRED_COLUMNS], 2)):
        add(_last_measure(Length(columns=pair), texts), "length", Length(columns=pair))
        add(_last_measure(Overlap(columns=pair), texts), "overlap", Overlap(columns=pair))
    return found


def _last_measure(source: Length | Overlap, texts: pd.DataFrame) -> NuisanceColumn:
    """Of two columns' lengths, the last is their difference."""
    values = source.transform(texts).iloc[:, -1]
    return NuisanceColumn(str(values.name), values.to_numpy(float))


def _indicator(name: str, has_it: np.ndarray) -> NuisanceColumn:
    return NuisanceColumn(name, has_it.astype(int), ("without it", "with it"))


def _associated_words(texts: pd.Series, label: Label) -> Iterator[tuple[str, np.ndarray]]:
    """The words most associated with the label, and the rows that have each. The test allows for all the words."""
    try:
        has_word, words = word_indicators(texts.astype(object).fillna(""), min_df=_FEWEST_TEXTS, max_df=0.9)
    except ValueError:  # No word is common enough.
        return
    strata = label.compact().strata()[0]
    sizes = np.bincount(strata)
    observed = np.column_stack([has_word[strata == at].getnnz(axis=0) for at in range(len(sizes))])
    informations = information(np.stack([observed, sizes - observed], axis=1))
    for at in np.argsort(-informations, kind="stable")[:_MOST_WORDS]:
        codes = has_word[:, [at]].toarray()[:, 0].astype(int)
        if independence_test(strata, codes).is_significant(len(words)):
            yield str(words[at]), codes


def text_examples(
    candidate: Candidate, frame: pd.DataFrame, label: Label, rng: np.random.Generator
) -> list[Side]:
    """Texts drawn at random from the candidate's lowest bin and from its highest."""
    bins, texts = candidate.bins, frame.rename(columns=str)[candidate.columns].astype(object).fillna("")
    is_length = candidate.kind == "length"
    compared = "{} minus {}: ".format(*texts) if is_length and texts.shape[1] == 2 else ""
    return [
        Side(
            name=compared + bins.names[code] + " words" * is_length,
            examples=[
                Example(
                    label=written(label.decode(label.values[row])),
                    values=[excerpt(text, candidate.source) for text in texts.iloc[row]],
                )
                for row in rng.permutation(np.flatnonzero(bins.codes == code))[:_EXAMPLES_A_SIDE]
            ],
        )
        for code in (0, len(bins.names) - 1)
    ]


def excerpt(text: str, source: Source | None) -> str:
    """A long text's start, or the part that has the source's word. Codes that could identify someone are left out."""
    # A text that is cut would not show its length.
    count = (
        f"({counted(int(Length().transform([text]).iloc[0, 0]), 'word')}) "
        if isinstance(source, Length)
        else ""
    )
    text = " ".join("…" if has_long_code(word) else word for word in text.split())
    position = first_position(source, text) if isinstance(source, Words) else 0
    if len(text) > _LONGEST_EXAMPLE and position > _LONGEST_EXAMPLE // 2:
        text = "…" + text[position - _LONGEST_EXAMPLE // 2 :]
    return count + written(text, _LONGEST_EXAMPLE)
