"""The split of a change in the score: its table, its picture, and the remedy for its largest drop."""

from .._errors import counted
from .._shift.estimate import Estimate
from .charts import DotPlot, Strip
from .monitor_summary import Change, MonitorSummary
from .wording import ScoreFormat, shortened


def _named_parts(change: Change, summary: MonitorSummary) -> dict[str, Estimate]:
    return {
        f"the distribution of {shortened(summary['label'], 20)}": change["classes"],
        f"its association with {shortened(summary['nuisance'], 20)}": change["association"],
        "within cells, and new sites" if change["rows_at_new_sites"] else "within cells": change[
            "within_cells"
        ],
        "total": change["total"],
    }


def change_table(change: Change, summary: MonitorSummary) -> list[list[str]]:
    fmt = ScoreFormat.of(summary["metric"])
    rows = [[name, *fmt.gain(part)] for name, part in _named_parts(change, summary).items()]
    return [["why the score changed", "part", f"{summary['confidence']:.0%} interval"], *rows]


def change_chart(change: Change, summary: MonitorSummary) -> DotPlot:
    fmt, strips = ScoreFormat.of(summary["metric"]), []
    for name, part in _named_parts(change, summary).items():
        is_total, (value, interval) = part is change["total"], fmt.gain(part)
        style = "today" if is_total else "ours"
        span = style, part["low"] or 0, part["high"] or 0
        strips.append(Strip(name, interval, [(style, part["value"])], value.split()[0], span, is_total))
    return DotPlot.of(strips, fmt.is_share, [], 0)


def remedy(summary: MonitorSummary) -> str:
    """What to do about the part that lowers the score most. It is empty if none clearly does."""
    change, label, nuisance = summary["change"], summary["label"], summary["nuisance"]
    if change is None or change["largest_drop"] is None:
        return ""
    if change["largest_drop"] == "within_cells":
        n_new = change["rows_at_new_sites"]
        new = f", or on the {counted(n_new, 'row')} whose {nuisance} is new" if n_new else ""
        return (
            f"The largest drop is within the cells: the model does worse on rows with the same {label} and "
            f"{nuisance}{new}. Reweighting cannot mend that. Check how those rows are recorded, then train on "
            "recent ones."
        )
    if change["largest_drop"] == "association":
        adapt = ", or follow the new one with model.adapt(X, y) or `unspur adapt`" * summary["can_adapt"]
        return (
            f"The largest drop comes from how {label} goes with {nuisance}. Fit NuRD, or a stronger NuRD, so that the "
            f"model relies less on that association{adapt}."
        )
    start = f"The largest drop comes from the distribution of {label}."
    if not summary["metric"]["is_mean"]:
        return f"{start} This metric depends on it, however well the model ranks, so the model needs no repair for it."
    how = "with model.adapt(X, y) or `unspur adapt`" if summary["can_adapt"] else "on these labels"
    return f"{start} Refit the model's intercept {how}, which gives it the new prior."
