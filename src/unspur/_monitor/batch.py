"""The sufficient statistics of a batch, which can be added up as a file is streamed, and the verdict on it."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import NamedTuple

import numpy as np

from .._errors import UnspurError, counted
from .._render.monitor_summary import Verdict
from .posterior import Sample, estimate_shares, estimate_within_bins
from .shares import Moments, Shares
from .stored.cells import cell_sums
from .stored.mixture import Mixture, tied_pairs
from .stored.ranges import Departure, FeatureRanges

MIN_ROWS = 20
UNKNOWN = -1  # the bin of a row whose nuisance is new or missing
# Equal rows tie only within a fold, so the held-out scores understate ties by up to the number of folds.
_MAX_FOLDS = 10
# A larger tie is a fault, such as a failed join. Counting it would shrink the sample size until no test could reject.
_MAX_TIED_SHARE = 0.1


@dataclass(frozen=True)
class Sums:
    """Column totals over some rows, scaled up if they come from a sample of those rows."""

    totals: np.ndarray
    squared_weights: float

    @classmethod
    def of(cls, sample: np.ndarray, n_rows: int) -> "Sums":
        return cls(sample.sum(axis=0, dtype=float) * (n_rows / len(sample)), n_rows**2 / len(sample))

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(self.totals + other.totals, self.squared_weights + other.squared_weights)


@dataclass(frozen=True)
class SiteSums:
    """What a batch's own nuisance adds. The totals are scaled up, as in `Sums`."""

    counts: np.ndarray  # of all the rows in each bin
    scored: np.ndarray  # of the rows behind `within`
    within: np.ndarray  # for each bin, the totals of its rows' `moments_within`
    n_others: float  # the rows behind `others`
    others: np.ndarray  # the totals of the ordinary moments, over the rows whose bin is unknown

    @classmethod
    def of(cls, mixture: Mixture, parts: np.ndarray, bins: np.ndarray, all_bins: np.ndarray) -> "SiteSums":
        """From the scores and the bins of a sample of the rows, and the bins of them all."""
        n_bins, scale, is_known = mixture.shares.shape[1], len(all_bins) / len(bins), bins != UNKNOWN
        codes, weights = bins.clip(0), scale * is_known
        return cls(
            np.bincount(all_bins[all_bins != UNKNOWN], minlength=n_bins),
            np.bincount(codes, weights, n_bins),
            cell_sums(mixture.moments_within(parts, codes), codes, weights, n_bins),
            float((scale - weights).sum()),
            (scale - weights) @ mixture.moments_of(parts),
        )

    def __add__(self, other: "SiteSums") -> "SiteSums":
        return SiteSums(*map(add, vars(self).values(), vars(other).values()))

    @property
    def n_known(self) -> int:
        return int(self.counts.sum())


class Labelled(NamedTuple):
    """Samples of a batch's labelled rows."""

    by_stratum: Sequence[Sample] = ()  # of them all
    by_bin: Sequence[Sample] = ()  # of those whose bin is known
    others: Sequence[Sample] = ()  # of the rest, by stratum


@dataclass(frozen=True)
class Batch:
    n_rows: int
    moments: Sums
    indicators: Sums  # of the feature ranges
    pairs: np.ndarray  # from `tied_pairs`
    sites: SiteSums | None = None  # if the rows have their nuisance
    # Blocks of labels, each with the model's outputs for those rows and with their bins.
    labelled: tuple[tuple[np.ndarray, np.ndarray, np.ndarray], ...] = ()

    @classmethod
    def of(
        cls, mixture: Mixture, parts: np.ndarray, indicators: np.ndarray, n_rows: int, sites: SiteSums | None
    ) -> "Batch":
        """From the scores [s, t] and the indicators of a sample of the rows."""
        pairs = tied_pairs(parts, _MAX_TIED_SHARE * len(parts))
        return cls(
            n_rows, Sums.of(mixture.moments_of(parts), n_rows), Sums.of(indicators, n_rows), pairs, sites
        )

    def __add__(self, other: "Batch") -> "Batch":
        return Batch(
            self.n_rows + other.n_rows,
            self.moments + other.moments,
            self.indicators + other.indicators,
            self.pairs + other.pairs,
            self.sites and other.sites and self.sites + other.sites,
            self.labelled + other.labelled,
        )

    @cached_property
    def labels(self) -> np.ndarray:
        return np.concatenate([labels for labels, _, _ in self.labelled] or [np.zeros(0, int)])

    @cached_property
    def outputs(self) -> np.ndarray:
        """The model's outputs for the labelled rows."""
        return np.concatenate([outputs for _, outputs, _ in self.labelled] or [np.zeros(0)])

    @cached_property
    def labelled_bins(self) -> np.ndarray:
        return np.concatenate([bins for _, _, bins in self.labelled] or [np.zeros(0, int)])

    def without_labels(self, values: Collection[float]) -> "Batch":
        """The rows that have these labels become unlabelled."""
        kept = ~np.isin(self.labels, list(values))
        rest = self.labels[kept], self.outputs[kept], self.labelled_bins[kept]
        return replace(self, labelled=(rest,) if kept.any() else ())

    def mean_and_size(self, sums: Sums, mixture: Mixture) -> tuple[np.ndarray, float]:
        """The effective sample size allows for groups, and for rows that repeat more often than in training."""
        repeats = max(self.pairs[0] / max(self.pairs[1], 1) - _MAX_FOLDS * mixture.tie_rate, 0)
        of_groups = (1 / mixture.row_worth - 1) / self.n_rows
        variance = sums.squared_weights / self.n_rows**2 + of_groups + repeats
        return sums.totals / self.n_rows, float(1 / variance)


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
        informed = _with_known_bins(mixture, shares.batch, batch.sites, batch.n_rows, labelled)
        if informed.fits:
            shares, n_rows_with_bin = informed, batch.sites.n_known
    departures = [each for each in departures if each.column not in ignored_columns]
    return Finding(batch, shares, departures, n_rows_with_bin)


def _with_known_bins(
    mixture: Mixture, whole: Moments, sums: SiteSums, n_rows: int, labelled: Labelled
) -> Shares:
    """The rows without a bin are estimated apart, since a new site need not resemble the other rows."""

    def moments(totals: np.ndarray, count: float) -> Moments:
        return Moments(totals / count, whole.size * count / n_rows)

    by_bin = [
        Sample.of_bin(mixture, moments(sums.within[at], sums.scored[at]), at)
        for at in np.flatnonzero(sums.scored).tolist()
    ]
    known = whole._replace(size=whole.size * sums.n_known / n_rows)
    shares = estimate_within_bins(mixture, known, sums.counts, by_bin, labelled.by_bin)
    if not sums.n_others:
        return shares
    others = estimate_shares(mixture, moments(sums.others, sums.n_others), labelled.others)
    return shares.pooled_with(others, 1 - sums.n_known / n_rows)
