"""`fit_student`: distil a NuRD model into one ordinary estimator."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._errors import UnspurError, listing, warn
from .._estimators.base import BaseNuRD, backend_of, features_for, scores_of, settings_of
from .._estimators.horizon import with_two_classes
from .._learners.base import WeightedRows
from .._learners.folds import DEFAULT_FOLDS, make_folds
from .._nuisance.weights import randomize
from .._nurd.folds import long_table_hold_out
from .._nurd.rows import Arguments, Rows, read_rows
from .._process_state import keeps_warning_filters
from .._seeds import draw_seed
from .._shift.bins import cell_codes
from .._types import ArrayLike, TableLike
from .check import robustness_notices
from .learners import check_teachable, chosen_learner
from .teaching import Lesson, takes_labels


@keeps_warning_filters
def fit_student(
    model: BaseEstimator,
    X: TableLike,
    y: ArrayLike,
    *,
    nuisance: TableLike | None = None,
    estimator: BaseEstimator | None = None,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> Any:
    """Train one ordinary estimator, the student, to give the predictions of a fitted NuRD model.

    The student holds nothing of unspur and no training row. It keeps its monotone constraints, and works with SHAP
    and with its library's own export. Copies of it are scored on held-out rows, and a warning comes if their
    bounded worst case is clearly below the model's.

    Parameters
    ----------
    model : a fitted NuRD classifier or regressor, of a table or texts
        Its `class_prior` carries over to the student's probabilities, and its `random_state` seeds the student.
    X, y, nuisance, groups, sample_weight
        As in the model's `fit`, and usually the same rows. Columns that its constructor names are read from `X`.
    estimator : scikit-learn estimator or pipeline, optional
        It is cloned. LightGBM's, XGBoost's and CatBoost's estimators count too. By default it is the model's own
        learner. For a model with built-in learners, it is a pipeline that encodes words and gaps, and ends in
        LightGBM or a linear model, whichever follows the model more closely.

    Returns
    -------
    The fitted estimator. It takes the model's features: `X` without the IDs that the model left out, the groups,
    and the nuisance unless the model has `keep_nuisance`.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from unspur import NuRDClassifier
    >>> from unspur.datasets import make_gaussian_classes
    >>> train, flipped = make_gaussian_classes(random_state=0), make_gaussian_classes(a=-0.9, random_state=1)
    >>> model = NuRDClassifier("linear", random_state=0).fit(train.X, train.y, nuisance=train.nuisance)
    >>> student = fit_student(model, train.X, train.y, nuisance=train.nuisance, estimator=LogisticRegression())
    >>> type(student).__name__, bool(student.score(flipped.X, flipped.y) > 0.6)
    ('LogisticRegression', True)
    """
    teacher = _checked_teacher(model)
    fit, task, seed = teacher.result_.fit, teacher.result_.label.task, draw_seed(teacher.random_state)
    if estimator is not None:
        check_teachable(estimator, task)
    rows = _read_rows(teacher, Arguments(X, y, nuisance, groups, sample_weight))

    randomization = randomize(rows.label, rows.nuisance, rows.groups, rows.sample_weight, seed)
    bins = randomization.association.bins
    cells = cell_codes(rows.label.strata()[0], bins.codes, len(bins.names))
    hold_out = long_table_hold_out(rows, cells, randomization.weights, seed)
    folds = (
        [hold_out] if hold_out else make_folds(cells, rows.groups, DEFAULT_FOLDS, np.random.default_rng(seed))
    )

    lesson = Lesson(
        WeightedRows(rows.features, rows.label.values, randomization.weights, task, rows.groups),
        sample_weight=rows.sample_weight,
        outputs=task.predictions(scores_of(teacher, rows.features), fit.class_prior),
        classes=rows.label.class_names,
        seed=seed,
    )
    learner = chosen_learner(teacher, lesson, folds[0]) if estimator is None else estimator
    student = lesson.teach(learner)
    if (
        task.has_classes
        and not takes_labels(learner)
        and lesson.classes.tolist() != list(range(task.n_classes))
    ):
        numbered = listing(f"{code} for {name!r}" for code, name in enumerate(lesson.classes.tolist()))
        warn(
            f"XGBoost only takes classes numbered from 0, so the student predicts {numbered}. "
            "For the labels, use model.classes_[student.predict(X)]."
        )
    for notice in robustness_notices(teacher, learner, rows, lesson, folds):
        warn(notice)
    return student


def _checked_teacher(model: Any) -> BaseNuRD:
    if not isinstance(model, BaseNuRD):
        raise UnspurError(
            f"fit_student takes a fitted NuRD model first, but got {type(model).__name__}. Fit a NuRDClassifier or "
            "a NuRDRegressor, and give your own learner as estimator=."
        )
    check_is_fitted(model)
    if model.result_.fit.columns is None:
        raise UnspurError(
            "The model was trained on images or tensors, and a student takes a table or texts. Serve the model "
            "file, or use export_onnx."
        )
    return model


def _read_rows(teacher: BaseNuRD, given: Arguments) -> Rows:
    """The rows as the model's own fit reads them, with only the features that the model takes."""
    settings = settings_of(teacher)
    if given.nuisance is None and settings.nuisance is None:
        raise UnspurError(
            "fit_student needs the nuisance, to weight the rows and to check the student. Pass the values that the "
            "model's fit got, as in fit_student(model, X, y, nuisance=site)."
        )
    reader = backend_of(teacher).reader
    rows = read_rows(with_two_classes(given, settings, reader), settings, reader)
    found, known = rows.label.class_names.tolist(), teacher.result_.label.class_names.tolist()
    if found != known:
        raise UnspurError(
            f"y has the classes {listing(map(repr, found))}, but the model has {listing(map(repr, known))}. Give "
            "rows of each of the model's classes and no others, such as its training rows."
        )
    return replace(rows, features=features_for(teacher, rows.features))
