"""NuRD beside the plain fit and the simple remedies, on the same folds and with the same learner."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from .._audit.assemble import Rivals, summarise
from .._audit.features import describe_features
from .._audit.inferred import gather_evidence
from .._audit.report import Report
from .._errors import UnspurError, listing
from .._features import take_rows
from .._learners.labels import read_label
from .._nuisance.cells import choose_metric
from .._nuisance.gaps import gap_notices
from .._nuisance.sources import Inferred, Source
from .._process_state import keeps_warning_filters
from .base import BaseNuRD
from .classifier import NuRDClassifier
from .head import strengths_for
from .held_out import nested_path
from .inputs import Inputs, read_inputs
from .regressor import NuRDRegressor
from .rivals import FitLabel, fit_rival


@keeps_warning_filters
def compare(
    X: Any,
    y: Any,
    *,
    nuisance: Any,
    groups: Any = None,
    estimator: Any = None,
    metric: str = "auto",
    task: str = "auto",
    categorical_nuisance: Any = "auto",
    cv: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Report:
    """Should you switch? Cross-fit plain, reweighted, subsampled and NuRD models, and score them under shifts.

    Parameters
    ----------
    X, y
        The training data. Rows are scored by models that never saw them: all, or a part of a long table.
    nuisance, groups
        Column names of X, or values for each row. The nuisance may be a source.
    estimator, categorical_nuisance, cv, random_state, n_jobs
        As in `NuRDClassifier`. All four methods use this learner. `estimator` may also be a NuRD
        estimator, such as a neural one, which then brings its own settings. Those given here overrule
        them, except that `random_state` only serves where it has none.
    metric, task
        As in `unspur.metrics.worst_case_score`. An estimator settles the task.

    Returns
    -------
    Report
        Its `verdict` is "switch", "keep the plain model" or "too few rows to tell". `models` holds the fitted
        "plain", "reweighted" and "NuRD" models, and `recommended` names the one to use. `to_frame()` has a row
        for each method. `worst_case` and the details are NuRD's. With an inferred nuisance the verdict is
        conditional, as in "switch if this is a shortcut".
    """
    if task == "auto" and hasattr(estimator, "__sklearn_tags__") and not isinstance(estimator, type):
        kinds = {"classifier": "classification", "regressor": "regression"}
        task = kinds.get(estimator.__sklearn_tags__().estimator_type, task)
    label = read_label(y, task)
    choose_metric(metric, label)
    sides = {"nuisance": nuisance, "groups": groups}
    names = {role: side for role, side in sides.items() if _are_names(side, len(label))}
    values = {role: side for role, side in sides.items() if role not in names}
    if isinstance(estimator, BaseNuRD):
        model = clone(estimator).set_params(
            **names, **_overruled(estimator, categorical_nuisance, cv, n_jobs)
        )
        model._method = "NuRD"
        if model.random_state is None:
            model.set_params(random_state=random_state)
    else:
        model = (NuRDRegressor if label.classes is None else NuRDClassifier)(
            estimator,
            categorical_nuisance=categorical_nuisance,
            cv=cv,
            random_state=random_state,
            n_jobs=n_jobs,
            **names,
        )
    return compare_fitted(model.fit(X, y, **values), X, y, metric=metric, **values)


def _overruled(estimator: BaseNuRD, categorical_nuisance: Any, cv: Any, n_jobs: int | None) -> dict[str, Any]:
    """The arguments that were not left at their defaults."""
    given = {name: value for name, value in {"cv": cv, "n_jobs": n_jobs}.items() if value is not None}
    if not (isinstance(categorical_nuisance, str) and categorical_nuisance == "auto"):
        given["categorical_nuisance"] = categorical_nuisance
    if idle := given.keys() - estimator.get_params(deep=False).keys():
        kind = type(estimator).__name__
        raise UnspurError(f"{listing(idle)} is given, but {kind} has no such setting. Leave it out.")
    return given


def _are_names(side: Any, n_rows: int) -> bool:
    """A short list without repeats names columns; values have one for each row."""
    return isinstance(side, str | int | Source) or (
        isinstance(side, list | tuple)
        and len(side) != n_rows
        and len(side) < 1000
        and len(set(map(str, side))) == len(side)
    )


def compare_fitted(
    model: Any,
    X: Any,
    y: Any,
    *,
    full: bool = True,
    metric: str = "auto",
    nuisance: Any = None,
    groups: Any = None,
) -> Report:
    """`model` must have just been fitted on these rows."""
    inputs = read_inputs(model, X, y, nuisance, groups, None, refit=False)
    return compare_on(model, inputs, full=full, metric=metric, learn=model._fit_label)


def compare_on(
    model: Any,
    inputs: Inputs,
    *,
    learn: FitLabel,
    full: bool,
    metric: str = "auto",
    counts: np.ndarray | None = None,
) -> Report:
    """Unless `full`, subsampling and the features' part of the report are left out.

    If the rows are a sample of the training rows, `counts` says how many each stands for.
    """
    held_out, training, prior = model._held_out(), model._training, model._fit.class_prior
    methods = ("plain", "reweighted", "subsampled")[: 3 if full else 2]
    fits = {method: fit_rival(method, learn, inputs, training, model._fit, counts) for method in methods}
    rows, path = training.head_rows, {}
    if rows.has_nuisance_scores:
        path = nested_path(rows, training.cells, held_out.groups, strengths_for(rows))
    rivals = Rivals(
        [held_out.prediction(method, fit.held_out.scores, prior) for method, fit in fits.items()],
        model.strength_,
        {strength: held_out.prediction("NuRD", scores, prior) for strength, scores in path.items()},
    )
    source = model.nuisance_source_ if isinstance(model.nuisance, Inferred) else None
    needs_features = full or source is not None
    features = take_rows(inputs.features, training.covered) if needs_features else None
    summary = summarise(
        replace(held_out, alone=fits["plain"].held_out.alone | held_out.alone).grid(),
        held_out.prediction("NuRD", held_out.scores, prior),
        choose_metric(metric, inputs.label),
        rivals=rivals,
        notes=gap_notices(inputs.nuisance),
        of_rows=held_out.of_rows,
        evidence=gather_evidence(source, features, model),
        **(describe_features(features, model) if full else {}),
    )
    models = {method: model._with_fit(fits[method]) for method in ("plain", "reweighted")}
    return Report(summary, models | {"NuRD": model})
