"""--nuisance-from, which makes the nuisance from the images or the text."""

from typing import Any

from .._errors import UnspurError
from .._nuisance.sources import Source, parse_source
from .._nuisance.sources.base import ImageSource


def read_source(words: str) -> Source:
    source = parse_source(words)
    # The reader puts channels last, which the shape of a tiny image would not tell.
    return source.set_params(channel_axis=-1) if needs_images(source) else source


def needs_images(source: Source | None) -> bool:
    return isinstance(source, ImageSource)


def check_source(source: Source, has_images: bool) -> None:
    if needs_images(source) and not has_images:
        raise UnspurError(
            f"--nuisance-from {source.tag} works on images, but the features are a table's columns. Name a "
            "column of paths with --image, or use ngrams:2 for text."
        )
    if has_images and not needs_images(source):
        raise UnspurError(
            f"--nuisance-from {source.tag} works on text, but the data is images. Use border:4, say."
        )


def checked_source(source: Source, X: Any) -> Source:
    if X is None:
        raise UnspurError("No column is left to make the nuisance from. Add the text, or use --nuisance.")
    check_source(source, has_images=X.ndim == 4)
    return source
