"""Where each feature lay in training, to tell rows that no mixture of the cells could give.

Each feature answers a few questions of yes or no. Under any shift, the share that answers yes lies between that of
the lowest cell and that of the highest.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtri
from sklearn.feature_selection import r_regression

from ..._data.categories import MISSING_LEVEL, CategoryColumn
from ..._data.encoder import FeatureEncoder
from ..._data.hashing import hash_rows
from ..._data.images import full_scale
from ..._data.table import Matrix, Table, has_columns, take_rows
from ..._data.text import TextColumn
from ..._records import record
from .mixture import MixtureRows, cell_means, cell_sums, even_sample, mixture_strata

_LEVELS = (0.02, 0.25, 0.5, 0.75, 0.98)
_MOST_COLUMNS, _MOST_WORDS = 200, 30
MOST_ROWS, FEWEST_IN_A_CELL = 1600, 15
_SIGNIFICANCE = 0.01
_TOLERATED = 0.1  # of the rows
_FEWEST_PEOPLE, _LEAST_JUMP = 10, 0.5  # the second as a share of the score's variance; chance gives about 0
_BUCKETS_A_VALUE = 4  # So few that a fifth of all other values look known too, and none can be read back.
_OF_IMAGES = ("brightness", "contrast", "sharpness", "colour")


class Departure(NamedTuple):
    column: int  # of the ranges
    question: int
    expected: float  # the share of training rows that say yes
    found: float
    excess: float  # over what a shift, chance and the tolerance allow


@record("feature-ranges")
class FeatureRanges:
    encoder: FeatureEncoder | None  # None for images, and where the model's own serves
    columns: np.ndarray  # of the encoder's view for trees
    is_category: np.ndarray
    cuts: (
        np.ndarray
    )  # A number is asked if it is above each, and a category if it is each. Then: is it missing?
    today: np.ndarray
    low: np.ndarray  # by stratum, column and question
    high: np.ndarray
    is_thin: np.ndarray  # the cells that had too few rows to count
    # For each column by which the model recognises people: the hash buckets that training's values fall in.
    known: tuple[tuple[int, np.ndarray], ...] = ()

    def answers(self, matrix: Matrix) -> np.ndarray:
        return _answers(
            _without_unknown(_dense(matrix, self.columns), self.known), self.cuts, self.is_category
        )

    def departures(self, found: np.ndarray, size: float, shares: np.ndarray) -> list[Departure]:
        """Each column's largest, worst first. Thin cells may hold any value, so their `shares` widen the range."""
        if not len(found):
            return []
        low, high = (np.tensordot(shares.sum(axis=1), end, 1) for end in (self.low, self.high))
        nearest = found.clip(low, high)
        middle = (nearest + found) / 2
        by_chance = -ndtri(_SIGNIFICANCE / found.size) * np.sqrt((middle * (1 - middle)).clip(0) / size)
        excess = np.abs(found - nearest) - by_chance - _TOLERATED
        excess[:, :-1] -= shares[self.is_thin].sum()
        # Among equals, and among those within their range, the question that has moved most since training says most.
        order = np.where(excess > 0, 1 + excess, 0) + 0.01 * np.abs(found - self.today)
        worst = order.argmax(axis=1)
        return [
            Departure(
                int(at), int(own), float(self.today[at, own]), float(found[at, own]), float(excess[at, own])
            )
            for at in np.argsort(-order.max(axis=1))[:_MOST_WORDS]
            for own in [worst[at]]
        ]

    def in_words(
        self, departure: Departure, encoder: FeatureEncoder | None, names: Sequence[str]
    ) -> tuple[str, str]:
        """The feature's name, and what the rows that say yes are."""
        column, part = int(self.columns[departure.column]), None
        if encoder is None:
            name = _OF_IMAGES[column]
        else:
            position = int(encoder.tree_sources[column])
            name, part = names[position], encoder.parts_by_name(names).get(names[position])
        if departure.question == len(_LEVELS) and departure.column in dict(self.known):
            return name, "missing, or of people or groups that training never saw"
        if departure.question == len(_LEVELS):
            return name, "of a level that training never saw" if part else "missing"
        cut = float(self.cuts[departure.column, departure.question])
        if isinstance(part, CategoryColumn):
            if cut >= len(part.levels):
                return name, "of a rare level"
            return name, "missing" if (level := part.levels[int(cut)]) == MISSING_LEVEL else repr(level)
        if isinstance(part, TextColumn) and encoder is not None:
            return (
                name,
                f"with {part.vocabulary[column - int(np.argmax(encoder.tree_sources == position))]!r}",
            )
        return name, f"above {cut:.6g}"


ImageReader = Callable[[Any, np.ndarray], np.ndarray]
_ROWS_A_CELL, _IMAGES_A_BLOCK = 50, 64


def ranges_of(
    inputs: Any, rows: np.ndarray, known: MixtureRows, encoder: FeatureEncoder | None, images: ImageReader
) -> FeatureRanges:
    """The features' usual ranges in each cell. `known` describes these `rows`, and `encoder` is the predictor's."""
    (strata, names), n_bins = mixture_strata(known.label), len(known.bins.names)
    cells = strata * n_bins + known.bins.codes
    shares = np.bincount(cells, known.weights, len(names) * n_bins).reshape(-1, n_bins) / known.weights.sum()
    some = even_sample(cells, max(MOST_ROWS // shares.size, _ROWS_A_CELL))
    sample = take_rows(inputs, rows[some])
    own = FeatureEncoder.fit(sample) if encoder is None and has_columns(sample) else None
    matrix = feature_matrix(sample, encoder or own, images)
    columns, scores = watched_columns(encoder or own, sample, known.scores[some]), known.final[some]
    ranges = fit_ranges(
        matrix, encoder or own, columns, cells[some], shares, None if known.has_groups else scores
    )
    return replace(ranges, encoder=own)


def feature_matrix(inputs: Any, encoder: FeatureEncoder | None, images: ImageReader) -> Matrix:
    if encoder is not None:
        return encoder.trees(inputs)
    blocks = np.array_split(np.arange(inputs.shape[0]), -(-inputs.shape[0] // _IMAGES_A_BLOCK))
    return np.vstack([image_measures(images(inputs, rows)) for rows in blocks])


def fit_ranges(
    matrix: Matrix,
    encoder: FeatureEncoder | None,
    columns: np.ndarray,
    cells: np.ndarray,
    shares: np.ndarray,
    scores: np.ndarray | None,
) -> FeatureRanges:
    """From some rows of each cell, and the cells' shares by stratum and bin. It keeps no encoder.

    `scores` are the model's held-out ones, unless whole groups were held out.
    """
    kinds = np.full(len(columns), "number") if encoder is None else _kinds(encoder)[columns]
    values, counts = _dense(matrix, columns), np.bincount(cells, minlength=shares.size)
    cuts, buckets = _quantiles(values), {}
    if scores is not None and len(columns):
        # Copies of a row were held out together, so they count once.
        once = np.unique(hash_rows(values), return_index=True)[1]
        people = [
            at for at in np.flatnonzero(kinds == "number") if _tells_people(values[once, at], scores[once])
        ]
        buckets = {int(at): _bucket_counts(values[once, at]) for at in people}
    # A row that is alone in its bucket would be unknown to the other rows.
    values = _without_unknown(values, [(at, own > 1) for at, own in buckets.items()])
    cuts[kinds == "category"], cuts[kinds == "text"] = np.arange(len(_LEVELS)), 0
    answers = _answers(values, cuts, kinds == "category")
    is_thin = (counts < FEWEST_IN_A_CELL).reshape(shares.shape)
    today, low, high = _bounds(answers, cells, shares, is_thin)
    if (is_rare := values == _rare_codes(encoder, columns)).any():
        # Where training had rare levels, a batch has others like them that are new.
        as_new = _answers(np.where(is_rare, np.nan, values), cuts, kinds == "category")
        _, other_low, other_high = _bounds(as_new, cells, shares, is_thin)
        low, high = np.minimum(low, other_low), np.maximum(high, other_high)
    known = tuple((at, own > 0) for at, own in buckets.items())
    return FeatureRanges(None, columns, kinds == "category", cuts, today, low, high, is_thin, known)


def _tells_people(column: np.ndarray, scores: np.ndarray) -> bool:
    """Whether most rows share their value with others, and the score jumps from each such value to the next.

    The model has then learnt the people who have those values, and its held-out score says nothing of new ones.
    """
    _, codes, sizes = np.unique(column, return_inverse=True, return_counts=True)
    if (repeats := sizes > 1).sum() < _FEWEST_PEOPLE or sizes[repeats].sum() < len(column) / 2:
        return False
    means = cell_means(scores, codes)
    noise = np.square(scores - means[codes]).sum() / (len(codes) - len(sizes)) * np.mean(1 / sizes[repeats])
    jumps = np.square(np.diff(means[repeats], axis=0)).sum(axis=1).mean() / 2
    return bool(jumps - noise > _LEAST_JUMP * scores.var(axis=0).sum())


def _buckets(column: np.ndarray, count: int) -> np.ndarray:
    return (pd.util.hash_array(column.astype(np.float32)) % np.uint64(count)).astype(int)


def _bucket_counts(column: np.ndarray) -> np.ndarray:
    count = _BUCKETS_A_VALUE * len(np.unique(column))
    return np.bincount(_buckets(column, count), minlength=count)


def _without_unknown(values: np.ndarray, known: Sequence[tuple[int, np.ndarray]]) -> np.ndarray:
    values = values.astype(float) if known else values
    for at, is_known in known:
        values[~is_known[_buckets(values[:, at], len(is_known))], at] = np.nan
    return values


def _bounds(
    answers: np.ndarray, cells: np.ndarray, shares: np.ndarray, is_thin: np.ndarray
) -> list[np.ndarray]:
    """The share of yes today, and in each stratum that of its lowest cell and of its highest."""
    counts = np.bincount(cells, minlength=shares.size)
    sums = cell_sums(
        answers.reshape(len(cells), -1).astype("f4"), cells, np.ones(len(cells), "f4"), shares.size
    )
    means, sizes = sums / counts.clip(1)[:, None], counts.clip(1)[:, None]
    today = shares.ravel() @ means / shares.ravel()[counts > 0].sum()
    variances = (sums + today) / (sizes + 1) * (1 - (sums + today) / (sizes + 1)) / sizes
    margins = -ndtri(_SIGNIFICANCE / max(answers.shape[1], 1)) * np.sqrt(variances.clip(0))
    shape = (*shares.shape, *answers.shape[1:])
    low = np.where(is_thin.reshape(-1, 1), np.inf, means - margins).reshape(shape).min(axis=1)
    high = np.where(is_thin.reshape(-1, 1), -np.inf, means + margins).reshape(shape).max(axis=1)
    # A stratum whose cells are all thin says nothing of its values, but it can have no new gaps.
    is_blank, today = is_thin.all(axis=1), today.reshape(answers.shape[1:])
    low[is_blank], high[is_blank] = today, today
    return [each.clip(0, 1).astype("f4") for each in (today, low, high)]


def _rare_codes(encoder: FeatureEncoder | None, columns: np.ndarray) -> np.ndarray:
    """For each column, the code that its rare levels share, or NaN."""
    codes = np.full(len(columns), np.nan)
    if encoder is not None:
        levels = [len(part.levels) for part in encoder.parts if isinstance(part, CategoryColumn)]
        code_of = dict(zip(encoder.tree_categoricals, levels, strict=True))
        codes[:] = [code_of.get(column, np.nan) for column in columns.tolist()]
    return codes


def image_measures(images: np.ndarray) -> np.ndarray:
    """Of images with channels first, or of a Dataset's vectors."""
    pixels = images.astype(np.float32) / full_scale(images.dtype)
    flat = pixels.reshape(len(pixels), -1)
    steps = np.abs(np.diff(pixels, axis=-1, append=pixels[..., -1:])).reshape(len(pixels), -1)
    colour = np.ptp(pixels, axis=1).reshape(len(pixels), -1)
    return np.column_stack([flat.mean(axis=1), flat.std(axis=1), steps.mean(axis=1), colour.mean(axis=1)])


def _kinds(encoder: FeatureEncoder) -> np.ndarray:
    return np.array(encoder.kinds)[encoder.tree_sources]


def watched_columns(encoder: FeatureEncoder | None, table: Table, scores: np.ndarray) -> np.ndarray:
    """Of a wide table, those that go most with any of the model's scores. Dates are left out: later ones are new."""
    if encoder is None:
        return np.arange(len(_OF_IMAGES))
    sources = encoder.tree_sources
    columns = np.arange(len(sources))
    starts = np.maximum.accumulate(np.where(np.diff(sources, prepend=-1) != 0, columns, 0))
    columns = columns[
        np.isin(_kinds(encoder), ("number", "category", "text")) & (columns - starts < _MOST_WORDS)
    ]
    if len(columns) > _MOST_COLUMNS:
        linear, use = encoder.linear(table), np.zeros(len(encoder.kinds))
        # The size of a standardised feature shows a U-shaped effect, which its value does not.
        for view, score in product((linear, abs(linear)), scores.T):
            np.maximum.at(use, encoder.linear_sources, np.abs(r_regression(view, score)))
        columns = np.sort(columns[np.argsort(-use[sources[columns]], kind="stable")[:_MOST_COLUMNS]])
    return columns


def _dense(matrix: Any, columns: np.ndarray) -> np.ndarray:
    own = matrix if len(columns) == matrix.shape[1] else matrix[:, columns]
    return np.asarray(own.toarray() if sparse.issparse(own) else own)


def _quantiles(values: np.ndarray) -> np.ndarray:
    """Each lies between two rows' values, so that none is given away."""
    ordered, counts = np.sort(values.T, axis=1), len(values) - np.isnan(values).sum(axis=0)
    places = (np.outer(counts - 1, _LEVELS).astype(int)).clip(0)
    below, above = (
        np.take_along_axis(ordered, np.minimum(places + step, counts.clip(1)[:, None] - 1), axis=1)
        for step in (0, 1)
    )
    return below / 2 + above / 2


def _answers(values: np.ndarray, cuts: np.ndarray, is_category: np.ndarray) -> np.ndarray:
    answers = np.empty((len(_LEVELS) + 1, *values.shape), bool)
    for answer, cut in zip(answers, cuts.T, strict=False):
        np.greater(values, cut, out=answer)
        answer[:, is_category] = values[:, is_category] == cut[is_category]
    np.isnan(values, out=answers[-1])
    return answers.transpose(1, 2, 0)
