"""Validation of the estimators' parameters, passing them to nested estimators, and presets."""

from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from .._errors import UnspurError, listing

Choices = Sequence[str | None]  # The strings, or None, that a parameter accepts.

_DEFAULTS = {"random_state": None, "device": "auto", "channel_axis": "auto"}
T = TypeVar("T")
Presets = dict[str, Callable[[], dict[str, Any]]]
_RANDOMIZATIONS = ("reweight", "generate", "both", "none")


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


def check_generator_is_used(model: Any) -> None:
    if model.generator is not None and model.randomization not in ("generate", "both"):
        raise UnspurError(
            f"A generator is given, but randomization is {model.randomization!r}, so it would never be used. "
            "Give randomization='generate', or generator=None."
        )


def inherit_settings(part: Any, **settings: Any) -> None:
    """Pass the seed, device or channel axis to a nested estimator that has left it at the default."""
    own = part.get_params() if hasattr(part, "get_params") else {}
    for name, value in settings.items():
        if name in own and own[name] == _DEFAULTS[name]:
            part.set_params(**{name: value})


def with_preset(build: Callable[..., T], presets: Presets, name: str, settings: dict[str, Any]) -> T:
    if not isinstance(name, str) or name not in presets:
        raise UnspurError(f"There is no preset {name!r}. Give one of {listing(presets)}.")
    model: Any = build(**presets[name]())
    return model.set_params(**settings)


def check_randomization(randomization: object, generator: object) -> None:
    check_choice("randomization", randomization, _RANDOMIZATIONS)
    is_usable = hasattr(generator, "fit") and hasattr(generator, "sample") and not isinstance(generator, type)
    if generator is not None and not is_usable:
        raise UnspurError(
            f"generator is {generator!r}. Give an object with fit(X, y, nuisance) and "
            "sample(y, nuisance, random_state=), such as unspur.neural.GaussianGenerator()."
        )
