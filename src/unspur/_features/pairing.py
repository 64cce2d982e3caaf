"""Arguments are paired row by row, by position. A pandas index can show that this is not what was meant."""

from typing import Any

import pandas as pd

from .._errors import warn


def warn_of_other_order(**arguments: Any) -> None:
    """Warn of each series or frame that has the first one's index in another order."""
    indexes = {}
    for name, value in arguments.items():
        parts = value.values() if isinstance(value, dict) else [value]
        for place, part in enumerate(parts):
            if isinstance(part, pd.Series | pd.DataFrame):
                indexes[name, place] = part.index
    if not indexes:
        return
    ((first, _), index), *others = indexes.items()
    for (name, _), other in others:
        if len(other) == len(index) and not other.equals(index) and other.isin(index).all():
            warn(
                f"{name} has the index of {first} in another order, but rows are paired by position. If the index "
                f"names the rows, pass {name}.loc[{first}.index]. If the positions are right, pass it without an index."
            )
