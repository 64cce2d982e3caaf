"""What `fit` was given, as one Dask data frame whose partitions can be read on their own."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._data.hashing import hash_rows
from .._data.label import read_sample_weight
from .._data.schema import column_names, columns_or_values, without_columns
from .._data.table import is_dask
from .._errors import UnspurError
from .._nurd.rows import Arguments, Settings


@dataclass(frozen=True)
class Layout:
    """Which columns of the joined frame hold what."""

    own: list[Any]  # the columns of X
    given: dict[str, dict[str, Any]]  # for each other argument of `fit`, its columns and their original names
    features: list[Any]
    nuisance: list[Any]
    groups: list[Any]
    has_classes: bool

    def label(self, rows: pd.DataFrame) -> pd.Series:
        return rows[next(iter(self.given["y"]))]

    def weights(self, rows: pd.DataFrame) -> np.ndarray:
        if "sample_weight" not in self.given:
            return np.ones(len(rows))
        return rows[next(iter(self.given["sample_weight"]))].to_numpy(dtype=float, na_value=np.nan)

    def values(self, rows: pd.DataFrame, argument: str) -> pd.DataFrame | None:
        """An argument of `fit` as it was given, if it was."""
        names = self.given.get(argument)
        return rows[list(names)].set_axis(list(names.values()), axis="columns") if names else None

    def counted(self, partition: pd.DataFrame) -> pd.DataFrame:
        """Check the labels and the weights, and return the rows whose weight is above zero."""
        label, weights = self.label(partition), self.weights(partition)
        is_missing = label.isna().to_numpy()
        if not self.has_classes:
            is_missing = ~np.isfinite(pd.to_numeric(label, errors="coerce").to_numpy(float, na_value=np.nan))
        if is_missing.any():
            wanted = "missing" if self.has_classes else "missing or not a finite number"
            raise UnspurError(
                f"The label is {wanted} in {is_missing.sum():,} rows of one partition. Such rows can neither "
                "train nor score a model: drop them."
            )
        if weights.any():  # Unlike a whole table, a partition may have no row that counts.
            read_sample_weight(weights, len(weights))
        return partition if weights.all() else partition[weights > 0]


@dataclass(frozen=True)
class Hashes:
    """Two hashes for each row of a partition. They serve as random draws that any worker can repeat."""

    features: np.ndarray
    row: np.ndarray  # differs even between copies

    @classmethod
    def of(cls, rows: pd.DataFrame, layout: Layout, partition: int) -> "Hashes":
        features = hash_rows(rows[layout.features])
        others = [*layout.given["y"], *layout.nuisance, *layout.groups]
        whole = scrambled(features, 0) + hash_rows(rows[list(dict.fromkeys(others))])
        copy = pd.Series(whole).groupby(whole, sort=False).cumcount().to_numpy(np.uint64)
        return cls(features, np.where(copy > 0, scrambled(whole + copy, partition), whole))


def scrambled(hashes: np.ndarray, *seeds: int) -> np.ndarray:
    return pd.util.hash_array(hashes ^ np.random.SeedSequence(seeds).generate_state(1, np.uint64))


def uniform(hashes: np.ndarray, *seeds: int) -> np.ndarray:
    """A uniform draw in [0, 1) for each hash."""
    return (scrambled(hashes, *seeds) >> np.uint64(11)) / 2.0**53


def joined(of_fit: Arguments, settings: Settings) -> tuple[Any, Layout]:
    """Join the arguments into one frame, since Dask might otherwise partition each of them differently."""
    X, arguments = of_fit.X, {name: values for name, values in vars(of_fit).items() if name != "X"}
    _check_frames(X, arguments)
    empty = pd.DataFrame(columns=X.columns)
    given: dict[str, dict[str, Any]] = {}
    added: dict[str, Any] = {}
    for argument, values in arguments.items():
        if values is not None:
            columns = [values] if values.ndim == 1 else [values[name] for name in values.columns]
            named = {f"<{argument} {place}>": column for place, column in enumerate(columns)}
            given[argument] = {key: argument if c.name is None else c.name for key, c in named.items()}
            added |= named

    def found(role: str) -> list[Any]:
        names = column_names(getattr(settings, role), role)
        return [columns_or_values(empty, name, arguments[role], role).columns[0] for name in names]

    nuisance, groups = found("nuisance"), found("groups")
    if not nuisance and "nuisance" not in given:
        raise UnspurError(
            "No nuisance was given, so there is no shortcut to remove. Name its column, as in "
            f"{settings.owner}(nuisance='site'), or pass a Dask series, as in fit(X, y, nuisance=site)."
        )
    features: Any = without_columns(empty, groups if settings.keep_nuisance else [*nuisance, *groups])
    return X.assign(**added), Layout(
        list(X.columns),
        given,
        list(features.columns),
        nuisance or list(given["nuisance"]),
        groups or list(given.get("groups", ())),
        settings.task == "classification",
    )


def partitions_of(frame: Any) -> list[Any]:
    try:
        return list(frame.to_delayed())
    except (AssertionError, ValueError) as error:
        raise UnspurError(
            "Dask cannot pair the partitions of X with those of the other arguments, as happens when each is "
            "read on its own. Take them all from one frame."
        ) from error


def _check_frames(X: Any, arguments: dict[str, Any]) -> None:
    if not is_dask(X) or not hasattr(X, "columns"):
        raise UnspurError(
            f"Training on a cluster needs X as a Dask data frame, but it is of type {type(X).__name__}. Convert "
            "it with dask.dataframe, or call compute() on every argument to train on this machine."
        )
    for argument, values in arguments.items():
        if values is None and argument != "y":
            continue
        is_frame = is_dask(values) and hasattr(values, "divisions")
        if not is_frame or values.ndim not in ((1, 2) if argument == "nuisance" else (1,)):
            raise UnspurError(
                f"X is a Dask data frame, so {argument} must be a Dask series with the same partitions, but it "
                f"is of type {type(values).__name__}. Take both from one frame."
            )
        if values.divisions != X.divisions:
            raise UnspurError(
                f"X and {argument} are cut into different partitions ({X.npartitions} and {values.npartitions}), "
                "so their rows cannot be paired. Take both from one frame."
            )
