"""Does a variable's association with an outcome differ among sites?

The null model gives each site an intercept and each of the variable's bins one effect for all sites, in log odds for
an outcome of yes or no. So sites may differ in prevalence and in their mix of bins. Each site's score for a slope of
its own then goes into Cochran's Q. With two bins this is close to Breslow and Day's test.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit
from scipy.stats import ncx2

from .bins import cell_codes
from .heterogeneity import cochrans_q
from .independence import IndependenceResult, effective_weights
from .verdict import AUDIT_MARGIN, negligible

# With less information, such as under two expected events in a level, a site would only add a degree of freedom.
_LEAST_INFORMATION = 2
_MOST_STEPS, _TOLERANCE = 200, 0.01  # The tolerance is in standard errors.


class Interaction(NamedTuple):
    test: IndependenceResult  # Its effect is about the standard deviation, among sites, of a correlation.
    lowest: int  # the site whose slope is most clearly under the others'
    highest: int


@dataclass(frozen=True)
class CommonAssociation:
    """The null model's fit. Each table has a row for each site and a column for each bin."""

    effects: np.ndarray  # of the bins, up to a constant
    sizes: np.ndarray  # effective sample sizes
    information: np.ndarray
    residuals: np.ndarray  # summed
    squares: np.ndarray  # of the residuals, summed
    is_binary: bool

    @classmethod
    def fit(
        cls,
        outcome: np.ndarray,
        bins: np.ndarray,
        sites: np.ndarray,
        weights: np.ndarray,
        groups: np.ndarray | None,
    ) -> Self:
        """The outcome is booleans or values that vary. Bins and sites are codes from 0."""
        is_binary, shape = outcome.dtype == bool, (int(sites.max()) + 1, int(bins.max()) + 1)
        if groups is not None or np.ptp(weights):
            weights = effective_weights(outcome, bins, sites, weights, groups)
        else:
            weights = np.ones(len(bins))
        y = outcome.astype(float) if is_binary else (outcome - outcome.mean()) / outcome.std()
        cells = cell_codes(sites, bins, shape[1])
        sizes, sums, squares = (
            np.bincount(cells, each, shape[0] * shape[1]).reshape(shape)
            for each in (weights, weights * y, weights * y * y)
        )
        linear = np.zeros(shape)
        for step in range(_MOST_STEPS):  # Newton's steps, for the sites and the bins in turn
            means = expit(linear) if is_binary else linear
            information = sizes * means * (1 - means) if is_binary else sizes
            residuals = sums - sizes * means
            scores, totals = (
                each.sum(axis=step % 2, keepdims=True) for each in (residuals, information + 1e-12)
            )
            if step and (np.abs(scores) < _TOLERANCE * np.sqrt(totals)).all():
                break
            linear = linear + (scores / totals).clip(-1, 1)
        return cls(linear[0], sizes, information, residuals, squares - means * (sums + residuals), is_binary)

    @property
    def is_above_average(self) -> np.ndarray:
        """For each bin: whether it raises the outcome."""
        return self.effects > np.average(self.effects, weights=self.information.sum(axis=0) + 1e-12)

    def interaction(self, contrast: np.ndarray) -> Interaction | None:
        """Test whether the slope on this score of the bins differs by more than a negligible amount.

        None unless the score varies enough within two sites.
        """
        centres = self.information @ contrast / (self.information.sum(axis=1) + 1e-12)
        centred = contrast - centres[:, None]
        information = (self.information * centred**2).sum(axis=1)
        dispersion = 1 if self.is_binary else self.squares.sum(axis=1) / self.sizes.sum(axis=1).clip(1)
        # The model's variance is too small where a rare event occurs, and the empirical one where none does.
        variances = np.maximum(dispersion * information, (self.squares * centred**2).sum(axis=1))
        used = np.flatnonzero((information >= _LEAST_INFORMATION) & (variances > 1e-9))
        if len(used) < 2:
            return None
        scores, information, variances = (
            (self.residuals * centred).sum(axis=1)[used],
            information[used],
            variances[used],
        )
        q = cochrans_q(scores / information, variances / information**2)
        freedom, n_rows = len(used) - 1, self.sizes.sum()
        p_value = ncx2.sf(q, freedom, n_rows * negligible(AUDIT_MARGIN) ** 2)
        order = used[np.argsort(scores / np.sqrt(variances))]
        test = IndependenceResult(float(np.sqrt(max(q - freedom, 0) / n_rows)), float(p_value))
        return Interaction(test, int(order[0]), int(order[-1]))
