"""What a NuRD estimator does once it is fitted: reading new rows, the score, the audit and the saved form."""

import copy
from dataclasses import replace
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from .._audit.assemble import summarise
from .._audit.inferred import Evidence
from .._audit.report import Report
from .._errors import warn
from .._features import hash_rows
from .._io.as_trained import as_trained
from .._io.container import write_model
from .._io.training_files import TrainingFiles
from .._nuisance.cells import choose_metric
from .._nuisance.columns import column_names, side_values
from .._nuisance.encoding import Nuisance
from .._nuisance.sources import Source
from .._process_state import keeps_warning_filters
from ..metrics import worst_case_scorer
from .fitted import Fit, FittedAttributes
from .held_out import HeldOut, Training, nested_scores
from .inputs import check_same_kind, has_columns, without_named_positions
from .settings import check_known, from_settings, restored_settings, saved_settings


class TrainedNuRD(FittedAttributes, BaseEstimator):
    _tag: ClassVar[str]  # in model files

    # Searches hand it over without a set_score_request call.
    __metadata_request__score: ClassVar = {"nuisance": True}

    nuisance: Any
    groups: Any
    keep_nuisance: bool

    _reading: TrainingFiles
    _training: Training
    _is_nested = True
    _method = "NuRD"  # A model that a comparison gave keeps its own, also when it is cloned and fitted again.

    def __sklearn_clone__(self) -> Self:
        twin = super().__sklearn_clone__()
        if self._method != "NuRD":
            twin._method = self._method
        return twin

    def _with_fit(self, fit: Fit) -> Self:
        """A copy that is another method's model."""
        twin = copy.copy(self)
        twin._fit, twin._method, twin._is_nested = fit, fit.method, True
        for cached in ("_audit", "_generator", "_training"):
            twin.__dict__.pop(cached, None)
        return twin

    @keeps_warning_filters
    def score(self, X: Any, y: Any, sample_weight: Any = None, *, nuisance: Any = None) -> float:
        """The worst case over shifts of the nuisance: balanced accuracy for classes, R² for values.

        Ordinary accuracy rewards the shortcut, so a search must not choose by it. Without a nuisance, in `X` or
        as values, this warns and scores the rows as they are.
        """
        if nuisance is None and self._fit.reference is not None:
            nuisance = self.nuisance_source_.transform(self._features(X))
        elif nuisance is None and isinstance(self.nuisance, Source):
            nuisance = self._derive(self.nuisance, self._features(X), None)
        elif nuisance is None and self._has_nuisance_columns(X):
            nuisance = side_values(self._as_input(X), self.nuisance, None, "nuisance")
        if nuisance is not None:
            return worst_case_scorer()(self, X, y, nuisance=nuisance, sample_weight=sample_weight)
        warn(
            "score has no nuisance, so it gives the score on these rows as they are, which rewards the "
            "shortcut. Pass nuisance=; in a search, name its column in the constructor, or call "
            "sklearn.set_config(enable_metadata_routing=True)."
        )
        constant = np.zeros(len(np.asarray(y)))
        return worst_case_scorer([])(self, X, y, nuisance=constant, sample_weight=sample_weight)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model, with its preprocessing, to one file without pickle. `unspur.load` reads it."""
        check_is_fitted(self)
        self._held_out()
        settings, fit = self._saved_parts()
        write_model(
            path,
            {"model": self._tag, "settings": saved_settings(settings), "fit": fit, "reading": self._reading},
        )

    @classmethod
    def _restore(cls, content: dict[str, Any], **objects: Any) -> Self:
        """`objects` are the settings that a file can only describe."""
        model = from_settings(cls, restored_settings(content["settings"]) | objects)
        check_known(content["reading"], TrainingFiles.__annotations__, "unspur fit")
        model._fit, model._reading = content["fit"], content["reading"]
        model._method = model._fit.method
        return model

    @property
    @keeps_warning_filters
    def audit_(self) -> Report:
        if "_audit" not in self.__dict__:
            held_out = self._held_out()
            prediction = held_out.prediction(self._fit.method, held_out.scores, self._fit.class_prior)
            evidence = Evidence(self.nuisance_source_ if self._fit.reference else None)
            metric = choose_metric("auto", held_out.label)
            self._audit = Report(
                summarise(held_out.grid(), prediction, metric, evidence=evidence, of_rows=held_out.of_rows)
            )
        return self._audit

    @property
    def nuisance_source_(self) -> Any:
        """The source that made the nuisance, fitted if it is `Inferred`."""
        reference = self._fit.reference
        if not isinstance(self.nuisance, Source):
            raise AttributeError("The nuisance did not come from a source.")
        source = clone(self.nuisance)
        if reference is not None:
            source._fitted = reference
        if getattr(source, "channel_axis", None) == "auto":
            source.channel_axis = getattr(self, "channel_axis", "auto")
        return source

    def __getattr__(self, name: str) -> Any:
        # Reached when a property finds no fit.
        is_learned = name.endswith("_") and not name.startswith("_")
        if name == "_fit" or (is_learned and "_fit" not in self.__dict__):
            raise NotFittedError(f"This {type(self).__name__} has no {name} yet. Call fit first.")
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fit")

    def _features(self, X: Any) -> Any:
        check_is_fitted(self)
        columns, given = self._fit.columns, self._as_input(X)
        check_same_kind(columns, has_columns(given))
        if columns is None:
            return given
        given = as_trained(given, self._reading, columns, self._fit.predictor)
        return columns.align(without_named_positions(self, given, columns.count), type(self).__name__)

    @keeps_warning_filters
    def _scores(self, X: Any) -> np.ndarray:
        return self._predict_scores(self._features(X))

    def _for_audit(self, X: Any, nuisance: Nuisance) -> tuple[Any, list[str]]:
        features = self._features(X)
        return features, self._fit.provenance.warnings(self._hashes(features), nuisance)

    def _held_out(self) -> HeldOut:
        if not self._is_nested:
            training, held_out = self._training, self._fit.held_out
            scores = nested_scores(training.head_rows, training.cells, held_out.groups, training.strength)
            self._fit, self._is_nested = replace(self._fit, held_out=replace(held_out, scores=scores)), True
        return self._fit.held_out

    def _has_nuisance_columns(self, X: Any) -> bool:
        names = column_names(self.nuisance, "nuisance")
        if not names or hasattr(X, "columns"):
            return bool(names) and all(name in X.columns or not isinstance(name, str) for name in names)
        by_position = not any(isinstance(name, str) for name in names)
        return by_position and (self.keep_nuisance or np.shape(X)[-1] > self.n_features_in_)

    # What differs between a learner and a network.

    def _as_input(self, X: Any) -> Any:
        """A table, or images."""
        raise NotImplementedError

    def _predict_scores(self, features: Any) -> np.ndarray:
        raise NotImplementedError

    def _saved_parts(self) -> tuple[dict[str, Any], Fit]:
        raise NotImplementedError

    def _hashes(self, features: Any) -> np.ndarray:
        return hash_rows(features if has_columns(features) else features.reshape(len(features), -1))

    def _derive(self, source: Source, features: Any, y: Any) -> Any:
        return source.transform(features) if y is None else clone(source).fit_transform(features, y)
