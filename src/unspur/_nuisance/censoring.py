"""Turn a censored label into two classes and weights: whether the event came by the horizon.

A row that was censored earlier has no known outcome. Follow-up differs between sites, so censoring is a shortcut of
its own, and is undone within each site, or within each part of a site where the features predict censoring:

- Such a row gets a weight of 0, and the site's other rows get the inverse of their probability of staying uncensored.
- Where a site's follow-up falls short of the horizon, no row can stand in. The outcome is then drawn from a Cox model.
"""

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._data.encoder import FeatureEncoder, side_by_side
from .._data.follow_up import FollowUp
from .._data.images import is_images
from .._data.label import Label, read_sample_weight
from .._data.ranks import normal_scores
from .._data.table import has_columns, take_rows
from .._errors import UnspurError, UnspurWarning, counted, listing, warn
from .._learners.cox import TimedRows, hazard_between
from .._learners.folds import encode_groups
from .._learners.sampling import draw
from .._seeds import Seed, draw_seed
from .._shift.bins import Bins
from .._shift.dependence import crossed
from .bins import levels_of
from .encoding import as_frame, read_nuisance
from .repeats import with_person_hidden

# Follow-up falls short if less than this share stays uncensored, so no weight exceeds 10. Pocock, Clayton and Altman
# end a Kaplan–Meier curve at about the same share, in "Survival plots of time-to-event outcomes in clinical trials".
LEAST_UNCENSORED = 0.1
# Columns predict censoring if they gain this much held-out log likelihood: a likelihood ratio of 20, and for each
# censored row what a log hazard ratio with a standard deviation of 0.2 would give.
_CLEAR_GAIN, _GAIN_A_ROW = 3.0, 0.02


def at_horizon(
    follow_up: FollowUp,
    nuisance: Any,
    features: Any = None,
    *,
    predictions: np.ndarray | None = None,
    groups: Any = None,
    sample_weight: Any = None,
    categorical: Any = "auto",
    random_state: Seed = 0,
    imputes_all: bool = False,
) -> tuple[Label, np.ndarray]:
    """The label, and the sample weights times the censoring weights.

    Censoring may depend on the `nuisance`, which may be None, and on the `features` of a table. Outcomes are drawn
    given those, and any `predictions` that are to be scored. `imputes_all` is for a caller that cannot use weights.
    """
    weights = read_sample_weight(sample_weight, len(follow_up))
    label, kept = follow_up.as_seen, np.flatnonzero(weights)
    rows = follow_up.take(kept)
    check_horizon(rows, weights[kept])
    if not rows.is_censored.any():
        return label, weights
    frame = None if nuisance is None or is_images(nuisance) else as_frame(nuisance)
    frame, features = _rows_of(frame, "The nuisance", label, kept), _rows_of(features, "X", label, kept)
    sites, by = _sites(rows, frame, features, categorical)
    columns = [table for table in (features, None if by else frame) if table is not None]
    cohort = _Cohort(rows, weights[kept], encode_groups(groups, len(label))[kept], sites, by)
    rng = np.random.default_rng(draw_seed(random_state))

    strata = cohort.strata(columns, rng)
    is_weighted = ~cohort.falls_short(strata) & (not imputes_all)
    counts = np.zeros(len(label))
    counts[kept] = cohort.censoring_weights(strata, is_weighted, np.ones(len(rows)))
    weights[kept] *= cohort.censoring_weights(strata, is_weighted, cohort.weights)
    n_left_out = int(np.sum(rows.is_censored & is_weighted))
    notes = [cohort.note_of_weights(n_left_out)] if n_left_out else []

    values, is_imputed = label.values.copy(), np.zeros(len(label), bool)
    if len(unknown := np.flatnonzero(rows.is_censored & ~is_weighted)):
        columns += [] if predictions is None else [_as_covariate(predictions[kept])]
        is_imputed[kept[unknown]] = True
        values[kept[cohort.drawn_events(unknown, columns, rng)]] = 1
        if not imputes_all:
            notes.append(cohort.note_of_imputing(len(unknown)))
            warn(notes[-1])
    return replace(label, values=values, is_imputed=is_imputed, counts=counts, notes=tuple(notes)), weights


@dataclass(frozen=True)
class _Cohort:
    """The rows that have a positive weight."""

    rows: FollowUp
    weights: np.ndarray
    groups: np.ndarray
    sites: Bins
    by: str | None  # the name of the sites, if there are any

    def strata(self, columns: list[Any], rng: np.random.Generator) -> np.ndarray:
        """The sites. If the columns predict censoring, each is split by tenths of the chance of staying uncensored.

        Otherwise a learner would see only the events among, say, the latest entrants, and give them all a high risk.
        """
        if not columns:
            return self.sites.codes
        hazards, gain = self._hazards(self.rows.is_censored, np.full(len(self.rows), -1.0), columns, rng)
        if gain < _CLEAR_GAIN + _GAIN_A_ROW * self.rows.is_censored.sum():
            return self.sites.codes
        return crossed(self.sites.codes, (np.exp(-hazards) // LEAST_UNCENSORED).astype(np.intp))

    def falls_short(self, strata: np.ndarray) -> np.ndarray:
        """For each row, whether its stratum's follow-up does."""
        return (_uncensored(self.rows, self.weights, strata)[1] < LEAST_UNCENSORED)[strata]

    def censoring_weights(
        self, strata: np.ndarray, is_weighted: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """From Kaplan–Meier curves with these sample weights. A row that is not to be weighted gets 1."""
        chances = _uncensored(self.rows, weights, strata)[0]
        return np.where(is_weighted, ~self.rows.is_censored / chances.clip(1e-300), 1)

    def drawn_events(self, unknown: np.ndarray, columns: list[Any], rng: np.random.Generator) -> np.ndarray:
        """Those of these censored rows that are drawn to have the event between their last time and the horizon."""
        risks = -np.expm1(-self._hazards(self.rows.by_horizon, self.rows.times, columns, rng)[0])
        return unknown[draw(risks[unknown], self.sites.codes[unknown], rng)]

    def _hazards(
        self, had_event: np.ndarray, start: np.ndarray, columns: list[Any], rng: np.random.Generator
    ) -> tuple[np.ndarray, float]:
        matrices = [FeatureEncoder.fit(table).linear(table) for table in columns]
        features = side_by_side([np.zeros((len(start), 0)), *matrices], any(map(sparse.issparse, matrices)))
        sites, times = self.sites, self.rows.times
        timed = TimedRows(features, sites.codes, len(sites.names), times, had_event, self.weights)
        return hazard_between(timed, start, self.rows.horizon, self.groups, rng)

    def note_of_weights(self, n_left_out: int) -> str:
        alike = f" with the same {self.by}" if self.by else ""
        return (
            f"Censored before the horizon of {self.rows.horizon:g}, and so left out: {n_left_out:,} of "
            f"{counted(len(self.rows), 'row')}. Other rows{alike} stand in for them, with inverse probability of "
            "censoring weights."
        )

    def note_of_imputing(self, n_imputed: int) -> str:
        codes, where = self.sites.codes, "for some rows, such as the latest to enter"
        if len(largest_first := pd.Series(codes[self.falls_short(codes)]).value_counts().index):
            where = f"where {self.by} is {listing((self.sites.names[code] for code in largest_first), 10)}"
        return (
            f"Follow-up falls short of the horizon of {self.rows.horizon:g} {where}. The outcomes of "
            f"{counted(n_imputed, 'censored row')} were drawn from a Cox model, so their scores rest on that model, "
            "and their intervals are too narrow. An earlier horizon avoids this."
        )


def check_horizon(rows: FollowUp, weights: np.ndarray) -> None:
    """Stop unless the follow-up of all these rows together supports the horizon, and both outcomes occur."""
    horizon, time = f"The horizon is {rows.horizon:g}", repr(rows.time_name)
    before, (at_end,) = _uncensored(rows, weights, np.zeros(len(rows), np.intp))
    if at_end < LEAST_UNCENSORED:
        longest = rows.times[before >= LEAST_UNCENSORED].max()
        raise UnspurError(
            f"{horizon}, but follow-up reaches it in only {at_end:.1%} of the rows, by the reverse Kaplan–Meier curve "
            f"of {time}. That is too few to estimate a risk. Give a horizon of at most {longest:g}, in the same units."
        )
    if not rows.by_horizon.any():
        raise UnspurError(
            f"{horizon}, but no row has the event {rows.event_name!r} by then, and {time} runs to "
            f"{rows.times.max():g}. Give a later horizon, in the same units, and check the event's code."
        )
    if (rows.by_horizon | rows.is_censored).all():
        raise UnspurError(
            f"{horizon}, but no row is known to reach it without the event, since {time} ends at "
            f"{rows.times.max():g}. Give an earlier horizon, in the same units."
        )


def _uncensored(rows: FollowUp, weights: np.ndarray, sites: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each site's Kaplan–Meier curve of censoring: just before each row's time or the horizon, and at the horizon.

    At a tied time, events come before censorings. The weighted rate of events then equals one less the site's
    Kaplan–Meier survival, exactly.
    """
    # Rows that are followed to the horizon come last, since all censored rows have earlier times.
    order = np.lexsort((rows.is_censored, rows.times, sites))
    site, weight = sites[order], pd.Series(weights[order])
    remaining = weight[::-1].groupby(site[::-1]).cumsum()[::-1]
    after = (1 - rows.is_censored[order] * weight / remaining).groupby(site).cumprod()
    before, at_end = np.empty(len(order)), np.ones(sites.max() + 1)
    before[order], at_end[site] = after.groupby(site).shift(fill_value=1), after
    return before, at_end


def _rows_of(table: Any, name: str, label: Label, kept: np.ndarray) -> Any:
    """None unless it is a table."""
    if not has_columns(table):
        return None
    label.check_rows(table, name)
    return take_rows(table, kept)


def _sites(
    rows: FollowUp, nuisance: pd.DataFrame | None, features: Any, categorical: Any
) -> tuple[Bins, str | None]:
    """The nuisance's levels and its name. Without levels, all the rows are one site, which has no name."""
    if nuisance is not None:
        # The caller reads the nuisance again, and gives its warnings and errors then.
        with suppress(UnspurError), warnings.catch_warnings(action="ignore", category=UnspurWarning):
            encoded = read_nuisance(nuisance, rows.as_seen, categorical)
            encoded = with_person_hidden(encoded, rows.as_seen, features, None)[0]
            if levels := levels_of(encoded, 2):
                return levels, encoded.name
    return Bins(np.zeros(len(rows), np.intp), ("all",), "levels"), None


def _as_covariate(predictions: np.ndarray) -> np.ndarray:
    """The normal scores of a model's risks or classes."""
    return normal_scores(predictions if predictions.ndim == 1 else predictions[:, -1])[:, None]
