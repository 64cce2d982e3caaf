"""What every generator returns, and the checks of arguments that they share."""

from numbers import Integral, Real
from typing import NamedTuple

import numpy as np

from .._errors import UnspurError


class Sample(NamedTuple):
    """The features, the label and the nuisance, each with one entry for each row."""

    X: np.ndarray
    y: np.ndarray
    nuisance: np.ndarray


def check_count(name: str, value: object) -> None:
    if not isinstance(value, Integral) or int(value) < 1:
        raise UnspurError(f"{name}={value!r} is not a number of rows. Give a whole number, 1 or more.")


def check_share(name: str, value: object, *, ends: bool) -> None:
    """Stop unless the value is a proportion. `ends` says whether exactly 0 and 1 are allowed."""
    if not isinstance(value, Real) or not (0 < float(value) < 1 or (ends and value in (0, 1))):
        span = "from 0 to 1" if ends else "above 0 and below 1"
        raise UnspurError(f"{name}={value!r} is not a usable share of the rows. Give a number {span}.")
