"""What was taken for the shortcut when nobody named one, so that a person can judge it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import xlogy
from scipy.stats import chi2

from .._data.categories import MISSING_LEVEL, as_text, distinct_cells, read_levels
from .._data.encoder import FeatureEncoder
from .._data.numbers import read_numbers
from .._data.table import Table, column_at, count_columns, take_rows
from .._data.text import TextColumn
from .._nuisance.bins import Bins
from .._nuisance.columns import MISSING
from .._nuisance.encoding import INFERRED
from .cells import Crosstab
from .evidence import Evidence, Images, picture_of
from .summary import Contrast, Estimate, Example, InferredSide, Shortcut

ASSUMPTION = (
    "What a model learns first was taken for the shortcut. The data cannot show whether it is one. If it is "
    "real signal, a model trained against it has had that signal removed."
)

_MOST_ROWS, _MOST_IMAGES, _IMAGES_A_BLOCK = 5000, 1000, 64
_FEWEST_ROWS_A_SIDE, _MOST_SIDES_SHOWN = 50, 20
_DIMMEST_MEAN = 0.26  # A thumbnail would stretch a dimmer picture on its own.
_TYPICAL, _CONTRARY, _MOST_SHOWN_COLUMNS, _LONGEST_TEXT = 4, 3, 4, 160

_MOST_SEARCHED_COLUMNS, _MOST_LEVELS, _MOST_NAMED, _RANGES = 1000, 30, 8, 8
_LEAST_DEPENDENCE, _SIGNIFICANCE = 0.005, 0.01
_LONGEST_VALUE = 40


def inferred_sides(crosstab: Crosstab) -> Bins | None:
    """None unless the nuisance was inferred, or a column that has bins of its own."""
    return crosstab.bins if crosstab.nuisance_name == INFERRED else crosstab.alone.get(INFERRED)


def describe_shortcut(
    crosstab: Crosstab, bins: Bins, evidence: Evidence, price: Estimate | None, rng: np.random.Generator
) -> Shortcut:
    used, codes = np.unique(bins.codes, return_inverse=True)
    names = [bins.names[code] for code in used]
    strata, labels = crosstab.strata
    is_contrary = np.array(names)[codes] != np.array([f"like {label}" for label in labels])[strata]
    counts = np.bincount(codes)
    sides = [
        InferredSide(
            name=name,
            rows=int(counts[side]),
            share=float(counts[side] / len(codes)),
            contrary_share=float(is_contrary[codes == side].mean()),
            typical=[],
            contrary=[],
            mean_image=None,
        )
        for side, name in enumerate(names)
    ]
    source = evidence.source
    shortcut = Shortcut(
        reference=getattr(source, "reference_name_", None),
        clarity=None if source is None else float(source.clarity_),
        assumption=ASSUMPTION,
        price=price,
        sides=sides,
        contrasts=None,
        columns=[],
        examples_by=None,
    )
    features, images = evidence.features, evidence.images
    if features is None and images is None:
        return shortcut

    rows = _sample(codes, is_contrary, _MOST_ROWS if images is None else _MOST_IMAGES, rng)
    positions: list[int] = []
    if features is not None:
        shortcut["contrasts"], positions = find_contrasts(take_rows(features, rows), codes[rows], len(sides))
    if not evidence.shows_rows:
        return shortcut
    if features is not None:
        positions = (positions or list(range(count_columns(features))))[:_MOST_SHOWN_COLUMNS]
        shortcut["columns"] = [column_name(features, position) for position in positions]

    def examples(chosen: np.ndarray) -> list[Example]:
        shown = [Example(label=labels[stratum]) for stratum in strata[chosen]]
        if shown and images is not None:
            for example, image in zip(shown, images(chosen), strict=True):
                example["image"] = picture_of(image)
        elif shown and features is not None:
            table = take_rows(features, chosen)
            columns = [written_cells(dense_column(table, at), _LONGEST_TEXT) for at in positions]
            for example, *values in zip(shown, *columns, strict=True):
                example["values"] = values
        return shown

    shortcut["examples_by"] = "chance" if evidence.logits is None else "sureness"
    ranked = rng.permutation(rows) if evidence.logits is None else _surest_first(rows, codes, names, evidence)
    largest = np.argsort(-counts, kind="stable")[:_MOST_SIDES_SHOWN]
    for side in largest:
        own = ranked[codes[ranked] == side]
        sides[side]["typical"] = examples(own[~is_contrary[own]][:_TYPICAL])
        sides[side]["contrary"] = examples(own[is_contrary[own]][:_CONTRARY])
    if images is not None:
        means = [_mean_image(images, rows[codes[rows] == side]) for side in largest]
        for side, mean in zip(largest, _on_one_scale(np.array(means)), strict=True):
            sides[side]["mean_image"] = picture_of(mean)
    return shortcut


def _sample(codes: np.ndarray, is_contrary: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """Even, but for a few more rows of small sides, and of those that go against their label."""
    order = rng.permutation(len(codes))
    chosen = [order[:most]]
    for side in range(codes.max() + 1):
        own = order[codes[order] == side]
        chosen += [own[:_FEWEST_ROWS_A_SIDE], own[is_contrary[own]][:_CONTRARY]]
    return np.unique(np.concatenate(chosen))


def _surest_first(rows: np.ndarray, codes: np.ndarray, names: list[str], evidence: Evidence) -> np.ndarray:
    """By how far the logit of a row's own side is ahead of the next."""
    assert evidence.logits is not None
    logits = np.asarray(evidence.logits(rows), dtype=float)
    places = {f"like {name}": place for place, name in enumerate(evidence.source.classes_)}
    own = np.array([places.get(name, -1) for name in names])[codes[rows]]
    is_own = np.arange(logits.shape[1]) == np.where(own < 0, logits.argmax(axis=1), own)[:, None]
    margins = logits[is_own] - np.where(is_own, -np.inf, logits).max(axis=1)
    return rows[np.argsort(-margins, kind="stable")]


def _mean_image(images: Images, rows: np.ndarray) -> np.ndarray:
    blocks = np.array_split(rows, -(-len(rows) // _IMAGES_A_BLOCK))
    return np.sum([np.nansum(images(block), axis=0, dtype=float) for block in blocks], axis=0) / len(rows)


def _on_one_scale(means: np.ndarray) -> np.ndarray:
    """Means are faint. They are stretched together, since brightness may be what tells the sides apart."""
    means = np.nan_to_num(means, posinf=0, neginf=0)
    shares = (means - means.min()) / (np.ptp(means) or 1)
    dimmest = shares.reshape(len(shares), -1).max(axis=1).min()
    black = 0 if dimmest >= _DIMMEST_MEAN else (_DIMMEST_MEAN - dimmest) / (1 - dimmest)
    return np.rint(255 * (black + (1 - black) * shares)).astype(np.uint8)


@dataclass(frozen=True)
class _Candidate:
    position: int
    kind: str  # "number", "level", "date", "word" or "gap"
    values: np.ndarray
    codes: np.ndarray
    word: str | None = None


def find_contrasts(table: Table, sides: np.ndarray, n_sides: int) -> tuple[list[Contrast], list[int]]:
    """Strongest first, and the positions of their columns. Unlike carriers, they are not given the label."""
    tests = [(*_dependence(sides, one.codes), one) for one in _candidates(table)]
    found = [test for test in tests if test[1] * len(tests) < _SIGNIFICANCE and test[0] >= _LEAST_DEPENDENCE]
    contrasts: list[Contrast] = []
    named: list[_Candidate] = []
    for dependence, _, one in sorted(found, key=lambda test: -test[0])[:_MOST_NAMED]:
        measure, typical = _typical(one, [sides == side for side in range(n_sides)])
        name = column_name(table, one.position)
        contrasts.append(
            Contrast(feature=name, word=one.word, dependence=dependence, measure=measure, typical=typical)
        )
        named.append(one)
    return contrasts, list(dict.fromkeys(one.position for one in named))


def column_name(table: Table, position: int) -> str:
    if isinstance(table, pd.DataFrame):
        return str(table.columns[position])
    return f"column {position}" if table.ndim == 2 else "text"


def dense_column(table: Any, position: int) -> pd.Series:
    if sparse.issparse(table):
        return pd.Series(table[:, [position]].toarray()[:, 0])
    return column_at(table, position)


def written(value: Any, longest: int = _LONGEST_VALUE) -> str:
    """One cell, on one line and cut to length."""
    if value is None or (isinstance(value, float | np.floating) and np.isnan(value)):
        return MISSING
    if isinstance(value, float | np.floating):
        return f"{value:.0f}" if 1e4 <= abs(float(value)) < 1e15 else f"{value:z.4g}"
    text = " ".join(as_text(value).split()) or MISSING
    return text if len(text) <= longest else f"{text[: longest - 1]}…"


def written_cells(column: pd.Series, longest: int) -> list[str]:
    codes, cells = distinct_cells(column)
    return [written(cells[code], longest) for code in codes]


def _candidates(table: Any) -> Iterator[_Candidate]:
    if sparse.issparse(table):
        by_column = sparse.csc_matrix(table)
        for position in np.argsort(-by_column.getnnz(axis=0), kind="stable")[
            :_MOST_SEARCHED_COLUMNS
        ].tolist():
            yield from _of_numbers(position, dense_column(by_column, position).to_numpy(dtype=float))
        return
    encoder = FeatureEncoder.fit(table)
    parts = iter(encoder.parts)
    for position, kind in enumerate(encoder.kinds[: min(count_columns(table), _MOST_SEARCHED_COLUMNS)]):
        column, part = (
            column_at(table, position),
            next(parts) if kind in ("category", "date", "text") else None,
        )
        if kind == "number":
            yield from _of_numbers(position, read_numbers(column, position in encoder.durations))
        elif isinstance(part, TextColumn):
            counts = sparse.csc_matrix(part.trees(column))
            for place, word in enumerate(part.vocabulary[: counts.shape[1]]):
                has_it = np.zeros(len(column), dtype=np.int8)
                has_it[counts.indices[counts.indptr[place] : counts.indptr[place + 1]]] = 1
                yield _Candidate(position, "word", has_it, has_it, word)
        elif kind != "id":
            codes, levels = read_levels(column)
            values = levels[codes]
            distinct, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
            if kind == "date":
                codes = codes * _RANGES // len(distinct)  # ISO dates sort as text
            else:
                codes = np.argsort(np.argsort(-counts))[codes].clip(max=_MOST_LEVELS)
            yield _Candidate(position, "date" if kind == "date" else "level", values, codes)


def _of_numbers(position: int, values: np.ndarray) -> Iterator[_Candidate]:
    known = np.isfinite(values)
    if not known.all():
        yield _Candidate(position, "gap", ~known, (~known).astype(int))
    if known.any():
        edges = np.unique(np.quantile(values[known], np.arange(1, _RANGES) / _RANGES))
        # A value on an edge gets a code of its own, so that a column of mostly zeros still splits.
        codes = np.searchsorted(edges, values, "left") + np.searchsorted(edges, values, "right")
        yield _Candidate(position, "number", np.where(known, values, np.nan), np.where(known, codes, -1))


def _dependence(sides: np.ndarray, codes: np.ndarray) -> tuple[float, float]:
    """The share of the sides' entropy that the codes explain beyond chance, and its p-value. -1 is no code."""
    known, width = codes >= 0, int(codes.max()) + 1
    counts = np.bincount(sides[known] * width + codes[known], minlength=(sides.max() + 1) * width)
    table = counts.reshape(-1, width)
    of_sides, of_codes = table.sum(axis=1), table.sum(axis=0)
    freedom = (np.count_nonzero(of_sides) - 1) * (np.count_nonzero(of_codes) - 1)
    if freedom == 0:
        return 0.0, 1.0
    information = _entropy(of_sides) + _entropy(of_codes) - _entropy(counts)
    share = (information - freedom / 2) / (_entropy(np.bincount(sides)) - min(freedom / 2, information / 2))
    return float(np.clip(share, 0, 1)), float(chi2.sf(2 * information, freedom) if share > 0 else 1)


def _entropy(counts: np.ndarray) -> float:
    """In nats, summed over the rows."""
    return float(-xlogy(counts, counts / counts.sum()).sum())


def _typical(one: _Candidate, masks: list[np.ndarray]) -> tuple[str, list[str]]:
    groups = [one.values[mask] for mask in masks]
    if one.kind in ("word", "gap"):
        measure = "rows with it" if one.kind == "word" else "rows where it is missing"
        return measure, [f"{group.mean():.0%}" for group in groups]
    if one.kind == "date":
        return "median", [written(np.sort(group)[len(group) // 2]) for group in groups]
    if one.kind == "level":
        return "most telling value", [_telling_level(group, one.values) for group in groups]
    groups = [group[~np.isnan(group)] for group in groups]
    medians = [written(np.median(group) if len(group) else None) for group in groups]
    if len(set(medians)) > 1:
        return "median", medians
    return "mean", [written(group.mean() if len(group) else None) for group in groups]


def _telling_level(group: np.ndarray, everywhere: np.ndarray) -> str:
    """The level whose share most exceeds its share of all rows. The commonest may be the same on every side."""
    shares = pd.Series(group).value_counts(normalize=True)
    level = (shares - pd.Series(everywhere).value_counts(normalize=True)[shares.index]).idxmax()
    return f"{MISSING if level == MISSING_LEVEL else written(level)} ({shares[level]:.0%})"
