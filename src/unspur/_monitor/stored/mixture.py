"""What a model remembers of each cell, so that it can later tell how a batch is mixed from them.

Within NuRD's family p(x | y, z) stays, so the scores [s, t] of any batch are a mixture of those of the known cells.
See "Beyond Invariance: Test-Time Label-Shift Adaptation". Only means and covariances are kept, since a few scores
of a narrow table would give its rows away.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.special import chdtrc, ndtr, ndtri

from ..._data.label import Label
from ..._data.task import quantile_bins
from ..._learners.linear import LinearModel
from ..._nuisance.association import Association
from ..._nuisance.encoding import Nuisance
from ..._records import record
from ..._shift.bins import Bins
from .head import fit_blend

_MOST_CELLS, _ROWS_A_LEVEL_AND_STRATUM, _MOST_POOLS = 200, 15, 5
_STEP, _FURTHEST, _ROWS_IN_A_TAIL = 0.3, 2.7, 30  # the first two in normal scores
_BLUR = 0.7  # of the squared step between ranges
_FEW_LEVELS, _LEAST_SHARE_A_LEVEL = 12, 0.015
_MOST_STRATA_OF_VALUES, _WIDEST = 14, 0.8  # the second in standard deviations
_MOST_ROWS, _FULL_CELL = 20_000, 100
_FEWEST_PSEUDO_ROWS, _MOST_PSEUDO_ROWS = 3, 300
_MOST_DRAWS, _MOST_DRAWS_A_CELL = 24_000, 400
_CUTS = (0.1, 0.5, 0.9)
_FAR = 0.95
_SIGNIFICANCE, _MOST_BETWEEN_FOLDS = 0.001, 0.03  # the second as a share of an answer's variance
_MOST_MOMENTS = 64
_LEAST_WORTH = 0.1  # of a row: a batch seldom holds large groups whole
_RIDGE, _LEAST_VARIANCE = 1e-3, 2e-2


@record("gaussian-cells")
class GaussianCells:
    """Of the scores, and then for values the label. All cells share one covariance."""

    means: np.ndarray  # a row for each cell, stratum by stratum
    covariance: np.ndarray
    width: int  # of the scores

    @cached_property
    def whitening(self) -> np.ndarray:
        own = self.covariance[: self.width, : self.width]
        spread = np.sqrt(np.diag(own)).clip(1e-12)
        spectrum, basis = np.linalg.eigh(own / np.outer(spread, spread))
        return basis / np.sqrt(spectrum.clip(0) + _RIDGE) / spread[:, None]

    @cached_property
    def likelihoods(self) -> LinearModel:
        """From the scores to each cell's log-likelihood, up to a term of the row."""
        means = self.means[:, : self.width]
        centre = means.mean(axis=0)
        white = (means - centre) @ self.whitening
        coef = self.whitening @ white.T
        return LinearModel(coef, -np.square(white).sum(axis=1) / 2 - centre @ coef)

    def distances(self, scores: np.ndarray) -> np.ndarray:
        """Squared, from each row to each cell."""
        white = (scores - self.means[:, : self.width].mean(axis=0)) @ self.whitening
        return np.einsum("ij,ij->i", white, white)[:, None] - 2 * self.likelihoods.scores(scores)

    def noise(self, count: int) -> np.ndarray:
        """Draws about a cell's mean. They come in opposite pairs, so that a few have no mean of their own."""
        spectrum, basis = np.linalg.eigh(self.covariance)
        half = np.random.default_rng(0).normal(size=((count + 1) // 2, len(spectrum)))
        both = np.stack([half, -half], axis=1).reshape(-1, len(spectrum))[:count]
        return (both * np.sqrt(spectrum.clip(0))) @ basis.T

    def draws(self) -> tuple[np.ndarray, np.ndarray]:
        """Some for each cell, and their cells."""
        count = min(_MOST_DRAWS // len(self.means), _MOST_DRAWS_A_CELL)
        cells = np.repeat(np.arange(len(self.means)), count + count % 2)
        return self.means[cells] + self.noise(len(cells)), cells


@record("mixture")
class Mixture:
    gaussians: GaussianCells
    strata: tuple[str, ...]
    bins: Bins  # of the held-out rows; finer than the audit's for a number, and coarser for small levels
    shares: np.ndarray  # today's, by stratum and bin
    sizes: np.ndarray  # the same, in independent rows
    pseudo_rows: float  # what draws from the Gaussians are worth in each cell, which fills in the thin ones
    cuts: np.ndarray  # of the leading scores
    far: float  # a squared distance from the nearest cell
    projection: np.ndarray  # from the raw moments to ones that are white within a cell
    moments: np.ndarray  # each cell's means of those
    dimension: float  # the sum of their variances within a cell, each of which is at most 1
    blend: np.ndarray  # from `fit_blend`; empty for values
    tie_rate: float  # the chance that two training rows have the same scores
    row_worth: float = 1.0  # of a batch's rows, if they come in groups as training's did

    @property
    def counts(self) -> np.ndarray:
        """The rows behind each cell's means. Draws from the Gaussians repeat the same rows, so they add almost none."""
        return self.sizes.ravel() + _FEWEST_PSEUDO_ROWS

    def draws(self) -> tuple[np.ndarray, np.ndarray]:
        """Rows like each cell's, and their cells. The blur between ranges is for finding shares, and is left out."""
        blur = _BLUR * _steps(self.gaussians.means, self.shares, self.bins)
        return replace(self.gaussians, covariance=self.gaussians.covariance - blur).draws()

    def moments_of(self, scores: np.ndarray) -> np.ndarray:
        """Their mean over any rows is the cells' means, mixed by the cells' shares. No calibration is assumed."""
        return _raw_moments(scores, self.gaussians.distances(scores), self.cuts, self.far) @ self.projection

    def cells_of(self, label: Label) -> np.ndarray:
        """Of the held-out rows."""
        return mixture_strata(label)[0] * len(self.bins.names) + self.bins.codes


@dataclass(frozen=True)
class MixtureRows:
    """Labelled rows and their scores, to which the monitor's mixture of cells is fitted."""

    scores: np.ndarray  # s, then t
    final: np.ndarray  # the head's output for those scores
    label: Label
    bins: Bins
    weights: np.ndarray
    effective_weights: np.ndarray  # 1 for an independent row, and less for a row in a group
    folds: np.ndarray | None = None  # the fold that held out each row
    has_groups: bool = False

    @cached_property
    def mixture(self) -> Mixture:
        """Fitted on first use: only `save`, `monitor` and `adapt` need it, and it can add a third to a fit's time."""
        return fit_mixture(
            self.scores,
            self.final,
            self.label,
            self.bins,
            self.weights,
            self.effective_weights,
            self.folds,
            self.has_groups,
        )


def mixture_strata(label: Label) -> tuple[np.ndarray, tuple[str, ...]]:
    """The classes. Values get finer ranges than the audit's, within which a shift can move little."""
    codes, names = label.strata()
    if label.task.has_classes:
        return codes, tuple(names)
    strata, values = (
        _finer(Bins(codes, tuple(names), "ranges"), label.values, _MOST_STRATA_OF_VALUES),
        label.values,
    )
    # A range that spans a gap between two humps is halved.
    ordered, ends = np.sort(values), np.bincount(strata.codes).cumsum()
    low, high = ordered[np.append(0, ends[:-1])], ordered[ends - 1]
    codes = 2 * strata.codes + (
        (values > (low + high)[strata.codes] / 2) & (high - low > _WIDEST * values.std())[strata.codes]
    )
    is_halved = np.bincount(codes, minlength=2 * len(ends)).reshape(-1, 2).min(axis=1) >= _ROWS_IN_A_TAIL
    used, codes = np.unique(np.where(is_halved[strata.codes], codes, 2 * strata.codes), return_inverse=True)
    return codes, tuple(strata.names[at // 2] for at in used)


def mixture_bins(label: Label, nuisance: Nuisance, association: Association) -> Bins:
    (strata, names), bins, statistic = mixture_strata(label), association.bins, association.statistic
    most = max(_MOST_CELLS // len(names), 2)
    if bins.kind == "levels":
        return _pooled(bins, strata, statistic, most)
    values = nuisance.columns[0].values if bins.kind == "ranges" else statistic[:, 0]
    if len(bins.names) > most or (bins.kind == "statistic" and statistic.shape[1] > 1):
        return _pooled(replace(bins, kind="levels"), strata, statistic, most)
    return _finer(bins, values, most)


def _finer(bins: Bins, values: np.ndarray, most: int) -> Bins:
    """Cut each range at even steps of the normal scores, since a shift reaches into the tails. Parts keep its name."""
    is_known = ~np.isnan(values)
    known, codes = np.sort(values[is_known]), bins.codes * 1000
    reach = min(-ndtri(min(_ROWS_IN_A_TAIL / max(len(known), 1), 0.5)), _FURTHEST)
    step = max(_STEP, 2 * reach / max(most - len(bins.names), 1e-9))
    ends = ndtri(np.append(0, np.bincount(bins.codes[is_known]).cumsum()) / max(len(known), 1)).clip(
        -reach, reach
    )
    for low, high in pairwise(ends):
        inner = np.linspace(low, high, round((high - low) / step) + 1)
        for level in ndtr(inner[(np.abs(inner) == reach) | ((low < inner) & (inner < high))]):
            codes += values > known[int(level * len(known))]
    used, codes = np.unique(codes, return_inverse=True)
    return Bins(codes, tuple(bins.names[at // 1000] for at in used), "ranges")


def _pooled(bins: Bins, strata: np.ndarray, statistic: np.ndarray, most: int) -> Bins:
    """Small levels join those that go with the label in the same way."""
    used, codes = np.unique(bins.codes, return_inverse=True)
    names, sizes = [bins.names[at] for at in used], np.bincount(codes)
    n_pools, largest = min(_MOST_POOLS, most), np.argsort(-sizes, kind="stable")
    is_own = sizes >= _ROWS_A_LEVEL_AND_STRATUM * (strata.max() + 1)
    if len(names) > _FEW_LEVELS:
        # The noise in many small cells could be mixed to look like any batch.
        is_own &= sizes >= max(_LEAST_SHARE_A_LEVEL * len(codes), _FULL_CELL)
    if len(names) > most:
        is_own[largest[most - n_pools :]] = False
    if np.count_nonzero(~is_own) <= n_pools and len(names) <= most:
        return replace(bins, codes=codes, names=tuple(names))
    rest = ~is_own[codes]
    n_pools = min(n_pools, max(rest.sum() // (_FULL_CELL * 2), 2))
    if statistic.shape[1] == 1:
        pools = quantile_bins(statistic[rest, 0], n_pools)[0]
    else:
        pools = (statistic[rest] - statistic.mean(axis=0)).argmax(axis=1) % n_pools
    codes = codes.copy()
    codes[rest] = len(names) + pools
    used, codes = np.unique(codes, return_inverse=True)
    named = (names[at] if at < len(names) else f"(small levels {at - len(names) + 1})" for at in used)
    return Bins(codes, tuple(named), "levels")


def fit_mixture(
    scores: np.ndarray,
    final: np.ndarray,
    label: Label,
    bins: Bins,
    weights: np.ndarray,
    worth: np.ndarray,
    folds: np.ndarray | None,
    has_groups: bool,
) -> Mixture:
    """From held-out scores, and the `final` ones of the model. `worth` is each row's, in independent rows.

    `folds` has each row's, if new rows will be scored by another model than these were.
    """
    strata, names = mixture_strata(label)
    shape, cells = (len(names), len(bins.names)), strata * len(bins.names) + bins.codes
    n_cells, width = shape[0] * shape[1], scores.shape[1]
    totals = np.bincount(cells, weights, n_cells)
    shares = (totals / weights.mean() + 0.25).reshape(shape)

    rows = even_sample(
        cells, max(_MOST_ROWS // n_cells, _FULL_CELL) if len(cells) > _MOST_ROWS else len(cells)
    )
    values = (scores if label.task.has_classes else np.column_stack([scores, label.values]))[rows].astype(
        float
    )
    cells, weights = cells[rows], weights[rows] / np.bincount(cells[rows], weights[rows])[cells[rows]]
    squares = np.bincount(cells, weights**2 / worth[rows], n_cells)
    sizes = np.divide(1, squares, out=np.zeros(n_cells), where=squares > 0)
    weights = weights * sizes[cells]
    gaussians, leverage, pseudo_rows = _fit_gaussians(values, cells, weights, sizes.reshape(shape), width)

    drawn, drawn_cells = gaussians.draws()
    gaussians = replace(
        gaussians, covariance=gaussians.covariance + _BLUR * _steps(gaussians.means, shares, bins)
    )
    scores, n_real = np.vstack([values, drawn])[:, :width], len(cells)
    distances = gaussians.distances(scores)
    # As if each row had been left out of its cell's mean, which new rows are.
    distances[np.arange(n_real), cells] /= np.square(1 - leverage)
    leading = scores[:n_real, : label.task.n_outputs + 1][:, -2:]
    cuts, far = (
        np.quantile(leading, _CUTS, axis=0).T,
        float(np.quantile(distances[:n_real].min(axis=1), _FAR)),
    )
    cuts = np.vstack([np.full((min(label.task.n_outputs + 1, width) - len(cuts), len(_CUTS)), np.inf), cuts])
    raw = _raw_moments(scores, distances, cuts, far)
    if folds is not None:
        is_unsteady = _differ_by_fold(raw[:n_real, n_cells:], cells, folds[rows])
        cuts[is_unsteady[:-1].reshape(cuts.shape)], far = np.inf, np.inf if is_unsteady[-1] else far
        raw[:, n_cells:] *= ~is_unsteady
    raw, simulated = raw[:n_real], raw[n_real:].reshape(n_cells, -1, raw.shape[1])
    sums, expected = cell_sums(raw, cells, weights, n_cells), simulated.mean(axis=1)
    real = sums / sizes.clip(1e-12)[:, None]
    spread = (simulated - expected[:, None]).reshape(len(drawn), -1)
    errors = np.vstack([raw - real[cells], spread])
    light = np.full(len(drawn), _FEWEST_PSEUDO_ROWS / simulated.shape[1])
    within = pooled_covariance(errors, np.append(cells, drawn_cells), np.append(weights, light))
    means = (sums + pseudo_rows * expected) / (sizes + pseudo_rows)[:, None]
    projection = _projection(means, within + _BLUR * _steps(means, shares, bins))
    noise = np.trace(projection.T @ within @ projection)
    gaps = np.square((real - expected) @ projection).sum(axis=1) / max(noise, 1e-12)
    pseudo_rows = min(
        pseudo_rows, simulated.shape[1], _pseudo_rows(gaps, sizes, int((sizes > 0).sum()), noise)
    )
    means = (sums + pseudo_rows * expected) / (sizes + pseudo_rows)[:, None]
    blend = np.zeros(0)
    if label.task.has_classes:
        blend = fit_blend(final[rows], -distances[:n_real] / 2, cells, weights / sizes[cells], shares, sizes)
    return Mixture(
        gaussians,
        tuple(names),
        replace(bins, codes=bins.codes.astype(np.uint8)),
        shares / shares.sum(),
        sizes.reshape(shape),
        pseudo_rows,
        cuts,
        far,
        projection,
        means @ projection,
        float(noise),
        blend,
        float(np.divide(*tied_pairs(values[:, :width]).clip([0, 1]))),
        max(float(worth.mean()), _LEAST_WORTH) if has_groups else 1.0,
    )


def _differ_by_fold(answers: np.ndarray, cells: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Which answers depend on the fold's model. The folds' mean would answer otherwise again, on the same rows.

    Coarse features pile many rows on one score, and a cut through such a pile only sorts them by fold.
    """
    errors, sizes = answers - cell_means(answers, cells)[cells], np.bincount(folds)
    between = sizes @ np.square(cell_means(errors, folds))
    found, freedom = between / errors.var(axis=0).clip(1e-12), max(np.count_nonzero(sizes) - 1, 1)
    return (chdtrc(freedom, found) < _SIGNIFICANCE) & (found - freedom > _MOST_BETWEEN_FOLDS * len(cells))


def tied_pairs(scores: np.ndarray, most: float = np.inf) -> np.ndarray:
    """How many pairs of rows have the same scores, and how many there are. Piles of over `most` rows are left out."""
    counts = np.unique(scores.sum(axis=1).astype(np.float32), return_counts=True)[1].astype(float)
    counts = counts[counts <= most]
    return np.array([counts @ (counts - 1), len(scores) * (len(scores) - 1.0)])


def even_sample(cells: np.ndarray, most: int) -> np.ndarray:
    """Up to so many rows of each cell, at even steps."""
    counts, order = np.bincount(cells), np.argsort(cells.astype(np.int16), kind="stable")
    if counts.max() <= most:
        return np.arange(len(cells))
    taken = [
        start + np.arange(min(count, most)) * count // min(count, most)
        for start, count in zip(counts.cumsum() - counts, counts, strict=True)
        if count
    ]
    return np.sort(order[np.concatenate(taken)])


def cell_sums(values: np.ndarray, cells: np.ndarray, weights: np.ndarray, n_cells: int) -> np.ndarray:
    return sparse.csc_matrix((weights, cells, np.arange(len(cells) + 1)), (n_cells, len(cells))) @ values


def cell_means(values: np.ndarray, cells: np.ndarray) -> np.ndarray:
    counts = np.bincount(cells)
    return cell_sums(values, cells, 1 / counts[cells], len(counts))


def _fit_gaussians(
    values: np.ndarray, cells: np.ndarray, weights: np.ndarray, sizes: np.ndarray, width: int
) -> tuple[GaussianCells, np.ndarray, float]:
    """A cell's mean is shrunk toward its stratum's effect plus its bin's.

    Also gives each row's pull on its cell's mean, and how many rows that additive model is worth.
    """
    (n_strata, n_bins), counts, centre = sizes.shape, sizes.reshape(-1, 1), np.average(values, 0, weights)
    sums = cell_sums(values - centre, cells, weights, sizes.size)
    design = np.hstack([np.repeat(np.eye(n_strata), n_bins, axis=0), np.tile(np.eye(n_bins), (n_strata, 1))])
    smoother = design @ np.linalg.solve(
        design.T @ (counts * design) + 0.1 * np.eye(design.shape[1]), design.T
    )
    additive = centre + smoother @ sums
    whitening = GaussianCells(
        additive, pooled_covariance(values - additive[cells], cells, weights), width
    ).whitening
    gaps = np.square((centre + sums / counts.clip(1e-12) - additive)[:, :width] @ whitening).mean(axis=1)
    pseudo_rows = _pseudo_rows(gaps, sizes.ravel(), np.count_nonzero(sizes) - n_strata - n_bins + 1, width)

    means = centre + (sums + pseudo_rows * smoother @ sums) / (counts + pseudo_rows)
    pull = (1 + pseudo_rows * np.diag(smoother)) / (counts[:, 0] + pseudo_rows)
    leverage = (weights * pull[cells]).clip(0, 0.5)
    errors = (values - means[cells]) / np.sqrt(1 - leverage)[:, None]
    covariance = pooled_covariance(errors, cells, weights)
    if width < values.shape[1] and covariance[-1, -1] > 1e-12 * values[:, -1].var():
        # Today's tie also sorts the values within a stratum, and another tie would not sort them so.
        of_strata = sums[:, -1].reshape(sizes.shape).sum(axis=1) / sizes.sum(axis=1).clip(1e-12) + centre[-1]
        means += np.outer(np.repeat(of_strata, n_bins) - means[:, -1], covariance[-1] / covariance[-1, -1])
    return GaussianCells(means, covariance, width), leverage, pseudo_rows


def _pseudo_rows(gaps: np.ndarray, sizes: np.ndarray, freedom: int, width: float) -> float:
    """How many rows a model of the cells is worth, from its squared gaps to them. It errs on the low side."""
    if freedom < 1 or width < 1e-9:
        return _FEWEST_PSEUDO_ROWS
    counted = np.minimum(sizes, _MOST_PSEUDO_ROWS)
    by_chance = (counted / sizes.clip(1e-12)).sum() * freedom / np.count_nonzero(sizes)
    excess = max(counted @ gaps - by_chance, 0) + by_chance * np.sqrt(2 / (freedom * width))
    worth = counted.sum() * freedom / np.count_nonzero(sizes) / excess
    return float(np.clip(worth, _FEWEST_PSEUDO_ROWS, _MOST_PSEUDO_ROWS))


def _steps(means: np.ndarray, shares: np.ndarray, bins: Bins) -> np.ndarray | float:
    """The mean square of the step from one range to the next. A shift also moves rows within a range."""
    if bins.kind != "ranges" or shares.shape[1] < 2:
        return 0.0
    steps = np.diff(means.reshape(*shares.shape, -1), axis=1).reshape(-1, means.shape[1])
    weights = np.minimum(shares[:, 1:], shares[:, :-1]).ravel()
    return (steps.T * weights) @ steps / weights.sum()


def pooled_covariance(errors: np.ndarray, cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Full cells count alike, since a shift may favour any."""
    weights = weights * np.minimum(1, _FULL_CELL / np.bincount(cells, weights)[cells])
    return (errors.T * weights) @ errors / weights.sum()


def _raw_moments(scores: np.ndarray, distances: np.ndarray, cuts: np.ndarray, far: float) -> np.ndarray:
    """Each cell's probability, which tells the shares; and where the row lies, which tells if they fit."""
    nearest = distances.min(axis=1, keepdims=True)
    odds = np.exp((nearest - distances) / 2)
    above = (scores[:, : len(cuts), None] > cuts).reshape(len(scores), -1)
    return np.hstack([odds / odds.sum(axis=1, keepdims=True), above, nearest > far])


def _projection(means: np.ndarray, within: np.ndarray) -> np.ndarray:
    """To the directions in which the cells differ most, and then some in which they do not."""
    spectrum, basis = np.linalg.eigh(within)
    kept = spectrum > 1e-9
    white = basis[:, kept] / np.sqrt(spectrum[kept] + _LEAST_VARIANCE * spectrum.max())
    between = (means - means.mean(axis=0)) @ white
    return white @ np.linalg.eigh(between.T @ between)[1][:, ::-1][:, :_MOST_MOMENTS]
