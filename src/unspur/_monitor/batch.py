"""The sufficient statistics of a batch, which can be added up as a file is streamed, and the verdict on it."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add

import numpy as np

from .._errors import UnspurError, counted
from .._render.monitor_summary import Verdict
from .shares import Moments, Shares, estimate_shares
from .stored.mixture import Mixture, tied_pairs
from .stored.ranges import Departure, FeatureRanges

MIN_ROWS = 20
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
class Batch:
    n_rows: int
    moments: Sums
    indicators: Sums  # of the feature ranges
    pairs: np.ndarray  # from `tied_pairs`
    labelled: tuple[tuple[np.ndarray, np.ndarray], ...] = ()  # blocks of labels, with the model's outputs

    @classmethod
    def of(cls, mixture: Mixture, parts: np.ndarray, indicators: np.ndarray, n_rows: int) -> "Batch":
        """From the scores [s, t] and the indicators of a sample of the rows."""
        pairs = tied_pairs(parts, _MAX_TIED_SHARE * len(parts))
        return cls(n_rows, Sums.of(mixture.moments_of(parts), n_rows), Sums.of(indicators, n_rows), pairs)

    def __add__(self, other: "Batch") -> "Batch":
        return Batch(
            self.n_rows + other.n_rows,
            self.moments + other.moments,
            self.indicators + other.indicators,
            self.pairs + other.pairs,
            self.labelled + other.labelled,
        )

    @cached_property
    def labels(self) -> np.ndarray:
        return np.concatenate([labels for labels, _ in self.labelled] or [np.zeros(0, int)])

    @cached_property
    def outputs(self) -> np.ndarray:
        """The model's outputs for the labelled rows."""
        return np.concatenate([outputs for _, outputs in self.labelled] or [np.zeros(0)])

    def without_labels(self, values: Collection[float]) -> "Batch":
        """The rows that have these labels become unlabelled."""
        kept = ~np.isin(self.labels, list(values))
        return replace(self, labelled=((self.labels[kept], self.outputs[kept]),) if kept.any() else ())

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

    @property
    def verdict(self) -> Verdict:
        if not self.shares.fits or any(each.is_outside for each in self.departures):
            return "unfamiliar rows"
        return "the association has shifted" if self.shares.has_shifted else "no shift found"


def examine(
    batch: Batch,
    mixture: Mixture,
    ranges: FeatureRanges,
    labelled: Sequence[Moments] = (),
    ignored_columns: Collection[int] = (),
) -> Finding:
    """Estimate the batch's shares, and compare its features with what those shares allow."""
    shares = estimate_shares(mixture, Moments(*batch.mean_and_size(batch.moments, mixture)), labelled)
    departures = ranges.departures(*batch.mean_and_size(batch.indicators, mixture), shares.table)
    return Finding(batch, shares, [each for each in departures if each.column not in ignored_columns])
