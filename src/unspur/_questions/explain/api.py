"""What a model uses, beside a plain model of the same rows."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from ... import __version__
from ..._data.images import is_images
from ..._data.label import read_label
from ..._data.schema import column_names, columns_for, side_values
from ..._data.table import Predict, as_table, count_columns, has_columns, warn_of_other_order
from ..._data.task import as_scores
from ..._errors import UnspurError
from ..._estimators.base import BaseNuRD, features_for, fit_quietly, scores_of, settings_of
from ..._estimators.nurd import NuRDClassifier, NuRDRegressor
from ..._estimators.settings import SavableEncoder
from ..._nuisance.binnings import nuisance_bins
from ..._nuisance.encoding import read_nuisance
from ..._nuisance.sources import Inferred, Source
from ..._nurd.rows import Arguments
from ..._process_state import keeps_warning_filters
from ..._render.report import Explanation
from ..._render.summary import VERSION
from ..._seeds import draw_seed
from .reliance import measure_reliance

_LEAST_PROBABILITY = 1e-4
_ROWS_THROUGH_AN_ENCODER = 1500


@keeps_warning_filters
def explain(model: Any, X: Any, y: Any, *, nuisance: Any = None, random_state: Any = 0) -> Explanation:
    """Which features or words does a model use, and what did it give up that a plain model uses?

    Parameters
    ----------
    model : a fitted model
        One of ours, or any scikit-learn classifier or regressor.
    X, y
        Labelled rows of a table or texts; the training rows will do. A plain model is fitted to them: with the
        learner of an unspur model, and otherwise with the built-in ones.
    nuisance : column name, array-like or data frame, optional
        To show how much of it each feature carries. By default an unspur model's own, if X has it.
    random_state : int, RandomState or None

    Returns
    -------
    Explanation
        `to_frame()` is indexed by feature or word, the most used first. `importance` is how far shuffling it moves
        the model's score, as a share of shuffling everything, and `plain` is the same for the plain model.

    Examples
    --------
    >>> from unspur.datasets import make_gaussian_classes
    >>> X, y, z = make_gaussian_classes(random_state=0)
    >>> model = NuRDClassifier("linear", random_state=0).fit(X, y, nuisance=z)
    >>> explain(model, X, y, nuisance=z).to_frame().columns.tolist()
    ['importance', 'plain', 'change', 'dependence']
    """
    warn_of_other_order(X=X, y=y, nuisance=nuisance)
    if not (hasattr(model, "predict") and hasattr(model, "fit")):
        raise UnspurError(
            f"explain needs a fitted model, but got a {type(model).__name__}. Give the model first."
        )
    is_ours, seed = isinstance(model, BaseNuRD), draw_seed(random_state)
    features = (
        features_for(model, X) if is_ours else None if is_images(X) else columns_for(model, as_table(X))
    )
    if features is None or not has_columns(features):
        raise UnspurError(
            "explain is for tables and texts. For images, the report of compare has occlusion maps."
        )
    label = read_label(y, "classification" if is_classifier(model) else "regression")
    if features.shape[0] != len(label):
        raise UnspurError(f"X has {features.shape[0]:,} rows, but y has {len(label):,}. Give the same rows.")
    # An array may come with or without the columns that the model names by position.
    set_aside = settings_of(model).set_aside if is_ours else []
    is_whole = bool(set_aside) and count_columns(as_table(X)) == count_columns(features) + len(set(set_aside))
    values = _nuisance(model, X, features, nuisance, is_whole)
    encoded = None if values is None else read_nuisance(values, label)
    plain = _plain(model, features, y, _groups(model, X, is_whole), seed)
    reliance = measure_reliance(
        model.method_ if is_ours else type(model).__name__,
        (_predictor(model), _predictor(plain)),
        features,
        label,
        None if encoded is None else nuisance_bins(label, encoded).codes,
        np.random.default_rng(seed),
        set_aside=set_aside if is_whole else (),
        **budget_of(model),
    )
    name = None if encoded is None else encoded.name
    return Explanation(
        {"version": VERSION, "unspur": __version__, "label": label.name, "nuisance": name, **reliance}
    )


def budget_of(model: Any) -> dict[str, int]:
    """A pretrained network is a hundred times dearer a row than the learners. Fine-tuned, there is one a fold."""
    if isinstance(getattr(model, "network", None), SavableEncoder):
        return {"budget": _ROWS_THROUGH_AN_ENCODER // 2}
    return {} if getattr(model, "encoder", None) is None else {"budget": _ROWS_THROUGH_AN_ENCODER}


def _nuisance(model: Any, X: Any, features: Any, given: Any, is_whole: bool) -> Any:
    if given is None and isinstance(model, BaseNuRD):
        if isinstance(model.nuisance, Source):
            given = model.nuisance_source_
        elif all(
            name in getattr(X, "columns", ()) or (is_whole and not isinstance(name, str))
            for name in column_names(model.nuisance, "nuisance")
        ):
            given = model.nuisance
    if isinstance(given, Inferred) and not hasattr(given, "reference_name_"):
        raise UnspurError(
            "This Inferred is not fitted. Give a model's nuisance_source_, or leave the nuisance out."
        )
    if isinstance(given, Source):
        return given.transform(features)
    are_names = isinstance(given, str | int) or (
        isinstance(given, list | tuple) and len(given) != features.shape[0]
    )
    return side_values(as_table(X), given, None, "nuisance") if are_names else given


def _groups(model: Any, X: Any, is_whole: bool) -> Any:
    """The model's own, if X has them. Without them, the plain model would be tuned to memorise each group."""
    names = column_names(model.groups, "groups") if isinstance(model, BaseNuRD) else []
    is_there = all(
        name in getattr(X, "columns", ()) or (is_whole and not isinstance(name, str)) for name in names
    )
    return side_values(as_table(X), names, None, "groups") if names and is_there else None


def _plain(model: Any, features: Any, y: Any, groups: Any, seed: int) -> BaseNuRD:
    if isinstance(model, BaseNuRD):
        plain = clone(model).set_params(
            nuisance=None, groups=None, cv=None, categorical_nuisance="auto", metric="auto"
        )
        plain.set_params(
            **{"checkpoint": None, "randomization": "reweight"} if hasattr(model, "checkpoint") else {}
        )
    else:
        plain = NuRDClassifier() if is_classifier(model) else NuRDRegressor()
    given = Arguments(features, y, nuisance=np.zeros(features.shape[0]), groups=groups)
    return fit_quietly(plain.set_params(random_state=seed, method="plain"), given, ["plain"])["plain"]


def _predictor(model: Any) -> Predict:
    if isinstance(model, BaseNuRD):
        return partial(scores_of, model)

    def scores(rows: Any) -> np.ndarray:
        if hasattr(model, "predict_proba"):
            return as_scores(np.log(np.clip(model.predict_proba(rows), _LEAST_PROBABILITY, 1)))
        values = np.asarray(getattr(model, "decision_function", model.predict)(rows))
        if is_classifier(model) and not hasattr(model, "decision_function"):
            values = values[:, None] == model.classes_
        return values.reshape(len(values), -1).astype(float)

    return scores
