"""How an estimator's final score becomes classes or values."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from .._errors import warn
from .._learners.base import as_scores, class_shares, log_probabilities
from .._learners.labels import read_class_prior
from .base import BaseNuRD
from .held_out import probabilities
from .inputs import Inputs


class PredictsClasses(ClassifierMixin, BaseNuRD):
    _task = "classification"
    score = BaseNuRD.score
    class_prior: Any

    @property
    def classes_(self) -> np.ndarray:
        return np.asarray(self._fit.classes)

    @property
    def class_prior_(self) -> np.ndarray:
        return np.asarray(self._fit.class_prior)

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class under `class_prior_`."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> np.ndarray:
        """One probability a class, calibrated for rows in which the nuisance says nothing of the label."""
        return probabilities(self._scores(X), self.class_prior_)

    def decision_function(self, X: Any) -> np.ndarray:
        """The log-odds of the second class, or with more classes a centred logit for each."""
        logits = as_scores(log_probabilities(self._scores(X)) + np.log(self.class_prior_))
        return logits[:, 0] if logits.shape[1] == 1 else logits

    def _prior(self, inputs: Inputs) -> np.ndarray:
        classes = np.asarray(inputs.label.classes)
        observed = class_shares(inputs.label.values, inputs.sample_weight, len(classes))
        return read_class_prior(self.class_prior, classes, observed)

    def _warn_of_the_result(self) -> None:
        super()._warn_of_the_result()
        predicted = np.unique(probabilities(self._fit.held_out.scores, self.class_prior_).argmax(axis=1))
        if len(predicted) == 1:
            warn(
                f"The model predicts only one class, {self.classes_[predicted[0]]}, for every held-out row: the "
                "features never outweigh the prior. Rank rows by their probabilities, or set "
                "class_prior='balanced' (--class-prior balanced)."
            )


class PredictsValues(RegressorMixin, BaseNuRD):
    _task = "regression"
    score = BaseNuRD.score

    def predict(self, X: Any) -> np.ndarray:
        """The expected label, for rows in which the nuisance says nothing of it."""
        return self._scores(X)[:, 0]
