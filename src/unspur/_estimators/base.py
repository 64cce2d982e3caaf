"""What every NuRD estimator is: its settings, a backend made of them, and after `fit` the pipeline's result."""

import copy
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any, ClassVar, Literal, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._data.schema import check_same_kind, column_names, columns_or_values, feature_count, feature_names
from .._data.table import has_columns, is_dask, warn_of_other_order
from .._data.task import Classification, Regression, as_scores, log_probabilities
from .._errors import UnspurError, UnspurWarning, warn
from .._io.model_file import write_model
from .._nuisance.sources.base import Source
from .._nuisance.sources.inferred import Inferred, with_reference
from .._nurd import pipeline
from .._nurd.backend import Backend, Plan
from .._nurd.repair import check_base_scores
from .._nurd.result import Fit, Result
from .._nurd.rows import (
    Arguments,
    Rows,
    Settings,
    method_named,
    read_rows,
    repeats_in_features,
    without_named_positions,
)
from .._nurd.sets import USUAL_COVERAGE, check_coverage, cutoffs_for_rows, intervals, sets, why_no_sets
from .._process_state import keeps_warning_filters
from .._render.report import Report
from .._seeds import Seed
from .._types import ArrayLike, CategoricalChoice, ColumnNames, Features, Splits, TableLike
from ..metrics import worst_case_scorer
from .horizon import with_two_classes
from .settings import SavableEncoder, check_known, from_settings, restored_settings, saved_settings
from .shareable import shareable_files, shareable_fit
from .training_files import TrainingFiles, as_trained

Estimator = TypeVar("Estimator", bound="BaseNuRD")

_ESTIMATOR_OF_TAG: dict[str, type["BaseNuRD"]] = {}


@dataclass(frozen=True)
class FitInputs:
    """The arguments of `pipeline.make_plan`."""

    rows: Rows
    settings: Settings
    backend: Backend


class BaseNuRD(BaseEstimator):
    """A subclass declares its parameters, and makes a `Backend` of them."""

    _tag: ClassVar[str]  # in model files
    _task: ClassVar[str]

    # scikit-learn's searches route these without a call of set_fit_request or set_score_request.
    __metadata_request__fit: ClassVar = {"nuisance": True, "groups": True}
    __metadata_request__score: ClassVar = {"nuisance": True}

    nuisance: Source | ColumnNames | None
    groups: ColumnNames | None
    keep_nuisance: bool
    categorical_nuisance: CategoricalChoice
    strength: float | Literal["auto"]
    cv: Splits | None
    random_state: Seed
    metric: str
    method: str
    max_price: float | None

    # What a fit stores. The rest of the package reads these two; they are not part of the documented API.
    result_: Result
    training_files_: TrainingFiles

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "_tag" in vars(cls):
            _ESTIMATOR_OF_TAG[cls._tag] = cls

    @keeps_warning_filters
    def fit(
        self,
        X: Features,
        y: ArrayLike,
        *,
        nuisance: TableLike | None = None,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn to predict `y` from `X` in a way that holds when the nuisance's association with `y` changes.

        Parameters
        ----------
        X : the features, with a row for each label
        y : array-like of shape (n_rows,)
            With a `horizon`, a record array or a data frame of (event, time).
        nuisance : array-like or data frame with n_rows rows
            Needed unless the constructor names its columns or a source.
        groups : array-like of shape (n_rows,), optional
            Rows of one group, such as a patient, are held out together.
        sample_weight : array-like of shape (n_rows,), optional
        """
        with planned(self, Arguments(X, y, nuisance, groups, sample_weight)) as plan:
            # The user's own folds may already keep each person's rows together.
            has_own_folds = not isinstance(self.cv, int | None)
            if not has_own_folds and (repeats := repeats_in_features(plan.rows, settings_of(self).set_aside)):
                warn(repeats.advice())
            result, notices = pipeline.fit(plan)
        for notice in notices:
            warn(notice)
        return set_result(self, result)

    @keeps_warning_filters
    def score(
        self,
        X: Features,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        nuisance: TableLike | None = None,
    ) -> float:
        """The bounded worst case, as a report gives it, in `metric`: by default balanced accuracy, or R² for values.

        Ordinary accuracy rewards the shortcut, so a search must not choose by it. Without a nuisance, in `X` or
        as values, this warns and scores the rows as they are.
        """
        if nuisance is None and self.result_.fit.reference is not None:
            nuisance = self.nuisance_source_.transform(features_for(self, X))
        elif nuisance is None and isinstance(self.nuisance, Source):
            nuisance = self._backend().reader.derive(self.nuisance, features_for(self, X))
        elif nuisance is None and self._has_nuisance_columns(X):
            nuisance = columns_or_values(self._backend().reader.read(X), self.nuisance, None, "nuisance")
        if nuisance is None:
            warn(
                "score has no nuisance, so it gives the score on these rows as they are, which rewards the "
                "shortcut. Pass nuisance=; in a search, name its column in the constructor, or call "
                "sklearn.set_config(enable_metadata_routing=True)."
            )
        scorer = worst_case_scorer(
            [] if nuisance is None else None, metric=self.metric, pos_label=self.result_.label.positive_class
        )
        nuisance = np.zeros(np.shape(y)[0]) if nuisance is None else nuisance
        return scorer(self, X, y, nuisance=nuisance, sample_weight=sample_weight)

    @keeps_warning_filters
    def adapt(self, X_new: Features, y: ArrayLike | None = None) -> Self:
        """A new model for rows like these, which deliberately uses the shortcut as it now goes with the label.

        This recovers the score that robustness cost, for as long as the association lasts. With few rows the new
        model stays close to this one, and it does not adapt to unfamiliar rows. This model is not changed.

        Parameters
        ----------
        X_new : the features of 20 rows or more; a few hundred are enough for most
            If they have the nuisance's columns, those are used. The new model needs the same columns as this one.
        y : array-like of shape (n_rows,), optional
            As in `fit`, with None or NaN where it is not known. A few labels, taken at random, also set the
            intercept for a new site.
        """
        from .._monitor.adapt import adapted_to  # imported late, since it imports this module

        warn_of_other_order(X=X_new, y=y)
        adapted, account = adapted_to(self, [(X_new, y, X_new)])
        warn(account)
        return adapted

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model, with its preprocessing, to one file without pickle. `unspur.load` reads it."""
        check_is_fitted(self)
        settings, fit = self._to_save(self.result_)
        fit = shareable_fit(replace(fit, mixture=self.result_.mixture))
        files = shareable_files(self.training_files_, fit)
        write_model(
            path, {"model": self._tag, "settings": saved_settings(settings), "fit": fit, "reading": files}
        )

    @property
    @keeps_warning_filters
    def audit_(self) -> Report:
        if "_audit" not in self.__dict__:
            from .._questions.audit.api import audit_of_fit  # imported late, since it imports this module

            self._audit = audit_of_fit(self)
        return self._audit

    @property
    def nuisance_source_(self) -> Source:
        """The source that made the nuisance, fitted if it is `Inferred`."""
        reference = self.result_.fit.reference
        if not isinstance(self.nuisance, Source):
            raise AttributeError("The nuisance did not come from a source.")
        source = clone(self.nuisance)
        if reference is not None and isinstance(source, Inferred):
            source = with_reference(source, reference)
        if getattr(source, "channel_axis", None) == "auto":
            source.channel_axis = getattr(self, "channel_axis", "auto")
        return source

    @property
    def n_features_in_(self) -> int:
        """The number of columns, after a fit on a table."""
        return feature_count(self.result_.fit.columns)

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The columns' names, after a fit on a data frame."""
        return feature_names(self.result_.fit.columns)

    @property
    def method_(self) -> str:
        return self.result_.fit.method

    @property
    def strength_(self) -> float:
        return self.result_.fit.strength

    @property
    def effective_sample_size_(self) -> float:
        return self.result_.fit.effective_sample_size

    @property
    def n_duplicates_(self) -> int:
        return self.result_.fit.n_duplicates

    @property
    def nuisance_kinds_(self) -> dict[str, str]:
        return dict(self.result_.fit.nuisance_kinds)

    @property
    def feature_kinds_(self) -> dict[str, str]:
        schema, kinds = self.result_.fit.columns, self.result_.feature_kinds
        if schema is None or not schema.ids:
            return kinds
        # A network takes a table of plain numbers without an encoder, and so without kinds.
        kinds |= {name: "id" for name, _ in schema.ids}
        return {name: kinds[name] for name in schema.given_names if name in kinds}

    @property
    def learner_(self) -> str:
        return self.result_.fit.learner

    def __getattr__(self, name: str) -> Any:
        # Python calls this when a property raises AttributeError, as each does before a fit.
        is_learned = name.endswith("_") and not name.startswith("_")
        if is_learned and "result_" not in self.__dict__:
            what = name.removesuffix("_") if name == "result_" else name
            raise NotFittedError(f"This {type(self).__name__} has no {what} yet. Call fit first.")
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __sklearn_is_fitted__(self) -> bool:
        return "result_" in self.__dict__

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.target_tags.required = True
        return tags

    def _has_nuisance_columns(self, X: Any) -> bool:
        names = column_names(self.nuisance, "nuisance")
        if not names or hasattr(X, "columns"):
            return bool(names) and all(name in X.columns or not isinstance(name, str) for name in names)
        by_position = not any(isinstance(name, str) for name in names)
        return by_position and (self.keep_nuisance or np.shape(X)[-1] > self.n_features_in_)

    # A subclass overrides these.

    def _backend(self) -> Backend:
        raise NotImplementedError

    def _to_save(self, result: Result) -> tuple[dict[str, Any], Fit]:
        """The settings and the fit, as plain values and records."""
        return self.get_params(deep=False), result.fit

    @contextmanager
    def _open(self, given: Arguments, settings: Settings, backend: Backend) -> Iterator[FitInputs]:
        """Read the rows, and hold whatever training on them needs."""
        yield FitInputs(read_rows(given, settings, backend.reader), settings, backend)


class PredictsClasses(ClassifierMixin, BaseNuRD):
    _task = Classification.name
    score = BaseNuRD.score

    @property
    def classes_(self) -> np.ndarray:
        return np.asarray(self.result_.fit.classes)

    @property
    def class_prior_(self) -> np.ndarray:
        return np.asarray(self.result_.fit.class_prior)

    def predict(self, X: Features) -> np.ndarray:
        """The most probable class under `class_prior_`."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Features) -> np.ndarray:
        """One probability a class, calibrated for rows in which the nuisance says nothing of the label."""
        scores = scores_of(self, X)
        return Classification(len(self.classes_)).predictions(scores, self.class_prior_)

    def decision_function(self, X: Features) -> np.ndarray:
        """The log-odds of the second class, or with more classes a centred logit for each."""
        logits = as_scores(log_probabilities(scores_of(self, X)) + np.log(self.class_prior_))
        return logits[:, 0] if logits.shape[1] == 1 else logits

    def predict_set(self, X: Features, coverage: float = USUAL_COVERAGE) -> np.ndarray:
        """Conformal prediction sets, which keep their coverage when the association or the classes' shares change.

        Parameters
        ----------
        X : the features, as for `predict`
        coverage : float
            The least share of each class's rows whose set holds that class, at every value of the nuisance. If that
            has more than ten levels, it is the share in the bounded worst case.

        Returns
        -------
        ndarray of booleans, of shape (n_rows, n_classes)
            The columns follow `classes_`. No set is empty, and a row with one class is decided.
        """
        return sets(*_scores_and_cutoffs(self, X, coverage))


class PredictsValues(RegressorMixin, BaseNuRD):
    _task = Regression.name
    score = BaseNuRD.score

    def predict(self, X: Features) -> np.ndarray:
        """The expected label, for rows in which the nuisance says nothing of it."""
        return Regression().predictions(scores_of(self, X), None)

    def predict_interval(self, X: Features, coverage: float = USUAL_COVERAGE) -> np.ndarray:
        """Conformal prediction intervals, which keep their coverage when the association changes.

        Parameters
        ----------
        X : the features, as for `predict`
        coverage : float
            The least share of rows whose interval holds the label, as long as the label's own distribution stays.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            The lower and the upper limit.
        """
        return intervals(*_scores_and_cutoffs(self, X, coverage), self.result_.label)


def settings_of(model: BaseNuRD) -> Settings:
    pos_label, horizon = getattr(model, "pos_label", None), getattr(model, "horizon", None)
    return Settings(
        owner=type(model).__name__,
        task=model._task,
        method=method_named(model.method),
        nuisance=model.nuisance,
        groups=model.groups,
        keep_nuisance=model.keep_nuisance,
        categorical_nuisance=model.categorical_nuisance,
        strength=model.strength,
        class_prior=getattr(model, "class_prior", None),
        cv=model.cv,
        random_state=model.random_state,
        metric=model.metric,
        max_price=model.max_price,
        pos_label=pos_label if horizon is None else None,
        horizon=horizon,
        event_code=None if horizon is None else pos_label,
    )


@contextmanager
def planned(model: BaseNuRD, given: Arguments) -> Iterator[Plan]:
    """Check the settings, read the rows and make the plan. Methods can be fitted on it until the context ends."""
    settings, backend = settings_of(model), model._backend()
    # The user's own code may pick columns by name or position, and a cluster's workers read them all.
    settings = replace(settings, leaves_out_ids=not (_has_own_parts(model) or is_dask(given.X)))
    settings.check()
    backend.check(settings)
    given = with_two_classes(given, settings, backend.reader)
    with model._open(given, settings, backend) as inputs, inputs.backend.sharing_cores(inputs.rows):
        plan = pipeline.make_plan(inputs.rows, inputs.settings, inputs.backend)
        for notice in plan.notices:
            warn(notice)
        yield plan


def fitted_copies(model: Estimator, plan: Plan, methods: Sequence[str]) -> dict[str, Estimator]:
    """A copy of the model for each method, all fitted on this plan."""
    results = pipeline.fit_methods(plan, methods)
    return {method: with_result(model, each).set_params(method=method) for method, each in results.items()}


def fit_quietly(model: Estimator, given: Arguments, methods: Sequence[str]) -> dict[str, Estimator]:
    """`fitted_copies` without warnings, for the auxiliary models that a report needs and the user never sees."""
    with warnings.catch_warnings(action="ignore", category=UnspurWarning), planned(model, given) as plan:
        return fitted_copies(model, plan, methods)


def _has_own_parts(model: BaseNuRD) -> bool:
    parts = (getattr(model, name, None) for name in ("estimator", "encoder", "network"))
    return not all(part is None or isinstance(part, str | SavableEncoder) for part in parts)


def backend_of(model: BaseNuRD) -> Backend:
    return model._backend()


def set_result(model: Estimator, result: Result, files: TrainingFiles | None = None) -> Estimator:
    """Make the model a fitted one. Nothing else writes to an estimator."""
    model.__dict__.pop("_audit", None)
    model.result_, model.training_files_ = result, files or {}
    return model


def with_result(model: Estimator, result: Result) -> Estimator:
    """A copy that holds another result for the same settings and files."""
    return set_result(copy.copy(model), result, getattr(model, "training_files_", None))


def features_for(model: BaseNuRD, X: Features) -> Any:
    """New rows as the fitted model takes them: its own columns, in their order."""
    check_is_fitted(model)
    fit = model.result_.fit
    given = backend_of(model).reader.read_new(X, fit)
    check_same_kind(fit.columns, has_columns(given))
    if fit.columns is None:
        return given
    if model.training_files_:
        given = as_trained(given, model.training_files_, fit.columns)
    given = without_named_positions(given, settings_of(model).set_aside, fit.columns.n_given)
    return fit.columns.align(given, type(model).__name__)


@keeps_warning_filters
def scores_of(model: BaseNuRD, X: Features) -> np.ndarray:
    """The model's scores of new rows: logits under equal class shares, or predicted values."""
    features, fit = features_for(model, X), model.result_.fit
    if fit.base_score:
        check_base_scores(fit.base_score, fit.predictor, features)
    if fit.fallback and not fit.fallback.nuisance.is_known(features).all():
        warn(
            f"In some rows, {fit.held_out.nuisance_name} is missing, or has a value that training saw seldom or "
            f"never. Those rows get the prediction of the ordinary {fit.fallback.method} model, "
            "which does not use it."
        )
    return model.result_.scores(features, model._backend())


@keeps_warning_filters
def _scores_and_cutoffs(model: BaseNuRD, X: Features, coverage: float) -> tuple[np.ndarray, np.ndarray]:
    check_is_fitted(model)
    check_coverage(coverage)
    fit = model.result_.fit
    if reason := why_no_sets(fit):
        raise UnspurError(reason)
    scores = scores_of(model, X)
    is_known = None if fit.fallback is None else fit.fallback.nuisance.is_known(features_for(model, X))
    return scores, cutoffs_for_rows(fit, is_known, float(coverage))


def metric_name_for(model: object, name: str) -> str:
    """For a NuRD model, "auto" means its own metric."""
    return model.metric if name == "auto" and isinstance(model, BaseNuRD) else name


def check_ours(model: Any, doing: str) -> BaseNuRD:
    if not isinstance(model, BaseNuRD):
        raise UnspurError(
            f"{doing} takes a NuRD model, but this is an {type(model).__name__}. In Python, unspur.monitor takes any "
            "model with a reference."
        )
    return model


def estimator_with_tag(tag: Any) -> type[BaseNuRD] | None:
    return _ESTIMATOR_OF_TAG.get(tag) if isinstance(tag, str) else None


def restored(kind: type[Estimator], content: dict[str, Any], result: Result, **objects: Any) -> Estimator:
    """The model in a file's `content`. `objects` are the settings that a file can only describe."""
    model = from_settings(kind, restored_settings(content["settings"]) | objects)
    check_known(content["reading"], TrainingFiles.__annotations__, "unspur fit")
    return set_result(model, result, content["reading"])
