"""Convert a constructor's settings to plain values for a model file, and back."""

from collections.abc import Collection, Iterable
from inspect import signature
from numbers import Integral
from typing import Any, TypeVar

import numpy as np

from .._errors import listing, needs_upgrade
from .._nuisance.sources import Source, source_from_settings
from .._nuisance.sources.base import source_settings

T = TypeVar("T")


class SavableEncoder:
    """A frozen encoder that a model file can describe."""

    def _to_settings(self) -> dict[str, Any]:
        raise NotImplementedError


def encoder_settings(encoder: SavableEncoder) -> dict[str, Any]:
    return encoder._to_settings()


def saved_settings(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: _plain(name, value) for name, value in settings.items()}


def restored_settings(saved: dict[str, Any]) -> dict[str, Any]:
    return {name: _rebuilt(value) if isinstance(value, dict) else value for name, value in saved.items()}


def from_settings(kind: type[T], settings: dict[str, Any]) -> T:
    check_known(settings, signature(kind).parameters, kind.__name__)
    return kind(**settings)


def check_known(saved: Iterable[str], known: Collection[str], owner: str) -> None:
    """A later release's setting may change what the model does, so an unknown one is an error."""
    if unknown := [repr(name) for name in saved if name not in known]:
        raise needs_upgrade(f"the setting {listing(unknown)} of {owner}")


def _plain(name: str, value: Any) -> Any:
    # Splitters and generators only affect fitting, so they are not saved.
    if name in ("cv", "random_state") and not isinstance(value, Integral):
        return None
    if isinstance(value, Source):
        return {"source": source_settings(value)}
    if hasattr(value, "items"):
        return {"pairs": [tuple(pair) for pair in value.items()]}
    return value if value is None or np.isscalar(value) or isinstance(value, tuple) else list(value)


def _rebuilt(value: dict[str, Any]) -> Any:
    if not value.keys() <= {"source", "pairs"}:
        raise needs_upgrade(f"a setting of the kind {listing(map(repr, value))}")
    return source_from_settings(value["source"]) if "source" in value else dict(value["pairs"])
