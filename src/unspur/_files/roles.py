"""What each column is for, and the source that makes the nuisance where no column holds it."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from .._errors import UnspurError, listing
from .._nuisance.sources import Inferred, Source, parse_source
from .._nuisance.sources.base import source_reads, source_tag
from .._tables import find_column
from .._tables.names import name_key

NO_LABEL = "This command needs a label. Name its column with --label."


def read_source(words: str, seed: int) -> Source:
    source = parse_source(words)
    settings = source.get_params(deep=False)
    if "random_state" in settings and settings["random_state"] is None:
        source.set_params(random_state=seed)
    # The reader puts channels last. The source could not infer that from the shape of a tiny image.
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


def lacking(words: Iterable[str], columns: Iterable[str]) -> list[str]:
    """The words that name no column, each once."""
    known = set(map(name_key, columns))
    return list({name_key(word): word for word in words if name_key(word) not in known}.values())


@dataclass(frozen=True)
class Roles:
    """The columns that a command's options name."""

    label: str  # empty if --label was not given
    nuisance: list[str]
    group: str | None = None
    drop: list[str] = field(default_factory=list)
    image: str | None = None  # the column of paths, once the opener has found it
    across: str | None = None
    predictions: list[str] = field(default_factory=list)
    is_nuisance_optional: bool = False  # If so, there is no nuisance when the data lacks one of its columns.

    @property
    def set_aside(self) -> list[str]:
        """The columns, other than the label, that are needed but are not features."""
        return [*self.nuisance, *filter(None, [self.group, self.across])]

    @property
    def named(self) -> list[str]:
        return [self.label, *self.set_aside, *self.drop, *self.predictions]

    def found_in(self, columns: Iterable[str]) -> "Roles":
        """The roles in the table's own spelling, after checking that they do not conflict."""
        names = list(columns)

        def find_all(words: list[str], role: str) -> list[str]:
            return list(dict.fromkeys(find_column(word, names, role) for word in words))

        is_absent = self.is_nuisance_optional and lacking(self.nuisance, names)
        found = Roles(
            label=find_column(self.label, names, "label"),
            nuisance=[] if is_absent else find_all(self.nuisance, "nuisance"),
            group=find_column(self.group, names, "group") if self.group else None,
            drop=find_all(self.drop, "column to drop"),
            image=self.image,
            across=find_column(self.across, names, "column to hold out") if self.across else None,
            predictions=find_all(self.predictions, "prediction"),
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
        if found.label in found.predictions:
            raise UnspurError(
                f"--prediction names the label, {found.label!r}. Name a model's predictions of it."
            )
        if twice := [repr(name) for name in found.predictions if name in found.set_aside]:
            raise UnspurError(
                f"--prediction names {listing(twice)}, which another option names too. Keep one."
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
