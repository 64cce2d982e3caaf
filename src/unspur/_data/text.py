"""Columns of free text, as TF-IDF of words and pairs of words."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._progress import track
from .._records import record
from .categories import as_text, distinct_cells
from .ids import has_long_code

MOST_TERMS = 30_000
MOST_TREE_TERMS = 2_000  # A tree cannot split on a term that is in fewer rows than a leaf needs.
# Pairs are rarer than words, and at full weight they crowd them out of a text's norm. That cost 0.5 to 0.9 points in
# the worst case on two sets of short texts.
_PAIR_WEIGHT = 0.7
_MOST_ROWS_READ = 100_000
_WORD = re.compile(r"\w+")
_ROWS_PER_BLOCK = 5000  # rows between two reports of progress


@record("text-column")
class TextColumn:
    vocabulary: tuple[str, ...]  # The most common terms come first.
    idf: np.ndarray  # times the weight of a pair
    # Whether texts are normalised to NFC first. Version 0.1 did not do so, and its vocabularies only match texts that
    # are split in the same way.
    is_composed: bool = False

    @classmethod
    def fit(cls, column: pd.Series) -> "TextColumn | None":
        """None if no term occurs in two rows."""
        texts = _read_texts(column.iloc[:: -(-len(column) // _MOST_ROWS_READ)], is_composed=True)
        counter = _term_counter().set_params(min_df=2)  # A word of a single row could identify it.
        blocks = np.array_split(texts, -(-len(texts) // _ROWS_PER_BLOCK))
        read = track(blocks, "Reading the texts", len(blocks)) if len(blocks) > 1 else blocks
        try:
            rows_with_term = np.bincount(counter.fit_transform(chain.from_iterable(read)).indices)
        except ValueError:  # No term is left.
            return None
        terms, kept = counter.get_feature_names_out(), np.argsort(-rows_with_term, kind="stable")[:MOST_TERMS]
        if not len(kept := kept[_are_impersonal(terms[kept])]):
            return None
        idf = 1 + np.log((1 + len(texts)) / (1 + rows_with_term[kept]))
        is_pair = np.array([" " in term for term in terms[kept]])
        return cls(tuple(terms[kept]), np.where(is_pair, _PAIR_WEIGHT, 1) * idf, is_composed=True)

    @property
    def linear_width(self) -> int:
        return len(self.vocabulary)

    @property
    def tree_width(self) -> int:
        return min(len(self.vocabulary), MOST_TREE_TERMS)

    def linear(self, column: pd.Series) -> sparse.csr_matrix:
        texts = _read_texts(column, self.is_composed)
        weights = sparse.csr_matrix(_term_counter(self.vocabulary).transform(texts))
        weights.data = (1 + np.log(weights.data)) * self.idf[weights.indices]
        lengths = np.sqrt(np.asarray(weights.power(2).sum(axis=1)).ravel())
        weights.data /= np.repeat(lengths, np.diff(weights.indptr))
        return weights

    def trees(self, column: pd.Series) -> sparse.csr_matrix:
        return self.linear(column)[:, : self.tree_width]


def composed(text: str) -> str:
    """The text in Unicode's form NFC. macOS and PDF files often write an accent as a separate character."""
    return unicodedata.normalize("NFC", text)


def words_of(text: str) -> list[str]:
    return _WORD.findall(composed(text).lower())


def without_word(text: str, word: str) -> str:
    return _WORD.sub(lambda match: "" if match[0].lower() == word else match[0], composed(text))


def word_indicators(texts: Iterable[str], **limits: float) -> tuple[sparse.csc_matrix, np.ndarray]:
    """Which texts have which words, and the words. `limits` are CountVectorizer's `min_df` and `max_df`."""
    counter = _term_counter().set_params(analyzer=words_of, binary=True, **limits)
    indicators, words = sparse.csc_matrix(counter.fit_transform(texts)), counter.get_feature_names_out()
    kept = _are_impersonal(words)
    return indicators[:, kept], words[kept]


def _are_impersonal(terms: np.ndarray) -> np.ndarray:
    """A mask of the terms that hold no long code. A patient's number must not reach a model file or a report."""
    return np.array([not any(map(has_long_code, term.split())) for term in terms], bool)


def _read_texts(column: pd.Series, is_composed: bool) -> np.ndarray:
    codes, cells = distinct_cells(column)
    texts = map(as_text, cells)
    return np.array(list(map(composed, texts) if is_composed else texts), dtype=object)[codes]


def _terms(text: str) -> list[str]:
    words = _WORD.findall(text.lower())
    return [*words, *map(" ".join, pairwise(words))]


def _term_counter(vocabulary: tuple[str, ...] | None = None) -> Any:
    # Imported late: scikit-learn is slow to load, and most tables have no text.
    from sklearn.feature_extraction.text import CountVectorizer

    return CountVectorizer(analyzer=_terms, vocabulary=vocabulary, dtype=np.float64)
