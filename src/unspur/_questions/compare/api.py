"""NuRD beside the plain fit and the simple remedies, on the same folds and with the same learner."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone

from ..._data.follow_up import read_follow_up
from ..._data.label import read_label
from ..._data.table import Predict, has_columns, take_rows
from ..._errors import UnspurError, listing, warn
from ..._estimators.base import BaseNuRD, fitted_copies, metric_name_for, planned, set_result, settings_of
from ..._estimators.nurd import NURD_FOR_TASK
from ..._estimators.training_files import TrainingFiles
from ..._learners.folds import covered_rows
from ..._nuisance.sources import Inferred, Source
from ..._nuisance.weights import gap_notices
from ..._nurd import pipeline
from ..._nurd.backend import Plan
from ..._nurd.diagnostics import result_notices
from ..._nurd.rows import NEEDS_COLUMNS, Arguments
from ..._nurd.shortcut_evidence import weigh_evidence
from ..._process_state import keeps_warning_filters
from ..._render.report import Report
from ..._render.run import Run
from ..._render.summary import Reliance
from ..._seeds import Seed
from ..._shift.catalogue import choose_metric
from ..._types import (
    ArrayLike,
    CategoricalChoice,
    ClassLabel,
    ColumnNames,
    Features,
    Splits,
    TableLike,
    TaskName,
)
from ..across.api import score_across, with_sites
from ..across.sites import Sites
from ..audit.assemble import Audit
from ..audit.calibration import check_sensitivity
from ..audit.evidence import Evidence
from ..audit.sets import with_sets
from ..explain import budget_of, measure_reliance
from ..repeats import with_repeats
from .assemble import ComparisonInputs, summarise_comparison
from .examples import ModelPair
from .known import with_and_without_nuisance


@keeps_warning_filters
def compare(
    X: Features,
    y: ArrayLike,
    *,
    nuisance: ColumnNames | TableLike | Source | None = None,
    groups: ColumnNames | ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    across: str | ArrayLike | None = None,
    keep_nuisance: bool = False,
    estimator: BaseEstimator | str | None = None,
    metric: str = "auto",
    pos_label: ClassLabel | None = None,
    horizon: float | None = None,
    max_price: float | None = None,
    sensitivity: float | None = None,
    task: TaskName = "auto",
    categorical_nuisance: CategoricalChoice = "auto",
    cv: Splits | None = None,
    random_state: Seed = 0,
    n_jobs: int | None = None,
    examples: bool = True,
) -> Report:
    """Should you switch? Cross-fit plain, reweighted, subsampled and NuRD models, and score them under shifts.

    Parameters
    ----------
    X, y
        The training data. Rows are scored by models that never saw them: all, or a part of a long table.
    nuisance, groups
        Column names of X, or values for each row. The nuisance may be a source, and is by default `across`.
    sample_weight : array-like of shape (n_rows,), optional
        Such as survey weights. They count in every fit, score and interval.
    across : column name, or a value for each row, optional
        Sites, dates or years, which are no feature. Whole sites, or later periods, are held out in turn, and the
        mildest model within noise of the best there is recommended. That takes five to eight more fits.
    keep_nuisance : bool
        The nuisance, which must be columns of X, will be known at prediction. All the compared models then use it, as
        in `NuRDClassifier`. Without this, the report estimates what it would gain.
    estimator, categorical_nuisance, cv, random_state, n_jobs
        As in `NuRDClassifier`. All four methods use this learner. `estimator` may also be a NuRD
        estimator, such as a neural one, which then brings its own settings. Those given here overrule
        them, except that `random_state` only serves where it has none.
    metric, pos_label, task
        As in `unspur.metrics.worst_case_score`. The metric also chooses NuRD's strength. An estimator settles
        the task.
    horizon : float, optional
        As in `NuRDClassifier`: `y` has (event, time), and the models give the risk by then.
    max_price : float, optional
        The most that a model may lose today against the plain one, in the metric's units: 0.01 is one point. It
        limits NuRD's strength, and a model that costs more is not recommended.
    sensitivity
        As in `audit`, for the recommended model.
    examples : bool
        False leaves every image, text and row out of the report, for private data.

    Returns
    -------
    Report
        Its `verdict` is "switch", "keep the plain model" or "too few rows to tell". `models` holds the fitted
        "plain", "reweighted" and "NuRD" models, and `recommended` names the one to use. `to_frame()` has a row
        for each method. The page shows the recommended model, and `worst_case` is NuRD's. With an inferred nuisance
        the verdict is conditional, as in "switch if this is a shortcut", or "keep the plain model" if what was
        inferred lacks the marks of a shortcut, or nothing could be inferred.
    """
    pos_label = getattr(estimator, "pos_label", None) if pos_label is None else pos_label
    horizon = getattr(estimator, "horizon", None) if horizon is None else horizon
    if horizon is None:
        label = read_label(y, task_of(estimator, task), pos_label)
    else:
        label = read_follow_up(y, horizon, pos_label, task_of(estimator, task)).as_seen
    choose_metric(metric, label)
    check_sensitivity(sensitivity, label.n_classes)
    if sensitivity is not None:
        label.check_positive("threshold for a sensitivity")
    if nuisance is None and getattr(estimator, "nuisance", None) is None:
        if across is None:
            raise UnspurError(
                "compare needs a nuisance, or sites to hold out as across=. unspur.scan can propose one."
            )
        nuisance = across
    roles: dict[str, Any] = {
        role: given for role, given in {"nuisance": nuisance, "groups": groups}.items() if given is not None
    }
    names = {role: given for role, given in roles.items() if are_names(given, len(label))}
    values = {role: given for role, given in roles.items() if role not in names}
    if isinstance(estimator, BaseNuRD):
        model = clone(estimator).set_params(
            **names, **_overruled(estimator, categorical_nuisance, cv, n_jobs)
        )
        if model.random_state is None:
            model.set_params(random_state=random_state)
    else:
        model = NURD_FOR_TASK[label.task.name](
            estimator,
            categorical_nuisance=categorical_nuisance,
            cv=cv,
            random_state=random_state,
            n_jobs=n_jobs,
            **names,
        )
    chosen = {"metric": None if metric == "auto" else metric, "pos_label": pos_label, "max_price": max_price}
    chosen |= {"horizon": horizon}
    if keep_nuisance:
        if model.nuisance is None or isinstance(model.nuisance, Source):
            raise UnspurError(f"keep_nuisance is set, but the nuisance names no column. {NEEDS_COLUMNS}")
        model.set_params(keep_nuisance=True)
    model.set_params(method="NuRD", **{name: value for name, value in chosen.items() if value is not None})
    given, sites = with_sites(model, Arguments(X, y, sample_weight=sample_weight, **values), across)
    with fitted_to_compare(model, given) as fitted:
        return fitted.compare(metric=metric, sites=sites, sensitivity=sensitivity, examples=examples)


def task_of(estimator: Any, task: str) -> str:
    if task == "auto" and hasattr(estimator, "__sklearn_tags__") and not isinstance(estimator, type):
        kinds = {"classifier": "classification", "regressor": "regression"}
        return kinds.get(estimator.__sklearn_tags__().estimator_type, task)
    return task


def _overruled(estimator: BaseNuRD, categorical_nuisance: Any, cv: Any, n_jobs: int | None) -> dict[str, Any]:
    """The arguments that were not left at their defaults."""
    given = {name: value for name, value in {"cv": cv, "n_jobs": n_jobs}.items() if value is not None}
    if not (isinstance(categorical_nuisance, str) and categorical_nuisance == "auto"):
        given["categorical_nuisance"] = categorical_nuisance
    if unknown := given.keys() - estimator.get_params(deep=False).keys():
        kind = type(estimator).__name__
        raise UnspurError(f"{listing(unknown)} is given, but {kind} has no such setting. Leave it out.")
    return given


def are_names(given: Any, n_rows: int) -> bool:
    """A short list without repeats names columns; values have one for each row."""
    return isinstance(given, str | int | Source) or (
        isinstance(given, list | tuple)
        and len(given) != n_rows
        and len(given) < 1000
        and len(set(map(str, given))) == len(given)
    )


@dataclass(frozen=True)
class FittedToCompare:
    """A NuRD model that has just been fitted, with the plan on which its baselines can still be."""

    model: BaseNuRD
    given: Arguments
    plan: Plan
    unused: pd.DataFrame | None = None  # columns that were left out of X

    def compare(
        self,
        *,
        full: bool = True,
        metric: str = "auto",
        sites: Sites | None = None,
        sensitivity: float | None = None,
        examples: bool = True,
    ) -> Report:
        """Unless `full`, subsampling and the features' part of the report are left out."""
        model, plan, covered = self.model, self.plan, covered_rows(self.plan.folds)
        held_out, path = model.result_.fit.held_out, model.result_.path
        prior, reader = plan.prior, plan.backend.reader
        metric = metric_name_for(model, metric)
        baselines = fitted_copies(model, plan, ("plain", "reweighted"))
        models = baselines | {"NuRD": model}
        scores = {method: each.result_.fit.held_out.scores for method, each in baselines.items()}
        if full:
            subsampled, head = pipeline.cross_fit_baseline(plan, "subsampled")
            scores["subsampled"] = head.scores(subsampled.scores[covered])
        predictors = {
            name: partial(each.result_.scores, backend=plan.backend) for name, each in models.items()
        }

        def pair(name: str) -> ModelPair:
            as_features = partial(reader.like, plan.rows.features)
            return ModelPair((predictors["plain"], predictors[name]), as_features, **budget_of(model))

        given = ComparisonInputs(
            model.strength_,
            {strength: held_out.prediction("NuRD", each, prior) for strength, each in path.items()},
            plan.max_price,
            None if sites is None else partial(score_across, model, self.given, sites, metric),
            partial(self._reliance, predictors) if full and has_columns(plan.rows.features) else None,
            pair if full else None,
            [
                held_out.prediction("NuRD", each, prior)
                for each in with_and_without_nuisance(plan, model.result_, model.keep_nuisance)
            ],
            model.keep_nuisance,
            weigh_evidence(plan, held_out),
        )
        source = model.nuisance_source_ if isinstance(model.nuisance, Inferred) else None
        features = take_rows(plan.rows.features, covered) if full or source is not None else None
        alone = baselines["plain"].result_.fit.held_out.alone
        scores["NuRD"] = held_out.scores
        audit = Audit(
            replace(held_out, alone=alone | held_out.alone).binnings(),
            [held_out.prediction(method, each, prior) for method, each in scores.items()],
            choose_metric(metric, plan.rows.label),
            notes=gap_notices(plan.rows.nuisance),
            of_rows=held_out.of_rows,
            evidence=Evidence.of(source, features, reader.images, examples),
            describes_features=full,
            sensitivity=sensitivity,
        )
        run = Run.of(
            **model.get_params(deep=False)
            | {"metric": audit.metric.name, "sensitivity": sensitivity, "method": None}
        )
        summary = with_sets(
            summarise_comparison(audit, given), [each.result_.fit for each in models.values()]
        )
        return Report(with_repeats(summary, models, plan, self.unused), models, run)

    def _reliance(self, predictors: Mapping[str, Predict], name: str) -> Reliance:
        plan, rows = self.plan, self.plan.rows
        bins, rng = plan.randomization.association.bins.codes, np.random.default_rng(plan.seed)
        return measure_reliance(
            name,
            (predictors[name], predictors["plain"]),
            rows.features,
            rows.label,
            bins,
            rng,
            rows.sample_weight,
            set_aside=settings_of(self.model).set_aside,
            **budget_of(self.model),
        )


@contextmanager
def fitted_to_compare(
    model: BaseNuRD, given: Arguments, files: TrainingFiles | None = None
) -> Iterator[FittedToCompare]:
    """Fit the model as NuRD. A caller can then save it, before a comparison that may fail."""
    with planned(model, given) as plan:
        result = pipeline.fit_methods(plan, ["NuRD"], with_path=True)["NuRD"]
        for notice in result_notices(result, plan):
            warn(notice)
        yield FittedToCompare(set_result(model, result, files), given, plan)
