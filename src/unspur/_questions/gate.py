"""`--fail-under`, which lets a pipeline stop at a poor worst case from `audit`, or a poor estimate from `monitor`."""

import math
from typing import Any

from .._errors import UnspurError
from .._estimators.base import metric_name_for
from .._shift.catalogue import metric_for_task


def check_threshold(threshold: float, metric_name: str, task: str, model: object) -> None:
    """Refuse a threshold that is off the metric's scale, so that every model would fail, or none."""
    metric = metric_for_task(metric_name_for(model, metric_name), task)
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


def gate_audit(summary: dict[str, Any], threshold: float) -> tuple[bool, str]:
    """Whether the worst case meets the threshold, and a line for the log.

    Where a model's predicted classes and its probabilities score differently, the lower of the two counts.
    """
    if "labels" in summary:
        return _gate_each_label(summary["labels"], threshold)
    worst, name = summary["model"]["worst_case"], f"worst-case {summary['metric']['words']}"
    remarks = _other_estimates(summary, threshold)
    if merged := summary.get("strays_merged"):
        worst, name = min(merged, key=_gated_value), f"{name}, with the few (rare) rows in the largest level,"
    elif (also := summary.get("also_scored")) and _gated_value(also["worst_case"]) < _gated_value(worst):
        remarks = f" The report's own worst case is {worst['value']:.3f}."
        if summary["as_predicted"] and summary["as_predicted"]["is_ours"]:
            remarks += " To have predict write the classes that score that, fit with --class-prior balanced."
        worst, name = also["worst_case"], f"model's {name}, by {also['of']},"
    score = _gated_value(worst)
    if score >= threshold and summary.get("predicts_one_class"):
        shown = _rounded(score, threshold)
        return (
            False,
            f"Failed: the model predicts one class for every row, so its {name} of {shown} shows no skill.",
        )
    if summary["verdict"]["is_conditional"]:
        remarks = f" That is conditional on the inferred nuisance being the shortcut.{remarks}"
    if worst["is_figure"]:
        return _outcome(f"the {name}", score, threshold, remarks)
    subject = f"a cell is empty or tiny, so the {name} is only a range. Its low end"
    return _outcome(subject, score, threshold, remarks)


def _gate_each_label(labels: list[dict[str, Any]], threshold: float) -> tuple[bool, str]:
    """Every label must pass as it would alone. The log gets a line for each that fails."""
    outcomes = {
        each["name"]: gate_audit(each["report"], threshold)
        if each["report"]
        else (False, "It was not audited.")
        for each in labels
    }
    if failed := [f"{name}: {line}" for name, (is_met, line) in outcomes.items() if not is_met]:
        return False, "\n".join([*failed, f"Failed: {len(failed)} of the {len(labels)} labels did not pass."])
    return True, f"Passed: none of the {len(labels)} labels has a worst case under {threshold:g}."


def gate_monitor(summary: dict[str, Any], threshold: float) -> tuple[bool, str]:
    """Whether all the rows, and each batch that is large enough, meet the threshold, and a line for the log."""
    batches = [summary, *(each for each in summary["batches"] if each["verdict"])]
    unfamiliar = [each for each in batches if each["verdict"] == "unfamiliar rows"]
    worst = unfamiliar[-1] if unfamiliar else min(batches, key=lambda each: each["estimate"]["value"])
    where = f" in {summary['by']}={worst['name']}" if "name" in worst else ""
    if unfamiliar:
        return False, f"Failed: the rows{where} are unfamiliar, so their features cannot tell their score."
    score, name, labelled = worst["estimate"]["value"], summary["metric"]["words"], worst["labelled"]
    if summary["predicts_one_class"]:
        return False, (
            f"Failed: the model predicts only one class, so its {name} of {score:.3f} shows no skill. Fit it with "
            "--class-prior balanced, or judge its ranking with --metric roc_auc."
        )
    subject = f"the {'lowest estimate' if len(batches) > 1 else 'estimate'} of the {name}"
    remarks = f" It uses the {labelled['rows']:,} labels in {summary['label']!r}." if labelled else ""
    return _outcome(subject, score, threshold, remarks, where)


def _outcome(subject: str, score: float, threshold: float, remarks: str, where: str = "") -> tuple[bool, str]:
    shown = _rounded(score, threshold) if math.isfinite(score) else "unbounded"
    if score >= threshold:
        return True, f"Passed: {subject} is {shown}{where}, not under {threshold:g}.{remarks}"
    return False, f"Failed: {subject} is {shown}{where}, under {threshold:g}.{remarks}"


def _gated_value(worst: dict[str, Any]) -> float:
    """The worst case, or its low end if it is only a range."""
    score = worst["value" if worst["is_figure"] else "low"]
    return -math.inf if score is None else float(score)


def _other_estimates(summary: dict[str, Any], threshold: float) -> str:
    """The scores that a reader of the log could confuse with the worst case."""
    model, as_predicted, remarks = summary["model"], summary["as_predicted"], ""
    bounded = model["bounded_worst_case"]
    if bounded["is_figure"] and bounded != model["worst_case"]:
        remarks += f" The bounded worst case, which --fail-under does not judge, is {bounded['value']:.3f}."
    if as_predicted is not None and "also_scored" not in summary:
        score = as_predicted["bounded_worst_case"]
        remarks += (
            f" That is with the classes weighed alike. The most probable classes score {score:.3f}"
            f"{', which is under it' if score < threshold else ''}. To judge the classes that you deploy, give their "
            "column."
        )
    return remarks


def _rounded(score: float, threshold: float) -> str:
    """To three decimals, unless rounding would take the score across the threshold."""
    rounded = f"{score:.3f}"
    return rounded if (float(rounded) >= threshold) == (score >= threshold) else str(score)
