"""A scan, for a terminal and as a page."""

from collections import Counter
from collections.abc import Sequence

from .._errors import counted, listing
from .._io.safe_text import printable
from .._shell import command_line
from .charts import DotPlot, Strip
from .layout import NARROWEST, paragraphs, table_or_lines, template, under_headings, wrap
from .run import without_folder
from .scan_summary import CandidateSummary, NextStep, ScanSummary
from .wording import ScoreFormat, shortened

CAVEAT = (
    "Data cannot tell a shortcut from a cause: a model leans on a patient's age too, and rightly. Only you know "
    "whether an association with the label may change."
)
_CANDIDATES_IN_TEXT, _CANDIDATES_ON_PAGE, _ASSOCIATIONS_IN_TEXT = 12, 25, 3
_STABLE_NAMED = 5
_FLAGGED = ("leans", "gives the label away")


def is_implicated(candidate: CandidateSummary) -> bool:
    """Whether it is associated with the label, or else the score depends on it, as after training on other rows."""
    return candidate["verdict"] != "no tie found" or bool(candidate["low"])


def differing_among_sites(found: Sequence[CandidateSummary]) -> list[CandidateSummary]:
    """Those whose association with the label differs, without their near copies. Those leaned on come first."""
    differing = {each["name"]: each for each in found if each["varies_by"]}
    distinct = [each for each in differing.values() if each["like"] not in differing]
    return sorted(distinct, key=lambda each: each["verdict"] != "leans")


def _shown(summary: ScanSummary, most: int) -> list[CandidateSummary]:
    """What is likely to change comes first, and then the worst of the others. Near copies are left out.

    If sites were compared, the others are shown only where all of them fit.
    """
    distinct = [each for each in summary["candidates"] if each["like"] is None]
    leaks = [each for each in distinct if each["drop"] is None]
    in_context = {each["like"] or each["name"] for each in _flagged(summary) if each["context"]}
    first = leaks + [each for each in distinct if each["name"] in in_context and each not in leaks]
    first += [each for each in differing_among_sites(summary["candidates"]) if each not in first][:most]
    others = [each for each in distinct if is_implicated(each) and each not in first]
    if summary["sites"] and len(first) > len(leaks) and len(first) + len(others) > most:
        # What could not be compared, such as a code that only one site uses, is not known to be stable.
        return (
            first
            + [each for each in others if each["verdict"] == "leans" and each["variation"] is None][:most]
        )
    return first + others[:most] or distinct[:most]


def _flagged(summary: ScanSummary) -> list[CandidateSummary]:
    return [each for each in summary["candidates"] if each["verdict"] in _FLAGGED]


def _remark(candidate: CandidateSummary, summary: ScanSummary) -> str:
    """A note such as "a place, like region +2": the candidate's context and its near copies."""
    copies = [each for each in summary["candidates"] if each["like"] == candidate["name"]]
    context = next((f"a {each['context']}" for each in (candidate, *copies) if each["context"]), "")
    alike = copies and f"like {shortened(copies[0]['name'], 30)}" + f" +{len(copies) - 1}" * (len(copies) > 1)
    differs = candidate["varies_by"] and f"differs by {shortened(candidate['varies_by'], 20)}"
    return ", ".join(filter(None, [context, differs, alike or ""]))


def _method(summary: ScanSummary) -> str:
    today = ScoreFormat.of(summary["metric"]).score(summary["today"])
    count, confidence = len(summary["candidates"]), f"{summary['confidence']:.0%}"
    intervals = f"The {confidence} intervals hold for all {count:,} candidates at once."
    return (
        f"The {summary['metric']['words']} of {summary['model']} is {today} on {counted(summary['rows'], 'row')}. "
        "A drop is what it would lose if that candidate's association with the label changed for the worse. "
        + (intervals if count > 1 else f"It has a {confidence} interval.")
    )


def _others(summary: ScanSummary, shown: list[CandidateSummary]) -> str:
    """One line for all the candidates that are not shown."""
    names, fmt = {each["name"] for each in shown}, ScoreFormat.of(summary["metric"])
    rest = [each for each in summary["candidates"] if not names & {each["name"], each["like"]}]
    stable = [
        each
        for each in rest
        if each["verdict"] == "leans" and each["variation"] is not None and not each["varies_by"]
    ]
    sentences = []
    if stable:
        first = [
            f"{shortened(each['name'], 30)} {fmt.score(each['drop'] or 0)}"
            for each in stable
            if not each["like"]
        ]
        largest = f" The largest drops: {', '.join(first[:_STABLE_NAMED])}." if first else ""
        sentences.append(
            f"The model also leans on {len(stable):,} whose association is not found to differ by "
            f"{listing(summary['sites'])}.{largest}"
        )
    counted_already = {each["name"] for each in stable}
    counts = Counter(
        f"differs by {each['varies_by']}" if each["varies_by"] else each["verdict"]
        for each in rest
        if each["name"] not in counted_already
    )
    if counts:
        sentences.append(
            "Not shown: " + "; ".join(f"{what}, {n:,}" for what, n in counts.most_common()) + "."
        )
    return " ".join(sentences)


def as_text(summary: ScanSummary, width: int = 100) -> str:
    width = max(width, NARROWEST)
    fmt, shown = ScoreFormat.of(summary["metric"]), _shown(summary, _CANDIDATES_IN_TEXT)
    rows = [["", "drop", "verdict"]]
    for each in shown:
        drop, ends = each["drop"], fmt.interval({"value": 0, "low": each["low"], "high": each["high"]})
        stated = "" if drop is None else f"{fmt.score(drop)} ({ends})"
        rows.append([each["name"], stated, each["verdict"]])
    remarks = [_remark(each, summary) for each in shown]
    step, flagged = summary["next"], _flagged(summary)
    suggested = [each for each in flagged if step and step["nuisance"] in (each["column"], each["name"])]
    first = [each for each in shown if each in flagged][:_ASSOCIATIONS_IN_TEXT]
    described = first + [each for each in suggested if each not in first]
    differences = [each["at_sites"] for each in shown if each["at_sites"]][:_ASSOCIATIONS_IN_TEXT]
    associations = [f"By {shortened(each['name'])}, {each['tie']}." for each in described]
    return paragraphs(
        [
            [*wrap(summary["headline"], width), *wrap(_method(summary), width)],
            [*table_or_lines(rows, width, remarks), *wrap(_others(summary, shown), width, "  ")],
            under_headings(
                {"Association": associations, "Differences": differences, "Notes": summary["notes"]}, width
            ),
            wrap(CAVEAT, width),
            # The commands are not wrapped, so that they can be pasted.
            [*wrap(step["why"], width), *(f"  {printable(step[way])}" for way in ("python", "command"))]
            if step
            else [],
        ]
    )


def with_model_as(step: NextStep, shown: str) -> NextStep:
    """The step with another name for its concepts' model, since a folder's path can identify its owner."""
    step, model = step.copy(), str(step["concept_model"])
    old, new = (command_line(["--concept-model", each]) for each in (model, shown))
    step["command"] = step["command"].replace(old, new)
    step["python"] = step["python"].replace(f"model={model!r}", f"model={shown!r}")
    step["concept_model"] = shown
    return step


def as_html(summary: ScanSummary) -> str:
    if (step := summary["next"]) and step["concept_model"]:
        summary = summary.copy()
        summary["next"] = with_model_as(step, without_folder(step["concept_model"]))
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
    flagged = [each for each in shown if each["verdict"] in _FLAGGED]
    return template("scan.html").render(
        summary,
        caveat=CAVEAT,
        quoted=command_line,
        method=_method(summary),
        others=_others(summary, shown),
        flagged=flagged + [each for each in _flagged(summary) if each["context"] and each not in flagged],
        differing=[each for each in shown if each["at_sites"]],
        chart=strips and DotPlot.of(strips, fmt.is_share, [], 0),
    )
