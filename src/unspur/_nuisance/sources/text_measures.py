"""Measures of texts that ignore their meaning: how long they are, and how much they overlap."""

import re
from itertools import combinations

import numpy as np
import pandas as pd

from ..._data.text import composed
from ..._errors import UnspurError, listing
from ..._types import ColumnNames, Features
from .base import Source, read_texts

# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words, so each character counts as one.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_BETWEEN_SPACES = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+")
_WITHOUT_PUNCTUATION = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")


class Length(Source):
    """The number of words in each text and, for several columns of text, the difference between each two.

    The model learns not to tell the label by length alone, as a judge does that prefers the longer of two answers.
    In a script without spaces, such as Chinese, each character counts as a word.

    Parameters
    ----------
    columns : name or list of names, optional
        The columns to measure; of an array, their positions. By default, all that hold free text.

    Examples
    --------
    >>> Length(columns=["a", "b"]).transform(pd.DataFrame({"a": ["Yes, it is."], "b": ["No."]})).iloc[0].to_dict()
    {'length of a': 3, 'length of b': 1, 'difference in length between a and b': 2}
    """

    _tag, _name = "length", "text length"
    _gives_amounts = True

    def __init__(self, *, columns: ColumnNames | None = None) -> None:
        self.columns = columns

    def transform(self, X: Features) -> pd.DataFrame:
        """A column for each length, and then one for each difference: the earlier column's length less the later's."""
        lengths = {
            name: np.array([len(_BETWEEN_SPACES.findall(text)) for text in texts], int)
            for name, texts in read_texts(self, X, self.columns).items()
        }
        return pd.DataFrame(
            {f"length of {name}": own for name, own in lengths.items()}
            | {
                f"difference in length between {a} and {b}": lengths[a] - lengths[b]
                for a, b in combinations(lengths, 2)
            }
        )


class Overlap(Source):
    """How much two texts overlap: the proportion of the shorter one's distinct words that the other has too.

    The model learns not to tell the label by that alone, as one does that takes any hypothesis which repeats its
    premise's words for true.

    Parameters
    ----------
    columns : list of names, optional
        Two or more columns; of an array, their positions. By default, all that hold free text.

    Examples
    --------
    >>> Overlap(columns=[0, 1]).transform([["The dog saw a cat.", "The cat ran away."]]).iloc[0].to_dict()
    {'overlap between 0 and 1': 0.5}
    """

    _tag, _name = "overlap", "word overlap"
    _gives_amounts = True

    def __init__(self, *, columns: ColumnNames | None = None) -> None:
        self.columns = columns

    def transform(self, X: Features) -> pd.DataFrame:
        """A column for each pair of columns, from 0 to 1. An empty text overlaps with nothing."""
        columns = read_texts(self, X, self.columns)
        if len(columns) < 2:
            raise UnspurError(
                f"Overlap compares two columns of text, but found only {listing(map(repr, columns))}. "
                "Name both with columns= (--text-columns)."
            )
        pairs = list(combinations(range(len(columns)), 2))
        rows = []
        for texts in zip(*columns.values(), strict=True):
            words = [set(_WITHOUT_PUNCTUATION.findall(composed(text).lower())) for text in texts]
            rows.append([_overlap(words[a], words[b]) for a, b in pairs])
        return pd.DataFrame(
            rows, columns=[f"overlap between {a} and {b}" for a, b in combinations(columns, 2)]
        )


def _overlap(one: set[str], other: set[str]) -> float:
    return len(one & other) / max(min(len(one), len(other)), 1)
