"""What both kinds of scan share at the end: the summary, its notes on the score, and who gets examples."""

from ... import __version__
from ..._render.report import Scan
from ..._render.scan import is_implicated
from ..._render.scan_summary import CandidateSummary, NextStep
from ..._render.summary import VERSION, RepeatedMeasures, metric_summary
from ..._shift.cell_scores import CellScores
from ..._shift.estimate import CONFIDENCE
from .candidates import Candidate

_MOST_WITH_EXAMPLES = 5
# These are distances from guessing and from a perfect score, in the metric's unit.
_NO_SKILL, _NEARLY_PERFECT = 0.02, 0.01


def as_scan(
    title: str,
    overall: CellScores,
    model: str,
    found: list[CandidateSummary],
    step: NextStep | None,
    notes: list[str],
    sites: list[str],
    repeated: RepeatedMeasures | None,
) -> Scan:
    return Scan(
        {
            "version": VERSION,
            "unspur": __version__,
            "confidence": CONFIDENCE,
            "headline": title,
            "metric": metric_summary(overall.metric),
            "label": overall.cells.label.name,
            "rows": len(overall.cells.label),
            "model": model,
            "today": overall.today,
            "repeats": repeated,
            "sites": sites,
            "candidates": found,
            "next": step,
            "notes": notes,
        }
    )


def to_illustrate(found: list[CandidateSummary], candidates: dict[str, Candidate]) -> list[CandidateSummary]:
    """The first candidates that are made from the input and are associated with the label."""
    associated = [each for each in found if is_implicated(each) and each["like"] is None]
    derived = [each for each in associated if candidates[each["name"]].source is not None]
    return derived[:_MOST_WITH_EXAMPLES]


def score_notes(overall: CellScores) -> list[str]:
    today, scoring = overall.today, overall.scoring
    metric, label, weights = scoring.metric, scoring.label, scoring.weights
    unit = metric.unit(label, weights)
    if today < metric.baseline(label, weights) + _NO_SKILL * unit:
        return ["The model is no better than guessing on these rows. Improve it, then scan again."]
    if today > metric.ceiling - _NEARLY_PERFECT * unit:
        return ["The model is nearly perfect, which can hide a shortcut. Some feature may hold the answer."]
    return []
