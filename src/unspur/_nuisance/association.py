"""What the nuisance alone says about the label, p(y | z) or E[y | z], and whether the classes overlap in it."""

from dataclasses import dataclass, replace

import numpy as np

from .._data.label import Label
from .._data.task import as_scores, log_probabilities
from .._errors import UnspurError, listing
from .._learners.base import Learner, WeightedRows
from .._learners.cross_fit import ConstantModel, cross_fit
from .._learners.folds import make_folds
from .._learners.linear import LinearLearner, calibrate
from .._learners.sampling import MANY_ROWS, at_most
from .._learners.trees import TreeLearner
from .._shift.bins import Bins, cell_counts
from .._shift.independence import independence_test
from .bins import column_bins, levels_of, statistic_bins
from .encoding import Nuisance, linear_design, tree_design

_MOST_UNSMOOTHED_LEVELS = 30
_MOST_SPLINE_COLUMNS = 12
_PSEUDO_COUNTS = (0.5, 2.0, 8.0, 32.0, 128.0, 1e6)
N_FOLDS = 3

_MOST_EXPLAINED_VARIANCE = 0.99
_FEWEST_ROWS_TO_JUDGE = 30
_LEAST_CONFUSION = 0.002
_REMEDY = "Add rows that break the pattern, merge nuisance levels, or name another nuisance."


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
        is_found = independence_test(
            label.values, levels.codes, weights=weights, groups=groups
        ).is_significant()
        if label.classes is None:
            means = np.bincount(levels.codes, weights * label.values) / np.bincount(levels.codes, weights)
            return Association(means[levels.codes, None], None, levels, is_found)
        return Association(*_from_counts(label, levels, weights * worth / weights.mean()), levels, is_found)

    statistic, is_found = _best_held_out_scores(label, nuisance, groups, weights, seed)
    if len(nuisance.columns) == 1:
        bins = column_bins(nuisance.columns[0], len(names))
    else:
        bins = statistic_bins(statistic, label)
    if label.classes is None:
        return Association(statistic, None, bins, is_found)
    return Association(statistic, np.exp(-label.task.losses(statistic, strata)), bins, is_found)


def _from_counts(label: Label, levels: Bins, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's scores and p(y | z). Many levels are shrunk towards the prior, by empirical Bayes."""
    counts = cell_counts(label.values, levels.codes, weights)
    prior = counts.sum(axis=1, keepdims=True) / counts.sum()
    pseudo_count = 0.0
    if counts.shape[1] > _MOST_UNSMOOTHED_LEVELS:
        pseudo_count = max(_PSEUDO_COUNTS, key=lambda count: _leave_one_out_likelihood(counts, prior, count))
    shares = (counts + pseudo_count * prior) / (counts.sum(axis=0) + pseudo_count)
    # An empty cell needs a finite score.
    statistic = as_scores(np.log(counts + max(pseudo_count, len(counts)) * prior).T)
    return statistic[levels.codes], shares[label.values, levels.codes]


def _leave_one_out_likelihood(counts: np.ndarray, prior: np.ndarray, pseudo_count: float) -> float:
    others = (counts - 1).clip(0) + pseudo_count * prior
    return float((counts * np.log(others / ((counts.sum(axis=0) - 1).clip(0) + pseudo_count))).sum())


def _best_held_out_scores(
    label: Label, nuisance: Nuisance, groups: np.ndarray, weights: np.ndarray, seed: int
) -> tuple[np.ndarray, bool]:
    """The best of a few models that can bend, or a constant if none clearly beats it."""
    target = label.values
    if not label.task.has_classes:
        target = (target - target.mean()) / (target.std() or 1)
    options: list[tuple[Learner, object]] = [
        (
            LinearLearner((0.3, 3.0, 30.0, 1000.0)),
            linear_design(nuisance, len(nuisance.numbers) <= _MOST_SPLINE_COLUMNS),
        )
    ]
    if len(nuisance.columns) > 1:
        matrix, categoricals = tree_design(nuisance)
        options.append((TreeLearner(categoricals, most_rounds=100, learning_rate=0.25, patience=5), matrix))
    rng = np.random.default_rng(seed)
    folds = make_folds(label.strata()[0], groups, N_FOLDS, rng)
    # A few columns are learned from far fewer rows than a large table has.
    folds = [(at_most(train, MANY_ROWS, rng), held_out) for train, held_out in folds]
    fits = [
        cross_fit(
            learner,
            WeightedRows(matrix, target, weights, label.task),
            folds,
            seed=seed,
            doing="Weighing rows",
        )
        for learner, matrix in options
    ]
    best = min(fits, key=lambda fit: weights @ label.task.losses(fit.scores, target))

    constant = ConstantModel.of(WeightedRows(None, target, weights, label.task)).scores(target)
    gains = weights * (label.task.losses(constant, target) - label.task.losses(best.scores, target))
    if gains.sum() <= 0.5 * np.sqrt(gains @ gains):
        return constant, False
    if label.n_classes is None:
        return best.scores * label.values.std() + label.values.mean(), True
    return calibrate(best.scores, target, weights, label.n_classes), True


def check_overlap(label: Label, nuisance: Nuisance, association: Association) -> list[str]:
    """Refuse a nuisance that gives the label away. Returns notices about cells that are empty."""
    if label.classes is None:
        _refuse_a_copy_of_the_values(label, nuisance, association)
    else:
        for column in nuisance.categories:
            _refuse_isolated_classes(label, column.name, column_bins(column, len(label.classes)))
        if association.bins.kind == "levels":
            _refuse_isolated_classes(label, nuisance.name, association.bins)
        elif len(label) >= _FEWEST_ROWS_TO_JUDGE:
            _refuse_separated_classes(label, nuisance, association)

    empty = empty_cells(label, nuisance.name, association.bins)
    if association.bins.kind != "levels" and len(nuisance.columns) > 1:
        for column in nuisance.categories:
            empty += empty_cells(label, column.name, column_bins(column, 1))
    if not empty:
        return []
    return [
        f"No row has {listing(empty)}. Weights cannot fill an empty cell, so nothing is promised for "
        f"such rows if they turn up. Add some, or merge levels of {nuisance.name}."
    ]


def empty_cells(label: Label, nuisance_name: str, bins: Bins) -> list[str]:
    strata, names = label.strata()
    return [
        f"{label.name}={names[stratum]} with {nuisance_name}={bins.names[level]}"
        for stratum, level in np.argwhere(cell_counts(strata, bins.codes) == 0)
    ]


def _refuse_isolated_classes(label: Label, nuisance_name: str, bins: Bins) -> None:
    strata, names = label.strata()
    present = cell_counts(strata, bins.codes) > 0
    isolated = np.flatnonzero(~(present & (present.sum(axis=0) > 1)).any(axis=1))
    if len(isolated):
        cells = (
            f"{label.name}={names[k]} occurs only with {nuisance_name}="
            + listing((bins.names[level] for level in np.flatnonzero(present[k])), 3)
            for k in isolated
        )
        raise UnspurError(
            f"The classes do not overlap in the nuisance: {listing(cells, 4)}, and no other class occurs "
            f"there. So no data can tell the label from the nuisance. {_REMEDY}"
        )


def _refuse_separated_classes(label: Label, nuisance: Nuisance, association: Association) -> None:
    logits = log_probabilities(association.statistic)
    for k, name in enumerate(label.strata()[1]):
        own, others = logits[label.values == k, k], logits[label.values != k, k]
        # A few rows at the very border swap sides between folds, even when a threshold parts the classes.
        crossed = np.mean(own[:, None] <= np.quantile(others, [0.999])) + np.mean(others >= own.min())
        if len(own) >= _FEWEST_ROWS_TO_JUDGE // 3 and association.is_found and crossed < _LEAST_CONFUSION:
            raise UnspurError(
                f"The classes do not overlap in the nuisance: {nuisance.name} alone tells {label.name}={name} "
                f"from the rest on held-out rows. So no data can tell the label from the nuisance. {_REMEDY}"
            )


def _refuse_a_copy_of_the_values(label: Label, nuisance: Nuisance, association: Association) -> None:
    unexplained = np.mean(np.square(label.values - association.statistic[:, 0]))
    if association.is_found and unexplained < (1 - _MOST_EXPLAINED_VARIANCE) * label.values.var():
        raise UnspurError(
            f"The label does not overlap across the nuisance: {nuisance.name} alone explains over "
            f"{_MOST_EXPLAINED_VARIANCE:.0%} of the variance of {label.name}. So no data can tell the label "
            f"from the nuisance. {_REMEDY}"
        )
