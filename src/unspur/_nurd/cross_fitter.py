"""The cross-fitted scores that the head combines: s for the label, and t for the nuisance."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from .._data.label import Label
from .._data.task import Classification, Regression, Task
from .._errors import UnspurError
from .._learners.base import Learner, WeightedRows
from .._learners.cross_fit import CrossFit, Loses, LostTrialError, MeanModel, cross_fit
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
from .._nuisance.directions import Directions, residuals
from .._shift.bins import cell_counts
from .predictor import Blend, Views

BUILT_IN = ("linear", "trees")
LEAST_SKILL = 2.0  # under this `skill`, a score is treated as noise
_TREE_SHARES = (0.0, 1.0, 0.5, 0.25, 0.75)  # on a tie, the simpler wins
_ROWS_AN_UNKNOWN = 1000  # more would lower a linear model's log loss by under 0.0005
_SURE = 2  # standard errors
_NEGLIGIBLE = 0.02  # of what the trees alone lose
_ROUGH_SHARE = 0.1
_PATIENCE_ALONE = 100
_MOST_ROWS_FOR_TREES = 1_500_000  # 40 for each leaf of the largest model

_STRONGLY_FOLLOWED = 0.05  # the share of the score's variance, given the label, that the nuisance explains
_MOST_LEVELS_LEARNED = 16


def is_built_in(estimator: Any) -> bool:
    return estimator is None or isinstance(estimator, str)


def is_flexible(estimator: Any) -> bool:
    """Whether it can memorise heavy rows. Such a learner does better on thinned ones."""
    return estimator != "linear" if is_built_in(estimator) else not is_linear(estimator)


def skill(scores: np.ndarray, rows: WeightedRows) -> float:
    """How many standard errors the scores' covariance with their target lies above 0."""
    shares = rows.weights / rows.weights.sum()
    target = np.eye(rows.n_classes)[rows.target] if scores.shape[1] > 1 and rows.n_classes else rows.target
    target = target.reshape(len(scores), -1)
    products = shares * ((scores - shares @ scores) * (target - shares @ target)).sum(axis=1)
    return float(products.sum() / np.sqrt(products @ products + 1e-300))


def tree_learner(views: Views, n_classes: int | None, is_rough: bool, is_alone: bool = False) -> TreeLearner:
    """Fewer and larger steps for a rough score, for words alone, and where each round grows a tree for every class."""
    encoder = views.encoder
    learner = TreeLearner(tuple(encoder.tree_categoricals), terms=tuple(encoder.tree_terms))
    if len(learner.terms) == len(encoder.tree_sources):
        return replace(learner, most_rounds=80 if is_rough else 200, learning_rate=0.3, patience=8)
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


@dataclass(frozen=True)
class Step:
    """What is being learned."""

    doing: str  # for the progress bar
    is_label: bool = False
    is_rough: bool = False  # whether fewer rows and larger steps will do


ROUGH_NUISANCE = Step("Learning the nuisance", is_rough=True)


@dataclass(eq=False)
class CrossFitter:
    """Cross-fits the chosen learner to any target, on one set of folds."""

    estimator: Any
    views: Views
    folds: Sequence[Fold]
    cells: np.ndarray | None
    seed: int
    n_jobs: int | None
    sampling: str | None = None  # one way for all learners; by default, flexible ones get thinned rows
    groups: np.ndarray | None = None
    nuisance_folds: Sequence[Fold] = ()  # fewer than the label's, where a rough score will do
    # If given, one model predicts each score in place of the folds' mean, and the label's trains on this fold.
    final_fold: Fold | None = None

    def __post_init__(self) -> None:
        self.covered, self.nuisance_folds = covered_rows(self.folds), self.nuisance_folds or self.folds
        own = self.estimator if is_built_in(self.estimator) else "raw"
        self._in_use: tuple[str, ...] = BUILT_IN if own is None else (own,)

    def describe(self) -> str:
        return " and ".join(self._in_use) if is_built_in(self.estimator) else type(self.estimator).__name__

    def label(
        self,
        target: np.ndarray,
        weights: np.ndarray,
        task: Task,
        doing: str = "Learning the label",
    ) -> Score:
        """Fit the label, and keep for later targets only the learners that helped."""
        rows, step, self._task = WeightedRows(None, target, weights, task), Step(doing, is_label=True), task
        try:
            score = self._blend(rows, step)
        except (ValueError, TypeError) as error:
            is_ours = isinstance(error, UnspurError) and not isinstance(error, LearnerError)
            if self._in_use != ("raw",) or is_ours or self.views.encoder.is_plain:
                raise
            if picks_columns(self.estimator):
                error.add_note(
                    "unspur fits your pipeline on part of the rows, without the columns named as nuisance or "
                    "groups (unless keep_nuisance is set)."
                )
                raise
            # The user's estimator cannot read words or gaps, so it gets them as numbers.
            self._in_use = ("linear" if takes_sparse(self.estimator) else "dense",)
            try:
                score = self._blend(rows, step)
            except (ValueError, TypeError, AttributeError) as later:
                if str(later) == str(error):
                    raise error from None
                raise fails_either_way(self.estimator, error, later) from later
        self._in_use = score.blend.views
        return score

    def nuisance(self, target: np.ndarray, weights: np.ndarray, task: Task) -> Score:
        rows = WeightedRows(None, target, weights, task)
        if is_built_in(self.estimator):
            return self._blend(rows, ROUGH_NUISANCE)
        if len(target) > MANY_ROWS:
            # On a part of the rows, the user's encoder may meet a category too late. Then it gets them all.
            with suppress(ValueError, IndexError):
                return self._blend(rows, ROUGH_NUISANCE)
        try:
            return self._blend(rows, replace(ROUGH_NUISANCE, is_rough=False))
        except Exception as error:  # LightGBM's errors have no narrower base.
            # A LearnerError is of these rows, which differ from those that it got for the label.
            if task == self._task and not isinstance(error, LearnerError):
                raise
        # The user's estimator can only learn the label's classes.
        return self.built_in()._blend(rows, ROUGH_NUISANCE)

    def built_in(self) -> "CrossFitter":
        """A copy with the most similar built-in learner, which takes any kind of target."""
        if is_built_in(self.estimator):
            return self
        return replace(self, estimator="trees" if is_flexible(self.estimator) else "linear", sampling=None)

    def ridge(self, target: np.ndarray, weights: np.ndarray) -> Score:
        """One cheap linear fit to many columns at once."""
        rows = WeightedRows(self.views.to_draw_from("linear"), target, weights, Regression())
        fit = cross_fit(
            LinearLearner(),
            rows,
            self.nuisance_folds,
            seed=self.seed,
            most_rows=self._most_rows("linear", rows, is_rough=True),
            n_jobs=self.n_jobs,
            doing=ROUGH_NUISANCE.doing,
        )
        return Score(
            Blend(("linear",), (fit.model,), (1.0,)), fit.scores, fit.probes, self._skill(fit.scores, rows)
        )

    def _blend(self, rows: WeightedRows, step: Step) -> Score:
        first, *others = self._in_use
        folds = self.folds if step.is_label else self.nuisance_folds
        fits, shares = {first: self._cross_fit(first, rows, step, folds)}, {first: 1.0}
        if others:
            linear, covered = fits["linear"].scores, self.covered
            with suppress(LostTrialError):
                fits["trees"] = self._cross_fit(
                    "trees", rows, step, folds, partial(_trees_lose, linear, rows)
                )
                share = _best_tree_share(
                    linear[covered], fits["trees"].scores[covered], rows.take_targets(covered)
                )
                shares = {view: part for view, part in [("linear", 1 - share), ("trees", share)] if part}
        if (final := self.final_fold) is not None:
            fits = {view: self._with_one_model(fits[view], view, rows, step, final) for view in shares}
        blend = Blend(tuple(shares), tuple(fits[view].model for view in shares), tuple(shares.values()))
        held_out = np.sum([share * fits[view].scores for view, share in shares.items()], axis=0)
        probes = np.sum([share * fits[view].probes for view, share in shares.items()], axis=0)
        return Score(blend, held_out, probes, self._skill(held_out, rows))

    def _with_one_model(
        self, fit: CrossFit, view: str, rows: WeightedRows, step: Step, fold: Fold
    ) -> CrossFit:
        """Replace the folds' mean by one model: the label's is trained again on nearly all rows."""
        if not isinstance(fit.model, MeanModel):
            return fit
        model = fit.model.models[0]
        if step.is_label:
            (model,) = cast(MeanModel, self._cross_fit(view, rows, step, [fold]).model).models
        # No mean of folds is left, whose lower noise the head would make up for.
        return CrossFit(model, fit.scores, np.zeros_like(fit.probes))

    def _skill(self, scores: np.ndarray, rows: WeightedRows) -> float:
        return skill(scores[self.covered], rows.take_targets(self.covered))

    def _cross_fit(
        self, view: str, rows: WeightedRows, step: Step, folds: Sequence[Fold], loses: Loses | None = None
    ) -> CrossFit:
        learner: Learner
        if not is_built_in(self.estimator):
            learner = WrappedLearner(self.estimator)
            sampling = "thin" if is_flexible(self.estimator) else "none"
        elif view == "linear":
            learner, sampling = LinearLearner(), "none"
        else:
            # A lone model has no other folds to make up for the rows that it drops, or for stopping too soon.
            is_alone = len(self.folds) == 1 and len(rows.target) > MANY_ROWS
            learner = tree_learner(self.views, rows.n_classes, step.is_rough, is_alone)
            sampling = "trim" if is_alone else "thin"
        rows = replace(rows, features=self.views.to_draw_from(view), groups=self.groups)
        return cross_fit(
            learner,
            rows,
            folds,
            seed=self.seed,
            cells=self.cells,
            sampling=self.sampling or sampling,
            most_rows=self._most_rows(view, rows, step.is_rough),
            n_jobs=self.n_jobs,
            doing=step.doing,
            loses=loses,
        )

    def _most_rows(self, view: str, rows: WeightedRows, is_rough: bool) -> int | None:
        """How many rows of a long table a model needs, if not all."""
        n_rows = len(rows.target)
        if n_rows <= MANY_ROWS:
            return None
        most = max(MANY_ROWS, int(_ROUGH_SHARE * n_rows)) if is_rough else n_rows
        if is_built_in(self.estimator) and view == "linear" and (is_rough or self.estimator is None):
            unknowns = len(self.views.encoder.linear_sources) * ((rows.n_classes or 2) - 1)
            return min(most, max(MANY_ROWS // 2, _ROWS_AN_UNKNOWN * unknowns))
        return min(most, _MOST_ROWS_FOR_TREES) if view == "trees" else most


def _best_tree_share(linear: np.ndarray, trees: np.ndarray, rows: WeightedRows) -> float:
    return min(_TREE_SHARES, key=lambda share: rows.loss((1 - share) * linear + share * trees))


def _trees_lose(linear: np.ndarray, rows: WeightedRows, held_out: np.ndarray, trees: np.ndarray) -> bool:
    """Whether the trees alone are clearly worse, and even their least share in a blend gains next to nothing.

    The loss is convex in the share, so no larger one can then gain much.
    """
    own, alone = rows.take_targets(held_out), linear[held_out]

    def harms(share: float) -> np.ndarray:
        blended = (1 - share) * alone + share * trees
        return own.weights * (own.task.losses(blended, own.target) - own.task.losses(alone, own.target))

    whole, least = harms(1.0), harms(min(filter(None, _TREE_SHARES)))
    return bool(whole.sum() > _SURE * np.linalg.norm(whole) and least.sum() > -_NEGLIGIBLE * whole.sum())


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
        sides = _nuisance_classes(label.n_classes, association, directions, weights)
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
    """Rescale the values to be positive, since some regressors refuse other targets."""
    return (values - values.min()) / (values.std() or 1) + 1


def _nuisance_classes(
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
