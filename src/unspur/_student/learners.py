"""Which learners can be students, and which one is taken if the user names none."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.utils.validation import has_fit_parameter

from .._data.table import is_numeric
from .._data.task import Task
from .._errors import UnspurError
from .._estimators.base import BaseNuRD
from .._learners.folds import Fold
from .._learners.sampling import MANY_ROWS
from .._learners.wrapped import columns_with_gaps, constraints_of, last_step, picks_columns, unfitted_copy
from .._nurd.cross_fitter import is_built_in
from .encoding import with_encoding
from .teaching import CannotFitError, Lesson

# The teacher's outputs have no label noise, and its own penalty has already shrunk them. On TF-IDF, logistic regression
# with the teacher's penalty loses 7 points today, and with a penalty 300 or 3,000 times weaker next to none.
_WEAKER_PENALTY = 300

# The classes of scikit-learn that keep training rows. They go by name, since the base classes are not public.
_KEEPS_ROWS = (
    *("NeighborsBase", "KNNImputer", "Isomap", "LocallyLinearEmbedding", "BaseLabelPropagation"),
    *("BaseLibSVM", "KernelRidge", "KernelPCA", "Nystroem"),
    *("GaussianProcessClassifier", "GaussianProcessRegressor"),
)
_INSTEAD = "Give another as estimator=, such as LightGBM or a linear model."


def check_teachable(estimator: Any, task: Task) -> None:
    """Refuse a learner that cannot learn the teacher's outputs, or that would not be an ordinary estimator."""
    wanted, is_other_kind = ("classifier", is_regressor) if task.has_classes else ("regressor", is_classifier)
    if isinstance(estimator, type) or not (hasattr(estimator, "fit") and hasattr(estimator, "get_params")):
        raise UnspurError(
            f"estimator is {estimator!r}. Give None, or an instance of a scikit-learn {wanted}."
        )
    last = last_step(estimator)
    name = type(last).__name__
    for part in (estimator, *estimator.get_params().values()):
        kinds = type(part).__mro__
        if any(kind.__module__.startswith("unspur.") for kind in kinds):
            raise UnspurError(
                f"{type(part).__name__} is part of unspur, which a student must not need. {_INSTEAD}"
            )
        if any(kind.__name__ in _KEEPS_ROWS for kind in kinds):
            raise UnspurError(
                f"{type(part).__name__} keeps training rows in order to predict, and a student must hold none. "
                f"{_INSTEAD}"
            )
    if hasattr(last, "__sklearn_tags__") and is_other_kind(last):
        raise UnspurError(f"The student of this model must be a {wanted}, but {name} is not one. {_INSTEAD}")
    if isinstance(last, FrozenEstimator):
        raise UnspurError(
            "A FrozenEstimator cannot be trained. Give the estimator inside it, which is cloned."
        )
    if hasattr(last, "refit") and hasattr(last, "estimator"):
        raise UnspurError(
            f"{name} is a search, which would score its candidates on the model's outputs and not on the labels. "
            "Run the search first, and give its best_estimator_ as estimator=."
        )
    if not has_fit_parameter(last, "sample_weight"):
        raise UnspurError(
            f"The fit of {name} has no sample_weight, through which a student is taught. {_INSTEAD}"
        )
    if task.has_classes and not hasattr(last, "predict_proba"):
        raise UnspurError(
            f"{name} has no predict_proba, so it cannot learn the model's probabilities. {_INSTEAD}"
        )
    if task.has_classes and (remedy := _own_validation(last)):
        raise UnspurError(
            f"{name} sets rows aside by itself. A student gets a copy of each row for each class, and that split "
            f"would part the copies. {remedy}"
        )


def _own_validation(estimator: Any) -> str | None:
    """The remedy, if the estimator validates on rows that it cannot be given."""
    settings = estimator.get_params()
    if any(name.rpartition("__")[2] == "cv" for name in settings):
        return "Give the estimator without its cross-validation, with fixed settings."
    stops_early = settings.get("early_stopping", settings.get("n_iter_no_change"))
    if stops_early and "validation_fraction" in settings and not has_fit_parameter(estimator, "X_val"):
        return "Turn its early stopping off, or use that of HistGradientBoostingClassifier or LightGBM."
    return None


def chosen_learner(teacher: BaseNuRD, lesson: Lesson, fold: Fold) -> Any:
    """The model's own learner, or else the default that is closest to the model on the fold's held-out rows."""
    features, task, (train, held_out) = lesson.rows.features, lesson.rows.task, fold
    if (own := _own_learner(teacher)) is not None:
        check_teachable(own, task)
        # Constraints and column transformers refer to the table's own columns, so nothing may come before them.
        if (
            picks_columns(own)
            or constraints_of(own)
            or (is_numeric(features) and not len(columns_with_gaps(features)))
        ):
            return own
        try:
            lesson.teach(own, train)
        except CannotFitError:
            return with_encoding(own, features, scales=True)
        return own

    def distance(learner: Any) -> float:
        errors = lesson.predictions(lesson.teach(learner, train), held_out) - lesson.outputs[held_out]
        return float((lesson.rows.weights[held_out] @ np.square(errors)).sum())

    linear = with_encoding(_linear(task), features, scales=True)
    if teacher.learner_ == "linear":
        return linear
    return min(linear, with_encoding(_trees(task, features.shape[0]), features, scales=False), key=distance)


def _own_learner(teacher: BaseNuRD) -> Any:
    """None if the model has built-in learners or a network, or if its learner reads an encoder's output."""
    own = getattr(teacher, "estimator", None)
    if is_built_in(own) or getattr(teacher, "encoder", None) is not None:
        return None
    own = own.estimator if isinstance(own, FrozenEstimator) else own
    return _with_weaker_penalty(unfitted_copy(own)) if hasattr(own, "get_params") else None


def _with_weaker_penalty(estimator: Any) -> Any:
    last = last_step(estimator)
    if type(last) is LogisticRegression:
        last.set_params(C=last.C * _WEAKER_PENALTY, max_iter=max(last.max_iter, 1000))
    elif type(last) is Ridge:
        last.set_params(alpha=last.alpha / _WEAKER_PENALTY)
    return estimator


def _linear(task: Task) -> Any:
    return _with_weaker_penalty(LogisticRegression() if task.has_classes else Ridge())


def _trees(task: Task, n_rows: int) -> Any:
    from lightgbm import LGBMClassifier, LGBMRegressor  # Imported late, since it is slow to load.

    trees = LGBMClassifier if task.has_classes else LGBMRegressor
    threads = 1 if n_rows <= MANY_ROWS else None  # On small tables threads cost more than they save.
    return trees(n_estimators=300 if task.n_outputs == 1 else 100, num_leaves=15, n_jobs=threads, verbose=-1)
