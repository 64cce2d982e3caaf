"""The cross-fitted scores that the head combines: s for the label, and t for the nuisance."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._errors import UnspurError
from .._features import FeatureEncoder, Table
from .._learners.base import Learner, Model, Rows, row_losses
from .._learners.cross_fit import CrossFit, cross_fit
from .._learners.folds import Fold
from .._learners.linear import LinearLearner
from .._learners.trees import TreeLearner
from .._learners.wrapped import WrappedLearner
from .._records import record
from .head import K

BUILT_IN = ("linear", "trees")
_BLENDS = (0.0, 1.0, 0.5, 0.25, 0.75)


class Views:
    """One table as each kind of learner reads it: "raw", "linear" or "trees". Each is made when first needed."""

    def __init__(self, table: Table, encoder: FeatureEncoder | None = None) -> None:
        self._made = {"raw": table}
        if encoder is not None:
            self.encoder = encoder

    @cached_property
    def encoder(self) -> FeatureEncoder:
        return FeatureEncoder.fit(self._made["raw"])

    def __getitem__(self, view: str) -> Any:
        if view not in self._made:
            self._made[view] = getattr(self.encoder, view)(self._made["raw"])
        return self._made[view]


@record("blend")
class Blend:
    """A weighted mean of models, each with the view of the features that it reads."""

    views: tuple[str, ...]
    models: tuple[Model, ...]
    shares: tuple[float, ...]

    def scores(self, views: Views) -> np.ndarray:
        parts = zip(self.views, self.models, self.shares, strict=True)
        return np.sum([share * model.scores(views[view]) for view, model, share in parts], axis=0)


@dataclass(frozen=True)
class Score:
    blend: Blend
    held_out: np.ndarray


class Scorer:
    """Cross-fits the chosen learner to any target, on one set of folds."""

    def __init__(self, estimator: Any, views: Views, folds: Sequence[Fold], seed: int, n_jobs: int | None) -> None:
        self.views, self.folds, self._seed, self._n_jobs = views, folds, seed, n_jobs
        self._estimator = None if estimator is None or isinstance(estimator, str) else estimator
        self.in_use: tuple[str, ...] = BUILT_IN if estimator is None else (estimator,) if isinstance(estimator, str) else ("raw",)
        self.covered = np.unique(np.concatenate([held_out for _, held_out in folds]))

    def label(self, target: np.ndarray, weights: np.ndarray, n_classes: int | None) -> Score:
        """Fit the label, and keep for later targets only the learners that helped."""
        try:
            score = self.fit(target, weights, n_classes, "Learning the label")
        except (ValueError, TypeError) as error:
            if self.in_use != ("raw",) or isinstance(error, UnspurError) or self.views.encoder.is_plain:
                raise
            # The user's estimator cannot read words or gaps, so it gets them as numbers.
            self.in_use = ("linear",)
            try:
                score = self.fit(target, weights, n_classes, "Learning the label")
            except (ValueError, TypeError):
                raise error from None
        self.in_use = score.blend.views
        return score

    def fit(self, target: np.ndarray, weights: np.ndarray, n_classes: int | None, doing: str, thinned: bool = True) -> Score:
        fits = [
            self._cross_fit(self._learner(view), view, target, weights, n_classes, doing, thinned) for view in self.in_use
        ]
        shares: tuple[float, ...] = (1.0,)
        if len(fits) == 2:
            rows = self.covered
            first, second = (fit.scores[rows] for fit in fits)
            losses = [weights[rows] @ row_losses((1 - b) * first + b * second, target[rows], n_classes) for b in _BLENDS]
            share = _BLENDS[int(np.argmin(losses))]
            shares = (1 - share, share)
        kept = [(view, fit, share) for view, fit, share in zip(self.in_use, fits, shares, strict=True) if share]
        blend = Blend(*zip(*((view, fit.model, share) for view, fit, share in kept), strict=True))
        return Score(blend, np.sum([share * fit.scores for _, fit, share in kept], axis=0))

    def describe(self) -> str:
        if self._estimator is not None:
            return type(self._estimator).__name__
        return " and ".join(self.in_use)

    def ridge(self, target: np.ndarray, weights: np.ndarray) -> Score:
        """One cheap linear fit to many columns at once."""
        fit = self._cross_fit(LinearLearner(), "linear", target, weights, None, "Learning the nuisance's directions", False)
        return Score(Blend(("linear",), (fit.model,), (1.0,)), fit.scores)

    def _learner(self, view: str) -> Learner:
        if self._estimator is not None:
            return WrappedLearner(self._estimator)
        return LinearLearner() if view == "linear" else TreeLearner(tuple(self.views.encoder.tree_categoricals))

    def _cross_fit(
        self, learner: Learner, view: str, target: np.ndarray, weights: np.ndarray, n_classes: int | None, doing: str, thinned: bool
    ) -> CrossFit:
        rows = Rows(self.views[view], target, weights, n_classes)
        return cross_fit(learner, rows, self.folds, seed=self._seed, n_jobs=self._n_jobs, doing=doing, thinned=thinned and bool(K("THIN", 0)))
