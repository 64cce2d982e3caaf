"""What the pipeline asks of whatever trains the models: scikit-learn's learners, networks, or a cluster."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .._learners.folds import Fold, covered_rows
from .._learners.linear import LinearModel
from .._learners.sampling import MANY_ROWS
from .._nuisance.binnings import BinningSearch
from .._nuisance.directions import Directions, nuisance_directions
from .._nuisance.weights import Randomization, missingness_weights, with_equal_classes
from .._shift.bins import Bins
from .._shift.cells import Cells
from .._types import Splits
from .rows import FeatureReader, Rows, Settings


@dataclass(frozen=True)
class Plan:
    """All that is settled before the first model of the label is trained. NuRD and its baselines share one."""

    rows: Rows
    backend: "Backend"
    encoded: Any  # what `backend.encode` made of the features
    randomization: Randomization
    folds: list[Fold]
    cells: np.ndarray  # each row's code for its stratum of the label and bin of the nuisance
    seed: int
    method: str  # the one that the estimator asks for
    strength: float | None  # None to choose it
    prior: np.ndarray | None
    metric: str  # by which the strength is chosen
    max_price: float | None
    notices: tuple[str, ...] = ()  # what the user should be told about the rows and the weights
    results: dict[str, Any] = field(default_factory=dict, init=False)  # of each method that has been fitted

    @property
    def is_long(self) -> bool:
        """Whether the table is a long one, on which a single model takes the place of the folds' mean."""
        return len(self.folds) == 1 and self.rows.n_in_all > MANY_ROWS

    @cached_property
    def covered(self) -> np.ndarray:
        """The rows that some fold holds out. The head is fitted to them, and the audit describes them."""
        return covered_rows(self.folds)

    @property
    def held_out_cells(self) -> Cells:
        label, weights = self.rows.label.take(self.covered), self.rows.sample_weight[self.covered]
        return Cells.of(label, self._held_out_bins, weights)

    @cached_property
    def binning_search(self) -> BinningSearch:
        """The search for harmful binnings of the nuisance, on the held-out rows."""
        label, nuisance = self.rows.label.take(self.covered), self.rows.nuisance.take(self.covered)
        return BinningSearch(label, nuisance, self._held_out_bins)

    @cached_property
    def nuisance_score(self) -> Any:
        """A cheap score of the nuisance, which the baselines share."""
        return self.backend.rough_nuisance_score(self)

    @cached_property
    def without_nuisance(self) -> "Plan | None":
        """For the fallback of a model that keeps the nuisance: the same plan with a constant in its place.

        The columns are not dropped, since a user's pipeline or frozen model may need them by name.
        """
        rows, known = self.rows, self.rows.known
        if known is None:
            return None
        rows = replace(rows, features=known.replaced(rows.features, self.typical_nuisance), known=None)
        if (encoded := self.backend.encode_again(self, rows)) is None:
            return None
        return replace(
            self, rows=rows, encoded=encoded, strength=self.strength if self.method == "NuRD" else None
        )

    @cached_property
    def typical_nuisance(self) -> pd.DataFrame:
        assert self.rows.known is not None
        return self.rows.known.typical(self.rows.features)

    @property
    def _held_out_bins(self) -> Bins:
        bins = self.randomization.association.bins
        return replace(bins, codes=bins.codes[self.covered])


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
        gaps = None if plan.strength == 0 else missingness_weights(label, nuisance)

        def for_learner_and_loss(factor: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
            randomised = randomization.weights * factor
            if label.task.has_classes:
                # Classes get equal total weight, so that a rare one counts in the fit and the choice of strength.
                return (with_equal_classes(randomised, label, rows.groups),) * 2
            # For a numeric label the weights have heavy tails, and the constraint holds without them.
            # So only the head's loss uses them.
            return rows.sample_weight * randomization.dependence.row_shares(len(label)) * factor, randomised

        weights, loss_weights = for_learner_and_loss(1 if gaps is None else gaps)
        directions = nuisance_directions(label, nuisance, randomization.association, weights)
        return cls(weights, loss_weights, directions, None if gaps is None else for_learner_and_loss(1)[0])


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
    bases: tuple[np.ndarray, ...]  # as in `head_solver.Problem`
    probes: np.ndarray  # as in `CrossFit`
    working_scores: np.ndarray | None = None  # from `offsets.py`, if t is a function of the nuisance alone
    trained_head: tuple[LinearModel, float] | None = None  # with its strength, if training gave one


class Backend(ABC):
    """Trains the models of a fit. It holds an estimator's own settings, and nothing that is learned."""

    @property
    def reader(self) -> FeatureReader:
        return FeatureReader()

    @abstractmethod
    def check(self, settings: Settings) -> None:
        """Refuse settings that cannot work, before any row is read."""

    @abstractmethod
    def folds(
        self, rows: Rows, cv: Splits | None, cells: np.ndarray, weights: np.ndarray, seed: int
    ) -> list[Fold]: ...

    @abstractmethod
    def encode(self, rows: Rows) -> Any:
        """The features as this backend's models take them. It is called once, and never sees the label."""

    @abstractmethod
    def cross_fit(self, plan: Plan) -> CrossFittedForNuRD:
        """The scores of the label and of the nuisance, under `Weighting.of(plan)`."""

    @abstractmethod
    def cross_fit_label(self, plan: Plan, weights: np.ndarray, sampling: str, doing: str) -> CrossFitted:
        """The label's score alone, for a baseline. `sampling` and `doing` are as in `cross_fit`, the routine."""

    def sharing_cores(self, rows: Rows) -> AbstractContextManager[Any]:
        """The context in which a fit on these rows runs."""
        return nullcontext()

    def notices(self, method: str) -> list[str]:
        """What the user should be told about this backend's settings, in a fit by this method."""
        return []

    def encode_again(self, plan: Plan, rows: Rows) -> Any:
        """The plan's rows with a constant in place of a kept nuisance, or None if the models cannot take those."""
        return self.encode(rows)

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
