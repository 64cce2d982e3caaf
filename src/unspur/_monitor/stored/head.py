"""The head of an adapted classifier: p(y | x) ∝ Σ_z π(y, z) · p(s, t | y, z).

s and t are the model's scores of the label and of the nuisance, and π is the batch's share in each cell.
"""

import numpy as np

from ..._data.task import as_scores, log_probabilities
from ..._learners.lbfgs import minimise
from ..._learners.linear import LinearModel
from ..._records import record

_MAX_ROWS = 6000
_ASSOCIATIONS = (1.0, 0.0, -1.0)  # the multiples of the training association to which the blend is fitted
_PRIOR_BLEND, _PRIOR_ROWS = (0.5, 0.5, 1.0), 2


@record("mixture-head")
class MixtureHead:
    """A linear head, plus a weighted sum of the logits of a few mixtures."""

    linear: LinearModel
    likelihoods: LinearModel  # the cells' log-likelihoods
    log_shares: np.ndarray  # each mixture's table of log p(z | y)
    factors: np.ndarray  # each mixture's weight

    def scores(self, parts: np.ndarray) -> np.ndarray:
        likelihoods = self.likelihoods.scores(parts)
        logits = [mixture_logits(likelihoods, table) for table in self.log_shares]
        return self.linear.scores(parts) + np.tensordot(self.factors, logits, 1)


Head = LinearModel | MixtureHead


@record("adaptation")
class Adaptation:
    """An adapted model as it was trained. Every later adaptation starts from this."""

    head: LinearModel
    scores: np.ndarray  # of the held-out rows
    learner: str


def mixture_logits(likelihoods: np.ndarray, log_shares: np.ndarray) -> np.ndarray:
    """log Σ_z p(z | y) · p(s, t | y, z), as scores under equal class shares."""
    logs = likelihoods.reshape(len(likelihoods), *log_shares.shape) + log_shares
    top = logs.max(axis=2, keepdims=True)
    return as_scores(np.log(np.exp(logs - top).sum(axis=2)) + top[..., 0])


def log_conditional(shares: np.ndarray) -> np.ndarray:
    """log p(z | y)"""
    return np.log((shares / shares.sum(axis=1, keepdims=True)).clip(1e-12))


def log_lift(shares: np.ndarray) -> np.ndarray:
    """log p(y, z) / p(y) p(z), which is the association."""
    return np.log(shares / independent(shares))


def independent(shares: np.ndarray) -> np.ndarray:
    """p(y) p(z)"""
    return np.outer(shares.sum(axis=1), shares.sum(axis=0))


def fit_blend(
    final: np.ndarray, likelihoods: np.ndarray, cells: np.ndarray, in_cell: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """The weights of three logits, followed by an intercept, by logistic regression under a few simulated shifts.

    The logits are the model's `final` one, the mixture's under independence, and what the association adds to that.
    The Gaussians are only roughly right, so the model's own often gets much of the weight. `in_cell` is each row's
    share of its cell.
    """
    rows = slice(None, None, len(cells) // _MAX_ROWS + 1)
    final, likelihoods, cells, in_cell = final[rows], likelihoods[rows], cells[rows], in_cell[rows]
    unassociated, association = independent(shares), log_lift(shares)
    tables = [log_conditional(unassociated * np.exp(times * association)) for times in _ASSOCIATIONS]
    neutral = mixture_logits(likelihoods, log_conditional(unassociated))
    gains = [mixture_logits(likelihoods, table) - neutral for table in tables]
    logits = np.concatenate([np.stack([final, neutral, gain], axis=2) for gain in gains])
    classes = np.tile(cells // shares.shape[1], len(tables))
    weights = np.concatenate([np.exp(table).ravel()[cells] * in_cell for table in tables])
    weights /= np.bincount(classes, weights)[classes] * len(np.unique(classes))
    truth, ridge = np.eye(len(shares))[classes], _PRIOR_ROWS * (weights @ weights) * len(tables)
    prior = np.append(_PRIOR_BLEND, np.zeros(final.shape[1]))

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_probabilities(logits @ point[:3] + point[3:])
        errors = (weights[:, None] * (np.exp(logs) - truth))[:, -final.shape[1] :]
        gradient = np.append(errors.ravel() @ logits.reshape(-1, 3), errors.sum(axis=0))
        gap = point - prior
        return ridge * gap @ gap / 2 - weights @ (logs * truth).sum(axis=1), gradient + ridge * gap

    return minimise(loss, prior, gtol=1e-3)
