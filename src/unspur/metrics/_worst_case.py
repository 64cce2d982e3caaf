"""Scores under the worst shift of the nuisance. Higher is always better.

A shift changes the association between label and nuisance and nothing else, so ordinary held-out rows are enough to
score it. A numeric nuisance is cut into ranges, and several columns into ranges of what they say of the label:
the score is then the worst case between those ranges, and finer shifts can be worse.
"""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from sklearn.utils.metadata_routing import MetadataRequest

from .._data.follow_up import follow_up_for
from .._data.label import read_sample_weight
from .._data.schema import columns_or_values
from .._data.table import as_table, warn_of_other_order, without_torch
from .._errors import UnspurError, listing, warn
from .._nuisance.binnings import Binnings
from .._nuisance.censoring import at_horizon
from .._nuisance.encoding import read_nuisance
from .._nuisance.overlap import empty_cells
from .._process_state import keeps_warning_filters
from .._shift.catalogue import choose_metric, metric_for_task
from .._shift.cell_scores import CellScores
from .._shift.ranking import row_scoring
from .._types import ArrayLike, CategoricalChoice, ClassLabel, ColumnNames, TableLike, TaskName
from ._predictions import model_outputs, read_scored, refuse_backwards


def worst_case_score(
    y: ArrayLike,
    prediction: TableLike,
    *,
    nuisance: TableLike,
    metric: str = "auto",
    pos_label: ClassLabel | None = None,
    task: TaskName = "auto",
    classes: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    categorical_nuisance: CategoricalChoice = "auto",
) -> float:
    """The lowest score that a change in p(z | y) can cause: Σ p(y) · min over z of score(y, z).

    Up to four stray rows, at levels too rare to stand alone, count with the largest level.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
    prediction : array-like
        Classes, values, one probability a class, or for two classes the probability of the positive one. A metric
        that ranks also takes scores, such as points or logits.
    nuisance : array-like or data frame with n_rows rows
    metric : str
        For classes "balanced_accuracy" (the default), "accuracy", "roc_auc", "average_precision",
        "sensitivity_at_specificity:0.9" with any specificity, "neg_log_loss" or "neg_brier_score". For values "r2"
        (the default), "neg_mean_squared_error" or "neg_mean_absolute_error". Given probabilities, balanced accuracy
        takes the class with the largest p(y | x) / p(y), for the p(y) that the probabilities assume. With more than
        two classes, the metrics that rank are the mean over each class against the rest.
    pos_label : class, optional
        Of two classes, the one that average precision and sensitivity are about, and that a lone probability or score
        is of. By default the second: in sorted order, or for value labels in that of their codes. Those two
        metrics need it where that default is a word that over two thirds of the rows have.
    task : "auto", "classification" or "regression"
    classes : sequence, optional
        The class of each column of probabilities, if not the sorted classes of `y`.
    sample_weight : array-like of shape (n_rows,), optional
    categorical_nuisance : "auto", bool, list or dict
        As in `NuRDClassifier`.

    Examples
    --------
    A model that reads the site is right on most rows, and on none that go against the pattern.

    >>> y, site = [0, 0, 0, 1, 1, 1], ["a", "a", "b", "b", "b", "a"]
    >>> worst_case_score(y, [0, 0, 1, 1, 1, 0], nuisance=site)
    0.0
    """
    return _worst(
        y, prediction, nuisance, metric, pos_label, task, classes, sample_weight, categorical_nuisance, "case"
    )


def worst_cell_score(
    y: ArrayLike,
    prediction: TableLike,
    *,
    nuisance: TableLike,
    metric: str = "auto",
    pos_label: ClassLabel | None = None,
    task: TaskName = "auto",
    classes: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    categorical_nuisance: CategoricalChoice = "auto",
) -> float:
    """The score in the one pair of label and nuisance where it is lowest, also known as worst-group accuracy.

    It takes the arguments of `worst_case_score`, and is never higher. For a metric that ranks, a cell has no
    score of its own, so it is the worst case.
    """
    return _worst(
        y, prediction, nuisance, metric, pos_label, task, classes, sample_weight, categorical_nuisance, "cell"
    )


def worst_case_scorer(
    nuisance: ColumnNames | None = None,
    *,
    metric: str = "auto",
    pos_label: ClassLabel | None = None,
    worst_cell: bool = False,
) -> Callable[..., float]:
    """A `scoring=` for searches and cross-validation of any estimator: the bounded worst case, as a report gives it.

    No level of the nuisance may grow past five times its share. That equals `worst_case_score` where each level has
    a fifth of the rows or more. Among many small levels the unbounded minimum is mostly noise.

    Parameters
    ----------
    nuisance : str or list of str, optional
        Columns of X. By default the estimator's own `nuisance` columns, or values passed by metadata routing.
    metric, pos_label
        As in `worst_case_score`. The estimator's own `pos_label` is the default.
    worst_cell : bool
        Score the worst cell instead.
    """
    return _Scorer(nuisance, metric, pos_label, worst_cell)


@keeps_warning_filters
def _worst(
    y: Any,
    prediction: Any,
    nuisance: Any,
    metric_name: str,
    pos_label: Any,
    task: str,
    classes: Any,
    sample_weight: Any,
    categorical: Any,
    kind: Literal["case", "cell", "bounded"],
) -> float:
    warn_of_other_order(y=y, prediction=prediction, nuisance=nuisance, sample_weight=sample_weight)
    label, values = read_scored(y, prediction, task, classes, pos_label, metric_name)
    metric, weights = choose_metric(metric_name, label), read_sample_weight(sample_weight, len(label))
    encoded, rows = read_nuisance(nuisance, label, categorical), np.flatnonzero(weights)
    encoded = encoded if kind == "bounded" else encoded.with_strays_merged()  # The bound limits their share.
    label, values, encoded, weights = label.take(rows), values[rows], encoded.take(rows), weights[rows]
    scoring = row_scoring(metric, label, values, weights)
    binnings = Binnings.found(encoded, scoring)
    refuse_backwards(prediction, label, values, binnings.whole.bins.codes)
    if empty := empty_cells(label.compact(), encoded.name, binnings.whole.bins):
        warn(
            f"No row has {listing(empty)}, so the score leaves out shifts into those cells, and may reward the "
            "shortcut. Score more rows, or stratify the split by label and nuisance."
        )
    bounded, unbounded = binnings.least_favourable(scoring.today, metric)
    if kind == "bounded":
        found = CellScores.for_bounded_worst_case(bounded, scoring).bounded_worst_case
        return min(found, CellScores.for_today(bounded, scoring).today)
    scores = CellScores.for_worst_case(unbounded, scoring)
    return scores.worst_cell if kind == "cell" and metric.is_mean else scores.worst_case


class _Scorer:
    def __init__(self, nuisance: Any, metric: str, pos_label: Any, worst_cell: bool) -> None:
        self.nuisance, self.metric, self.pos_label, self.worst_cell = nuisance, metric, pos_label, worst_cell

    def __repr__(self) -> str:
        positive = "" if self.pos_label is None else f"pos_label={self.pos_label!r}, "
        return f"worst_case_scorer({self.nuisance!r}, metric={self.metric!r}, {positive}worst_cell={self.worst_cell})"

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="nuisance", alias=self.nuisance is None)
        request.score.add_request(param="sample_weight", alias=True)
        return request

    def _accept_sample_weight(self) -> bool:
        """Searches ask this of every scorer when routing is off."""
        return True

    def __call__(
        self, estimator: Any, X: Any, y: Any, *, nuisance: Any = None, sample_weight: Any = None
    ) -> float:
        warn_of_other_order(X=X, y=y)
        final = estimator[-1] if hasattr(estimator, "steps") else estimator
        if nuisance is None:
            names: Any = getattr(final, "nuisance", None) if self.nuisance is None else self.nuisance
            if hasattr(names, "transform"):
                nuisance = names.transform(X)
            elif names is not None:
                nuisance = columns_or_values(as_table(X), names, None, "nuisance")
        if nuisance is None:
            raise UnspurError(
                "The scorer has no nuisance. Name its column, as in worst_case_scorer('site'), or pass values to "
                "the search after sklearn.set_config(enable_metadata_routing=True)."
            )
        prediction, task, classes = model_outputs(estimator, X, self.metric)
        metric = metric_for_task(self.metric, task)
        pos_label = getattr(final, "pos_label", None) if self.pos_label is None else self.pos_label
        categorical = getattr(final, "categorical_nuisance", "auto") if self.nuisance is None else "auto"
        if follow_up := follow_up_for(final, y):
            label, sample_weight = at_horizon(
                follow_up,
                nuisance,
                predictions=np.asarray(prediction),
                sample_weight=sample_weight,
                categorical=categorical,
            )
            y, pos_label = label.y, 1
        if classes is not None and not np.isin(np.asarray(without_torch(y)), classes).all():
            prediction, classes, pos_label = estimator.predict(X), None, None
        elif metric.divides_by_prior and np.ndim(prediction) == 2 and hasattr(final, "class_prior_"):
            # Its probabilities assume its own prior, which may not be that of these labels.
            prediction = classes[(prediction / final.class_prior_).argmax(axis=1)]
        elif metric.is_share and np.ndim(prediction) == 2:
            decisions = estimator.predict(X)
            has_own_threshold = (decisions != classes[np.argmax(prediction, axis=1)]).any()
            prediction = decisions if has_own_threshold else prediction
        return _worst(
            y,
            prediction,
            nuisance,
            self.metric,
            pos_label,
            task,
            classes,
            sample_weight,
            categorical,
            "cell" if self.worst_cell else "bounded",
        )
