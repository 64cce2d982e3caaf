"""The sufficient statistics of a batch, which can be added up as a file is streamed, and the verdict on it."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import NamedTuple

import numpy as np

from .._errors import UnspurError, counted
from .._learners.base import effective_size
from .._render.monitor_summary import Verdict
from .posterior import Sample, estimate_shares, estimate_within_bins
from .shares import Moments, Shares
from .stored.cells import cell_sums
from .stored.mixture import Mixture, tied_pairs
from .stored.ranges import Departure, FeatureRanges

MIN_ROWS = 20
UNKNOWN, NEW = (
    -1,
    -2,
)  # in place of a bin, where a row's nuisance is missing, or is a level that training never saw
# Equal rows tie only within a fold, so the held-out scores understate ties by up to the number of folds.
_MAX_FOLDS = 10
# A larger tie is a fault, such as a failed join. Counting it would shrink the sample size until no test could reject.
_MAX_TIED_SHARE = 0.1


@dataclass(frozen=True)
class Sums:
    """Weighted column totals over some rows, scaled up if they come from a sample of those rows."""

    totals: np.ndarray
    squared_weights: float

    @classmethod
    def of(cls, sample: np.ndarray, weights: np.ndarray, all_weights: np.ndarray) -> "Sums":
        """From a sample of the rows with its weights, and the weights of them all."""
        # A sample may miss the few heaviest rows, and would then look more precise than all the rows are.
        total, size = all_weights.sum(), min(effective_size(weights), effective_size(all_weights))
        return cls(np.einsum("r,r...->...", weights, sample) * (total / weights.sum()), total**2 / size)

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(self.totals + other.totals, self.squared_weights + other.squared_weights)


@dataclass(frozen=True)
class SiteSums:
    """What a batch's own nuisance adds. The totals are scaled up, as in `Sums`."""

    n_known: int  # the rows that have a bin
    counts: np.ndarray  # the weight of all the rows in each bin
    scored: np.ndarray  # that of the rows behind `within`
    squares: np.ndarray  # the sum of those rows' squared weights
    within: np.ndarray  # for each bin, the totals of its rows' `moments_within`
    n_others: float  # the weight of the rows behind `others`
    other_squares: float
    others: np.ndarray  # the totals of the ordinary moments, over the rows whose bin is unknown

    @classmethod
    def of(
        cls, mixture: Mixture, parts: np.ndarray, rows: np.ndarray, bins: np.ndarray, weights: np.ndarray
    ) -> "SiteSums":
        """From the scores of a sample of the `rows`, and the bins and weights of them all."""
        n_bins, has_bin, codes = mixture.shares.shape[1], bins >= 0, bins[rows].clip(0)
        scaled = weights[rows] * (weights.sum() / weights[rows].sum())
        known, others = scaled * has_bin[rows], scaled * ~has_bin[rows]
        return cls(
            int(has_bin.sum()),
            np.bincount(bins.clip(0), weights * has_bin, n_bins),
            np.bincount(codes, known, n_bins),
            np.bincount(codes, known * weights[rows], n_bins),
            cell_sums(mixture.moments_within(parts, codes), codes, known, n_bins),
            float(others.sum()),
            float(others @ weights[rows]),
            others @ mixture.moments_of(parts),
        )

    def __add__(self, other: "SiteSums") -> "SiteSums":
        return SiteSums(*map(add, vars(self).values(), vars(other).values()))


class Labelled(NamedTuple):
    """Samples of a batch's labelled rows."""

    by_stratum: Sequence[Sample] = ()  # of them all
    by_bin: Sequence[Sample] = ()  # of those whose bin is known
    others: Sequence[Sample] = ()  # of the rest, by stratum


@dataclass(frozen=True)
class Batch:
    n_rows: int
    weight: float  # of all the rows
    squared_weights: float
    moments: Sums
    indicators: Sums  # of the feature ranges
    pairs: np.ndarray  # from `tied_pairs`
    sites: SiteSums | None = None  # if the rows have their nuisance
    # Blocks of labels, each with the model's outputs for those rows, their bins and their weights.
    labelled: tuple[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray], ...] = ()

    @classmethod
    def of(
        cls,
        mixture: Mixture,
        parts: np.ndarray,
        rows: np.ndarray,
        indicators: Sums,
        bins: np.ndarray | None,
        weights: np.ndarray,
    ) -> "Batch":
        """From the scores [s, t] of a sample of the `rows`, and the bins and weights of them all."""
        return cls(
            len(weights),
            float(weights.sum()),
            float(weights @ weights),
            Sums.of(mixture.moments_of(parts), weights[rows], weights),
            indicators,
            tied_pairs(parts, _MAX_TIED_SHARE * len(parts)),
            None if bins is None else SiteSums.of(mixture, parts, rows, bins, weights),
        )

    def __add__(self, other: "Batch") -> "Batch":
        return Batch(
            self.n_rows + other.n_rows,
            self.weight + other.weight,
            self.squared_weights + other.squared_weights,
            self.moments + other.moments,
            self.indicators + other.indicators,
            self.pairs + other.pairs,
            self.sites and other.sites and self.sites + other.sites,
            self.labelled + other.labelled,
        )

    @cached_property
    def labels(self) -> np.ndarray:
        return np.concatenate([labels for labels, _, _, _ in self.labelled] or [np.zeros(0, int)])

    @cached_property
    def outputs(self) -> np.ndarray:
        """The model's outputs for the labelled rows."""
        return np.concatenate([outputs for _, outputs, _, _ in self.labelled] or [np.zeros(0)])

    @cached_property
    def labelled_bins(self) -> np.ndarray:
        return np.concatenate([bins for _, _, bins, _ in self.labelled] or [np.zeros(0, int)])

    @cached_property
    def labelled_weights(self) -> np.ndarray:
        return np.concatenate([weights for _, _, _, weights in self.labelled] or [np.zeros(0)])

    @property
    def kish_size(self) -> float:
        return self.weight**2 / self.squared_weights

    def without_labels(self, values: Collection[float]) -> "Batch":
        """The rows that have these labels become unlabelled."""
        kept = ~np.isin(self.labels, list(values))
        rest = self.labels[kept], self.outputs[kept], self.labelled_bins[kept], self.labelled_weights[kept]
        return replace(self, labelled=(rest,) if kept.any() else ())

    def mean_and_size(self, sums: Sums, mixture: Mixture) -> tuple[np.ndarray, float]:
        """The effective sample size allows for groups, and for rows that repeat more often than in training."""
        repeats = max(self.pairs[0] / max(self.pairs[1], 1) - _MAX_FOLDS * mixture.tie_rate, 0)
        of_groups = (1 / mixture.row_worth - 1) / self.kish_size
        variance = sums.squared_weights / self.weight**2 + of_groups + repeats
        return sums.totals / self.weight, float(1 / variance)


def combined(batches: Iterable[Batch]) -> Batch:
    """All the rows as one batch, which must be large enough to examine."""
    batches = list(batches)
    check_size(sum(batch.n_rows for batch in batches))
    return reduce(add, batches)


def check_size(n_rows: int) -> None:
    if n_rows < MIN_ROWS:
        raise UnspurError(
            f"The batch has {counted(n_rows, 'row')}, and it takes {MIN_ROWS} to tell anything of a shift. "
            "Wait for more: a few hundred are enough for most."
        )


@dataclass(frozen=True)
class Finding:
    batch: Batch
    shares: Shares
    departures: list[Departure]
    n_rows_with_bin: int  # the rows whose own nuisance was used

    @property
    def verdict(self) -> Verdict:
        if not self.shares.fits or any(each.is_outside for each in self.departures):
            return "unfamiliar rows"
        return "the association has shifted" if self.shares.has_shifted else "no shift found"


def examine(
    batch: Batch,
    mixture: Mixture,
    ranges: FeatureRanges,
    labelled: Labelled | None = None,
    ignored_columns: Collection[int] = (),
) -> Finding:
    """Estimate the batch's shares, and compare its features with what those shares allow.

    The features alone decide whether the rows are familiar. If they contradict the rows' own nuisance, as when two
    sites' codes are swapped, they also give the shares: the model sees only the features.
    """
    labelled, n_rows_with_bin = labelled or Labelled(), 0
    shares = estimate_shares(
        mixture, Moments(*batch.mean_and_size(batch.moments, mixture)), labelled.by_stratum
    )
    departures = ranges.departures(*batch.mean_and_size(batch.indicators, mixture), shares.table)
    if shares.fits and batch.sites and batch.sites.scored.any():
        informed = _with_known_bins(mixture, shares.batch, batch.sites, batch, labelled)
        if informed.fits:
            shares, n_rows_with_bin = informed, batch.sites.n_known
    departures = [each for each in departures if each.column not in ignored_columns]
    return Finding(batch, shares, departures, n_rows_with_bin)


def _with_known_bins(
    mixture: Mixture, whole: Moments, sums: SiteSums, batch: Batch, labelled: Labelled
) -> Shares:
    """The rows without a bin are estimated apart, since a new site need not resemble the other rows."""

    def moments(totals: np.ndarray, weight: float, squares: float) -> Moments:
        return Moments(totals / weight, whole.size * (weight**2 / squares) / batch.kish_size)

    by_bin = [
        Sample.of_bin(mixture, moments(sums.within[at], sums.scored[at], sums.squares[at]), at)
        for at in np.flatnonzero(sums.scored).tolist()
    ]
    known_share = float(sums.counts.sum() / batch.weight)
    known, counts = whole._replace(size=whole.size * known_share), sums.counts * (batch.n_rows / batch.weight)
    shares = estimate_within_bins(mixture, known, counts, by_bin, labelled.by_bin)
    if not sums.n_others:
        return shares
    others = estimate_shares(
        mixture, moments(sums.others, sums.n_others, sums.other_squares), labelled.others
    )
    return shares.pooled_with(others, 1 - known_share)
