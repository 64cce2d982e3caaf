"""The usual ranges of the features in each cell, which a fit stores for the monitor."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._data.encoder import FeatureEncoder
from .._data.table import Matrix, has_columns, take_rows
from .._mixture.cells import even_sample, mixture_strata
from .._mixture.ranges import MOST_ROWS, FeatureRanges, fit_ranges, image_measures, watched_columns
from .result import MixtureRows
from .rows import FeatureReader

_ROWS_A_CELL, _IMAGES_A_BLOCK = 50, 64


def ranges_of(
    inputs: Any, rows: np.ndarray, known: MixtureRows, encoder: FeatureEncoder | None, reader: FeatureReader
) -> FeatureRanges:
    """The features' usual ranges in each cell. `known` describes these `rows`, and `encoder` is the predictor's."""
    (strata, names), n_bins = mixture_strata(known.label), len(known.bins.names)
    cells = strata * n_bins + known.bins.codes
    shares = np.bincount(cells, known.weights, len(names) * n_bins).reshape(-1, n_bins) / known.weights.sum()
    some = even_sample(cells, max(MOST_ROWS // shares.size, _ROWS_A_CELL))
    sample = take_rows(inputs, rows[some])
    own = FeatureEncoder.fit(sample) if encoder is None and has_columns(sample) else None
    matrix = feature_matrix(sample, encoder or own, reader)
    columns, scores = watched_columns(encoder or own, sample, known.scores[some]), known.final[some]
    ranges = fit_ranges(
        matrix, encoder or own, columns, cells[some], shares, None if known.has_groups else scores
    )
    return replace(ranges, encoder=own)


def feature_matrix(inputs: Any, encoder: FeatureEncoder | None, reader: FeatureReader) -> Matrix:
    if encoder is not None:
        return encoder.trees(inputs)
    blocks = np.array_split(np.arange(inputs.shape[0]), -(-inputs.shape[0] // _IMAGES_A_BLOCK))
    return np.vstack([image_measures(reader.images(inputs, rows)) for rows in blocks])
