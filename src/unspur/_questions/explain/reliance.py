"""Which features or words a model uses, beside the plain model.

A feature's importance is how far the model's score moves when it is shuffled, as a share of how far the score moves
when all are. It needs no label, so rows that the model was trained on will do. A word is taken out of the texts that
have it, and the move is scaled to what a shuffle would give.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..._data.encoder import FeatureEncoder
from ..._data.label import Label
from ..._data.table import Predict, Table, column_at, count_columns, take_rows, with_columns_of
from ..._data.text import without_word, word_indicators
from ..._render.summary import FeatureUse, Reliance
from ..audit.leakage import dependence_of_features

_MOST_ROWS, _MOST_VALUES = 3000, 4_000_000  # from which features are picked
_MOST_FEATURES, _MOST_WORDS = 200, 120
_FEWEST_SHUFFLED, _MOST_SHUFFLED = 30, 600
_TEXTS_A_WORD, _FEWEST_TEXTS = 12, 3
_LEAST_CHANGE, _LEAST_RELATIVE_CHANGE, _MOST_NAMED = 0.01, 0.25, 5
_CELLS_A_CALL = 2_000_000


@dataclass(frozen=True)
class _Sample:
    """Some rows, and each model's scores of them."""

    rows: Table
    models: Sequence[Predict]
    scores: list[np.ndarray]

    def moves(self, changed: Table, of_rows: np.ndarray) -> np.ndarray:
        """A line for each model, with how far each of the changed rows' scores has moved."""
        pairs = zip(self.models, self.scores, strict=True)
        return np.array([np.abs(model(changed) - own[of_rows]).mean(axis=1) for model, own in pairs])

    def likeliest(self, columns: Any, most: int) -> np.ndarray:
        """The columns of a matrix that vary most with some model's scores."""
        centred = [own - own.mean(axis=0) for own in self.scores]
        ties = [np.abs(columns.T @ own).sum(axis=1) / (np.abs(own).sum() or 1) for own in centred]
        return np.argsort(-np.max(ties, axis=0), kind="stable")[:most]


def measure_reliance(
    name: str,
    models: tuple[Predict, Predict],
    features: Table,
    label: Label,
    bins: np.ndarray | None,  # of the nuisance
    rng: np.random.Generator,
    budget: int = 20_000,
    set_aside: Sequence[Any] = (),  # the columns of the user's X that `features` lacks
) -> Reliance:
    """`models` are the one to explain and the plain one. Each predicts about `budget` rows."""
    n_rows, width = features.shape[0], count_columns(features)
    most = _MOST_ROWS if sparse.issparse(features) else min(_MOST_ROWS, _MOST_VALUES // width)
    chosen = rng.permutation(n_rows)[: max(min(most, budget // 2), _FEWEST_SHUFFLED)]
    rows = take_rows(features, chosen)
    sample = _Sample(rows, models, [model(rows) for model in models])
    encoder = FeatureEncoder.fit(rows)
    in_X = (at for at in range(width + len(set(set_aside))) if at not in set_aside)
    names = list(map(str, rows.columns if isinstance(rows, pd.DataFrame) else in_X))

    positions = np.flatnonzero([kind != "text" for kind in encoder.kinds])
    n_columns = len(positions)
    if n_columns > _MOST_FEATURES:
        sources = encoder.linear_sources
        ranked = pd.unique(sources[sample.likeliest(encoder.linear(rows), len(sources))])
        positions = ranked[np.isin(ranked, positions)][:_MOST_FEATURES]
    found = [(names[at], names[at], False) for at in positions]
    moves = [*_shuffled(sample, positions, budget, rng)]
    shown: Any = rows if len(positions) == width else _columns(rows, positions)
    parts = [pd.DataFrame(shown.toarray() if sparse.issparse(shown) else shown)] if len(positions) else []
    texts = [at for at, kind in enumerate(encoder.kinds) if kind == "text"]
    for at in texts:
        words, has_word, own = _without_words(sample, at, budget // len(texts))
        found += [
            (word if len(texts) == 1 and word not in names else f"{word} ({names[at]})", names[at], True)
            for word in words
        ]
        moves += list(own)
        parts.append(pd.DataFrame(has_word))

    whole = np.array([np.abs(own - np.roll(own, 1, axis=0)).mean() for own in sample.scores])
    shares = np.reshape(moves, (-1, 2)) / np.where(whole > 0, whole, 1)
    dependences: list[float | None] = [None] * len(found)
    if bins is not None and found:
        table = pd.concat([part.reset_index(drop=True) for part in parts], axis=1, ignore_index=True)
        dependences = [*dependence_of_features(label.take(chosen).compact(), bins[chosen], table)]
    uses = [
        FeatureUse(
            name=own, column=column, is_word=is_word, importance=ours, plain=plain, dependence=dependence
        )
        for (own, column, is_word), (ours, plain), dependence in zip(
            found, shares.tolist(), dependences, strict=True
        )
    ]
    return {
        "model": name,
        "rows": len(chosen),
        "features": sorted(uses, key=lambda use: (-use["importance"], -use["plain"])),
        "given_up": _changed(uses, -1),
        "taken_up": _changed(uses, 1),
        "unmeasured": n_columns - len(positions),
    }


def _changed(uses: list[FeatureUse], sign: int) -> list[str]:
    changes = {
        use["name"]: change
        for use in uses
        if (change := sign * (use["importance"] - use["plain"]))
        > max(_LEAST_CHANGE, _LEAST_RELATIVE_CHANGE * max(use["importance"], use["plain"]))
    }
    return sorted(changes, key=lambda name: -changes[name])[:_MOST_NAMED]


def _columns(table: Table, positions: np.ndarray) -> Any:
    if isinstance(table, pd.DataFrame):
        return table.iloc[:, positions]
    return table[:, positions] if table.ndim == 2 else table[:, None][:, positions]


def _shuffled(
    sample: _Sample, positions: np.ndarray, budget: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """For each column, each model's mean move. Many columns share a call, since each call has a fixed cost."""
    if not len(positions):
        return
    n_rows, width = sample.rows.shape[0], count_columns(sample.rows)
    count = int(np.clip(budget // len(positions), _FEWEST_SHUFFLED, _MOST_SHUFFLED))
    own = np.arange(count) % n_rows
    rows, donors = take_rows(sample.rows, own), take_rows(sample.rows, rng.integers(n_rows, size=count))
    n_calls = 1 if sparse.issparse(rows) else -(-len(positions) * count * width // _CELLS_A_CALL)
    for some in np.array_split(positions, min(n_calls, len(positions))):
        changed = _stacked([with_columns_of(rows, donors, some[[at]]) for at in range(len(some))])
        yield from sample.moves(changed, np.tile(own, len(some))).reshape(2, len(some), count).mean(axis=2).T


def _stacked(tables: list[Any]) -> Table:
    if isinstance(tables[0], pd.DataFrame):
        return pd.concat(tables, ignore_index=True)
    return sparse.vstack(tables, format="csr") if sparse.issparse(tables[0]) else np.concatenate(tables)


def _without_words(sample: _Sample, position: int, budget: int) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The likeliest words of a column, which texts have each, and each model's mean move."""
    texts = column_at(sample.rows, position).astype(object).fillna("").map(str).to_numpy()
    counts, vocabulary = word_indicators(texts)
    common = np.flatnonzero(counts.getnnz(axis=0) >= min(_FEWEST_TEXTS, counts.getnnz(axis=0).max()))
    picked = common[sample.likeliest(counts[:, common], max(min(_MOST_WORDS, budget // _TEXTS_A_WORD), 1))]
    words, has_word = vocabulary[picked].tolist(), counts[:, picked].toarray() > 0
    holders = [np.flatnonzero(column)[:_TEXTS_A_WORD] for column in has_word.T]
    rows, word_of = np.concatenate(holders), np.repeat(np.arange(len(words)), list(map(len, holders)))
    cut = [without_word(texts[row], words[word]) for row, word in zip(rows, word_of, strict=True)]
    changed: Any = take_rows(sample.rows, rows).copy()
    if isinstance(changed, pd.DataFrame):
        changed.isetitem(position, pd.array(cut, dtype=str))
    else:
        changed[(slice(None), position)[: changed.ndim]] = cut
    share = has_word.mean(axis=0)
    moves = np.array(
        [np.bincount(word_of, own) / np.bincount(word_of) for own in sample.moves(changed, rows)]
    )
    return words, has_word, (moves * 2 * share * (1 - share)).T
