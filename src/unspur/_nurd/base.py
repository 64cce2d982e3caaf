"""What the classifier and the regressor share: the fit, the score and the saved form."""

from dataclasses import replace
from numbers import Integral, Real
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils.validation import check_is_fitted

from .._audit.assemble import summarise
from .._audit.provenance import Provenance
from .._audit.report import Report
from .._errors import UnspurError, listing, warn
from .._features import Columns, Table, as_table, hash_rows
from .._io.container import write_model
from .._io.tables import TableFormat
from .._learners.base import effective_size
from .._nuisance.cells import choose_metric, single_column_bins
from .._nuisance.columns import column_names, side_values
from .._nuisance.encoding import Nuisance
from .._nuisance.weights import randomize
from .._records import record
from ..metrics import worst_case_scorer
from .distil import Predictor, distil
from .folds import choose_folds
from .held_out import HeldOut, Training, nested_scores
from .inputs import Inputs, features_at_prediction, read_inputs
from .scoring import BUILT_IN, Scorer, Views, is_flexible
from .suspicion import warn_if_nearly_perfect


@record("fit")
class Fit:
    """Everything that `fit` learned."""

    columns: Columns
    predictor: Predictor
    classes: np.ndarray | None
    class_prior: np.ndarray | None
    strength: float
    effective_sample_size: float
    n_duplicates: int
    nuisance_kinds: dict[str, str]
    learner: str
    held_out: HeldOut
    provenance: Provenance


class BaseNuRD(BaseEstimator):
    _task: ClassVar[str]
    _tag: ClassVar[str]  # in model files

    # Searches hand these over without a set_fit_request call.
    __metadata_request__fit: ClassVar = {"nuisance": True, "groups": True}
    __metadata_request__score: ClassVar = {"nuisance": True}

    estimator: Any
    nuisance: Any
    groups: Any
    strength: Any
    cv: Any
    random_state: Any
    n_jobs: int | None

    # How the command line read the training files, so that it can read later ones the same way.
    _table_format: TableFormat | None = None
    _missing_marks: tuple[str, ...] = ()
    _is_nested = True

    def fit(
        self, X: Any, y: Any, *, nuisance: Any = None, groups: Any = None, sample_weight: Any = None
    ) -> Self:
        """Learn to predict `y` from `X` in a way that holds when the nuisance's tie to `y` changes.

        Parameters
        ----------
        X : array, sparse matrix, data frame or list of texts
        y : array-like of shape (n_rows,)
        nuisance : array-like or data frame with n_rows rows
            Needed unless the constructor names its columns.
        groups : array-like of shape (n_rows,), optional
            Rows of one group, such as a patient, are held out together.
        sample_weight : array-like of shape (n_rows,), optional
        """
        strength = self._checked_strength()
        self._check_estimator()
        inputs = read_inputs(self, X, y, self._task, nuisance, groups, sample_weight)
        prior = self._prior(inputs)
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        randomization = randomize(inputs.label, inputs.nuisance, inputs.groups, inputs.sample_weight, seed)
        for notice in randomization.notices:
            warn(notice)
        if inputs.n_duplicates > max(1, len(inputs.label) // 100):
            warn(f"{inputs.n_duplicates:,} rows repeat an earlier row. Copies are held out together.")

        bins, size = randomization.association.bins, effective_size(randomization.weights)
        cells = inputs.label.strata()[0] * len(bins.names) + bins.codes
        is_thinned = inputs.label.classes is not None and is_flexible(self.estimator)
        folds = choose_folds(self.cv, inputs, cells, size if is_thinned else None, seed)
        scorer = Scorer(self.estimator, Views(inputs.features), folds, cells, seed, self.n_jobs)
        distilled = distil(
            scorer, inputs.label, inputs.nuisance, randomization, inputs.sample_weight, strength
        )

        rows, predictor = scorer.covered, distilled.predictor
        self._fit = Fit(
            columns=Columns.of(inputs.features),
            predictor=predictor,
            classes=inputs.label.classes,
            class_prior=prior,
            strength=distilled.strength,
            effective_sample_size=size,
            n_duplicates=inputs.n_duplicates,
            nuisance_kinds=inputs.nuisance.kinds,
            learner=scorer.describe(),
            held_out=HeldOut(
                distilled.rows.label,
                predictor.head.scores(distilled.rows.scores),
                replace(bins, codes=bins.codes[rows]),
                inputs.nuisance.name,
                inputs.groups[rows],
                inputs.sample_weight[rows],
                single_column_bins(distilled.rows.label, inputs.nuisance.take(rows), bins),
            ),
            provenance=Provenance.of(inputs.row_hashes, inputs.nuisance),
        )
        self._table_format, self._missing_marks = None, ()
        # Cross-fitting the head as well costs five more heads, so it waits until it is needed.
        self._is_nested = False
        self._training = Training(
            folds, seed, randomization.weights, rows, distilled.rows, cells[rows], strength
        )
        self.__dict__.pop("_audit", None)
        self._warn_of_the_result()
        warn_if_nearly_perfect(self._fit.held_out, predictor.scores, inputs.features, inputs.label, seed)
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, nuisance: Any = None) -> float:
        """The worst case over shifts of the nuisance: balanced accuracy for classes, R² for values.

        Ordinary accuracy rewards the shortcut, so a search must not choose by it. Without a nuisance, in `X` or
        as values, this warns and scores the rows as they are.
        """
        if nuisance is None and self._has_nuisance_columns(X):
            nuisance = side_values(as_table(X), self.nuisance, None, "nuisance")
        if nuisance is None:
            warn(
                "score has no nuisance, so it gives the score on these rows as they are, which rewards the "
                "shortcut. Pass nuisance=; in a search, name its column in the constructor, or call "
                "sklearn.set_config(enable_metadata_routing=True)."
            )
            return worst_case_scorer([])(
                self, X, y, nuisance=np.zeros(len(np.asarray(y))), sample_weight=sample_weight
            )
        return worst_case_scorer()(self, X, y, nuisance=nuisance, sample_weight=sample_weight)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model, with its preprocessing, to one file without pickle. `unspur.load` reads it."""
        check_is_fitted(self)
        if not (self.estimator is None or isinstance(self.estimator, str)):
            raise UnspurError(
                f"save cannot store your own {type(self.estimator).__name__} without pickle. Use "
                "skops.io.dump(model, path) or joblib.dump(model, path), or fit with the built-in learners."
            )
        self._held_out()
        settings = {name: _plain(name, value) for name, value in self.get_params(deep=False).items()}
        content = {"model": self._tag, "settings": settings, "fit": self._fit}
        if self._table_format is not None:
            content |= {"table": self._table_format, "missing": self._missing_marks}
        write_model(path, content)

    @classmethod
    def _restore(cls, content: dict[str, Any]) -> Self:
        settings = dict(content["settings"])
        for name, value in settings.items():
            if isinstance(value, dict):
                settings[name] = dict(value["pairs"])
        model = cls(**settings)
        model._fit = content["fit"]
        model._table_format, model._missing_marks = content.get("table"), content.get("missing", ())
        return model

    @property
    def audit_(self) -> Report:
        if "_audit" not in self.__dict__:
            held_out = self._held_out()
            prediction = held_out.prediction("NuRD", held_out.scores, self._fit.class_prior)
            self._audit = Report(
                summarise(held_out.grid(), prediction, choose_metric("auto", held_out.label))
            )
        return self._audit

    @property
    def strength_(self) -> float:
        return self._fit.strength

    @property
    def effective_sample_size_(self) -> float:
        return self._fit.effective_sample_size

    @property
    def n_duplicates_(self) -> int:
        return self._fit.n_duplicates

    @property
    def nuisance_kinds_(self) -> dict[str, str]:
        return dict(self._fit.nuisance_kinds)

    @property
    def feature_kinds_(self) -> dict[str, str]:
        encoder, columns = self._fit.predictor.encoder, self._fit.columns
        if encoder is None:
            return {}
        return dict(zip(columns.names or map(str, range(columns.count)), encoder.kinds, strict=True))

    @property
    def learner_(self) -> str:
        return self._fit.learner

    @property
    def n_features_in_(self) -> int:
        return self._fit.columns.count

    @property
    def feature_names_in_(self) -> np.ndarray:
        if self._fit.columns.names is None or self._fit.columns.numbered:
            raise AttributeError("The features had no names.")
        return np.array(self._fit.columns.names, dtype=object)

    def __getattr__(self, name: str) -> Any:
        # Reached when a property above finds no fit.
        if name == "_fit" or (
            name.endswith("_") and not name.startswith("_") and "_fit" not in self.__dict__
        ):
            raise NotFittedError(f"This {type(self).__name__} has no {name} yet. Call fit first.")
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fit")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        is_users = hasattr(self.estimator, "__sklearn_tags__") and not isinstance(self.estimator, type)
        tags.input_tags.sparse = get_tags(self.estimator).input_tags.sparse if is_users else True
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.target_tags.required = True
        return tags

    def _features(self, X: Any) -> Table:
        check_is_fitted(self)
        columns = self._fit.columns
        return columns.align(features_at_prediction(self, X, columns.count), type(self).__name__)

    def _scores(self, X: Any) -> np.ndarray:
        features = self._features(X)
        return self._fit.predictor.scores(features)

    def _for_audit(self, X: Any, nuisance: Nuisance) -> tuple[Table, list[str]]:
        features = self._features(X)
        return features, self._fit.provenance.warnings(hash_rows(features), nuisance)

    def _held_out(self) -> HeldOut:
        if not self._is_nested:
            training, held_out = self._training, self._fit.held_out
            scores = nested_scores(training.head_rows, training.cells, held_out.groups, training.strength)
            self._fit, self._is_nested = replace(self._fit, held_out=replace(held_out, scores=scores)), True
        return self._fit.held_out

    def _prior(self, inputs: Inputs) -> np.ndarray | None:
        return None

    def _warn_of_the_result(self) -> None:
        if ids := [name for name, kind in self.feature_kinds_.items() if kind == "id"]:
            warn(f"Left out as IDs, since nearly every row has a value of its own: {listing(ids)}.")

    def _has_nuisance_columns(self, X: Any) -> bool:
        names = column_names(self.nuisance, "nuisance")
        if hasattr(X, "columns"):
            return bool(names) and all(name in X.columns or not isinstance(name, str) for name in names)
        return (
            bool(names)
            and not any(isinstance(name, str) for name in names)
            and (self.keep_nuisance or np.shape(X)[-1] > self.n_features_in_)
        )

    def _checked_strength(self) -> float | None:
        if isinstance(self.strength, str) and self.strength == "auto":
            return None
        if not isinstance(self.strength, Real) or not 0 <= float(self.strength) < np.inf:
            raise UnspurError(
                f"strength is {self.strength!r}. Give 'auto', or a number of 0 or more, such as 3."
            )
        return float(self.strength)

    def _check_estimator(self) -> None:
        estimator = self.estimator
        if estimator is None or (isinstance(estimator, str) and estimator in BUILT_IN):
            return
        wanted = "classifier" if is_classifier(self) else "regressor"
        if isinstance(estimator, str | type) or not hasattr(estimator, "fit"):
            raise UnspurError(
                f"estimator is {estimator!r}. Give None, 'linear', 'trees' or an instance of a scikit-learn {wanted}."
            )
        is_other_kind = is_regressor if is_classifier(self) else is_classifier
        if hasattr(estimator, "__sklearn_tags__") and is_other_kind(estimator):
            raise UnspurError(
                f"{type(self).__name__} needs a {wanted}, but {type(estimator).__name__} is not one."
            )


def _plain(name: str, value: Any) -> Any:
    """A setting as a model file can hold it. Splitters and generators only steer a fit, so they are let go."""
    if name in ("cv", "random_state") and not isinstance(value, Integral):
        return None
    if hasattr(value, "items"):
        return {"pairs": [tuple(pair) for pair in value.items()]}
    return value if value is None or np.isscalar(value) or isinstance(value, tuple) else list(value)
