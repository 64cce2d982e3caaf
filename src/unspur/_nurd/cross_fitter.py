"""Cross-fit the chosen learner to the label or to a part of the nuisance, and blend the built-in learners."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._data.task import Regression, Task
from .._errors import UnspurError
from .._learners.base import Learner, WeightedRows
from .._learners.cross_fit import CrossFit, Loses, LostTrialError, cross_fit
from .._learners.folds import Fold, covered_rows
from .._learners.linear import LinearLearner, calibrate
from .._learners.sampling import MANY_ROWS
from .._learners.trees import TreeLearner
from .._learners.wrapped import (
    LearnerError,
    WrappedLearner,
    fails_either_way,
    is_linear,
    picks_columns,
    takes_sparse,
)
from .predictor import Blend, Views

BUILT_IN = ("linear", "trees")
LEAST_SKILL = 2.0  # A score whose `skill` is lower is treated as noise.

_TREE_SHARES = (0.0, 1.0, 0.5, 0.25, 0.75)  # Of two with equal losses, the earlier and simpler is taken.
_NEGLIGIBLE_GAIN = 0.02  # as a share of the loss that the trees alone add
# The held-out loss can rest for dozens of rounds before the trees find an interaction.
_LONG_TABLE_PATIENCE = 100

# Caps on the rows that one model trains on.
_ROWS_A_COEFFICIENT = 1000  # More would lower a linear model's log loss by under 0.0005.
_MOST_ROWS_FOR_TREES = 1_500_000  # 40 for each leaf of the largest model
_SHARE_FOR_THE_NUISANCE = 0.1


def is_built_in(estimator: Any) -> bool:
    return estimator is None or isinstance(estimator, str)


def is_flexible(estimator: Any) -> bool:
    """Whether it can memorise heavily weighted rows. Such a learner does better on thinned rows."""
    return estimator != "linear" if is_built_in(estimator) else not is_linear(estimator)


def fits_at_once(estimator: Any, n_rows: int) -> bool:
    """Whether all folds may be fitted together. Each copies its rows, and a user's estimator may have threads."""
    return is_built_in(estimator) and n_rows <= MANY_ROWS


def skill(scores: np.ndarray, rows: WeightedRows) -> float:
    """The z-statistic of the covariance between the scores and their target."""
    shares = rows.weights / rows.weights.sum()
    target = rows.task.design(rows.target) if scores.shape[1] > 1 else rows.target.reshape(len(scores), -1)
    products = shares * ((scores - shares @ scores) * (target - shares @ target)).sum(axis=1)
    return float(products.sum() / np.sqrt(products @ products + 1e-300))


def tree_learner(views: Views, task: Task, is_rough: bool, is_long: bool = False) -> TreeLearner:
    """The built-in trees, with a schedule of boosting that suits the task.

    Only the single model of a long table's label takes small steps. The mean of the folds evens out large ones: on six
    tables of 500 to 20,000 rows, they gave the same log loss in a half to a sixth of the time.
    """
    encoder = views.encoder
    learner = TreeLearner(tuple(encoder.tree_categoricals), terms=tuple(encoder.tree_terms))
    has_only_words = len(learner.terms) == len(encoder.tree_sources)
    if has_only_words or is_rough or task.n_outputs > 1:
        rate = 0.3 if has_only_words else 0.2
        return replace(
            learner,
            most_rounds=80 if is_rough else 200,
            learning_rate=rate,
            patience=8,
            draws_by_tree=not is_long,
        )
    if is_long:
        # Smoothing slows the learning of small leaves, which only the full number of rounds makes up for.
        return replace(learner, is_smoothed=True, patience=_LONG_TABLE_PATIENCE)
    return replace(learner, is_smoothed=True, learning_rate=0.2, patience=10, l2=10, draws_by_tree=True)


@dataclass(frozen=True)
class Score:
    """A cross-fitted score of the label or of the nuisance."""

    blend: Blend  # scores new rows
    held_out: np.ndarray
    probes: np.ndarray  # as in `CrossFit`
    skill: float


@dataclass(frozen=True)
class Step:
    """What is being learned."""

    doing: str  # for the progress bar
    is_label: bool = False
    is_rough: bool = False  # whether a sample of the rows and larger steps of boosting will do


_NUISANCE = Step("Learning the nuisance", is_rough=True)


@dataclass(eq=False)
class CrossFitter:
    """Cross-fits the chosen learner to any target, on one set of folds."""

    estimator: Any
    views: Views
    folds: Sequence[Fold]
    cells: np.ndarray | None  # Each keeps its total weight in every fold.
    seed: int
    n_jobs: int | None
    sampling: str | None = None  # as in `cross_fit`; by default, only flexible learners get thinned rows
    groups: np.ndarray | None = None
    nuisance_folds: Sequence[Fold] = ()  # by default, the label's
    is_long: bool = False  # as in `Plan`

    def __post_init__(self) -> None:
        # Each learner is known by the view of the features that it reads. Fitting the label narrows these down.
        view = self.estimator if is_built_in(self.estimator) else "raw"
        self._in_use: tuple[str, ...] = BUILT_IN if view is None else (view,)

    @cached_property
    def covered(self) -> np.ndarray:
        return covered_rows(self.folds)

    def describe(self) -> str:
        return " and ".join(self._in_use) if is_built_in(self.estimator) else type(self.estimator).__name__

    def label(
        self, target: np.ndarray, weights: np.ndarray, task: Task, doing: str = "Learning the label"
    ) -> Score:
        """Fit the label, and keep for later targets only the learners that helped."""
        self._label_task = task
        rows, step = WeightedRows(None, target, weights, task), Step(doing, is_label=True)
        try:
            score = self._blend(rows, step)
        except (ValueError, TypeError) as error:
            is_ours = isinstance(error, UnspurError) and not isinstance(error, LearnerError)
            if self._in_use != ("raw",) or is_ours or self.views.encoder.is_plain:
                raise
            score = self._retry_on_numbers(rows, step, error)
        self._in_use = score.blend.views
        return score

    def nuisance(self, target: np.ndarray, weights: np.ndarray, task: Task) -> Score:
        """Fit a function of the nuisance, with the learners that `label` kept."""
        rows = WeightedRows(None, target, weights, task)
        if is_built_in(self.estimator):
            return self._blend(rows, _NUISANCE)
        if _rough_sample_size(len(target)) < len(target):
            # The user's encoder may refuse a category that the sample missed. It then gets all the rows.
            with suppress(ValueError, IndexError):
                return self._blend(rows, _NUISANCE)
        try:
            return self._blend(rows, replace(_NUISANCE, is_rough=False))
        except Exception as error:  # LightGBM's errors have no narrower base.
            # A LearnerError is caused by these rows, which differ from those that it got for the label.
            if task == self._label_task and not isinstance(error, LearnerError):
                raise
        # The user's estimator can only learn a target like the label.
        return self.built_in()._blend(rows, _NUISANCE)

    def ridge(self, target: np.ndarray, weights: np.ndarray) -> Score:
        """One ridge regression for many columns of the nuisance at once."""
        linear = replace(self, estimator="linear", cells=None, sampling=None)
        return linear.nuisance(target, weights, Regression())

    def built_in(self) -> "CrossFitter":
        """A copy with the most similar built-in learner, which takes any kind of target."""
        if is_built_in(self.estimator):
            return self
        return replace(self, estimator="trees" if is_flexible(self.estimator) else "linear", sampling=None)

    def _retry_on_numbers(self, rows: WeightedRows, step: Step, error: Exception) -> Score:
        """The user's estimator failed on a table with words or missing values, so give it the encoded table."""
        if picks_columns(self.estimator):
            error.add_note(
                "unspur fits your pipeline on part of the rows, without the columns named as nuisance or "
                "groups (unless keep_nuisance is set)."
            )
            raise error
        self._in_use = ("linear" if takes_sparse(self.estimator) else "dense",)
        try:
            return self._blend(rows, step)
        except (ValueError, TypeError, AttributeError) as later:
            if str(later) == str(error):
                raise error from None
            raise fails_either_way(self.estimator, error, later) from later

    def _blend(self, rows: WeightedRows, step: Step) -> Score:
        """Cross-fit each learner in use, and mix their scores in the proportion with the lowest held-out loss."""
        first, covered = self._in_use[0], self.covered
        fits, shares = {first: self._cross_fit(first, rows, step)}, {first: 1.0}
        targets = rows.take_targets(covered)
        if self._in_use == BUILT_IN:
            linear = fits["linear"].scores
            with suppress(LostTrialError):
                fits["trees"] = self._cross_fit("trees", rows, step, partial(_trees_lose, linear, rows))
                share = _best_tree_share(linear[covered], fits["trees"].scores[covered], targets)
                shares = {view: part for view, part in [("linear", 1 - share), ("trees", share)] if part}
        blend = Blend(tuple(shares), tuple(fits[view].model for view in shares), tuple(shares.values()))
        held_out = np.sum([share * fits[view].scores for view, share in shares.items()], axis=0)
        probes = np.sum([share * fits[view].probes for view, share in shares.items()], axis=0)
        return Score(blend, held_out, probes, skill(held_out[covered], targets))

    def _cross_fit(self, view: str, rows: WeightedRows, step: Step, loses: Loses | None = None) -> CrossFit:
        learner: Learner
        most_rows = _rough_sample_size(len(rows.target)) if step.is_rough else len(rows.target)
        if not is_built_in(self.estimator):
            learner = WrappedLearner(self.estimator)
            sampling = "thin" if is_flexible(self.estimator) else "none"
        elif view == "linear":
            learner, sampling = LinearLearner(), "none"
            if step.is_rough or self.estimator is None:  # A linear model that was asked for gets every row.
                n_coefficients = len(self.views.encoder.linear_sources) * ((rows.task.n_classes or 2) - 1)
                most_rows = min(most_rows, max(MANY_ROWS // 2, _ROWS_A_COEFFICIENT * n_coefficients))
        else:
            # A single model has no other folds to make up for the rows that it drops, or for stopping too soon.
            learner = tree_learner(self.views, rows.task, step.is_rough, self.is_long)
            sampling = "trim" if self.is_long else "thin"
            most_rows = min(most_rows, _MOST_ROWS_FOR_TREES)
        return cross_fit(
            learner,
            replace(rows, features=self.views.to_draw_from(view), groups=self.groups),
            self.folds if step.is_label else self.nuisance_folds or self.folds,
            seed=self.seed,
            cells=self.cells,
            sampling=self.sampling or sampling,
            most_rows=most_rows,
            n_jobs=self.n_jobs,
            at_once=fits_at_once(self.estimator, len(rows.target)),
            doing=step.doing,
            loses=loses,
        )


def _rough_sample_size(n_rows: int) -> int:
    return max(MANY_ROWS, int(_SHARE_FOR_THE_NUISANCE * n_rows))


def _best_tree_share(linear: np.ndarray, trees: np.ndarray, rows: WeightedRows) -> float:
    """By the loss after calibration, which the head will do anyway.

    A linear model of many words ranks well but is badly calibrated. Trees that only mend that would spoil its ranking.
    """

    def loss(share: float) -> float:
        scores = (1 - share) * linear + share * trees
        if rows.task.has_classes:
            scores = calibrate(scores, rows.target, rows.weights, rows.task.n_classes)
        return rows.loss(scores)

    return min(_TREE_SHARES, key=loss)


def _trees_lose(linear: np.ndarray, rows: WeightedRows, held_out: np.ndarray, trees: np.ndarray) -> bool:
    """Whether the trees alone are worse by two standard errors, and their smallest share gains next to nothing.

    The loss is convex in the share, so no larger share can then gain much.
    """
    rows, linear = rows.take_targets(held_out), linear[held_out]

    def added_losses(share: float) -> np.ndarray:
        blended = (1 - share) * linear + share * trees
        return rows.weights * (rows.task.losses(blended, rows.target) - rows.task.losses(linear, rows.target))

    alone, smallest = added_losses(1.0), added_losses(min(filter(None, _TREE_SHARES)))
    return bool(alone.sum() > 2 * np.linalg.norm(alone) and smallest.sum() > -_NEGLIGIBLE_GAIN * alone.sum())
