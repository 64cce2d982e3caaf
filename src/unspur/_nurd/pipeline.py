"""A fit, from top to bottom.

    read_rows ──► randomise ──► backend.cross_fit ──► head_path ──► choose the strength ──► Result
      Rows          Plan          CrossFitted

The plain and the reweighted baselines branch off at the plan, so that they get the same rows, folds and learner.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from .._audit.decision import is_affordable
from .._audit.provenance import Provenance
from .._audit.removed_signal import warn_if_signal_was_removed
from .._data.schema import Schema
from .._data.table import has_columns
from .._errors import UnspurError, warn
from .._learners.folds import covered_rows
from .._learners.linear import LinearModel
from .._learners.sampling import subsampling_level
from .._mixture.cells import mixture_bins
from .._nuisance.directions import residuals
from .._nuisance.weights import randomize, with_equal_classes
from .._seeds import draw_seed
from ..metrics._catalogue import choose_metric
from .backend import Backend, CrossFitted, CrossFittedForNuRD, Plan
from .diagnostics import warn_of_result, warn_of_rows
from .head import (
    HeadRows,
    calibrated_in_the_large,
    calibrating_head,
    head_path,
    head_rows,
    nested_scores,
    sharpened,
)
from .predictor import Predictor
from .result import Fit, HeldOut, MixtureRows, Result
from .rows import Rows, Settings
from .strength import SelectionRows
from .watch import ranges_of

_LEAST_CORRECTION = 0.03  # of a logit; a smaller one is not worth predicting every row for


def fit(rows: Rows, settings: Settings, backend: Backend) -> Result:
    plan = randomise(rows, settings, backend)
    result = fit_nurd(plan) if settings.method == "NuRD" else fit_baseline(plan, settings.method)
    if plan.max_price is not None and not _is_affordable(plan, result.nested()[0].fit.held_out.scores):
        warn(over_the_price(settings.method, plan.max_price))
        result = fit_baseline(plan, "plain")
    warn_of_result(result, plan)
    if result.fit.method == "NuRD" and rows.reference is not None:
        own, path = result.fit.held_out, result.nested(with_path=True)[1]
        warn_if_signal_was_removed(own.label, own.sample_weight, own.bins, [*path.values()] or [own.scores])
    return result


def randomise(rows: Rows, settings: Settings, backend: Backend) -> Plan:
    """Find the weights under which the label and the nuisance are independent, and deal the rows into folds."""
    strength, prior = settings.fixed_strength, rows.label.prior(settings.class_prior, rows.sample_weight)
    seed = draw_seed(settings.random_state)
    person = rows.person
    try:
        randomization = randomize(
            rows.label,
            rows.nuisance,
            rows.groups,
            rows.sample_weight,
            seed,
            penalised=strength != 0,
            has_whole_groups=rows.population is None,
        )
    except UnspurError as error:
        if person is None:
            raise
        raise UnspurError(
            f"No data can tell the label from this nuisance. {person.advice(is_nuisance=True)}"
        ) from error
    warn_of_rows(rows)
    bins = randomization.association.bins
    cells = rows.label.strata()[0] * len(bins.names) + bins.codes
    folds = backend.folds(rows, settings.cv, cells, randomization.weights, seed)
    plan = Plan(
        rows,
        backend,
        None,
        randomization,
        folds,
        settings.cv is not None,
        cells,
        seed,
        strength,
        prior,
        settings.metric,
        settings.max_price,
    )
    randomization = backend.reweigh(plan)
    for notice in randomization.notices if person is None else [person.advice(is_nuisance=True)]:
        warn(notice)
    return replace(plan, randomization=randomization, encoded=backend.encode(rows))


def fit_nurd(plan: Plan) -> Result:
    """Cross-fit scores of the label and of the nuisance, then fit the head that takes the one out of the other."""
    fitted = plan.backend.cross_fit(plan)
    if fitted.trained_head is not None:
        return _result(plan, "NuRD", fitted, *fitted.trained_head)
    rows = head_rows(plan, fitted)
    heads = head_path(rows, rows.strengths if plan.strength is None else (plan.strength,))
    strength = _choose_strength(plan, rows, heads) if len(heads) > 1 else next(iter(heads))
    head = _for_the_mean_of_folds(plan, fitted, rows, heads[strength])
    return replace(_result(plan, "NuRD", fitted, head, strength), head_rows=rows)


def _for_the_mean_of_folds(
    plan: Plan, fitted: CrossFittedForNuRD, rows: HeadRows, head: LinearModel
) -> LinearModel:
    """The sharpened head, with its mean prediction brought back to the observed rate.

    Sharpening can overstate a rare class by a third. The model's own scores of its training rows show by how much,
    once their class means, which it may have memorised, are replaced by the held-out ones. The right intercept lies
    between the present one and that for single folds' scores.
    """
    head = sharpened(head, rows, fitted.probes)
    on = partial(
        calibrated_in_the_large, head, label=rows.label, sample_weight=rows.sample_weight, groups=rows.groups
    )
    furthest = on(rows.scores).intercept
    if np.abs(furthest - head.intercept).max() < _LEAST_CORRECTION:
        return head
    own = fitted.predictor.parts(plan.backend.inputs(plan))[covered_rows(plan.folds), : len(head.coef)]
    label = rows.label.compact()
    own = rows.scores - residuals(rows.scores - own, label, rows.weights)
    return replace(head, intercept=np.median([head.intercept, on(own).intercept, furthest], axis=0))


def _choose_strength(plan: Plan, rows: HeadRows, heads: dict[float, LinearModel]) -> float:
    """By the decision rule, among those within the price. If none is, the mildest."""
    strengths = list(heads)
    if plan.max_price is not None:
        path = nested_scores(rows, rows.strengths)
        strengths = [each for each in strengths if _is_affordable(plan, path[each])] or strengths[:1]
    association = plan.randomization.association.take(covered_rows(plan.folds))
    selection = SelectionRows(
        rows.label,
        association.bins,
        association.statistic if association.bins.kind == "levels" else rows.directions.positions,
        rows.worth * rows.sample_weight / rows.sample_weight.mean(),
        rows.weights,
        rows.groups,
        choose_metric(plan.metric, rows.label),
        plan.prior,
    )
    chosen, beats_constant = selection.choose(
        [heads[each].scores(rows.scores).astype("f4") for each in strengths]
    )
    if not beats_constant:
        warn(
            f"At no strength does the model clearly beat a constant prediction in the bounded worst case of "
            f"{plan.rows.nuisance.name}, so the strength was chosen by today's score alone."
        )
    return strengths[chosen]


def _is_affordable(plan: Plan, scores: np.ndarray) -> bool:
    """Whether these held-out scores lose no more than `max_price` today, against the plain model's."""
    plain = fit_baseline(plan, "plain").fit.held_out
    metric = choose_metric(plan.metric, plain.label)
    own_today, plain_today = (
        metric.value(
            plain.label, plain.prediction("", each, plan.prior).values, plain.sample_weight, plan.prior
        )
        for each in (scores, plain.scores)
    )
    return is_affordable(own_today, plain_today, plan.max_price)


def over_the_price(method: str, max_price: float) -> str:
    return (
        f"The {method} model loses more than max_price (--max-price), {max_price:g}, against the plain model today. "
        "So the plain model was taken, which may lean on the nuisance."
    )


def fit_baseline(plan: Plan, method: str) -> Result:
    """The "plain" or the "reweighted" model. Each is fitted once for a plan."""
    if method not in plan.baselines:
        fitted, head = cross_fit_baseline(plan, method)
        fitted = plan.backend.with_nuisance_score(plan, fitted)
        plan.baselines[method] = _result(plan, method, fitted, head.widened(fitted.scores.shape[1]), 0.0)
    return plan.baselines[method]


def cross_fit_baseline(plan: Plan, method: str) -> tuple[CrossFitted, LinearModel]:
    """The learner on the label alone, "plain", "reweighted" or "subsampled", and the head that calibrates it."""
    rows, covered = plan.rows, covered_rows(plan.folds)
    weights = rows.sample_weight if method == "plain" else plan.randomization.weights
    balanced, sampling = with_equal_classes(weights, rows.label, rows.groups), "none"
    if method == "subsampled":
        # No row is drawn twice, so a very rare class falls short of its share.
        counts = None if rows.population is None else rows.population.counts
        each = 1 if counts is None else counts
        weights, sampling = (
            np.minimum(balanced, each * subsampling_level(balanced / each, counts)),
            "subsample",
        )
    fitted = plan.backend.cross_fit_label(plan, weights, sampling, f"Comparing with the {method} fit")
    # Calibration gives logits under equal classes, whatever prior the learner's own scores carry.
    scores, label = fitted.scores[covered], rows.label.take(covered)
    head = calibrating_head(scores, label, balanced[covered])
    return fitted, calibrated_in_the_large(
        head, scores, label, rows.sample_weight[covered], rows.groups[covered]
    )


def _result(plan: Plan, method: str, fitted: CrossFitted, head: LinearModel, strength: float) -> Result:
    rows, population = plan.rows, plan.rows.population
    floor = -np.inf if population and population.has_negatives else rows.label.task.floor(rows.label.values)
    provenance = Provenance.of(rows.hashes, rows.nuisance)
    if population:
        provenance = replace(provenance, sketch=Provenance.of(population.lowest_hashes, rows.nuisance).sketch)
    covered, held_out = covered_rows(plan.folds), _held_out(plan, fitted, head)
    label, weights = held_out.label, held_out.sample_weight
    bins = mixture_bins(label, plan.binning_search.nuisance, plan.randomization.association.take(covered))
    worth = plan.randomization.dependence.row_shares(len(rows.label))[covered]
    # Networks score a batch one at a time, as they did the held-out rows.
    folds = _fold_of_rows(plan)[covered] if isinstance(fitted.predictor, Predictor) else None
    for_mixture = MixtureRows(
        fitted.scores[covered],
        held_out.scores,
        label,
        bins,
        weights,
        worth,
        folds,
        rows.given_groups is not None,
    )
    inputs, encoder = plan.backend.inputs(plan), fitted.predictor.encoder
    saved = Fit(
        columns=_schema(rows, fitted) if has_columns(rows.features) else None,
        predictor=plan.backend.with_head(fitted.predictor, head, floor),
        classes=rows.label.classes,
        class_prior=plan.prior,
        strength=strength,
        effective_sample_size=_effective_size(plan, method),
        n_duplicates=rows.n_duplicates,
        nuisance_kinds=rows.nuisance.kinds,
        learner=fitted.learner,
        held_out=held_out,
        provenance=provenance,
        reference=rows.reference,
        method=method,
        ranges=ranges_of(inputs, covered, for_mixture, encoder, plan.backend.reader),
        base_score=getattr(plan.backend, "base_score", ()),
    )
    return Result(
        saved, fitted.frozen_encoder, fitted.generator, plan.randomization.weights, None, for_mixture
    )


def _fold_of_rows(plan: Plan) -> np.ndarray:
    folds = np.zeros(len(plan.rows.label), np.int32)
    for at, (_, held_out) in enumerate(plan.folds):
        folds[held_out] = at
    return folds


def _schema(rows: Rows, fitted: CrossFitted) -> Schema:
    embedded = None if fitted.frozen_encoder is None else fitted.predictor.encoded_names
    return Schema.of(rows.features, rows.ids).with_kinds(fitted.predictor.encoder, embedded, rows.features)


def _held_out(plan: Plan, fitted: CrossFitted, head: LinearModel) -> HeldOut:
    rows, covered, search = plan.rows, covered_rows(plan.folds), plan.binning_search
    scores = head.scores(fitted.scores[covered])
    is_part = rows.population is not None or len(covered) < len(rows.label)
    return HeldOut(
        label=search.label,
        scores=scores,
        bins=search.bins,
        nuisance_name=rows.nuisance.name,
        groups=rows.groups[covered],
        sample_weight=rows.sample_weight[covered],
        alone={},
        of_rows=rows.n_in_all if is_part else None,
    ).scored(scores, search)


def _effective_size(plan: Plan, method: str) -> float:
    rows, weights = plan.rows, plan.randomization.weights
    if method == "plain":
        return float(rows.n_in_all)
    if rows.population is None:
        return plan.randomization.effective_size
    return float(
        weights.sum() ** 2 / (weights**2 / rows.population.counts).sum() * rows.n_in_all / len(weights)
    )
