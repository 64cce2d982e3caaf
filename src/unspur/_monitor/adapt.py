"""`adapt`: a new head for the association in a batch, with an intercept from the batch's labels if it has any."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from .._data.label import Label
from .._data.table import row_blocks, take_rows
from .._errors import listing
from .._estimators.base import BaseNuRD, Estimator, backend_of, features_for, with_result
from .._learners.lbfgs import minimise
from .._learners.linear import LinearModel
from .._nurd.result import Result
from .._shift.catalogue import metric_for_task
from .._types import ArrayLike, Features
from .batch import UNKNOWN, Batch, Finding, Labelled, combined, examine
from .labels import find_placeholders, has_times, later_outcomes, read_later_labels
from .monitor import Monitor, is_empty, rows_by_code
from .posterior import Sample
from .reference import from_held_out
from .shares import Moments, Shares
from .sites import SiteReader
from .stored.gaussians import GaussianCells
from .stored.head import Adaptation, Head, MixtureHead, independent, log_conditional
from .stored.mixture import Mixture

# The least prior standard deviation of a new site's intercept: in logits, and in standard deviations of the errors.
_MIN_LOGIT_OFFSET, _MIN_VALUE_OFFSET = 0.3, 0.15
_SITE_PRECISION = 10  # Sites get about equal weight once their intercept's precision is above this.
# An adapted model must be no worse in either metric. The second of each pair is robust to one outlying label.
_CHECKED_BY = {
    "classification": ("neg_log_loss", "accuracy"),
    "regression": ("neg_mean_squared_error", "neg_mean_absolute_error"),
}


def adapted_to(
    model: Estimator, blocks: Iterable[tuple[Features, ArrayLike | None, Any]]
) -> tuple[Estimator, str]:
    """The adapted model, and a description of what was done. The blocks are as in `monitor_blocks`, without `by`."""
    monitor = from_held_out(model)
    fit = monitor.fit
    trained = fit.adaptation or Adaptation(fit.predictor.head, fit.held_out.scores, fit.learner)
    sites = SiteReader(model, monitor.mixture)
    batch = combined(_read_block(monitor, X, y, sites, table) for X, y, table in blocks if not is_empty(X))
    batch = batch.without_labels(find_placeholders(batch.labels, fit.held_out.label))
    assert model.result_.mixture is not None  # Unlike the monitor's, this one has the blend.
    finding = examine(batch, model.result_.mixture, monitor.ranges, _labelled_samples(monitor, batch))
    notes = [] if finding.verdict == "unfamiliar rows" else sites.notes(finding)
    for head, description in _candidates(monitor, trained, finding):
        if not len(batch.labels) or _is_no_worse(monitor, head, batch):
            adapted = with_result(model, _with_head(monitor, trained, head, batch.n_rows))
            return adapted, " ".join([description, *notes])
    return with_result(model, model.result_), (
        f"The model was not changed, since adapting it would do worse on the {len(batch.labels):,} labelled rows. "
        "If those labels are right, monitor says how far its score has moved."
    )


def _read_block(monitor: Monitor, X: Features, y: ArrayLike | None, sites: SiteReader, table: Any) -> Batch:
    features, bins = features_for(monitor.model, X), sites.bins(table)
    codes = np.full(features.shape[0], UNKNOWN) if bins is None else bins
    # A long batch is sampled by position, so its rows are sorted by hash to make their order irrelevant.
    order = np.argsort(backend_of(monitor.model).reader.hashes(features) + codes.astype(np.uint64))
    weights = np.ones(len(order))
    batch = monitor.batch(take_rows(features, order), None if bins is None else bins[order], weights)
    if y is None:
        return batch
    if has_times(monitor.model, y):
        y = later_outcomes(monitor.model, y, features, sites.values(table), 0 * codes, None)[0]
    rows, labels = read_later_labels(y, batch.n_rows, monitor.fit.held_out.label)
    if not len(rows):
        return batch
    return replace(
        batch, labelled=((labels, monitor.parts(take_rows(features, rows)), codes[rows], weights[rows]),)
    )


def _labelled_samples(monitor: Monitor, batch: Batch) -> Labelled:
    """Rows of a known stratum show its p(z | y) far better than unlabelled rows do."""
    mixture, held_out, bins = monitor.mixture, monitor.fit.held_out, batch.labelled_bins
    strata, is_known = (
        mixture.strata_of(batch.labels, held_out.label, held_out.sample_weight),
        bins >= 0,
    )

    def by_stratum(among: np.ndarray) -> Iterator[Sample]:
        for stratum, at in rows_by_code(strata[among]).items():
            sums = [mixture.moments_of(block).sum(axis=0) for block in row_blocks(batch.outputs[among[at]])]
            yield Sample.of(mixture, Moments(np.sum(sums, axis=0) / len(at), len(at)), stratum)

    every = list(by_stratum(np.arange(len(strata))))
    by_bin = [Sample.of_labels(mixture, strata[bins == at], at) for at in np.unique(bins[is_known]).tolist()]
    return Labelled(every, by_bin, list(by_stratum(np.flatnonzero(~is_known))) if by_bin else every)


def _candidates(monitor: Monitor, trained: Adaptation, finding: Finding) -> Iterator[tuple[Head, str]]:
    """The heads to try, in order of preference, with their descriptions."""
    is_familiar = finding.verdict != "unfamiliar rows"
    head = adapted_head(finding.shares, trained.head) if is_familiar else trained.head
    batch, description = finding.batch, _description(monitor, finding)
    # A new intercept would undo a balanced prior, which was chosen to move the threshold.
    if not len(batch.labels) or _is_balanced(monitor.model):
        yield head, description
        return
    held_out, prior = monitor.fit.held_out, monitor.fit.class_prior
    rows = f"{len(batch.labels):,} labelled rows"
    label = held_out.label.of_other_rows(batch.labels)
    variance = offset_variance(trained.scores, held_out.label, monitor.mixture.bins.codes, prior)

    def refitted(head: Head) -> Head:
        return with_offset(head, monitor.scores(batch.outputs, head), label, prior, variance)

    yield refitted(head), f"{description} Its intercept was set by {rows}."
    yield head, description
    reason = f"Following the shortcut would do worse on the {rows}"
    yield refitted(trained.head), f"{reason}, so only the model's intercept was set by them."


def adapted_head(shares: Shares, head: LinearModel) -> Head:
    """Move from `head` toward the best head for these shares, as far as the batch is informative."""
    mixture, step = shares.mixture, shares.trust
    if mixture.gaussians.includes_label:
        best = _least_squares(mixture.gaussians, shares.table.ravel()).widened(len(head.coef))
        coef = (1 - step) * head.coef + step * best.coef
        return LinearModel(coef, (1 - step) * head.intercept + step * best.intercept)
    (own, neutral, association), intercept = step * mixture.blend[:3], step * mixture.blend[3:]
    own += 1 - step
    # Shrink an association that chance could explain. Following it cost half a point where there was none.
    association *= shares.beyond_chance
    return MixtureHead(
        LinearModel(own * head.coef, own * head.intercept + intercept),
        mixture.gaussians.likelihoods.widened(len(head.coef)),
        np.stack([log_conditional(independent(shares.table)), log_conditional(shares.table)]),
        np.array([neutral - association, association]),
    )


def _least_squares(gaussians: GaussianCells, shares: np.ndarray) -> LinearModel:
    """Regress the label on the scores, from their means and covariance under these shares."""
    centre = shares @ gaussians.means
    covariance = gaussians.covariance + ((gaussians.means - centre).T * shares) @ (gaussians.means - centre)
    white = replace(gaussians, covariance=covariance).whitening
    coef = white @ (white.T @ covariance[:-1, -1:])
    return LinearModel(coef, centre[-1:] - centre[:-1] @ coef)


def offset_variance(scores: np.ndarray, label: Label, sites: np.ndarray, prior: np.ndarray | None) -> float:
    """The variance between the training sites' intercepts, as a random effect estimated by the method of moments.

    `prior` has the classes' shares. Without it the label is numeric, and the unit is the variance of the errors.
    """
    if prior is None:
        errors = label.values[:, None] - scores
        errors, curvature, least = errors / (errors.std() or 1), np.ones_like(errors), _MIN_VALUE_OFFSET
    else:
        probabilities = label.task.predictions(scores, prior)[:, -scores.shape[1] :]
        errors = label.task.design(label.values)[:, -scores.shape[1] :] - probabilities
        curvature, least = probabilities * (1 - probabilities), _MIN_LOGIT_OFFSET
    # One Newton step estimates a site's intercept as gradient / precision, with variance 1 / precision.
    gradients = np.array([np.bincount(sites, column) for column in errors.T])
    precisions = np.array([np.bincount(sites, column) for column in curvature.T])
    excess = (gradients**2 - precisions) / precisions.clip(1e-9) ** 2
    weights = precisions / (precisions + _SITE_PRECISION)
    return max(float((weights * excess).sum() / weights.sum()), least**2)


def with_offset(
    head: Head, scores: np.ndarray, label: Label, prior: np.ndarray | None, variance: float
) -> Head:
    """Refit the intercept to labelled rows with these `scores`, under a normal prior with the `offset_variance`."""
    if prior is None:
        offset = np.sum(label.values[:, None] - scores, axis=0) / (len(label) + 1 / variance)
    else:
        truth = label.task.design(label.values)

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            probabilities = label.task.predictions(scores + point, prior).clip(1e-300)
            gradient = (probabilities - truth).sum(axis=0)[-len(point) :] + point / variance
            return float(point @ point / variance / 2 - (truth * np.log(probabilities)).sum()), gradient

        offset = minimise(loss, np.zeros(scores.shape[1]), gtol=1e-4)
    if isinstance(head, LinearModel):
        return replace(head, intercept=head.intercept + offset)
    return replace(head, linear=replace(head.linear, intercept=head.linear.intercept + offset))


def _is_balanced(model: BaseNuRD) -> bool:
    return isinstance(prior := getattr(model, "class_prior", None), str) and prior == "balanced"


def _is_no_worse(monitor: Monitor, head: Head, batch: Batch) -> bool:
    """Whether this head does as well as the model's own on the labelled rows, also in the model's own metric."""
    model, label = monitor.model, monitor.fit.held_out.label.of_other_rows(batch.labels)
    weights = 1 / np.bincount(label.values)[label.values] if _is_balanced(model) else np.ones(len(label))
    scores = monitor.scores(batch.outputs), monitor.scores(batch.outputs, head)
    for name in {*_CHECKED_BY[label.task.name], model.metric} - {"auto"}:
        metric = metric_for_task(name, label.task.name)
        before, after = (metric.value(label, monitor.predictions(each, metric), weights) for each in scores)
        if not after >= before - 1e-12:
            return False
    return True


def _with_head(monitor: Monitor, trained: Adaptation, head: Head, n_rows: int) -> Result:
    """The model's result with this head, and with held-out scores to match, for `audit_` and `monitor`."""
    fit, scores, learner, adaptation = monitor.fit, trained.scores, trained.learner, None
    if head is not trained.head:
        label, cells = fit.held_out.label, monitor.held_out_cells
        parts = imputed_parts(monitor.mixture, trained.head, scores, label, cells)
        scores, adaptation = monitor.scores(parts, head), trained
        learner = f"{learner}, adapted to a batch of {n_rows:,} rows"
    predictor, held_out = fit.predictor.adapted(head), replace(fit.held_out, scores=scores)
    fit = replace(fit, predictor=predictor, held_out=held_out, learner=learner, adaptation=adaptation)
    return replace(monitor.model.result_, fit=fit, path={})


def imputed_parts(
    mixture: Mixture, head: LinearModel, scores: np.ndarray, label: Label, cells: np.ndarray
) -> np.ndarray:
    """Draw each held-out row's [s, t], which are not stored, given its cell, its label and its final score."""
    gaussians, width = mixture.gaussians, mixture.gaussians.width
    drawn = gaussians.means[cells] + gaussians.noise(len(cells))
    # What is observed is a linear function of the Gaussian variables, so conditioning on it is one Kalman update.
    mapping, observed = head.coef[:width], scores - head.intercept
    if gaussians.includes_label:
        mapping, observed = block_diag(mapping, 1), np.column_stack([observed, label.values])
    projected = mapping.T @ gaussians.covariance
    gain = np.linalg.pinv(projected @ mapping, rcond=1e-9) @ projected
    return (drawn + (observed - drawn @ mapping) @ gain)[:, :width]


def _description(monitor: Monitor, finding: Finding) -> str:
    held_out, rows = monitor.fit.held_out, f"{finding.batch.n_rows:,} rows"
    association = f"how {held_out.label.name} goes with {held_out.nuisance_name}"
    if finding.verdict == "unfamiliar rows":
        names = [each["name"] for each in monitor.departures(finding) if each["is_outside"]]
        examples = f", as in {listing(names, 3)}" if names else ""
        return (
            f"These {rows} are unfamiliar{examples}: no change in {association} explains them, and monitor says "
            "more. So the new model uses the features as it was trained to."
        )
    if not finding.shares.is_informative:
        return (
            f"These {rows} say little of {association}, so the new model stays near the one that was trained. It uses "
            "the shortcut on purpose only as far as they do."
        )
    return (
        f"The new model uses the shortcut on purpose: it follows {association} in these {rows}. It is worse on the "
        "rows that go against that, and fails if that changes again. Keep monitoring, and keep the first model."
    )
