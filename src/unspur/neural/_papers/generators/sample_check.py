"""Checks that the label and the nuisance are independent in a generator's samples.

A linear probe learns the label from the samples. It is scored on real rows, and on matched samples that have
the same labels and nuisances. If the generator draws from p(x | y, z), the association improves the probe's
score equally on both. If it instead draws the nuisance's features from the label, the probe learns a
shortcut. That shortcut helps on all matched samples, but only on the real rows that follow the association.
"""

from collections.abc import Callable

import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ...._errors import warn
from ...._learners.base import WeightedRows
from ...._learners.sampling import at_most
from ..._inputs import Examples, as_floats

_MAX_ROWS, _MAX_VALUES = 2000, 1024  # The probe reads at most this many rows, and this many values of each.
_RIDGE_PENALTIES = np.logspace(0, 5, 6)
# The warning needs a difference in score of at least this size, and of this many standard errors.
_MIN_EXCESS, _STANDARD_ERRORS = 0.1, 2.5


def warn_unless_randomized(
    samples: WeightedRows,
    real: WeightedRows,
    original_weights: np.ndarray,
    matched_samples: Callable[[np.ndarray], Examples],
    seed: int,
) -> None:
    """The weights of `real` remove the association, while `original_weights` keeps it."""
    rng, task = np.random.default_rng(seed), real.task
    sample_rows, rows = (at_most(np.arange(len(each.target)), _MAX_ROWS, rng) for each in (samples, real))
    columns = at_most(np.arange(np.prod(real.features.item_shape)), _MAX_VALUES, rng)

    def flat(examples: Examples) -> np.ndarray:
        blocks = (as_floats(examples.fetch(at)).reshape(len(at), -1) for at in examples.blocks())
        return np.concatenate([block[:, columns] for block in blocks]).astype(float)

    def balanced(labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Rescale the weights to a mean of 1 and equal class totals, so that rare classes count."""
        weights = weights / task.class_totals(labels, weights).clip(1e-12)
        return weights / weights.mean()

    labels, truth = samples.target[sample_rows], real.target[rows]
    probe = make_pipeline(StandardScaler(), RidgeCV(_RIDGE_PENALTIES)).fit(
        flat(samples.features[sample_rows]),
        task.design(labels),
        ridgecv__sample_weight=balanced(labels, np.ones(len(labels))),
    )

    def row_scores(examples: Examples) -> np.ndarray:
        scores = probe.predict(flat(examples)).reshape(len(truth), -1)
        return task.row_scores(task.decisions(scores), truth)

    # `contrast @ scores` is the mean score with the association, minus the mean score without it.
    contrast = (balanced(truth, original_weights[rows]) - balanced(truth, real.weights[rows])) / len(rows)
    differences = row_scores(real.features[rows]) - row_scores(matched_samples(rows))
    excess, error = contrast @ differences, np.linalg.norm(contrast * (differences - differences.mean()))
    if excess > max(_MIN_EXCESS, _STANDARD_ERRORS * error):
        warn(
            "The generator has not randomised the nuisance, so do not trust a model trained on its samples. For a "
            f"linear model, the shortcut adds {100 * excess:.0f} points more {task.score_name} on real rows than on "
            "samples. Use randomization='reweight', or a larger generator that is conditioned on the nuisance "
            "throughout."
        )
