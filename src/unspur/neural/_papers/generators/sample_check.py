"""Whether a generator's samples have lost the association, as they must before a model is trained on them.

A linear probe learns the label from the samples. It may well use the nuisance. But if the generator draws from
p(x | y, z), the probe gains as much from the association on real rows as on their *twins*: samples with the same labels
and nuisances. A generator that takes the nuisance's look from the label teaches the probe a shortcut that helps on
every twin alike, and only on those real rows that follow the pattern.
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

_MOST_ROWS, _MOST_VALUES = 2000, 1024  # that the probe reads, of each
_PENALTIES = np.logspace(0, 5, 6)
_LEAST_EXCESS, _STANDARD_ERRORS = 0.1, 2.5


def warn_unless_randomized(
    samples: WeightedRows,
    real: WeightedRows,
    as_found: np.ndarray,
    twins_of: Callable[[np.ndarray], Examples],
    seed: int,
) -> None:
    """`real` has weights that break the association, and `as_found` those that keep it."""
    rng, has_classes = np.random.default_rng(seed), real.task.has_classes
    taught, rows = (at_most(np.arange(len(each.target)), _MOST_ROWS, rng) for each in (samples, real))
    columns = at_most(np.arange(np.prod(real.features.item_shape)), _MOST_VALUES, rng)

    def flat(examples: Examples) -> np.ndarray:
        blocks = (as_floats(examples.fetch(at)).reshape(len(at), -1) for at in examples.blocks())
        return np.concatenate([block[:, columns] for block in blocks]).astype(float)

    def balanced(labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """With a mean of 1, and equal classes, or a rare one would have no say."""
        weights = weights / np.bincount(labels, weights)[labels].clip(1e-12) if has_classes else weights
        return weights / weights.mean()

    labels, truth = samples.target[taught], real.target[rows]
    probe = make_pipeline(StandardScaler(), RidgeCV(_PENALTIES)).fit(
        flat(samples.features[taught]),
        np.eye(real.n_classes or 1)[labels] if has_classes else labels,
        ridgecv__sample_weight=balanced(labels, np.ones(len(labels))),
    )

    def merits(examples: Examples) -> np.ndarray:
        """Their mean is the accuracy, or R² less 1."""
        predicted = probe.predict(flat(examples))
        if has_classes:
            return (predicted.argmax(axis=1) == truth).astype(float)
        return -np.square(predicted - truth) / truth.var()

    contrast = (balanced(truth, as_found[rows]) - balanced(truth, real.weights[rows])) / len(rows)
    gaps = merits(real.features[rows]) - merits(twins_of(rows))
    excess, error = contrast @ gaps, np.linalg.norm(contrast * (gaps - gaps.mean()))
    if excess > max(_LEAST_EXCESS, _STANDARD_ERRORS * error):
        warn(
            "The generator has not randomised the nuisance, so do not trust a model trained on its samples. A linear "
            f"one owes {100 * excess:.0f} points more of its {'balanced accuracy' if has_classes else 'R²'} to the "
            "shortcut on "
            "real rows than the samples show. Take randomization='reweight', or a generator that is larger, and sees "
            "the nuisance throughout."
        )
