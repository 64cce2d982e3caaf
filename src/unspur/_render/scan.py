"""A scan, for a terminal and as a page."""

from collections import Counter

from .._errors import counted
from .._io.safe_text import printable
from .charts import DotPlot, Strip
from .layout import NARROWEST, paragraphs, table_or_lines, template, under_headings, wrap
from .scan_summary import CandidateSummary, ScanSummary
from .wording import ScoreFormat, shortened

CAVEAT = (
    "Data cannot tell a shortcut from a cause: a model leans on a patient's age too, and rightly. Only you know "
    "whether an association with the label may change."
)
_CANDIDATES_IN_TEXT, _CANDIDATES_ON_PAGE, _ASSOCIATIONS_IN_TEXT = 12, 25, 3


def _shown(summary: ScanSummary, most: int) -> list[CandidateSummary]:
    """The worst candidates, without near copies. A flagged place or time is shown whatever its rank."""
    distinct = [each for each in summary["candidates"] if each["like"] is None]
    associated = [each for each in distinct if each["verdict"] != "no tie found"] or distinct
    in_context = {each["like"] or each["name"] for each in _flagged(summary) if each["context"]}
    return [each for place, each in enumerate(associated) if place < most or each["name"] in in_context]


def _flagged(summary: ScanSummary) -> list[CandidateSummary]:
    return [each for each in summary["candidates"] if each["verdict"] in ("leans", "gives the label away")]


def _remark(candidate: CandidateSummary, summary: ScanSummary) -> str:
    """A note such as "a place, like region +2": the candidate's context and its near copies."""
    copies = [each for each in summary["candidates"] if each["like"] == candidate["name"]]
    context = next((f"a {each['context']}" for each in (candidate, *copies) if each["context"]), "")
    alike = copies and f"like {shortened(copies[0]['name'], 20)}" + f" +{len(copies) - 1}" * (len(copies) > 1)
    return ", ".join(filter(None, [context, alike or ""]))


def _method(summary: ScanSummary) -> str:
    today = ScoreFormat.of(summary["metric"]).score(summary["today"])
    return (
        f"The {summary['metric']['words']} of {summary['model']} is {today} on {counted(summary['rows'], 'row')}. "
        "A drop is what it would lose if that candidate's association with the label changed for the worse. The "
        f"{summary['confidence']:.0%} intervals hold for all {len(summary['candidates']):,} candidates at once."
    )


def _others(summary: ScanSummary, shown: list[CandidateSummary]) -> str:
    names = {each["name"] for each in shown}
    rest = Counter(
        each["verdict"] for each in summary["candidates"] if (each["like"] or each["name"]) not in names
    )
    return (
        "Not shown: " + "; ".join(f"{verdict}, {n:,}" for verdict, n in rest.most_common()) + "."
        if rest
        else ""
    )


def as_text(summary: ScanSummary, width: int = 100) -> str:
    width = max(width, NARROWEST)
    fmt, shown = ScoreFormat.of(summary["metric"]), _shown(summary, _CANDIDATES_IN_TEXT)
    rows = [["", "drop", "verdict", ""]]
    for each in shown:
        drop, ends = each["drop"], fmt.interval({"value": 0, "low": each["low"], "high": each["high"]})
        stated = "" if drop is None else f"{fmt.score(drop)} ({ends})"
        rows.append([each["name"], stated, each["verdict"], _remark(each, summary)])
    step, flagged = summary["next"], _flagged(summary)
    suggested = [each for each in flagged if step and step["nuisance"] in (each["column"], each["name"])]
    described = [
        each for place, each in enumerate(flagged) if place < _ASSOCIATIONS_IN_TEXT or each in suggested
    ]
    associations = [f"By {shortened(each['name'])}, {each['tie']}." for each in described]
    return paragraphs(
        [
            [*wrap(summary["headline"], width), *wrap(_method(summary), width)],
            [*table_or_lines(rows, width), *wrap(_others(summary, shown), width, "  ")],
            under_headings({"Association": associations, "Notes": summary["notes"]}, width),
            wrap(CAVEAT, width),
            # The commands are not wrapped, so that they can be pasted.
            [*wrap(step["why"], width), *(f"  {printable(step[way])}" for way in ("python", "command"))]
            if step
            else [],
        ]
    )


def as_html(summary: ScanSummary) -> str:
    fmt, shown = ScoreFormat.of(summary["metric"]), _shown(summary, _CANDIDATES_ON_PAGE)
    strips = [
        Strip(
            each["name"],
            ", ".join(filter(None, [each["verdict"], _remark(each, summary)])),
            [(style, drop)],
            fmt.score(drop),
            (style, each["low"] or 0, each["high"] or 0),
        )
        for each in shown
        if (drop := each["drop"]) is not None
        for style in ["plain" if each["verdict"] == "leans" else "today"]
    ]
    names = {each["name"] for each in shown}
    return template("scan.html").render(
        summary,
        caveat=CAVEAT,
        method=_method(summary),
        others=_others(summary, shown),
        flagged=[each for each in _flagged(summary) if each["name"] in names or each["context"]],
        chart=strips and DotPlot.of(strips, fmt.is_share, [], 0),
    )
