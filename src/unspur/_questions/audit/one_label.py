"""The steps of an audit of one label, from the user's arguments to the summary."""

from dataclasses import dataclass

from ..._nuisance.binnings import Binnings
from ..._nuisance.repeats import with_person_hidden
from ..._nuisance.weights import gap_notices
from ..._render.run import Run
from ..._render.summary import Summary
from ..._seeds import draw_seed
from ..._shift.ranking import row_scoring
from ...metrics._predictions import refuse_backwards
from ..repeats import with_person_as_nuisance
from .assemble import Audit
from .calibration import check_sensitivity
from .evidence import Evidence
from .own_classes import summarise_with_classes
from .rows import AuditArguments, AuditRows, read_audit_rows
from .scores import AuditedModel


@dataclass(frozen=True)
class AuditedLabel:
    rows: AuditRows
    audit: Audit
    summary: Summary
    run: Run


def audit_one_label(given: AuditArguments, sensitivity: float | None, examples: bool) -> AuditedLabel:
    """The caller warns of the rows' notices."""
    rows = read_audit_rows(given)
    label, model = rows.label, rows.prediction
    check_sensitivity(sensitivity, label.n_classes, model.values.ndim == 2)

    encoded, person = with_person_hidden(
        rows.nuisance, label, rows.features, None if given.groups is None else rows.groups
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
        seed=draw_seed(given.random_state),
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
        given.random_state,
        metric=rows.metric.name,
        pos_label=label.positive_class,
        horizon=given.horizon,
        sensitivity=sensitivity,
        groups=given.groups,
        sample_weight=given.sample_weight,
    )
    return AuditedLabel(
        rows, audited, summary if person is None else with_person_as_nuisance(summary, person), run
    )
