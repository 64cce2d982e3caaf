"""Notices about the rows before a fit, and about the model after it."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from .._data.label import Label
from .._data.table import Predict, Table, take_rows
from .._errors import listing
from .._learners.importance import permutation_importance
from .._nuisance.weights import tiny_classes
from .backend import Plan
from .result import Result
from .rows import Rows

_FEWEST_ROWS = 100  # On fewer, an honest model is perfect by chance too often.
_NEARLY_PERFECT = {"classification": 0.99, "regression": 0.98}  # in balanced accuracy, and in R²
_MOST_ROWS, _FEWEST_ROWS_IF_WIDE, _MOST_VALUES = 300, 30, 2_000_000  # in the sample that is shuffled
_BLOCKS, _MOST_NAMED = 20, 5
_LEAST_SHARE_OF_TOP_EFFECT = 0.15


def row_notices(rows: Rows) -> list[str]:
    label, notices = rows.label, []
    if label.task.has_classes and (is_rare := tiny_classes(label, rows.groups)).any():
        units = "rows" if rows.given_groups is None else "groups"
        notices.append(
            f"Too few {units} have {label.name}={listing(label.class_names[is_rare])} to learn from, so the fit gives "
            "them a small weight, and will seldom predict that. Check for a typing slip, or merge or drop those rows."
        )
    if rows.n_duplicates > max(1, len(label) // 100):
        notices.append(f"{rows.n_duplicates:,} rows repeat an earlier row. Copies are held out together.")
    return notices


def result_notices(result: Result, plan: Plan) -> list[str]:
    """For a result that has just been fitted on this plan."""
    assert result.mixture_rows is not None
    fit, scores, notices = result.fit, result.mixture_rows.final, list(result.notices)
    if ids := [name for name, kind in result.feature_kinds.items() if kind == "id"]:
        notices.append(
            f"Left out as IDs, since nearly every row has a value of its own, or they name people: {listing(ids)}."
        )
    label = result.label
    if label.task.has_classes:
        predicted = np.unique(label.task.predictions(scores, fit.class_prior).argmax(axis=1))
        if len(predicted) == 1:
            notices.append(
                f"The model predicts only one class, {label.class_names[predicted[0]]}, for every held-out row: the "
                "features never outweigh the prior. Rank rows by their probabilities, or set "
                "class_prior='balanced' (--class-prior balanced)."
            )
    if fit.columns is not None and (score := _nearly_perfect_score(label, scores)):
        notices.append(_label_leak_notice(score, result, plan))
    return notices


def _nearly_perfect_score(label: Label, scores: np.ndarray) -> str | None:
    """The held-out score in words, if it is so high that a feature probably gives the label away."""
    task, target = label.task, label.values
    if len(label) < _FEWEST_ROWS or not np.ptp(target):
        return None
    balanced = 1 / task.class_totals(target, np.ones(len(label)))
    score = np.average(task.row_scores(task.decisions(scores), target), weights=balanced)
    # Rounding errors must not decide a score that equals the limit.
    return f"{task.score_name} {score:.3f}" if round(score, 12) >= _NEARLY_PERFECT[task.name] else None


def _label_leak_notice(score: str, result: Result, plan: Plan) -> str:
    """A nearly perfect model has usually been given the answer, so name the features that it relies on."""
    features, rng = plan.rows.features, np.random.default_rng(plan.seed)
    sample = take_rows(features, _balanced_sample(features, plan.rows.label, rng))
    names = [
        repr(features.columns[position]) if isinstance(features, pd.DataFrame) else f"column {position}"
        for position in main_features(partial(result.scores, backend=plan.backend), sample, rng)
    ]
    if 0 < len(names) <= _MOST_NAMED:
        cause = f"It rests mainly on {listing(names)}"
    else:
        cause = "It rests on many features" + (f", led by {listing(names[:3])}" if names else "")
    return (
        f"The model is nearly perfect on held-out rows ({score}). {cause}. A feature that is worked out "
        "from the label, or known only after it, will not be there when it counts: leave it out (--drop)."
    )


def _balanced_sample(features: Table, label: Label, rng: np.random.Generator) -> np.ndarray:
    """Classes get equal chances, since a feature that gives away a rare one varies only where it occurs."""
    width = features.shape[1] if features.ndim == 2 and not sparse.issparse(features) else 1
    size = min(len(label), _MOST_ROWS, max(_FEWEST_ROWS_IF_WIDE, _MOST_VALUES // width))
    chances = 1 / label.task.class_totals(label.values, np.ones(len(label)))
    return rng.choice(len(label), size, replace=False, p=chances / chances.sum())


def main_features(predict: Predict, rows: Table, rng: np.random.Generator) -> list[int]:
    """The positions of the columns whose shuffling moves the scores most, the strongest first.

    A wide table is shuffled in blocks, and only the strongest are split further, so the number of predictions grows
    with the logarithm of its width.
    """
    if rows.ndim == 1 or rows.shape[1] == 1:
        return [0]
    scores, donors = predict(rows), take_rows(rows, rng.permutation(rows.shape[0]))
    candidates = np.arange(rows.shape[1])
    while True:
        blocks = np.array_split(candidates, min(len(candidates), _BLOCKS))
        effects = permutation_importance([predict], [scores], rows, donors, blocks)[:, 0]
        ranked = np.argsort(-effects, kind="stable")[: _MOST_NAMED + 1]
        strong = [blocks[at] for at in ranked if effects[at] > _LEAST_SHARE_OF_TOP_EFFECT * effects.max()]
        if all(len(block) == 1 for block in strong):
            return [int(block[0]) for block in strong]
        candidates = np.concatenate(strong)
