"""NuRD beside the plain fit and the simple remedies, on the same folds and with the same learner."""

from typing import Any

import numpy as np
from sklearn.base import clone

from .._audit.assemble import Prediction, Rivals, summarise
from .._audit.features import describe_features
from .._audit.inferred import gather_evidence
from .._audit.report import Report
from .._errors import UnspurError, listing
from .._features import take_rows
from .._learners.base import class_shares
from .._learners.labels import read_label
from .._learners.sampling import subsampling_level
from .._nuisance.cells import choose_metric
from .._nuisance.sources import Inferred, Source
from .._nuisance.weights import with_equal_classes
from .._process_state import keeps_warning_filters
from .base import BaseNuRD
from .classifier import NuRDClassifier
from .head import strengths_for
from .held_out import nested_path
from .inputs import read_inputs
from .regressor import NuRDRegressor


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
        Its `verdict` is "switch", "keep the plain model" or "too few rows to tell", and `to_frame()` has a row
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
    counts: np.ndarray | None = None,
) -> Report:
    """`model` must have just been fitted on these rows. Unless `full`, the plain fit is the only rival.

    If the rows are a sample of the training rows, `counts` says how many each stands for.
    """
    held_out, training = model._held_out(), model._training
    inputs = read_inputs(model, X, y, nuisance, groups, None, refit=False)
    label = inputs.label

    def rival(name: str, weights: np.ndarray, sampling: str) -> Prediction:
        if sampling == "subsample":
            # No row is drawn twice, so a very rare class falls short of its share.
            each = 1 if counts is None else counts
            weights = np.minimum(weights, each * subsampling_level(weights / each, counts))
        scores = model._rival_scores(inputs, weights, sampling, f"Comparing with the {name} fit")
        trained_on = None if label.n_classes is None else class_shares(label.values, weights, label.n_classes)
        return held_out.prediction(name, scores[training.covered], model._fit.class_prior, trained_on)

    others = [rival("plain", inputs.sample_weight, "none")]
    by_strength = {}
    if full:
        balanced = with_equal_classes(training.weights, label)
        others += [rival("reweighted", training.weights, "none"), rival("subsampled", balanced, "subsample")]
        rows = training.head_rows
        if rows.has_nuisance_scores:
            path = nested_path(rows, training.cells, held_out.groups, strengths_for(rows))
            by_strength = {
                at: held_out.prediction("NuRD", scores, model._fit.class_prior) for at, scores in path.items()
            }
    source = model.nuisance_source_ if isinstance(model.nuisance, Inferred) else None
    needs_features = full or source is not None
    features = take_rows(inputs.features, training.covered) if needs_features else None
    summary = summarise(
        held_out.grid(),
        held_out.prediction("NuRD", held_out.scores, model._fit.class_prior),
        choose_metric(metric, label),
        rivals=Rivals(others, model.strength_, by_strength),
        of_rows=held_out.of_rows,
        evidence=gather_evidence(source, features, model),
        **(describe_features(features, model) if full else {}),
    )
    return Report(summary)
