"""Single cells in which a model fails.

The bounded worst case can miss a broken site that is small, or that holds nearly all of its class.
"""

from dataclasses import dataclass

import numpy as np

from ..._shift.bins import FINER
from ..._shift.cell_scores import CellScores
from ..._shift.cells import FEWEST_ROWS_A_CELL
from ..._shift.estimate import TAIL, Z

# A model does not hold while a cell with about a twentieth of the rows could be at chance, at this error rate.
SIZEABLE_SHARE, _DOUBT = 0.04, 0.01


@dataclass(frozen=True)
class WeakCell:
    nuisance: str
    level: str
    label: str
    rows: int
    score: float
    elsewhere: float  # the same stratum's score in its other cells


def failing_cell(scores: CellScores, margin: float, chance: float, n_tried: int) -> WeakCell | None:
    """The cell that is most clearly over `margin` below its stratum, with a Bonferroni correction for all cells.

    `chance` is the accuracy of a guess, and `n_tried` the number of binnings that were searched.
    """
    cells, metric = scores.cells, scores.metric
    high = scores.cell_limits(TAIL / (n_tried * np.count_nonzero(cells.is_filled)))[1]
    reference = scores.stratum_means(cells.totals)[:, None]
    if metric.is_share:
        # A cell that holds most of its class sets the class's mean. If it is near chance, compare it with the rest.
        elsewhere, error = _elsewhere(scores)
        reference = np.where(high < chance + margin, np.maximum(reference, elsewhere - Z * error), reference)
        shortfalls = np.where(cells.is_filled, reference - margin - high, 0)
    else:
        # Losses differ between ordinary cells too, so this one's must also be half as large again as its stratum's.
        margins = np.maximum(margin, (metric.ceiling - reference) / 2)
        is_large = np.minimum(cells.units, cells.kish_sizes.round()) >= FEWEST_ROWS_A_CELL
        shortfalls = np.where(is_large, reference - margins - high, 0)
    if (cell := _weakest(scores, shortfalls)) or not scores.dependence.is_serial:
        return cell
    # Consecutive errors widen the interval and can hide a bad cell. Test again as if the rows were independent over
    # time, with twice the margin.
    return failing_cell(scores.without_drift, 2 * margin, chance - 2 * margin, n_tried)


def doubtful_cell(scores: CellScores, margin: float, chance: float, n_tried: int) -> WeakCell | None:
    """A sizeable cell whose interval includes failure, or a cell that fails unless its errors are put down to drift."""
    if scores.dependence.is_serial and (cell := failing_cell(scores.without_drift, margin, chance, n_tried)):
        return cell
    totals, metric, elsewhere = scores.cells.totals, scores.metric, _elsewhere(scores)[0]
    # To fail is to be at chance, or to have three times the loss of the rest of the stratum.
    failure = chance if metric.is_share else metric.ceiling - 3 * (metric.ceiling - elsewhere)
    shortfalls = np.minimum(failure, elsewhere - margin) - scores.cell_limits(_DOUBT)[0]
    return _weakest(scores, np.where(totals >= SIZEABLE_SHARE * totals.sum(), shortfalls, 0))


def _elsewhere(scores: CellScores) -> tuple[np.ndarray, np.ndarray]:
    """For each cell, the score in the rest of its stratum, and that score's standard error."""
    totals, is_alone = scores.cells.totals, scores.cells.is_filled.sum(axis=1, keepdims=True) == 1

    def in_the_rest(table: np.ndarray) -> np.ndarray:
        return table.sum(axis=1, keepdims=True) - table

    rest = np.where(is_alone, np.inf, in_the_rest(totals).clip(1e-300))
    means = np.where(is_alone, scores.means, in_the_rest(totals * scores.means) / rest)
    return means, np.sqrt(in_the_rest(totals**2 * scores.variances).clip(0)) / rest


def _weakest(scores: CellScores, shortfalls: np.ndarray) -> WeakCell | None:
    if shortfalls.max() <= 0:
        return None
    cells, at = scores.cells, np.unravel_index(shortfalls.argmax(), shortfalls.shape)
    return WeakCell(
        nuisance=cells.nuisance_name.removesuffix(FINER),
        level=cells.bins.names[at[1]],
        label=cells.stratum_names[at[0]],
        rows=int(cells.counts[at]),
        score=float(scores.means[at]),
        elsewhere=float(_elsewhere(scores)[0][at]),
    )
