"""The metrics that `metric=` can name. A new one is a subclass of `Metric`, and an entry in `METRICS`."""

import copy

import numpy as np
from scipy.special import xlogy

from .._data.label import Label
from .._errors import UnspurError
from .metric import ErrorMetric, Metric, implied_prior, is_right, label_variance, probabilities
from .ranking import RankingMetric, Tangent, share_below

_LEAST_PROBABILITY = 1e-15
_WINDOW_ERRORS, _LEAST_WINDOW = 2.0, 0.2  # the second as a share of the room on either side


class BalancedAccuracy(Metric):
    """The mean over the classes of the share of their rows that are found."""

    name = "balanced_accuracy"
    words = "balanced accuracy"
    task = "classification"
    floor, ceiling = 0.0, 1.0
    is_share = True
    divides_by_prior = has_equal_strata = True

    def row_scores(
        self, label: Label, prediction: np.ndarray, weights: np.ndarray, prior: np.ndarray | None = None
    ) -> np.ndarray:
        if prediction.ndim == 2:
            prediction = probabilities(prediction, "Balanced accuracy")
            prior = implied_prior(label, prediction, weights) if prior is None else prior
            prediction = (prediction / np.where(prior > 0, prior, np.inf)).argmax(axis=1)
        return is_right(label, prediction)

    def baseline(self, label: Label, weights: np.ndarray) -> float:
        return 1 / len(np.unique(label.values))


class Accuracy(Metric):
    """The share of rows whose most probable class is their own."""

    name = "accuracy"
    words = "accuracy"
    task = "classification"
    floor, ceiling = 0.0, 1.0
    is_share = True

    def row_scores(
        self, label: Label, prediction: np.ndarray, weights: np.ndarray, prior: np.ndarray | None = None
    ) -> np.ndarray:
        return is_right(label, prediction)

    def baseline(self, label: Label, weights: np.ndarray) -> float:
        return float(np.bincount(label.values, weights).max() / weights.sum())


class AveragePrecision(RankingMetric):
    """The mean, over the positive rows, of the precision at each one's score."""

    name = "average_precision"
    words = "average precision"
    depends_on_positive = True

    def tangent(self, positives: np.ndarray, negatives: np.ndarray, n_negatives: float) -> Tangent:
        total, called = positives.sum(), (positives + negatives).cumsum()
        precision = np.where(called > 0, positives.cumsum() / called.clip(1e-300), 1)
        value, pull = float(positives @ precision / total), positives / called.clip(1e-300)
        # A row changes the precision of every positive that is ranked with it or below.
        raised, lowered = ((pull * share)[::-1].cumsum()[::-1] for share in (1 - precision, precision))
        return Tangent(value, (precision + raised - value) / total, -lowered / total)

    def baseline(self, label: Label, weights: np.ndarray) -> float:
        totals = np.bincount(label.values, weights, 2)
        return float(
            totals[label.positive] / totals.sum() if label.n_classes == 2 else 1 / np.count_nonzero(totals)
        )


class NegBrierScore(Metric):
    """The mean squared error of the probabilities, negated so that higher is better.

    As in scikit-learn, it is summed over the classes, and halved if there are two.
    """

    name = "neg_brier_score"
    words = "negative Brier score"
    task = "classification"
    floor, ceiling = -2.0, 0.0
    decimals = 3

    def row_scores(
        self, label: Label, prediction: np.ndarray, weights: np.ndarray, prior: np.ndarray | None = None
    ) -> np.ndarray:
        own = probabilities(prediction, "The Brier score")[np.arange(len(label)), label.values]
        return (2 * own - 1 - np.square(prediction).sum(axis=1)) * (0.5 if label.n_classes == 2 else 1)

    def baseline(self, label: Label, weights: np.ndarray) -> float:
        shares = np.bincount(label.values, weights) / weights.sum()
        return float(shares @ shares - 1) * (0.5 if label.n_classes == 2 else 1)

    def unit(self, label: Label, weights: np.ndarray) -> float:
        """From guessing to perfect is half of the scale, as it is in balanced accuracy."""
        return -2 * self.baseline(label, weights)


class NegLogLoss(Metric):
    """The mean log-probability of each row's own class."""

    name = "neg_log_loss"
    words = "negative log loss"
    task = "classification"
    ceiling = 0.0

    def row_scores(
        self, label: Label, prediction: np.ndarray, weights: np.ndarray, prior: np.ndarray | None = None
    ) -> np.ndarray:
        own = probabilities(prediction, "Log loss")[np.arange(len(label)), label.values]
        return np.log(own.clip(_LEAST_PROBABILITY))

    def baseline(self, label: Label, weights: np.ndarray) -> float:
        shares = np.bincount(label.values, weights) / weights.sum()
        return float(xlogy(shares, shares).sum())


class RocAuc(RankingMetric):
    """The chance that a positive row is ranked above a negative one."""

    name, aliases = "roc_auc", ("roc_auc_ovr",)
    words = "ROC AUC"

    def tangent(self, positives: np.ndarray, negatives: np.ndarray, n_negatives: float) -> Tangent:
        beaten, beating = share_below(negatives), 1 - share_below(positives)
        value = float(positives @ beaten / positives.sum())
        return Tangent(value, (beaten - value) / positives.sum(), (beating - value) / negatives.sum())

    def baseline(self, label: Label, weights: np.ndarray) -> float:
        return 0.5


class SensitivityAtSpecificity(RankingMetric):
    """The share of the positives that are found, at the lowest threshold that keeps a stated specificity."""

    depends_on_positive = True

    def __init__(self, specificity: float = 0.9) -> None:
        self.name = f"sensitivity_at_specificity:{specificity:g}"
        self.words = f"sensitivity at {100 * specificity:g}% specificity"
        self._allowed = 1 - specificity

    def with_argument(self, argument: str) -> Metric:
        if not (argument.replace(".", "", 1).isdecimal() and 0 < float(argument) < 1):
            raise UnspurError(
                f"The specificity is {argument!r}. Give a share between 0 and 1, as in {self.name}."
            )
        return SensitivityAtSpecificity(float(argument))

    def tangent(self, positives: np.ndarray, negatives: np.ndarray, n_negatives: float) -> Tangent:
        found, false = (np.append(0, each.cumsum() / each.sum()) for each in (positives, negatives))
        allowed, room = self._allowed, min(self._allowed, 1 - self._allowed)
        n_called = int(np.searchsorted(false, allowed + 1e-12, side="right")) - 1
        # The negatives set the threshold, so they count by the ROC curve's slope there.
        window = np.clip(_WINDOW_ERRORS * np.sqrt(room / n_negatives), _LEAST_WINDOW * room, room)
        slope = np.ptp(np.interp([allowed - window, allowed + window], false, found)) / (2 * window)
        is_called = np.arange(len(positives)) < n_called
        return Tangent(
            float(found[n_called]),
            (is_called - found[n_called]) / positives.sum(),
            slope * (false[n_called] - is_called) / negatives.sum(),
        )

    def baseline(self, label: Label, weights: np.ndarray) -> float:
        """That of calling rows at random."""
        return self._allowed


class R2(ErrorMetric):
    """The share of the label's variance that the predictions explain."""

    name = "r2"
    words = "R²"
    ceiling = 1.0

    def losses(self, label: Label, prediction: np.ndarray, weights: np.ndarray) -> np.ndarray:
        errors, variance = np.square(label.values - prediction), label_variance(label, weights)
        return errors / variance if variance else np.where(errors, 1.0, 0.0)

    def scale_effects(self, label: Label, weights: np.ndarray) -> np.ndarray:
        squares = np.square(label.values - np.average(label.values, weights=weights))
        return squares / (label_variance(label, weights) or 1) - 1

    def baseline(self, label: Label, weights: np.ndarray) -> float:
        return 0.0


class NegMeanAbsoluteError(ErrorMetric):
    """The mean absolute error, negated so that higher is better."""

    name = "neg_mean_absolute_error"
    words = "negative mean absolute error"

    def losses(self, label: Label, prediction: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.abs(label.values - prediction)

    def baseline(self, label: Label, weights: np.ndarray) -> float:
        order = np.argsort(label.values)
        median = label.values[order[np.searchsorted(weights[order].cumsum(), weights.sum() / 2)]]
        return -float(np.average(np.abs(label.values - median), weights=weights))


class NegMeanSquaredError(ErrorMetric):
    """The mean squared error, negated so that higher is better."""

    name = "neg_mean_squared_error"
    words = "negative mean squared error"

    def losses(self, label: Label, prediction: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.square(label.values - prediction)

    def baseline(self, label: Label, weights: np.ndarray) -> float:
        return -label_variance(label, weights)


# The first of each task is its default.
METRICS: tuple[Metric, ...] = (
    BalancedAccuracy(),
    Accuracy(),
    AveragePrecision(),
    NegBrierScore(),
    NegLogLoss(),
    RocAuc(),
    SensitivityAtSpecificity(),
    R2(),
    NegMeanAbsoluteError(),
    NegMeanSquaredError(),
)


def choose_metric(name: str, label: Label) -> Metric:
    """The metric of this name, or for "auto" the default of the label's task. Its words name the positive class."""
    metric = metric_for_task(name, label.task.name)
    if metric.depends_on_positive and label.n_classes == 2:
        label.check_positive(metric.words)
        metric = copy.copy(metric)
        metric.words += f" for {label.name}={label.positive_class}"
    return metric


def metric_for_task(name: str, task: str) -> Metric:
    """The same, before any label is read. `task` is "classification" or "regression"."""
    options = [metric for metric in METRICS if metric.task == task]
    word, colon, argument = str(name).partition(":")
    for metric in options:
        if word in (metric.name.partition(":")[0], *metric.aliases) or name == "auto":
            return metric.with_argument(argument) if colon else metric
    kind = "classes" if task == "classification" else "values"
    names = f"{', '.join(metric.name for metric in options)} or auto"
    if any(word == metric.name.partition(":")[0] for metric in METRICS):
        raise UnspurError(f"The metric {name!r} is not one for {kind}. Use {names}.")
    if loss := next((metric for metric in options if metric.name.startswith(f"neg_{word}")), None):
        raise UnspurError(f"There is no metric {name!r}. Higher is always better here, so use {loss.name}.")
    raise UnspurError(f"There is no metric {name!r}. For {kind}, use {names}.")
