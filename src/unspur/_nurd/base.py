"""The steps of a fit, which every NuRD estimator shares."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags

from .._audit.provenance import Provenance
from .._errors import UnspurError, listing, warn
from .._features import Columns
from .._features.sentinels import warn_of_training_sentinels
from .._learners.folds import Fold
from .._nuisance.weights import Randomization, class_standing, randomize
from .._seeds import draw_seed
from .distil import Distilled, Plan
from .fitted import Fit
from .held_out import HeldOut, Training
from .inputs import Inputs, has_columns, read_inputs
from .rivals import FitLabel, LabelFit, fit_rival
from .suspicion import warn_if_nearly_perfect
from .trained import TrainedNuRD


class BaseNuRD(TrainedNuRD):
    _task: ClassVar[str]

    # Searches hand these over without a set_fit_request call.
    __metadata_request__fit: ClassVar = {"nuisance": True, "groups": True}

    strength: Any
    cv: Any
    random_state: Any

    def fit(
        self, X: Any, y: Any, *, nuisance: Any = None, groups: Any = None, sample_weight: Any = None
    ) -> Self:
        """Learn to predict `y` from `X` in a way that holds when the nuisance's tie to `y` changes.

        Parameters
        ----------
        X : the features, with a row for each label
        y : array-like of shape (n_rows,)
        nuisance : array-like or data frame with n_rows rows
            Needed unless the constructor names its columns or a source.
        groups : array-like of shape (n_rows,), optional
            Rows of one group, such as a patient, are held out together.
        sample_weight : array-like of shape (n_rows,), optional
        """
        self._checked_strength()
        self._check_settings()
        return self._fit_on(read_inputs(self, X, y, nuisance, groups, sample_weight))

    def _fit_on(
        self,
        inputs: Inputs,
        folds: list[Fold] | None = None,
        distil: Callable[[Plan], Distilled] | None = None,
        fit_label: FitLabel | None = None,
    ) -> Self:
        """The arguments after `inputs` stand in for the estimator's own, where its training rows lie elsewhere."""
        strength = self._checked_strength() if self._method == "NuRD" else 0.0
        prior = self._prior(inputs)
        warn_of_training_sentinels(inputs.features, inputs.label, inputs.given_nuisance)
        seed = draw_seed(self.random_state)
        randomization = randomize(
            inputs.label,
            inputs.nuisance,
            inputs.groups,
            inputs.sample_weight,
            seed,
            penalised=strength != 0,
            has_whole_groups=folds is None,
        )
        _warn_of_rare_classes(inputs)
        if inputs.n_duplicates > max(1, len(inputs.label) // 100):
            warn(f"{inputs.n_duplicates:,} rows repeat an earlier row. Copies are held out together.")

        bins = randomization.association.bins
        cells = inputs.label.strata()[0] * len(bins.names) + bins.codes
        folds = folds or self._choose_folds(inputs, cells, randomization.weights, seed)
        plan = Plan(inputs, randomization, folds, cells, seed, strength, prior)
        randomization = self._reweigh(plan)
        for notice in randomization.notices:
            warn(notice)
        distilled = (distil or self._distil)(replace(plan, randomization=randomization))

        rows, label = distilled.covered, distilled.rows.label
        bins = replace(bins, codes=bins.codes[rows])
        scores = distilled.head.scores(distilled.rows.scores)
        columns = Columns.of(inputs.features) if has_columns(inputs.features) else None
        self._fit = Fit(
            columns=columns,
            predictor=distilled.predictor,
            classes=label.classes,
            class_prior=prior,
            strength=distilled.strength,
            effective_sample_size=randomization.effective_size,
            n_duplicates=inputs.n_duplicates,
            nuisance_kinds=inputs.nuisance.kinds,
            learner=distilled.learner,
            held_out=HeldOut(
                label,
                scores,
                bins,
                inputs.nuisance.name,
                inputs.groups[rows],
                inputs.sample_weight[rows],
                {},
                len(inputs.label) if len(rows) < len(inputs.label) else None,
            ).scored(scores, inputs.nuisance.take(rows)),
            provenance=Provenance.of(inputs.row_hashes, inputs.nuisance),
            reference=inputs.inference and inputs.inference.reference,
        )
        # Cross-fitting the head as well costs five more heads, so it waits until it is needed.
        self._is_nested, self._reading = not distilled.is_head_fitted, {}
        self._training = Training(
            folds, seed, randomization.weights, rows, distilled.rows, cells[rows], strength, inputs.inference
        )
        if self._method != "NuRD":
            learn = fit_label or self._fit_label
            self._fit, self._is_nested = (
                fit_rival(self._method, learn, inputs, self._training, self._fit),
                True,
            )
        self.__dict__.pop("_audit", None)
        self._warn_of_the_result()
        if columns is not None:
            warn_if_nearly_perfect(
                self._fit.held_out, self._predict_scores, inputs.features, inputs.label, seed
            )
        return self

    def _checked_strength(self) -> float | None:
        if isinstance(self.strength, str) and self.strength == "auto":
            return None
        if not isinstance(self.strength, Real) or not 0 <= float(self.strength) < np.inf:
            raise UnspurError(
                f"strength is {self.strength!r}. Give 'auto', or a number of 0 or more, such as 3."
            )
        return float(self.strength)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.target_tags.required = True
        return tags

    # What differs between a learner and a network.

    def _check_settings(self) -> None:
        raise NotImplementedError

    def _choose_folds(self, inputs: Inputs, cells: np.ndarray, weights: np.ndarray, seed: int) -> list[Fold]:
        raise NotImplementedError

    def _reweigh(self, plan: Plan) -> Randomization:
        """A chance to estimate the weights another way, once the folds are known."""
        return plan.randomization

    def _distil(self, plan: Plan) -> Distilled:
        raise NotImplementedError

    def _fit_label(self, inputs: Inputs, weights: np.ndarray, sampling: str, doing: str) -> LabelFit:
        """The same learner on the same folds, without the penalty."""
        raise NotImplementedError

    def _images(self, features: Any, rows: np.ndarray) -> np.ndarray:
        """These rows, with channels first."""
        raise NotImplementedError

    def _vae_to_try(self) -> Any:
        """A second reference for `Inferred`, where torch is at hand."""
        return None

    # What differs between classes and values.

    def _prior(self, inputs: Inputs) -> np.ndarray | None:
        return None

    def _warn_of_the_result(self) -> None:
        if ids := [name for name, kind in self.feature_kinds_.items() if kind == "id"]:
            warn(f"Left out as IDs, since nearly every row has a value of its own: {listing(ids)}.")


def _warn_of_rare_classes(inputs: Inputs) -> None:
    label = inputs.label
    if label.classes is not None and (is_rare := class_standing(label, inputs.groups) < 0.5).any():
        units = "rows" if inputs.given_groups is None else "groups"
        warn(
            f"Too few {units} have {label.name}={listing(label.classes[is_rare])} to learn from, so the fit gives "
            "them little say, and will seldom predict that. Check for a typing slip, or merge or drop those rows."
        )
