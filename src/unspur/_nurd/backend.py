"""What the pipeline asks of whatever trains the models: scikit-learn's learners, networks, or a cluster."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._learners.folds import Fold, covered_rows
from .._learners.linear import LinearModel
from .._nuisance.binnings import BinningSearch
from .._nuisance.directions import Directions, nuisance_directions
from .._nuisance.weights import Randomization, gap_shares, with_equal_classes
from .rows import FeatureReader, Rows, Settings


@dataclass(frozen=True)
class Plan:
    """All that is settled before the first model of the label is trained. NuRD and its baselines share one."""

    rows: Rows
    backend: "Backend"
    encoded: Any  # what `backend.encode` made of the features
    randomization: Randomization
    folds: list[Fold]
    has_users_folds: bool
    cells: np.ndarray
    seed: int
    method: str  # the one that the estimator asks for
    strength: float | None  # None to choose it
    prior: np.ndarray | None
    metric: str  # by which the strength is chosen
    max_price: float | None
    notices: tuple[str, ...] = ()  # what the user should be told about the rows and the weights
    results: dict[str, Any] = field(default_factory=dict, init=False)  # of each method that has been fitted

    @cached_property
    def nuisance_score(self) -> Any:
        """A cheap score of the nuisance, which the baselines share."""
        return self.backend.rough_nuisance_score(self)

    @cached_property
    def binning_search(self) -> BinningSearch:
        """The search for harmful binnings of the nuisance, on the rows that the folds hold out."""
        rows, covered, bins = self.rows, covered_rows(self.folds), self.randomization.association.bins
        bins = replace(bins, codes=bins.codes[covered])
        return BinningSearch(rows.label.take(covered), rows.nuisance.take(covered), bins)


@dataclass(frozen=True)
class Weighting:
    """The weights under which NuRD trains, and the nuisance's directions under them."""

    weights: np.ndarray  # for the learner and the penalty
    loss_weights: np.ndarray  # for the head's loss
    directions: Directions
    with_gaps: np.ndarray | None = None  # `weights` before rows with a missing nuisance were down-weighted

    @classmethod
    def of(cls, plan: Plan) -> "Weighting":
        rows, randomization = plan.rows, plan.randomization
        label, nuisance = rows.label, rows.nuisance
        gaps = None if plan.strength == 0 else gap_shares(label, nuisance)

        def both(factor: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
            randomised = randomization.weights if factor is None else randomization.weights * factor
            if label.task.has_classes:
                # Classes get equal total weight, so that a rare one counts in the fit and the choice of strength.
                return (with_equal_classes(randomised, label, rows.groups),) * 2
            # Weights for values have heavy tails, and the constraint holds under any association.
            # So only the head's loss takes them.
            weights = rows.sample_weight * randomization.dependence.row_shares(len(label))
            return weights if factor is None else weights * factor, randomised

        weights, loss_weights = both(gaps)
        directions = nuisance_directions(label, nuisance, randomization.association, weights)
        return cls(weights, loss_weights, directions, None if gaps is None else both(None)[0])


@dataclass(frozen=True, kw_only=True)
class CrossFitted:
    """Models that still lack their head, and their scores."""

    # A dataclass with a `head`, a `floor`, the `encoder` of a table's columns, and the methods of `Predictor`.
    predictor: Any
    scores: np.ndarray  # out of fold; NaN for a row that no fold held out
    learner: str  # in words
    frozen_encoder: Any = None  # a fitted transformer that comes before the predictor
    generator: Any = None  # a fitted model of p(x | y, z)


@dataclass(frozen=True, kw_only=True)
class CrossFittedForNuRD(CrossFitted):
    """Its scores are s for the label, and then t for the nuisance."""

    weighting: Weighting
    ties: tuple[np.ndarray, ...]  # as in `HeadRows`
    probes: np.ndarray  # as in `CrossFit`
    trained_head: tuple[LinearModel, float] | None = None  # with its strength, if training left none to fit


class Backend(ABC):
    """Trains the models of a fit. It holds an estimator's own settings, and nothing that is learned."""

    @property
    def reader(self) -> FeatureReader:
        return FeatureReader()

    @abstractmethod
    def check(self, settings: Settings) -> None:
        """Refuse settings that cannot work, before any row is read."""

    @abstractmethod
    def folds(self, rows: Rows, cv: Any, cells: np.ndarray, weights: np.ndarray, seed: int) -> list[Fold]: ...

    @abstractmethod
    def encode(self, rows: Rows) -> Any:
        """The features as this backend's models take them. It is called once, and never sees the label."""

    @abstractmethod
    def cross_fit(self, plan: Plan) -> CrossFittedForNuRD:
        """The scores of the label and of the nuisance, under `Weighting.of(plan)`."""

    @abstractmethod
    def cross_fit_label(self, plan: Plan, weights: np.ndarray, sampling: str, doing: str) -> CrossFitted:
        """The label's score alone, for a baseline. `sampling` and `doing` are as in `cross_fit`, the routine."""

    def reweigh(self, plan: Plan) -> Randomization:
        """A backend may estimate the weights again by its own method, once the folds are known."""
        return plan.randomization

    def inputs(self, plan: Plan) -> Any:
        """The features as the predictor takes them."""
        return plan.rows.features

    def rough_nuisance_score(self, plan: Plan) -> Any:
        """Whatever `with_nuisance_score` needs, or None."""
        return None

    def with_nuisance_score(self, plan: Plan, fitted: CrossFitted) -> CrossFitted:
        """Add a score of the nuisance to a baseline, so that the monitor can see the association shift."""
        return fitted

    def with_head(self, predictor: Any, head: LinearModel, floor: float) -> Any:
        return replace(predictor, head=head, floor=floor)

    def placed(self, predictor: Any) -> Any:
        """The predictor, ready to run where the settings now ask."""
        return predictor
