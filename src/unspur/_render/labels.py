"""An audit of several labels, for a terminal and as a page."""

from . import page
from .charts import DotPlot, Strip
from .labels_summary import LabelsSummary, LabelSummary
from .layout import NARROWEST, paragraphs, table_or_lines, template, under_headings, wrap
from .run import Run
from .wording import ScoreFormat

_COLUMNS = ["positives", "today", "worst", "drop"]


def _method(summary: LabelsSummary) -> str:
    return (
        f"A drop is the {summary['metric']['words']} that a label would lose, from today to the bounded worst case, if "
        f"its association with {summary['nuisance']} changed. The {summary['confidence']:.0%} intervals and the "
        "verdicts hold for all the labels at once, so a label's own report can be more decided. Where a cell is "
        "empty or tiny, the drop is only a range."
    )


def _entries(label: LabelSummary, fmt: ScoreFormat) -> list[str]:
    """One for each of the `_COLUMNS`."""
    scores = (label["today"], label["bounded_worst_case"], label["drop"])
    today, worst, drop = ("" if score is None else fmt.score(score) for score in scores)
    ends = fmt.interval({"value": 0, "low": label["low"], "high": label["high"]})
    return [f"{label['positives']:,}", today, worst, f"{drop} ({ends})".strip() if label["report"] else ""]


def as_text(summary: LabelsSummary, width: int = 100) -> str:
    width, fmt = max(width, NARROWEST), ScoreFormat.of(summary["metric"])
    rows = [[each["name"], *_entries(each, fmt), each["verdict"]] for each in summary["labels"]]
    return paragraphs(
        [
            [*wrap(summary["verdict"]["headline"], width), *wrap(_method(summary), width)],
            table_or_lines([["", *_COLUMNS, "verdict"], *rows], width),
            under_headings({"Notes": summary["notes"]}, width),
            wrap("Each label's own report is on the page (--report), and in report.labels[NAME].", width),
        ]
    )


def as_html(summary: LabelsSummary, run: Run) -> str:
    fmt, labels = ScoreFormat.of(summary["metric"]), summary["labels"]
    strips = [
        Strip(
            each["name"],
            each["verdict"],
            [] if drop is None else [(style, drop)],
            "range" if drop is None else fmt.score(drop),
            (style, each["low"] or 0, each["high"] or each["low"] or 0),
        )
        for each in labels
        if each["report"]
        for drop, style in [(each["drop"], "plain" if each["verdict"].startswith("leans") else "today")]
    ]
    return template("labels.html").render(
        summary,
        method=_method(summary),
        chart=DotPlot.of(strips, fmt.is_share, [], 0),
        columns=_COLUMNS,
        entries=[_entries(each, fmt) for each in labels],
        parts=[
            each["report"] and page.as_part(each["report"], f"label-{at}") for at, each in enumerate(labels)
        ],
        run=run,
    )
