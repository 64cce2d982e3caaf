"""Random number generators: seeding them for a block of code, and drawing weighted batches."""

# A user's Dataset, splitter or source may draw from NumPy's global generator.
# ruff: noqa: NPY002

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from .._process_state import shared_by_threads


@contextmanager
def _fork_numpy_and_python() -> Iterator[None]:
    numpy_state, python_state = np.random.get_state(), random.getstate()
    try:
        yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)


# Threads share one saved state. Otherwise a thread could restore a state that another had seeded.
_shared_torch_state = shared_by_threads(lambda: torch.random.fork_rng(devices=[]))
_shared_numpy_and_python_state = shared_by_threads(_fork_numpy_and_python)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch inside the block, and restore the caller's random state afterwards."""
    # Saving a GPU's random state would initialise CUDA, which a fit on the CPU must not do.
    cuda_is_unused = torch.cuda.is_available() and not torch.cuda.is_initialized()
    with (
        _shared_torch_state(),
        torch.random.fork_rng(devices=[] if cuda_is_unused else range(torch.cuda.device_count())),
    ):
        (torch.default_generator.manual_seed if cuda_is_unused else torch.manual_seed)(seed)
        yield


@contextmanager
def all_seeded(seed: int) -> Iterator[None]:
    """As `seeded`, with NumPy's and Python's global generators too."""
    with _shared_numpy_and_python_state(), _fork_numpy_and_python():
        np.random.seed(seed)
        random.seed(seed)
        with seeded(seed):
            yield


class WeightedSampler:
    """Draws row numbers with replacement, with probabilities proportional to the weights."""

    def __init__(self, weights: np.ndarray, seed: int) -> None:
        self.rng, self.bounds = np.random.default_rng(seed), np.cumsum(weights) / weights.sum()

    def __call__(self, size: int) -> np.ndarray:
        return np.searchsorted(self.bounds, self.rng.random(size)).clip(max=len(self.bounds) - 1)

    def state_dict(self) -> Any:
        return self.rng.bit_generator.state

    def load_state_dict(self, state: Any) -> None:
        self.rng.bit_generator.state = state
