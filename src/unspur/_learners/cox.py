"""A cross-fitted Cox model with a ridge penalty. It only serves to undo censoring, and is never saved."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .folds import DEFAULT_FOLDS, make_folds
from .lbfgs import minimise
from .sampling import MANY_ROWS, at_most

# For standardised features. Held-out rows choose one, and the first leaves only the sites' effects.
_PENALTIES = (1e12, 1000.0, 100.0, 10.0, 1.0)
_SITE_PENALTY = 4.0  # A site's log hazard ratio has a normal prior with a standard deviation of 0.5.
_MOST_LOG_RATIO = 30.0


@dataclass(frozen=True, eq=False)
class TimedRows:
    features: Any  # a dense or sparse matrix
    sites: np.ndarray
    n_sites: int
    times: np.ndarray
    had_event: np.ndarray
    weights: np.ndarray  # all positive

    def take(self, index: np.ndarray) -> "TimedRows":
        """These rows, in order of time, which the methods below need."""
        index = index[np.argsort(self.times[index], kind="stable")]
        names = ("features", "sites", "times", "had_event", "weights")
        return replace(self, **{name: getattr(self, name)[index] for name in names})

    def log_ratios(self, coef: np.ndarray) -> np.ndarray:
        """The coefficients are the sites', and then the features'."""
        found = coef[self.sites] + self.features @ coef[self.n_sites :]
        return found.clip(-_MOST_LOG_RATIO, _MOST_LOG_RATIO)

    @cached_property
    def _ties(self) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the first and the last row with the same time."""
        return np.searchsorted(self.times, self.times), np.searchsorted(self.times, self.times, "right") - 1

    def _at_risk(self, log_ratios: np.ndarray) -> np.ndarray:
        return (self.weights * np.exp(log_ratios))[::-1].cumsum()[::-1][self._ties[0]]

    def baseline(self, log_ratios: np.ndarray) -> np.ndarray:
        """Breslow's estimate of the cumulative baseline hazard, at each row's time."""
        return (self.weights * self.had_event / self._at_risk(log_ratios)).cumsum()[self._ties[1]]

    def loss(self, coef: np.ndarray) -> tuple[float, np.ndarray]:
        """The negative log partial likelihood, and its gradient."""
        log_ratios, events = self.log_ratios(coef), self.weights * self.had_event
        errors = self.weights * np.exp(log_ratios) * self.baseline(log_ratios) - events
        gradient = np.append(np.bincount(self.sites, errors, self.n_sites), self.features.T @ errors)
        return float(events @ (np.log(self._at_risk(log_ratios)) - log_ratios)), gradient


def hazard_between(
    rows: TimedRows, start: np.ndarray, end: float, groups: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """Each row's cumulative hazard after its `start`, up to the `end`, from a model that never saw its group.

    Also gives what the features add to the held-out log partial likelihood.
    """
    rows = replace(rows, weights=rows.weights / rows.weights.mean())
    losses, hazards = np.zeros(len(_PENALTIES)), np.zeros((len(_PENALTIES), len(start)))
    for train, held_out in make_folds(rows.had_event.astype(np.intp), groups, DEFAULT_FOLDS, rng):
        held_out = held_out[np.argsort(rows.times[held_out], kind="stable")]
        seen, unseen = rows.take(at_most(train, MANY_ROWS, rng)), rows.take(held_out)
        coef = np.zeros(rows.n_sites + rows.features.shape[1])
        for at, penalty in enumerate(_PENALTIES):
            coef = _fitted(seen, penalty, coef)
            baseline = np.append(0, seen.baseline(seen.log_ratios(coef)))
            before, by_end = (
                baseline[np.searchsorted(seen.times, t, "right")] for t in (start[held_out], end)
            )
            hazards[at, held_out] = (by_end - before) * np.exp(unseen.log_ratios(coef))
            losses[at] += unseen.loss(coef)[0]
    return hazards[losses.argmin()], float(losses[0] - losses.min())


def _fitted(rows: TimedRows, penalty: float, start: np.ndarray) -> np.ndarray:
    """Each coefficient is measured in a guess at its standard error, which makes the solver converge quickly."""
    n_features, events = rows.features.shape[1], rows.weights * rows.had_event
    penalties = np.repeat([_SITE_PENALTY, penalty], [rows.n_sites, n_features])
    squares = rows.features.power(2) if hasattr(rows.features, "power") else np.square(rows.features)
    information = np.append(np.bincount(rows.sites, events, rows.n_sites), squares.T @ events)
    units = (information + penalties) ** -0.5

    def objective(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        coef = scaled * units
        loss, gradient = rows.loss(coef)
        return loss + penalties @ np.square(coef) / 2, (gradient + penalties * coef) * units

    return minimise(objective, start / units, gtol=0.01) * units
