"""From a batch's shares, and perhaps a few of its labels, to a head for that batch."""

from dataclasses import replace

import numpy as np

from .._data.label import Label
from .._data.table import row_blocks
from .._learners.lbfgs import minimise
from .._learners.linear import LinearModel
from .shares import Moments, Shares
from .stored.head import Head, MixtureHead, log_within
from .stored.mixture import Mixture

_ENOUGH_INFORMATION = 0.8  # from which nothing is held back, since the shares have been shrunk already
_DOUBT = 0.5
_LEAST_OFFSET, _LEAST_OFFSET_OF_VALUES = (
    0.3,
    0.15,
)  # standard deviations: of logits, and in those of the errors


def adapted_head(shares: Shares, head: LinearModel) -> Head:
    """It is `head` as far as the batch says nothing of the association."""
    mixture, trust = shares.mixture, min(shares.information / _ENOUGH_INFORMATION, 1)
    if not len(mixture.blend):
        new = _least_squares(mixture, shares.value.ravel()).widened(len(head.coef))
        return LinearModel(
            head.coef + trust * (new.coef - head.coef),
            head.intercept + trust * (new.intercept - head.intercept),
        )
    (own, neutral, tied), intercept = trust * mixture.blend[:3], trust * mixture.blend[3:]
    own += 1 - trust
    # An association that chance could explain is more likely none, and following it only adds noise.
    tied *= shares.evidence**2 / (shares.evidence**2 + _DOUBT)
    table = shares.value
    return MixtureHead(
        LinearModel(own * head.coef, own * head.intercept + intercept),
        mixture.gaussians.likelihoods.widened(len(head.coef)),
        np.stack([log_within(np.tile(table.sum(axis=0), (len(table), 1))), log_within(table)]),
        np.array([neutral - tied, tied]),
    )


def _least_squares(mixture: Mixture, shares: np.ndarray) -> LinearModel:
    """Of the label on the scores, from their moments under these shares."""
    gaussians = mixture.gaussians
    centre = shares @ gaussians.means
    covariance = gaussians.covariance + ((gaussians.means - centre).T * shares) @ (gaussians.means - centre)
    white = replace(gaussians, covariance=covariance).whitening
    coef = white @ (white.T @ covariance[:-1, -1:])
    return LinearModel(coef, centre[-1:] - centre[:-1] @ coef)


def labelled_moments(mixture: Mixture, parts: np.ndarray, strata: np.ndarray) -> list[Moments]:
    """Rows of a known stratum show its bins far better than unlabelled ones do."""
    found = []
    for stratum, count in zip(*np.unique(strata, return_counts=True), strict=True):
        total = sum(mixture.moments_of(block).sum(axis=0) for block in row_blocks(parts[strata == stratum]))
        found.append(Moments(np.divide(total, count), count, stratum))
    return found


def with_offset(
    head: Head, scores: np.ndarray, label: Label, prior: np.ndarray | None, variance: float
) -> Head:
    """Refit the intercept to some labelled rows' `scores`, under a normal prior with this variance.

    For values, that is in units of the errors' variance.
    """
    if prior is None:
        offset = np.sum(label.values[:, None] - scores, axis=0) / (len(label) + 1 / variance)
    else:
        truth = np.eye(len(prior))[label.values]

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            found = label.task.predictions(scores + point, prior).clip(1e-300)
            gradient = (found - truth).sum(axis=0)[-len(point) :] + point / variance
            return float(point @ point / variance / 2 - (truth * np.log(found)).sum()), gradient

        offset = minimise(loss, np.zeros(scores.shape[1]), gtol=1e-4)
    linear = head.linear if isinstance(head, MixtureHead) else head
    linear = replace(linear, intercept=linear.intercept + offset)
    return replace(head, linear=linear) if isinstance(head, MixtureHead) else linear


def offset_variance(scores: np.ndarray, label: Label, bins: np.ndarray, prior: np.ndarray | None) -> float:
    """How far the known sites' intercepts lie apart, beyond chance. As `with_offset` takes it."""
    if prior is None:
        errors = label.values[:, None] - scores
        errors, curvature, least = errors / (errors.std() or 1), np.ones_like(errors), _LEAST_OFFSET_OF_VALUES
    else:
        found = label.task.predictions(scores, prior)[:, -scores.shape[1] :]
        errors = np.eye(len(prior))[label.values][:, -scores.shape[1] :] - found
        curvature, least = found * (1 - found), _LEAST_OFFSET
    sums, weights = (np.array([np.bincount(bins, own) for own in each.T]) for each in (errors, curvature))
    # Each site's offset is one Newton step. Sites count alike once they are known to about a third.
    say = weights / (weights + 10)
    excess = (sums**2 - weights) / weights.clip(1e-9) ** 2
    return max(float((say * excess).sum() / say.sum()), least**2)


def likely_parts(mixture: Mixture, head: LinearModel, scores: np.ndarray, label: Label) -> np.ndarray:
    """A draw of each held-out row's [s, t], given its cell, its label and its final score. The real ones are gone."""
    gaussians, width = mixture.gaussians, mixture.gaussians.width
    drawn = gaussians.means[mixture.cells_of(label)] + gaussians.noise(len(label))
    known, seen = (
        np.zeros((drawn.shape[1], scores.shape[1] + drawn.shape[1] - width)),
        scores - head.intercept,
    )
    known[:width, : scores.shape[1]] = head.coef[:width]
    if not label.task.has_classes:
        known[-1, -1], seen = 1, np.column_stack([seen, label.values])
    gain = np.linalg.pinv(known.T @ gaussians.covariance @ known, rcond=1e-9) @ known.T @ gaussians.covariance
    return (drawn + (seen - drawn @ known) @ gain)[:, :width]
