import warnings

import numpy as np
import pytest

from unspur import UnspurWarning
from unspur.neural import IRMClassifier, NeuralNuRDClassifier, NeuralNuRDRegressor


class WeightedSampler:
    """The second column shows the nuisance. A leaky generator takes it from the label, as it was in training."""

    def __init__(self, is_leaky):
        self.is_leaky = is_leaky

    def fit(self, X, y, nuisance):
        return self

    def sample(self, y, nuisance, random_state=None):
        noise = np.random.default_rng(random_state).normal(size=(len(y), 2))
        # Even in true samples the best predictor uses the nuisance, to take it out of the first column.
        return np.column_stack([y + 2 * nuisance, 6 * (y if self.is_leaky else nuisance)]) + noise


@pytest.mark.parametrize("is_leaky", [True, False])
@pytest.mark.parametrize(
    ("kind", "short"),
    [
        (NeuralNuRDClassifier, {"epochs": 1}),
        (NeuralNuRDRegressor, {"epochs": 1}),
        (IRMClassifier, {"steps": 3}),
    ],
)
def test_only_a_generator_that_keeps_the_shortcut_is_warned_of(kind, short, is_leaky):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=1500)
    z = y ^ (rng.random(1500) < 0.15)
    y = y + rng.normal(size=1500) / 10 if kind is NeuralNuRDRegressor else y
    model = kind(randomization="generate", generator=WeightedSampler(is_leaky), random_state=0, **short)
    with warnings.catch_warnings(record=True, action="always") as said:
        model.fit(WeightedSampler(False).sample(y, z, 7), y, nuisance=z)
    assert sum("has not randomised" in str(each.message) for each in said) == is_leaky


@pytest.mark.parametrize(
    ("against", "message"), [(0.15, "has not randomised"), (0, "Too few rows go against")]
)
def test_neither_a_rare_class_nor_a_perfect_tie_passes_in_silence(against, message):
    rng = np.random.default_rng(0)
    y = (rng.random(2000) < 0.05).astype(int)
    z = y ^ (rng.random(2000) < against)
    model = IRMClassifier(randomization="generate", generator=WeightedSampler(True), steps=3, random_state=0)
    with pytest.warns(UnspurWarning, match=message):
        model.fit(WeightedSampler(False).sample(y, z, 7), y, nuisance=z)
