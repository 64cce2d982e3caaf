"""Classification and regression: every computation on a label that has a version for each.

A model's scores are always a matrix: one logit for two classes, centred log-probabilities for more, and the values
themselves for regression. A target holds class codes, or values.

Code elsewhere calls these methods and does not ask which task it has. Only a feature that exists for one task alone,
such as a threshold, is guarded by `task.has_classes`.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd
from scipy.special import log_softmax
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, is_classifier

from .._errors import UnspurError, listing
from .ranks import quantile_bins, splines

# Single precision has seven digits. If the label's mean is this many standard deviations from 0, only four are left.
_LARGE_MEAN = 1000
_OFFSET_MARGIN = 10  # standard deviations above zero, where a logarithmic link is nearly linear


class Task(ABC):
    name: ClassVar[Literal["classification", "regression"]]  # as in `task=`
    has_classes: ClassVar[bool]
    score_name: ClassVar[str]  # what `row_scores` average to, if the classes have equal weights
    prediction_range: ClassVar[tuple[float, float]]
    n_classes: int  # 0 for values

    @property
    def n_outputs(self) -> int:
        """The number of columns in the label's scores."""
        return self.n_classes if self.n_classes > 2 else 1

    # The target in the forms that models and tests take

    @abstractmethod
    def design(self, target: np.ndarray) -> np.ndarray:
        """The target as a matrix: an indicator for each class, or the values."""

    @abstractmethod
    def as_number(self, target: np.ndarray) -> np.ndarray:
        """One number a row, for a correlation: the value, or the indicator of the commonest class."""

    @abstractmethod
    def nonparametric(self, target: np.ndarray) -> np.ndarray:
        """The outcome for a test that outliers must not decide: consecutive class codes, or ranks."""

    @abstractmethod
    def standardised(self, target: np.ndarray) -> np.ndarray:
        """Values with mean 0 and variance 1. Class codes are unchanged."""

    @abstractmethod
    def unit(self, target: np.ndarray, shares: np.ndarray) -> tuple[float, float]:
        """The weighted centre and the spread that put the target on a standard scale."""

    @abstractmethod
    def offset(self, target: np.ndarray) -> float:
        """What to subtract from the target before a learner trains on it in single precision."""

    # Conditioning on the target

    @abstractmethod
    def strata(
        self, target: np.ndarray, classes: np.ndarray, rows_a_stratum: int, most: int
    ) -> tuple[np.ndarray, list[str]]:
        """Each row's stratum, and the strata's names."""

    @abstractmethod
    def class_codes(self, target: np.ndarray) -> np.ndarray:
        """Each row's class. All values count as one class."""

    @abstractmethod
    def class_totals(self, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """What to divide each row's weight by, so that the classes have equal totals. For values it is 1."""

    @abstractmethod
    def residuals(self, columns: np.ndarray, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Each column less its conditional mean given the target."""

    # Fitting

    @property
    @abstractmethod
    def boosting_objective(self) -> dict[str, Any]:
        """The settings with which LightGBM minimises the `losses`."""

    @abstractmethod
    def losses(self, scores: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Each row's loss in training."""

    @abstractmethod
    def constant(self, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The best scores for a model that sees no features."""

    @abstractmethod
    def prior(
        self, wanted: Any, classes: np.ndarray, target: np.ndarray, weights: np.ndarray
    ) -> np.ndarray | None:
        """The classes' shares that predictions assume. `wanted` is the user's `class_prior`."""

    @abstractmethod
    def floor(self, target: np.ndarray) -> float:
        """The lowest score that a model may give."""

    # Reading a model's scores

    @abstractmethod
    def predictions(self, scores: np.ndarray, prior: np.ndarray | None) -> np.ndarray:
        """The inverse link: probabilities under the prior, or values."""

    @abstractmethod
    def decisions(self, scores: np.ndarray) -> np.ndarray:
        """The predicted target: the code of the likeliest class under equal classes, or the values."""

    @abstractmethod
    def row_scores(self, decisions: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Each row's contribution to the accuracy, or to R²."""

    @abstractmethod
    def errors(self, scores: np.ndarray, target: np.ndarray) -> np.ndarray:
        """How wrong each row is: the probability of the other classes under equal classes, or the squared error."""

    @abstractmethod
    def margins(self, scores: np.ndarray, target: np.ndarray) -> np.ndarray:
        """A signed margin or error for each row."""

    @abstractmethod
    def expected_performance(self, scores: np.ndarray, spreads: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Ranks normal distributions of scores by how well they predict a typical row of this one stratum's target."""

    @abstractmethod
    def preference(self, scores: np.ndarray, one: Any, other: Any) -> np.ndarray:
        """A number for each row that grows as the scores move from the `other` target toward this `one`."""


@dataclass(frozen=True)
class Classification(Task):
    n_classes: int

    name: ClassVar = "classification"
    has_classes: ClassVar = True
    score_name: ClassVar = "balanced accuracy"
    prediction_range: ClassVar = (0, 1)

    def design(self, target: np.ndarray) -> np.ndarray:
        return np.eye(self.n_classes)[target]

    def as_number(self, target: np.ndarray) -> np.ndarray:
        return (target == np.bincount(target).argmax()).astype(float)

    def nonparametric(self, target: np.ndarray) -> np.ndarray:
        return np.unique(target, return_inverse=True)[1]

    def standardised(self, target: np.ndarray) -> np.ndarray:
        return target

    def unit(self, target: np.ndarray, shares: np.ndarray) -> tuple[float, float]:
        return 0.0, 1.0

    def offset(self, target: np.ndarray) -> float:
        return 0.0

    def strata(
        self, target: np.ndarray, classes: np.ndarray, rows_a_stratum: int, most: int
    ) -> tuple[np.ndarray, list[str]]:
        return target, [str(name) for name in classes]

    def class_codes(self, target: np.ndarray) -> np.ndarray:
        return target

    def class_totals(self, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.bincount(target, weights)[target]

    def residuals(self, columns: np.ndarray, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
        sums = np.zeros((self.n_classes, columns.shape[1]))
        np.add.at(sums, target, weights[:, None] * columns)
        return columns - sums[target] / self.class_totals(target, weights)[:, None]

    @property
    def boosting_objective(self) -> dict[str, Any]:
        if self.n_classes == 2:
            return {"objective": "binary"}
        return {"objective": "multiclass", "num_class": self.n_classes}

    def losses(self, scores: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Log loss."""
        if self.n_classes == 2:
            return np.logaddexp(0, (1 - 2 * target) * scores[:, 0])
        return -log_probabilities(scores)[np.arange(len(target)), target]

    def constant(self, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return as_scores(np.log(class_shares(target, weights, self.n_classes) + 1e-6)[None])[0]

    def prior(self, wanted: Any, classes: np.ndarray, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return _read_class_prior(wanted, classes, class_shares(target, weights, self.n_classes))

    def floor(self, target: np.ndarray) -> float:
        return -np.inf

    def predictions(self, scores: np.ndarray, prior: np.ndarray | None) -> np.ndarray:
        """The scores are logits under equal classes."""
        odds = np.exp(log_probabilities(scores)) * (1 if prior is None else prior)
        return odds / odds.sum(axis=1, keepdims=True)

    def decisions(self, scores: np.ndarray) -> np.ndarray:
        return log_probabilities(scores).argmax(axis=1)

    def row_scores(self, decisions: np.ndarray, target: np.ndarray) -> np.ndarray:
        return (decisions == target).astype(float)

    def errors(self, scores: np.ndarray, target: np.ndarray) -> np.ndarray:
        equal = np.full(self.n_classes, 1 / self.n_classes)
        return 1 - self.predictions(scores, equal)[np.arange(len(target)), target]

    def margins(self, scores: np.ndarray, target: np.ndarray) -> np.ndarray:
        """How far each row's own class leads the best other one."""
        if scores.shape[1] == 1:
            return (2 * target - 1) * scores[:, 0]
        is_own = np.arange(scores.shape[1]) == target[:, None]
        return scores[is_own] - np.where(is_own, -np.inf, scores).max(axis=1)

    def expected_performance(self, scores: np.ndarray, spreads: np.ndarray, target: np.ndarray) -> np.ndarray:
        """The margin in standard deviations."""
        return self.margins(scores, np.full(len(scores), target[0])) / spreads

    def preference(self, scores: np.ndarray, one: Any, other: Any) -> np.ndarray:
        """The log odds of one class against the other."""
        logits = log_probabilities(scores)
        return logits[:, one] - logits[:, other]


@dataclass(frozen=True)
class Regression(Task):
    """A target that comes from the nuisance may have several columns."""

    n_classes: int = field(default=0, init=False, repr=False)

    name: ClassVar = "regression"
    has_classes: ClassVar = False
    score_name: ClassVar = "R²"
    prediction_range: ClassVar = (-np.inf, np.inf)

    def design(self, target: np.ndarray) -> np.ndarray:
        return target.reshape(len(target), -1)

    def as_number(self, target: np.ndarray) -> np.ndarray:
        return target

    def nonparametric(self, target: np.ndarray) -> np.ndarray:
        return rankdata(target)

    def standardised(self, target: np.ndarray) -> np.ndarray:
        return (target - target.mean()) / (target.std() or 1)

    def unit(self, target: np.ndarray, shares: np.ndarray) -> tuple[float, float]:
        return float(shares @ target), float(target.std()) or 1.0

    def offset(self, target: np.ndarray) -> float:
        """It is 0 unless the mean is very large. The target stays positive, as Poisson's loss requires."""
        spread = float(target.std())
        is_large = abs(target.mean()) > _LARGE_MEAN * spread > 0
        return float(target.min()) - _OFFSET_MARGIN * spread if is_large else 0.0

    def strata(
        self, target: np.ndarray, classes: np.ndarray, rows_a_stratum: int, most: int
    ) -> tuple[np.ndarray, list[str]]:
        return quantile_bins(target, most, rows_a_bin=rows_a_stratum)

    def class_codes(self, target: np.ndarray) -> np.ndarray:
        return np.zeros(len(target), int)

    def class_totals(self, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.ones(len(target))

    def residuals(self, columns: np.ndarray, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """By weighted least squares on a line and a spline of the target."""
        basis = np.column_stack([np.ones(len(target)), self.standardised(target), splines(target, n_knots=4)])
        weighted = basis * weights[:, None]
        return columns - basis @ np.linalg.lstsq(weighted.T @ basis, weighted.T @ columns, rcond=1e-10)[0]

    @property
    def boosting_objective(self) -> dict[str, Any]:
        return {"objective": "regression"}

    def losses(self, scores: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Squared error, summed over the target's columns."""
        return np.square(scores - self.design(target)).sum(axis=1)

    def constant(self, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.atleast_1d(np.average(target, axis=0, weights=weights))

    def prior(self, wanted: Any, classes: np.ndarray, target: np.ndarray, weights: np.ndarray) -> None:
        if wanted is not None:
            raise UnspurError(
                "class_prior needs classes, but the label was taken as values. Set task='classification'."
            )

    def floor(self, target: np.ndarray) -> float:
        """A label that is never negative, such as a count or a price, gets no negative predictions."""
        return 0.0 if target.min() >= 0 else -np.inf

    def predictions(self, scores: np.ndarray, prior: np.ndarray | None) -> np.ndarray:
        return scores[:, 0]

    def decisions(self, scores: np.ndarray) -> np.ndarray:
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def row_scores(self, decisions: np.ndarray, target: np.ndarray) -> np.ndarray:
        return 1 - np.square(decisions - target) / (target.var() or 1)

    def errors(self, scores: np.ndarray, target: np.ndarray) -> np.ndarray:
        return self.losses(scores, target)

    def margins(self, scores: np.ndarray, target: np.ndarray) -> np.ndarray:
        """The signed errors."""
        return scores[:, 0] - target

    def expected_performance(self, scores: np.ndarray, spreads: np.ndarray, target: np.ndarray) -> np.ndarray:
        """The root mean squared error, negated."""
        return -np.hypot(scores[:, 0] - target.mean(), spreads)

    def preference(self, scores: np.ndarray, one: Any, other: Any) -> np.ndarray:
        return np.sign(one - other) * scores[:, 0]


def task_with(n_classes: int | None) -> Task:
    return Regression() if n_classes is None else Classification(int(n_classes))


def task_name_of(model: BaseEstimator) -> str:
    return Classification.name if is_classifier(model) else Regression.name


def log_probabilities(scores: np.ndarray) -> np.ndarray:
    if scores.shape[1] == 1:
        return -np.logaddexp(0, np.hstack([scores, -scores]))
    return log_softmax(scores, axis=1)


def as_scores(logits: np.ndarray) -> np.ndarray:
    """Turn one logit a class into scores."""
    if logits.shape[1] == 2:
        return logits[:, 1:] - logits[:, :1]
    return logits - logits.mean(axis=1, keepdims=True)


def class_shares(codes: np.ndarray, weights: np.ndarray, n_classes: int) -> np.ndarray:
    return np.bincount(codes, weights, minlength=n_classes) / weights.sum()


def _read_class_prior(class_prior: Any, classes: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """The share of each class that predictions should assume."""
    if class_prior is None:
        return observed
    if isinstance(class_prior, str) and class_prior == "balanced":
        return np.full(len(classes), 1 / len(classes))
    remedy = f"Give 'balanced', or a positive share for each of {listing(classes)}, with a sum of 1."
    if isinstance(class_prior, Mapping | pd.Series):
        given = {str(key): share for key, share in class_prior.items()}
        exact = dict(class_prior.items())
        shares = [exact.get(name, given.get(str(name), np.nan)) for name in classes.tolist()]
        if len(given) != len(classes) or pd.isna(shares).any():
            raise UnspurError(f"class_prior names {listing(given)}, which are not the classes. {remedy}")
        class_prior = shares
    try:
        prior = np.array(class_prior, dtype=float)
    except (TypeError, ValueError) as error:
        raise UnspurError(f"class_prior is {class_prior!r}. {remedy}") from error
    if prior.shape != (len(classes),) or not (prior > 0).all() or abs(prior.sum() - 1) > 0.02:
        raise UnspurError(f"class_prior is {prior.tolist()}. {remedy}")
    return prior / prior.sum()
