"""What the nuisance alone says about the label: p(y | z), or E[y | z]."""

from dataclasses import dataclass, replace

import numpy as np

from .._data.label import Label
from .._data.table import Matrix
from .._data.task import as_scores
from .._learners.base import Learner, WeightedRows
from .._learners.cross_fit import ConstantModel, cross_fit
from .._learners.folds import make_folds
from .._learners.linear import LinearLearner, calibrate
from .._learners.sampling import MANY_ROWS, at_most
from .._learners.trees import TreeLearner
from .._shift.bins import Bins, cell_counts
from .._shift.independence import independence_test
from .._shift.small_cells import shrunk
from .bins import column_bins, levels_of, statistic_bins
from .encoding import Nuisance, linear_design, tree_design

# For the small models of the label given the nuisance. On 100 to 2,500 simulated rows, five folds moved the score under
# a shift by less than 0.2 points.
N_FOLDS = 3
_MOST_SPLINE_COLUMNS = 12
_MOST_UNSMOOTHED_LEVELS = 30  # Up to here p(y | z) is the observed share, which balances the cells exactly.
_PSEUDO_COUNTS = (0.5, 2.0, 8.0, 32.0, 128.0, 1e6)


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
    effective_share: float = 1.0,
) -> Association:
    """Levels are counted, and any other nuisance gets a cross-fitted model.

    `effective_share` is the effective sample size that the groups leave, over the number of rows.
    """
    strata, names = label.strata()
    if levels := levels_of(nuisance, len(names)):
        is_found = independence_test(
            label.values, levels.codes, weights=weights, groups=groups
        ).is_significant()
        if not label.task.has_classes:
            means = np.bincount(levels.codes, weights * label.values) / np.bincount(levels.codes, weights)
            return Association(means[levels.codes, None], None, levels, is_found)
        statistic, probability = _from_counts(label, levels, weights * effective_share / weights.mean())
        return Association(statistic, probability, levels, is_found)

    statistic, is_found = _best_held_out_scores(label, nuisance, groups, weights, seed)
    if len(nuisance.columns) == 1:
        bins = column_bins(nuisance.columns[0], len(names))
    else:
        bins = statistic_bins(statistic, label)
    if not label.task.has_classes:
        return Association(statistic, None, bins, is_found)
    return Association(statistic, np.exp(-label.task.losses(statistic, strata)), bins, is_found)


def _from_counts(label: Label, levels: Bins, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's scores and p(y | z). Many levels are shrunk towards the prior, by empirical Bayes."""
    counts = cell_counts(label.values, levels.codes, weights)
    prior = counts.sum(axis=1, keepdims=True) / counts.sum()
    pseudo_count = 0.0
    if counts.shape[1] > _MOST_UNSMOOTHED_LEVELS:
        pseudo_count = max(_PSEUDO_COUNTS, key=lambda count: _leave_one_out_likelihood(counts, prior, count))
    shares = shrunk(counts, counts.sum(axis=0), prior, pseudo_count)
    # The scores are always smoothed, so that an empty cell has a finite one.
    statistic = as_scores(np.log(counts + max(pseudo_count, len(counts)) * prior).T)
    return statistic[levels.codes], shares[label.values, levels.codes]


def _leave_one_out_likelihood(counts: np.ndarray, prior: np.ndarray, pseudo_count: float) -> float:
    shares = shrunk((counts - 1).clip(0), (counts.sum(axis=0) - 1).clip(0), prior, pseudo_count)
    return float((counts * np.log(shares)).sum())


def _learners(nuisance: Nuisance) -> list[tuple[Learner, Matrix]]:
    """An additive model, and trees for the interactions of several columns, each with its design matrix."""
    design = linear_design(nuisance, with_splines=len(nuisance.numbers) <= _MOST_SPLINE_COLUMNS)
    learners: list[tuple[Learner, Matrix]] = [(LinearLearner((0.3, 3.0, 30.0, 1000.0)), design)]
    if len(nuisance.columns) > 1:
        design, categoricals = tree_design(nuisance)
        learners.append((TreeLearner(categoricals, most_rounds=100, learning_rate=0.25, patience=5), design))
    return learners


def _best_held_out_scores(
    label: Label, nuisance: Nuisance, groups: np.ndarray, weights: np.ndarray, seed: int
) -> tuple[np.ndarray, bool]:
    """The scores of the best learner, or of a constant, and whether a learner beat the constant."""
    target = label.task.standardised(label.values)
    rng = np.random.default_rng(seed)
    folds = make_folds(label.strata()[0], groups, N_FOLDS, rng)
    folds = [(at_most(train, MANY_ROWS, rng), held_out) for train, held_out in folds]
    fits = [
        cross_fit(
            learner,
            WeightedRows(design, target, weights, label.task),
            folds,
            seed=seed,
            doing="Weighing rows",
        )
        for learner, design in _learners(nuisance)
    ]
    best = min(fits, key=lambda fit: weights @ label.task.losses(fit.scores, target))

    constant = ConstantModel.of(WeightedRows(None, target, weights, label.task)).scores(target)
    gains = weights * (label.task.losses(constant, target) - label.task.losses(best.scores, target))
    # Half a standard error is enough, since a held-out model of noise tends to lose to the constant.
    if gains.sum() <= 0.5 * np.sqrt(gains @ gains):
        return constant, False
    if not label.task.has_classes:
        return best.scores * label.values.std() + label.values.mean(), True
    return calibrate(best.scores, target, weights, label.n_classes), True
