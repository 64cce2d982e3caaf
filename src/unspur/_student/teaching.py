"""Fit an ordinary estimator to a teacher's probabilities or values."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.pipeline import Pipeline

from .._data.table import as_columns
from .._errors import UnspurError, listing
from .._learners.base import WeightedRows
from .._learners.sampling import MANY_ROWS, thin
from .._learners.wrapped import (
    cause_of,
    fit_with_validation,
    fresh_copy,
    is_linear,
    name_of,
    packages_of,
    wants_validation,
)

# Where a copy of each row for each class would make more than MANY_ROWS, a row's unlikely classes are sampled, down
# to about this many. Fewer rows keep all their copies: on 1,258 digits, four for ten cost 2 to 4 points.
_FEWEST_COPIES = 4
_FEWEST_ROWS_A_CLASS = 20

# These settings would move the student's probabilities away from the model's class prior.
_CLASS_WEIGHTS = ("class_weight", "class_weights", "auto_class_weights", "is_unbalance", "scale_pos_weight")


class CannotFitError(UnspurError):
    """The learner's own `fit` failed. It may yet take the table once that is encoded as numbers."""


@dataclass(frozen=True)
class Lesson:
    """The rows on which a student trains, and the teacher's output for each."""

    # Their weights make the label and the nuisance independent. Only a pipeline's transformers see their label.
    rows: WeightedRows
    sample_weight: np.ndarray
    outputs: np.ndarray  # one probability a class, or values
    classes: np.ndarray  # as the user wrote them
    seed: int

    def teach(self, estimator: Any, index: np.ndarray | None = None) -> Any:
        """A copy of the estimator, fitted on all the rows or on those in `index`."""
        student, outputs = fresh_copy(estimator, self.seed), self.outputs
        rows = replace(self.rows, weights=self._weights_for(student))
        if index is not None:
            rows, outputs = rows.take(index), outputs[index]
        try:
            # The weights are ours, so the estimator cannot have been asked to request them.
            with config_context(enable_metadata_routing=False):
                return self._fit(student, rows, outputs)
        except MemoryError:
            raise
        except Exception as error:  # The boosters' errors have no narrower base.
            names = as_columns(rows.features).columns
            given = f" It got the columns {listing(map(repr, names), 12)}." if len(names) else ""
            raise CannotFitError(
                f"Your {name_of(student)} failed as a student ({cause_of(error)}).{given} Mend its settings, or if it "
                "cannot take words or gaps, give a pipeline that encodes them."
            ) from error

    def _weights_for(self, student: Any) -> np.ndarray:
        """The outputs are already free of the shortcut, so the weights only say where to follow them most closely.

        Trees spend their few leaves on the heaviest rows, so they get the geometric mean of today's weights and the
        randomising ones. On the wine task that gains 2 points today and 1 in the worst case. On TF-IDF it would
        cost a linear model 1 point of the worst case.
        """
        if is_linear(student):
            return self.rows.weights
        weights = np.sqrt(self.rows.weights * self.sample_weight)
        return weights / weights.mean()

    def _fit(self, student: Any, rows: WeightedRows, outputs: np.ndarray) -> Any:
        if isinstance(student, Pipeline):
            # Transformers ignore the weights, so they must see each row once: the copies would double every word's
            # count, and tell a target encoder that all classes are equally likely.
            front, (name, last) = student[:-1], student.steps[-1]
            if front.steps:
                rows = replace(rows, features=front.fit_transform(rows.features, rows.target))
            student.steps = [*front.steps, (name, self._fit(last, rows, outputs))]
            return student
        student = _without_class_weights(student)
        if rows.task.has_classes:
            rows = copies_by_class(rows, outputs, np.random.default_rng(self.seed))
            rows = replace(rows, target=self.classes[rows.target]) if takes_labels(student) else rows
        else:
            rows = replace(rows, target=outputs)
        if wants_validation(student, rows):
            return fit_with_validation(student, rows, self.seed)
        student.fit(rows.features, rows.target, sample_weight=rows.weights)
        return student

    def predictions(self, student: Any, index: np.ndarray) -> np.ndarray:
        """A student's outputs for these rows, in the form of the teacher's."""
        features = self.rows.take(index).features
        if self.rows.task.has_classes:
            return np.asarray(student.predict_proba(features), dtype=float)
        return np.asarray(student.predict(features), dtype=float).ravel()


def copies_by_class(rows: WeightedRows, probabilities: np.ndarray, rng: np.random.Generator) -> WeightedRows:
    """Repeat each row with every class as its label, at its weight times that class's probability.

    The log loss of the copies is then the cross-entropy with the teacher. The copies of a row share its group.
    """
    n_classes, shares = probabilities.shape[1], probabilities.ravel()
    kept, copies = np.arange(len(shares)), max(_FEWEST_COPIES, MANY_ROWS / len(probabilities))
    if n_classes > copies:
        # A rare class may be unlikely in every row. Its level is lowered, so that the draw does not miss it.
        totals = probabilities.sum(axis=0).clip(1e-300)
        levels = np.resize(np.minimum(1 / copies, totals / _FEWEST_ROWS_A_CLASS), len(shares))
        kept, relative = thin(shares / levels, kept % n_classes, rng, level=1.0)
        shares = relative * levels[kept]
    index, classes = np.divmod(kept, n_classes)
    return replace(rows.take(index, rows.weights[index] * shares), target=classes)


def _without_class_weights(estimator: Any) -> Any:
    """It is constructed again, since CatBoost's settings cannot be unset."""
    settings = estimator.get_params(deep=False)
    if all(settings.get(name) is None for name in _CLASS_WEIGHTS):
        return estimator
    return type(estimator)(**{name: value for name, value in settings.items() if name not in _CLASS_WEIGHTS})


def takes_labels(estimator: Any) -> bool:
    """XGBoost refuses any classes but 0, 1, 2 and so on."""
    return "xgboost" not in packages_of(estimator)
