"""The report on a model that predicts classes as well as probabilities, where the two score differently."""

from dataclasses import replace

import numpy as np

from ..._render.summary import Summary
from ..._shift.metric import Prediction
from .assemble import Audit
from .evidence import Evidence


def summarise_with_classes(audit: Audit, decisions: np.ndarray | None) -> tuple[Summary, list[Prediction]]:
    """The summary, and the predictions that it covers. `decisions` are the codes of the model's own classes."""
    (model,), cells, metric = audit.models.values(), audit.binnings.whole, audit.metric
    summary, predictions, values = audit.summarise(), [model.prediction], model.prediction.values
    if (
        decisions is not None
        and (model.scoring.today != metric.row_scores(cells.label, decisions, cells.weights)).any()
    ):
        predictions.append(Prediction("model", decisions))
        if (values[np.arange(len(values)), decisions] < values.max(axis=1)).any():
            summary = _at_own_threshold(replace(audit, predictions=predictions[1:]).summarise(), summary)
        else:
            of_classes = replace(audit, predictions=predictions[1:], evidence=Evidence())
            summary = _with_most_probable(summary, of_classes.summarise())
    if metric.is_share and (values.ndim == 1 or decisions is not None):
        summary["predicts_one_class"] = bool(np.ptp(values if decisions is None else decisions) == 0)
    return summary, predictions


def _at_own_threshold(decided: Summary, scored: Summary) -> Summary:
    """For a model with its own threshold: the audit of its classes, and what only its probabilities can tell."""
    note = (
        "The model does not always predict its most probable class, so these scores are of its own classes."
    )
    return {
        **decided,
        "calibration": scored["calibration"],
        "threshold": scored["threshold"],
        "validation": scored["validation"],
        "bound": scored["bound"],
        "notes": [note, *decided["notes"]],
        "also_scored": {"of": "its probabilities", "worst_case": scored["model"]["worst_case"]},
    }


def _with_most_probable(scored: Summary, decided: Summary) -> Summary:
    """For a model whose `predict` takes the most probable class, where balanced accuracy takes other classes.

    The scores stay those of the probabilities, since a model that predicts one class has nothing to lose in a shift,
    however much it leans. But it does not hold unless its own classes are better than guessing.
    """
    verdict = scored["verdict"]
    if verdict["code"].startswith("holds") and decided["verdict"]["code"] == "no better than guessing":
        verdict = {
            **decided["verdict"],
            "headline": "The probabilities hold, but the predicted classes are no better than guessing",
            "reason": f"{verdict['reason']} That is with the classes weighed alike. The model itself predicts the most "
            "probable class, and so misses a rare one. Give it a lower threshold, or balanced classes as its prior.",
        }
    own = decided["model"]["worst_case"]
    return {
        **scored,
        "verdict": verdict,
        "also_scored": {"of": "the classes that it predicts", "worst_case": own},
    }
