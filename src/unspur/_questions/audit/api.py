"""The audit of any model's predictions."""

from sklearn.base import BaseEstimator

from ..._data.table import warn_of_other_order
from ..._errors import warn
from ..._estimators.base import BaseNuRD
from ..._estimators.shareable import shareable_fit
from ..._nuisance.binnings import Binnings
from ..._nuisance.repeats import with_person_hidden
from ..._nuisance.sources import Source
from ..._nuisance.weights import gap_notices
from ..._process_state import keeps_warning_filters
from ..._render.report import Report
from ..._render.run import Run
from ..._seeds import Seed, draw_seed
from ..._shift.catalogue import choose_metric
from ..._shift.ranking import row_scoring
from ..._types import ArrayLike, CategoricalChoice, ClassLabel, Features, TableLike, TaskName
from ...metrics._predictions import refuse_backwards
from ..repeats import with_person_as_nuisance
from .assemble import Audit
from .calibration import check_sensitivity
from .evidence import Evidence
from .own_classes import summarise_with_classes
from .rows import AuditArguments, read_audit_rows
from .scores import AuditedModel
from .sets import with_sets

_OF_AN_ADAPTED_MODEL = (
    "This model was adapted to one batch, and uses the shortcut on purpose. Its scores here are approximate, and "
    '"today" means the training rows, not that batch.'
)


@keeps_warning_filters
def audit(
    y: ArrayLike,
    prediction: TableLike | BaseEstimator,
    *,
    nuisance: TableLike | Source,
    X: Features | None = None,
    groups: ArrayLike | None = None,
    metric: str = "auto",
    pos_label: ClassLabel | None = None,
    horizon: float | None = None,
    sensitivity: float | None = None,
    task: TaskName = "auto",
    classes: ArrayLike | None = None,
    categorical_nuisance: CategoricalChoice = "auto",
    sample_weight: ArrayLike | None = None,
    random_state: Seed = 0,
    examples: bool = True,
) -> Report:
    """Does a model lean on the nuisance? Ordinary held-out rows are enough to tell.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        The labels of rows that the model never saw.
    prediction : array-like, or a fitted model
        Classes, values, one probability a class, or for two classes the probability of the positive one. A metric
        that ranks also takes scores, such as points or logits. A model predicts from `X`, and its own threshold
        counts: accuracy and balanced accuracy are then of the classes that it predicts.
    nuisance : array-like or data frame with n_rows rows, or one of `unspur.sources`
        An `Inferred` that is not fitted is fitted on these rows. With it, every verdict is conditional.
    X : array, sparse matrix or data frame, optional
        With the features, the report also names those that carry the nuisance.
    groups : array-like of shape (n_rows,), optional
        Rows of one group count as dependent in the intervals and the leakage test. So do neighbouring rows in the
        intervals, if their errors are correlated.
    metric, pos_label, task, classes, categorical_nuisance, sample_weight
        As in `unspur.metrics.worst_case_score`. A model's own `pos_label` is the default.
    horizon : float, optional
        As in `NuRDClassifier`: `y` has (event, time), and the predictions are risks by then. A model's own
        horizon is the default.
    sensitivity : float, optional
        For probabilities or scores of two classes: the share of the positive class that `Report.threshold` must find
        in the bounded worst case. 0.9 by default.
    random_state : int, RandomState or None
        For the permutations, and for an `Inferred` without its own.
    examples : bool
        False leaves every image, text and row out of the report, for private data.

    Returns
    -------
    Report
        With `verdict`, `worst_case`, `interval`, `metric`, `to_dict()`, `to_frame()` and `to_html(path)`.

    Examples
    --------
    >>> y, site = [0] * 100 + [1] * 100, ["a"] * 80 + ["b"] * 100 + ["a"] * 20
    >>> report = audit(y, [int(s == "b") for s in site], nuisance=site)
    >>> report.verdict, report.worst_case
    ('leans on the nuisance', 0.0)
    """
    warn_of_other_order(
        y=y, prediction=prediction, nuisance=nuisance, X=X, groups=groups, sample_weight=sample_weight
    )
    rows = read_audit_rows(
        AuditArguments(
            y=y,
            prediction=prediction,
            nuisance=nuisance,
            X=X,
            groups=groups,
            sample_weight=sample_weight,
            metric=metric,
            pos_label=pos_label,
            horizon=horizon,
            task=task,
            classes=classes,
            categorical_nuisance=categorical_nuisance,
            random_state=random_state,
        )
    )
    label, model = rows.label, rows.prediction
    check_sensitivity(sensitivity, label.n_classes, model.values.ndim == 2)
    for notice in rows.notices:
        warn(notice)

    encoded, person = with_person_hidden(
        rows.nuisance, label, rows.features, None if groups is None else rows.groups
    )
    scoring = row_scoring(rows.metric, label, model.values, rows.weights, model.prior)
    binnings = Binnings.found(encoded, scoring, rows.groups)
    refuse_backwards(rows.given_prediction, label, model.values, binnings.whole.bins.codes, rows.groups)
    audited = Audit(
        binnings,
        [model],
        rows.metric,
        Evidence.of(rows.inferred, rows.features, rows.reader.images, examples),
        notes=[*rows.notices, *encoded.notices(), *gap_notices(encoded)],
        seed=draw_seed(random_state),
        sensitivity=sensitivity,
    )
    summary, predictions = summarise_with_classes(audited, rows.decisions)
    if (merged := encoded.with_strays_merged()).columns != encoded.columns:
        # One row at a site of its own makes the worst case a range, which would fail every gate.
        for_gate = Binnings.found(merged, scoring, rows.groups)
        summary["strays_merged"] = [
            AuditedModel(for_gate, each, rows.metric).worst_case for each in predictions
        ]
    run = Run.of(
        random_state,
        metric=rows.metric.name,
        pos_label=label.positive_class,
        horizon=horizon,
        sensitivity=sensitivity,
        groups=groups,
        sample_weight=sample_weight,
    )
    return Report(summary if person is None else with_person_as_nuisance(summary, person), run=run)


def audit_of_fit(model: BaseNuRD) -> Report:
    """A fitted model's `audit_`, from the held-out scores of its training rows."""
    fit = shareable_fit(model.result_.fit)  # so that a saved model gives the same audit
    held_out = fit.held_out
    audit = Audit(
        held_out.binnings(),
        [held_out.prediction(fit.method, held_out.scores, fit.class_prior)],
        choose_metric(model.metric, held_out.label),
        evidence=Evidence(model.nuisance_source_ if fit.reference else None),
        of_rows=held_out.of_rows,
        notes=[_OF_AN_ADAPTED_MODEL] * (fit.adaptation is not None),
    )
    return Report(with_sets(audit.summarise(), [fit]), run=Run.of(**model.get_params(deep=False)))
