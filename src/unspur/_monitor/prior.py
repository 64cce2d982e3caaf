"""A normal prior on the logarithms of a batch's shares."""

from functools import cached_property

import numpy as np
from scipy.special import ndtri

from .stored.head import log_lift
from .stored.mixture import Mixture

# The prior's standard deviations. That of every effect on the log shares is 1, so that a class may well grow fivefold.
_ASSOCIATION_SD = 2.0  # in multiples of the training association, so that a reversal is hardly shrunk
_MEAN_SD = 0.5  # of a move in a numeric label's mean, in standard deviations of the label
_CURVATURE_SD, _ROUGHNESS_SD = 0.35, 0.15  # Over ordered ranges, an effect is mostly a linear trend.


class Prior:
    """log p(z | y) and log p(y) are each a base value plus a matrix times standard normal parameters.

    The parameters are a multiple of the training association, then effects of the cells, of the bins and of the
    strata. At zero, the label and the nuisance are independent.
    """

    def __init__(self, mixture: Mixture, stratum_basis: np.ndarray) -> None:
        self.strata, self.bins = mixture.shares.sum(axis=1), mixture.shares.sum(axis=0)
        association, self.base = log_lift(mixture.shares), self.bins
        if is_ordered := mixture.bins.kind == "ranges":
            # Centred over the strata, a multiple of the association moves only the means of a normal nuisance.
            centre = self.strata @ association
            association, self.base = association - centre, self.bins * np.exp(centre)
        by_bin = _effects(self.bins, is_ordered)
        by_cell = np.kron(_effects(self.strata, mixture.gaussians.includes_label), by_bin)
        main_effects = np.tile(by_bin, (len(self.strata), 1))
        self.basis = np.hstack([_ASSOCIATION_SD * association.reshape(-1, 1), by_cell, main_effects])
        self.stratum_basis = stratum_basis
        self.n_parameters = self.basis.shape[1] + stratum_basis.shape[1]

    @cached_property
    def interactions(self) -> np.ndarray:
        """Maps the parameters to the association: the log shares less their main effects, weighted by cell size."""
        basis = self.basis.reshape(len(self.strata), len(self.bins), -1)
        basis = basis - np.einsum("s,sbp->bp", self.strata, basis)
        basis = basis - np.einsum("b,sbp->sp", self.bins, basis)[:, None]
        weighted = np.sqrt(np.outer(self.strata, self.bins))[..., None] * basis
        return np.pad(weighted.reshape(len(self.basis), -1), ((0, 0), (0, self.stratum_basis.shape[1])))

    def shares(self, point: np.ndarray) -> np.ndarray:
        """The table of strata by bins for these parameters."""
        of_bins, of_strata = np.split(point, [self.basis.shape[1]])
        logs = (self.basis @ of_bins).reshape(len(self.strata), -1)
        within = self.base * np.exp(logs - logs.max(axis=1, keepdims=True))
        strata = self.strata * np.exp(self.stratum_basis @ of_strata)
        return within * (strata / strata.sum() / within.sum(axis=1))[:, None]

    def jacobian(self, shares: np.ndarray) -> np.ndarray:
        """The derivative of each cell's share by each parameter."""
        strata, basis = shares.sum(axis=1), self.basis.reshape(*shares.shape, -1)
        within = basis - np.einsum("sb,sbp->sp", shares / strata[:, None], basis)[:, None]
        between = np.repeat(self.stratum_basis - strata @ self.stratum_basis, shares.shape[1], axis=0)
        return shares.reshape(-1, 1) * np.hstack([within.reshape(shares.size, -1), between])


def _effects(shares: np.ndarray, is_ordered: bool) -> np.ndarray:
    """A basis for the effects of levels with these shares. If they are ordered, its first column is a linear trend."""
    if len(shares) < 3 or not is_ordered:
        return np.eye(len(shares))
    positions = ndtri(shares.cumsum() - shares / 2)
    curvature = _CURVATURE_SD * (positions**2 - 1)
    return np.column_stack([positions, curvature, _ROUGHNESS_SD * np.eye(len(shares))])


def priors_of(mixture: Mixture) -> list[Prior]:
    """The priors to choose among, by their marginal likelihood."""
    strata = mixture.shares.sum(axis=1)
    bases = [np.eye(len(strata))]
    if mixture.gaussians.includes_label:
        # Also try a label that moves only in its mean. Without it, a fifth of the simulated shifts went unseen.
        bases.append(_MEAN_SD * _effects(strata, is_ordered=True)[:, :1])
    return [Prior(mixture, basis) for basis in bases]
