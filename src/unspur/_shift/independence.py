"""Is an outcome associated with a categorical variable, within strata?

`independence_test` answers that wherever a two-sided, asymptotic test will do. The headline leakage is tested by
permutation, and `refuse_backwards` needs a sign. Entropy and information are in nats, summed over rows.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, xlogy

from .bins import cell_codes
from .dependence import Dependence, groups_that_count, less_cell_means, within_groups

SIGNIFICANCE = 0.01


class IndependenceResult(NamedTuple):
    effect: float  # the share of the outcome's entropy or variance that the levels explain, beyond chance
    p_value: float

    def is_significant(self, n_tests: int = 1, level: float = SIGNIFICANCE) -> bool:
        """With Bonferroni's correction, if this is one of `n_tests`."""
        return self.p_value * n_tests < level


def independence_test(
    outcome: np.ndarray,
    levels: np.ndarray,
    strata: np.ndarray | None = None,
    *,
    weights: np.ndarray | None = None,
    groups: np.ndarray | None = None,
) -> IndependenceResult:
    """A χ² test that the outcome is the same at all levels of a stratum, summed over the strata.

    An outcome of integers or booleans holds categories, whose shares are compared. One of floats holds values, whose
    means are compared. Levels, strata and groups are codes from 0. With weights or groups, the rows of a level in
    a stratum count only as their effective sample size.
    """
    strata = np.zeros(len(levels), dtype=np.intp) if strata is None else strata.astype(np.intp, copy=False)
    shape = (int(strata.max(initial=0)) + 1, int(levels.max(initial=0)) + 1)
    cells = cell_codes(strata, levels, shape[1])
    if weights is not None or groups is not None:
        weights = np.ones(len(cells)) if weights is None else weights
        weights = effective_weights(outcome, levels, strata, weights, groups)
    compare = _compare_means if outcome.dtype.kind == "f" else _compare_shares
    return compare(outcome, cells, shape, weights)


def effective_weights(
    outcome: np.ndarray,
    levels: np.ndarray,
    strata: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray | None,
) -> np.ndarray:
    """The weights, scaled so that those of each level in each stratum sum to its effective sample size."""
    cells = cell_codes(strata, levels, int(levels.max(initial=0)) + 1)
    sizes = _dependence(outcome, levels, strata, groups).cell_sizes(weights, cells)
    return weights * sizes[cells] / np.bincount(cells, weights)[cells]


def _dependence(
    outcome: np.ndarray, levels: np.ndarray, strata: np.ndarray, groups: np.ndarray | None
) -> Dependence:
    """The outcome's correlation within groups. The commonest category stands for all."""
    if groups is None or groups_that_count(groups, levels) is None:
        return Dependence()
    values = outcome if outcome.dtype.kind == "f" else outcome == np.bincount(outcome).argmax()
    return within_groups(less_cell_means(values, strata), groups, strata)


def _compare_shares(
    outcome: np.ndarray, cells: np.ndarray, shape: tuple[int, int], weights: np.ndarray | None
) -> IndependenceResult:
    """Takes the smaller of G and Pearson's statistic, since each is too large in one kind of sparse table.

    G is too large where many cells expect a row or two, and Pearson's where a rare category meets a rare level.
    """
    width = int(outcome.max(initial=0)) + 1
    counts = np.bincount(cell_codes(cells, outcome, width), weights, shape[0] * shape[1] * width)
    counts = counts.reshape(*shape, width)
    by_level, by_category = counts.sum(axis=2), counts.sum(axis=1)
    freedom = _freedom(by_level) @ _freedom(by_category)
    if not freedom:
        return IndependenceResult(0.0, 1.0)
    sizes = by_level.sum(axis=1)
    stratum, level, category = filled = np.nonzero(counts)
    observed = counts[filled]
    ratios = observed / by_level[stratum, level] / by_category[stratum, category] * sizes[stratum]
    g = 2 * observed @ np.log(ratios)
    # With n − 1 for n, Pearson's statistic has the degrees of freedom as its exact mean, however small the strata.
    pearson = (observed * (ratios - 1)) @ (1 - 1 / sizes[stratum])
    # By chance G is about its degrees of freedom. In a very sparse table Jensen's inequality gives a lower value.
    by_chance = min(freedom / 2, sizes.sum() * np.log1p(freedom / sizes.sum()))
    effect = explained_share(entropy(by_category).sum(), g / 2, by_chance)
    return IndependenceResult(effect, float(chdtrc(freedom, max(min(g, pearson), 0))))


def _compare_means(
    outcome: np.ndarray, cells: np.ndarray, shape: tuple[int, int], weights: np.ndarray | None
) -> IndependenceResult:
    """An analysis of variance in each stratum, with Satterthwaite's correction for heavy tails in small cells."""
    strata, weights = cells // shape[1], np.ones(len(cells)) if weights is None else weights
    counts = np.bincount(cells, weights, shape[0] * shape[1]).reshape(shape)
    sizes = counts.sum(axis=1).clip(1)

    def stratum_means(values: np.ndarray) -> np.ndarray:
        return np.bincount(strata, weights * values, shape[0]) / sizes

    errors = outcome - stratum_means(outcome)[strata]
    variances = stratum_means(errors**2)
    varies = variances > 1e-24 * stratum_means(outcome**2)  # Anything less is rounding error.
    freedom = _freedom(counts) @ varies
    if not freedom:
        return IndependenceResult(0.0, 1.0)
    errors = errors / np.sqrt(np.where(varies, variances, np.inf))[strata]
    inverse_counts = np.divide(1, counts, out=np.zeros(shape), where=counts > 0)
    sums = np.bincount(cells, weights * errors, counts.size).reshape(shape)
    statistic = (sums**2 * inverse_counts).sum(axis=1) @ (1 - 1 / sizes)
    # Over permutations, the statistic's variance is 2 × freedom plus about the product of these two (Box and Watson).
    kurtosis = (stratum_means(np.square(errors**2)) - 3).clip(0)
    imbalance = (inverse_counts.sum(axis=1) - (_freedom(counts) + 1) ** 2 / sizes).clip(0)
    scale = 1 + kurtosis @ imbalance / (2 * freedom)
    effect = explained_share((sizes - 1) @ varies, statistic, freedom)
    return IndependenceResult(effect, float(chdtrc(freedom / scale, statistic / scale)))


def _freedom(counts: np.ndarray) -> np.ndarray:
    """For each stratum, one less than the number of its columns that have any rows."""
    return (np.count_nonzero(counts, axis=1) - 1).clip(0)


def entropy(counts: np.ndarray) -> np.ndarray:
    """Along the last axis."""
    total = counts.sum(axis=-1)
    return xlogy(total, total) - xlogy(counts, counts).sum(axis=-1)


def information(tables: np.ndarray) -> np.ndarray:
    """Of the contingency tables in the last two axes. Twice this is the G statistic."""
    return entropy(tables.sum(axis=-2)) - entropy(tables).sum(axis=-1)


def explained_share(whole: float, observed: float, by_chance: float) -> float:
    """The share of the entropy `whole` that the `observed` information explains, beyond chance."""
    room = whole - by_chance
    return float(np.clip((observed - by_chance) / room, 0, 1)) if room > 1e-9 else 0.0
