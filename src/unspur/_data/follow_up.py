"""A censored label: for each row, whether the event was seen, and the time of the event or of the end of follow-up."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from .._errors import UnspurError, counted, listing
from .label import Label
from .table import as_columns, as_table, refuse_dask


@dataclass(frozen=True)
class FollowUp:
    had_event: np.ndarray  # at any time
    times: np.ndarray
    horizon: float
    event_name: str
    time_name: str
    event_code: Any  # the value that stands for the event, if the user had to name it

    @classmethod
    def of(cls, events: pd.Series, times: pd.Series, horizon: float, event_code: Any) -> "FollowUp":
        names, code = (str(events.name), str(times.name)), None if event_code in (None, 1) else event_code
        return cls(_read_events(events, event_code), _read_times(times), horizon, *names, code)

    def __len__(self) -> int:
        return len(self.times)

    @property
    def by_horizon(self) -> np.ndarray:
        """Whether the event was seen at the horizon or before."""
        return self.had_event & (self.times <= self.horizon)

    @property
    def is_censored(self) -> np.ndarray:
        """Whether the outcome is unknown. A row that was followed to the horizon exactly is known to have no event."""
        return ~self.had_event & (self.times < self.horizon)

    @property
    def as_seen(self) -> Label:
        """The label of the events that were seen, in which the censored rows still count as having none."""
        event = self.event_name if self.event_code is None else f"{self.event_name}={self.event_code}"
        return Label(self.by_horizon.astype(np.intp), np.arange(2), f"{event} by {self.horizon:g}")

    def take(self, index: np.ndarray) -> "FollowUp":
        return replace(self, had_event=self.had_event[index], times=self.times[index])

    def check_not_among(self, features: Any) -> None:
        columns = as_columns(features)
        if given_away := [repr(name) for name in (self.event_name, self.time_name) if name in columns]:
            raise UnspurError(
                f"X has {listing(given_away)}, which is part of y and so gives the label away. Drop it from X."
            )


def follow_up_for(
    model: Any, y: Any, horizon: Any = None, event_code: Any = None, task: str = "auto"
) -> FollowUp | None:
    """For a question about a model, whose own horizon is the default. None if there is no horizon."""
    final = model[-1] if hasattr(model, "steps") else model
    own = getattr(final, "horizon", None) if hasattr(final, "predict") else None
    if horizon is None and own is None:
        return None
    if own is not None and horizon not in (None, own):
        raise UnspurError(
            f"horizon (--horizon) is {horizon!r}, but the model gives the risk by {own:g}. Leave it out, or fit again."
        )
    if event_code is None and own is not None:
        event_code = final.pos_label
    return read_follow_up(y, own or horizon, event_code, task)


def read_follow_up(y: Any, horizon: Any, event_code: Any = None, task: str = "auto") -> FollowUp:
    """`y` has an event and a time, in either order. `event_code` is needed unless the events are 1 or True."""
    if task == "regression":
        raise UnspurError(
            "With a horizon, the label is whether the event came by then, which is no regression. Use a classifier, "
            "and leave the task out."
        )
    if isinstance(y, FollowUp):
        return y
    if isinstance(horizon, bool) or not isinstance(horizon, Real) or not 0 < float(horizon) < np.inf:
        raise UnspurError(
            f"horizon (--horizon) is {horizon!r}. Give a positive number, in the units of the times, such as 365."
        )
    return FollowUp.of(*event_and_time(y), float(horizon), event_code)


def event_and_time(y: Any) -> tuple[pd.Series, pd.Series]:
    """The two columns. The event comes first, as in scikit-survival, unless only the second has just two values."""
    refuse_dask(y, "With a horizon, y")
    if getattr(getattr(y, "dtype", None), "names", None):
        frame = pd.DataFrame(y)
    else:
        frame = as_columns(as_table(y)) if np.shape(y)[1:] == (2,) else pd.DataFrame()
    if frame.shape[1] != 2:
        raise UnspurError(
            "With a horizon, y needs an event and a time for each row: a data frame of those two columns, a record "
            "array as in scikit-survival, or --label with --time. The event alone does not say if it came by then."
        )
    first, second = (column.infer_objects() for _, column in frame.items())
    events, times = (second, first) if second.nunique() <= 2 < first.nunique() else (first, second)
    are_named = isinstance(events.name, str) and isinstance(times.name, str)
    return (events, times) if are_named else (events.rename("event"), times.rename("time"))


def _read_events(column: pd.Series, event_code: Any) -> np.ndarray:
    name, codes = repr(column.name), sorted(column.dropna().unique().tolist(), key=str)
    if column.hasnans:
        raise UnspurError(
            f"The event {name} is missing in {counted(int(column.isna().sum()), 'row')}. Drop those rows, or mark them "
            "as censored at the last time that they were seen."
        )
    shown = listing(map(repr, codes))
    if event_code is None and {str(code).lower() for code in codes} <= {"true", "false"}:
        return (column.astype(str).str.lower() == "true").to_numpy(bool)
    if len(codes) > 2:
        raise UnspurError(
            f"The event {name} holds {shown}, but it must have two values: 1 for the event, and 0 for a censored row. "
            "Competing risks are not supported. To treat several causes as one event, code them all as 1."
        )
    if event_code is None and not set(codes) <= {0, 1}:
        raise UnspurError(
            f"The event {name} holds {shown}, so it is unclear which rows had the event. Name the event's value with "
            "pos_label (--positive), or code it as 1 and a censored row as 0."
        )
    if event_code is not None and len(codes) == 2 and event_code not in codes:
        raise UnspurError(
            f"pos_label (--positive) is {event_code!r}, but the event {name} holds {shown}. Give one of them."
        )
    return (column.astype(object) == (1 if event_code is None else event_code)).to_numpy(bool)


def _read_times(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "mM":
        raise UnspurError(
            f"The time {column.name!r} holds dates or durations. Give the time since the start of follow-up as a "
            "number, such as days, in the units of the horizon."
        )
    times = pd.to_numeric(column.astype(object), errors="coerce").to_numpy(float, na_value=np.nan)
    if (is_bad := ~(np.isfinite(times) & (times >= 0))).any():
        first = column.iloc[int(is_bad.argmax())]
        raise UnspurError(
            f"The time {column.name!r} is missing, negative or no number in {counted(int(is_bad.sum()), 'row')}, "
            f"first {'an empty cell' if pd.isna(first) else repr(str(first))}. Give each row the time from the start "
            "of its follow-up to the event, or to when it was last seen without one."
        )
    return times
