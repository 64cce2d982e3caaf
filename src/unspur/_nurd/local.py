"""The backend of `NuRDClassifier` and `NuRDRegressor`: the built-in learners or a user's own, on this machine."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.frozen import FrozenEstimator

from .._data.table import as_table, has_columns
from .._errors import UnspurError, listing
from .._learners.base import effective_size
from .._learners.folds import DEFAULT_FOLDS, Fold, merged_folds
from .._learners.linear import LinearModel
from .._learners.threads import one_blas_thread
from .._learners.wrapped import constraint_notices
from .._types import Splits
from .backend import Backend, CrossFitted, CrossFittedForNuRD, Plan, Weighting
from .cross_fitter import BUILT_IN, LEAST_SKILL, CrossFitter, Score, fits_at_once, is_built_in, is_flexible
from .folds import choose_folds, has_few_rows, long_table_hold_out
from .nuisance_scores import HeadInput, nuisance_scores, padded_bases
from .offsets import offset_inputs, working_scores
from .predictor import Predictor, Views
from .repair import OWN_ROWS, FrozenModel, ScoresAndVectors, check_fitted, score_of_columns, score_of_model
from .rows import FeatureReader, Rows, Settings


@dataclass(frozen=True)
class Encoded:
    """The features as the learners take them."""

    views: Views
    frozen_encoder: Any = None  # fitted; the views are of its output
    names: tuple[str, ...] = ()  # of that output's columns


@dataclass(frozen=True)
class LocalBackend(Backend):
    estimator: Any
    encoder: Any
    n_jobs: int | None
    base_score: tuple[str, ...] = field(default=(), kw_only=True)  # columns with another model's scores

    @property
    def reader(self) -> FeatureReader:
        return FeatureReader(
            self.encoder is not None or self._is_frozen, getattr(self.encoder, "channel_axis", "auto")
        )

    def check(self, settings: Settings) -> None:
        if self.encoder is not None and not hasattr(self.encoder, "fit_transform"):
            raise UnspurError(
                f"encoder is {self.encoder!r}. Give a transformer, such as unspur.neural.PretrainedEncoder(name)."
            )
        check_learner(self.estimator, settings.task, settings.owner)
        if self._is_frozen:
            check_fitted(self.estimator)
        if self.base_score and (self.encoder is not None or not is_built_in(self.estimator)):
            raise UnspurError(
                "base_score is repaired from a table's columns, by the built-in learners. Leave out the encoder or "
                "your own estimator, or leave out base_score."
            )
        if taken := set(self.base_score) & set(map(str, settings.set_aside)):
            raise UnspurError(
                f"base_score names {listing(taken)}, which is also the nuisance or the groups. Keep one."
            )

        positions = [int(name) for name in self.base_score if name.isdigit()]
        if any(not isinstance(each, str) and each < max(positions, default=0) for each in settings.set_aside):
            raise UnspurError(
                "base_score goes by position, and so does an earlier column of the nuisance or the groups. Put the "
                "scores first in X, or pass the nuisance and the groups to fit."
            )

    def sharing_cores(self, rows: Rows) -> AbstractContextManager[Any]:
        is_ours = self.encoder is None and fits_at_once(self.estimator, len(rows.label))
        return one_blas_thread() if is_ours and self.n_jobs is None else nullcontext()

    def notices(self, method: str) -> list[str]:
        learner = self.estimator.estimator if self._is_frozen else self.estimator
        of_constraints = constraint_notices(learner) if method == "NuRD" else []
        return [OWN_ROWS] * (self._is_frozen or bool(self.base_score)) + of_constraints

    def folds(
        self, rows: Rows, cv: Splits | None, cells: np.ndarray, weights: np.ndarray, seed: int
    ) -> list[Fold]:
        if cv is not None:
            return choose_folds(cv, rows, cells, seed)
        if fold := long_table_hold_out(rows, cells, weights, seed):
            return [fold]
        # Where thinning drops half of the rows, each fold is a different draw, and more of them give a steadier mean.
        is_thinned = rows.label.task.has_classes and is_flexible(self._learner)
        needs_more = is_thinned and effective_size(weights) < len(weights) / 2 and has_few_rows(rows, weights)
        return choose_folds(2 * DEFAULT_FOLDS if needs_more else DEFAULT_FOLDS, rows, cells, seed)

    def encode(self, rows: Rows) -> Encoded:
        if self.encoder is None and has_columns(rows.features):
            views = Views(rows.features, categorical=rows.known.codes if rows.known else ())
            # A user's own learner may read what our encoder takes for an ID, such as a molecule's formula.
            if is_built_in(self.estimator) and set(kinds := views.encoder.kinds) <= {"id", "constant"}:
                names = getattr(rows.features, "columns", range(len(kinds)))
                raise no_feature_left(
                    dict(zip(names, kinds, strict=True)), "Paths of images are read by `unspur fit`."
                )
            return Encoded(views)
        frozen = None if self.encoder is None else clone(self.encoder)
        table: Any = None if frozen is None else as_table(frozen.fit_transform(rows.features))
        if self._is_frozen:
            frozen = ScoresAndVectors(FrozenModel.of(self.estimator, rows.label), frozen)
            table = frozen.beside(rows.features, table)
        names = tuple(map(str, table.columns)) if isinstance(table, pd.DataFrame) else ()
        return Encoded(Views(table), frozen, names)

    def encode_again(self, plan: Plan, rows: Rows) -> Encoded | None:
        frozen = plan.encoded.frozen_encoder
        table = rows.features if frozen is None else as_table(frozen.transform(rows.features))
        views = Views(table)
        is_empty = is_built_in(self.estimator) and set(views.encoder.kinds) <= {"id", "constant"}
        return None if is_empty else replace(plan.encoded, views=views)

    def cross_fit(self, plan: Plan) -> CrossFittedForNuRD:
        fitter, label, weighting = self.cross_fitter(plan), plan.rows.label, Weighting.of(plan)
        reweights_only = plan.strength == 0 or weighting.directions.count == 0
        weights = weighting.loss_weights if reweights_only else weighting.weights
        repaired = self._score_to_repair(plan)
        label_score = repaired or fitter.label(label.values, weights, label.task)
        identity = np.eye(label.task.n_outputs)
        inputs: list[HeadInput] = [(label_score, identity)]
        # An encoder's output no longer has the nuisance's columns.
        known, working = plan.rows.known if plan.encoded.frozen_encoder is None else None, None
        if known and not reweights_only:
            working = working_scores(plan, label_score.held_out, weighting)
            inputs += offset_inputs(plan, known, plan.rows.features, working, weighting)
        elif not reweights_only:
            association = plan.randomization.association
            inputs += nuisance_scores(fitter, label, association, weighting.directions, weights, label_score)
        if weighting.with_gaps is not None and not repaired and not known:
            # Rows that lack the nuisance still inform a second score of the label. The head cancels its shortcut too.
            inputs.append((fitter.label(label.values, weighting.with_gaps, label.task), identity))
        scores = [score for score, _ in inputs]
        return CrossFittedForNuRD(
            **vars(_side_by_side(scores, self._described(fitter), plan.encoded)),
            weighting=weighting,
            bases=padded_bases([(score.held_out, basis) for score, basis in inputs]),
            probes=_probes(scores),
            working_scores=working,
        )

    def cross_fit_label(self, plan: Plan, weights: np.ndarray, sampling: str, doing: str) -> CrossFitted:
        fitter, label = self.cross_fitter(plan, sampling), plan.rows.label
        score = self._score_to_repair(plan) or fitter.label(label.values, weights, label.task, doing)
        return _side_by_side([score], self._described(fitter), plan.encoded)

    def inputs(self, plan: Plan) -> Any:
        return plan.encoded.views["raw"]

    def rough_nuisance_score(self, plan: Plan) -> Score | None:
        weighting = Weighting.of(plan)
        if not weighting.directions.count:
            return None
        score = self.cross_fitter(plan).ridge(weighting.directions.residuals, weighting.weights)
        return score if score.skill > LEAST_SKILL else None

    def with_nuisance_score(self, plan: Plan, fitted: CrossFitted) -> CrossFitted:
        if (score := plan.nuisance_score) is None:
            return fitted
        blends = (*fitted.predictor.blends, score.blend)
        predictor = replace(
            fitted.predictor, encoder=plan.encoded.views.encoder, blends=blends, has_idle_blend=True
        )
        return replace(fitted, predictor=predictor, scores=np.hstack([fitted.scores, score.held_out]))

    def cross_fitter(self, plan: Plan, sampling: str | None = None) -> CrossFitter:
        """Only a baseline gives `sampling`. Its folds are not reweighted to keep each cell's total weight."""
        folds = plan.folds
        # A rough score of the nuisance will do, so it gets two folds unless rows are scarce.
        is_scarce = has_few_rows(plan.rows, plan.randomization.weights)
        return CrossFitter(
            self._learner,
            plan.encoded.views,
            folds,
            plan.cells if sampling is None else None,
            plan.seed,
            self.n_jobs,
            sampling,
            plan.rows.groups,
            nuisance_folds=folds if is_scarce else merged_folds(folds, 2, len(plan.cells)),
            is_long=plan.is_long,
        )

    @property
    def _is_frozen(self) -> bool:
        return isinstance(self.estimator, FrozenEstimator)

    @property
    def _learner(self) -> Any:
        """A frozen model cannot be trained, so the built-in learners learn the nuisance for it."""
        return None if self._is_frozen else self.estimator

    def _score_to_repair(self, plan: Plan) -> Score | None:
        """The label's score from an existing model, if the user gave one."""
        views, rows = plan.encoded.views, plan.rows
        if self.base_score:
            return score_of_columns(self.base_score, views, rows.label, rows.sample_weight)
        if self._is_frozen:
            return score_of_model(self.estimator, plan.encoded.frozen_encoder, views, rows.label)
        return None

    def _described(self, fitter: CrossFitter) -> str:
        if self.base_score:
            return f"the score in {listing(self.base_score)}"
        return f"{type(self.estimator.estimator).__name__}, frozen" if self._is_frozen else fitter.describe()


def no_feature_left(kinds: Mapping[Any, str], about_images: str) -> UnspurError:
    """The error for columns that are each an "id" or "constant"."""
    found = listing(f"{name!r} is {'an ID' if kind == 'id' else kind}" for name, kind in kinds.items())
    return UnspurError(
        f"No feature is left: {found}. The model would give every row the same prediction. Add columns that "
        f"describe the rows. {about_images}"
    )


def check_learner(estimator: Any, task: str, owner: str) -> None:
    if estimator is None or (isinstance(estimator, str) and estimator in BUILT_IN):
        return
    wanted, is_other_kind = (
        ("classifier", is_regressor) if task == "classification" else ("regressor", is_classifier)
    )
    if isinstance(estimator, str | type) or not hasattr(estimator, "fit"):
        raise UnspurError(
            f"estimator is {estimator!r}. Give None, 'linear', 'trees' or an instance of a scikit-learn {wanted}."
        )
    if hasattr(estimator, "__sklearn_tags__") and is_other_kind(estimator):
        raise UnspurError(f"{owner} needs a {wanted}, but {type(estimator).__name__} is not one.")


def _probes(scores: list[Score]) -> np.ndarray:
    """The scores' probes side by side. A score on other folds than the label's gets zeros, as if they agreed."""
    shape = scores[0].probes.shape[:2]
    each = [
        s.probes if s.probes.shape[:2] == shape else np.zeros((*shape, s.probes.shape[2])) for s in scores
    ]
    return np.concatenate(each, axis=2)


def _side_by_side(scores: list[Score], learner: str, encoded: Encoded) -> CrossFitted:
    blends, columns = tuple(score.blend for score in scores), np.hstack([score.held_out for score in scores])
    is_encoded = any(view != "raw" for blend in blends for view in blend.views)
    predictor = Predictor(
        encoded.views.encoder if is_encoded else None,
        blends,
        LinearModel.unchanged(columns.shape[1]),
        encoded_names=encoded.names,
    )
    return CrossFitted(
        predictor=predictor, scores=columns, learner=learner, frozen_encoder=encoded.frozen_encoder
    )
