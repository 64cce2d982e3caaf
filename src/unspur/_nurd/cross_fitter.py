"""The cross-fitted scores that the head combines: s for the label, and t for the nuisance."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data.label import Label
from .._data.task import Classification, Regression, Task
from .._errors import UnspurError
from .._learners.base import Learner, WeightedRows
from .._learners.cross_fit import CrossFit, cross_fit
from .._learners.folds import Fold, covered_rows
from .._learners.linear import LinearLearner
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
from .._nuisance.association import Association
from .._nuisance.bins import cell_counts
from .._nuisance.directions import Directions, residuals
from .predictor import Blend, Views

BUILT_IN = ("linear", "trees")
LEAST_SKILL = 2.0  # under this `skill`, a score is taken for noise
_TREE_SHARES = (0.0, 1.0, 0.5, 0.25, 0.75)  # on a tie, the simpler wins
_ROWS_AN_UNKNOWN = 1000  # more would lower a linear model's log loss by under 0.0005
_ROUGH_SHARE = 0.1
_PATIENCE_ALONE = 100
_MOST_ROWS_FOR_TREES = 1_500_000  # 40 for each leaf of the largest model

_STRONGLY_FOLLOWED = 0.05  # the share of the score's variance, given the label, that the nuisance explains
_MOST_LEVELS_LEARNED = 16


def is_flexible(estimator: Any) -> bool:
    """Whether it can memorise heavy rows. Such a learner does better on thinned ones."""
    return (
        estimator != "linear" if estimator is None or isinstance(estimator, str) else not is_linear(estimator)
    )


def skill(scores: np.ndarray, rows: WeightedRows) -> float:
    """How many standard errors the scores' covariance with their target lies above 0."""
    shares = rows.weights / rows.weights.sum()
    target = np.eye(rows.n_classes)[rows.target] if scores.shape[1] > 1 and rows.n_classes else rows.target
    target = target.reshape(len(scores), -1)
    products = shares * ((scores - shares @ scores) * (target - shares @ target)).sum(axis=1)
    return float(products.sum() / np.sqrt(products @ products + 1e-300))


def tree_learner(views: Views, n_classes: int | None, is_rough: bool, is_alone: bool = False) -> TreeLearner:
    """Fewer and larger steps for a rough score, and where each round grows a tree for every class."""
    learner = TreeLearner(tuple(views.encoder.tree_categoricals))
    if is_rough or (n_classes or 0) > 2:
        return replace(learner, most_rounds=80 if is_rough else 200, learning_rate=0.2, patience=8)
    # Smoothing slows the learning of small leaves, which only this many rounds make up for.
    learner = replace(learner, is_smoothed=True)
    # The held-out loss can rest for dozens of rounds before the trees find an interaction.
    return replace(learner, patience=_PATIENCE_ALONE) if is_alone else learner


@dataclass(frozen=True)
class Score:
    blend: Blend
    held_out: np.ndarray
    probes: np.ndarray  # as in CrossFit
    skill: float  # how many standard errors its covariance with its target lies above 0


class CrossFitter:
    """Cross-fits the chosen learner to any target, on one set of folds."""

    def __init__(
        self,
        estimator: Any,
        views: Views,
        folds: Sequence[Fold],
        cells: np.ndarray | None,
        seed: int,
        n_jobs: int | None,
        sampling: str | None = None,
    ) -> None:
        """By default flexible learners get thinned rows; `sampling` sets one way for all."""
        self._sampling = sampling
        self.views, self.folds, self._seed, self._n_jobs = views, folds, seed, n_jobs
        self.covered = covered_rows(folds)
        self.is_built_in = estimator is None or isinstance(estimator, str)
        self._estimator, self._cells = estimator, cells
        self._in_use: tuple[str, ...] = (
            BUILT_IN if estimator is None else (estimator if self.is_built_in else "raw",)
        )

    def describe(self) -> str:
        return " and ".join(self._in_use) if self.is_built_in else type(self._estimator).__name__

    def label(
        self,
        target: np.ndarray,
        weights: np.ndarray,
        task: Task,
        doing: str = "Learning the label",
    ) -> Score:
        """Fit the label, and keep for later targets only the learners that helped."""
        rows, self._task = WeightedRows(None, target, weights, task), task
        try:
            score = self._blend(rows, doing, is_rough=False)
        except (ValueError, TypeError) as error:
            is_ours = isinstance(error, UnspurError) and not isinstance(error, LearnerError)
            if self._in_use != ("raw",) or is_ours or self.views.encoder.is_plain:
                raise
            if picks_columns(self._estimator):
                error.add_note(
                    "unspur fits your pipeline on part of the rows, without the columns named as nuisance or "
                    "groups (unless keep_nuisance is set)."
                )
                raise
            # The user's estimator cannot read words or gaps, so it gets them as numbers.
            self._in_use = ("linear" if takes_sparse(self._estimator) else "dense",)
            try:
                score = self._blend(rows, doing, is_rough=False)
            except (ValueError, TypeError, AttributeError) as later:
                if str(later) == str(error):
                    raise error from None
                raise fails_either_way(self._estimator, error, later) from later
        self._in_use = score.blend.views
        return score

    def nuisance(self, target: np.ndarray, weights: np.ndarray, task: Task) -> Score:
        rows, doing = WeightedRows(None, target, weights, task), "Learning the nuisance"
        if self.is_built_in:
            return self._blend(rows, doing, is_rough=True)
        if len(target) > MANY_ROWS:
            # On a part of the rows, the user's encoder may meet a category too late. Then it gets them all.
            with suppress(ValueError, IndexError):
                return self._blend(rows, doing, is_rough=True)
        try:
            return self._blend(rows, doing, is_rough=False)
        except Exception as error:  # LightGBM's errors have no narrower base.
            # A LearnerError is of these rows, which differ from those that it got for the label.
            if task == self._task and not isinstance(error, LearnerError):
                raise
        # The user's estimator is tied to the label's classes.
        return self.built_in()._blend(rows, doing, is_rough=True)

    def built_in(self) -> "CrossFitter":
        """The same with the nearest built-in learner, which takes any kind of target."""
        if self.is_built_in:
            return self
        nearest = "trees" if is_flexible(self._estimator) else "linear"
        return CrossFitter(nearest, self.views, self.folds, self._cells, self._seed, self._n_jobs)

    def ridge(self, target: np.ndarray, weights: np.ndarray) -> Score:
        """One cheap linear fit to many columns at once."""
        rows = WeightedRows(self.views.to_draw_from("linear"), target, weights, Regression())
        fit = cross_fit(
            LinearLearner(),
            rows,
            self.folds,
            seed=self._seed,
            most_rows=self._most_rows("linear", rows, is_rough=True),
            n_jobs=self._n_jobs,
            doing="Learning the nuisance",
        )
        return Score(
            Blend(("linear",), (fit.model,), (1.0,)), fit.scores, fit.probes, self._skill(fit.scores, rows)
        )

    def _blend(self, rows: WeightedRows, doing: str, is_rough: bool) -> Score:
        fits = [self._cross_fit(view, rows, doing, is_rough) for view in self._in_use]
        shares: tuple[float, ...] = (1.0,)
        if len(fits) == 2:
            linear, trees = (fit.scores[self.covered] for fit in fits)
            target, weights = rows.target[self.covered], rows.weights[self.covered]
            share = min(
                _TREE_SHARES,
                key=lambda s: weights @ rows.task.losses((1 - s) * linear + s * trees, target),
            )
            shares = (1 - share, share)
        kept = [k for k, share in enumerate(shares) if share]
        blend = Blend(
            tuple(self._in_use[k] for k in kept),
            tuple(fits[k].model for k in kept),
            tuple(shares[k] for k in kept),
        )
        held_out = np.sum([shares[k] * fits[k].scores for k in kept], axis=0)
        probes = np.sum([shares[k] * fits[k].probes for k in kept], axis=0)
        return Score(blend, held_out, probes, self._skill(held_out, rows))

    def _skill(self, scores: np.ndarray, rows: WeightedRows) -> float:
        kept = WeightedRows(None, rows.target[self.covered], rows.weights[self.covered], rows.task)
        return skill(scores[self.covered], kept)

    def _cross_fit(self, view: str, rows: WeightedRows, doing: str, is_rough: bool) -> CrossFit:
        learner: Learner
        if not self.is_built_in:
            learner = WrappedLearner(self._estimator)
            sampling = "thin" if is_flexible(self._estimator) else "none"
        elif view == "linear":
            learner, sampling = LinearLearner(), "none"
        else:
            # A lone model has no other folds to make up for the rows that it drops, or for stopping too soon.
            is_alone = len(self.folds) == 1 and len(rows.target) > MANY_ROWS
            learner = tree_learner(self.views, rows.n_classes, is_rough, is_alone)
            sampling = "trim" if is_alone else "thin"
        rows = replace(rows, features=self.views.to_draw_from(view))
        return cross_fit(
            learner,
            rows,
            self.folds,
            seed=self._seed,
            cells=self._cells,
            sampling=self._sampling or sampling,
            most_rows=self._most_rows(view, rows, is_rough),
            n_jobs=self._n_jobs,
            doing=doing,
        )

    def _most_rows(self, view: str, rows: WeightedRows, is_rough: bool) -> int | None:
        """How many rows of a long table a model needs, if not all."""
        n_rows = len(rows.target)
        if n_rows <= MANY_ROWS:
            return None
        # The head cancels the nuisance with a rough score of it as fully as with a fine one.
        most = max(MANY_ROWS, int(_ROUGH_SHARE * n_rows)) if is_rough else n_rows
        if self.is_built_in and view == "linear" and (is_rough or self._estimator is None):
            unknowns = len(self.views.encoder.linear_sources) * ((rows.n_classes or 2) - 1)
            return min(most, max(MANY_ROWS // 2, _ROWS_AN_UNKNOWN * unknowns))
        return min(most, _MOST_ROWS_FOR_TREES) if view == "trees" else most


def nuisance_scores(
    fitter: CrossFitter,
    label: Label,
    association: Association,
    directions: Directions,
    weights: np.ndarray,
    own: Score,
) -> list[tuple[Score, np.ndarray | None]]:
    """Each score t, with its tied map to the logits if there are more than two classes.

    The learner takes the direction that goes with the label. Any others get a linear score each, since with
    fewer scores than constraints the head can only collapse.
    """
    rows, bins = fitter.covered, association.bins
    found: list[tuple[Score, np.ndarray | None]]
    if label.n_classes is None:
        main = association.statistic[:, 0] if np.ptp(association.statistic) else directions.positions[:, 0]
        found = [(fitter.nuisance(_positive(main), weights, Regression()), None)]
        is_complete = directions.count == 1
    else:
        sides = _sides(label.n_classes, association, directions, weights)
        found = [
            (fitter.nuisance(sides, weights, Classification(sides.max() + 1)), _shortcut_logits(label, sides))
        ]
        is_complete = bins.kind == "levels" and sides.max() == bins.codes.max()
    if not is_complete:
        found.append((fitter.ridge(directions.residuals, weights), None))
    if own.held_out.shape[1] == 1 and directions.count > 1:
        # The direction that the label's score follows need not be the one that the label follows.
        covariance = (
            (directions.residuals[rows].T * weights[rows]) @ own.held_out[rows, 0] / weights[rows].sum()
        )
        followed = directions.positions @ covariance.astype(directions.positions.dtype)
        built_in = fitter.built_in()
        found.append((built_in.nuisance(_positive(followed), weights, Regression()), None))
        spread = np.square(residuals(own.held_out[rows], label.take(rows).compact(), weights[rows])[:, 0])
        is_strong = covariance @ covariance > _STRONGLY_FOLLOWED * np.average(spread, weights=weights[rows])
        if is_strong and bins.kind == "levels" and len(bins.names) <= _MOST_LEVELS_LEARNED:
            # So much is to be cancelled that a score for each level is worth its cost.
            found.append((built_in.nuisance(bins.codes, weights, Classification(len(bins.names))), None))
    # A score that does not follow the nuisance could only cancel noise with noise.
    return [(score, tie) for score, tie in found if score.skill > LEAST_SKILL]


def _positive(values: np.ndarray) -> np.ndarray:
    """Some regressors take nothing else."""
    return (values - values.min()) / (values.std() or 1) + 1


def _sides(
    n_classes: int, association: Association, directions: Directions, weights: np.ndarray
) -> np.ndarray:
    """The nuisance as at most as many classes as the label has, so that it costs no more to learn."""
    bins, statistic = association.bins, association.statistic
    if bins.kind == "levels" and 1 < len(bins.names) <= n_classes:
        return bins.codes
    if np.ptp(statistic, axis=0).max() < 1e-9:
        statistic = directions.positions[:, :1]
    centred = statistic - weights @ statistic / weights.sum()
    sides = centred[:, 0] > 0 if centred.shape[1] == 1 else centred.argmax(axis=1)
    return np.unique(sides, return_inverse=True)[1]


def _shortcut_logits(label: Label, sides: np.ndarray) -> np.ndarray | None:
    """The map from t to what the shortcut would add to the logits: log p(y | z), centred both ways."""
    if label.n_classes == 2:
        return None
    table = np.log(cell_counts(label.values, sides).T + 1)
    table = table - table.mean(axis=0) - table.mean(axis=1, keepdims=True) + table.mean()
    table = table / (np.abs(table).max() or 1)
    return table[1:] if len(table) == 2 else table
