"""The columns that a model was trained on, and how to find them again in new rows."""

import numpy as np
import pandas as pd
from scipy import sparse

from .._errors import UnspurError, listing, no_such_column
from .._records import record
from .table import Table, count_columns


@record("columns")
class Columns:
    names: tuple[str, ...] | None
    count: int
    numbered: bool = False  # The frame's labels were integers; `names` holds their digits.
    flat: bool = False  # The table was a flat sequence of texts.

    @classmethod
    def of(cls, table: Table) -> "Columns":
        if isinstance(table, pd.DataFrame):
            return cls(tuple(map(str, table.columns)), table.shape[1], numbered=_is_numbered(table))
        return cls(None, count_columns(table), flat=table.ndim == 1)

    def align(self, table: Table, who: str = "model") -> Table:
        """The training columns in training order, and in the form that training saw unless sparse."""
        if self.names is not None and isinstance(table, pd.DataFrame):
            position_of = {str(label): position for position, label in enumerate(table.columns)}
            missing = [name for name in self.names if name not in position_of]
            if not missing:
                positions = [position_of[name] for name in self.names]
                in_order = positions == list(range(table.shape[1]))
                return self._labelled(table if in_order else table.iloc[:, positions])
            if not self._goes_by_position(table):
                raise _missing_error(missing, [name for name in position_of if name not in self.names])
        if count_columns(table) != self.count:
            raise UnspurError(
                f"X has {count_columns(table)} features, but {who} is expecting {self.count} features "
                "as input. Give the columns that it was trained on, in the same order."
            )
        return self._in_training_form(table)

    def _goes_by_position(self, frame: pd.DataFrame) -> bool:
        """Labels 0, 1, 2, ... on just one side are positions, and cannot be matched with names."""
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
