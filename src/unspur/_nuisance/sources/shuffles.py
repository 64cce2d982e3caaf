"""Sources that destroy the meaning by shuffling.

Each row is shuffled in an order of its own, seeded by its content: one order for all could be learned and undone.
"""

import zlib
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from ..._errors import UnspurError
from ..._types import ColumnNames, Features
from .base import ImageSource, Source, chosen_columns, in_pixels


class ShuffledPatches(ImageSource):
    """Cut each image into patches and shuffle them. Colour and texture survive, and shapes do not.

    Parameters
    ----------
    size : int or float
        A patch's side in pixels, or as a share of the image's side if below 1. Strips at the right and the
        bottom that are too thin for a patch stay in place.
    channel_axis : "auto", 1 or -1
        Where images have their channels.
    random_state : int or None
        With a number, a row always comes out the same.
    """

    _tag, _name = "patches", "shuffled patches"
    _argument = "8", "a whole number of pixels, or a share of the side up to 0.5"

    def __init__(
        self, size: float = 8, *, channel_axis: int | str = "auto", random_state: int | None = 0
    ) -> None:
        self.size = size
        self.channel_axis = channel_axis
        self.random_state = random_state

    @staticmethod
    def _accepts(number: float) -> bool:
        return isinstance(number, int) or number <= 0.5

    def _corrupt(self, images: np.ndarray) -> np.ndarray:
        n, channels, height, width = images.shape
        tall, wide = (in_pixels(self.size, side, "The size of a patch") for side in (height, width))
        rows, columns = height // tall, width // wide
        if rows * columns < 2:
            raise UnspurError(
                f"A {height} x {width} image holds fewer than two patches of size {self.size}, so nothing "
                "would be shuffled. Give a smaller size."
            )
        result, seed = images.copy(), _read_seed(self.random_state)
        covered = result[:, :, : rows * tall, : columns * wide]
        orders = np.array([_order(image.tobytes(), seed, rows * columns) for image in result])
        patches = covered.reshape(n, channels, rows, tall, columns, wide)
        moved = patches[np.arange(n)[:, None], :, orders // columns, :, orders % columns]
        moved = moved.reshape(n, rows, columns, channels, tall, wide).transpose(0, 3, 1, 4, 2, 5)
        covered[:] = moved.reshape(covered.shape)
        return result


class ShuffledNgrams(Source):
    """Cut each text into runs of n words and shuffle them. The vocabulary survives, and the syntax does not.

    Use it only where the meaning needs word order, as in entailment. Where single words carry it, as in
    sentiment, the meaning survives too and would be removed with the shortcut.

    Parameters
    ----------
    n : int
        The words that stay together.
    columns : name or list of names, optional
        The columns of a frame to shuffle. By default, all that hold free text.
    random_state : int or None
        With a number, a row always comes out the same.
    """

    _tag, _name = "ngrams", "shuffled words"
    _argument = "2", "a whole number of words"

    def __init__(
        self, n: int = 1, *, columns: ColumnNames | None = None, random_state: int | None = 0
    ) -> None:
        self.n = n
        self.columns = columns
        self.random_state = random_state

    @staticmethod
    def _accepts(number: float) -> bool:
        return isinstance(number, int)

    def transform(self, X: Features) -> pd.DataFrame | pd.Series | np.ndarray | list[str]:
        """A list, series or array of texts as one was given; for a frame, a frame of the shuffled columns."""
        if not isinstance(self.n, Integral) or self.n < 1:
            raise UnspurError(f"n is {self.n!r}. Give the number of words that stay together, 1 or more.")
        if hasattr(X, "to_pandas"):
            X = X.to_pandas()
        if isinstance(X, pd.DataFrame):
            return pd.DataFrame(
                {name: self._shuffled(X[name]) for name in chosen_columns(X, self.columns)}, index=X.index
            )
        texts = np.asarray(X, dtype=object)
        if texts.ndim not in (1, 2):
            raise UnspurError(
                f"ShuffledNgrams needs a text for each row, but the input has shape {texts.shape}."
            )
        shuffled = self._shuffled(texts.ravel()).reshape(texts.shape)
        if isinstance(X, pd.Series):
            return pd.Series(shuffled, index=X.index, name=X.name)
        return shuffled if isinstance(X, np.ndarray) else shuffled.tolist()

    def _shuffled(self, texts: Any) -> np.ndarray:
        seed, result = _read_seed(self.random_state), np.array(texts, dtype=object)
        for row in np.flatnonzero(~pd.isna(result)):
            text = result[row]
            if not isinstance(text, str):
                raise UnspurError(f"ShuffledNgrams works on texts, but row {row} holds {text!r}.")
            words = text.split()
            runs = [" ".join(words[start : start + self.n]) for start in range(0, len(words), self.n)]
            result[row] = " ".join(runs[i] for i in _order(text.encode(errors="replace"), seed, len(runs)))
        return result


def _read_seed(random_state: int | None) -> int:
    if random_state is None:
        return int(np.random.default_rng().integers(2**32))
    if not isinstance(random_state, Integral) or int(random_state) < 0:
        raise UnspurError(f"random_state is {random_state!r}. Give a whole number from 0 up, or None.")
    return int(random_state)


def _order(content: bytes, seed: int, length: int) -> np.ndarray:
    return np.random.default_rng([seed, zlib.crc32(content)]).permutation(length)
