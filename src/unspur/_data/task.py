"""Classes or values: the task owns the loss, the link and the prior.

A model's scores are always a matrix: one logit for two classes, centred log-probabilities for more, and the values
themselves for regression. A target holds class codes, or values.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd
from scipy.special import log_softmax

from .._errors import UnspurError, listing


class Task(ABC):
    name: ClassVar[Literal["classification", "regression"]]  # as in `task=`
    has_classes: ClassVar[bool]

    @property
    @abstractmethod
    def n_outputs(self) -> int:
        """The columns of the label's scores."""

    @abstractmethod
    def losses(self, scores: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Of each row."""

    @abstractmethod
    def margins(self, scores: np.ndarray, target: np.ndarray) -> np.ndarray:
        """A signed margin or error for each row."""

    @abstractmethod
    def constant(self, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The best scores for a model that sees no features."""

    @abstractmethod
    def prior(
        self, wanted: Any, classes: np.ndarray | None, target: np.ndarray, weights: np.ndarray
    ) -> np.ndarray | None:
        """The classes' shares that predictions assume. `wanted` is the user's `class_prior`."""

    @abstractmethod
    def predictions(self, scores: np.ndarray, prior: np.ndarray | None) -> np.ndarray:
        """The inverse link: probabilities under the prior, or values."""

    @abstractmethod
    def floor(self, target: np.ndarray) -> float:
        """The lowest score that a model may give."""

    @abstractmethod
    def unit(self, target: np.ndarray, shares: np.ndarray) -> tuple[float, float]:
        """The centre and the spread that put the target on a standard scale."""


@dataclass(frozen=True)
class Classification(Task):
    n_classes: int

    name: ClassVar = "classification"
    has_classes: ClassVar = True

    @property
    def n_outputs(self) -> int:
        return self.n_classes if self.n_classes > 2 else 1

    def losses(self, scores: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Log loss."""
        if self.n_classes == 2:
            return np.logaddexp(0, (1 - 2 * target) * scores[:, 0])
        return -log_probabilities(scores)[np.arange(len(target)), target]

    def margins(self, scores: np.ndarray, target: np.ndarray) -> np.ndarray:
        """How far each row's own class leads the best other one."""
        if scores.shape[1] == 1:
            return (2 * target - 1) * scores[:, 0]
        is_own = np.arange(scores.shape[1]) == target[:, None]
        return scores[is_own] - np.where(is_own, -np.inf, scores).max(axis=1)

    def constant(self, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return as_scores(np.log(class_shares(target, weights, self.n_classes) + 1e-6)[None])[0]

    def prior(
        self, wanted: Any, classes: np.ndarray | None, target: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        assert classes is not None
        return _read_class_prior(wanted, classes, class_shares(target, weights, self.n_classes))

    def predictions(self, scores: np.ndarray, prior: np.ndarray | None) -> np.ndarray:
        """The scores are logits under equal classes."""
        odds = np.exp(log_probabilities(scores)) * (1 if prior is None else prior)
        return odds / odds.sum(axis=1, keepdims=True)

    def floor(self, target: np.ndarray) -> float:
        return -np.inf

    def unit(self, target: np.ndarray, shares: np.ndarray) -> tuple[float, float]:
        return 0.0, 1.0


@dataclass(frozen=True)
class Regression(Task):
    name: ClassVar = "regression"
    has_classes: ClassVar = False

    @property
    def n_outputs(self) -> int:
        return 1

    def losses(self, scores: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Squared error, summed over the target's columns."""
        return np.square(scores - target.reshape(len(target), -1)).sum(axis=1)

    def margins(self, scores: np.ndarray, target: np.ndarray) -> np.ndarray:
        """The errors."""
        return scores[:, 0] - target

    def constant(self, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.atleast_1d(np.average(target, axis=0, weights=weights))

    def prior(self, wanted: Any, classes: np.ndarray | None, target: np.ndarray, weights: np.ndarray) -> None:
        if wanted is not None:
            raise UnspurError(
                "class_prior needs classes, but the label was taken as values. Set task='classification'."
            )

    def predictions(self, scores: np.ndarray, prior: np.ndarray | None) -> np.ndarray:
        return scores[:, 0]

    def floor(self, target: np.ndarray) -> float:
        """A label that is never negative, such as a count or a price, gets no negative predictions."""
        return 0.0 if target.min() >= 0 else -np.inf

    def unit(self, target: np.ndarray, shares: np.ndarray) -> tuple[float, float]:
        return float(shares @ target), float(target.std()) or 1.0


def task_with(n_classes: int | None) -> Task:
    return Regression() if n_classes is None else Classification(int(n_classes))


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


def quantile_bins(
    values: np.ndarray, most: int, *, rows_a_bin: int = 1, fewest: int = 2
) -> tuple[np.ndarray, list[str]]:
    """Cut numbers into ranges with about equal counts. Returns each row's code, and each range's name.

    There are as many ranges as can have `rows_a_bin` rows, within the limits `fewest` and `most`. Equal values share
    a range, which can leave fewer. None is empty.
    """
    n_bins = min(max(len(values) // rows_a_bin, fewest), most)
    ordered = np.sort(values)
    cuts = np.unique(np.quantile(ordered, np.arange(1, n_bins) / n_bins, method="lower"))
    if len(cuts) and cuts[-1] == ordered[-1]:
        # The top value fills a bin alone, so cut just under it.
        cuts = np.unique([*cuts[:-1], *ordered[ordered < cuts[-1]][-1:]])
    codes = np.searchsorted(cuts, values, side="left")
    ends = np.cumsum(np.bincount(codes))
    ranges = ordered[np.column_stack([np.append(0, ends[:-1]), ends - 1])]
    return codes, [
        _number(low) if low == high else f"{_number(low)} to {_number(high)}" for low, high in ranges
    ]


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"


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
