"""Cells, the pairs of label and nuisance on which a model is scored, and the worst case over them."""

from dataclasses import dataclass

import numpy as np

from .._errors import UnspurError
from .._learners.labels import Label, quantile_bins
from .association import find_association
from .bins import Bins, cell_counts, column_bins, levels_of
from .encoding import Nuisance

CLASS_METRICS = ("balanced_accuracy", "accuracy", "neg_log_loss")
VALUE_METRICS = ("r2", "neg_mean_squared_error")
METRIC_WORDS = {
    "balanced_accuracy": "balanced accuracy",
    "accuracy": "accuracy",
    "neg_log_loss": "negative log loss",
    "r2": "R²",
    "neg_mean_squared_error": "negative mean squared error",
}
FEWEST_ROWS_A_CELL = 10
_MOST_COLUMNS_TRIED_ALONE = 12
_ROWS_A_FINE_RANGE, _MOST_FINE_RANGES = 40, 500
_LEAST_PROBABILITY = 1e-15


def choose_metric(metric: str, label: Label) -> str:
    options = VALUE_METRICS if label.classes is None else CLASS_METRICS
    if metric != "auto" and metric not in options:
        kind = "values" if label.classes is None else "classes"
        raise UnspurError(f"The metric {metric!r} is not one for {kind}. Use {', '.join(options)} or auto.")
    return options[0] if metric == "auto" else metric


def nuisance_bins(label: Label, nuisance: Nuisance, groups: np.ndarray | None = None) -> Bins:
    """Levels if they are few, ranges of a single number, or else ranges of the held-out statistic."""
    n_strata = len(label.strata()[1])
    if levels := levels_of(nuisance, n_strata):
        return levels
    if len(nuisance.columns) == 1:
        return column_bins(nuisance.columns[0], n_strata)
    groups = np.arange(len(label)) if groups is None else groups
    return find_association(label.compact(), nuisance, groups, np.ones(len(label)), seed=0).bins


def single_column_bins(label: Label, nuisance: Nuisance, bins: Bins) -> dict[str, Bins]:
    """The statistic's bins miss a column that does not go with the label today, so each is also tried alone."""
    if bins.kind != "statistic" or len(nuisance.columns) > _MOST_COLUMNS_TRIED_ALONE:
        return {}
    strata, names = label.compact().strata()
    alone = {column.name: column_bins(column, len(names)) for column in nuisance.columns}
    return {
        name: own for name, own in alone.items() if cell_counts(strata, own.codes).min() >= FEWEST_ROWS_A_CELL
    }


def row_scores(
    label: Label, prediction: np.ndarray, metric: str, weights: np.ndarray, prior: np.ndarray | None = None
) -> np.ndarray:
    """Each row's part of the metric, higher being better.

    `prediction` holds values, class codes, or one probability a class under `prior` (by default, the labels' own).
    """
    if label.classes is None:
        errors = _at_fixed_label(np.square(label.values - prediction), label, weights)
        if metric != "r2":
            return -errors
        spread = np.average(
            np.square(label.values - np.average(label.values, weights=weights)), weights=weights
        )
        return 1 - errors / spread if spread else np.where(errors, 0.0, 1.0)
    if prediction.ndim == 1:
        if metric == "neg_log_loss":
            raise UnspurError(
                "Log loss needs probabilities, but classes were given. Give one probability a class."
            )
        return (prediction == label.values).astype(float)
    if metric == "neg_log_loss":
        return np.log(prediction[np.arange(len(label)), label.values].clip(_LEAST_PROBABILITY))
    if metric == "balanced_accuracy":
        prior = np.bincount(label.values, weights, len(label.classes)) if prior is None else prior
        prediction = prediction / np.where(prior > 0, prior, np.inf)
    return (prediction.argmax(axis=1) == label.values).astype(float)


def _at_fixed_label(errors: np.ndarray, label: Label, weights: np.ndarray) -> np.ndarray:
    """Take out what the label's place within its range explains: a shift moves the nuisance, never the label."""
    n_ranges = min(len(label) // _ROWS_A_FINE_RANGE, _MOST_FINE_RANGES)
    if n_ranges < 10:
        return errors
    coarse = label.strata()[0]
    fine = coarse * n_ranges + quantile_bins(label.values, n_ranges)[0]

    def means(codes: np.ndarray) -> np.ndarray:
        return (np.bincount(codes, weights * errors) / np.bincount(codes, weights).clip(1e-300))[codes]

    return errors - means(fine) + means(coarse)


@dataclass(frozen=True)
class CellScores:
    """Tables with a row for each stratum of the label and a column for each bin of the nuisance."""

    means: np.ndarray  # NaN in an empty cell
    totals: np.ndarray  # of the weights
    shares: np.ndarray  # of each stratum in the metric

    @classmethod
    def of(
        cls, label: Label, bins: np.ndarray, scores: np.ndarray, metric: str, weights: np.ndarray
    ) -> "CellScores":
        strata = label.strata()[0]
        totals = cell_counts(strata, bins, weights)
        present = totals.sum(axis=1) > 0
        totals, sums = totals[present], cell_counts(strata, bins, weights * scores)[present]
        shares = np.ones(len(totals)) if metric == "balanced_accuracy" else totals.sum(axis=1)
        return cls(sums / np.where(totals > 0, totals, np.nan), totals, shares / shares.sum())

    @property
    def today(self) -> float:
        return float(self.shares @ (np.nansum(self.means * self.totals, axis=1) / self.totals.sum(axis=1)))

    @property
    def worst_case(self) -> float:
        """Σ p(y) min over z: a shift can move each class to the bin that suits the model least."""
        return float(self.shares @ np.nanmin(self.means, axis=1))

    @property
    def worst_cell(self) -> float:
        return float(np.nanmin(self.means))
