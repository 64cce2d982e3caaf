"""Each cell's moments: the means of a few functions of the scores, chiefly the posterior probability of each cell.

A batch's moments are the cells' moments, averaged by the cells' shares in the batch. That holds whether or not the
Gaussian model is right, which only chooses the functions and fills in small cells.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._data.label import Label
from ..._data.ranks import normal_scores
from ..._records import record
from ..._shift.bins import Bins, cell_codes, cell_counts
from ..._shift.independence import independence_test
from ..._shift.small_cells import shrunk
from .cells import cell_means, cell_sums, mixture_strata, pooled_covariance, sample_cells, upper_edges
from .gaussians import MIN_PSEUDO_ROWS, GaussianCells, empirical_bayes_rows, fit_gaussians
from .head import fit_blend

_MAX_ROWS, _MIN_SAMPLED_A_CELL, _MAX_MOMENTS = 20_000, 100, 64  # These bound the time of the fit.
_DRAWS_FOR_COVARIANCE = 2000  # So does this, which is shared among the cells.
_EMPTY_CELL_ROWS = 0.25  # It is added to every count, so that all shares have a logarithm.
_SCORE_QUANTILES, _DISTANCE_QUANTILE = (0.1, 0.5, 0.9), 0.95
_MIN_FOLD_EFFECT = 0.03  # as a share of an indicator's variance
_WITHIN_RANGE_VARIANCE = 0.7  # as a share of the mean squared step between neighbouring ranges
_RIDGE = 0.02  # on the moments' covariance, as a share of its largest eigenvalue
# Where the scores nearly decide the cell, the moments hardly vary, and one misjudged row would fail the test of fit.
_MIN_SPECTRUM = 0.05
# A row's probability of its own bin has heavy tails. Scaled down, it is damped by the ridge, and shows only gross
# faults. At full scale, a tenth of the shifts went unseen on the wine table.
_BIN_SCALE = 0.1
_MIN_EFFECTIVE_WEIGHT = 0.1  # A batch seldom holds a large group whole.


@record("within-bins")
class WithinBins:
    """A second set of moments, for rows whose bin is known. They tell the strata apart within that bin."""

    projection: np.ndarray  # These three are as in `Mixture`.
    moments: np.ndarray
    dimension: float
    edges: np.ndarray | None  # from `upper_edges`
    n_levels: np.ndarray | int = 1  # the number of levels that each bin pools


@record("mixture")
class Mixture:
    gaussians: GaussianCells
    strata: tuple[str, ...]  # their names
    bins: Bins  # of the held-out rows
    shares: np.ndarray  # in training, as a table of strata by bins
    sizes: np.ndarray  # the effective sample sizes, in the same layout
    pseudo_rows: float  # the weight of the Gaussian model in each cell
    cuts: np.ndarray  # quantiles of a few scores; infinite where the indicator is not used
    far: float  # a quantile of the squared distance to the nearest cell; likewise
    projection: np.ndarray  # from the raw moments to ones that are uncorrelated within a cell
    moments: np.ndarray  # one row for each cell
    dimension: float  # the sum of the moments' variances within a cell, each of which is at most 1
    blend: np.ndarray  # from `fit_blend`; empty for a numeric label, and where only `monitor` will read it
    tie_rate: float  # the probability that two training rows have the same scores
    row_worth: float = 1.0  # the inverse of the design effect, if rows come in groups as they did in training
    within_bins: WithinBins | None = None  # Older files have none.
    first_cut: int = 0  # the first of the scores that `cuts` is about

    @property
    def counts(self) -> np.ndarray:
        """Each cell's sample size, for variances. The Gaussians were fitted to the same rows, so they add little."""
        return self.sizes.ravel() + MIN_PSEUDO_ROWS

    def moments_of(self, scores: np.ndarray) -> np.ndarray:
        """One row of moments for each row of scores."""
        distances = self.gaussians.distances(scores)
        indicators = _indicators(scores[:, self.first_cut :], distances, self.cuts, self.far)
        return np.hstack([_posterior(distances), indicators]) @ self.projection

    def moments_within(self, scores: np.ndarray, bins: np.ndarray) -> np.ndarray:
        """One row of `within_bins` moments for each row of scores, given its bin."""
        assert self.within_bins is not None
        distances = self.gaussians.distances(scores)
        return (
            _within_bin(distances, _posterior(distances), bins, len(self.strata))
            @ self.within_bins.projection
        )

    def draws(self) -> tuple[np.ndarray, np.ndarray]:
        """Simulated rows like the training rows of each cell, and their cells."""
        added = _within_range_covariance(self.gaussians.means, self.shares, self.bins)
        return replace(self.gaussians, covariance=self.gaussians.covariance - added).draws()

    def strata_of(self, labels: np.ndarray, held_out: Label, weights: np.ndarray) -> np.ndarray:
        """The stratum of each label. The edges between ranges are not stored, so the shares locate them."""
        if held_out.task.has_classes:
            return labels
        counts = self.shares * (len(weights) + _EMPTY_CELL_ROWS * self.shares.size) - _EMPTY_CELL_ROWS
        values, codes = np.unique(held_out.values, return_inverse=True)
        totals = np.bincount(codes, weights / weights.mean())
        edges = values[np.searchsorted(totals.cumsum() - totals / 2, counts.sum(axis=1).cumsum()[:-1]) - 1]
        return np.searchsorted(edges, labels)

    def cells_of(self, held_out: Label, weights: np.ndarray) -> np.ndarray:
        """The cell of each held-out row."""
        strata = self.strata_of(held_out.values, held_out, weights)
        return cell_codes(strata, self.bins.codes, len(self.bins.names))


@dataclass(frozen=True)
class MixtureRows:
    """Labelled rows and their held-out scores, to which the mixture is fitted."""

    scores: np.ndarray  # s, then t
    final: np.ndarray  # the head's output for those scores
    label: Label
    bins: Bins  # from `mixture_bins`
    weights: np.ndarray
    effective_weights: np.ndarray  # 1 for an independent row, and less for a row in a group
    folds: np.ndarray | None = None  # the fold that held out each row, if other models will score new rows
    has_groups: bool = False
    numbers: np.ndarray | None = None  # from `sole_number`
    unpooled: Bins | None = None  # from which `bins` were made

    @cached_property
    def strata(self) -> Bins:
        return mixture_strata(self.label)

    @cached_property
    def cells(self) -> np.ndarray:
        return cell_codes(self.strata.codes, self.bins.codes, len(self.bins.names))

    @cached_property
    def shares(self) -> np.ndarray:
        """A table of strata by bins."""
        shape = len(self.strata.names), len(self.bins.names)
        counts = np.bincount(self.cells, self.weights / self.weights.mean(), shape[0] * shape[1])
        table = counts.reshape(shape) + _EMPTY_CELL_ROWS
        return table / table.sum()

    @cached_property
    def sample(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows that the fit uses, and each one's share of its cell."""
        rows = np.arange(len(self.label))
        if len(rows) > _MAX_ROWS:
            rows = sample_cells(self.cells, max(_MAX_ROWS // self.shares.size, _MIN_SAMPLED_A_CELL))
        cells, weights = self.cells[rows], self.weights[rows]
        return rows, weights / np.bincount(cells, weights)[cells]

    @cached_property
    def unblended(self) -> Mixture:
        """All that `monitor` needs. It is fitted on first use, since most fits are never monitored in memory."""
        return fit_mixture(self)

    @cached_property
    def mixture(self) -> Mixture:
        """With the `blend`, for `adapt` and `save`."""
        mixture, (rows, in_cell) = self.unblended, self.sample
        if not self.label.task.has_classes:
            return mixture
        likelihoods = mixture.gaussians.likelihoods.scores(self.scores[rows].astype(float))
        return replace(
            mixture, blend=fit_blend(self.final[rows], likelihoods, self.cells[rows], in_cell, self.shares)
        )


def fit_mixture(known: MixtureRows) -> Mixture:
    label, bins, shares, (rows, in_cell) = known.label, known.bins, known.shares, known.sample
    scores, cells = known.scores[rows].astype(float), known.cells[rows]
    squares = np.bincount(cells, in_cell**2 / known.effective_weights[rows], shares.size)
    sizes = np.divide(1, squares, out=np.zeros(shares.size), where=squares > 0).reshape(shares.shape)
    weights = in_cell * sizes.ravel()[cells]

    values = scores if label.task.has_classes else np.column_stack([scores, label.values[rows]])
    edges, positions = None if known.numbers is None else upper_edges(known.numbers, bins), None
    if known.numbers is not None and edges is not None:
        positions = normal_scores(np.nan_to_num(known.numbers[rows], nan=np.nanmedian(known.numbers)))
    gaussians, additive_rows = fit_gaussians(values, cells, weights, sizes, scores.shape[1], positions)
    drawn, drawn_cells = gaussians.draws()
    added = _within_range_covariance(gaussians.means, shares, bins)
    gaussians = replace(gaussians, covariance=gaussians.covariance + added)

    # Only the last score of s and the first of t are cut.
    first_cut, folds = label.task.n_outputs - 1, None if known.folds is None else known.folds[rows]
    cuts, far = _thresholds(scores[:, first_cut : first_cut + 2], gaussians.distances(scores), cells, folds)
    # A cut of an exact score lies on one bin's value, where rounding would decide the side of all its rows.
    cuts[gaussians.is_exact[first_cut : first_cut + 2]] = np.inf

    def raw_moments(scores: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For rows whose bin is not known, and for rows whose bin is."""
        distances = gaussians.distances(scores)
        posterior, indicators = (
            _posterior(distances),
            _indicators(scores[:, first_cut:], distances, cuts, far),
        )
        within = _within_bin(distances, posterior, cells % shares.shape[1], len(shares))
        return np.hstack([posterior, indicators]), within

    observed, simulated = raw_moments(scores, cells), raw_moments(drawn[:, : gaussians.width], drawn_cells)
    whole, within = (
        _fit_moments(*both, cells, weights, sizes, known, additive_rows)
        for both in zip(observed, simulated, strict=True)
    )
    n_levels = np.count_nonzero(cell_counts(bins.codes, (known.unpooled or bins).codes), axis=1)
    n_tied, n_pairs = tied_pairs(scores)
    effective_weight = max(float(known.effective_weights.mean()), _MIN_EFFECTIVE_WEIGHT)
    return Mixture(
        gaussians=gaussians,
        strata=known.strata.names,
        bins=replace(bins, codes=bins.codes.astype(np.uint8)),
        shares=shares,
        sizes=sizes,
        pseudo_rows=whole.pseudo_rows,
        cuts=cuts,
        far=far,
        projection=whole.projection,
        moments=whole.moments,
        dimension=whole.dimension,
        blend=np.zeros(0),
        tie_rate=float(n_tied / max(n_pairs, 1)),
        row_worth=effective_weight if known.has_groups else 1.0,
        within_bins=WithinBins(within.projection, within.moments, within.dimension, edges, n_levels),
        first_cut=first_cut,
    )


class _CellMoments(NamedTuple):
    """The fields are as in `Mixture`."""

    projection: np.ndarray
    moments: np.ndarray
    dimension: float
    pseudo_rows: float


def _fit_moments(
    observed: np.ndarray,
    simulated: np.ndarray,
    cells: np.ndarray,
    weights: np.ndarray,
    sizes: np.ndarray,
    known: MixtureRows,
    max_pseudo_rows: float,
) -> _CellMoments:
    """From the raw moments of the rows, which have these `cells` and `weights`, and of the Gaussians' draws."""
    simulated, counts = simulated.reshape(sizes.size, -1, observed.shape[1]), sizes.reshape(-1, 1)
    sums, expected = cell_sums(observed, cells, weights, sizes.size), simulated.mean(axis=1)
    means = sums / counts.clip(1e-12)
    # Some simulated rows keep the covariance from being singular where the cells are small.
    spread = simulated[:, : max(_DRAWS_FOR_COVARIANCE // sizes.size, 2)] - expected[:, None]
    drawn_cells = np.repeat(np.arange(sizes.size), spread.shape[1])
    within = pooled_covariance(
        np.vstack([observed - means[cells], *spread]),
        np.append(cells, drawn_cells),
        np.append(weights, np.full(len(drawn_cells), MIN_PSEUDO_ROWS / spread.shape[1])),
    )

    rough = shrunk(sums, counts, expected, MIN_PSEUDO_ROWS)
    projection = _projection(rough, within + _within_range_covariance(rough, known.shares, known.bins))
    dimension = float(np.trace(projection.T @ within @ projection))
    errors, n_filled = (means - expected) @ projection, int(np.count_nonzero(sizes))
    # The Gaussians are trusted no further than the additive model of their means, or than their number of draws.
    pseudo_rows = min(
        empirical_bayes_rows(errors, sizes.ravel(), dimension, n_filled), max_pseudo_rows, simulated.shape[1]
    )
    return _CellMoments(
        projection, shrunk(sums, counts, expected, pseudo_rows) @ projection, dimension, pseudo_rows
    )


def _posterior(distances: np.ndarray) -> np.ndarray:
    """Each cell's probability, if all are equally likely beforehand. These raw moments identify the shares."""
    odds = distances - distances.min(axis=1, keepdims=True)
    odds *= -0.5  # With many cells, a new array for each step would take most of the time.
    np.exp(odds, out=odds)
    return np.divide(odds, odds.sum(axis=1, keepdims=True), out=odds)


def _indicators(scores: np.ndarray, distances: np.ndarray, cuts: np.ndarray, far: float) -> np.ndarray:
    """The raw moments that test the fit: whether a score is above each cut, and the row far from every cell."""
    above = (scores[:, : len(cuts), None] > cuts).reshape(len(scores), -1)
    return np.column_stack([above, distances.min(axis=1) > far])


def _within_bin(distances: np.ndarray, posterior: np.ndarray, bins: np.ndarray, n_strata: int) -> np.ndarray:
    """The raw moments of a row whose bin is known: each stratum's probability given that bin, and the bin's own."""
    rows = np.arange(len(bins))
    in_bin, of_cells = (
        each.reshape(len(bins), n_strata, -1)[rows, :, bins] for each in (distances, posterior)
    )
    return np.column_stack([_posterior(in_bin), _BIN_SCALE * of_cells.sum(axis=1)])


def _thresholds(
    scores: np.ndarray, distances: np.ndarray, cells: np.ndarray, folds: np.ndarray | None
) -> tuple[np.ndarray, float]:
    """The `cuts` of these scores, and `far`."""
    cuts = np.quantile(scores, _SCORE_QUANTILES, axis=0).T
    far = float(np.quantile(distances.min(axis=1), _DISTANCE_QUANTILE))
    if folds is None:
        return cuts, far
    # Discrete features give many rows the same score, and a cut through such a tie only sorts them by fold. With
    # those indicators kept, nine in ten batches of two binary features were called unfamiliar.
    indicators = _indicators(scores, distances, cuts, far).astype(float)
    residuals = indicators - cell_means(indicators, cells)[cells]
    tests = [independence_test(column, folds) for column in residuals.T]
    by_fold = np.array([test.is_significant(len(tests)) and test.effect > _MIN_FOLD_EFFECT for test in tests])
    cuts[by_fold[:-1].reshape(cuts.shape)] = np.inf
    return cuts, np.inf if by_fold[-1] else far


def _projection(means: np.ndarray, within: np.ndarray) -> np.ndarray:
    """Whiten the moments, and order the directions by how much the cells differ in them."""
    spectrum, basis = np.linalg.eigh(within)
    # A direction may vary only between the cells, if the scores reveal the bin. The ridge then sets its scale.
    kept = spectrum + (means @ basis).var(axis=0) > 1e-9
    white = basis[:, kept] / np.sqrt(spectrum[kept] + _RIDGE * max(spectrum.max(), _MIN_SPECTRUM))
    between = (means - means.mean(axis=0)) @ white
    return white @ np.linalg.eigh(between.T @ between)[1][:, ::-1][:, :_MAX_MOMENTS]


def _within_range_covariance(means: np.ndarray, shares: np.ndarray, bins: Bins) -> np.ndarray | float:
    """Extra covariance along the steps between neighbouring ranges, since a shift also moves rows within a range.

    Without it, the intervals for a numeric nuisance covered 6 points less often.
    """
    if bins.kind != "ranges" or shares.shape[1] < 2:
        return 0.0
    steps = np.diff(means.reshape(*shares.shape, -1), axis=1).reshape(-1, means.shape[1])
    weights = np.minimum(shares[:, 1:], shares[:, :-1]).ravel()
    return _WITHIN_RANGE_VARIANCE * (steps.T * weights) @ steps / weights.sum()


def tied_pairs(scores: np.ndarray, max_tie: float = np.inf) -> np.ndarray:
    """The number of pairs of rows with the same scores, and of all pairs. Ties of over `max_tie` rows are ignored."""
    counts = np.unique(scores.sum(axis=1).astype(np.float32), return_counts=True)[1].astype(float)
    counts = counts[counts <= max_tie]
    return np.array([counts @ (counts - 1), len(scores) * (len(scores) - 1.0)])
