"""Colored MNIST I and II, as tasks whose features are uint8 images of shape (n, channels, side, side)."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from . import data
from .measures import held_scores

TRAINING_ROWS = 50_000  # of Colored MNIST I, which tests on the rest of MNIST's training set
COLOR_FLIPS = (0.2, 0.1)  # in its two training environments
TEST_COLOR_FLIP = 0.9
# The 7 corners of the colour cube other than black, and 3 points on its edges.
PALETTE = np.array(
    [
        *([1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1], [1, 1, 1]),
        *([1, 0.5, 0], [0.5, 0, 1], [0, 0.5, 1]),
    ]
)
TINT_NOISE = 0.02  # the standard deviation in each channel of an image's colour, where white is 1
# The colours of the digits 0 to 9 in "Learning Debiased Representation via Disentangled Feature Augmentation", read
# from the picture in its repository.
HUES = np.array(
    [
        *([1, 0, 0], [1, 0.5, 0], [1, 1, 0], [0.5, 1, 0], [0, 1, 0]),
        *([0, 1, 1], [0, 0, 1], [0.5, 0, 1], [1, 0, 0.5], [1, 0, 1]),
    ]
)


class Task(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    z: np.ndarray  # the colour
    environment: np.ndarray | None
    digit: np.ndarray
    score: Callable[[Any], dict[str, float]]
    test_shapes: np.ndarray  # grey images that training never sees
    tints: np.ndarray  # a row for each colour
    groups: None = None


def paint(shapes: np.ndarray, tints: np.ndarray) -> np.ndarray:
    """Grey images times one tint, or a tint each."""
    tints = np.atleast_2d(tints).astype(np.float32)
    return np.rint(shapes[:, None] * tints[:, :, None, None]).astype(np.uint8)


def swap_digits(X: np.ndarray, donors: np.ndarray) -> np.ndarray:
    """The donors' digits, in the colours of X. Every colour has a channel at full strength."""
    totals = X.sum(axis=(2, 3), dtype=float)
    return paint(donors.max(axis=1), totals / totals.max(axis=1, keepdims=True))


@lru_cache(maxsize=1)
def first(seed: int, noise: float = 0.25) -> Task:
    """The label is digit < 5 with that noise, and the colour is the label with each environment's flips."""
    rng, shapes, digit, test_shapes, is_low = _binary_rows(seed)
    environment = np.arange(TRAINING_ROWS) % 2
    y = _flip(digit < 5, noise, rng)
    z = _flip(y, np.take(COLOR_FLIPS, environment), rng)
    tints = np.eye(2)

    def score(model: Any) -> dict[str, float]:
        # says_low[color, image]. The accuracy is then exact over the label noise and the colour flips.
        says_low = np.array([model.predict(paint(test_shapes, tint)) == 1 for tint in tints])
        chance_of_low = np.where(is_low, 1 - noise, noise)
        usual, unusual = (
            np.mean(chance_of_low * says_low[color] + (1 - chance_of_low) * ~says_low[1 - color])
            for color in (1, 0)
        )
        return held_scores(
            *((1 - flip) * usual + flip * unusual for flip in (np.mean(COLOR_FLIPS), TEST_COLOR_FLIP))
        )

    return Task(paint(shapes, tints[z]), y, z, environment, digit, score, test_shapes, tints)


@lru_cache(maxsize=1)
def second(seed: int, conflict: float = 0.01) -> Task:
    """Colored MNIST II in colours of our own, with slight noise."""
    return _ten_colors(seed, conflict, PALETTE, TINT_NOISE, side=14)


@lru_cache(maxsize=1)
def hues(seed: int, conflict: float = 0.01, side: int = 14) -> Task:
    """Colored MNIST II in the colours of the environment inference paper, whose images have a side of 28."""
    return _ten_colors(seed, conflict, HUES, 0, side)


def _ten_colors(seed: int, conflict: float, palette: np.ndarray, noise: float, side: int) -> Task:
    """Each digit has its own colour, but for that share of rows. "flipped" is with uniform colours."""
    rng = np.random.default_rng(seed)
    (shapes, digit), (test_shapes, test_digit) = _means("train", side), _means("t10k", side)
    z = (digit + (rng.random(len(digit)) < conflict) * rng.integers(1, 10, len(digit))) % 10
    X = paint(shapes, _jitter(palette[z], noise, rng))

    def score(model: Any) -> dict[str, float]:
        test_rng = np.random.default_rng([seed, 1])
        own, *others = (
            np.mean(model.predict(paint(test_shapes, _jitter(palette[color], noise, test_rng))) == test_digit)
            for color in (test_digit + np.arange(10)[:, None]) % 10
        )
        return held_scores((1 - conflict) * own + conflict * np.mean(others), np.mean([own, *others]))

    return Task(X, digit, z, (z != digit).astype(int), digit, score, test_shapes, palette)


@lru_cache(maxsize=1)
def grey(seed: int, noise: float = 0.1) -> Task:
    """Colored MNIST I with no colour, so with no shortcut and no shift. z is the digit's class."""
    rng, shapes, digit, test_shapes, is_low = _binary_rows(seed)
    tints = np.ones((1, 1))

    def score(model: Any) -> dict[str, float]:
        right = np.mean(model.predict(paint(test_shapes, tints)) == is_low)
        return held_scores(*[(1 - noise) * right + noise * (1 - right)] * 2)

    y, z = _flip(digit < 5, noise, rng), (digit < 5).astype(int)
    return Task(paint(shapes, tints), y, z, None, digit, score, test_shapes, tints)


@lru_cache(maxsize=1)
def easy_signal(seed: int, noise: float = 0.05, digit_flip: float = 0.25) -> Task:
    """The roles reversed: the label is the colour with that noise, and the digit's class, z, is the nuisance."""
    rng, shapes, digit, test_shapes, is_low = _binary_rows(seed)
    z, tints = (digit < 5).astype(int), np.eye(2)
    y = _flip(z, digit_flip, rng)

    def score(model: Any) -> dict[str, float]:
        says_low = np.array([model.predict(paint(test_shapes, tint)) == 1 for tint in tints])
        # The chance of being right on each image, were its label 1 and were it 0.
        if_one = (1 - noise) * says_low[1] + noise * says_low[0]
        if_zero = (1 - noise) * ~says_low[0] + noise * ~says_low[1]
        usual, unusual = (np.where(label, if_one, if_zero).mean() for label in (is_low, ~is_low))
        return held_scores(*((1 - flip) * usual + flip * unusual for flip in (digit_flip, TEST_COLOR_FLIP)))

    return Task(paint(shapes, tints[_flip(y, noise, rng)]), y, z, None, digit, score, test_shapes, tints)


def named(name: str, seed: int) -> Task:
    """A task from its function's name and its noise or conflict: "first 0.25", say."""
    kind, level = name.split()
    makers = {"first": first, "second": second, "hues": hues, "grey": grey, "easy": easy_signal}
    return makers[kind](seed, float(level))


def title(name: str) -> str:
    kind, level = name.split()
    return f"I, noise {level}" if kind == "first" else f"II, {100 * float(level):g}%"


def mlp(shape: tuple[int, ...], width: int, seed: int = 0) -> Any:
    """The body that every method shares: two hidden layers. The seed draws its first weights."""
    from torch import nn

    from unspur.neural._randomness import seeded

    with seeded(seed):
        first_layer, second_layer = nn.Linear(int(np.prod(shape)), width), nn.Linear(width, width)
    return nn.Sequential(nn.Flatten(), first_layer, nn.ReLU(), second_layer, nn.ReLU())


def _binary_rows(seed: int) -> tuple[np.random.Generator, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A generator, the training images and digits, the test images, and which of those are below 5."""
    rng, (images, digits) = np.random.default_rng(seed), data.mnist("train")
    shapes, rows = images[:, ::2, ::2], rng.permutation(TRAINING_ROWS)
    return rng, shapes[rows], digits[rows], shapes[TRAINING_ROWS:], digits[TRAINING_ROWS:] < 5


def _flip(bits: np.ndarray, chance: float | np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return bits.astype(int) ^ (rng.random(len(bits)) < chance)


def _jitter(tints: np.ndarray, noise: float, rng: np.random.Generator) -> np.ndarray:
    return rng.normal(tints, noise).clip(0, 1)


@cache
def _means(part: str, side: int) -> tuple[np.ndarray, np.ndarray]:
    images, digits = data.mnist(part)
    return images.reshape(-1, side, 28 // side, side, 28 // side).mean(axis=(2, 4), dtype=np.float32), digits
