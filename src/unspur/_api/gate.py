"""--fail-under, which lets a pipeline stop at a poor worst case, or at a poor estimate."""

import math
from typing import Any

from .._errors import UnspurError
from ..metrics._metric import Metric


def check_threshold(threshold: float, metric: Metric) -> None:
    """Refuse one that is off the metric's scale, so that every model would fail, or none."""
    given = f"--fail-under is {threshold:g}"
    if not math.isfinite(threshold):
        raise UnspurError(f"{given}. Give a number, such as 0.7.")
    if metric.ceiling == 0:
        if threshold > 0:
            raise UnspurError(f"{given}, but {metric.name} is never above 0. Did you mean {-threshold:g}?")
    elif threshold > 1:
        hint = f"For {threshold:g}%, give {threshold / 100:g}." if threshold <= 100 else "Give 0.7, say."
        raise UnspurError(f"{given}, but {metric.name} is never above 1. {hint}")
    elif threshold < 0 and metric.floor == 0:
        raise UnspurError(f"{given}, but {metric.name} is never under 0. Give a share, such as 0.7.")


def judge(summary: dict[str, Any], threshold: float) -> tuple[bool, str]:
    """Whether the worst case meets the threshold, and a line that says how."""
    worst = summary["model"]["worst_case"]
    words = f"worst-case {summary['metric']['words']}"
    if worst["is_figure"]:
        score, judged = worst["value"], f"the {words}"
    else:
        score = -math.inf if worst["low"] is None else worst["low"]
        judged = f"a cell is empty or tiny, so the {words} is only a range. Its low end"
    is_met, figure = score >= threshold, figure_beside(score, threshold)
    return is_met, (
        f"{'Passed' if is_met else 'Failed'}: {judged} is {figure if math.isfinite(score) else 'unbounded'}, "
        f"{'not under' if is_met else 'under'} {threshold:g}."
        + (
            " That is conditional on the inferred nuisance being the shortcut."
            if summary["verdict"]["is_conditional"]
            else ""
        )
        + _other_figures(summary, threshold)
    )


def _other_figures(summary: dict[str, Any], threshold: float) -> str:
    """Those that a reader of the log could mistake this one for."""
    model, taken, words = summary["model"], summary["as_predicted"], ""
    bounded = model["bounded_worst_case"]
    if bounded["is_figure"] and bounded != model["worst_case"]:
        words += f" The bounded worst case, which --fail-under does not judge, is {bounded['value']:.3f}."
    if taken is not None:
        source = "The classes that predict writes" if taken["is_ours"] else "The most probable classes"
        side = ", which is under it" * (taken["bounded_worst_case"] < threshold)
        words += f" That is with the classes weighed alike. {source} score {taken['bounded_worst_case']:.3f}{side}."
        words += " To have it write the others, fit with --class-prior balanced." * taken["is_ours"]
    return words


def figure_beside(score: float, threshold: float) -> str:
    """In full, where rounding would take it across."""
    figure = f"{score:.3f}"
    return figure if (float(figure) >= threshold) == (score >= threshold) else str(score)
