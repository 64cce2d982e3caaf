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

from ..._data.images import full_scale
from ..._errors import warn
from ..._learners.base import WeightedRows
from ..._learners.sampling import at_most
from .._inputs import Examples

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
        blocks = [examples.fetch(at).reshape(len(at), -1)[:, columns] for at in examples.blocks()]
        values = np.concatenate(blocks)
        return values / (full_scale(values.dtype) if len(examples.item_shape) > 1 else 1.0)

    wanted = np.eye(real.n_classes or 1)[samples.target[taught]] if has_classes else samples.target[taught]
    probe = make_pipeline(StandardScaler(), RidgeCV(_PENALTIES)).fit(flat(samples.features[taught]), wanted)
    truth, randomized, found = real.target[rows], real.weights[rows], as_found[rows]

    def merits(examples: Examples) -> np.ndarray:
        """Their mean is the accuracy, or R² less 1."""
        predicted = probe.predict(flat(examples))
        if has_classes:
            return (predicted.argmax(axis=1) == truth).astype(float)
        return -np.square(predicted - truth) / truth.var()

    if has_classes:  # The classes' shares must not differ too.
        found = found * np.bincount(truth, randomized)[truth] / np.bincount(truth, found)[truth].clip(1e-12)
    contrast = found / found.sum() - randomized / randomized.sum()
    gaps = merits(real.features[rows]) - merits(twins_of(rows))
    excess, error = contrast @ gaps, np.linalg.norm(contrast * (gaps - gaps.mean()))
    if excess > max(_LEAST_EXCESS, _STANDARD_ERRORS * error):
        warn(
            "The generator has not randomised the nuisance, so do not trust a model trained on its samples. A linear "
            f"one owes {100 * excess:.0f} points more of its {'accuracy' if has_classes else 'R²'} to the shortcut on "
            "real rows than the samples show. Take randomization='reweight', or a generator that is larger, and sees "
            "the nuisance throughout."
        )
