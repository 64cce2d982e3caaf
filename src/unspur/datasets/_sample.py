"""What every generator returns, and the checks of arguments that they share."""

from numbers import Integral, Real
from typing import NamedTuple

import numpy as np

from .._errors import UnspurError

Seed = int | np.random.Generator | np.random.RandomState | None


class Sample(NamedTuple):
    """Features, label and nuisance, one entry a row."""

    X: np.ndarray
    y: np.ndarray
    nuisance: np.ndarray


def generator(random_state: Seed) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31, size=4))
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise UnspurError(
            f"random_state={random_state!r} cannot seed a draw. "
            "Give a whole number from 0 up, a NumPy generator or None."
        ) from None


def check_count(name: str, value: object) -> None:
    if not isinstance(value, Integral) or int(value) < 1:
        raise UnspurError(f"{name}={value!r} is not a number of rows. Give a whole number, 1 or more.")


def check_share(name: str, value: object, *, ends: bool) -> None:
    """Refuse anything but a share; `ends` says whether exactly 0 and 1 make sense."""
    if not isinstance(value, Real) or not (0 < float(value) < 1 or (ends and value in (0, 1))):
        span = "from 0 to 1" if ends else "above 0 and below 1"
        raise UnspurError(f"{name}={value!r} is not a usable share of the rows. Give a number {span}.")
