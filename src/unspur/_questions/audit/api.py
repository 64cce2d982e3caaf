"""The audit of any model's predictions."""

from sklearn.base import BaseEstimator

from ..._data.follow_up import follow_up_for
from ..._data.several_labels import has_several_labels
from ..._data.table import warn_of_other_order
from ..._errors import warn
from ..._estimators.base import BaseNuRD
from ..._estimators.shareable import shareable_fit
from ..._nuisance.sources import Source
from ..._process_state import keeps_warning_filters
from ..._render.report import Report
from ..._render.run import Run
from ..._seeds import Seed
from ..._shift.catalogue import choose_metric
from ..._types import ArrayLike, CategoricalChoice, ClassLabel, Features, TableLike, TaskName
from .assemble import Audit
from .evidence import Evidence
from .one_label import audit_one_label
from .rows import AuditArguments, fitted_model
from .sets import with_sets
from .several_labels import audit_several_labels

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
    y : array-like of shape (n_rows,) or (n_rows, n_labels)
        The labels of rows that the model never saw. Several labels a row are each 0 or 1, or NaN or -100 if missing.
        The prediction then has a column for each, `sample_weight` may have one too, the default metric is ROC AUC,
        and the report ranks the labels by their drop.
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
    given = AuditArguments(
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
    if has_several_labels(y) and follow_up_for(fitted_model(prediction), y, horizon, pos_label, task) is None:
        return audit_several_labels(given, sensitivity, examples)
    audited = audit_one_label(given, sensitivity, examples)
    for notice in audited.rows.notices:
        warn(notice)
    return Report(audited.summary, run=audited.run)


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
