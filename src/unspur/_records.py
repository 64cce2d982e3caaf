"""Fitted parts that can be saved: frozen dataclasses of plain values and arrays, each under a stable tag.

A record's tag and field names are part of the model format. A new field needs a default.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar, dataclass_transform

T = TypeVar("T")

CLASS_OF_TAG: dict[str, type] = {}
TAG_OF_CLASS: dict[type, str] = {}


@dataclass_transform(frozen_default=True, eq_default=False)
def record(tag: str) -> Callable[[type[T]], type[T]]:
    def register(cls: type[T]) -> type[T]:
        frozen = dataclass(frozen=True, eq=False)(cls)
        CLASS_OF_TAG[tag], TAG_OF_CLASS[frozen] = frozen, tag
        return frozen

    return register
