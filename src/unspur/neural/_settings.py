"""The estimators' settings: checking them, handing them on to parts, and presets."""

from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from .._errors import UnspurError, listing

Words = Sequence[str | None]  # what may stand in for a number

_UNSET = {"random_state": None, "device": "auto", "channel_axis": "auto"}
T = TypeVar("T")
Presets = dict[str, Callable[[], dict[str, Any]]]
_RANDOMIZATIONS = ("reweight", "generate", "both", "none")


def check_counts(model: Any, *names: str, least: int = 1, words: Words = ()) -> None:
    for name in names:
        value = getattr(model, name)
        if not (_is_word(value, words) or (isinstance(value, Integral) and int(value) >= least)):
            raise _refusal(name, value, words, f"a whole number from {least} up")


def check_amounts(model: Any, *names: str, may_be_zero: bool = False, words: Words = ()) -> None:
    for name in names:
        value = getattr(model, name)
        is_amount = isinstance(value, Real) and (0 < float(value) < np.inf or (may_be_zero and value == 0))
        if not (is_amount or _is_word(value, words)):
            raise _refusal(name, value, words, "a number from 0 up" if may_be_zero else "a positive number")


def check_flag(model: Any, name: str) -> None:
    if not isinstance(value := getattr(model, name), bool | np.bool_):
        raise UnspurError(f"{name} is {value!r}. Give True or False.")


def check_word(name: str, value: Any, words: Words) -> None:
    if not _is_word(value, words):
        raise UnspurError(f"{name} is {value!r}. Give one of {listing(map(repr, words))}.")


def _is_word(value: Any, words: Words) -> bool:
    return (value is None or isinstance(value, str)) and value in words


def _refusal(name: str, value: Any, words: Words, number: str) -> UnspurError:
    return UnspurError(f"{name} is {value!r}. Give {' or '.join([*map(repr, words), number])}.")


def refuse_an_idle_generator(model: Any) -> None:
    if model.generator is not None and model.randomization not in ("generate", "both"):
        raise UnspurError(
            f"A generator is given, but randomization is {model.randomization!r}, so it would never be used. "
            "Give randomization='generate', or generator=None."
        )


def hand_on(part: Any, **settings: Any) -> None:
    """Give a part its estimator's seed, device or channel axis, where it has the setting and left it unset."""
    own = part.get_params() if hasattr(part, "get_params") else {}
    for name, value in settings.items():
        if name in own and own[name] == _UNSET[name]:
            part.set_params(**{name: value})


def with_preset(build: Callable[..., T], presets: Presets, name: str, settings: dict[str, Any]) -> T:
    if not isinstance(name, str) or name not in presets:
        raise UnspurError(f"There is no preset {name!r}. Give one of {listing(presets)}.")
    model: Any = build(**presets[name]())
    return model.set_params(**settings)


def check_randomization(randomization: Any, generator: Any) -> None:
    check_word("randomization", randomization, _RANDOMIZATIONS)
    is_usable = hasattr(generator, "fit") and hasattr(generator, "sample") and not isinstance(generator, type)
    if generator is not None and not is_usable:
        raise UnspurError(
            f"generator is {generator!r}. Give an object with fit(X, y, nuisance) and "
            "sample(y, nuisance, random_state=), such as unspur.neural.GaussianGenerator()."
        )
