"""The batches of `by`: each distinct value is a batch, and dates are gathered into calendar periods."""

from collections.abc import Collection, Hashable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from .._data.kinds import as_times
from .._errors import UnspurError
from .._nuisance.encoding import as_frame
from .._types import ArrayLike
from .batch import Batch

_MAX_BATCHES, _MAX_DAYS = 500, 20_000  # These bound the memory.
_MAX_PERIODS, _ROWS_A_PERIOD = 36, 100
_UNITS = ("D", "W", "M", "Q", "Y")


def batch_codes(values: ArrayLike, n_rows: int) -> tuple[np.ndarray, list[Hashable]]:
    """Each row's code, and each code's key. A date's key is its day, and a missing value's is None."""
    frame = as_frame(values)
    if frame.shape != (n_rows, 1):
        raise UnspurError(
            f"by has shape {frame.shape}. Name one column, or give a value for each of the {n_rows:,} rows."
        )
    column = frame.iloc[:, 0].infer_objects()
    times = as_times(column, with_periods=True)
    codes, keys = pd.factorize(column if times is None else times.to_period("D"), use_na_sentinel=False)
    return codes, [None if pd.isna(key) else key for key in keys]


def check_batch_count(by: str, keys: Collection[Hashable]) -> None:
    if sum(not isinstance(key, pd.Period) for key in keys) > _MAX_BATCHES or len(keys) > _MAX_DAYS:
        raise UnspurError(
            f"{by} has over {_MAX_BATCHES} values. Name a column of dates, or of fewer batches."
        )


def named_batches(batches: Mapping[Any, Batch]) -> dict[str, Batch]:
    """Dates and numbers are sorted. Words keep their order, since "March" comes before "April"."""
    keys = [key for key in batches if key is not None]
    if not any(isinstance(key, str) for key in keys):
        with suppress(TypeError):  # Keys of mixed types have no order.
            keys = sorted(keys)
    if keys and all(isinstance(key, pd.Period) for key in keys):
        days = pd.PeriodIndex(keys)
        unit = _calendar_unit(days, sum(batch.n_rows for batch in batches.values()))
        # A week is named by its first day.
        names = [str(period).partition("/")[0] for period in days.asfreq(unit)]
    else:
        names = [f"{key:g}" if isinstance(key, float) and abs(key) < 1e5 else str(key) for key in keys]
    if None in batches:
        keys, names = [*keys, None], [*names, "(missing)"]
    named: dict[str, Batch] = {}
    for key, name in zip(keys, names, strict=True):
        named[name] = named[name] + batches[key] if name in named else batches[key]
    return named


def _calendar_unit(days: pd.PeriodIndex, n_rows: int) -> str:
    """The shortest unit that gives few enough periods."""
    limit = min(_MAX_PERIODS, max(n_rows // _ROWS_A_PERIOD, 2))
    counts = {unit: days.asfreq(unit).nunique() for unit in _UNITS}
    count = max((count for count in counts.values() if count <= limit), default=counts["Y"])
    # Years and months are read as their first days, and should be named as years and months again.
    for unit in ("Y", "M"):
        if counts[unit] == count and (days.asfreq(unit).asfreq("D", "start") == days).all():
            return unit
    return next(unit for unit in _UNITS if counts[unit] == count)
