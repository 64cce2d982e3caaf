"""What the nuisance alone says about the label: p(y | z), or E[y | z] for values."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import chi2, f_oneway

from .._learners.base import Learner, Rows, as_scores, row_losses
from .._learners.calibration import calibrate
from .._learners.cross_fit import ConstantModel, cross_fit
from .._learners.folds import DEFAULT_FOLDS, make_folds
from .._learners.labels import Label
from .._learners.linear import LinearLearner
from .._learners.sampling import at_most
from .._learners.trees import TreeLearner
from .bins import Bins, cell_counts, column_bins, levels_of, statistic_bins
from .design import linear_design, tree_design
from .encoding import Nuisance

_MOST_UNSMOOTHED_LEVELS = 30
_MOST_SPLINE_COLUMNS = 12
_PSEUDO_COUNTS = (0.5, 2.0, 8.0, 32.0, 128.0, 1e6)
_FEWEST_ROWS_FOR_TREES = 300
_ROWS_FOR_FEWER_FOLDS = 3000
_MOST_TRAINING_ROWS = 50_000
_SIGNIFICANCE = 0.01


@dataclass(frozen=True)
class Association:
    statistic: np.ndarray  # the label's scores given the nuisance; held out, unless they come from counts
    probability: np.ndarray | None  # p(y | z) of each row's own class
    bins: Bins
    is_found: bool

    def take(self, index: np.ndarray) -> "Association":
        probability = None if self.probability is None else self.probability[index]
        bins = replace(self.bins, codes=self.bins.codes[index])
        return Association(self.statistic[index], probability, bins, self.is_found)


def find_association(
    label: Label,
    nuisance: Nuisance,
    groups: np.ndarray,
    weights: np.ndarray,
    seed: int,
    worth: float = 1.0,
) -> Association:
    """`worth` is that of the average row, in independent ones."""
    strata, names = label.strata()
    if levels := levels_of(nuisance, len(names)):
        if label.classes is None:
            return _from_means(label, levels, weights)
        return _from_counts(label, levels, weights * worth / weights.mean())

    statistic, is_found = _best_held_out_scores(label, nuisance, groups, weights, seed)
    if len(nuisance.columns) == 1:
        bins = column_bins(nuisance.columns[0], len(names))
    else:
        bins = statistic_bins(statistic, names, label.classes is not None)
    if label.classes is None:
        return Association(statistic, None, bins, is_found)
    return Association(statistic, np.exp(-row_losses(statistic, strata, len(names))), bins, is_found)


def _from_counts(label: Label, levels: Bins, weights: np.ndarray) -> Association:
    counts = cell_counts(label.values, levels.codes, weights)
    prior = counts.sum(axis=1, keepdims=True) / counts.sum()
    pseudo_count = 0.0
    if counts.shape[1] > _MOST_UNSMOOTHED_LEVELS:
        pseudo_count = max(_PSEUDO_COUNTS, key=lambda count: _leave_one_out_likelihood(counts, prior, count))
    shares = (counts + pseudo_count * prior) / (counts.sum(axis=0) + pseudo_count)
    # An empty cell needs a finite score.
    statistic = as_scores(np.log(counts + max(pseudo_count, len(counts)) * prior).T)

    expected = prior * counts.sum(axis=0)
    freedom = (counts.shape[0] - 1) * (counts.shape[1] - 1)
    is_found = (
        freedom > 0 and chi2.sf((np.square(counts - expected) / expected).sum(), freedom) < _SIGNIFICANCE
    )
    return Association(statistic[levels.codes], shares[label.values, levels.codes], levels, bool(is_found))


def _leave_one_out_likelihood(counts: np.ndarray, prior: np.ndarray, pseudo_count: float) -> float:
    others = (counts - 1).clip(0) + pseudo_count * prior
    return float((counts * np.log(others / ((counts.sum(axis=0) - 1).clip(0) + pseudo_count))).sum())


def _from_means(label: Label, levels: Bins, weights: np.ndarray) -> Association:
    means = np.bincount(levels.codes, weights * label.values) / np.bincount(levels.codes, weights)
    samples = np.split(label.values[np.argsort(levels.codes)], np.cumsum(np.bincount(levels.codes))[:-1])
    is_found = 1 < len(samples) < len(label) and f_oneway(*samples).pvalue < _SIGNIFICANCE
    return Association(means[levels.codes, None], None, levels, bool(is_found))


def _best_held_out_scores(
    label: Label, nuisance: Nuisance, groups: np.ndarray, weights: np.ndarray, seed: int
) -> tuple[np.ndarray, bool]:
    """The best of a few models that can bend, or a constant if none clearly beats it."""
    target = label.values
    if label.classes is None:
        target = (target - target.mean()) / (target.std() or 1)
    options: list[tuple[Learner, object]] = [
        (
            LinearLearner((0.3, 3.0, 30.0, 1000.0)),
            linear_design(nuisance, len(nuisance.numbers) <= _MOST_SPLINE_COLUMNS),
        )
    ]
    if len(nuisance.columns) > 1 and len(label) >= _FEWEST_ROWS_FOR_TREES:
        matrix, categoricals = tree_design(nuisance)
        options.append((TreeLearner(categoricals, most_rounds=100, learning_rate=0.25, patience=5), matrix))
    n_folds = DEFAULT_FOLDS if len(label) < _ROWS_FOR_FEWER_FOLDS else 3
    rng = np.random.default_rng(seed)
    folds = make_folds(label.strata()[0], groups, n_folds, rng)
    # A few columns are learned from far fewer rows than a large table has.
    folds = [(at_most(train, _MOST_TRAINING_ROWS, rng), held_out) for train, held_out in folds]
    fits = [
        cross_fit(
            learner, Rows(matrix, target, weights, label.n_classes), folds, seed=seed, doing="Weighing rows"
        )
        for learner, matrix in options
    ]
    best = min(fits, key=lambda fit: weights @ row_losses(fit.scores, target, label.n_classes))

    constant = ConstantModel.of(Rows(None, target, weights, label.n_classes)).scores(target)
    gains = weights * (
        row_losses(constant, target, label.n_classes) - row_losses(best.scores, target, label.n_classes)
    )
    if gains.sum() <= 0.5 * np.sqrt(gains @ gains):
        return constant, False
    if label.n_classes is None:
        return best.scores * label.values.std() + label.values.mean(), True
    return calibrate(best.scores, target, weights, label.n_classes), True
