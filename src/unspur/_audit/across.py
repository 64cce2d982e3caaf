"""Scores at sites, or in later periods, that a model never saw, and the forecast for one more."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.stats import t as student

from .._data.dates import ISO_DATE, WRITTEN_PERIOD, read_times
from .._data.ids import names_a_place, without_identities
from .._data.label import Label
from .._errors import UnspurError
from .._learners.folds import Fold
from .._nuisance.candidates import names_a_time
from .._nuisance.columns import as_times
from ..metrics._metric import Metric
from .intervals import TAIL
from .scores import Prediction
from .summary import Across, AcrossModel, Estimate, Forecast, SiteScore

FEWEST_SITES_TO_FORECAST = 5
_FEWEST_ROWS, _FEWEST_OF_A_CLASS = 30, 5  # for a site to get a score
_FITS, _MOST_SITES_ALONE = 5, 8
_FIRST_TRAINING = 0.3  # of the rows
_CALENDAR = ("Y", "Q", "M", "W", "D", "h")
_YEAR, _MONTH, _DAY = r"(19|20)\d\d", r"(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
_DIGITS = {
    "%Y": re.compile(_YEAR),
    "%Y%m": re.compile(_YEAR + _MONTH),
    "%Y%m%d": re.compile(_YEAR + _MONTH + _DAY),
}
_LEAST_LEAD = 0.0025  # a quarter of a point


@dataclass(frozen=True)
class Sites:
    """Periods are in order of time."""

    name: str
    unit: Literal["site", "period"]
    codes: np.ndarray  # -1 where it is missing, or too early to be held out
    names: list[str]
    is_scored: np.ndarray
    is_early: np.ndarray  # for each row: whether it comes before the first period that is held out

    @classmethod
    def read(cls, values: pd.Series, label: Label) -> "Sites":
        name, times = str(values.name), times_in(values)
        if times is None:
            values = without_identities(values, label.values)
            codes, names = pd.factorize(values.map(_site_name, na_action="ignore"), sort=True)
            found = cls(
                name, "site", codes, list(names), _are_scored(codes, label), np.zeros(len(codes), bool)
            )
        else:
            found = cls._of_times(name, times, label)
        if not found.is_scored.any() or (found.unit == "site" and len(found.names) < 2):
            classes = f" with {_FEWEST_OF_A_CLASS} in each of two classes" * label.task.has_classes
            raise UnspurError(
                f"Nothing can be held out across {name}: that takes two {found.unit}s or more, and a score takes "
                f"{_FEWEST_ROWS} rows{classes}. Name a column of larger sites, or one of dates."
            )
        return found

    @classmethod
    def _of_times(cls, name: str, times: pd.DatetimeIndex, label: Label) -> "Sites":
        """By the longest unit of the calendar that gives enough periods for a forecast, or else the most."""
        options = []
        for unit in _CALENDAR:
            codes, periods = pd.factorize(times.tz_localize(None).to_period(unit), sort=True)
            counts = np.bincount(codes[codes >= 0])
            first = min(
                int(np.searchsorted(counts.cumsum(), _FIRST_TRAINING * counts.sum())) + 1, len(counts) - 1
            )
            later = np.where((codes >= first) & (first > 0), codes - first, -1)
            names, is_early = list(map(str, periods[first:])), (codes >= 0) & (later < 0)
            options.append(cls(name, "period", later, names, _are_scored(later, label), is_early))
            if options[-1].is_scored.sum() >= FEWEST_SITES_TO_FORECAST:
                break
        return max(options, key=lambda option: option.is_scored.sum())

    def folds(self, groups: np.ndarray) -> list[Fold]:
        """Each site that gets a score is held out once. A group that it shares leaves the training rows too."""
        folds = []
        for is_training, is_held_out in self._by_time() if self.unit == "period" else self._by_site():
            is_apart = is_training & ~np.isin(groups, groups[is_held_out])
            # Groups that span most sites or periods, as hospitals span years, are known there in use too.
            rows = is_apart if is_apart.sum() >= is_training.sum() / 2 else is_training
            folds.append((np.flatnonzero(rows), np.flatnonzero(is_held_out)))
        return folds

    def _by_site(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        scored, sizes = np.flatnonzero(self.is_scored), np.bincount(self.codes[self.codes >= 0])
        loads = np.zeros(len(scored) if len(scored) <= _MOST_SITES_ALONE else _FITS)
        fold_of = np.full(len(sizes) + 1, -1)
        for site in scored[np.argsort(-sizes[scored], kind="stable")]:
            fold_of[site] = loads.argmin()
            loads[fold_of[site]] += sizes[site]
        for fold in range(len(loads)):
            yield fold_of[self.codes] != fold, fold_of[self.codes] == fold

    def _by_time(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        scored = np.flatnonzero(self.is_scored)
        for periods in np.array_split(scored, min(len(scored), _FITS)):
            yield (
                self.is_early | ((self.codes >= 0) & (self.codes < periods[0])),
                np.isin(self.codes, periods),
            )


def _site_name(value: object) -> str:
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def times_in(values: pd.Series) -> pd.DatetimeIndex | None:
    """Also of years and months, and of dates however few they are. A site taken for one would never be held out,
    and a period taken for a site would train on its future."""
    name, is_number = str(values.name), values.dtype.kind in "iuf"
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(object).infer_objects()
    if values.isna().all():
        return None
    is_time = names_a_time(name, values)
    if is_number and names_a_place(name) and not is_time:
        return None
    if (times := as_times(values)) is not None:
        return times
    texts = values.astype(object).map(_site_name, na_action="ignore")
    known = texts.dropna().unique()
    # Digits may as well be a site's code.
    for form, digits in _DIGITS.items() if is_number or is_time else ():
        if all(map(digits.fullmatch, known)):
            return pd.DatetimeIndex(pd.to_datetime(texts, format=form, errors="coerce"))
    if all(ISO_DATE.fullmatch(text) or WRITTEN_PERIOD.fullmatch(text) for text in known):
        with suppress(UnspurError):  # 2015-16 is no month.
            return read_times(texts, None)
    return None


def _are_scored(codes: np.ndarray, label: Label) -> np.ndarray:
    known = codes >= 0
    has_rows = np.bincount(codes[known]) >= _FEWEST_ROWS
    rows = pd.Series(label.values[known]).groupby(codes[known])
    if not label.task.has_classes:
        return has_rows & (rows.nunique().to_numpy() > 1)
    return has_rows & ((rows.value_counts() >= _FEWEST_OF_A_CLASS).groupby(level=0).sum().to_numpy() >= 2)


def site_scores(
    sites: Sites, label: Label, rows: np.ndarray, prediction: Prediction, metric: Metric
) -> dict[int, float]:
    """Of each site among the held-out `rows`, which the `prediction` is of."""
    return {
        int(site): metric.value(
            label.take(rows[own]), prediction.values[own], np.ones(len(own)), prediction.prior
        )
        for site, own in pd.Series(rows).groupby(sites.codes[rows]).indices.items()
    }


def forecast(scores: np.ndarray, metric: Metric) -> Forecast | None:
    """Student's prediction interval for one more draw."""
    if (count := len(scores)) < FEWEST_SITES_TO_FORECAST:
        return None
    margin = student.isf(TAIL, count - 1) * scores.std(ddof=1) * np.sqrt(1 + 1 / count)
    low, high = np.clip([scores.mean() - margin, scores.mean() + margin], metric.floor, metric.ceiling)
    return {"low": float(low), "high": float(high)}


def _mean_gain(gains: np.ndarray) -> Estimate:
    mean, count = float(gains.mean()), len(gains)
    if count < 2:
        return {"value": mean, "low": None, "high": None}
    margin = float(student.isf(TAIL, count - 1) * gains.std(ddof=1) / np.sqrt(count))
    return {"value": mean, "low": mean - margin, "high": mean + margin}


def summarise_across(
    sites: Sites, scores: Mapping[str, Mapping[int, float]], metric: Metric, unit: float, n_fits: int
) -> Across:
    """The highest mean wins, but the plain model keeps a near tie."""
    scored, sizes = np.flatnonzero(sites.is_scored).tolist(), np.bincount(sites.codes[sites.codes >= 0])
    table = {name: np.array([own[site] for site in scored]) for name, own in scores.items()}
    models = [
        AcrossModel(
            name=name,
            mean=float(own.mean()),
            forecast=forecast(own, metric),
            gain=_mean_gain(own - table["plain"]),
            sites=[
                SiteScore(name=site, rows=int(sizes[at]), score=scores[name].get(at))
                for at, site in enumerate(sites.names)
            ],
        )
        for name, own in table.items()
    ]
    best = max(models, key=lambda model: model["mean"])
    return {
        "of": sites.name,
        "unit": sites.unit,
        "scored": len(scored),
        "fits": n_fits,
        "models": models,
        "recommended": best["name"] if best["gain"]["value"] > _LEAST_LEAD * unit else "plain",
        "at_known_sites": None,
    }
