"""Turn the table and the options of `unspur fit` into what the estimators take."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
from pandas.api import types

from .._data.ids import IN_THE_SHELL, as_quantity, find_ids, hint_at_groups
from .._data.label import looks_continuous
from .._errors import UnspurError, listing, warn
from .._tables import ReadOptions, TableFormat, find_column
from .._tables.folders import parquet_files
from .._tables.values.dates import is_date
from . import images
from .image_options import ImageOptions
from .labels import settle_spellings
from .tables import read_files
from .terminal import counted

_MOST_CLASSES_AMONG_DATES = 10


@dataclass(frozen=True)
class Roles:
    label: str
    nuisance: list[str]
    group: str | None
    drop: list[str]
    image: str | None = None

    @property
    def set_aside(self) -> list[str]:
        return [*self.nuisance, *([self.group] if self.group else [])]

    def found_in(self, columns: Iterable[str]) -> "Roles":
        """In the table's own spelling. The label or a dropped column can have no other role."""
        names = list(columns)
        found = Roles(
            find_column(self.label, names, "label"),
            list(dict.fromkeys(find_column(name, names, "nuisance") for name in self.nuisance)),
            find_column(self.group, names, "group") if self.group else None,
            list(dict.fromkeys(find_column(name, names, "column to drop") for name in self.drop)),
            self.image,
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


@dataclass(frozen=True)
class LabelledRows:
    X: pd.DataFrame
    y: pd.Series
    are_classes: bool
    unlabelled: int


def read_training_data(
    data: list[Path], options: ReadOptions, where: ImageOptions, roles: Roles
) -> tuple[pd.DataFrame, Roles, TableFormat | None]:
    """A table, in which `roles.image`, if there is one, holds paths. An empty `roles.label` was not given."""
    if images.are_images(data):
        named = [*roles.set_aside, *roles.drop]
        listed = images.labelled_images(data, options, where, roles.label or None, named)
        return listed, replace(roles, label=images.LABEL, image=images.IMAGE).found_in(listed.columns), None
    if not roles.label:
        raise UnspurError("Training needs a label. Name its column with --label.")
    return _read_training_table(data, images.with_paths_as_text(options, where), where, roles)


def _read_training_table(
    data: list[Path], options: ReadOptions, where: ImageOptions, roles: Roles
) -> tuple[pd.DataFrame, Roles, TableFormat]:
    """The table without its dropped columns. IDs and an idle column of file names are among those."""
    # As text, a dropped column cannot stop the run with a stray cell.
    asked = dict.fromkeys(roles.drop, "text") | {roles.label: "label"} | dict(options.types or {})
    reading = read_files(data, replace(options, types=asked), roles.set_aside)
    table, roles = reading.frame, roles.found_in(reading.frame.columns)
    given = {find_column(name, table.columns): kind for name, kind in (options.types or {}).items()}

    taken = {roles.label, *roles.set_aside, *roles.drop}
    features = [name for name in table.columns if name not in taken]
    files = [name for name in features if name == reading.format.file_column]
    if image := images.find_image_column(table, data, where, [*taken, *files], " or --drop {}"):
        table[image] = images.image_paths(reading, image, data, options, where)
        return _without_dropped(table, _beside_images(table, replace(roles, image=image)), reading.format)
    where.refuse("no column looks like paths of images, and --image names none")
    if files:
        warn(
            f"Left {files[0]!r} out of the features: it names each row's file. To use it, add it to --nuisance."
        )
    guessed = [name for name in features if name not in given and name not in files]
    ids = find_ids(table, guessed, IN_THE_SHELL, sum(len(parquet_files(path)) or 1 for path in data))
    if roles.group is None:
        hint_at_groups(table, [name for name in guessed if name not in ids])
    roles = replace(roles, drop=roles.drop + files + ids)

    for name in [name for name in features if given.get(name) == "number"]:
        table[name] = as_quantity(table[name])
    for name in [name for name, kind in given.items() if kind == "text" and name != roles.label]:
        if (
            pd.to_numeric(table[name].dropna().drop_duplicates().astype(object), errors="coerce")
            .notna()
            .all()
        ):
            table[name] = table[name].astype("category")  # or the estimators would see numbers again
    return _without_dropped(table, roles, reading.format)


def _beside_images(table: pd.DataFrame, roles: Roles) -> Roles:
    taken = {roles.label, roles.image, *roles.set_aside, *roles.drop}
    others = [name for name in table.columns if name not in taken]
    if others:
        warn(f"The model sees the images alone, so these columns are not features: {listing(others, 10)}.")
    if roles.group is None:
        hint_at_groups(table, others)
    return replace(roles, drop=roles.drop + others)


def _without_dropped(
    table: pd.DataFrame, roles: Roles, found: TableFormat
) -> tuple[pd.DataFrame, Roles, TableFormat]:
    # A format lists its column's categories, and a model file should hold no patients' IDs.
    unneeded = {*roles.drop, roles.group, roles.image} - set(roles.nuisance)
    kept = {name: known for name, known in found.columns.items() if name not in unneeded}
    return table.drop(columns=roles.drop), roles, replace(found, columns=kept, label=roles.label)


def labelled_rows(
    table: pd.DataFrame, label: str, task: str, merge_labels: bool | None = None
) -> LabelledRows:
    known = table[table[label].notna()].reset_index(drop=True)
    unlabelled = len(table) - len(known)
    if known.empty:
        raise UnspurError(f"The label {label!r} is missing in every row, so no row can be used.")
    if unlabelled:
        warn(f"Dropped {counted(unlabelled, 'row')} of {len(table):,} where the label {label!r} is missing.")
    y = known[label]
    if types.is_datetime64_any_dtype(y) or (task != "classification" and _is_dates_as_written(y)):
        raise UnspurError(
            f"The label {label!r} holds dates. Turn it into a number first, such as days elapsed."
        )
    are_classes = _look_like_classes(y) if task == "auto" else task == "classification"
    y = settle_spellings(_as_classes(y), merge_labels) if are_classes else _as_values(y)
    return LabelledRows(known.drop(columns=label), y, are_classes, unlabelled)


def _is_dates_as_written(y: pd.Series) -> bool:
    """A few dates may name classes, as cohorts do."""
    values = y.unique()
    return len(values) > _MOST_CLASSES_AMONG_DATES and all(isinstance(v, str) and is_date(v) for v in values)


def _are_whole(y: pd.Series) -> bool:
    return bool((y % 1 == 0).all())


def _look_like_classes(y: pd.Series) -> bool:
    if types.is_bool_dtype(y) or not types.is_numeric_dtype(y):
        return True
    return not looks_continuous(y.to_numpy(dtype=float))


def _as_classes(y: pd.Series) -> pd.Series:
    y = y.infer_objects()
    if not types.is_float_dtype(y):
        return y
    # One missing label is enough to make a column of 0 and 1 read as 0.0 and 1.0.
    return y.astype("int64") if _are_whole(y) else y.astype(str)


def _as_values(y: pd.Series) -> pd.Series:
    values = pd.to_numeric(y.astype(object), errors="coerce")
    if values.isna().any():
        raise UnspurError(
            f"The label {y.name!r} holds {listing(map(repr, y[values.isna()].unique()), 3)}, but "
            "--task regression needs numbers. Mend those rows, or use --task classification."
        )
    return values.astype("float64")


def parse_strength(word: str) -> str | float:
    try:
        return word if word == "auto" else float(word)
    except ValueError:
        raise UnspurError(f"--strength is {word!r}. Give a number, or 'auto' to have it chosen.") from None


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


def parse_class_prior(words: list[str] | None, y: pd.Series) -> str | dict[object, float] | None:
    if not words:
        return None
    if words == ["balanced"]:
        return "balanced"
    classes = {str(label): label for label in y.unique().tolist()}
    prior: dict[object, float] = {}
    # Labels may hold commas and equals signs, as <=50K does. Only a comma after a share ends a pair.
    for pair in re.sub(r"(=[0-9.]+), *", r"\1\n", "\n".join(words)).splitlines():
        name, _, share = pair.rpartition("=")
        if name not in classes or not re.fullmatch(r"[0-9]+\.?[0-9]*|\.[0-9]+", share):
            raise UnspurError(
                f"Cannot read {pair!r} in --class-prior. Give 'balanced', or LABEL=SHARE for each of the "
                f"classes {listing(map(repr, classes), 20)}, with shares such as 0.3."
            )
        if classes[name] in prior:
            raise UnspurError(f"--class-prior gives {name!r} two shares. Keep one.")
        prior[classes[name]] = float(share)
    return prior
