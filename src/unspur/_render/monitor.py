"""A monitor's findings, for a terminal and as a page."""

from collections import Counter

from .._errors import counted
from .charts import DotPlot, Strip, batches_chart
from .layout import NARROWEST, paragraphs, table_or_lines, template, under_headings, wrap
from .monitor_change import change_chart, change_table, remedy
from .monitor_summary import BatchSummary, CellShare, FeatureDeparture, MonitorSummary
from .wording import ScoreFormat, shortened

_CELLS_IN_TEXT, _CELLS_ON_PAGE, _BATCHES_IN_TEXT = 8, 20, 40
_TOO_FEW, _DROP = "too few rows", "the labels show a drop"


def _headline(summary: MonitorSummary) -> str:
    alarms = Counter(str(each["verdict"]) for each in summary["batches"])
    for verdict in ("unfamiliar rows", _DROP, "the association has shifted"):
        if alarms[verdict] and summary["verdict"] in (verdict, "no shift found"):
            return f"{verdict.capitalize()} in {alarms[verdict]:,} of {len(summary['batches']):,} batches"
    return str(summary["verdict"]).capitalize()


def _reason(summary: MonitorSummary) -> str:
    fmt, words = ScoreFormat.of(summary["metric"]), summary["metric"]["words"]
    rows = f"{'all' if summary['batches'] else 'these'} {counted(summary['rows'], 'row')}"
    if (estimate := summary["estimate"]) is None:
        return (
            f"No change in how {summary['label']} goes with {summary['nuisance']} explains {rows}, so their "
            f"{words} cannot be estimated."
        )
    labels = ""
    if known := summary["labelled"]:
        labels = (
            f" The {counted(known['rows'], 'labelled row')} alone give {fmt.score(known['score']['value'])}"
        )
        without = known["without_labels"]
        labels += f", and the features alone suggest {fmt.score(without['value'])}." if without else "."
    return (
        f"On {rows}, the {words} is about {fmt.score(estimate['value'])} ({fmt.interval(estimate)}). "
        f"On held-out training rows it was {fmt.score(summary['today'])}.{labels}"
    )


def _advice(summary: MonitorSummary) -> str:
    if summary["verdict"] == "unfamiliar rows":
        return (
            "Check how these features are recorded: a unit, a code or a source may have changed. If they are right, "
            "label some rows and audit the model on them, or train on them too. " + remedy(summary)
        ).strip()
    verdicts = {summary["verdict"], *(each["verdict"] for each in summary["batches"])}
    if _DROP in verdicts:
        return (
            "No shift in the features explains the drop. Check how the labels are coded, and that the labelled rows "
            "were taken at random. If so, the features now mean something else for the label: train on recent rows. "
            + remedy(summary)
        ).strip()
    if for_largest_drop := remedy(summary):
        return for_largest_drop
    if "the association has shifted" not in verdicts:
        if summary["labelled"]:
            return "Nothing, since the labels bear out the estimate."
        return "A change in what the features mean for the label needs labels to be seen. Audit some now and then."
    if not summary["is_informative"]:
        return "If the estimate will do, carry on. Adapting would change little, unless some of these rows have labels."
    if not summary["can_adapt"]:
        return "To adapt a model to these rows, first fit it with unspur, or repair it."
    return "While rows stay like these, model.adapt(X) or `unspur adapt` gives a model that suits them."


def _most_changed_cells(summary: MonitorSummary, most: int) -> list[CellShare]:
    """The cells whose intervals lie furthest from their training shares, in their original order."""
    cells = summary["cells"]
    moves = [
        max(each["low"] - each["training"], each["training"] - each["high"], 0)
        + abs(each["batch"] - each["training"]) / 10
        for each in cells
    ]
    order = sorted(range(len(cells)), key=lambda at: -moves[at])
    return [cells[at] for at in sorted(order[:most])]


def _cell_name(cell: CellShare, summary: MonitorSummary) -> str:
    return (
        f"{shortened(summary['label'], 14)}={shortened(cell['label'], 16)}, {shortened(cell['nuisance'], 24)}"
    )


def _departures(summary: MonitorSummary) -> list[str]:
    """The departures of the last batch that has any, or else of all the rows."""
    by_batch = [(each["name"], each["features"]) for each in summary["batches"] if each["features"]]
    where, features = by_batch[-1] if by_batch else ("", summary["features"])
    if not features or features[0]["is_outside"]:
        return [_departure(each, where) for each in features]
    moved = [_departure(each, where) for each in features if abs(each["batch"] - each["training"]) >= 0.01]
    lead = "Each feature alone could be as it is, but not all together."
    return [f"{lead} These moved most.", *moved] if moved else [lead]


def _departure(feature: FeatureDeparture, where: str) -> str:
    where = where and f" in {shortened(where)}"
    return (
        f"{shortened(feature['name'])}: {feature['batch']:.0%} of the rows{where} are "
        f"{shortened(feature['what'], 60)}, against {feature['training']:.0%} in training."
    )


def _batch_row(batch: BatchSummary, fmt: ScoreFormat) -> list[str]:
    estimate, features = batch["estimate"], batch["features"]
    stated = "" if estimate is None else f"{fmt.score(estimate['value'])} ({fmt.interval(estimate)})"
    verdict = (batch["verdict"] or _TOO_FEW) + (f": {shortened(features[0]['name'], 16)}" if features else "")
    return [batch["name"], f"{batch['rows']:,}", stated, verdict]


def as_text(summary: MonitorSummary, width: int = 100) -> str:
    width, fmt, batches = max(width, NARROWEST), ScoreFormat.of(summary["metric"]), summary["batches"]
    by_batch = [[summary["by"] or "", "rows", "estimate", "verdict"]]
    by_batch += [_batch_row(each, fmt) for each in batches[-_BATCHES_IN_TEXT:]]
    is_cut = len(batches) > _BATCHES_IN_TEXT
    more = f"These are the last of {len(batches):,}. The JSON has them all." if is_cut else ""
    cells = [[f"share of rows, by {summary['nuisance']}", "training", "now"]] + [
        [
            _cell_name(cell, summary),
            f"{cell['training']:.0%}",
            f"{cell['batch']:.0%} ({100 * cell['low']:.0f}–{cell['high']:.0%})",
        ]
        for cell in _most_changed_cells(summary, _CELLS_IN_TEXT)
    ]
    findings = {"Features": _departures(summary), "Notes": summary["notes"], "Next": [_advice(summary)]}
    return paragraphs(
        [
            [*wrap(_headline(summary), width), *wrap(_reason(summary), width)],
            [*table_or_lines(by_batch, width), *wrap(more, width, "  ")] if batches else [],
            table_or_lines(change_table(change, summary), width) if (change := summary["change"]) else [],
            table_or_lines(cells, width) if summary["cells"] else [],
            under_headings(findings, width),
        ]
    )


def as_html(summary: MonitorSummary) -> str:
    fmt, estimate = ScoreFormat.of(summary["metric"]), summary["estimate"]
    legend = [("today", "training"), ("ours", "now")]
    cells = [
        Strip(
            _cell_name(cell, summary),
            "",
            [("today", cell["training"]), ("ours", cell["batch"])],
            f"{cell['batch']:.0%}",
            ("ours", cell["low"], cell["high"]),
        )
        for cell in _most_changed_cells(summary, _CELLS_ON_PAGE)
    ]
    features = [
        Strip(
            each["name"],
            shortened(each["what"]),
            [("today", each["training"]), ("ours", each["batch"])],
            f"{each['batch']:.0%}",
        )
        for each in summary["features"]
        if not summary["batches"]
    ]
    score = estimate and Strip(
        summary["metric"]["words"],
        "",
        [("today", summary["today"]), ("ours", estimate["value"])],
        fmt.score(estimate["value"]),
        ("ours", estimate["low"] or 0, estimate["high"] or 0),
    )
    verdicts = {summary["verdict"], *(each["verdict"] for each in summary["batches"])}
    return template("monitor.html").render(
        summary,
        headline=_headline(summary),
        reason=_reason(summary),
        advice=_advice(summary),
        is_calm=verdicts <= {"no shift found", None},
        departed=_departures(summary),
        score_chart=score and DotPlot.of([score], fmt.is_share, legend),
        change_chart=summary["change"] and change_chart(summary["change"], summary),
        cells_chart=cells and DotPlot.of(cells, True, legend, 0),
        features_chart=features and DotPlot.of(features, True, legend, 0, 1),
        batches_chart=batches_chart(summary),
        batch_rows=[_batch_row(each, fmt) for each in summary["batches"]],
    )
