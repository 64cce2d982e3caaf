"""--nuisance-from, which makes the nuisance from the features."""

from typing import Any

from .._errors import UnspurError
from .._nuisance.sources import Inferred, Source, parse_source
from .._nuisance.sources.base import source_reads, source_tag


def read_source(words: str, seed: int) -> Source:
    source = parse_source(words)
    settings = source.get_params(deep=False)
    if "random_state" in settings and settings["random_state"] is None:
        source.set_params(random_state=seed)
    # The reader puts channels last, which the shape of a tiny image would not tell.
    return source.set_params(channel_axis=-1) if "channel_axis" in settings else source


def needs_images(source: Source | None) -> bool:
    return source is not None and not source_reads(source, "tables")


def check_source(source: Source, has_images: bool, are_classes: bool) -> None:
    if isinstance(source, Inferred) and not are_classes:
        raise UnspurError(
            "--nuisance-from infer is for classes, but the label was taken as values. Add "
            "--task classification, or name the shortcut's column with --nuisance."
        )
    given = f"--nuisance-from {source_tag(source)}"
    if needs_images(source) and not has_images:
        raise UnspurError(
            f"{given} works on images, but the features are a table's columns. Name a "
            "column of paths with --image, or use ngrams:2 for text or infer for any features."
        )
    if has_images and not source_reads(source, "images"):
        raise UnspurError(f"{given} works on text, but the data is images. Use border:4 or infer, say.")


def checked_source(source: Source, X: Any, are_classes: bool) -> Source:
    if X is None:
        raise UnspurError("No column is left to make the nuisance from. Add the features, or use --nuisance.")
    check_source(source, X.ndim == 4, are_classes)
    return source
