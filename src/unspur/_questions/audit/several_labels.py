"""An audit of several labels a row: an ordinary audit of each, and their ranking by the drop.

The ranking's intervals and verdicts come from the same audit again, with Bonferroni's correction for the labels.
"""

from collections import Counter
from dataclasses import replace

from ... import __version__
from ..._data.several_labels import check_varies, grouped_notices, read_several_labels, warn_once
from ..._errors import UnspurError, listing
from ..._render.labels_summary import NOT_AUDITED, LabelsSummary, LabelSummary
from ..._render.report import LabelsReport
from ..._render.summary import VERSION, Code, Verdict
from ..._shift.estimate import CONFIDENCE
from .evidence import Evidence
from .label_predictions import predictions_of_each
from .one_label import AuditedLabel, audit_one_label
from .own_classes import summarise_with_classes
from .rows import AuditArguments

# The whole report has the first of these verdicts that any label has.
_HEADLINES: dict[Code, str] = {
    "leans on the nuisance": "The model leans on {nuisance} for {labels}",
    "leans if this is a shortcut": "The model leans on what may be a shortcut for {labels}",
    "no better than guessing": "The model is no better than guessing for {labels}",
    "too few rows to tell": "Too few rows to tell for {labels}",
    "holds if this is the only shortcut": "The model holds for {labels} if this is the only shortcut",
    "holds": "The model holds for {labels} when {nuisance} shifts",
}


def audit_several_labels(given: AuditArguments, sensitivity: float | None, examples: bool) -> LabelsReport:
    """A label that cannot be audited is listed with the reason. If none can be, the first one's error is raised."""
    if given.pos_label not in (None, 1) or given.classes is not None:
        raise UnspurError(
            "With several labels a row, each one's positive class is 1. Leave out pos_label (--positive) and classes."
        )
    labels = read_several_labels(given.y, given.sample_weight, given.task)
    predictions = predictions_of_each(given.prediction, given.X, labels)
    shared = replace(
        given, metric="roc_auc" if given.metric == "auto" else given.metric, task="classification"
    )
    audited, errors = {}, {}
    for name, (y, weights), prediction in zip(labels.names, labels, predictions, strict=True):
        is_unweighted = given.sample_weight is None and weights.all()
        own = replace(shared, y=y, prediction=prediction, sample_weight=None if is_unweighted else weights)
        try:
            check_varies(y, weights)
            audited[name] = audit_one_label(own, sensitivity, examples)
        except UnspurError as error:
            errors[name] = error
    if not audited:
        raise errors[labels.names[0]]
    failures = {name: [f"Not audited. {error}"] for name, error in errors.items()}
    warn_once(failures | {name: each.rows.notices for name, each in audited.items()})

    is_counted = labels.weights > 0
    ranked = [
        _ranked(_counted(name, int(rows), int(positives)), audited.get(name), len(audited))
        for name, rows, positives in zip(
            labels.names, is_counted.sum(axis=0), (labels.values * is_counted).sum(axis=0), strict=True
        )
    ]
    first = next(iter(audited.values()))
    ranked.sort(key=_rank, reverse=True)
    nuisance = first.audit.binnings.whole.nuisance_name
    summary: LabelsSummary = {
        "version": VERSION,
        "unspur": __version__,
        "confidence": CONFIDENCE,
        "verdict": _verdict(ranked, nuisance),
        "metric": first.summary["metric"],
        "rows": int(is_counted.any(axis=1).sum()),
        "nuisance": nuisance,
        "labels": ranked,
        "notes": grouped_notices(failures | {name: list(each.audit.notes) for name, each in audited.items()}),
    }
    return LabelsReport(summary, first.run)


def _counted(name: str, rows: int, positives: int) -> LabelSummary:
    return {
        "name": name,
        "rows": rows,
        "positives": positives,
        "today": None,
        "bounded_worst_case": None,
        "drop": None,
        "low": None,
        "high": None,
        "verdict": NOT_AUDITED,
        "worst_case": None,
        "report": None,
    }


def _ranked(label: LabelSummary, audited: AuditedLabel | None, n_labels: int) -> LabelSummary:
    """The label with its drop. As in an ordinary verdict, the interval is that of the worst case, seen from today."""
    if audited is None:
        return label
    at_once = replace(audited.audit, binnings=audited.audit.binnings.as_one_of(n_labels), evidence=Evidence())
    summary = summarise_with_classes(at_once, audited.rows.decisions)[0]
    today, worst = summary["model"]["today"]["value"], summary["model"]["bounded_worst_case"]

    def drop_to(score: float | None) -> float | None:
        return None if score is None else max(today - score, 0.0)

    code = summary["verdict"]["code"]
    if code.startswith("holds") and code != audited.summary["verdict"]["code"]:
        code = "too few rows to tell"  # A wider interval can miss a small drop, and must not clear the label.
    value = worst["value"] if worst["is_figure"] else None
    return {
        **label,
        "today": today,
        "bounded_worst_case": value,
        "drop": drop_to(value),
        "low": drop_to(worst["high"]),
        "high": drop_to(worst["low"]),
        "verdict": code,
        "worst_case": summary["model"]["worst_case"],
        "report": audited.summary,
    }


def _rank(label: LabelSummary) -> tuple[bool, float]:
    """A drop that is only a range is ranked by its low end, since a few rows can show any drop by chance."""
    return label["report"] is not None, label["drop"] or label["low"] or 0


def _verdict(labels: list[LabelSummary], nuisance: str) -> Verdict:
    """A label that was not audited keeps the model from holding."""
    found = Counter(each["verdict"] for each in labels)
    codes = Counter(each["verdict"] if each["report"] else "too few rows to tell" for each in labels)
    code = next(filter(codes.__contains__, _HEADLINES))
    share = "every label" if len(codes) == 1 else f"{codes[code]} of {len(labels)} labels"
    reasons = (
        f"{verdict.capitalize()}: {listing(each['name'] for each in labels if each['verdict'] == verdict)}."
        for verdict in (*_HEADLINES, NOT_AUDITED)
        if verdict in found
    )
    return {
        "code": code,
        "is_conditional": any(
            each["report"]["verdict"]["is_conditional"] for each in labels if each["report"]
        ),
        "headline": _HEADLINES[code].format(nuisance=nuisance, labels=share),
        "reason": " ".join(reasons),
    }
