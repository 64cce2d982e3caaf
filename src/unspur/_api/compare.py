"""NuRD beside the plain fit and the simple remedies, on the same folds and with the same learner."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from .._audit.assemble import Rivals, summarise
from .._audit.evidence import Evidence
from .._audit.report import Report
from .._data.label import read_label
from .._data.table import take_rows
from .._errors import UnspurError, listing
from .._learners.folds import covered_rows
from .._nuisance.sources import Inferred, Source
from .._nuisance.weights import gap_notices
from .._nurd import pipeline
from .._nurd.backend import Plan
from .._nurd.diagnostics import warn_of_result
from .._nurd.rows import Arguments
from .._process_state import keeps_warning_filters
from ..metrics._catalogue import choose_metric
from .estimator import BaseNuRD, opened, result_of, set_result, with_result
from .nurd import NuRDClassifier, NuRDRegressor
from .training_files import TrainingFiles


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
        if model.random_state is None:
            model.set_params(random_state=random_state)
    else:
        model = (NuRDClassifier if label.task.has_classes else NuRDRegressor)(
            estimator,
            categorical_nuisance=categorical_nuisance,
            cv=cv,
            random_state=random_state,
            n_jobs=n_jobs,
            **names,
        )
    with fitted_to_compare(model, Arguments(X, y, **values)) as fitted:
        return fitted.compare(metric=metric)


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


@dataclass(frozen=True)
class FittedToCompare:
    """A NuRD model that has just been fitted, with the plan on which its baselines can still be."""

    model: BaseNuRD
    plan: Plan
    path: dict[float, np.ndarray]  # its held-out scores at each strength

    def compare(self, *, full: bool = True, metric: str = "auto") -> Report:
        """Unless `full`, subsampling and the features' part of the report are left out."""
        model, plan, covered = self.model, self.plan, covered_rows(self.plan.folds)
        held_out, prior, reader = result_of(model).fit.held_out, plan.prior, plan.backend.reader
        results = {method: pipeline.fit_baseline(plan, method) for method in ("plain", "reweighted")}
        scores = {method: result.fit.held_out.scores for method, result in results.items()}
        if full:
            subsampled, head = pipeline.cross_fit_baseline(plan, "subsampled")
            scores["subsampled"] = head.scores(subsampled.scores[covered])
        rivals = Rivals(
            [held_out.prediction(method, each, prior) for method, each in scores.items()],
            model.strength_,
            {strength: held_out.prediction("NuRD", each, prior) for strength, each in self.path.items()},
        )
        source = model.nuisance_source_ if isinstance(model.nuisance, Inferred) else None
        features = take_rows(plan.rows.features, covered) if full or source is not None else None
        summary = summarise(
            replace(held_out, alone=results["plain"].fit.held_out.alone | held_out.alone).crosstab(),
            held_out.prediction("NuRD", held_out.scores, prior),
            choose_metric(metric, plan.rows.label),
            rivals=rivals,
            notes=gap_notices(plan.rows.nuisance),
            of_rows=held_out.of_rows,
            evidence=Evidence.of(source, features, reader.images),
            describes_features=full,
        )
        models = {method: with_result(model, result) for method, result in results.items()}
        return Report(summary, models | {"NuRD": model})


@contextmanager
def fitted_to_compare(
    model: BaseNuRD, given: Arguments, files: TrainingFiles | None = None
) -> Iterator[FittedToCompare]:
    """Fit the model as NuRD. A caller can then save it, before a comparison that may fail."""
    with opened(model, given, "NuRD") as ready:
        plan = pipeline.randomise(ready.rows, ready.settings, ready.backend)
        result = pipeline.fit_nurd(plan)
        warn_of_result(result, plan)
        result, path = result.nested(with_path=True)
        yield FittedToCompare(set_result(model, result, files), plan, path)
