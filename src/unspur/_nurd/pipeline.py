"""A fit, from top to bottom.

    read_rows ──► make_plan ──► backend.cross_fit ──► head_path ──► choose the strength ──► Result
      Rows          Plan          CrossFitted

The plain and the reweighted baselines branch off at the plan, so that they get the same rows, folds and learner.
These stages return their notices for the user, and the estimator issues them as warnings.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from .._data.numbers import warn_of_training_sentinels
from .._data.schema import Schema
from .._data.table import has_columns
from .._errors import UnspurError
from .._learners.folds import covered_rows
from .._learners.linear import LinearModel
from .._learners.sampling import subsampling_level
from .._monitor.stored.mixture import MixtureRows, mixture_bins
from .._monitor.stored.ranges import ranges_of
from .._nuisance.directions import residuals
from .._nuisance.weights import randomize, with_equal_classes
from .._seeds import draw_seed
from .._shift.catalogue import choose_metric
from .._shift.decision import is_affordable
from .backend import Backend, CrossFitted, CrossFittedForNuRD, Plan
from .diagnostics import result_notices, row_notices
from .head import (
    HeadRows,
    calibrated_in_the_large,
    calibrating_head,
    head_path,
    head_rows,
    nested_scores,
    sharpened,
    target_rates,
)
from .predictor import Predictor
from .provenance import Provenance
from .result import Fit, HeldOut, Result
from .rows import Rows, Settings
from .strength import SelectionRows

_LEAST_CORRECTION = 0.03  # of a logit; a smaller one does not justify predicting every training row


def fit(plan: Plan) -> tuple[Result, list[str]]:
    """Fit the method that the estimator asks for, or the plain one if that exceeds `max_price`. Also gives notices."""
    method = plan.method
    # The check that an inferred nuisance has not removed the signal looks at every strength.
    result = fit_methods(plan, [method], with_path=plan.rows.reference is not None)[method]
    if plan.max_price is None or _affordable(plan, {result.fit.strength: result.fit.held_out.scores}):
        return result, result_notices(result, plan)
    plain = _plain_result(plan)
    return plain, [*result.notices, over_the_price(method, plan.max_price), *result_notices(plain, plan)]


def fit_methods(plan: Plan, methods: Sequence[str], with_path: bool = False) -> dict[str, Result]:
    """The result of each of "NuRD", "reweighted" and "plain" that is named. None is fitted twice on one plan.

    `with_path` also gives NuRD's result its held-out scores at the strengths that were not chosen.
    """
    for method in methods:
        if method not in plan.results:
            result = _fit_nurd(plan, with_path) if method == "NuRD" else _fit_baseline(plan, method)
            plan.results[method] = result
    return {method: plan.results[method] for method in methods}


def make_plan(rows: Rows, settings: Settings, backend: Backend) -> Plan:
    """Find the weights under which the label and the nuisance are independent, and assign the rows to folds."""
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
    warn_of_training_sentinels(rows.features, rows.label, rows.given_nuisance)
    bins = randomization.association.bins
    cells = rows.label.strata()[0] * len(bins.names) + bins.codes
    folds = backend.folds(rows, settings.cv, cells, randomization.weights, seed)
    plan = Plan(
        rows=rows,
        backend=backend,
        encoded=None,
        randomization=randomization,
        folds=folds,
        has_users_folds=settings.cv is not None,
        cells=cells,
        seed=seed,
        method=settings.method,
        strength=strength,
        prior=prior,
        metric=settings.metric,
        max_price=settings.max_price,
    )
    randomization = backend.reweigh(plan)
    of_weights = randomization.notices if person is None else [person.advice(is_nuisance=True)]
    notices = (*row_notices(rows), *of_weights)
    return replace(plan, randomization=randomization, encoded=backend.encode(rows), notices=notices)


def _fit_nurd(plan: Plan, with_path: bool) -> Result:
    """Cross-fit scores of the label and of the nuisance, then fit the head that takes the one out of the other."""
    fitted = plan.backend.cross_fit(plan)
    if fitted.trained_head is not None:
        return _result(plan, "NuRD", fitted, *fitted.trained_head)
    rows = head_rows(plan, fitted)
    heads = head_path(rows, rows.strengths if plan.strength is None else (plan.strength,))
    has_choice, path = len(heads) > 1, {}
    if (with_path and len(rows.strengths) > 1) or (has_choice and plan.max_price is not None):
        path = nested_scores(rows, tuple(sorted({*rows.strengths, *heads})))
    strength, notices = _choose_strength(plan, rows, heads, path) if has_choice else (next(iter(heads)), [])
    path = path or nested_scores(rows, (strength,))
    head = _for_the_mean_of_folds(plan, fitted, rows, heads[strength])
    result = _result(plan, "NuRD", fitted, head, strength)
    # The model's own head saw all of these rows, so the audit gets the scores of cross-fitted heads.
    held_out = replace(result.fit.held_out, scores=path[strength])
    return replace(result, fit=replace(result.fit, held_out=held_out), path=path, notices=tuple(notices))


def _for_the_mean_of_folds(
    plan: Plan, fitted: CrossFittedForNuRD, rows: HeadRows, head: LinearModel
) -> LinearModel:
    """The sharpened head, with its mean prediction brought back to the observed rate.

    Sharpening can overstate a rare class by a third. The model's own scores of its training rows show by how much,
    once their class means, which it may have memorised, are replaced by the held-out ones. The right intercept lies
    between the present one and that for single folds' scores.
    """
    head = sharpened(head, rows, fitted.probes)
    rates = target_rates(rows.label, rows.sample_weight, rows.groups)

    def intercept_for(scores: np.ndarray) -> np.ndarray:
        return calibrated_in_the_large(head, scores, rows.label, rows.sample_weight, rates).intercept

    furthest = intercept_for(rows.scores)
    if np.abs(furthest - head.intercept).max() < _LEAST_CORRECTION:
        return head
    own = fitted.predictor.parts(plan.backend.inputs(plan))[covered_rows(plan.folds), : len(head.coef)]
    label = rows.label.compact()
    own = rows.scores - residuals(rows.scores - own, label, rows.weights)
    return replace(head, intercept=np.median([head.intercept, intercept_for(own), furthest], axis=0))


def _choose_strength(
    plan: Plan, rows: HeadRows, heads: Mapping[float, LinearModel], path: Mapping[float, np.ndarray]
) -> tuple[float, list[str]]:
    """Apply the decision rule to the strengths within `max_price`, or else take the mildest. Also gives notices."""
    strengths = list(heads) if plan.max_price is None else _affordable(plan, path) or [min(heads)]
    association = plan.randomization.association.take(covered_rows(plan.folds))
    selection = SelectionRows(
        rows.label,
        association.bins,
        association.statistic if association.bins.kind == "levels" else rows.directions.positions,
        rows.effective_weights * rows.sample_weight / rows.sample_weight.mean(),
        rows.weights,
        rows.groups,
        choose_metric(plan.metric, rows.label),
        plan.prior,
    )
    chosen, beats_constant = selection.choose(
        [heads[each].scores(rows.scores).astype("f4") for each in strengths]
    )
    notice = (
        f"At no strength does the model clearly beat a constant prediction in the bounded worst case of "
        f"{plan.rows.nuisance.name}, so the strength was chosen by today's score alone."
    )
    return strengths[chosen], [] if beats_constant else [notice]


def _affordable(plan: Plan, path: Mapping[float, np.ndarray]) -> list[float]:
    """The strengths whose held-out scores lose no more than `max_price` today, against the plain model's."""
    plain = _plain_result(plan).fit.held_out
    metric = choose_metric(plan.metric, plain.label)

    def today(scores: np.ndarray) -> float:
        predictions = plain.prediction("", scores, plan.prior).values
        return metric.value(plain.label, predictions, plain.sample_weight, plan.prior)

    plain_today = today(plain.scores)
    return [
        each for each, scores in path.items() if is_affordable(today(scores), plain_today, plan.max_price)
    ]


def _plain_result(plan: Plan) -> Result:
    return fit_methods(plan, ["plain"])["plain"]


def over_the_price(method: str, max_price: float) -> str:
    return (
        f"The {method} model loses more than max_price (--max-price), {max_price:g}, against the plain model today. "
        "So the plain model was taken, which may lean on the nuisance."
    )


def _fit_baseline(plan: Plan, method: str) -> Result:
    """The "plain" or the "reweighted" model."""
    fitted, head = cross_fit_baseline(plan, method)
    fitted = plan.backend.with_nuisance_score(plan, fitted)
    return _result(plan, method, fitted, head.widened(fitted.scores.shape[1]), 0.0)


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
    rates = target_rates(label, rows.sample_weight[covered], rows.groups[covered])
    return fitted, calibrated_in_the_large(head, scores, label, rows.sample_weight[covered], rates)


def _result(plan: Plan, method: str, fitted: CrossFitted, head: LinearModel, strength: float) -> Result:
    rows, population = plan.rows, plan.rows.population
    floor = -np.inf if population and population.has_negatives else rows.label.task.floor(rows.label.values)
    provenance = Provenance.of(rows.hashes, rows.nuisance)
    if population:
        provenance = replace(provenance, sketch=Provenance.of(population.lowest_hashes, rows.nuisance).sketch)
    covered, held_out = covered_rows(plan.folds), _held_out(plan, fitted, head)
    label, weights = held_out.label, held_out.sample_weight
    bins = mixture_bins(label, plan.binning_search.nuisance, plan.randomization.association.take(covered))
    effective_weights = plan.randomization.dependence.row_shares(len(rows.label))[covered]
    # Networks score a batch one at a time, as they did the held-out rows.
    folds = _fold_of_rows(plan)[covered] if isinstance(fitted.predictor, Predictor) else None
    mixture_rows = MixtureRows(
        fitted.scores[covered],
        held_out.scores,
        label,
        bins,
        weights,
        effective_weights,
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
        ranges=ranges_of(inputs, covered, mixture_rows, encoder, plan.backend.reader.images),
        base_score=getattr(plan.backend, "base_score", ()),
    )
    return Result(saved, fitted.frozen_encoder, fitted.generator, plan.randomization.weights, mixture_rows)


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
        inferred_name=rows.nuisance.inferred_name,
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
