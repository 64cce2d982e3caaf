"""Turn the table and the options of `unspur fit` into what the estimators take."""

import re
from dataclasses import dataclass

import pandas as pd
from pandas.api import types

from .._errors import UnspurError, listing, no_such_column, warn
from .terminal import counted

_MOST_CLASSES_AMONG_NUMBERS = 10


@dataclass(frozen=True)
class LabelledRows:
    X: pd.DataFrame
    y: pd.Series
    are_classes: bool
    unlabelled: int


def check_roles(
    table: pd.DataFrame, *, label: str, nuisance: list[str], group: str | None, drop: list[str]
) -> None:
    """Every named column must exist, and the label or a dropped column can have no other role."""
    roles = {
        "label": [label],
        "nuisance": nuisance,
        "group": [group] if group else [],
        "column to drop": drop,
    }
    for role, names in roles.items():
        for name in names:
            if name not in table.columns:
                raise no_such_column(name, table.columns, role)
    if label in [*nuisance, group, *drop]:
        raise UnspurError(
            f"{label!r} is the label, so it cannot also be given to --nuisance, --group or --drop."
        )
    if needed := [repr(name) for name in drop if name in [*nuisance, group]]:
        raise UnspurError(
            f"--drop names {listing(needed)}, which training needs. Leave it out of --drop: "
            "a nuisance or a group is kept out of the features anyway."
        )


def labelled_rows(table: pd.DataFrame, label: str, task: str) -> LabelledRows:
    known = table[table[label].notna()].reset_index(drop=True)
    unlabelled = len(table) - len(known)
    if known.empty:
        raise UnspurError(f"The label {label!r} is missing in every row, so there is nothing to learn from.")
    if unlabelled:
        warn(f"Dropped {counted(unlabelled, 'row')} of {len(table):,} where the label {label!r} is missing.")
    y = known[label]
    if types.is_datetime64_any_dtype(y):
        raise UnspurError(
            f"The label {label!r} holds dates. Turn it into a number first, such as days elapsed."
        )
    are_classes = _look_like_classes(y) if task == "auto" else task == "classes"
    y = _as_classes(y) if are_classes else _as_values(y)
    return LabelledRows(known.drop(columns=label), y, are_classes, unlabelled)


def _are_whole(y: pd.Series) -> bool:
    return bool((y % 1 == 0).all())


def _look_like_classes(y: pd.Series) -> bool:
    if types.is_bool_dtype(y) or not types.is_numeric_dtype(y):
        return True
    return y.nunique() <= _MOST_CLASSES_AMONG_NUMBERS and _are_whole(y)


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
            "--task values needs numbers. Mend those rows, or use --task classes."
        )
    return values.astype("float64")


def parse_strength(word: str) -> str | float:
    try:
        return word if word == "auto" else float(word)
    except ValueError:
        raise UnspurError(f"--strength is {word!r}. Give a number, or 'auto' to have it chosen.") from None


def nuisance_kinds(
    nuisance: list[str], categorical: list[str] | None, numeric: list[str] | None
) -> str | dict[str, bool]:
    """The estimators' `categorical_nuisance`, which overrules only the columns that are named."""
    kinds = dict.fromkeys(categorical or [], True)
    for name in numeric or []:
        if kinds.setdefault(name, False):
            raise UnspurError(
                f"{name!r} is given to --categorical-nuisance and --numeric-nuisance. Keep one."
            )
    if strays := [repr(name) for name in kinds if name not in nuisance]:
        raise UnspurError(
            f"A kind is set for {listing(strays)}, but the nuisance is {listing(map(repr, nuisance))}. "
            "Add it to --nuisance as well."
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
