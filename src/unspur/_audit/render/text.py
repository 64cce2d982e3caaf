"""The report for a terminal: plain text, about one screen."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from rich.cells import cell_len, chop_cells

from ..summary import Summary
from . import wording
from .wording import ScoreFormat, counted, shortened

_CELLS = 4
_CARRIERS = 3
_SIDES, _SIDES_WITH_ROWS = 10, 3
_GAP = "  "
_HEADING = len("Calibration  ")
_NARROWEST = 40


def as_text(summary: Summary, width: int = 100, *, brief: bool = False) -> str:
    """The report in lines of at most `width` columns. `brief` stops before the cells."""
    width = max(width, _NARROWEST)
    verdict = summary["verdict"]
    blocks = [
        [*_wrap(verdict["headline"], width), *_wrap(verdict["reason"], width)],
        list(_inferred(summary, width)),
        list(_scores(summary, width)),
        list(_trade_off(summary, width)),
        _wrap(wording.as_predicted_finding(summary), width),
    ]
    if not brief:
        blocks += [list(_cells(summary, width)), list(_findings(summary, width))]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _inferred(summary: Summary, width: int) -> Iterator[str]:
    shortcut = summary["inferred"]
    if shortcut is None:
        return
    sides = wording.largest_sides(shortcut, _SIDES)
    more = len(shortcut["sides"]) - len(sides)
    contrasts = [
        f"{wording.contrast_name(contrast)} explains {wording.share(contrast['dependence'])} of the split. "
        f"{contrast['measure'].capitalize()}: "
        + "; ".join(f"{contrast['typical'][at]} for {shortened(side['name'], 30)}" for at, side in sides)
        for contrast in (shortcut["contrasts"] or [])[:_CARRIERS]
    ]

    def rows(kind: Literal["typical", "contrary"]) -> list[str]:
        return [
            f"{shortened(side['name'], 30)}, labelled {shortened(example['label'], 30)}: "
            + wording.example_row(example, shortcut["columns"])
            for _, side in wording.largest_sides(shortcut, _SIDES_WITH_ROWS)
            for example in side[kind][:1]
            if "values" in example
        ]

    has_images = any(side["mean_image"] for _, side in sides)
    yield from _wrap(wording.SHORTCUT_TITLE, width)
    yield from _under_headings(
        {
            "Found by": [wording.finder(shortcut)],
            "Sides": [f"{shortened(side['name'], 30)}: {wording.side_size(side)}" for _, side in sides]
            + [f"and {more:,} smaller"] * bool(more),
            "Features": contrasts or ["No single one tells the sides apart."] * (shortcut["contrasts"] == []),
            "Typical": rows("typical"),
            "Contrary": rows("contrary"),
            "Images": ["The page (to_html, or --report) shows each side's mean and typical images."]
            * has_images,
            "Rows": [wording.choice_of_examples(shortcut)] * (shortcut["examples_by"] != "sureness"),
            "Assumption": [shortcut["assumption"]],
            "Price": [wording.price(summary)],
        },
        width,
    )


def _scores(summary: Summary, width: int) -> Iterator[str]:
    table, data = wording.score_table(summary), summary["data"]
    words = summary["metric"]["words"]
    yield from _wrap(
        f"{words[:1].upper()}{words[1:]} as the association of {shortened(data['label'])} with "
        f"{shortened(data['nuisance'])} shifts ({wording.size(data)}; {summary['confidence']:.0%} intervals)",
        width,
    )
    header = ["", *table.columns]
    beside = [[name, *(_with_interval(*entry) for entry in entries)] for name, entries in table.rows]
    below = []
    for name, entries in table.rows:
        below.append([name, *(figure for figure, _ in entries)])
        below.append(["", *(small for _, small in entries)])
    for rows in (beside, below):
        lines = _table([header, *filter(any, rows)])
        if max(map(cell_len, lines)) <= width:
            yield from lines
            break
    else:
        for name, *stated in beside:
            yield from _wrap(name, width, "  ")
            for column, figure in zip(table.columns, stated, strict=True):
                yield from _wrap(figure, width, f"    {column}: ")
    for explanation in table.explanations:
        yield from _wrap(explanation, width, "  ")


def _trade_off(summary: Summary, width: int) -> Iterator[str]:
    comparison, lines = summary["comparison"], wording.trade_off(summary)
    if comparison is None or not lines:
        return
    figures, taken = ScoreFormat(summary["metric"]["is_share"]), comparison["strength"]
    yield from _wrap(f"NuRD at each strength. It took {taken:g}; --strength picks another.", width)
    strengths = [point["strength"] for point in comparison["trade_off"]]
    rows = [["strength", *(f"[{at:g}]" if at == taken else f"{at:g}" for at in strengths)]]
    rows += [[name, *map(figures.finer, scores)] for name, scores in lines.items()]
    across = _table(rows)
    yield from across if max(map(cell_len, across)) <= width else _table(list(zip(*rows, strict=True)))


def _with_interval(figure: str, small: str) -> str:
    return f"{figure} ({small})" if small else figure


def _cells(summary: Summary, width: int) -> Iterator[str]:
    figures, data, model = ScoreFormat(summary["metric"]["is_share"]), summary["data"], summary["model"]
    cells = wording.lowest_cells(model["cells"])[:_CELLS]
    total = len(model["cells"])
    title = "Cells" if len(cells) == total else f"The worst {len(cells)} of {counted(total, 'cell')}"
    yield from _wrap(title + (f", for {model['name']}" if summary["comparison"] else ""), width)
    rows = [[data["label"], data["nuisance"], "rows", "score"]] + [
        [cell["label"], cell["nuisance"], f"{cell['rows']:,}", _with_interval(*figures.stated(cell["score"]))]
        for cell in cells
    ]
    room = (width - max(len(row[2]) for row in rows) - max(len(row[3]) for row in rows) - 4 * len(_GAP)) // 2
    if room >= 8:
        yield from _table([[_fit(row[0], room), _fit(row[1], room), *row[2:]] for row in rows])
    else:
        for (label, nuisance, _, score), cell in zip(rows[1:], cells, strict=True):
            line = f"{shortened(label)} with {shortened(nuisance)}: {score}, {counted(cell['rows'], 'row')}"
            yield from _wrap(line, width, "  ")
    yield from _wrap(wording.empty_cells(model["cells"]), width, "  ")


def _findings(summary: Summary, width: int) -> Iterator[str]:
    leakage, calibration, bound = summary["leakage"], summary["calibration"], summary["bound"]
    carriers = ", ".join(
        f"{shortened(carrier['feature'])} ({wording.share(carrier['dependence'])}, by "
        f"{wording.carrier_route(carrier)})"
        for carrier in (leakage["carriers"] or [])[:_CARRIERS]
    )
    findings = {
        "Leakage": [wording.leakage_finding(leakage)],
        "Carriers": [carriers],
        "Calibration": [wording.calibration_finding(calibration)] if calibration else [],
        "Sample size": [wording.sample_size(summary["data"])],
        "Bound": [wording.bound_finding(bound)] if bound else [],
        "Notes": summary["notes"],
        "Not covered": summary["not_covered"],
    }
    yield from _under_headings(findings, width)


def _under_headings(findings: dict[str, list[str]], width: int) -> Iterator[str]:
    for heading, paragraphs in findings.items():
        for place, paragraph in enumerate(paragraphs):
            yield from _wrap(paragraph, width, ("" if place else heading).ljust(_HEADING))


def _printable(text: str) -> str:
    """Spell out control characters, so that a name cannot drive the terminal or start a line."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _fit(name: str, room: int) -> str:
    name, most = _printable(name), room
    while cell_len(shortened(name, most)) > room:
        most -= 1
    return shortened(name, most)


def _wrap(text: str, width: int, heading: str = "") -> list[str]:
    """Wrap by columns on the screen: textwrap counts characters, and East Asian ones take two."""
    room = width - len(heading)
    lines: list[str] = []
    for word in re.findall(r"\S+", _printable(text)):
        if lines and cell_len(f"{lines[-1]} {word}") <= room:
            lines[-1] += f" {word}"
        else:
            lines += chop_cells(word, room)
    return [(" " * len(heading) if place else heading) + line for place, line in enumerate(lines)]


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    rows = [[_printable(entry) for entry in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    padded = (
        [entry + " " * (width - cell_len(entry)) for entry, width in zip(row, widths, strict=True)]
        for row in rows
    )
    return [f"  {_GAP.join(row)}".rstrip() for row in padded]
