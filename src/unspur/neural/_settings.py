"""Validation of the estimators' parameters."""

from collections.abc import Sequence
from numbers import Integral, Real

import numpy as np

from .._errors import UnspurError, listing

Choices = Sequence[str | None]  # The strings, or None, that a parameter accepts.


def check_integers(model: object, *names: str, minimum: int = 1, choices: Choices = ()) -> None:
    for name in names:
        value = getattr(model, name)
        if not (_is_choice(value, choices) or (isinstance(value, Integral) and int(value) >= minimum)):
            raise _invalid(name, value, choices, f"a whole number from {minimum} up")


def check_numbers(model: object, *names: str, may_be_zero: bool = False, choices: Choices = ()) -> None:
    for name in names:
        value = getattr(model, name)
        is_valid = isinstance(value, Real) and (0 < float(value) < np.inf or (may_be_zero and value == 0))
        if not (is_valid or _is_choice(value, choices)):
            raise _invalid(name, value, choices, "a number from 0 up" if may_be_zero else "a positive number")


def check_flag(model: object, name: str) -> None:
    if not isinstance(value := getattr(model, name), bool | np.bool_):
        raise UnspurError(f"{name} is {value!r}. Give True or False.")


def check_choice(name: str, value: object, choices: Choices) -> None:
    if not _is_choice(value, choices):
        raise UnspurError(f"{name} is {value!r}. Give one of {listing(map(repr, choices))}.")


def _is_choice(value: object, choices: Choices) -> bool:
    return (value is None or isinstance(value, str)) and value in choices


def _invalid(name: str, value: object, choices: Choices, number: str) -> UnspurError:
    return UnspurError(f"{name} is {value!r}. Give {' or '.join([*map(repr, choices), number])}.")
