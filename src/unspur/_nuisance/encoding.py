"""A nuisance of any shape as columns of categories and numbers, and as matrices for the models that read it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._data.kinds import column_kind
from .._data.label import Label
from .._data.ranks import splines
from .._data.table import Matrix, refuse_dask, without_torch
from .._errors import UnspurError, listing, no_such_column
from .columns import MOST_COLUMNS_TO_GUESS, NuisanceColumn, date_columns, nuisance_times, read_column
from .descriptors import describe_images, describe_texts

INFERRED = "inferred shortcut"

_MOST_DENSE_LEVELS = 100  # With more, the indicators are a sparse matrix.


def inferred_group_names(classes: Iterable[object]) -> list[str]:
    """The names of the inferred groups, one for each class."""
    return [f"like {name}" for name in classes]


@dataclass(frozen=True, eq=False)
class Nuisance:
    columns: tuple[NuisanceColumn, ...]
    title: str | None = None  # stands for all the columns in messages

    def __len__(self) -> int:
        return len(self.columns[0].values)

    def take(self, index: np.ndarray) -> "Nuisance":
        return replace(self, columns=tuple(column.take(index) for column in self.columns))

    def with_strays_merged(self) -> "Nuisance":
        return replace(self, columns=tuple(column.with_strays_merged() for column in self.columns))

    @property
    def name(self) -> str:
        return self.title or listing(dict.fromkeys(c.describes or c.date or c.name for c in self.columns), 3)

    @property
    def inferred_name(self) -> str | None:
        """The name of the column that was inferred, if one was."""
        return next((column.name for column in self.columns if column.is_inferred), None)

    @property
    def is_described(self) -> bool:
        """Whether it was images or text. Those tend to hold some of the real signal as well."""
        return all(column.describes for column in self.columns)

    @property
    def categories(self) -> list[NuisanceColumn]:
        return [column for column in self.columns if column.levels is not None]

    @property
    def numbers(self) -> list[NuisanceColumn]:
        return [column for column in self.columns if column.levels is None]

    @property
    def times(self) -> np.ndarray | None:
        """Each row's time in years, if a column holds dates."""
        return next((column.values for column in self.numbers if column.date), None)

    @property
    def kinds(self) -> dict[str, str]:
        if self.title:
            return {self.title: "number" if self.numbers else "category"}
        return {
            c.describes or c.date or c.name: "number" if c.levels is None or c.date else "category"
            for c in self.columns
        }

    def notices(self) -> list[str]:
        notices = []
        if guessed := [c.name for c in self.categories if c.guessed and len(c.levels or ()) > 2]:
            numbers = f"; as numbers: {listing(c.name for c in self.numbers)}" if self.numbers else ""
            notices.append(
                f"Nuisance columns taken as categories: {listing(c.name for c in self.categories)}{numbers}. "
                f"If the whole numbers in {listing(guessed)} are amounts, not codes, say so with "
                "categorical_nuisance (--numeric-nuisance)."
            )
        notices += [
            f"Rare levels of {column.name} were pooled: {listing(column.pooled)}. "
            "Nothing is promised for each of them alone."
            for column in self.categories
            if column.pooled
        ]
        notices += [
            f"The nuisance {column.name!r} is named like an ID, so its ranks were used in place of its values. "
            "If it is a quantity, say so with categorical_nuisance (--numeric-nuisance)."
            for column in self.numbers
            if column.is_ranked_id
        ]
        return notices


def read_nuisance(values: Any, label: Label, categorical: Any = "auto", title: str | None = None) -> Nuisance:
    """`categorical` is "auto", True, False, the categorical columns, or a dict that overrules some guesses.

    Images and free text become numeric descriptors. `title` names the whole nuisance, as a source's name does.
    """
    refuse_dask(values, "The nuisance")
    values = without_torch(values)
    images = _as_image_array(values)
    frame, n_rows = as_frame(values if images is None else np.arange(len(images))), len(label)
    if len(frame) != n_rows or frame.shape[1] == 0:
        raise UnspurError(
            f"The nuisance has {len(frame):,} rows and {frame.shape[1]} columns, but there are {n_rows:,} "
            "labels. Give a nuisance value for each row."
        )
    if images is not None:
        title = title or "nuisance image"
        return Nuisance(_descriptor_columns(title, describe_images(images)), title)
    choices = _choices(categorical, list(frame.columns))
    is_wide = frame.shape[1] > MOST_COLUMNS_TO_GUESS
    columns: list[NuisanceColumn] = []
    for (name, series), choice in zip(frame.items(), choices, strict=True):
        columns += _read_series(series.rename(str(name)), choice, None if is_wide else label)
    return Nuisance(tuple(_marked_if_inferred(column, label) for column in columns), title)


def _marked_if_inferred(column: NuisanceColumn, label: Label) -> NuisanceColumn:
    """An audit on inferred groups is circular, and must say so even if they were passed as plain values.

    Such values are known by the name or the levels that `Inferred.transform` gave them. Later code reads the flag.
    """
    names = set(inferred_group_names(label.class_names))
    is_inferred = column.name == INFERRED or (column.levels is not None and set(column.levels) <= names)
    return replace(column, name=INFERRED, is_inferred=True) if is_inferred else column


def _read_series(
    series: pd.Series, categorical: bool | None, label: Label | None
) -> Sequence[NuisanceColumn]:
    """One column of the table. A date gives its trend and cycles, and a text its descriptors."""
    if series.dtype == object:
        series = series.infer_objects()
    if (times := nuisance_times(series, categorical)) is not None:
        return date_columns(str(series.name), times)
    kind = column_kind(series)
    if kind == "text" and not categorical:
        return _descriptor_columns(str(series.name), describe_texts(series))
    if kind == "category" and categorical is False:
        kind = column_kind(series.astype(object))  # The user's choice overrules a categorical dtype.
    return [read_column(series, kind, categorical, label)]


def as_rows(values: Any) -> Any:
    """A nuisance as an array or a data frame, whose rows can be taken by position."""
    if (images := _as_image_array(values)) is not None:
        return images
    if isinstance(values, np.ndarray):
        return values
    frame = as_frame(values)
    return frame if hasattr(values, "columns") or frame.shape[1] > 1 else frame.iloc[:, 0].to_numpy()


def _as_image_array(values: Any) -> np.ndarray | None:
    if isinstance(values, list | tuple):
        if not values or np.ndim(values[0]) not in (2, 3):
            return None
        if len({np.shape(image) for image in values}) > 1:
            raise UnspurError("The nuisance images differ in size. Resize them to one shape.")
    elif getattr(values, "ndim", 0) not in (3, 4):
        return None
    array = np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
    return array if array.dtype.kind in "biuf" and array.size else None


def _descriptor_columns(name: str, descriptors: np.ndarray) -> tuple[NuisanceColumn, ...]:
    if descriptors.shape[1] == 0:
        return (NuisanceColumn(name, np.zeros(len(descriptors), int), ("constant",)),)
    return tuple(
        NuisanceColumn(f"{name} {i}", values, describes=name) for i, values in enumerate(descriptors.T)
    )


def as_frame(values: Any) -> pd.DataFrame:
    if isinstance(values, str):
        raise UnspurError(
            f"The nuisance is the name {values!r}, but values are needed here, one for each row. "
            "Pass the column itself, or give its name to the estimator's constructor."
        )
    if hasattr(values, "fit_transform"):
        raise UnspurError(
            f"The nuisance is the source {type(values).__name__}, but values are needed here, one for each row. Pass "
            "source.fit_transform(X, y), or give the source to a NuRD estimator's constructor."
        )
    if hasattr(values, "to_pandas"):
        values = values.to_pandas()
    if isinstance(values, Mapping):
        values = pd.DataFrame({name: pd.Series(column).array for name, column in values.items()})
    if isinstance(values, pd.DataFrame):
        return values
    if isinstance(values, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(values).to_frame(getattr(values, "name", None) or "nuisance")
    if isinstance(values, list | tuple) and values and isinstance(values[0], str):
        # As strings of one width, every text would take the room of the longest.
        values = np.array(values, dtype=object)
    array = values.toarray() if sparse.issparse(values) else np.asarray(without_torch(values))
    if array.dtype.kind == "U" and not isinstance(values, np.ndarray):
        array = np.asarray(values, dtype=object)
    if array.ndim == 0 or array.size == 0:
        raise UnspurError(f"The nuisance is {values!r}. Give a nuisance value for each row.")
    array = array.reshape(len(array), -1)
    names = ["nuisance"] if array.shape[1] == 1 else [f"nuisance {i}" for i in range(array.shape[1])]
    return pd.DataFrame(array, columns=names, copy=False)


def _choices(categorical: Any, names: list[Any]) -> list[bool | None]:
    """For each column, whether the user said that it is categorical. None leaves it to be guessed."""
    if isinstance(categorical, str) and categorical == "auto":
        return [None] * len(names)
    if categorical is None or isinstance(categorical, bool | np.bool_):
        return [bool(categorical)] * len(names)
    if isinstance(categorical, Mapping):
        given, default = dict(categorical), None
    else:
        listed = [categorical] if np.isscalar(categorical) else list(categorical)
        if len(listed) == len(names) and all(isinstance(item, bool | np.bool_) for item in listed):
            return [bool(item) for item in listed]
        given, default = dict.fromkeys(listed, True), False
    choices: list[bool | None] = [default] * len(names)
    for key, choice in given.items():
        if key not in names and key not in range(len(names)):
            raise no_such_column(key, names, "nuisance column")
        choices[names.index(key) if key in names else key] = bool(choice)
    return choices


def one_hot(codes: np.ndarray, most: int | None = None) -> np.ndarray:
    """Indicators of the levels, or of the `most` commonest."""
    counts = np.bincount(codes)
    kept = np.sort(np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), most or len(counts))])
    return (codes[:, None] == kept).astype(float)


def standardised_numbers(nuisance: Nuisance) -> np.ndarray:
    """The numeric columns with missing values at their means, then the distinct indicators of missingness."""
    if not nuisance.numbers:
        return np.zeros((len(nuisance), 0))
    frame = pd.DataFrame(np.column_stack([column.values for column in nuisance.numbers]))
    scaled = ((frame - frame.mean()) / frame.std().replace(0, 1)).fillna(0).clip(-6, 6)
    gaps = frame.isna().to_numpy()
    gaps = gaps[:, gaps.any(axis=0)]
    return np.hstack([scaled.to_numpy(), np.unique(gaps, axis=1) if gaps.size else gaps])


def linear_design(nuisance: Nuisance, with_splines: bool) -> Matrix:
    """The standardised numbers, their splines if wanted, and indicators of the categories."""
    numbers = standardised_numbers(nuisance)
    blocks = [numbers]
    if with_splines:
        blocks += [splines(column) for column in numbers.T[: len(nuisance.numbers)]]
    if sum(len(column.levels or ()) for column in nuisance.categories) <= _MOST_DENSE_LEVELS:
        return np.hstack(blocks + [one_hot(column.values) for column in nuisance.categories])
    rows = np.arange(len(nuisance))
    indicators = [sparse.csr_matrix((np.ones(len(rows)), (rows, c.values))) for c in nuisance.categories]
    return sparse.hstack([sparse.csr_matrix(np.hstack(blocks)), *indicators], format="csr")


def tree_design(nuisance: Nuisance) -> tuple[np.ndarray, tuple[int, ...]]:
    """The columns as they are, and which of them are categories."""
    matrix = np.column_stack([column.values for column in nuisance.columns]).astype(float)
    return matrix, tuple(i for i, column in enumerate(nuisance.columns) if column.levels is not None)
