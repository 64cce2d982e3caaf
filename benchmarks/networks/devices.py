"""Simulated signals and volumes in which a device leaves a mark, and a user's small network for each."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from ..common.costs import timed, warm_up_torch
from ..common.measures import flip_scores, with_held
from ..common.runner import Figures

TRAINING_ROWS, TEST_ROWS, ASSOCIATION = 2000, 8000, 0.9
# The default for a user's network suits a pretrained one. These start from random weights.
LEARNING_RATE = 3e-3
_METHODS = {"plain": "plain", "reweighted": "reweighted", "nurd": "NuRD", "unconfounded": "plain"}


def signals(y: np.ndarray, device: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Four leads of 64 samples. The label adds a brief wave at a random time, and the device a hum."""
    time = np.arange(64)
    wave = 0.8 * np.exp(-(((time - rng.uniform(8, 56, (len(y), 1))) / 2) ** 2) / 2)
    hum = 0.5 * np.sin(2 * np.pi * (time / 5 + rng.random((len(y), 1))))
    return rng.normal(size=(len(y), 4, 64)) + (y[:, None] * wave + device[:, None] * hum)[:, None]


def volumes(y: np.ndarray, device: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Cubes of 10 voxels a side. The label adds a nodule at a random place, and the device stripes."""
    grid, centres = np.indices((10, 10, 10)), rng.uniform(2.5, 6.5, (len(y), 3, 1, 1, 1))
    nodule = 1.2 * np.exp(-((grid - centres) ** 2).sum(axis=1) / (2 * 1.2**2))
    stripes = 0.5 * np.cos(np.pi * grid[0] / 2)
    marks = y[:, None, None, None] * nodule + device[:, None, None, None] * stripes
    return (rng.normal(size=marks.shape) + marks)[:, None]


TASKS: dict[str, Callable[..., np.ndarray]] = {"signals": signals, "volumes": volumes}


def rows(section: str, n_rows: int, association: float, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    y = rng.integers(2, size=n_rows)
    device = np.where(rng.random(n_rows) < association, y, 1 - y)
    return TASKS[section](y, device, rng).astype(np.float32), y, device


def network(section: str) -> Any:
    from torch import nn

    if section == "signals":
        first, second, pool = nn.Conv1d(4, 8, 7, 2), nn.Conv1d(8, 16, 3), nn.AdaptiveMaxPool1d(1)
    else:
        first, second, pool = nn.Conv3d(1, 8, 4, 2), nn.Conv3d(8, 16, 2), nn.AdaptiveMaxPool3d(1)
    return nn.Sequential(first, nn.ReLU(), second, nn.ReLU(), pool, nn.Flatten())


def own_network(section: str, method: str, seed: int) -> Figures:
    import torch

    from unspur.neural import NeuralNuRDClassifier

    warm_up_torch()
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    test, test_y, test_device = rows(section, TEST_ROWS, 0.5, rng)
    X, y, device = rows(section, TRAINING_ROWS, 0.5 if method == "unconfounded" else ASSOCIATION, rng)
    model = NeuralNuRDClassifier(
        network(section),
        method=_METHODS[method],
        learning_rate=LEARNING_RATE,
        device="cpu",
        random_state=seed,
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*no clear association")  # That is so in the unconfounded rows.
        _, seconds = timed(lambda: model.fit(X, y, nuisance=device))
    return with_held(flip_scores(test_y, model.predict(test), test_device)) | {"seconds": seconds}
