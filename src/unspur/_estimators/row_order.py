"""The held-out rows in an order that does not tell where each stood in the training data.

A shuffle from the fit's seed could be undone by anyone who has the file, since the seed is saved too. So the rows are
first sorted by their own content. The result is the same for every order of the same rows, and needs no secret.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from .._nurd.result import Fit, HeldOut
from .._shift.bins import Bins
from .._shift.dependence import file_order, of_errors

# A period holds at least this many rows or groups, so that it identifies none of them.
# The audit's intervals use at most 160 blocks of time.
_FEWEST_UNITS_A_PERIOD, _MOST_PERIODS = 20, 160


def without_row_order(fit: Fit) -> Fit:
    """The fit with every array of held-out rows reordered alike, and with its groups numbered afresh."""
    held_out, mixture, adaptation = fit.held_out, fit.mixture, fit.adaptation
    if held_out.is_shuffled:
        return fit
    periods = _periods(held_out)
    others = [*([mixture.bins.codes] if mixture else []), *(adaptation.scores.T if adaptation else [])]
    of_fallback = held_out.fallback_scores
    order = _order(held_out, periods, others if of_fallback is None else [*of_fallback.T, *others])

    def reordered(bins: Bins) -> Bins:
        return replace(bins, codes=bins.codes[order])

    held_out = replace(
        held_out,
        label=held_out.label.take(order),
        scores=held_out.scores[order],
        fallback_scores=None if of_fallback is None else of_fallback[order],
        bins=reordered(held_out.bins),
        groups=pd.factorize(held_out.groups[order])[0],
        sample_weight=held_out.sample_weight[order],
        alone={name: reordered(bins) for name, bins in held_out.alone.items()},
        time_ranks=None if held_out.time_ranks is None else periods[order],
        is_shuffled=True,
    )
    return replace(
        fit,
        held_out=held_out,
        mixture=mixture and replace(mixture, bins=reordered(mixture.bins)),
        adaptation=adaptation and replace(adaptation, scores=adaptation.scores[order]),
    )


def _periods(held_out: HeldOut) -> np.ndarray:
    """Each row's period in time. All rows share one, unless the errors drift and the intervals must allow for that."""
    cells, label = held_out.binnings().whole, held_out.label
    errors = label.task.errors(held_out.scores, label.values)
    times = file_order(errors, cells.codes) if cells.times is None else cells.times
    if times is None or not of_errors(errors, cells.codes, cells.strata, cells.groups, times).is_serial:
        return np.zeros(len(label), np.int32)
    # A unit is a row, or a group at the mean of its rows' times.
    units = np.arange(len(label)) if cells.groups is None else cells.groups
    ranks = rankdata(np.bincount(units, times) / np.bincount(units), "min").astype(np.int64) - 1
    n_periods = min(len(ranks) // _FEWEST_UNITS_A_PERIOD, _MOST_PERIODS)
    return (ranks * n_periods // len(ranks)).astype(np.int32)[units]


def _order(held_out: HeldOut, periods: np.ndarray, others: list[np.ndarray]) -> np.ndarray:
    """Sort the rows by period, and shuffle them within each. `others` only break ties."""
    binnings = [bins.codes for bins in (held_out.bins, *held_out.alone.values())]
    columns = [held_out.label.values, *held_out.scores.T, held_out.sample_weight, periods, *binnings]
    contents = pd.util.hash_pandas_object(pd.DataFrame(dict(enumerate(columns))), index=False).to_numpy()
    groups = np.unique(held_out.groups, return_inverse=True)[1]
    of_groups = np.zeros(groups.max() + 1, np.uint64)
    np.add.at(of_groups, groups, contents)
    shared = np.where(np.bincount(groups)[groups] > 1, groups, -1)
    by_content = np.lexsort([*others, shared, of_groups[groups], contents])
    # Equal rows are now neighbours, which the audit would take for drift.
    scrambled = np.random.default_rng(0).permutation(by_content)
    return scrambled[np.argsort(periods[scrambled], kind="stable")]
