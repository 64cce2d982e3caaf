"""The head of an adapted classifier: p(y | x) ∝ Σ_z π(y, z) · p(s, t | y, z), for the batch's shares π."""

import numpy as np

from ..._data.task import as_scores, log_probabilities
from ..._learners.lbfgs import minimise
from ..._learners.linear import LinearModel
from ..._records import record

_TRIED = (1.0, 0.0, -1.0)  # multiples of today's association
_MOST_ROWS = 6000
_USUAL_BLEND, _RIDGE_ROWS = (0.5, 0.5, 1.0), 2
_LEAST_WORTH = 20  # rows in a cell, below which it gets less than its share of the say


@record("mixture-head")
class MixtureHead:
    linear: LinearModel
    likelihoods: LinearModel  # of the cells
    log_shares: np.ndarray  # a table by class and bin for each of a few mixtures
    factors: np.ndarray  # of those mixtures' logits

    def scores(self, parts: np.ndarray) -> np.ndarray:
        likelihoods = self.likelihoods.scores(parts)
        terms = zip(self.factors, self.log_shares, strict=True)
        return sum(
            (factor * mixed_logits(likelihoods, logs) for factor, logs in terms), self.linear.scores(parts)
        )


Head = LinearModel | MixtureHead


@record("adaptation")
class Adaptation:
    """What an adapted model was before, from which it is adapted the next time."""

    head: LinearModel
    scores: np.ndarray  # of the held-out rows
    learner: str


def mixed_logits(likelihoods: np.ndarray, log_shares: np.ndarray) -> np.ndarray:
    """Under equal classes."""
    logs = likelihoods.reshape(len(likelihoods), *log_shares.shape) + log_shares
    top = logs.max(axis=2, keepdims=True)
    return as_scores(np.log(np.exp(logs - top).sum(axis=2)) + top[..., 0])


def log_within(shares: np.ndarray) -> np.ndarray:
    """log p(z | y)"""
    return np.log((shares / shares.sum(axis=1, keepdims=True)).clip(1e-12))


def association_of(shares: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """log p(y, z) / p(y) p(z). A row is added to each cell, or one or two would make any tie look huge."""
    independent = np.outer(shares.sum(axis=1), shares.sum(axis=0)) / shares.sum()
    row = shares.sum() / sizes.sum()
    return np.log((shares + row) / (independent + row))


def fit_blend(
    final: np.ndarray,
    likelihoods: np.ndarray,
    cells: np.ndarray,
    in_cell: np.ndarray,
    shares: np.ndarray,
    sizes: np.ndarray,
) -> np.ndarray:
    """The weights of three logits, and then an intercept, that do best with today's tie, none, and the reverse.

    They are the model's own, the mixture's without association, and what an association adds to that. The
    Gaussians are only roughly right, so the model's own often deserves much of the say.
    """
    rows = slice(None, None, len(cells) // _MOST_ROWS + 1)
    final, likelihoods, cells, in_cell = final[rows], likelihoods[rows], cells[rows], in_cell[rows]
    bins, association = shares.sum(axis=0), association_of(shares, sizes)
    # Thin cells are held back, in the shifts that are tried as in their rows' weights.
    trusted = bins * (sizes / (sizes + _LEAST_WORTH)).reshape(shares.shape) + 1e-9
    tables = [log_within(trusted * np.exp(times * association)) for times in _TRIED]
    logits = [mixed_logits(likelihoods, table) for table in tables]
    neutral = mixed_logits(likelihoods, log_within(np.tile(bins, (len(shares), 1))))
    terms = np.concatenate([np.stack([final, neutral, own - neutral], axis=2) for own in logits])
    target = np.tile(cells // len(bins), len(tables))
    weights = np.concatenate([np.exp(table).ravel()[cells] * in_cell for table in tables])
    weights /= np.bincount(target, weights)[target] * len(np.unique(target))
    truth, ridge = np.eye(len(shares))[target], _RIDGE_ROWS * (weights @ weights) * len(tables)
    usual = np.append(_USUAL_BLEND, np.zeros(final.shape[1]))

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_probabilities(terms @ point[:3] + point[3:])
        errors = (weights[:, None] * (np.exp(logs) - truth))[:, -final.shape[1] :]
        gradient = np.append(errors.ravel() @ terms.reshape(-1, 3), errors.sum(axis=0))
        gap = point - usual
        return ridge * gap @ gap / 2 - weights @ (logs * truth).sum(axis=1), gradient + ridge * gap

    if (blend := minimise(loss, usual, gtol=1e-3))[0] < 0:
        # Subtracting the model's own logit fits these three shifts, and fails beyond them.
        terms[..., 0], usual[:2] = 0, (0, 1)
        blend = minimise(loss, usual, gtol=1e-3)
    return blend
