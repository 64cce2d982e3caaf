"""A table's columns: those that a model was trained on, and those named as the nuisance or the groups."""

import re
from collections.abc import Collection
from dataclasses import field, replace
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from .._errors import UnspurError, listing, no_such_column
from .._records import record
from .categories import CategoryColumn
from .dates import DateColumn
from .encoder import Encoding, FeatureEncoder, zero_or_one
from .table import Table, count_columns

Kind: TypeAlias = Encoding | Literal["boolean", "duration"]
NUMBERS = ("number", "boolean", "duration")  # the kinds that are all encoded as numbers


@record("columns")
class Schema:
    """The columns that a model takes, and the kind of each. Python, the command line and the export all use it.

    It describes the user's table. A `FeatureEncoder` describes its own input, which differs if a frozen network first
    replaces the texts with their embeddings.
    """

    names: tuple[str, ...] | None
    count: int
    numbered: bool = False  # The frame's labels were integers; `names` holds their digits.
    flat: bool = False  # The table was a flat sequence of texts.
    kinds: tuple[Kind, ...] | None = None  # None where only the user's own estimator reads the cells.
    # The whole-number IDs that were left out, with their positions in X. `names` and `count` are without them.
    ids: tuple[tuple[str, int], ...] = ()
    categories: dict[str, CategoryColumn] = field(default_factory=dict)  # by the column's label
    zones: dict[str, str | None] = field(default_factory=dict)  # the time zone of each column of dates

    @classmethod
    def of(cls, table: Table, ids: tuple[tuple[str, int], ...] = ()) -> "Schema":
        if isinstance(table, pd.DataFrame):
            return cls(tuple(map(str, table.columns)), table.shape[1], _is_numbered(table), ids=ids)
        return cls(None, count_columns(table), flat=table.ndim == 1)

    def with_kinds(
        self, encoder: FeatureEncoder | None, embedded: tuple[str, ...] | None, table: Table
    ) -> "Schema":
        """The full schema of a training table, once the encoder is fitted to it."""
        if encoder is None:
            return self
        schema = self.with_encoding(encoder, embedded)
        if self.names is None:
            return schema
        numbers = np.flatnonzero([kind == "number" for kind in schema.kinds or ()])
        return schema.with_booleans({self.names[position] for position in zero_or_one(table, numbers)})

    def with_encoding(self, encoder: FeatureEncoder, embedded: tuple[str, ...] | None) -> "Schema":
        """Add each column's kind, categories and time zone, from the fitted encoder.

        If a frozen network comes before the encoder, `embedded` names the columns of that network's output.
        """
        kinds: list[Kind] = list(encoder.kinds)
        for position in encoder.durations:
            kinds[position] = "duration"
        if embedded is not None:
            # A column that is missing from the network's output is a text that it embedded.
            passed_on = dict(zip(embedded, kinds, strict=False))
            kinds = [passed_on.get(name, "text") for name in self.labels]
        parts = encoder.parts_by_name(embedded or self.labels).items()
        return replace(
            self,
            kinds=tuple(kinds),
            categories={name: part for name, part in parts if isinstance(part, CategoryColumn)},
            zones={name: part.zone for name, part in parts if isinstance(part, DateColumn)},
        )

    def with_booleans(self, names: Collection[str]) -> "Schema":
        """Mark these number columns as booleans, so that a later file may write them as yes and no."""
        named = zip(self.labels, self.kinds or (), strict=True)
        kinds = tuple("boolean" if kind == "number" and name in names else kind for name, kind in named)
        return replace(self, kinds=kinds)

    @property
    def labels(self) -> tuple[str, ...]:
        """The names, or else the positions."""
        return self.names or tuple(map(str, range(self.count)))

    @property
    def by_name(self) -> tuple[str, ...] | None:
        """The names by which later columns are found. None if they go by position."""
        return None if self.numbered else self.names

    @property
    def n_given(self) -> int:
        return self.count + len(self.ids)

    @property
    def given_names(self) -> list[str]:
        """The labels with the IDs among them, as in the training table."""
        names = list(self.labels)
        for name, position in self.ids:
            names.insert(position, name)
        return names

    @property
    def feature_kinds(self) -> dict[str, str]:
        """The kinds that users see, where booleans and durations are numbers. The `ids` are not among them."""
        kinds = zip(self.labels, self.kinds or (), strict=False)
        return {name: "number" if kind in NUMBERS else kind for name, kind in kinds}

    def align(self, table: Table, who: str = "model") -> Table:
        """The training columns in training order. A dense table also gets training's container: a frame or an array."""
        if self.names is not None and isinstance(table, pd.DataFrame):
            position_of = {str(label): position for position, label in enumerate(table.columns)}
            missing = [name for name in self.names if name not in position_of]
            if not missing:
                positions = [position_of[name] for name in self.names]
                in_order = positions == list(range(table.shape[1]))
                return self._labelled(table if in_order else table.iloc[:, positions])
            if not self._goes_by_position(table):
                raise _missing_error(missing, [name for name in position_of if name not in self.names])
        if count_columns(table) != self.n_given:
            raise UnspurError(
                f"X has {count_columns(table)} features, but {who} is expecting {self.n_given} features "
                "as input. Give the columns that it was trained on, in the same order."
            )
        if self.ids:
            cells = table.toarray() if isinstance(table, sparse.csr_matrix) else table
            table = pd.DataFrame(cells).iloc[
                :, np.delete(np.arange(self.n_given), [at for _, at in self.ids])
            ]
        return self._in_training_form(table)

    def _goes_by_position(self, frame: pd.DataFrame) -> bool:
        """Whether just one of the two tables has the default labels 0, 1, 2, ..., so that names cannot be matched."""
        if self.numbered == _is_numbered(frame):
            return False
        labels = self.names if self.numbered else tuple(map(str, frame.columns))
        return labels is not None and labels == tuple(map(str, range(len(labels))))

    def _in_training_form(self, table: Table) -> Table:
        if sparse.issparse(table):
            return table
        if self.names is not None:
            return self._labelled(pd.DataFrame(table).infer_objects())
        array = np.asarray(table)
        return array.astype(object, copy=False).ravel() if self.flat else array.reshape(-1, self.count)

    def _labelled(self, frame: pd.DataFrame) -> pd.DataFrame:
        names = self.names or ()
        labels = [int(name) for name in names] if self.numbered else list(names)
        unchanged = self.numbered == _is_numbered(frame) and tuple(map(str, frame.columns)) == names
        return frame if unchanged else frame.set_axis(labels, axis="columns")


def _is_numbered(frame: pd.DataFrame) -> bool:
    return frame.columns.inferred_type == "integer"


def _missing_error(missing: list[str], spare: list[str]) -> UnspurError:
    first = f"The feature {missing[0]!r} is not in the data."
    if spare:
        hint = str(no_such_column(missing[0], spare, "feature"))
        first = hint if "Did you mean" in hint else first
    others = f" Also missing: {listing(map(repr, missing[1:]))}." if missing[1:] else ""
    return UnspurError(f"{first}{others} The model needs every column that it was trained on.")


def column_names(specification: Any, role: str) -> list[Any]:
    """The names or positions in a constructor's parameter, as a list. `role` is that parameter's name."""
    if specification is None:
        return []
    names = [specification] if isinstance(specification, str | int | np.integer) else specification
    is_list = isinstance(names, list | tuple | pd.Index | range)
    if (
        not is_list
        or not all(isinstance(name, str | int | np.integer) for name in names)
        or len(set(names)) < max(len(names), 1)
    ):
        place = "in a column of X" if role == "base_score" else f"to fit: fit(X, y, {role}=values)"
        raise UnspurError(
            f"The constructor's {role} takes column names, each once, but got something else. "
            f"Values for each row go {place}."
        )
    return list(names)


def columns_or_values(table: Table, specification: Any, values: Any, role: str) -> Any:
    """The nuisance or the groups: the named columns of the table, or the values given."""
    names = column_names(specification, role)
    if not names:
        if isinstance(values, str):
            raise UnspurError(
                f"fit and score take values for each row. Give the name {values!r} to the constructor's {role}."
            )
        return values
    if values is not None:
        raise UnspurError(
            f"The {role} is given twice: as the column {specification!r} in the constructor, and as values. "
            "Give one of them."
        )
    if isinstance(table, pd.DataFrame):
        columns = table[[_frame_column(table, name, role) for name in names]]
    elif table.ndim == 2 and all(not isinstance(name, str) and 0 <= name < table.shape[1] for name in names):
        picked = table[:, names]
        columns = pd.DataFrame(picked if isinstance(picked, np.ndarray) else picked.toarray(), columns=names)
    else:
        raise UnspurError(
            f"The {role} names the column {specification!r}, but X is an array, with columns numbered from 0. "
            "Pass a data frame (in a pipeline, use set_output(transform='pandas')), or pass the values to fit."
        )
    if role == "groups" and len(names) > 1:
        return columns.groupby(list(columns.columns), dropna=False, observed=True).ngroup()
    return columns


def _frame_column(frame: pd.DataFrame, name: Any, role: str) -> Any:
    if name in frame.columns:
        return name
    if not isinstance(name, str) and 0 <= name < frame.shape[1]:
        return frame.columns[name]
    raise no_such_column(name, frame.columns, f"{role} column")


def without_columns(table: Table, names: list[Any]) -> Table:
    if not names:
        return table
    if isinstance(table, pd.DataFrame):
        rest = table.drop(columns=[_frame_column(table, name, "named") for name in names])
    else:
        rest = table[:, np.setdiff1d(np.arange(table.shape[1]), names)]
    if rest.shape[1] == 0:
        raise UnspurError(
            "No feature is left once the nuisance and the groups are set aside. Add feature columns."
        )
    return rest


def columns_for(model: Any, table: Any) -> Any:
    """The columns of the frame that a user's model was fitted on, in that order.

    LightGBM stores a space in a name as an underscore, CatBoost has an attribute of its own, and neither checks the
    names at prediction. Both make up names for the columns of an array; those match none here, and go by position.
    """
    first = next(
        (step for _, step in getattr(model, "steps", ()) if step not in (None, "passthrough")), model
    )
    stored = getattr(first, "feature_names_in_", getattr(first, "feature_names_", None))
    if stored is None or not isinstance(table, pd.DataFrame):
        return table
    names = list(map(str, stored))
    label_of = {str(label).replace(" ", "_"): label for label in table}
    label_of |= {str(label): label for label in table}
    found = [label_of[name] for name in names if name in label_of]
    if len(found) == len(names):
        return table[found]
    are_made_up = all(re.fullmatch(r"(Column_)?\d+", name) for name in names)
    if are_made_up or _is_numbered(table) or _picks_columns(model):
        return table
    missing = [name for name in names if name not in label_of]
    raise _missing_error(missing, [str(label) for label in table if label not in found])


def _picks_columns(model: Any) -> bool:
    """Whether the model has a ColumnTransformer, which selects its own columns and reports missing ones itself."""
    parts = [model, getattr(model, "estimator", None)]
    return any(key.endswith("transformers") for part in parts for key in getattr(part, "get_params", dict)())


def feature_count(columns: Schema | None) -> int:
    """scikit-learn's `n_features_in_`."""
    if columns is None:
        raise AttributeError("Images have no columns.")
    return columns.n_given


def feature_names(columns: Schema | None) -> np.ndarray:
    """scikit-learn's `feature_names_in_`."""
    if columns is None or columns.by_name is None:
        raise AttributeError("The features had no names.")
    return np.array(columns.given_names, dtype=object)


def check_same_kind(trained_on: Schema | None, is_table: bool) -> None:
    """Stop if a model of tables is given images, or the reverse."""
    if (trained_on is not None) != is_table:
        kind = "a table" if trained_on else "images, tensors or a Dataset"
        raise UnspurError(f"The model was trained on {kind}. Give it the same kind of input.")
