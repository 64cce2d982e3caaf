"""The estimated shares of the cells in a batch, and the tests on them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtri

from .prior import Prior
from .stored.head import independent
from .stored.mixture import Mixture
from .stored.ranges import ALARM_LEVEL

# A large batch fails any exact test, so a small shift is allowed.
_MIN_MOVED = 0.08  # as a share of the rows
# With this much information the shares are trusted fully, since their prior has already shrunk them.
_FULL_INFORMATION, _MIN_TRUST = 0.8, 0.5


class Moments(NamedTuple):
    mean: np.ndarray
    size: float  # the effective sample size


@dataclass(frozen=True)
class Shares:
    """The posterior of a batch's shares, by Laplace's approximation."""

    mixture: Mixture
    prior: Prior
    batch: Moments  # of all the rows
    table: np.ndarray  # the estimated shares, by stratum and bin
    covariance: np.ndarray  # of the flattened table
    fits: bool  # whether some mixture of the cells explains the moments
    information: float  # the share of the association's prior variance that the batch has removed
    n_learned: float  # the effective number of parameters
    deviance: float  # -2 log marginal likelihood
    has_counted_bins: bool = False
    known: "Shares | None" = None  # of the rows whose bins were counted, if there are others too

    def variances(self, values: np.ndarray) -> np.ndarray:
        """For each row of values of the cells, the posterior variance of Σ share · value."""
        return ((values @ self.covariance) * values).sum(axis=1).clip(0)

    def with_bins(self, counted: np.ndarray) -> "Shares":
        """The same p(y | z), with exactly this p(z)."""
        bins = self.table.sum(axis=0)
        slopes = _keeping_margin(self.table, axis=0) * np.tile(counted / bins, len(self.table))
        table, covariance = self.table * (counted / bins), slopes @ self.covariance @ slopes.T
        return replace(self, table=table, covariance=covariance, has_counted_bins=True)

    def pooled_with(self, other: "Shares", weight: float) -> "Shares":
        """The shares of these rows together with others, which are this `weight` of them all."""
        own = 1 - weight
        return replace(
            self,
            batch=self.batch._replace(size=self.batch.size / own),
            known=self,
            table=own * self.table + weight * other.table,
            covariance=own**2 * self.covariance + weight**2 * other.covariance,
            information=own * self.information + weight * other.information,
            n_learned=max(self.n_learned, other.n_learned),
        )

    @cached_property
    def _wald(self) -> float:
        """Wald's statistic for the table's difference from independence.

        It is measured in shares. On the log scale a nearly empty cell has a huge variance, so that the strongest
        associations looked doubtful, which cost `adapt` up to 2 points on texts.
        """
        margins, null = (self.table.sum(axis=1), self.table.sum(axis=0)), independent(self.table).ravel()
        slopes = np.kron(*(np.eye(len(margin)) - margin[:, None] for margin in margins))
        covariance = slopes @ self.covariance @ slopes.T + np.diag(null / self.batch.size + 1e-300)
        association = self.table.ravel() - null
        return float(association @ np.linalg.solve(covariance, association))

    @property
    def beyond_chance(self) -> float:
        """From 0 to 1, how clear the association is, in the directions that the batch has decided."""
        return _clarity(self._wald / max(self.n_learned - len(self.table), 1))

    @property
    def trust(self) -> float:
        """From 0 to 1, how far to follow the table. A clear association is trusted even if its exact size is not.

        Here it must be clear in the whole table. With `beyond_chance`, adapting to a new site cost 0.01 in log loss.
        """
        freedom = max((self.table.shape[0] - 1) * (self.table.shape[1] - 1), 1)
        return max(min(self.information / _FULL_INFORMATION, 1), _clarity(self._wald / freedom))

    @property
    def is_informative(self) -> bool:
        return self.trust >= _MIN_TRUST

    @property
    def grown_stratum(self) -> int | None:
        """The stratum whose share has grown most, if any has grown significantly."""
        before, now = self.prior.strata, self.table.sum(axis=1)
        errors = np.sqrt(self.variances(np.repeat(np.eye(len(now)), len(self.prior.bins), axis=1)))
        excess = now - before + ndtri(ALARM_LEVEL / len(now)) * errors
        return int(excess.argmax()) if excess.max() > 0 else None

    @cached_property
    def _unshifted(self) -> np.ndarray:
        """The training p(z | y), with the batch's p(y)."""
        training = self.mixture.shares
        return training * (self.table.sum(axis=1) / training.sum(axis=1))[:, None]

    @property
    def moved(self) -> float:
        """The share of the rows that have changed their bin, which is a total variation distance."""
        return float(np.abs(self.table - self._unshifted).sum() / 2)

    @cached_property
    def has_shifted(self) -> bool:
        """Whether a χ² test rejects the training p(z | y), and the change is large enough to matter."""
        # Rows without a bin can leave the whole table so uncertain that they would hide a plain shift in the others.
        return self.moved >= _MIN_MOVED and any(each._is_rejected() for each in (self, self.known) if each)

    def _is_rejected(self) -> bool:
        freedom, statistic = self._test_of_table() if self.has_counted_bins else self._test_of_moments()
        return bool(chdtrc(np.clip(freedom, 1, self.table.size - len(self.table)), statistic) < ALARM_LEVEL)

    def _test_of_moments(self) -> tuple[float, float]:
        moments, null = self.mixture.moments, self._unshifted.ravel()
        expected = null @ moments
        size = self.batch.size
        covariance = moments_covariance(moments, null, size, sampling_noise(null, self.mixture.counts, size))
        # A change in p(y) is no shift of the association, so its prior variance counts as noise.
        of_strata = moments.T @ self.prior.jacobian(self._unshifted)[:, self.prior.basis.shape[1] :]
        covariance += of_strata @ of_strata.T
        # Only the direction of the estimated change is tested, since other shares explain nothing else.
        change = self.table.ravel() @ moments - expected
        direction = np.linalg.solve(covariance, change)
        statistic = (direction @ (self.batch.mean - expected)) ** 2 / max(direction @ change, 1e-300)
        return len(expected), statistic

    def _test_of_table(self) -> tuple[float, float]:
        """Pearson's test against the training rows, with the table's own uncertainty added. It sees a counted p(z)."""
        mixture, null, (n_strata, n_bins) = self.mixture, self._unshifted.ravel(), self.table.shape
        assert mixture.within_bins is not None
        change, n_trained = self.table.ravel() - null, mixture.sizes.sum()
        # One row in a cell that expects none would reject. So a variance is taken partway to the batch's share.
        of_counts = (null + change.clip(0) / 3) / self.batch.size + null**2 / (
            mixture.shares.ravel() * n_trained
        )
        # Levels were pooled by their prevalence in training, so a pool's is about as far off as a single level's.
        n_pooled = np.tile(mixture.within_bins.n_levels - np.ones(n_bins), n_strata)
        of_pools = _keeping_margin(self._unshifted, axis=0) * (null * n_pooled / n_trained)
        slopes = _keeping_margin(mixture.shares, axis=1)
        covariance = slopes @ self.covariance @ slopes.T + np.diag(of_counts) + of_pools
        # The batch decides only some directions of the change, but the training rows' noise is in them all.
        freedom = n_bins - 1 + self.n_learned + len(null) / (1 + n_trained / self.batch.size)
        return freedom, change @ np.linalg.solve(covariance, change)


def _clarity(ratio: float) -> float:
    """From 0 to 1, for a ratio of signal to noise that is about 1 by chance."""
    return ratio**2 / (ratio**2 + 0.5)


def _keeping_margin(table: np.ndarray, axis: int) -> np.ndarray:
    """The matrix that takes out of a change in the flattened table the part that changes its sums along this axis."""
    lines = np.indices(table.shape)[1 - axis].ravel()
    return np.eye(table.size) - (table / table.sum(axis, keepdims=True)).reshape(-1, 1) * (
        lines[:, None] == lines
    )


def sampling_noise(shares: np.ndarray, counts: np.ndarray, size: float) -> float:
    """The variance of a sample's moment about its prediction, from sampling both its rows and the cells."""
    return float(1 / size + np.square(shares) @ (1 / counts))


def moments_covariance(moments: np.ndarray, shares: np.ndarray, size: float, noise: float) -> np.ndarray:
    """The covariance of a sample's moments, if its rows' cells are also drawn at random with these shares."""
    centred = moments - shares @ moments
    return (centred.T * shares) @ centred / size + noise * np.eye(moments.shape[1])
