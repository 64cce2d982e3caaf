"""The sufficient statistics of a batch of rows, which are summed as a file is streamed, and their verdict."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._errors import UnspurError
from .._render.monitor_summary import Verdict
from .shares import Moments, Shares, estimate_shares
from .stored.mixture import Mixture, tied_pairs
from .stored.ranges import Departure, FeatureRanges

FEWEST_ROWS = 20
_TIES_BY_CHANCE = 10  # times those of the held-out scores, which come from up to so many models
_LARGEST_REPEAT = 0.1  # of the rows


@dataclass(frozen=True)
class Sums:
    """Column totals over some rows, scaled up if they come from a sample."""

    totals: np.ndarray
    squares: float  # the sum of the rows' squared weights

    @classmethod
    def of(cls, values: np.ndarray, n_rows: int) -> "Sums":
        return cls(values.sum(axis=0, dtype=float) * (n_rows / len(values)), n_rows**2 / len(values))

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(self.totals + other.totals, self.squares + other.squares)


@dataclass(frozen=True)
class Tally:
    rows: int
    moments: Sums
    answers: Sums
    pairs: np.ndarray  # of rows: those with the same scores, and all that were compared
    labelled: tuple[
        tuple[np.ndarray, np.ndarray], ...
    ] = ()  # blocks of labels, with the model's outputs there

    @classmethod
    def of(cls, mixture: Mixture, parts: np.ndarray, answers: np.ndarray, n_rows: int) -> "Tally":
        # Many identical rows are a fault, such as a failed join. They are not counted as ties, since that would shrink
        # the effective sample size until no shift could be found.
        pairs = tied_pairs(parts, _LARGEST_REPEAT * len(parts))
        return cls(n_rows, Sums.of(mixture.moments_of(parts), n_rows), Sums.of(answers, n_rows), pairs)

    def __add__(self, other: "Tally") -> "Tally":
        sums = self.moments + other.moments, self.answers + other.answers
        return Tally(self.rows + other.rows, *sums, self.pairs + other.pairs, self.labelled + other.labelled)

    def labels_and_outputs(self) -> tuple[np.ndarray, np.ndarray]:
        labels, outputs = zip(*self.labelled or [(np.zeros(0, int), np.zeros(0))], strict=True)
        return np.concatenate(labels), np.concatenate(outputs)

    def size(self, sums: Sums, mixture: Mixture) -> float:
        """The effective sample size. Rows that repeat more often than in training count as one."""
        repeats = max(self.pairs[0] / max(self.pairs[1], 1) - _TIES_BY_CHANCE * mixture.tie_rate, 0)
        return float(1 / (sums.squares / self.rows**2 + (1 / mixture.row_worth - 1) / self.rows + repeats))


@dataclass(frozen=True)
class Finding:
    tally: Tally
    shares: Shares
    departures: list[Departure]
    has_unfamiliar_batch: bool = False

    @property
    def verdict(self) -> Verdict:
        if (
            self.has_unfamiliar_batch
            or not self.shares.fits
            or any(each.excess > 0 for each in self.departures)
        ):
            return "unfamiliar rows"
        return "the association has shifted" if self.shares.has_shifted else "no shift found"


def examine(
    mixture: Mixture, ranges: FeatureRanges, tally: Tally, labelled: Sequence[Moments] = ()
) -> Finding:
    check_size(tally.rows)
    batch = Moments(tally.moments.totals / tally.rows, tally.size(tally.moments, mixture))
    shares = estimate_shares(mixture, batch, labelled)
    found, size = tally.answers.totals / tally.rows, tally.size(tally.answers, mixture)
    return Finding(tally, shares, ranges.departures(found, size, shares.value))


def check_size(n_rows: int) -> None:
    if n_rows < FEWEST_ROWS:
        raise UnspurError(
            f"The batch has {n_rows} row{'s' * (n_rows != 1)}, and it takes {FEWEST_ROWS} to tell anything of a shift. "
            "Wait for more: a few hundred are enough for most."
        )
