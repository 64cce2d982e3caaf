"""The neural estimators' parameters in a model file. Nested estimators are stored by tag."""

from collections.abc import Callable
from os import PathLike
from typing import Any, TypeVar

import numpy as np
from torch import nn

from .._errors import needs_upgrade
from .._estimators.settings import from_settings, restored_settings

T = TypeVar("T")

_NESTED = ("critic", "generator", "reference", "network")  # These parameters can be estimators themselves.
_CLASS_OF_TAG: dict[str, type[Any]] = {}


def saved_as(tag: str) -> Callable[[type[T]], type[T]]:
    """Let a model file hold this class as a parameter of another estimator. The tag is part of the format."""

    def register(cls: type[T]) -> type[T]:
        _CLASS_OF_TAG[tag] = cls
        return cls

    return register


def nested_to_saved(settings: dict[str, Any]) -> dict[str, Any]:
    """Replace unspur's nested estimators by their parameters, and the user's own objects by None."""
    return {name: _saved_value(name, value) for name, value in settings.items()}


def nested_from_saved(saved: dict[str, Any], network: nn.Module | None) -> dict[str, Any]:
    """Rebuild the nested estimators that `nested_to_saved` described, and add the user's network if given."""
    parts = {
        name: _restored_estimator(name, **value)
        for name, value in restored_settings(saved).items()
        if name in _NESTED and isinstance(value, dict)
    }
    return parts if network is None else parts | {"network": network}


def _saved_value(name: str, value: Any) -> Any:
    for tag, cls in _CLASS_OF_TAG.items():
        if type(value) is cls:
            parameters = value.get_params(deep=False)
            return {"tag": tag} | {key: _saved_value(key, part) for key, part in parameters.items()}
    # The device and the cache's folder depend on the machine, so they are not saved.
    if name == "device":
        return "auto"
    if name == "cache":
        return bool(value)
    if isinstance(value, PathLike):  # This is the folder of a pretrained encoder.
        return str(value)
    if name in _NESTED:
        return value if isinstance(value, str) else None
    return None if isinstance(value, nn.Module | np.random.RandomState | np.random.Generator) else value


def _restored_estimator(name: str, /, tag: str, **settings: Any) -> Any:
    if tag not in _CLASS_OF_TAG:
        raise needs_upgrade(f"the {name} {tag!r}")
    return from_settings(_CLASS_OF_TAG[tag], settings)
