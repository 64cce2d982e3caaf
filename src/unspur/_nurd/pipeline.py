"""A fit, from top to bottom.

    read_rows ──► make_plan ──► backend.cross_fit ──► head_path ──► choose the strength ──► Result
      Rows          Plan          CrossFitted

The plain and the reweighted baselines branch off at the plan, so that they get the same rows, folds and learner.
Reading the rows warns at once of odd input, since an error may follow. Every later stage returns its notices, and the
estimator issues them as warnings.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from .._data.schema import Schema
from .._data.table import has_columns
from .._errors import UnspurError
from .._learners.linear import LinearModel
from .._learners.sampling import subsampling_level
from .._learners.wrapped import cause_of
from .._monitor.stored.cells import mixture_bins, sole_number
from .._monitor.stored.mixture import MixtureRows
from .._monitor.stored.ranges import ranges_of
from .._nuisance.weights import randomize, with_equal_classes
from .._seeds import draw_seed
from .._shift.bins import cell_codes
from .._shift.catalogue import choose_metric
from .._shift.decision import is_affordable
from .backend import Backend, CrossFitted, Plan
from .diagnostics import result_notices, row_notices
from .folds import fold_notices
from .head import (
    HeadRows,
    by_rows,
    calibrated_in_the_large,
    calibrating_head,
    for_the_mean_of_folds,
    head_path,
    head_rows,
    nested_scores,
    target_rates,
)
from .offsets import with_final_offsets
from .predictor import Predictor
from .provenance import Provenance
from .result import Fallback, Fit, HeldOut, Result
from .rows import Rows, Settings
from .shortcut_evidence import evidence_notices
from .strength import SelectionRows


def make_plan(rows: Rows, settings: Settings, backend: Backend) -> Plan:
    """Find the weights under which the label and the nuisance are independent, and assign the rows to folds."""
    strength, prior = settings.fixed_strength, rows.label.prior(settings.class_prior, rows.sample_weight)
    seed = draw_seed(settings.random_state)
    use_groups = None if rows.person is None else rows.person.advice(is_nuisance=True)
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
        if use_groups is None:
            raise
        raise UnspurError(f"No data can tell the label from this nuisance. {use_groups}") from error
    bins = randomization.association.bins
    cells = cell_codes(rows.label.strata()[0], bins.codes, len(bins.names)).astype(np.int32)
    folds = backend.folds(rows, settings.cv, cells, randomization.weights, seed)
    notices = [*backend.notices(settings.method), *fold_notices(rows.label, folds), *row_notices(rows)]
    plan = Plan(
        rows=rows,
        backend=backend,
        encoded=None,
        randomization=randomization,
        folds=folds,
        cells=cells,
        seed=seed,
        method=settings.method,
        strength=strength,
        prior=prior,
        metric=settings.metric,
        max_price=settings.max_price,
    )
    randomization = backend.reweigh(plan)
    if not (rows.inference and rows.inference.failure):  # The error or the verdict then gives the cause.
        notices += randomization.notices if use_groups is None else [use_groups]
    return replace(plan, randomization=randomization, encoded=backend.encode(rows), notices=tuple(notices))


def fit(plan: Plan) -> tuple[Result, list[str]]:
    """Fit the method that the estimator asks for, or the plain one if that exceeds `max_price`. Also gives notices."""
    if plan.rows.inference and plan.method != "plain":
        plan.rows.inference.refuse_a_failure()
    result, notices = within_price(plan, plan.method)
    result = _with_fallback(plan, result)
    doubts = [] if result.fit.method == "plain" else evidence_notices(plan, result.fit.held_out)
    return result, [*notices, *result_notices(result, plan), *doubts]


def fit_methods(plan: Plan, methods: Sequence[str], with_path: bool = False) -> dict[str, Result]:
    """The result of each of "NuRD", "reweighted" and "plain" that is named.

    `with_path` also gives NuRD's result its held-out scores at the strengths that were not chosen.
    """
    return {each: _with_fallback(plan, _fit_method(plan, each, with_path)) for each in methods}


def within_price(plan: Plan, method: str) -> tuple[Result, list[str]]:
    """The method's result, or the plain one's with a notice if it exceeds `max_price`."""
    result = _fit_method(plan, method)
    if plan.max_price is None or _affordable(plan, {result.fit.strength: result.fit.held_out.scores}):
        return result, []
    return _fit_method(plan, "plain"), [*result.notices, over_the_price(method, plan.max_price)]


def _fit_method(plan: Plan, method: str, with_path: bool = False) -> Result:
    """The plan keeps the result, since `max_price`, a fallback and `compare` may all ask for the same one."""
    if method not in plan.results:
        plan.results[method] = _fit_nurd(plan, with_path) if method == "NuRD" else _baseline(plan, method)
    return plan.results[method]


def _fit_nurd(plan: Plan, with_path: bool) -> Result:
    """Cross-fit scores of the label and of the nuisance, then fit the head that takes the one out of the other."""
    fitted = plan.backend.cross_fit(plan)
    if fitted.trained_head is not None:
        return _result(plan, "NuRD", fitted, *fitted.trained_head)
    rows = head_rows(plan, fitted.scores, fitted.bases, fitted.weighting, fitted.working_scores)
    head, strength, path, notices = fit_head(plan, rows, with_path)

    def training_scores() -> np.ndarray:
        return fitted.predictor.parts(plan.backend.inputs(plan))[plan.covered, : rows.scores.shape[1]]

    head = for_the_mean_of_folds(head, rows, fitted.probes, training_scores)
    if fitted.working_scores is not None:
        fitted = with_final_offsets(fitted, plan)
    result = _result(plan, "NuRD", fitted, head, strength)
    # The model's own head saw all of these rows, so the audit gets the scores of cross-fitted heads. The monitor
    # keeps those of the model's own head, which is the one that will score later rows.
    return replace(result.with_held_out(path[strength]), path=path, notices=tuple(notices))


def fit_head(
    plan: Plan, rows: HeadRows, with_path: bool
) -> tuple[LinearModel, float, dict[float, np.ndarray], list[str]]:
    """The head, its strength, the scores of cross-fitted heads at that strength or at all, and notices."""
    heads = head_path(rows, rows.strengths if plan.strength is None else (plan.strength,))
    has_choice, path = len(heads) > 1, {}
    if (with_path and len(rows.strengths) > 1) or (has_choice and plan.max_price is not None):
        path = nested_scores(rows, tuple(sorted({*rows.strengths, *heads})))
    strength, notices = _choose_strength(plan, rows, heads, path) if has_choice else (next(iter(heads)), [])
    return heads[strength], strength, path or nested_scores(rows, (strength,)), notices


def _with_fallback(plan: Plan, result: Result) -> Result:
    """If the nuisance is kept, add the ordinary model for the rows in which it is new or missing."""
    if plan.rows.known is None:
        return result
    try:
        if (without := plan.without_nuisance) is None:
            return result
        # Where the nuisance is known, weights can be enough. Where it is not, a robust model needs NuRD's head.
        wanted = "plain" if result.fit.method == "plain" else "NuRD"
        ordinary = within_price(without, wanted)[0].fit
    except ValueError as error:  # Some of scikit-learn's estimators refuse a constant column.
        notice = (
            f"The learner cannot be fitted with a constant in place of {plan.rows.nuisance.name} ({cause_of(error)}), "
            "so no ordinary model stands in where that is new or missing. Fit one without keep_nuisance for such rows."
        )
        return replace(result, notices=(*result.notices, notice))
    is_known = plan.rows.known.is_known(plan.rows.features)[plan.covered, None]

    def merged(scores: np.ndarray) -> np.ndarray:
        return np.where(is_known, scores, ordinary.held_out.scores)

    fallback = Fallback(plan.rows.known, ordinary.predictor, ordinary.method, plan.typical_nuisance)
    if plan.max_price is not None and ordinary.method != wanted:
        notice = (
            f"Where {plan.rows.nuisance.name} is new or missing: {over_the_price(wanted, plan.max_price)}"
        )
        result = replace(result, notices=(*result.notices, notice))
    held_out = result.fit.held_out
    held_out = replace(held_out, scores=merged(held_out.scores), fallback_scores=ordinary.held_out.scores)
    path = {strength: merged(scores) for strength, scores in result.path.items()}
    return replace(result, fit=replace(result.fit, held_out=held_out, fallback=fallback), path=path)


def _choose_strength(
    plan: Plan, rows: HeadRows, heads: Mapping[float, LinearModel], path: Mapping[float, np.ndarray]
) -> tuple[float, list[str]]:
    """Apply the decision rule to the strengths within `max_price`, or else take the mildest. Also gives notices."""
    strengths = list(heads) if plan.max_price is None else _affordable(plan, path) or [min(heads)]
    association = plan.randomization.association.take(plan.covered)
    selection = SelectionRows(
        plan.held_out_cells,
        association.statistic if association.bins.kind == "levels" else rows.directions.positions,
        rows.effective_weights * rows.sample_weight / rows.sample_weight.mean(),
        rows.weights,
        choose_metric(plan.metric, rows.label),
        plan.prior,
    )
    candidates = [heads[each].scores(rows.scores).astype(np.float32) for each in strengths]
    chosen, beats_constant = selection.choose(candidates)
    notice = (
        f"At no strength does the model clearly beat a constant prediction in the bounded worst case of "
        f"{plan.rows.nuisance.name}, so the strength was chosen by today's score alone."
    )
    return strengths[chosen], [] if beats_constant else [notice]


def _affordable(plan: Plan, path: Mapping[float, np.ndarray]) -> list[float]:
    """The strengths whose held-out scores lose no more than `max_price` today, against the plain model's."""
    plain = _fit_method(plan, "plain").fit.held_out
    metric = choose_metric(plan.metric, plain.label)

    def today(scores: np.ndarray) -> float:
        predictions = plain.prediction("", scores, plan.prior).values
        return metric.value(plain.label, predictions, plain.sample_weight, plan.prior)

    plain_today = today(plain.scores)
    return [
        each for each, scores in path.items() if is_affordable(today(scores), plain_today, plan.max_price)
    ]


def over_the_price(method: str, max_price: float) -> str:
    return (
        f"The {method} model loses more than max_price (--max-price), {max_price:g}, against the plain model today. "
        "So the plain model was taken, which may lean on the nuisance."
    )


def _baseline(plan: Plan, method: str) -> Result:
    """The "plain" or the "reweighted" model."""
    fitted, head = cross_fit_baseline(plan, method)
    fitted = plan.backend.with_nuisance_score(plan, fitted)
    return _result(plan, method, fitted, head.widened(fitted.scores.shape[1]), 0.0)


def cross_fit_baseline(plan: Plan, method: str) -> tuple[CrossFitted, LinearModel]:
    """The learner on the label alone, "plain", "reweighted" or "subsampled", and the head that calibrates it."""
    rows, covered = plan.rows, plan.covered
    weights = rows.sample_weight if method == "plain" else plan.randomization.weights
    balanced, sampling = with_equal_classes(weights, rows.label, rows.groups), "none"
    if method == "subsampled":
        # No row is drawn twice, so a very rare class falls short of its share.
        counts = None if rows.population is None else rows.population.counts
        multiples = 1 if counts is None else counts
        cap = multiples * subsampling_level(balanced / multiples, counts)
        weights, sampling = np.minimum(balanced, cap), "subsample"
    fitted = plan.backend.cross_fit_label(plan, weights, sampling, f"Comparing with the {method} fit")
    # Calibration gives logits under equal classes, whatever prior the learner's own scores carry.
    scores, label = fitted.scores[covered], rows.label.take(covered)
    head = calibrating_head(scores, label, balanced[covered])
    rates = target_rates(label, rows.sample_weight[covered], rows.groups[covered])
    effective = plan.randomization.dependence.row_shares(len(rows.label))
    robust = by_rows(plan.randomization.weights, effective, plan.cells)
    independent = rows.sample_weight if method == "plain" else robust
    return fitted, calibrated_in_the_large(
        head, scores, label, rows.sample_weight[covered], rates, independent[covered]
    )


def _result(plan: Plan, method: str, fitted: CrossFitted, head: LinearModel, strength: float) -> Result:
    """Collect what the model keeps: its predictor, and what the audit and the monitor need of the held-out rows."""
    rows, population = plan.rows, plan.rows.population
    floor = -np.inf if population and population.has_negatives else rows.label.task.floor(rows.label.values)
    provenance = Provenance.of(rows.hashes, rows.nuisance)
    if population:
        provenance = replace(provenance, sketch=Provenance.of(population.lowest_hashes, rows.nuisance).sketch)
    covered, held_out = plan.covered, _held_out(plan, fitted, head)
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
        sole_number(plan.binning_search.nuisance),
        held_out.bins,
    )
    inputs, encoder = plan.backend.inputs(plan), fitted.predictor.encoder
    saved = Fit(
        columns=_schema(rows, fitted) if has_columns(rows.features) else None,
        predictor=plan.backend.with_head(fitted.predictor, head, floor),
        classes=rows.label.classes,
        class_prior=plan.prior,
        strength=strength,
        effective_sample_size=float(rows.n_in_all) if method == "plain" else _weighted_size(plan),
        n_duplicates=rows.n_duplicates,
        nuisance_kinds=rows.nuisance.kinds,
        learner=fitted.learner,
        held_out=held_out,
        provenance=provenance,
        reference=rows.inference.reference if rows.inference else None,
        method=method,
        ranges=ranges_of(inputs, covered, mixture_rows, encoder, plan.backend.reader.images),
        base_score=getattr(plan.backend, "base_score", ()),
        has_sets=True,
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
    rows, covered, search = plan.rows, plan.covered, plan.binning_search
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


def _weighted_size(plan: Plan) -> float:
    if plan.rows.population is None:
        return plan.randomization.effective_size
    return plan.rows.population.effective_size(plan.randomization.weights)
