"""Fixed pools of pictures. Each is embedded once, and a seed draws its rows from it."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import ndimage

from unspur._io.images import read_images

from ..common.photographs import bar, celeba

SIDE, ASSOCIATION = 224, 0.9
_FACES, _TINTED_FACES, _PLACES, _STYLES = 2400, 600, 900, 480

Pool = tuple[pd.DataFrame, np.ndarray]  # a table, and the pixels of its rows


def _drawn(table: pd.DataFrame, n_rows: int) -> Pool:
    table = table.sample(frac=1, random_state=0)[:n_rows]
    return table, read_images(table["path"], size=(SIDE, SIDE))[0]


def _planted(y: pd.Series) -> np.ndarray:
    return y.to_numpy(bool) ^ (np.random.default_rng(0).random(len(y)) > ASSOCIATION)


@cache
def faces() -> Pool:
    return _drawn(celeba(), _FACES)


@cache
def places() -> Pool:
    return _drawn(bar().query("not is_test"), _PLACES)


@cache
def tinted_faces() -> Pool:
    """Most smiling faces, and few others, are tinted blue."""
    table, pixels = _drawn(celeba(), _TINTED_FACES)
    is_tinted = _planted(table["Smiling"])
    pixels[is_tinted] = pixels[is_tinted] * [0.6, 0.7, 0.8] + [0, 10, 50]
    return table, pixels


@cache
def sketches() -> Pool:
    """BAR's actions out of their usual places. Most pictures of three actions, and few others, become sketches."""
    table, pixels = _drawn(bar().query("is_test"), _STYLES)
    is_sketch = _planted(table["action"] < 3)
    grey = pixels[is_sketch].mean(axis=3, keepdims=True) + 1
    pixels[is_sketch] = 255 * (grey / ndimage.gaussian_filter(grey, (0, 3, 3, 0))).clip(0, 1) ** 2
    return table, pixels
