"""A model stopped where it has learned the shortcut and little else, and the rule that finds that point."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from .._data.task import as_scores, log_probabilities
from .._records import record
from .base import Candidates, WeightedRows
from .linear import calibration

CHECKED_STEPS = tuple(np.unique(np.round(2 ** np.arange(2, 9.6, 0.5))).astype(int).tolist())
_WIDTH, _BATCH_SIZE = 64, 256
_STEPS_A_CALL = 16
_MOST_SAMPLED_ROWS = 10_000
_PRIOR_ERRORS = 5
_SIMULATED_SCORES, _FEWEST_SIMULATED_ROWS = 200_000, 2000


@record("perceptron")
class Perceptron:
    """Linear layers with a ReLU between each two."""

    coefs: tuple[np.ndarray, ...]
    intercepts: tuple[np.ndarray, ...]
    steps: int  # that it trained for

    def scores(self, features: Any) -> np.ndarray:
        for coef, intercept in zip(self.coefs[:-1], self.intercepts[:-1], strict=True):
            features = np.maximum(features @ coef + intercept, 0)
        logits = np.asarray(features @ self.coefs[-1] + self.intercepts[-1], dtype=float)
        return logits if logits.shape[1] == 1 else as_scores(logits)

    def on_raw(self, centre: np.ndarray, spread: float) -> "Perceptron":
        """The same model, for features that have not been standardised."""
        first = self.coefs[0] / np.float32(spread)
        return Perceptron(
            (first, *self.coefs[1:]), (self.intercepts[0] - centre @ first, *self.intercepts[1:]), self.steps
        )


def clarity(scores: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> float:
    """The mean, over the errors, of the predicted class's probability less the true class's.

    A model of the shortcut alone is as confident on the rows that go against the shortcut as on the rest. One that
    has barely started is never confident, and one that has learned the real signal errs only where it is uncertain.
    """
    probabilities = np.exp(log_probabilities(scores))
    gaps = probabilities.max(axis=1) - probabilities[np.arange(len(codes)), codes]
    errors = weights * (probabilities.argmax(axis=1) != codes)
    # A few prior errors with a gap of 0 shrink the mean, so that a handful of real ones cannot win by chance.
    return float(errors @ gaps / (errors.sum() + _PRIOR_ERRORS * weights.mean()))


def graded_clarity(accuracy: float, n_classes: int) -> float:
    """The clarity of a calibrated model with this accuracy whose scores are normal within each class, by simulation.

    Such a model adds up many small pieces of evidence, as one of the real signal usually does.
    """
    n_rows = max(_SIMULATED_SCORES // n_classes, _FEWEST_SIMULATED_ROWS)
    scores = np.random.default_rng(0).normal(size=(n_rows, n_classes))
    # Class 0 is the true one. With a lead d over unit noise, the calibrated logits are d times the scores.
    lead = max(float(np.quantile(scores[:, 1:].max(axis=1) - scores[:, 0], accuracy)), 0.0)
    scores[:, 0] += lead
    return clarity(as_scores(lead * scores), np.zeros(n_rows, int), np.ones(n_rows))


def by_clarity(models: Sequence[Perceptron], held_out: WeightedRows) -> Candidates:
    """The checkpoints of one training run, each calibrated. The best is the one with the highest `clarity`."""
    rows = held_out.take(np.arange(0, len(held_out.target), len(held_out.target) // _MOST_SAMPLED_ROWS + 1))
    calibrated = [_calibrated(model, rows) for model in models]
    losses = [-clarity(scores, rows.target, rows.weights) for _, scores in calibrated]
    return Candidates(np.array(losses), lambda index: calibrated[index][0])


def _calibrated(model: Perceptron, rows: WeightedRows) -> tuple[Perceptron, np.ndarray]:
    scores = model.scores(rows.features)
    spread = float(scores.std()) or 1.0
    scale, shift = calibration(scores / spread, rows.target, rows.weights, rows.task.n_classes)
    if scale <= 0:
        # Scores that run against the label have learned nothing, and must not pass for a confident constant.
        scale, shift = 0.0, np.zeros_like(shift)
    scale /= spread
    offset = as_scores(shift[None])[0] if model.coefs[-1].shape[1] == 1 else shift
    last = (scale * model.coefs[-1], scale * model.intercepts[-1] + offset)
    rescaled = Perceptron((*model.coefs[:-1], last[0]), (*model.intercepts[:-1], last[1]), model.steps)
    return rescaled, scale * scores + as_scores(shift[None])


@dataclass(frozen=True)
class PlainReference:
    """A perceptron with one hidden layer, trained with Adam."""

    def fit(self, train: WeightedRows, held_out: WeightedRows, seed: int) -> Candidates:
        from sklearn.neural_network import MLPClassifier

        rng, (centre, spread) = np.random.default_rng(seed), centre_and_spread(train.features)
        batches = rng.choice(
            len(train.target), (CHECKED_STEPS[-1] + 1, _BATCH_SIZE), p=train.weights / train.weights.sum()
        )
        network = MLPClassifier((_WIDTH,), batch_size=_BATCH_SIZE, shuffle=False, random_state=seed)
        models = []
        # One call takes many steps, since each has a fixed cost.
        stops = sorted({*range(0, len(batches), _STEPS_A_CALL), *CHECKED_STEPS})
        for done, step in pairwise([-1, *stops]):
            rows = batches[done + 1 : step + 1].ravel()
            batch = train.features[rows].astype(np.float32, copy=False)
            batch = (batch if sparse.issparse(batch) else batch - centre) / np.float32(spread)
            network.partial_fit(batch, train.target[rows], classes=np.arange(train.task.n_classes))
            if step == 0:
                # Early states then hold what was learned, and not the noise of the first weights.
                network.coefs_[-1][:] = 0
            if step in CHECKED_STEPS:
                coefs = tuple(each.astype(np.float32) for each in network.coefs_)
                intercepts = tuple(each.astype(np.float32) for each in network.intercepts_)
                models.append(Perceptron(coefs, intercepts, step).on_raw(centre, spread))
        return by_clarity(models, held_out)


def centre_and_spread(features: Any) -> tuple[np.ndarray, float]:
    """One spread for all columns: scaled on its own, a pixel that is nearly always black would amplify noise."""
    sample = features[:: features.shape[0] // _MOST_SAMPLED_ROWS + 1]
    if sparse.issparse(sample):
        return np.zeros(sample.shape[1], np.float32), float(np.sqrt(sample.power(2).mean())) or 1.0
    centre = sample.mean(axis=0).astype(np.float32)
    return centre, float((sample - centre).std()) or 1.0
