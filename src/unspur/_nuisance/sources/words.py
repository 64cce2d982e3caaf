"""Named words as the nuisance."""

import re
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from ..._data.text import composed
from ..._errors import UnspurError, listing, warn
from ..._types import ArrayLike, ColumnNames, Features
from .base import Source, phrases_in, read_texts

NONE_OF_THEM = "none of them"
_LONGEST_LEVEL = 40
_APOSTROPHE = "['\u2019]"  # Phones and word processors curl it.


class Words(Source):
    """Which of some words a text has: a genre, a negation, or the name of a group of people.

    The words stay in the text. The model learns not to tell the label by them alone.

    Parameters
    ----------
    words : list of str
        Whole words or phrases, in any case. ``*`` stands for any letters, as in "immigra*", and ``|`` joins words
        that count as one, as in "not|never|no". A text counts for the first of the list that it has.
    columns : name or list of names, optional
        The columns to look in; of an array, their positions. By default, all that hold free text.

    Examples
    --------
    >>> Words(["horror", "roman*"]).transform(["A HORROR film.", "So romantic.", "Horrors!"]).tolist()
    ['horror', 'roman*', 'none of them']
    """

    _tag, _name = "words", "named words"
    _argument = "horror,romance", "words with commas between them"

    def __init__(self, words: Sequence[str] = (), *, columns: ColumnNames | None = None) -> None:
        self.words = words
        self.columns = columns

    @classmethod
    def _from_argument(cls, text: str) -> Self | None:
        return cls(words) if (words := phrases_in(text)) else None

    def transform(self, X: Features) -> np.ndarray:
        """For each row, the word that it has, or "none of them"."""
        return self._levels(self._texts(X))

    def fit_transform(self, X: Features, y: ArrayLike | None = None) -> np.ndarray:
        """As `transform`, but a word that no row has is pointed out."""
        texts = self._texts(X)
        levels = self._levels(texts)
        absent = [
            repr(word)
            for word, pattern in self._patterns().items()
            if _level(word) not in levels and not any(map(pattern.search, texts))
        ]
        if (levels == NONE_OF_THEM).all():
            raise UnspurError(
                f"No text has {listing(absent)}. Check the spelling: whole words count, and * stands for any letters."
            )
        if absent:
            warn(f"No text has {listing(absent)}. Whole words count, and * stands for any letters.")
        return levels

    def _levels(self, texts: list[str]) -> np.ndarray:
        patterns = [(_level(word), pattern) for word, pattern in self._patterns().items()]
        found = (next((name for name, each in patterns if each.search(text)), NONE_OF_THEM) for text in texts)
        return np.fromiter(found, object, len(texts))

    def _patterns(self) -> dict[str, re.Pattern[str]]:
        words = [self.words] if isinstance(self.words, str) else self.words
        is_listed = isinstance(words, list | tuple | np.ndarray | pd.Series | pd.Index) and len(words) > 0
        if not is_listed or not all(isinstance(word, str) and _are_words(word) for word in words):
            raise UnspurError(
                f"The words are {self.words!r}. Give a list such as ['horror', 'romance'], or in the shell "
                "words:horror,romance."
            )
        return {str(word): _pattern(composed(word)) for word in words}

    def _texts(self, X: Any) -> list[str]:
        columns = read_texts(self, X, self.columns).values()
        # No phrase may run from one column into the next.
        return [composed("\0".join(texts)) for texts in zip(*columns, strict=True)]


def first_position(source: Words, text: str) -> int:
    """Where the first of the source's words starts in the text, or 0 if it has none."""
    matches = (pattern.search(text) for pattern in source._patterns().values())
    return min((match.start() for match in matches if match), default=0)


def _are_words(word: str) -> bool:
    return all(part.replace("*", "").strip() for part in word.split("|"))


def _pattern(word: str) -> re.Pattern[str]:
    def one(part: str) -> str:
        return r"\s+".join(r"\w*".join(map(re.escape, re.split(r"\*+", each))) for each in part.split())

    either = re.sub(_APOSTROPHE, _APOSTROPHE, "|".join(map(one, word.split("|"))))
    return re.compile(rf"(?<!\w)(?:{either})(?!\w)", re.IGNORECASE)


def _level(word: str) -> str:
    return word if len(word) <= _LONGEST_LEVEL or "|" not in word else f"{word.partition('|')[0]}|…"
