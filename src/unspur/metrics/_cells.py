"""Cells, the pairs of label and nuisance on which a model is scored, and the worst case over them."""

from dataclasses import dataclass

import numpy as np

from .._data.label import Label
from .._data.task import class_shares, quantile_bins
from .._errors import UnspurError
from .._nuisance.bins import cell_counts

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
_PULL, _SAME_PRIOR = 0.002, 0.7  # the second in log odds: a factor of two
_ROWS_A_FINE_RANGE, _MOST_FINE_RANGES = 40, 500
_LEAST_PROBABILITY = 1e-15


def choose_metric(metric: str, label: Label) -> str:
    options = VALUE_METRICS if label.classes is None else CLASS_METRICS
    if metric != "auto" and metric not in options:
        kind = "values" if label.classes is None else "classes"
        raise UnspurError(f"The metric {metric!r} is not one for {kind}. Use {', '.join(options)} or auto.")
    return options[0] if metric == "auto" else metric


def strata_shares(totals: np.ndarray, metric: str) -> np.ndarray:
    """Of each stratum in the metric, from its rows' total weight."""
    return np.full(len(totals), 1 / len(totals)) if metric == "balanced_accuracy" else totals / totals.sum()


def implied_prior(label: Label, probabilities: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The classes' shares that the probabilities assume: those of these rows, unless they clearly carry others.

    Under its own prior π, a calibrated model's mean probability is π. So π is the stationary distribution of the
    matrix of mean probabilities in each class.
    """
    observed = class_shares(label.values, weights, probabilities.shape[1])
    seen = np.flatnonzero(observed)
    sums = np.column_stack([np.bincount(label.values, weights * probabilities[:, k])[seen] for k in seen])
    # A nearly perfect model says nothing of its prior, so a slight pull toward the rows' own settles it.
    means = sums / sums.sum(axis=1, keepdims=True).clip(1e-300)
    system = (1 + _PULL) * np.eye(len(seen)) - means.T
    if not _tell_classes_apart(label.values, probabilities, means, seen):
        return observed
    implied, equal = np.zeros(len(observed)), (observed > 0) / len(seen)
    implied[seen] = np.linalg.solve(system, _PULL * observed[seen]).clip(1e-12)

    def distance(prior: np.ndarray) -> float:
        return float(np.ptp(np.log(implied[seen] / prior[seen])))

    # A class with a handful of rows can make any prior look wrong.
    noise = 2 / np.sqrt(np.bincount(label.values)[seen].min())
    if distance(equal) + noise / 2 < min(distance(observed), _SAME_PRIOR + noise):
        return equal if distance(observed) > _SAME_PRIOR / 3 else observed
    return observed if distance(observed) < _SAME_PRIOR + noise else implied / implied.sum()


def _tell_classes_apart(
    codes: np.ndarray, probabilities: np.ndarray, means: np.ndarray, seen: np.ndarray
) -> bool:
    """Whether some class's probability is surely higher in its own rows. Guesses carry no prior."""
    counts = np.bincount(codes)[seen]
    leads = np.diag(means) - counts @ means / counts.sum()
    return bool((leads > 3 * probabilities.std(axis=0)[seen] * np.sqrt(1 / counts - 1 / counts.sum())).any())


def row_scores(
    label: Label, prediction: np.ndarray, metric: str, weights: np.ndarray, prior: np.ndarray | None = None
) -> np.ndarray:
    """Each row's part of the metric, higher being better.

    `prediction` holds values, class codes, or one probability a class under `prior` (by default, the implied one).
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
        prior = implied_prior(label, prediction, weights) if prior is None else prior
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
        shares = strata_shares(totals.sum(axis=1), metric)
        return cls(sums / np.where(totals > 0, totals, np.nan), totals, shares)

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
