"""Random generators: seeding them for a block, and keeping their state in a checkpoint."""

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
def _others_kept() -> Iterator[None]:
    of_numpy, of_python = np.random.get_state(), random.getstate()
    try:
        yield
    finally:
        np.random.set_state(of_numpy)
        random.setstate(of_python)


# Blocks that overlap in threads would each put back a state that another had seeded.
_callers_generator = shared_by_threads(lambda: torch.random.fork_rng(devices=[]))
_callers_others = shared_by_threads(_others_kept)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch, and give the caller's generators back as they were."""
    # Saving a GPU's generator would start CUDA, which a fit on the CPU must not.
    is_idle = torch.cuda.is_available() and not torch.cuda.is_initialized()
    with (
        _callers_generator(),
        torch.random.fork_rng(devices=[] if is_idle else range(torch.cuda.device_count())),
    ):
        (torch.default_generator.manual_seed if is_idle else torch.manual_seed)(seed)
        yield


@contextmanager
def all_seeded(seed: int) -> Iterator[None]:
    """As `seeded`, with NumPy's and Python's global generators too."""
    with _callers_others(), _others_kept():
        np.random.seed(seed)
        random.seed(seed)
        with seeded(seed):
            yield


class Sampler:
    """Draws so many row numbers, in proportion to the weights."""

    def __init__(self, weights: np.ndarray, seed: int) -> None:
        self.rng, self.bounds = np.random.default_rng(seed), np.cumsum(weights) / weights.sum()

    def __call__(self, size: int) -> np.ndarray:
        return np.searchsorted(self.bounds, self.rng.random(size)).clip(max=len(self.bounds) - 1)

    def state_dict(self) -> Any:
        return self.rng.bit_generator.state

    def load_state_dict(self, state: Any) -> None:
        self.rng.bit_generator.state = state
