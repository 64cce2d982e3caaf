"""A fitted model's held-out result beside that of a plain fit of the same learner on the same folds."""

from typing import Any

import numpy as np

from .._errors import warn
from .._learners.base import class_shares, log_probabilities
from .._nuisance.bins import cell_counts
from .._nuisance.cells import METRIC_WORDS, CellScores, choose_metric, row_scores
from .base import BaseNuRD
from .inputs import read_inputs
from .scoring import Scorer, Views


def beside_plain(model: BaseNuRD, X: Any, y: Any) -> dict[str, Any]:
    """`model` must have just been fitted on X and y, with its nuisance named."""
    held_out, inputs = model._held_out(), read_inputs(model, X, y, model._task, None, None, None)
    folds, seed = model._scorer_settings
    scorer = Scorer(
        model.estimator, Views(inputs.features, model._fit.predictor.encoder), folds, None, seed, model.n_jobs
    )
    label, weights = held_out.label, held_out.sample_weight
    plain = scorer.label(inputs.label.values, inputs.sample_weight, label.n_classes).held_out[scorer.covered]
    metric = choose_metric("auto", label)
    counts = cell_counts(label.strata()[0], held_out.bins.codes)
    if (fewest := counts[counts > 0].min()) < 10:
        warn(f"Too few rows for a worst-case figure: the smallest cell has {fewest}. Merge nuisance levels.")

    def result(scores: np.ndarray, is_balanced: bool) -> dict[str, float]:
        prediction, prior = scores[:, 0], None
        if label.n_classes is not None:
            prediction = np.exp(log_probabilities(scores))
            prior = (
                np.ones(label.n_classes)
                if is_balanced
                else class_shares(label.values, weights, label.n_classes)
            )
        cells = CellScores.of(
            label, held_out.bins.codes, row_scores(label, prediction, metric, weights, prior), metric, weights
        )
        return {"today": cells.today, "worst_case": cells.worst_case}

    return {
        "metric": METRIC_WORDS[metric],
        "nurd": result(held_out.scores, True),
        "plain": result(plain, False),
    }
