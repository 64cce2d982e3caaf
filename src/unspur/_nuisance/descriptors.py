"""A nuisance that is itself images or free text, described by a few hundred numbers.

The columns depend on all the rows given, but never on the label.
"""

import numpy as np
import pandas as pd

from .._data.text import TextColumn

_MOST_THUMBNAIL_SIDE, _MOST_THUMBNAIL_COLUMNS = 12, 200
_MOST_CHANNELS, _MOST_CHANNELS_WITH_STATISTICS = 48, 4
_PIXELS_A_BLOCK = 2**19
_MOST_VALUES_SORTED = 4096
_INTENSITY_QUANTILES = (0, 0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98, 1)
_CONTRAST_QUANTILES = (0.25, 0.5, 0.75, 0.9, 0.98)
_TEXT_COMPONENTS = 100


def describe_images(images: np.ndarray) -> np.ndarray:
    """A thumbnail, then statistics that ignore where things are, for images with three or four axes."""
    if images.ndim == 3:
        images = images[:, None]
    elif images.shape[3] <= images.shape[1]:
        images = np.moveaxis(images, 3, 1)
    # A masked region is the same in every image, and would swamp the quantiles.
    varies = (np.fmax.reduce(images) != np.fmin.reduce(images)).any(axis=0)
    if not varies.any():
        return np.zeros((len(images), 0))
    step = max(1, _PIXELS_A_BLOCK // images[0].size)
    blocks = [_describe_block(images[start : start + step], varies) for start in range(0, len(images), step)]
    return _without_constants(np.vstack(blocks))


def _describe_block(images: np.ndarray, varies: np.ndarray) -> np.ndarray:
    pixels = images.astype(np.float32, order="C")
    if images.dtype.kind == "f":
        pixels[~np.isfinite(pixels)] = 0
    if pixels.shape[1] > _MOST_CHANNELS:
        pixels = np.einsum("kc,nchw->nkhw", _averager(pixels.shape[1], _MOST_CHANNELS), pixels)
    side = min(_MOST_THUMBNAIL_SIDE, int(np.sqrt(_MOST_THUMBNAIL_COLUMNS / pixels.shape[1])))
    return np.hstack([downsampled(pixels, side).reshape(len(pixels), -1), image_statistics(pixels, varies)])


def image_statistics(pixels: np.ndarray, varies: np.ndarray) -> np.ndarray:
    """Brightness and contrast in each channel, at the places where `varies` is true."""
    n, channels, height, width = pixels.shape
    if channels > _MOST_CHANNELS_WITH_STATISTICS:
        pixels = pixels.mean(axis=1, keepdims=True)
    parts = [_summary(pixels, varies, _INTENSITY_QUANTILES)]
    if min(height, width) >= 3:
        down, along = np.diff(pixels, axis=2), np.diff(pixels, axis=3)
        laplacian = np.diff(down, axis=2)[..., 1:-1] + np.diff(along, axis=3)[:, :, 1:-1]
        parts += [
            _summary(np.abs(down), varies[1:] | varies[:-1], (0.5,)),
            _summary(np.abs(along), varies[:, 1:] | varies[:, :-1], (0.5,)),
            _summary(np.abs(laplacian), varies[1:-1, 1:-1], _CONTRAST_QUANTILES),
        ]
    return np.hstack([part.reshape(n, -1) for part in parts])


def downsampled(pixels: np.ndarray, most_side: int) -> np.ndarray:
    """Images with channels first, averaged down to at most this height and width."""
    height, width = pixels.shape[2:]
    if max(height, width) <= most_side:
        return pixels
    return _averager(height, most_side) @ pixels @ _averager(width, most_side).T


def _averager(length: int, most: int) -> np.ndarray:
    """The matrix that averages `length` values into at most `most` equal intervals."""
    edges = np.linspace(0, length, min(length, most) + 1)[:, None]
    starts = np.arange(length)
    overlap = (np.minimum(edges[1:], starts + 1) - np.maximum(edges[:-1], starts)).clip(0)
    return (overlap / overlap.sum(axis=1, keepdims=True)).astype(np.float32)


def _summary(maps: np.ndarray, where: np.ndarray, quantiles: tuple[float, ...]) -> np.ndarray:
    """The mean, the standard deviation and quantiles of each image and channel."""
    positions = np.flatnonzero(where)
    if len(positions) == 0:
        return np.zeros((len(maps), 0), np.float32)
    if len(positions) > _MOST_VALUES_SORTED:
        # A regular stride could fall in step with the rows, and see only a few columns.
        positions = np.sort(np.random.default_rng(0).choice(positions, _MOST_VALUES_SORTED, replace=False))
    values = maps.reshape(*maps.shape[:2], -1).take(positions, axis=2)
    values.sort(axis=2)
    ranks = np.rint(np.multiply(quantiles, len(positions) - 1)).astype(int)
    return np.dstack([values.mean(axis=2), values.std(axis=2), values[:, :, ranks]])


def describe_texts(column: pd.Series) -> np.ndarray:
    """The main directions of the TF-IDF of words and pairs of words."""
    from sklearn.utils.extmath import randomized_svd

    terms = TextColumn.fit(column)
    if terms is None:
        return np.zeros((len(column), 0))
    weights = terms.linear(column)
    # With as many directions as rows, each row would have a direction of its own.
    n_components = min(_TEXT_COMPONENTS, weights.shape[1], max(2, len(column) // 10))
    _, strengths, directions = randomized_svd(weights, n_components, n_iter=4, random_state=0)
    return _without_constants(weights @ directions[strengths > 1e-8 * strengths[0]].T)


def _without_constants(matrix: np.ndarray) -> np.ndarray:
    """Differences within the rounding of single precision count as none."""
    return matrix[:, np.ptp(matrix, axis=0) > 1e-6 * np.abs(matrix).max(axis=0)].astype(float)
