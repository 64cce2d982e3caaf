"""--fail-under, which lets a pipeline stop at a poor worst case, or at a poor estimate."""

import math
from typing import Any

from .._errors import UnspurError
from .._shift.metric import Metric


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
    """Whether the worst case meets the threshold, and a line that says how.

    Where a model's own classes and its probabilities score differently, the lower of the two is judged.
    """
    worst, words = summary["model"]["worst_case"], f"worst-case {summary['metric']['words']}"
    others = _other_figures(summary, threshold)
    if merged := summary.get("strays_merged"):
        worst, words = min(merged, key=_judged), f"{words}, with the few (rare) rows in the largest level,"
    elif (also := summary.get("also_scored")) and _judged(also["worst_case"]) < _judged(worst):
        others = f" The report's own worst case is {worst['value']:.3f}."
        if (taken := summary["as_predicted"]) and taken["is_ours"]:
            others += " To have predict write the classes that score that, fit with --class-prior balanced."
        worst, words = also["worst_case"], f"model's {words}, by {also['of']},"
    score = _judged(worst)
    if worst["is_figure"]:
        judged = f"the {words}"
    else:
        judged = f"a cell is empty or tiny, so the {words} is only a range. Its low end"
    is_met, figure = score >= threshold, figure_beside(score, threshold)
    if is_met and summary.get("predicts_one_class"):
        return (
            False,
            f"Failed: the model predicts one class for every row, so its {words} of {figure} shows no skill.",
        )
    return is_met, (
        f"{'Passed' if is_met else 'Failed'}: {judged} is {figure if math.isfinite(score) else 'unbounded'}, "
        f"{'not under' if is_met else 'under'} {threshold:g}."
        + (
            " That is conditional on the inferred nuisance being the shortcut."
            if summary["verdict"]["is_conditional"]
            else ""
        )
        + others
    )


def _judged(worst: dict[str, Any]) -> float:
    """A range is judged by its low end."""
    score = worst["value" if worst["is_figure"] else "low"]
    return -math.inf if score is None else float(score)


def _other_figures(summary: dict[str, Any], threshold: float) -> str:
    """Those that a reader of the log could mistake this one for."""
    model, taken, words = summary["model"], summary["as_predicted"], ""
    bounded = model["bounded_worst_case"]
    if bounded["is_figure"] and bounded != model["worst_case"]:
        words += f" The bounded worst case, which --fail-under does not judge, is {bounded['value']:.3f}."
    if taken is not None and "also_scored" not in summary:
        side = ", which is under it" * (taken["bounded_worst_case"] < threshold)
        words += (
            f" That is with the classes weighed alike. The most probable classes score "
            f"{taken['bounded_worst_case']:.3f}{side}. To judge the classes that you deploy, give their column."
        )
    return words


def figure_beside(score: float, threshold: float) -> str:
    """In full, where rounding would take it across."""
    figure = f"{score:.3f}"
    return figure if (float(figure) >= threshold) == (score >= threshold) else str(score)
