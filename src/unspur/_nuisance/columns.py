"""Finding the nuisance and the groups among a table's columns, by name or by position."""

from typing import Any

import numpy as np
import pandas as pd

from .._errors import UnspurError, no_such_column
from .._features import Table


def column_names(specification: Any, role: str) -> list[Any]:
    if specification is None:
        return []
    names = [specification] if isinstance(specification, str | int | np.integer) else specification
    is_list = isinstance(names, list | tuple | pd.Index | range)
    if (
        not is_list
        or not all(isinstance(name, str | int | np.integer) for name in names)
        or len(set(names)) < max(len(names), 1)
    ):
        raise UnspurError(
            f"The constructor's {role} takes column names, each once, but got something else. "
            f"Values for each row go to fit: fit(X, y, {role}=values)."
        )
    return list(names)


def side_values(table: Table, specification: Any, values: Any, role: str) -> Any:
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
