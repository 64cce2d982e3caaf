"""The interface of a metric, and the steps that several metrics share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from .._data.label import Label
from .._data.task import class_shares
from .._errors import UnspurError

_PULL = 0.002  # toward the observed shares, when the prior of some probabilities is inferred
_SAME_PRIOR = 0.7  # Priors whose log odds differ by less, which is a factor of two, count as the same.
_ROWS_A_FINE_RANGE, _MOST_FINE_RANGES = 40, 500


class Metric(ABC):
    """A score of predictions, higher being better. `catalogue.py` has them all.

    The cells, the shifts and their intervals all take a metric to be Σ share(y) · mean of `row_scores` in y.
    One that is no mean over rows, such as ROC AUC, is a `RankingMetric`.
    """

    name: str  # as in `metric=`, and scikit-learn's
    aliases: ClassVar[tuple[str, ...]] = ()
    words: str  # as in a sentence
    task: ClassVar[str]  # "classification" or "regression"
    floor: ClassVar[float] = -np.inf
    ceiling: ClassVar[float]
    # Whether a row is right or wrong. The score is then shown in %, and gets a binomial's intervals.
    is_share: ClassVar[bool] = False
    # Whether it takes the class with the largest p(y | x) / p(y), which need not be the most probable one.
    divides_by_prior: ClassVar[bool] = False
    has_equal_strata: ClassVar[bool] = False  # whether each class counts alike, however many rows it has
    is_mean: ClassVar[bool] = True  # whether it is a mean over rows, whose scores no shift changes
    depends_on_positive: ClassVar[bool] = False  # whether it changes if two classes swap roles
    decimals: ClassVar[int] = 2  # that a report shows of a score near 1

    @abstractmethod
    def row_scores(
        self, label: Label, prediction: np.ndarray, weights: np.ndarray, prior: np.ndarray | None = None
    ) -> np.ndarray:
        """Each row's score, of which the metric is a weighted mean.

        `prediction` holds values, class codes, or one probability a class under `prior` (by default, the implied one).
        A ranking metric also takes columns of scores. `is_right` and `probabilities` refuse what they cannot use.
        """

    @abstractmethod
    def baseline(self, label: Label, weights: np.ndarray) -> float:
        """The score of the best constant prediction, which no shift can change."""

    def stratum_shares(self, totals: np.ndarray) -> np.ndarray:
        """Each stratum's share of the metric, from its rows' total weight."""
        return np.full(len(totals), 1 / len(totals)) if self.has_equal_strata else totals / totals.sum()

    def with_argument(self, argument: str) -> "Metric":
        """For a name such as `sensitivity_at_specificity:0.8`."""
        raise UnspurError(f"The metric {self.name} takes nothing after a colon. Leave out ':{argument}'.")

    def label_effects(self, label: Label, prediction: np.ndarray, weights: np.ndarray) -> np.ndarray | float:
        """What each row's label adds to the metric's sampling error, and `row_scores` leaves out."""
        return 0.0

    def scale_effects(self, label: Label, weights: np.ndarray) -> np.ndarray | float:
        """For a loss that is divided by the label's variance, each row's relative influence on that variance."""
        return 0.0

    def unit(self, label: Label, weights: np.ndarray) -> float:
        """The difference in score that counts as a hundred points. The verdicts' margins are fractions of it."""
        return 1.0

    def value(
        self, label: Label, prediction: np.ndarray, weights: np.ndarray, prior: np.ndarray | None = None
    ) -> float:
        """The metric of these rows under these weights."""
        strata = label.compact().strata()[0]
        totals = np.bincount(strata, weights)
        sums = np.bincount(strata, weights * self.row_scores(label, prediction, weights, prior))
        return float(self.stratum_shares(totals[totals > 0]) @ (sums[totals > 0] / totals[totals > 0]))


class ErrorMetric(Metric):
    """The mean loss of predicted values, negated."""

    task = "regression"
    ceiling = 0.0

    @abstractmethod
    def losses(self, label: Label, prediction: np.ndarray, weights: np.ndarray) -> np.ndarray: ...

    def row_scores(
        self, label: Label, prediction: np.ndarray, weights: np.ndarray, prior: np.ndarray | None = None
    ) -> np.ndarray:
        return self.ceiling - at_fixed_label(self.losses(label, prediction, weights), label, weights)

    def label_effects(self, label: Label, prediction: np.ndarray, weights: np.ndarray) -> np.ndarray:
        losses = self.losses(label, prediction, weights)
        return at_fixed_label(losses, label, weights) - losses

    def unit(self, label: Label, weights: np.ndarray) -> float:
        return self.ceiling - self.baseline(label, weights)


def is_right(label: Label, prediction: np.ndarray) -> np.ndarray:
    """1 where the class, or the one with the highest column, is the row's own, and else 0."""
    codes = prediction if prediction.ndim == 1 else probabilities(prediction, "Accuracy").argmax(axis=1)
    return (codes == label.values).astype(float)


def are_probabilities(prediction: np.ndarray) -> bool:
    """Each row of probabilities adds up to 1, and no row of scores that only rank has a positive sum."""
    return prediction.ndim == 2 and bool(prediction[0].sum() > 0.5)


def probabilities(prediction: np.ndarray, needed_by: str) -> np.ndarray:
    """The prediction if it holds probabilities. Classes, and scores that only rank, are refused."""
    if prediction.ndim == 1:
        raise UnspurError(
            f"{needed_by} needs probabilities, but classes were given. Give one probability a class."
        )
    if not are_probabilities(prediction):
        raise UnspurError(
            f"{needed_by} cannot be computed, since the predictions hold neither classes nor probabilities. Points "
            "and logits are not probabilities, but they rank the rows: give metric='roc_auc' (--metric roc_auc) or "
            "another metric that ranks, or cut them into classes. If the label is a quantity, set the task to "
            "regression. If they are classes that these rows lack, list every class in `classes`."
        )
    return prediction


def label_variance(label: Label, weights: np.ndarray) -> float:
    mean = np.average(label.values, weights=weights)
    return float(np.average(np.square(label.values - mean), weights=weights))


def at_fixed_label(errors: np.ndarray, label: Label, weights: np.ndarray) -> np.ndarray:
    """Adjust the errors for the label's exact value within its stratum, since a shift never moves the label."""
    n_ranges = min(len(label) // _ROWS_A_FINE_RANGE, _MOST_FINE_RANGES)
    if n_ranges < 10:
        return errors
    coarse = label.strata()[0]
    fine = coarse * n_ranges + label.strata(_ROWS_A_FINE_RANGE, _MOST_FINE_RANGES)[0]

    def sums(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
        return np.bincount(codes, values)[codes]

    # Each range's mean leaves the row itself out. It would otherwise absorb part of that row's level's effect.
    others, weight_of_others = (sums(each, fine) - each for each in (weights * errors, weights))
    has_others = weight_of_others > 1e-9 * weights
    effects = np.where(has_others, others / np.where(has_others, weight_of_others, 1), errors)
    return errors - effects + sums(weights * effects, coarse) / sums(weights, coarse).clip(1e-300)


def implied_prior(label: Label, probabilities: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The class prior that the probabilities assume: the rows' own shares, unless the probabilities contradict them.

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

    # Two standard errors of the rarest class's log odds. With few rows in it, any prior can look wrong.
    noise = 2 / np.sqrt(np.bincount(label.values)[seen].min())
    if distance(equal) + noise / 2 < min(distance(observed), _SAME_PRIOR + noise):
        return equal if distance(observed) > _SAME_PRIOR / 3 else observed
    return observed if distance(observed) < _SAME_PRIOR + noise else implied / implied.sum()


def _tell_classes_apart(
    codes: np.ndarray, probabilities: np.ndarray, means: np.ndarray, seen: np.ndarray
) -> bool:
    """Whether some class's probability is significantly higher in its own rows. If not, no prior can be inferred."""
    counts = np.bincount(codes)[seen]
    leads = np.diag(means) - counts @ means / counts.sum()
    return bool((leads > 3 * probabilities.std(axis=0)[seen] * np.sqrt(1 / counts - 1 / counts.sum())).any())


@dataclass(frozen=True)
class Prediction:
    """Values, class codes, or one probability a class under `prior` (by default, the one that they imply)."""

    name: str
    values: np.ndarray
    prior: np.ndarray | None = None
    is_ours: bool = False  # whether an unspur model's `predict` takes the most probable class of these
