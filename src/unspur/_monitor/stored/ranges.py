"""The distribution of each feature in training, to recognise rows that no mixture of the cells could give.

Each feature has six indicators: for being above five quantiles (for a category, for being each of five levels), and
for being missing. Under any shift, an indicator's mean lies between its means in the lowest and the highest cell.
"""

from collections.abc import Callable, Sequence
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
from ..._shift.independence import SIGNIFICANCE
from .cells import cell_means, cell_sums, sample_cells
from .mixture import MixtureRows

ImageReader = Callable[[Any, np.ndarray], np.ndarray]  # gives these rows of the inputs, with channels first

# The level of each of the monitor's tests. A batch is tested for unfamiliar rows and for a shift, so each gets half.
ALARM_LEVEL = SIGNIFICANCE / 2
_TOLERANCE = 0.1  # A large batch fails any exact test, so a departure in this share of the rows is allowed.
_QUANTILES = (0.02, 0.25, 0.5, 0.75, 0.98)
_MISSING = len(_QUANTILES)  # the position of the indicator of a missing value
_IMAGE_MEASURES = ("brightness", "contrast", "sharpness", "colour")
_TENSOR_MEASURES = ("mean value", "standard deviation", "mean step between values", "range of values")
_MIN_CELL_ROWS = 15  # The confidence limits of a smaller cell would admit nearly any mean.

# These bound the time and the memory of a fit.
_MAX_COLUMNS, _MAX_WORDS, _MAX_ROWS, _MIN_SAMPLED_A_CELL, _IMAGES_A_BLOCK = 200, 30, 1600, 50, 64

# The second is a share of the score's variance. It was 0.3 or more where trees had learned 100 people, and at most 0.16
# for all but one of the features of five real tables.
_MIN_GROUPS, _MIN_JUMP = 10, 0.25
_BUCKETS_A_VALUE = 4  # With so few, a fifth of all other values look known too, so none can be read back.


class Departure(NamedTuple):
    column: int  # a position in `FeatureRanges.columns`
    indicator: int
    training: float  # the indicator's mean
    batch: float
    is_outside: bool  # of what a shift, chance and the tolerance allow


@record("feature-ranges")
class FeatureRanges:
    encoder: FeatureEncoder | None  # None for images, and where the model's own encoder serves
    columns: np.ndarray  # of `feature_matrix`
    is_category: np.ndarray
    cuts: np.ndarray  # for each column, five quantiles or five codes of levels
    today: np.ndarray  # the indicators' means in training, by column and indicator
    low: np.ndarray  # their limits, by stratum, column and indicator
    high: np.ndarray
    is_thin: np.ndarray  # the cells that were too small to set a limit
    # For each column by which the model recognises groups, the hash buckets that its training values fall in.
    known: tuple[tuple[int, np.ndarray], ...] = ()
    are_tensors: bool = (
        False  # whether the rows are signals, token IDs or the like, and neither a table nor images
    )

    def indicators(self, matrix: Matrix) -> np.ndarray:
        """By row, column and indicator."""
        values = _unknown_as_missing(_dense(matrix, self.columns), self.known)
        return _indicators(values, self.cuts, self.is_category)

    def departures(self, means: np.ndarray, size: float, shares: np.ndarray) -> list[Departure]:
        """Each column's largest departure, worst first, for a batch with these means, sample size and cell shares."""
        if not len(means):
            return []
        low, high = (np.tensordot(shares.sum(axis=1), limit, 1) for limit in (self.low, self.high))
        nearest = means.clip(low, high)
        middle = (nearest + means) / 2
        by_chance = -ndtri(ALARM_LEVEL / means.size) * np.sqrt((middle * (1 - middle)).clip(0) / size)
        excess = np.abs(means - nearest) - by_chance - _TOLERANCE
        excess[:, :_MISSING] -= shares[self.is_thin].sum()  # A small cell's rows may have any value.
        # Sort by the excess, and then by the change since training.
        ranks = np.where(excess > 0, 1 + excess, 0) + 0.01 * np.abs(means - self.today)
        columns = np.argsort(-ranks.max(axis=1))
        worst = zip(columns.tolist(), ranks.argmax(axis=1)[columns].tolist(), strict=True)
        return [Departure(*at, float(self.today[at]), float(means[at]), bool(excess[at] > 0)) for at in worst]

    def describe(
        self, departure: Departure, encoder: FeatureEncoder | None, names: Sequence[str]
    ) -> tuple[str, str]:
        """The feature's name, and the indicator in words, such as "above 3.5"."""
        column, part = int(self.columns[departure.column]), None
        if encoder is None:
            name = (_TENSOR_MEASURES if self.are_tensors else _IMAGE_MEASURES)[column]
        else:
            source = int(encoder.tree_sources[column])
            name, part = names[source], encoder.parts_by_name(names).get(names[source])
            column -= int(np.argmax(encoder.tree_sources == source))
        if departure.indicator == _MISSING:
            if departure.column in dict(self.known):
                return name, "missing, or of people or groups that training never saw"
            return name, "of a level that training never saw" if part else "missing"
        cut = float(self.cuts[departure.column, departure.indicator])
        if isinstance(part, TextColumn):
            return name, f"with {part.vocabulary[column]!r}"
        if not isinstance(part, CategoryColumn):
            return name, f"above {cut:.6g}"
        if cut >= len(part.levels):
            return name, "of a rare level"
        return name, "missing" if (level := part.levels[int(cut)]) == MISSING_LEVEL else repr(level)


def feature_matrix(inputs: Any, encoder: FeatureEncoder | None, images: ImageReader) -> Matrix:
    """A table as trees see it, or a few measures of each image."""
    if encoder is not None:
        return encoder.trees(inputs)
    blocks = np.array_split(np.arange(inputs.shape[0]), -(-inputs.shape[0] // _IMAGES_A_BLOCK))
    return np.vstack([_image_measures(images(inputs, rows)) for rows in blocks])


def ranges_of(
    inputs: Any, rows: np.ndarray, known: MixtureRows, encoder: FeatureEncoder | None, images: ImageReader
) -> FeatureRanges:
    """Fit the ranges to a sample of these `rows`, which `known` describes. `encoder` is the predictor's."""
    some = sample_cells(known.cells, max(_MAX_ROWS // known.shares.size, _MIN_SAMPLED_A_CELL))
    sample, cells, shares = take_rows(inputs, rows[some]), known.cells[some], known.shares
    own_encoder = FeatureEncoder.fit(sample) if encoder is None and has_columns(sample) else None
    encoder = encoder or own_encoder
    if encoder is None:
        columns, kinds = np.arange(len(_IMAGE_MEASURES)), np.full(len(_IMAGE_MEASURES), "number")
    else:
        columns = _choose_columns(encoder, sample, known.scores[some])
        kinds = _kinds(encoder)[columns]
    values, is_category = _dense(feature_matrix(sample, encoder, images), columns), kinds == "category"
    cuts = _quantiles(values)
    cuts[is_category], cuts[kinds == "text"] = np.arange(len(_QUANTILES)), 0

    # If whole groups were held out, the scores already describe new groups.
    buckets = {} if known.has_groups else _group_buckets(values, kinds == "number", known.final[some])
    # A row that is alone in its bucket would be unknown to the other rows.
    values = _unknown_as_missing(values, [(column, counts > 1) for column, counts in buckets.items()])

    is_thin = np.bincount(cells, minlength=shares.size).reshape(shares.shape) < _MIN_CELL_ROWS
    today, low, high = _limits(_indicators(values, cuts, is_category), cells, shares, is_thin)
    if (is_rare := values == _rare_codes(encoder, columns)).any():
        # Where training had rare levels, a batch will have new ones, which are encoded as missing.
        as_new = _indicators(np.where(is_rare, np.nan, values), cuts, is_category)
        _, low_as_new, high_as_new = _limits(as_new, cells, shares, is_thin)
        low, high = np.minimum(low, low_as_new), np.maximum(high, high_as_new)
    is_known = tuple((column, counts > 0) for column, counts in buckets.items())
    are_tensors = encoder is None and len(sample.shape) == 2
    return FeatureRanges(
        own_encoder, columns, is_category, cuts, today, low, high, is_thin, is_known, are_tensors
    )


def _choose_columns(encoder: FeatureEncoder, table: Table, scores: np.ndarray) -> np.ndarray:
    """Of a wide table, the columns most correlated with a score. Dates are left out, since later ones are new."""
    sources = encoder.tree_sources
    columns = np.arange(len(sources))
    within_source = columns - np.maximum.accumulate(np.where(np.diff(sources, prepend=-1) != 0, columns, 0))
    columns = columns[np.isin(_kinds(encoder), ("number", "category", "text")) & (within_source < _MAX_WORDS)]
    if len(columns) <= _MAX_COLUMNS:
        return columns
    linear, correlations = encoder.linear(table), np.zeros(len(encoder.kinds))
    # The absolute value of a standardised feature shows a U-shaped effect.
    for view, score in product((linear, abs(linear)), scores.T):
        np.maximum.at(correlations, encoder.linear_sources, np.abs(r_regression(view, score)))
    return np.sort(columns[np.argsort(-correlations[sources[columns]], kind="stable")[:_MAX_COLUMNS]])


def _kinds(encoder: FeatureEncoder) -> np.ndarray:
    return np.array(encoder.kinds)[encoder.tree_sources]


def _image_measures(images: np.ndarray) -> np.ndarray:
    """Takes images with channels first, or each row's values as one vector."""
    pixels = images.astype(np.float32) / full_scale(images.dtype)
    flat = pixels.reshape(len(pixels), -1)
    steps = np.abs(np.diff(pixels, axis=-1, append=pixels[..., -1:])).reshape(len(pixels), -1)
    colour = np.ptp(pixels, axis=1).reshape(len(pixels), -1)
    return np.column_stack([flat.mean(axis=1), flat.std(axis=1), steps.mean(axis=1), colour.mean(axis=1)])


def _dense(matrix: Any, columns: np.ndarray) -> np.ndarray:
    chosen = matrix if len(columns) == matrix.shape[1] else matrix[:, columns]
    return np.asarray(chosen.toarray() if sparse.issparse(chosen) else chosen)


def _quantiles(values: np.ndarray) -> np.ndarray:
    """Each is the midpoint of two rows' values, so that a model file reveals neither. Missing values are skipped."""
    ordered, last = np.sort(values.T, axis=1), (~np.isnan(values)).sum(axis=0).clip(1)[:, None] - 1
    below = (last * _QUANTILES).astype(int)
    above = np.minimum(below + 1, last)
    return np.take_along_axis(ordered, below, axis=1) / 2 + np.take_along_axis(ordered, above, axis=1) / 2


def _indicators(values: np.ndarray, cuts: np.ndarray, is_category: np.ndarray) -> np.ndarray:
    indicators = np.empty((_MISSING + 1, *values.shape), bool)
    for indicator, cut in zip(indicators[:_MISSING], cuts.T, strict=True):
        np.greater(values, cut, out=indicator)
        indicator[:, is_category] = values[:, is_category] == cut[is_category]
    np.isnan(values, out=indicators[_MISSING])
    return indicators.transpose(1, 2, 0)


def _limits(
    indicators: np.ndarray, cells: np.ndarray, shares: np.ndarray, is_thin: np.ndarray
) -> list[np.ndarray]:
    """The indicators' means in training, and in each stratum the lowest and highest confidence limits of its cells."""
    counts = np.bincount(cells, minlength=shares.size)[:, None]
    flat = indicators.reshape(len(cells), -1).astype("f4")
    sums = cell_sums(flat, cells, np.ones(len(cells), "f4"), shares.size)
    means = sums / counts.clip(1)
    today = np.average(means, 0, shares.ravel() * (counts[:, 0] > 0)) if flat.size else means[0]
    smoothed = (sums + today) / (counts + 1)  # A mean of 0 or 1 would have no variance.
    errors = np.sqrt((smoothed * (1 - smoothed)).clip(0) / counts.clip(1))
    margins = -ndtri(ALARM_LEVEL / max(indicators.shape[1], 1)) * errors
    shape = (*shares.shape, *indicators.shape[1:])
    low = np.where(is_thin.reshape(-1, 1), np.inf, means - margins).reshape(shape).min(axis=1)
    high = np.where(is_thin.reshape(-1, 1), -np.inf, means + margins).reshape(shape).max(axis=1)
    # A stratum that has only small cells takes the overall means, so that new missing values still show.
    has_no_limits, today = is_thin.all(axis=1), today.reshape(indicators.shape[1:])
    low[has_no_limits], high[has_no_limits] = today, today
    return [each.clip(0, 1).astype("f4") for each in (today, low, high)]


def _rare_codes(encoder: FeatureEncoder | None, columns: np.ndarray) -> np.ndarray:
    """For each column, the code that its rare levels share, or NaN if it is no category."""
    if encoder is None:
        return np.full(len(columns), np.nan)
    n_levels = [len(part.levels) for part in encoder.parts if isinstance(part, CategoryColumn)]
    code_of = dict(zip(encoder.tree_categoricals, n_levels, strict=True))
    return np.array([code_of.get(column, np.nan) for column in columns.tolist()], float)


def _group_buckets(values: np.ndarray, is_number: np.ndarray, scores: np.ndarray) -> dict[int, np.ndarray]:
    """For each column by which the model recognises groups, the number of rows in each hash bucket of its values."""
    if not is_number.any():
        return {}
    distinct = np.unique(hash_rows(values), return_index=True)[1]  # Copies of a row were held out together.
    buckets = {}
    for column in np.flatnonzero(is_number).tolist():
        if _identifies_groups(numbers := values[distinct, column], scores[distinct]):
            n_buckets = _BUCKETS_A_VALUE * len(np.unique(numbers))
            buckets[column] = np.bincount(_buckets(numbers, n_buckets), minlength=n_buckets)
    return buckets


def _identifies_groups(numbers: np.ndarray, scores: np.ndarray) -> bool:
    """Whether most rows share their value with others, and the score jumps between neighbouring values.

    The model has then memorised groups, such as patients by their weight, and its held-out score overstates its score
    on new ones.
    """
    _, codes, sizes = np.unique(numbers, return_inverse=True, return_counts=True)
    if (repeats := sizes > 1).sum() < _MIN_GROUPS or sizes[repeats].sum() < len(numbers) / 2:
        return False
    means = cell_means(scores, codes)
    noise = np.square(scores - means[codes]).sum() / (len(codes) - len(sizes)) * np.mean(1 / sizes[repeats])
    jumps = np.square(np.diff(means[repeats], axis=0)).sum(axis=1).mean() / 2
    return bool(jumps - noise > _MIN_JUMP * scores.var(axis=0).sum())


def _buckets(numbers: np.ndarray, n_buckets: int) -> np.ndarray:
    return (pd.util.hash_array(numbers.astype(np.float32)) % np.uint64(n_buckets)).astype(int)


def _unknown_as_missing(values: np.ndarray, known: Sequence[tuple[int, np.ndarray]]) -> np.ndarray:
    values = values.astype(float) if known else values
    for column, is_known in known:
        values[~is_known[_buckets(values[:, column], len(is_known))], column] = np.nan
    return values
