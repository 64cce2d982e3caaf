"""The parameters that only the papers' methods have: presets, nested estimators and the generator."""

from collections.abc import Callable
from typing import Any, TypeVar

from ..._errors import UnspurError, listing

T = TypeVar("T")
Presets = dict[str, Callable[[], dict[str, Any]]]  # Each function returns a fresh set of parameters.

_DEFAULTS = {"random_state": None, "device": "auto", "channel_axis": "auto"}


def with_preset(build: Callable[..., T], presets: Presets, name: str, overrides: dict[str, Any]) -> T:
    if not isinstance(name, str) or name not in presets:
        raise UnspurError(f"There is no preset {name!r}. Give one of {listing(presets)}.")
    model: Any = build(**presets[name]())
    return model.set_params(**overrides)


def inherit_settings(nested: Any, **settings: Any) -> None:
    """Pass the seed, device or channel axis to a nested estimator that has left it at the default."""
    current = nested.get_params() if hasattr(nested, "get_params") else {}
    for name, value in settings.items():
        if name in current and current[name] == _DEFAULTS[name]:
            nested.set_params(**{name: value})


def check_generator(generator: object, randomization: str, *, may_be_unused: bool = False) -> None:
    if generator is None:
        return
    if isinstance(generator, type) or not (hasattr(generator, "fit") and hasattr(generator, "sample")):
        raise UnspurError(
            f"generator is {generator!r}. Give an object with fit(X, y, nuisance) and "
            "sample(y, nuisance, random_state=), such as unspur.neural.GaussianGenerator()."
        )
    if randomization not in ("generate", "both") and not may_be_unused:
        raise UnspurError(
            f"A generator is given, but randomization is {randomization!r}, so it would never be used. "
            "Give randomization='generate', or generator=None."
        )
