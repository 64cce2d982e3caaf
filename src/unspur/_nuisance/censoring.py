"""Turn a censored label into two classes and weights: whether the event came by the horizon.

A row that was censored earlier has no known outcome. Follow-up differs between sites, so censoring is a shortcut of
its own, and is undone within each site:

- Such a row gets a weight of 0, and the site's other rows get the inverse of their probability of staying uncensored.
- Where a site's follow-up falls short of the horizon, no row can stand in. The outcome is then drawn from a Cox model.
"""

import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._data.encoder import FeatureEncoder
from .._data.follow_up import FollowUp
from .._data.images import is_images
from .._data.label import Label, read_sample_weight
from .._data.ranks import normal_scores, quantile_bins
from .._data.table import has_columns, take_rows
from .._errors import UnspurError, UnspurWarning, counted, listing, warn
from .._learners.cox import TimedRows, hazard_between
from .._learners.folds import encode_groups
from .._learners.sampling import draw
from .._seeds import Seed, draw_seed
from .._shift.bins import Bins
from .bins import levels_of
from .encoding import as_frame, read_nuisance
from .repeats import with_person_hidden

# Follow-up falls short if less than this share stays uncensored, so no weight exceeds 10. Pocock, Clayton and Altman
# end a Kaplan–Meier curve at about the same share, in "Survival plots of time-to-event outcomes in clinical trials".
LEAST_UNCENSORED = 0.1
_MOST_RANGES, _ROWS_A_RANGE = 10, 200


def at_horizon(
    follow_up: FollowUp,
    nuisance: Any,
    features: Any,
    *,
    groups: Any = None,
    sample_weight: Any = None,
    categorical: Any = "auto",
    random_state: Seed = 0,
    imputes_all: bool = False,
) -> tuple[Label, np.ndarray]:
    """The label, and the sample weights times the censoring weights.

    `nuisance` has the values on which censoring may depend, or is None. The Cox model reads `features`, if they are a
    table. `imputes_all` is for a caller that cannot use weights.
    """
    weights = read_sample_weight(sample_weight, len(follow_up))
    label, kept = follow_up.as_seen, np.flatnonzero(weights)
    rows, own_weights = follow_up.take(kept), weights[kept]
    check_horizon(rows, own_weights)
    if not rows.is_censored.any():
        return label, weights
    rng, codes = np.random.default_rng(draw_seed(random_state)), encode_groups(groups, len(label))[kept]
    frame = None if nuisance is None or is_images(nuisance) else as_frame(nuisance)
    if frame is not None:
        label.check_rows(frame, "The nuisance")
        frame = frame.iloc[kept]
    if has_columns(features):
        label.check_rows(features)
        features = take_rows(features, kept)
    sites, by = _censoring_strata(rows, frame, features, own_weights, codes, categorical, rng)

    before, at_end = _uncensored(rows, own_weights, sites.codes)
    is_short = (at_end < LEAST_UNCENSORED)[sites.codes] | imputes_all
    weights[kept] *= np.where(is_short, 1, ~rows.is_censored / before.clip(LEAST_UNCENSORED))
    values, is_imputed = label.values.copy(), np.zeros(len(label), bool)
    is_imputed[kept] = is_short & rows.is_censored
    n_left_out = int(np.sum(rows.is_censored & ~is_short))
    notes = [_note_of_weights(rows, n_left_out, by)] if n_left_out else []
    if len(unknown := np.flatnonzero(is_imputed[kept])):
        timed = _timed_rows(rows, rows.by_horizon, features, sites.codes, own_weights)
        risks = -np.expm1(-hazard_between(timed, rows.times, rows.horizon, codes, rng))
        values[kept[unknown[draw(risks[unknown], sites.codes[unknown], rng)]]] = 1
        if not imputes_all:
            notes.append(_note_of_short_sites(rows, sites, by, unknown))
            warn(notes[-1])
    return replace(label, values=values, is_imputed=is_imputed, notes=tuple(notes)), weights


def as_covariate(predictions: np.ndarray) -> np.ndarray:
    """For the Cox model, where a model's predictions are scored: the normal scores of its risks or classes."""
    return normal_scores(predictions if predictions.ndim == 1 else predictions[:, -1])[:, None]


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


def _censoring_strata(
    rows: FollowUp,
    nuisance: pd.DataFrame | None,
    features: Any,
    weights: np.ndarray,
    groups: np.ndarray,
    categorical: Any,
    rng: np.random.Generator,
) -> tuple[Bins, str | None]:
    """The nuisance's levels, or else ranges of the censoring hazard that it predicts. Also gives its name."""
    one = np.zeros(len(rows), np.intp)
    if nuisance is None:
        return Bins(one, ("all",), "statistic"), None
    # The caller reads the nuisance again, and gives its warnings and errors then.
    with suppress(UnspurError), warnings.catch_warnings(action="ignore", category=UnspurWarning):
        encoded = read_nuisance(nuisance, rows.as_seen, categorical)
        encoded = with_person_hidden(encoded, rows.as_seen, features, None)[0]
        if levels := levels_of(encoded, 2):
            return levels, encoded.name
    timed = _timed_rows(rows, rows.is_censored, nuisance, one, weights)
    hazards = hazard_between(timed, np.full(len(rows), -1.0), rows.horizon, groups, rng)
    codes, names = quantile_bins(hazards, _MOST_RANGES, rows_a_bin=_ROWS_A_RANGE)
    return Bins(codes, tuple(names), "statistic"), listing(map(str, nuisance.columns), 3)


def _timed_rows(
    rows: FollowUp, had_event: np.ndarray, features: Any, sites: np.ndarray, weights: np.ndarray
) -> TimedRows:
    matrix = (
        FeatureEncoder.fit(features).linear(features) if has_columns(features) else np.zeros((len(rows), 1))
    )
    return TimedRows(matrix, sites, int(sites.max()) + 1, rows.times, had_event, weights)


def _note_of_weights(rows: FollowUp, n_left_out: int, by: str | None) -> str:
    return (
        f"Censored before the horizon of {rows.horizon:g}, and so left out: {n_left_out:,} of "
        f"{counted(len(rows), 'row')}. Other rows{f' like them in {by}' if by else ''} stand in for them, with inverse "
        "probability of censoring weights."
    )


def _note_of_short_sites(rows: FollowUp, sites: Bins, by: str | None, unknown: np.ndarray) -> str:
    where = f"for some values of {by}"
    if sites.kind != "statistic":
        largest_first = pd.Series(sites.codes[unknown]).value_counts().index
        where = f"where {by} is {listing((sites.names[code] for code in largest_first), 10)}"
    return (
        f"Follow-up falls short of the horizon of {rows.horizon:g} {where}. The outcomes of "
        f"{counted(len(unknown), 'censored row')} there were drawn from a Cox model, so the scores there rest on that "
        "model, and their intervals are too narrow. An earlier horizon avoids this."
    )
