"""How much of its teacher's bounded worst case a student keeps, on rows that it did not train on.

The teacher has usually seen these rows, so its own outputs would flatter it. Its score is then the cross-fitted one of
its `audit_`. The comparison is still lenient, by about three points on the flip tasks: that score is of one fold's
models and not of their mean, and the student's teacher has seen the held-out rows. Only refitting the teacher in each
fold would remove both biases.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._estimators.base import BaseNuRD, backend_of
from .._learners.folds import Fold, covered_rows
from .._learners.wrapped import name_of
from .._nuisance.binnings import Binnings
from .._nurd.rows import Rows
from .._progress import track
from .._questions.audit.scores import AuditedModel
from .._shift.catalogue import choose_metric
from .._shift.estimate import Estimate
from .._shift.metric import Metric, Prediction
from .._shift.ranking import row_scoring
from .._shift.verdict import SCREENING_MARGIN, verdict
from .teaching import Lesson


def robustness_notices(
    teacher: BaseNuRD, learner: Any, rows: Rows, lesson: Lesson, folds: Sequence[Fold]
) -> list[str]:
    """A notice if the student's bounded worst case is significantly, or far, below the teacher's."""
    fit = teacher.result_.fit
    if fit.adaptation is not None:  # An adapted model uses the shortcut on purpose.
        return []
    metric = choose_metric(teacher.metric, rows.label)
    outputs = np.full_like(lesson.outputs, np.nan)
    with warnings.catch_warnings(action="ignore"):  # The student's own fit has given the learner's warnings.
        for train, held_out in track(folds, "Checking the student", len(folds)):
            outputs[held_out] = lesson.predictions(lesson.teach(learner, train), held_out)
    index = covered_rows(folds)
    student = _bounded_worst_case(rows, index, outputs, metric, fit.class_prior)

    if fit.provenance.warnings(backend_of(teacher).reader.hashes(rows.features)):
        prediction = fit.held_out.prediction("model", fit.held_out.scores, fit.class_prior)
        wanted = AuditedModel(fit.held_out.binnings(), prediction, metric).bounded_worst_case["value"]
    else:
        wanted = _bounded_worst_case(rows, index, lesson.outputs, metric, fit.class_prior)["value"]

    least_loss = None if student["high"] is None else wanted - student["high"]
    margin = SCREENING_MARGIN * metric.unit(rows.label, rows.sample_weight)
    is_sure = verdict(least_loss, None, margin) == "found"
    if not is_sure and wanted - student["value"] <= margin:
        return []
    style = ".1%" if metric.is_share else ".3g"
    return [
        f"The student {'is' if is_sure else 'may be'} less robust than the model. On held-out rows, its "
        f"{metric.words} in the bounded worst case of {rows.nuisance.name} is {student['value']:{style}}, against the "
        f"model's {wanted:{style}}. Give your {name_of(learner)} more capacity, a weaker penalty or fewer constraints, "
        "or serve the model itself."
    ]


def _bounded_worst_case(
    rows: Rows, index: np.ndarray, outputs: np.ndarray, metric: Metric, prior: np.ndarray | None
) -> Estimate:
    """As an audit of the rows in `index` gives it."""
    scoring = row_scoring(metric, rows.label.take(index), outputs[index], rows.sample_weight[index], prior)
    binnings = Binnings.found(rows.nuisance.take(index), scoring, rows.groups[index])
    return AuditedModel(binnings, Prediction("student", outputs[index], prior), metric).bounded_worst_case
