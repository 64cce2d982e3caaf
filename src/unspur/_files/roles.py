"""What each column is for, and the source that makes the nuisance where no column holds it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from sklearn.base import clone

from .._errors import UnspurError, counted, listing
from .._nuisance.sources import Concepts, Inferred, Source, parse_source
from .._nuisance.sources.base import phrases_in, source_reads, source_tag
from .._tables import find_column
from .._tables.names import name_key
from .messages import refuse


def read_concepts(words: list[str] | None, model: str | None) -> Concepts | None:
    """What --concepts and --concept-model ask for. Without phrases, that is the built-in vocabulary."""
    if not words:
        refuse(
            {"--concept-model": model},
            "no phrases are compared without --concepts or --nuisance-from concepts",
        )
        return None
    return Concepts(phrases_in(",".join(words)) or None, model=model)


def read_source(
    words: str | None, seed: int, phrases: list[str] | None = None, model: str | None = None
) -> Source | None:
    """The source that --nuisance-from names, if it is given. `phrases` and `model` are for its concepts."""
    source = None if words is None else parse_source(words)
    if phrases and not isinstance(source, Inferred):
        raise UnspurError(
            "--concepts names what --nuisance-from infer finds. Add that, or to make the nuisance from phrases, give "
            "them as in --nuisance-from concepts:sketch,photograph."
        )
    if isinstance(source, Concepts):
        source.set_params(model=model)
    elif concepts := read_concepts(phrases, model):
        assert source is not None
        source.set_params(concepts=concepts)
    if source is None:
        return None
    settings = source.get_params(deep=False)
    if "random_state" in settings and settings["random_state"] is None:
        source.set_params(random_state=seed)
    # The reader puts channels last. The source could not infer that from the shape of a tiny image.
    return source.set_params(channel_axis=-1) if "channel_axis" in settings else source


def _reading(source: Source | None, text_columns: list[str]) -> Source | None:
    """The source, set to read these columns if there are any."""
    if not text_columns:
        return source
    if source is None or "columns" not in source.get_params(deep=False):
        raise UnspurError(
            "--text-columns is for a nuisance that is made from texts. Add one, such as --nuisance-from length, "
            "or leave it out."
        )
    return clone(source).set_params(columns=text_columns)


def needs_images(source: Source | None) -> bool:
    return source is not None and not source_reads(source, "tables")


def check_source(source: Source, has_images: bool, has_classes: bool) -> None:
    """Stop if the source cannot make a nuisance from this kind of data."""
    if isinstance(source, Inferred) and not has_classes:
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
        raise UnspurError(f"{given} works on text, but the data is images. Use another, such as border:4.")


def has_column(columns: Iterable[str], word: str) -> bool:
    return name_key(word) in map(name_key, columns)


def absent_columns(words: Iterable[str], columns: Iterable[str]) -> list[str]:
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
    weight: str | None = None
    time: str | None = None
    predictions: list[str] = field(default_factory=list)
    is_nuisance_optional: bool = False  # If so, there is no nuisance when the data lacks one of its columns.
    source: Source | None = None  # makes the nuisance, in place of columns
    text_columns: list[str] = field(default_factory=list)  # those that the source reads, if not all
    categorical: list[str] = field(default_factory=list)  # nuisance columns to take as categories
    numeric: list[str] = field(default_factory=list)  # nuisance columns to take as numbers

    @property
    def set_aside(self) -> list[str]:
        """The columns, other than the label, that are needed but are not features."""
        return [*self.nuisance, *filter(None, [self.group, self.across, *self.of_the_label])]

    @property
    def of_the_label(self) -> list[str]:
        """The columns that go to an estimator or a question with the label, and not in X."""
        return list(filter(None, [self.weight, self.time]))

    @property
    def named(self) -> list[str]:
        return [self.label, *self.set_aside, *self.drop, *self.predictions]

    def found_in(self, columns: Iterable[str]) -> "Roles":
        """The roles in the table's own spelling, after checking that they do not conflict."""
        names = list(columns)

        def find_all(words: list[str], role: str) -> list[str]:
            return list(dict.fromkeys(find_column(word, names, role) for word in words))

        is_absent = self.is_nuisance_optional and absent_columns(self.nuisance, names)
        found = replace(
            self,
            label=find_column(self.label, names, "label"),
            nuisance=[] if is_absent else find_all(self.nuisance, "nuisance"),
            group=find_column(self.group, names, "group") if self.group else None,
            drop=find_all(self.drop, "column to drop"),
            is_nuisance_optional=False,
            across=find_column(self.across, names, "column to hold out") if self.across else None,
            weight=find_column(self.weight, names, "column of weights") if self.weight else None,
            time=find_column(self.time, names, "column of times") if self.time else None,
            predictions=find_all(self.predictions, "prediction"),
            source=_reading(self.source, find_all(self.text_columns, "text column")),
        )
        if found.label in found.set_aside + found.drop:
            raise UnspurError(
                f"{found.label!r} is the label, so it cannot also be given to --nuisance, --group, --time, "
                "--weight or --drop."
            )
        for flag, name in (("--weight", found.weight), ("--time", found.time)):
            if name and found.set_aside.count(name) > 1:
                raise UnspurError(f"{flag} names {name!r}, which another option names too. Keep one.")
        if needed := [repr(name) for name in found.drop if name in found.set_aside]:
            raise UnspurError(
                f"--drop names {listing(needed)}, which is needed. Leave it out of --drop: "
                "a nuisance, a group, a time or a weight is kept out of the features anyway."
            )
        if unread := [
            repr(name) for name in find_all(self.text_columns, "text column") if name in found.named
        ]:
            raise UnspurError(
                f"--text-columns names {listing(unread)}, which another option names too. Keep one."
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

    def weights(self, table: pd.DataFrame) -> np.ndarray | None:
        """The sample weights of these rows, if --weight names a column."""
        if self.weight is None:
            return None
        column = table[self.weight]
        numbers = pd.to_numeric(column.astype(object), errors="coerce").to_numpy(float, na_value=np.nan)
        if (is_bad := ~(np.isfinite(numbers) & (numbers >= 0))).any():
            first = column.iloc[int(is_bad.argmax())]
            raise UnspurError(
                f"The weight {self.weight!r} is missing, negative or no number in {counted(int(is_bad.sum()), 'row')}, "
                f"first {'an empty cell' if pd.isna(first) else repr(str(first))}. Give every labelled row a weight "
                "of 0 or more; 0 leaves the row out."
            )
        return numbers

    def nuisance_kinds(self, columns: Iterable[str]) -> dict[str, bool]:
        """For each nuisance column whose kind an option sets, whether it is categorical."""
        names, kinds = list(columns), dict[str, bool]()
        for words, is_category in ((self.categorical, True), (self.numeric, False)):
            for name in (find_column(word, names, "nuisance") for word in words):
                if name not in self.nuisance:
                    raise UnspurError(
                        f"A kind is set for {name!r}, but the nuisance is {listing(map(repr, self.nuisance))}. "
                        "Add it to --nuisance as well."
                    )
                if kinds.setdefault(name, is_category) != is_category:
                    raise UnspurError(
                        f"{name!r} is given to --categorical-nuisance and --numeric-nuisance. Keep one."
                    )
        return kinds
