"""Scores at sites, or in later periods, that a model never saw, and the forecast for one more."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.stats import t as student

from ..._data.categories import level_name
from ..._data.ids import without_identities
from ..._data.kinds import as_times, stored_kind
from ..._data.label import Label
from ..._data.names import names_a_place, names_a_time
from ..._errors import UnspurError, warn
from ..._learners.base import effective_size
from ..._learners.folds import Fold
from ..._render.summary import Across, AcrossModel, Forecast, SiteScore
from ..._shell import shell_word
from ..._shift.decision import margin_for_a_switch, mildest_within_noise
from ..._shift.estimate import TAIL, Z
from ..._shift.metric import ErrorMetric, Metric

FEWEST_SITES_TO_FORECAST = 5
_FEWEST_ROWS, _FEWEST_OF_A_CLASS = 30, 5  # for a site to get a score
_FITS, _MOST_SITES_ALONE = 5, 8
_FIRST_TRAINING = 0.3  # of the rows
_CALENDAR = ("Y", "Q", "M", "W", "D", "h")


@dataclass(frozen=True)
class Sites:
    """The sites, or the periods in order of time, that are held out in turn."""

    name: str
    unit: Literal["site", "period"]
    codes: np.ndarray  # -1 where it is missing, or too early to be held out
    names: list[str]
    weights: np.ndarray  # of each in the mean: 1, or less for one that is too small to be shown
    is_early: np.ndarray  # for each row: whether it comes before the first period that is held out

    @property
    def is_scored(self) -> np.ndarray:
        return self.weights == 1

    @classmethod
    def read(cls, values: pd.Series, label: Label) -> "Sites":
        name, times = str(values.name), as_times(values, with_periods=True)
        if times is None:
            values = without_identities(values, label.values)
            codes, names = pd.factorize(values.map(level_name, na_action="ignore"), sort=True)
            found = cls(
                name, "site", codes, list(names), _site_weights(codes, label), np.zeros(len(codes), bool)
            )
        else:
            found = cls._of_times(name, times, label)
        if found.weights.sum() < 1 or (found.unit == "site" and len(found.names) < 2):
            classes = f" with {_FEWEST_OF_A_CLASS} in each of two classes" * label.task.has_classes
            raise UnspurError(
                f"Nothing can be held out across {name}: that takes two {found.unit}s or more, and a score takes "
                f"{_FEWEST_ROWS} rows{classes}. Name a column of sites, or one of dates."
            )
        _warn_of_name(values, found.unit)
        return found

    @classmethod
    def _of_times(cls, name: str, times: pd.DatetimeIndex, label: Label) -> "Sites":
        """Use the longest calendar unit that gives enough periods for a forecast, or else the one that gives most."""
        options = []
        for unit in _CALENDAR:
            codes, periods = pd.factorize(times.tz_localize(None).to_period(unit), sort=True)
            counts = np.bincount(codes[codes >= 0])
            first = min(
                int(np.searchsorted(counts.cumsum(), _FIRST_TRAINING * counts.sum())) + 1, len(counts) - 1
            )
            later = np.where((codes >= first) & (first > 0), codes - first, -1)
            names, is_early = list(map(str, periods[first:])), (codes >= 0) & (later < 0)
            options.append(cls(name, "period", later, names, _site_weights(later, label), is_early))
            if options[-1].is_scored.sum() >= FEWEST_SITES_TO_FORECAST:
                break
        return max(options, key=lambda option: option.is_scored.sum())

    def rows(self) -> dict[int, np.ndarray]:
        """The rows of each site that has a positive weight."""
        of_site = pd.Series(self.codes).groupby(self.codes).indices
        return {int(site): of_site[site] for site in np.flatnonzero(self.weights)}

    def folds(self, groups: np.ndarray) -> list[Fold]:
        """Each site is held out once, and no group is in both the training and the held-out rows."""
        folds = []
        for is_training, is_held_out in self._by_time() if self.unit == "period" else self._by_site():
            parts = [is_held_out]
            if np.isin(groups[is_training], groups[is_held_out]).mean() > 0.5:
                # Too few rows would be left to train on, so each half of the site's groups is held out in turn.
                in_half = np.isin(groups, np.unique(groups[is_held_out])[::2])
                parts = [is_held_out & in_half, is_held_out & ~in_half]
            for part in filter(np.any, parts):
                folds.append(
                    (np.flatnonzero(is_training & ~np.isin(groups, groups[part])), np.flatnonzero(part))
                )
        return folds

    def _by_site(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        sizes = np.bincount(self.codes[self.codes >= 0])
        loads = np.zeros(len(sizes) if len(sizes) <= _MOST_SITES_ALONE else _FITS)
        fold_of = np.full(len(sizes) + 1, -1)
        for site in np.argsort(-sizes, kind="stable"):
            fold_of[site] = loads.argmin()
            loads[fold_of[site]] += sizes[site]
        for fold in range(len(loads)):
            yield fold_of[self.codes] != fold, fold_of[self.codes] == fold

    def _by_time(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for periods in np.array_split(np.arange(len(self.names)), min(len(self.names), _FITS)):
            yield (
                self.is_early | ((self.codes >= 0) & (self.codes < periods[0])),
                np.isin(self.codes, periods),
            )


def _warn_of_name(values: pd.Series, unit: Literal["site", "period"]) -> None:
    """Warn if the column's name suggests a site and its values a period, or the reverse."""
    name = str(values.name)
    is_named_as_time = names_a_time(name, values)
    if unit == "site" and is_named_as_time:
        warn(
            f"The values of {name} are held out as sites, in no order, so the models also train on later rows. "
            "To hold out later periods, give dates, or years as numbers, such as 2024-01-31 or 2024."
        )
    elif (
        unit == "period" and stored_kind(values) == "number" and names_a_place(name) and not is_named_as_time
    ):
        warn(
            f"The numbers in {name} look like years or dates, so they are held out as periods, in order of time. "
            f"If they are codes of sites, store them as text (--type {shell_word(f'{name}=text')})."
        )


def _site_weights(codes: np.ndarray, label: Label) -> np.ndarray:
    """Each site's weight in the mean score: 1, less if it is too small to be shown, and 0 if it has one class."""
    known = codes >= 0
    weights = np.minimum(np.bincount(codes[known]) / _FEWEST_ROWS, 1)
    if not label.task.has_classes:
        return weights
    counts = np.zeros((len(weights), label.values.max() + 2))
    np.add.at(counts, (codes[known], label.values[known]), 1)
    return np.minimum(weights, np.sort(counts, axis=1)[:, -2] / _FEWEST_OF_A_CLASS)


def _site_scores(
    label: Label, values: np.ndarray, sample_weight: np.ndarray, sites: Iterable[np.ndarray], metric: Metric
) -> tuple[list[float], np.ndarray]:
    """Each site's score, and each row's contribution to its error. R² uses the variance of all the labels."""
    scores, errors = [], np.zeros(len(label))
    of_values = (
        metric.ceiling - metric.losses(label, values, sample_weight)
        if isinstance(metric, ErrorMetric)
        else None
    )
    for rows in sites:
        own, weights = label.take(rows), sample_weight[rows]
        if of_values is None:
            strata, row_scores = own.compact().values, metric.row_scores(own, values[rows], weights)
            scores.append(metric.value(own, values[rows], weights))
        else:
            strata, row_scores = np.zeros(len(rows), int), of_values[rows]
            scores.append(float(np.average(row_scores, weights=weights)))
        totals = np.bincount(strata, weights)
        deviations = row_scores - (np.bincount(strata, weights * row_scores) / totals)[strata]
        errors[rows] = (metric.stratum_shares(totals) / totals)[strata] * weights * deviations
    return scores, errors


def forecast(scores: np.ndarray, metric: Metric) -> Forecast | None:
    """Student's prediction interval for one more draw."""
    if (count := len(scores)) < FEWEST_SITES_TO_FORECAST:
        return None
    margin = student.isf(TAIL, count - 1) * scores.std(ddof=1) * np.sqrt(1 + 1 / count)
    low, high = np.clip([scores.mean() - margin, scores.mean() + margin], metric.floor, metric.ceiling)
    return {"low": float(low), "high": float(high)}


def summarise_across(
    sites: Sites,
    label: Label,
    groups: np.ndarray,
    sample_weight: np.ndarray,
    predictions: Mapping[str, np.ndarray],
    metric: Metric,
    n_fits: int,
    over_price: Sequence[str],
) -> Across:
    """`predictions` are each model's, from mild to strong, for every row that was held out.

    The sample weights count within each site. The mean is over sites, whatever their total weights.
    """
    rows, names = sites.rows(), list(predictions)
    found = [
        _site_scores(label, values, sample_weight, rows.values(), metric) for values in predictions.values()
    ]
    scores, errors = (np.array(each) for each in zip(*found, strict=True))
    weights, sizes = sites.weights[list(rows)], np.bincount(sites.codes[sites.codes >= 0])
    shares, is_small, count = weights / weights.sum(), weights < 1, effective_size(weights)
    errors *= sites.weights[sites.codes] / weights.sum()

    def margin(model: int, other: int) -> float:
        """The margin of error of the difference in means: the larger of that between sites and that between rows."""
        of_rows = Z * np.linalg.norm(np.bincount(groups, errors[model] - errors[other]))
        if count < 2:
            return float(of_rows)
        gains = scores[model] - scores[other]
        of_sites = np.linalg.norm(shares * (gains - shares @ gains)) * np.sqrt(count / (count - 1))
        return float(max(student.isf(TAIL, count - 1) * of_sites, of_rows))

    def pooled(own: np.ndarray) -> SiteScore:
        score, n_rows = (
            np.average(own[is_small], weights=weights[is_small]),
            sizes[list(rows)][is_small].sum(),
        )
        return SiteScore(name=f"{is_small.sum():,} small, pooled", rows=int(n_rows), score=float(score))

    means, models = scores @ shares, []
    for at, name in enumerate(names):
        by_site, gain = dict(zip(rows, scores[at].tolist(), strict=True)), float(means[at] - means[0])
        models.append(
            AcrossModel(
                name=name,
                mean=float(means[at]),
                pooled=pooled(scores[at]) if is_small.any() else None,
                forecast=forecast(scores[at, ~is_small], metric),
                gain={"value": gain, "low": gain - margin(at, 0), "high": gain + margin(at, 0)},
                sites=[
                    SiteScore(name=site, rows=int(sizes[code]), score=by_site[code] if is_scored else None)
                    for code, (site, is_scored) in enumerate(zip(sites.names, sites.is_scored, strict=True))
                ],
            )
        )
    unit, utilities = (
        metric.unit(label, sample_weight),
        np.where(np.isin(names, over_price), -np.inf, means),
    )
    chosen = mildest_within_noise(
        utilities, lambda best, milder: margin_for_a_switch(margin(best, milder), unit)
    )
    return {
        "of": sites.name,
        "unit": sites.unit,
        "scored": int(sites.is_scored.sum()),
        "fits": n_fits,
        "models": models,
        "recommended": names[chosen],
        "at_known_sites": None,
    }
