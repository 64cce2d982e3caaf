"""The report for a terminal: plain text, about one screen."""

from collections.abc import Iterator
from typing import Literal

from rich.cells import cell_len

from .._errors import counted
from . import reliance, wording
from .layout import GAP, NARROWEST, aligned, paragraphs, table_or_lines, truncated, under_headings, wrap
from .sets import sets_finding
from .summary import Summary
from .wording import ScoreFormat, shortened

# How many of each are shown.
_CELLS = 4
_CARRIERS = 3
_GROUPS, _GROUPS_WITH_EXAMPLES = 10, 3
_SITES = 6


def as_text(summary: Summary, width: int = 100, *, brief: bool = False) -> str:
    """The report in lines of at most `width` columns. `brief` stops before the cells."""
    width = max(width, NARROWEST)
    verdict = summary["verdict"]
    blocks = [
        [*wrap(verdict["headline"], width), *wrap(verdict["reason"], width)],
        list(_inferred(summary, width)),
        list(_across(summary, width)),
        list(_scores(summary, width)),
        list(_trade_off(summary, width)),
        wrap(wording.known_nuisance_finding(summary), width),
        wrap(wording.as_predicted_finding(summary), width),
    ]
    blocks.append(wrap(wording.threshold_finding(summary), width))
    if not brief:
        blocks += [list(_cells(summary, width)), list(_findings(summary, width))]
    return paragraphs(blocks)


def _inferred(summary: Summary, width: int) -> Iterator[str]:
    shortcut = summary["inferred"]
    if shortcut is None:
        return
    groups = wording.largest_groups(shortcut, _GROUPS)
    more = len(shortcut["sides"]) - len(groups)
    contrasts = [
        f"{wording.contrast_name(contrast)} explains {wording.share(contrast['dependence'])} of the split. "
        f"{contrast['measure'].capitalize()}: "
        + "; ".join(f"{contrast['typical'][at]} for {shortened(group['name'], 30)}" for at, group in groups)
        for contrast in (shortcut["contrasts"] or [])[:_CARRIERS]
    ]

    def rows(kind: Literal["typical", "contrary"]) -> list[str]:
        return [
            f"{shortened(group['name'], 30)}, labelled {shortened(example['label'], 30)}: "
            + wording.example_row(example, shortcut["columns"])
            for _, group in wording.largest_groups(shortcut, _GROUPS_WITH_EXAMPLES)
            for example in group[kind][:1]
            if "values" in example
        ]

    has_images = any(group["mean_image"] for _, group in groups)
    yield from wrap(wording.SHORTCUT_TITLE, width)
    yield from under_headings(
        {
            "Found by": [wording.how_inferred(shortcut)],
            "Groups": [f"{shortened(group['name'], 30)}: {wording.group_size(group)}" for _, group in groups]
            + [f"and {more:,} smaller"] * bool(more),
            "Names": [
                f"{shortened(group['name'], 30)}: {wording.quoted(group['phrases'])}"
                for _, group in groups
                if group["phrases"]
            ]
            + list(filter(None, [shortcut["naming"]])),
            "Features": contrasts or ["No single one separates the groups."] * (shortcut["contrasts"] == []),
            "Typical": rows("typical"),
            "Mismatched": rows("contrary"),
            "Images": ["The page (to_html, or --report) shows the mean and typical images of each group."]
            * has_images,
            "Rows": [wording.choice_of_examples(shortcut)] * (shortcut["examples_by"] != "sureness"),
            "Assumption": [shortcut["assumption"]],
            "Price": [wording.price(summary)],
        },
        width,
    )


def _across(summary: Summary, width: int) -> Iterator[str]:
    if (across := summary["across"]) is None:
        return
    fmt, models = ScoreFormat.of(summary["metric"]), across["models"]
    yield from wrap(wording.across_method(across), width)
    rows = [[across["of"], "rows", *(model["name"] for model in models)]]
    for site in wording.shown_sites(across, _SITES):
        rows.append(
            [site[0]["name"], f"{site[0]['rows']:,}", *(fmt.precise(each["score"] or 0) for each in site)]
        )
    rows.append(["mean", "", *(fmt.precise(model["mean"]) for model in models)])
    if models[0]["forecast"]:
        rows.append([f"next {across['unit']}", "", *(fmt.forecast(model["forecast"]) for model in models)])
    yield from table_or_lines(rows, width)
    if known := across["at_known_sites"]:
        yield ""
        yield from wrap(wording.at_known_sites(summary, known), width)


def _scores(summary: Summary, width: int) -> Iterator[str]:
    """The table of scores, in the first layout that fits: intervals beside the estimates, below them, or a list."""
    table, data = wording.score_table(summary), summary["data"]
    words = summary["metric"]["words"]
    yield from wrap(
        f"{words[:1].upper()}{words[1:]} as the association of {shortened(data['label'])} with "
        f"{shortened(data['nuisance'])} shifts ({wording.size(data)}; {summary['confidence']:.0%} intervals)",
        width,
    )
    header = ["", *table.columns]
    one_line = [[name, *(_with_interval(*entry) for entry in entries)] for name, entries in table.rows]
    two_lines = []
    for name, entries in table.rows:
        two_lines.append([name, *(estimate for estimate, _ in entries)])
        two_lines.append(["", *(interval for _, interval in entries)])
    for rows in (one_line, two_lines):
        lines = aligned([header, *filter(any, rows)])
        if max(map(cell_len, lines)) <= width:
            yield from lines
            break
    else:
        for name, *stated in one_line:
            yield from wrap(name, width, "  ")
            for column, estimate in zip(table.columns, stated, strict=True):
                yield from wrap(estimate, width, f"    {column}: ")
    for explanation in table.explanations:
        yield from wrap(explanation, width, "  ")


def _trade_off(summary: Summary, width: int) -> Iterator[str]:
    comparison, lines = summary["comparison"], wording.trade_off(summary)
    if comparison is None or not lines:
        return
    fmt, chosen = ScoreFormat.of(summary["metric"]), comparison["strength"]
    yield from wrap(f"NuRD at each strength. It uses {chosen:g}; --strength picks another.", width)
    strengths = [point["strength"] for point in comparison["trade_off"]]
    rows = [["strength", *(f"[{at:g}]" if at == chosen else f"{at:g}" for at in strengths)]]
    rows += [[name, *map(fmt.precise, scores)] for name, scores in lines.items()]
    across = aligned(rows)
    yield from across if max(map(cell_len, across)) <= width else aligned(list(zip(*rows, strict=True)))


def _with_interval(estimate: str, interval: str) -> str:
    return f"{estimate} ({interval})" if interval else estimate


def _cells(summary: Summary, width: int) -> Iterator[str]:
    fmt, data, model = ScoreFormat.of(summary["metric"]), summary["data"], wording.featured(summary)
    cells = wording.lowest_cells(model["cells"])[:_CELLS]
    total = len(model["cells"])
    title = "Cells" if len(cells) == total else f"The worst {len(cells)} of {counted(total, 'cell')}"
    yield from wrap(title + (f", for {model['name']}" if summary["comparison"] else ""), width)
    rows = [[data["label"], data["nuisance"], "rows", "score"]] + [
        [cell["label"], cell["nuisance"], f"{cell['rows']:,}", _with_interval(*fmt.stated(cell["score"]))]
        for cell in cells
    ]
    room = (width - max(len(row[2]) for row in rows) - max(len(row[3]) for row in rows) - 4 * len(GAP)) // 2
    if room >= 8:
        yield from aligned([[truncated(row[0], room), truncated(row[1], room), *row[2:]] for row in rows])
    else:
        for (label, nuisance, _, score), cell in zip(rows[1:], cells, strict=True):
            line = f"{shortened(label)} with {shortened(nuisance)}: {score}, {counted(cell['rows'], 'row')}"
            yield from wrap(line, width, "  ")
    yield from wrap(wording.empty_cells(model["cells"]), width, "  ")


def _findings(summary: Summary, width: int) -> Iterator[str]:
    leakage, calibration, bound = wording.featured_leakage(summary), summary["calibration"], summary["bound"]
    carriers = ", ".join(
        f"{shortened(carrier['feature'])} ({wording.share(carrier['dependence'])}, by "
        f"{wording.carrier_route(carrier)})"
        for carrier in (leakage["carriers"] or [])[:_CARRIERS]
    )
    findings = {
        "Leakage": [wording.leakage_finding(leakage)],
        "Carriers": [carriers],
        "Features": [reliance.finding(summary["reliance"])] if summary["reliance"] else [],
        "Calibration": [f"{wording.calibration_finding(calibration)} {wording.sites_finding(summary)}"]
        if calibration
        else [],
        "Coverage": [sets_finding(summary)],
        "Sample size": [wording.sample_size(summary["data"])],
        "Bound": [wording.bound_finding(bound)] if bound else [],
        "Notes": summary["notes"],
        "Not covered": summary["not_covered"],
    }
    yield from under_headings(findings, width)
