"""What each column is for, and the source that makes the nuisance where no column holds it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from .._errors import UnspurError, listing
from .._nuisance.sources import Inferred, Source, parse_source
from .._nuisance.sources.base import source_reads, source_tag
from .._tables import find_column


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
            "column of paths with --image, or use words:a,b or ngrams:2 for text or infer for any features."
        )
    if has_images and not source_reads(source, "images"):
        raise UnspurError(f"{given} works on text, but the data is images. Use border:4 or infer, say.")


def checked_source(source: Source, X: Any, are_classes: bool) -> Source:
    if X is None:
        raise UnspurError("No column is left to make the nuisance from. Add the features, or use --nuisance.")
    check_source(source, X.ndim == 4, are_classes)
    return source


@dataclass(frozen=True)
class Roles:
    label: str
    nuisance: list[str]
    group: str | None
    drop: list[str]
    image: str | None = None
    across: str | None = None

    @property
    def set_aside(self) -> list[str]:
        return [*self.nuisance, *filter(None, [self.group, self.across])]

    def found_in(self, columns: Iterable[str]) -> "Roles":
        """In the table's own spelling. The label or a dropped column can have no other role."""
        names = list(columns)
        found = Roles(
            find_column(self.label, names, "label"),
            list(dict.fromkeys(find_column(name, names, "nuisance") for name in self.nuisance)),
            find_column(self.group, names, "group") if self.group else None,
            list(dict.fromkeys(find_column(name, names, "column to drop") for name in self.drop)),
            self.image,
            find_column(self.across, names, "column to hold out") if self.across else None,
        )
        if found.label in found.set_aside + found.drop:
            raise UnspurError(
                f"{found.label!r} is the label, so it cannot also be given to --nuisance, --group or --drop."
            )
        if needed := [repr(name) for name in found.drop if name in found.set_aside]:
            raise UnspurError(
                f"--drop names {listing(needed)}, which is needed. Leave it out of --drop: "
                "a nuisance or a group is kept out of the features anyway."
            )
        return found


def nuisance_kinds(
    columns: list[str], nuisance: list[str], categorical: list[str] | None, numeric: list[str] | None
) -> str | dict[str, bool]:
    """The estimators' `categorical_nuisance`, which overrules only the columns that are named."""
    kinds: dict[str, bool] = {}
    for words, is_category in ((categorical, True), (numeric, False)):
        for name in (find_column(word, columns, "nuisance") for word in words or []):
            if name not in nuisance:
                raise UnspurError(
                    f"A kind is set for {name!r}, but the nuisance is {listing(map(repr, nuisance))}. "
                    "Add it to --nuisance as well."
                )
            if kinds.setdefault(name, is_category) != is_category:
                raise UnspurError(
                    f"{name!r} is given to --categorical-nuisance and --numeric-nuisance. Keep one."
                )
    return kinds or "auto"
