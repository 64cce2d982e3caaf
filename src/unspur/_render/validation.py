"""The validation table as a data frame, and as a section of the page with its forest plots and decision curve."""

from dataclasses import dataclass

import pandas as pd

from .._errors import counted
from .._shift.estimate import Estimate
from .charts import Axis, Chart, DotPlot, Strip, decision_chart
from .validation_summary import MeasureName, Validation, ValidationRow

_MOST_ROWS, _MOST_STRIPS = 40, 20
# Each measure's heading, and its format.
_COLUMNS: dict[MeasureName, tuple[str, str]] = {
    "auc": ("AUC", "z.2f"),
    "observed_over_expected": ("O/E", "z.2f"),
    "calibration_slope": ("Slope", "z.2f"),
    "brier": ("Brier", "z.3f"),
    "sensitivity": ("Sensitivity", ".1%"),
    "specificity": ("Specificity", ".1%"),
    "ppv": ("PPV", ".1%"),
    "npv": ("NPV", ".1%"),
}
Entry = tuple[str, str]  # a value, and its interval


def as_frame(validation: Validation) -> pd.DataFrame:
    rows = [*validation["sites"], validation["pooled"]]
    frame = pd.DataFrame(rows, columns=["name", "rows", "events"])
    for name in _COLUMNS:
        ends = pd.DataFrame([row[name] or {} for row in rows], columns=["value", "low", "high"], dtype=float)
        frame[[name, f"{name}_low", f"{name}_high"]] = ends
    return frame.set_index("name").rename_axis("site")


@dataclass(frozen=True)
class Section:
    headings: list[str]
    rows: list[tuple[ValidationRow, list[Entry]]]  # The last is the pooled one.
    between: list[tuple[str, list[Entry]]]  # the lines on heterogeneity
    forests: list[tuple[str, DotPlot]]
    decision_chart: Chart
    most_strips: int = _MOST_STRIPS


def section(validation: Validation) -> Section:
    names = list(_COLUMNS)[: 4 if validation["threshold"] is None else None]
    rows = [*_shown(validation, _MOST_ROWS), validation["pooled"]]
    between: dict[str, list[Entry]] = {"I²": [], "τ²": [], "Mean of sites": [], "One more site": []}
    for name in names:
        entries = [_entry(None, name)] * len(between)
        if found := validation["heterogeneity"][name]:
            entries = [
                (f"{found['i_squared']:.0%}", counted(found["sites"], "site")),
                (f"{found['tau_squared']:.3f}", found["scale"].replace("identity", "")),
                _entry(found["mean"], name),
                ("", _entry(found["prediction"], name)[1] or "–"),
            ]
        for line, entry in zip(between.values(), entries, strict=True):
            line.append(entry)
    forests = [
        ("AUC", _forest(validation, "auc", 0.5)),
        ("Observed over expected", _forest(validation, "observed_over_expected", 1.0)),
    ]
    return Section(
        [_COLUMNS[name][0] for name in names],
        [(row, [_entry(row[name], name) for name in names]) for row in rows],
        list(between.items()) if any(validation["heterogeneity"].values()) else [],
        [(title, plot) for title, plot in forests if plot.strips],
        decision_chart(validation["decision_curve"]),
    )


def _shown(validation: Validation, most: int) -> list[ValidationRow]:
    """The latest periods or the largest sites, in their own order."""
    sites = validation["sites"]
    if validation["held_out"] == "period":
        return sites[-most:]
    largest = sorted(range(len(sites)), key=lambda at: -sites[at]["rows"])[:most]
    return [sites[at] for at in sorted(largest)]


def _entry(estimate: Estimate | None, name: MeasureName) -> Entry:
    if estimate is None:
        return "–", ""

    def text(value: float) -> str:
        return format(value, _COLUMNS[name][1] if abs(value) < 100 else ".3g").replace("-", "−")

    value, low, high = estimate["value"], estimate["low"], estimate["high"]
    if low is None or high is None:
        return text(value), ""
    return text(value), f"{text(low)}{' to ' if low < 0 else '–'}{text(high)}".replace("%", "")


def _forest(validation: Validation, name: MeasureName, reference: float) -> DotPlot:
    """The estimates set the scale. The interval of a tiny site may run to the edge."""

    def strip(title: str, style: str, estimate: Estimate, is_set_apart: bool = False) -> Strip:
        span = (style, estimate["low"] or 0, estimate["high"] or estimate["value"])
        return Strip(title, "", [(style, estimate["value"])], _entry(estimate, name)[0], span, is_set_apart)

    strips = [
        strip(row["name"], "today", own) for row in _shown(validation, _MOST_STRIPS) if (own := row[name])
    ]
    if pooled := validation["pooled"][name]:
        strips.append(strip("Pooled", "ours", pooled, is_set_apart=True))
    if (found := validation["heterogeneity"][name]) and found["prediction"]:
        strips.append(strip("One more site", "plain", found["prediction"]))
    values = [reference, *(each.marks[0][1] for each in strips)]
    ends = [min(end, 1.5 * max(values)) for each in strips if each.span for end in each.span[1:]]
    axis = Axis.over(values + ends, 0, steps=4)
    return DotPlot(strips, axis, axis.ticks(is_share=False), [], reference)
