"""Sources, which make a nuisance from the input, and which need no torch.

A new one is a subclass of `Source`, an entry in `SOURCES`, and a public name in `unspur.sources`.
"""

from collections.abc import Mapping
from typing import Any

from ..._errors import UnspurError, listing
from .base import Source, source_example, source_from_text, source_tag
from .concepts import Concepts
from .filters import HighPass, IntensityFilter
from .inferred import Inferred
from .masks import Border, RegionMask
from .shuffles import ShuffledNgrams, ShuffledPatches
from .text_measures import Length, Overlap
from .words import Words

__all__ = ["Concepts", "Inferred", "Source", "parse_source", "source_from_settings"]

SOURCES = (
    Border,
    Concepts,
    HighPass,
    Inferred,
    IntensityFilter,
    Length,
    Overlap,
    RegionMask,
    ShuffledNgrams,
    ShuffledPatches,
    Words,
)


def parse_source(text: str) -> Source:
    """The source that a text such as `border:4` names."""
    kind = _with_tag(text.partition(":")[0].strip().lower())
    if kind is None:
        examples = ", ".join(map(source_example, SOURCES))
        raise UnspurError(f"{text!r} is not a way to derive a nuisance. Give one of: {examples}.")
    return source_from_text(kind, text)


def source_from_settings(settings: Mapping[str, Any]) -> Source:
    """The source that a model file describes."""
    arguments = dict(settings)
    tag = arguments.pop("tag", None)
    if (kind := _with_tag(tag)) is None:
        tags = listing(map(source_tag, SOURCES), 20)
        raise UnspurError(f"The source {tag!r} is not one of {tags}. It may need a newer unspur.")
    try:
        return kind(**arguments)
    except TypeError as error:
        raise UnspurError(
            f"The source {tag!r} has unknown settings among {listing(arguments)}. It may need a newer unspur."
        ) from error


def _with_tag(tag: object) -> type[Source] | None:
    return next((kind for kind in SOURCES if source_tag(kind) == tag), None)
