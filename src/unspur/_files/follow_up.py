"""`--time` and `--horizon`: a label that is an event by a horizon."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .._data.follow_up import FollowUp, read_follow_up
from .._errors import UnspurError
from .._estimators.base import BaseNuRD, settings_of
from .._nuisance.censoring import check_horizon
from ..metrics._predictions import class_named
from .labels import LabelOptions, merge_spellings
from .roles import Roles


@dataclass(frozen=True)
class Outcome:
    """A table and its label's options, as for an ordinary label. With a horizon, that is the event as it was seen."""

    table: pd.DataFrame
    labels: LabelOptions
    follow_up: FollowUp | None = None  # of the rows that have a label

    @property
    def settings(self) -> dict[str, Any]:
        """What an estimator or a question takes in place of the ordinary label's settings."""
        timed = self.follow_up
        return {} if timed is None else {"horizon": timed.horizon, "pos_label": timed.event_code}

    @property
    def arguments(self) -> dict[str, Any]:
        return {} if self.follow_up is None else {"y": self.follow_up, **self.settings}


def with_trained_time(roles: Roles, labels: LabelOptions, model: BaseNuRD) -> tuple[Roles, LabelOptions]:
    """The times, the horizon and the event's value default to the model's."""
    roles, own = replace(roles, time=roles.time or model.training_files_.get("time")), settings_of(model)
    if roles.time is None:
        return roles, labels
    positive = labels.positive or (None if own.event_code is None else str(own.event_code))
    return roles, replace(labels, horizon=labels.horizon or own.horizon, positive=positive)


def read_outcome(table: pd.DataFrame, roles: Roles, labels: LabelOptions) -> Outcome:
    if (roles.time is None) != (labels.horizon is None):
        raise UnspurError(
            "--time and --horizon go together. Name the column of times with --time, and give the time by which you "
            "want the risk with --horizon, in the same units."
        )
    if roles.time is None:
        return Outcome(table, labels)
    # A time without an event is refused, since some files leave the censored rows' event empty.
    is_labelled = table[[roles.label, roles.time]].notna().any(axis=1).to_numpy()
    events = merge_spellings(table.loc[is_labelled, roles.label].infer_objects(), labels.merge)
    code = labels.positive
    if code is not None and (named := class_named(code, events.dropna().unique().tolist())) is not None:
        code = named
    y = pd.concat([events, table.loc[is_labelled, roles.time]], axis=1)
    follow_up = read_follow_up(y, labels.horizon, code, labels.task)
    if follow_up.event_name != roles.label:
        raise UnspurError(
            f"--label names {roles.label!r}, which has many values, and --time names {roles.time!r}, which has two. "
            "Give the event's column to --label, and the times to --time."
        )
    seen = np.full(len(table), np.nan)
    seen[is_labelled] = follow_up.by_horizon
    ordinary = replace(labels, task="classification", positive="1")
    check_horizon(follow_up, np.ones(len(follow_up)))
    return Outcome(table.assign(**{roles.label: seen}), ordinary, follow_up)
