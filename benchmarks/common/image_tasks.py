"""Colored MNIST and the chest X-rays, as problems whose features are uint8 images."""

from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from unspur.datasets import flip_split

from . import data
from .flip_tasks import MAX_TRAIN
from .measures import flip_scores, with_held
from .problems import Problem

ASSOCIATION = 0.9
BORDER_WIDTH = 4  # of an X-ray, where its border is the nuisance
LABEL_NOISE = 0.25
MNIST_TRAINING_ROWS = 4927  # the paper's training and validation rows together


def paint(shapes: np.ndarray, color: np.ndarray | int) -> np.ndarray:
    """Boolean images as RGB ones: red where the colour is 0, green where it is 1."""
    palette = np.array([[255, 0, 0], [0, 255, 0]], dtype=np.uint8)
    return shapes[..., None] * palette[color].reshape(-1, 1, 1, 3)


def expected_scores(model: Any, shapes: np.ndarray, digits: np.ndarray) -> dict[str, float]:
    """Accuracy with equal classes, exactly averaged over the label noise and both colours of every image."""
    # right[y, z] is the accuracy in a cell. With equal classes the digit is y in 1 - LABEL_NOISE of it.
    right = np.empty((2, 2))
    for color in (0, 1):
        prediction = np.asarray(model.predict(paint(shapes, color)))
        for label in (0, 1):
            same, other = (np.mean(prediction[digits == digit] == label) for digit in (label, 1 - label))
            right[label, color] = (1 - LABEL_NOISE) * same + LABEL_NOISE * other
    usual, unusual = np.diag(right).mean(), np.diag(right[:, ::-1]).mean()
    return with_held(
        {
            "train_like": float(ASSOCIATION * usual + (1 - ASSOCIATION) * unusual),
            "flipped": float((1 - ASSOCIATION) * usual + ASSOCIATION * unusual),
            "worst_case": float(right.min(axis=1).mean()),
        }
    )


@lru_cache(maxsize=1)
def colored_mnist(seed: int) -> Problem:
    rng = np.random.default_rng(seed)
    shapes, digits = _zeros_and_ones("train")
    rows = rng.choice(len(digits), MNIST_TRAINING_ROWS, replace=False)
    y = digits[rows] ^ (rng.random(len(rows)) < LABEL_NOISE)
    z = y ^ (rng.random(len(rows)) >= ASSOCIATION)
    unconfounded = paint(shapes[rows], rng.integers(2, size=len(rows))), y

    def score(model: Any) -> dict[str, float]:
        return expected_scores(model, *_zeros_and_ones("t10k"))

    return Problem(paint(shapes[rows], z), y, z, score, unconfounded)


class XrayRows(NamedTuple):
    """Row numbers in `data.chest_xrays()`. No test patient has a row in either of the others."""

    train: np.ndarray
    test: np.ndarray
    unconfounded: np.ndarray


@cache
def xray_rows(seed: int) -> XrayRows:
    _, y, z, patient = data.chest_xrays()
    split = flip_split(y, z, groups=patient, max_train=MAX_TRAIN, random_state=seed)
    # The same seed holds out the same patients.
    independent = flip_split(
        y, z, groups=patient, association=0.5, max_train=len(split.train), random_state=seed
    )
    return XrayRows(split.train, split.test, independent.train)


def xray(seed: int, features: np.ndarray | None = None) -> Problem:
    """The flip task on 32 × 32 images, or on other features with a row for each of `data.chest_xrays()`."""
    _, y, z, patient = data.chest_xrays()
    X = data.small_xrays().X if features is None else features
    train, test, unconfounded = xray_rows(seed)

    def score(model: Any) -> dict[str, float]:
        return with_held(flip_scores(y[test], model.predict(X[test]), z[test]))

    return Problem(X[train], y[train], z[train], score, (X[unconfounded], y[unconfounded]), patient[train])


def unconfounded_xray(seed: int) -> Problem:
    """`xray` trained on its unconfounded rows, with their hospitals and patients."""
    _, y, z, patient = data.chest_xrays()
    rows = xray_rows(seed).unconfounded
    return Problem(data.small_xrays().X[rows], y[rows], z[rows], xray(seed).score, groups=patient[rows])


@cache
def _zeros_and_ones(part: str) -> tuple[np.ndarray, np.ndarray]:
    images, digits = data.mnist(part)
    return images[digits < 2] > 127, digits[digits < 2]
