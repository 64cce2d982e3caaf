"""From held-out predictions to the summary, with the notes that its reader should keep in mind."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from ... import __version__
from ..._data.task import class_shares
from ..._errors import listing
from ..._nuisance.association import empty_cells
from ..._nurd.removed_signal import Removal
from ..._render.summary import (
    VERSION,
    Across,
    AsPredicted,
    Comparison,
    DataSummary,
    Gains,
    Leakage,
    Reliance,
    StrengthPoint,
    Summary,
    TradeOff,
    metric_summary,
)
from ..._shift import intervals
from ..._shift import worst_case as bounded
from ..._shift.cell_scores import Crosstab
from ..._shift.cells import FEWEST_ROWS_A_CELL
from ..._shift.decision import is_affordable
from ..._shift.estimate import CONFIDENCE
from ..._shift.metric import Metric, Prediction, are_probabilities, implied_prior
from ..compare.examples import Rivalry, corrected_cells
from ..compare.recommendation import choose, coarse_crosstab
from .calibration import calibration, threshold
from .evidence import Evidence, add_examples
from .inferred import describe_shortcut, inferred_sides
from .leakage import find_carriers, measure_leakage
from .scores import ScoredModel, proposition_2
from .verdict import Judge, conditional, keep_the_signal

_MOST_UNMENTIONED_CHANGES, _MOST_UNMENTIONED_LOSS = 0.05, 0.02


@dataclass(frozen=True)
class Rivals:
    """What NuRD is compared with: the plain fit, the reweighted one and any others, and itself at other strengths."""

    others: Sequence[Prediction]
    strength: float
    by_strength: Mapping[float, Prediction]
    max_price: float | None = None
    # If given, it decides which model is recommended. It is told those that `max_price` rules out.
    across: Callable[[Sequence[str]], Across] | None = None
    # Each of these compares the plain model with the one that is named.
    reliance: Callable[[str], Reliance] | None = None
    rivalry: Callable[[str], Rivalry] | None = None


def summarise(
    whole: Crosstab,
    model: Prediction,
    metric: Metric,
    *,
    rivals: Rivals | None = None,
    evidence: Evidence | None = None,
    describes_features: bool = True,
    notes: Sequence[str] = (),
    of_rows: int | None = None,
    seed: int = 0,
    sensitivity: float | None = None,
) -> Summary:
    """Unless `describes_features`, the features serve only to show what an inferred nuisance is."""
    evidence = evidence or Evidence()
    features, images = (evidence.features, evidence.images) if describes_features else (None, None)
    predictions = {each.name: each for each in (*(rivals.others if rivals else ()), model)}
    scored = {name: ScoredModel(whole, each, metric) for name, each in predictions.items()}
    exposed = next(iter(scored.values()))
    rng, crosstab, notes = np.random.default_rng(seed), exposed.stats.crosstab, list(notes)
    if crosstab is not whole:
        notes.append(
            f"Of {whole.nuisance_name}, a shift in {crosstab.nuisance_name} hurts most, so the curve and the cells are "
            "for that."
        )
    scores = {name: each.under_shifts(crosstab) for name, each in scored.items()}
    carriers = None if features is None else find_carriers(crosstab, features, rng)

    @cache
    def leakage(name: str) -> Leakage:
        return measure_leakage(crosstab, predictions[name].values, carriers, np.random.default_rng(seed))

    label, weights = crosstab.label, crosstab.weights
    judge = Judge(
        metric, _data(exposed, of_rows), metric.baseline(label, weights), metric.unit(label, weights)
    )
    taken = {name: _as_predicted(whole, each, scored[name]) for name, each in predictions.items()}
    usable = [name for name in predictions if name != "subsampled"]
    thresholds = {name: threshold(crosstab, predictions[name], sensitivity) for name in usable}
    comparison: Comparison | None
    comparison, across, reliance, corrected, used = None, None, None, None, model.name
    if rivals is None:
        verdict = judge.of_one(exposed, scores[used], leakage(used)["is_found"])
    else:
        over = [
            name for name in usable if not is_affordable(scored[name].today, exposed.today, rivals.max_price)
        ]
        candidates, plain_leaks = [scored[name] for name in usable], leakage("plain")["is_found"]
        choice = choose(candidates, over, plain_leaks, judge.constant_worst_case, judge.unit)
        removal = _removed_signal(whole, predictions["plain"], model, *rivals.by_strength.values())
        across = None if rivals.across is None else rivals.across(over)
        used = across["recommended"] if across else "plain" if removal else choice.recommended
        comparison = {
            **_against_plain(scored, rivals, used),
            "models": list(scores.values()),
            "recommended": used,
            "leakage": {name: leakage(name) for name in ("plain", used, "NuRD")},
            "over_price": over,
            "as_predicted": taken,
            "thresholds": thresholds,
        }
        verdict = judge.of_comparison(comparison, choice) if removal is None else keep_the_signal(removal)
        if across is not None:
            across["at_known_sites"], verdict = verdict, judge.of_across(across, comparison)
        notes += judge.weak_cell_notes(scored[used])
        if rivals.reliance:
            reliance = rivals.reliance(used)
        if rivals.rivalry and evidence.shows_rows and used != "plain":
            pair = predictions["plain"], predictions[used]
            corrected = corrected_cells(crosstab, pair, rivals.rivalry(used), evidence)
    if images is not None and evidence.shows_rows:
        add_examples(scores[used]["cells"], crosstab, images, np.random.default_rng(seed))
    inferred = None
    if (sides := inferred_sides(whole)) is not None:
        price = None if comparison is None else comparison["gain_today"]
        inferred = describe_shortcut(whole, sides, evidence, price, rng)
    # An inferred nuisance may be one of several columns.
    if whole.inferred_name is not None and not verdict["is_conditional"]:
        verdict = conditional(verdict)
    shown, leaks = predictions[used], leakage(used)["is_found"] or judge.falls(scores[used])
    notes += [*_cell_notes(crosstab, exposed), *_prediction_notes(crosstab, shown, metric)]
    return {
        "version": VERSION,
        "unspur": __version__,
        "confidence": CONFIDENCE,
        "verdict": verdict,
        "metric": metric_summary(metric),
        "data": judge.data,
        "model": scores[model.name],
        "as_predicted": taken[used],
        "constant_worst_case": judge.constant_worst_case,
        "calibration": calibration(crosstab, shown),
        "threshold": thresholds[used],
        "leakage": leakage(model.name),
        "bound": proposition_2(crosstab, shown.values, shown.prior, leaks),
        "comparison": comparison,
        "across": across,
        "reliance": reliance,
        "corrected": corrected,
        "inferred": inferred,
        "repeats": None,
        "notes": list(dict.fromkeys(notes)),
        "not_covered": _not_covered(crosstab, across),
    }


def _removed_signal(whole: Crosstab, *plain_and_nurd: Prediction) -> Removal | None:
    """None if enough is left, or if a named column may have caused the loss."""
    if not whole.is_inferred or not whole.label.task.has_classes:
        return None
    plain, *path = ((each.values / each.prior).argmax(axis=1) for each in plain_and_nurd)
    removal = Removal.of(whole.label, whole.weights, whole.bins, plain, path)
    return removal if removal.leaves_little else None


def _against_plain(scored: dict[str, ScoredModel], rivals: Rivals, recommended: str) -> TradeOff:
    plain, nurd = scored["plain"], scored["NuRD"]
    coarse = coarse_crosstab(plain.stats.crosstab)
    shared = coarse or plain.stats.crosstab

    def gains_of(ours: ScoredModel) -> Gains:
        return {
            "today": intervals.gains(ours.at_today(shared), plain.at_today(shared))[0],
            "bounded_worst_case": bounded.gain(ours.stats, plain.stats),
            "worst_case": intervals.gains(ours.at_worst(shared), plain.at_worst(shared))[1],
        }

    def point(strength: float, prediction: Prediction) -> StrengthPoint:
        at = ScoredModel(nurd.whole, prediction, nurd.metric)
        return StrengthPoint(
            strength=strength,
            today=at.today,
            bounded_worst_case=bounded.figure(at.stats),
            worst_case=at.worst_case if coarse is None else at.at_worst(coarse).cell_means.worst_case,
        )

    gains = {name: gains_of(scored[name]) for name in dict.fromkeys(["NuRD", recommended]) if name != "plain"}
    return {
        "gain_today": gains["NuRD"]["today"],
        "gain_bounded_worst_case": gains["NuRD"]["bounded_worst_case"],
        "gain_worst_case": gains["NuRD"]["worst_case"],
        "gains": gains,
        "is_coarse": coarse is not None,
        "strength": rivals.strength,
        "trade_off": [point(*each) for each in rivals.by_strength.items()],
    }


def _data(model: ScoredModel, of_rows: int | None) -> DataSummary:
    crosstab = model.stats.crosstab
    return {
        "rows": len(crosstab.label),
        "of_rows": of_rows,
        "groups": crosstab.n_groups,
        "task": crosstab.label.task.name,
        "label": crosstab.label.name,
        "labels": crosstab.strata[1],
        "nuisance": crosstab.nuisance_name,
        "nuisance_bins": list(crosstab.bins.names),
        "binning": crosstab.bins.kind,
        "effective_sample_size": model.stats.dependence.effective_size(crosstab.independent_weights),
        "design_effect": model.stats.dependence.design_effect(crosstab.independent_weights),
        "empty_cells": int(np.count_nonzero(crosstab.counts == 0)),
        "smallest_cell": int(crosstab.counts[crosstab.counts > 0].min()),
    }


def _cell_notes(crosstab: Crosstab, model: ScoredModel) -> list[str]:
    notes, is_bounded = [], model.bounded["is_figure"] and not crosstab.cells.is_bound_idle
    worst_case = "The unbounded worst case" if is_bounded else "The worst case"
    if empty := empty_cells(crosstab.label.compact(), crosstab.nuisance_name, crosstab.bins):
        notes.append(
            f"No row has {listing(empty, 3)}. Nothing is known of such rows, so the intervals widen by the share "
            f"that they could take. {worst_case} is only a range."
        )
    is_small = (crosstab.units > 0) & (crosstab.units < FEWEST_ROWS_A_CELL)
    if is_small.any() and not (is_bounded and empty):
        units = "rows" if crosstab.groups is None or crosstab.n_groups is None else "groups"
        notes.append(
            f"{worst_case} is given as a range, since {is_small.sum():,} of the {is_small.size:,} cells have under "
            f"{FEWEST_ROWS_A_CELL} {units}."
        )
    if len(crosstab.bins.names) == 1:
        notes.append(
            f"{crosstab.nuisance_name} sorts all these rows into one bin, so no shift of it can be scored."
        )
    if model.stats.dependence.is_serial:
        notes.append(
            "Rows that are close in time err together, and the intervals allow for that."
            if crosstab.times is not None
            else "Neighbouring rows err together, as rows in time order or from one place do, and the intervals "
            "allow for that. If their order means nothing, shuffle them."
        )
    return notes


def _as_predicted(whole: Crosstab, model: Prediction, scored: ScoredModel) -> AsPredicted | None:
    """The scores of the most probable classes, where balanced accuracy takes noticeably different ones."""
    if model.values.ndim == 1 or not scored.metric.divides_by_prior:
        return None
    metric, codes = scored.metric, model.values.argmax(axis=1)
    today = metric.value(whole.label, codes, whole.weights)
    changes = np.mean(metric.row_scores(whole.label, codes, whole.weights) != scored.rows)
    if changes <= _MOST_UNMENTIONED_CHANGES and abs(scored.today - today) <= _MOST_UNMENTIONED_LOSS:
        return None
    taken = ScoredModel(whole, Prediction(model.name, codes), metric)
    strata, names = whole.strata
    found, rows = np.bincount(strata, taken.rows), np.bincount(strata)
    weakest = int(np.argmin(found / rows))
    return {
        "model": model.name,
        "is_ours": model.is_ours,
        "today": today,
        "bounded_worst_case": taken.bounded["value"],
        "label": names[weakest],
        "found": int(found[weakest]),
        "rows": int(rows[weakest]),
    }


def _prediction_notes(crosstab: Crosstab, model: Prediction, metric: Metric) -> list[str]:
    notes, label = [], crosstab.label
    if label.classes is None or (model.values.ndim == 2 and not are_probabilities(model.values)):
        return []
    if model.values.ndim == 2 and model.prior is None and metric.divides_by_prior:
        prior = implied_prior(label, model.values, crosstab.weights)
        if not np.allclose(prior, class_shares(label.values, crosstab.weights, len(prior))):
            shares = listing(f"{name} {share:.0%}" for name, share in zip(label.classes, prior, strict=True))
            notes.append(
                f"The probabilities assume other shares of the classes than these rows have: about {shares}. "
                "Balanced accuracy allows for that."
            )
    codes = model.values if model.values.ndim == 1 else model.values.argmax(axis=1)
    if (codes < 0).any():
        notes.append(
            f"{np.count_nonzero(codes < 0):,} predictions are no class of the label, and count as wrong."
        )
    elif np.ptp(codes) == 0:
        notes.append(f"The model predicts only one class, {label.classes[codes[0]]}, as the most probable.")
    return notes


def _not_covered(crosstab: Crosstab, across: Across | None) -> list[str]:
    name = crosstab.nuisance_name
    if crosstab.is_inferred:
        return [
            "Whether what was inferred is a shortcut. Only knowledge of the subject, or shifted rows, can tell.",
            "A shortcut that is harder to learn than the real signal, or a second one behind the first.",
            "A new site, or a change in what the features look like for the same label and side.",
        ]
    limits = [
        f"A new site, or any other value of {name} that these rows lack. across= (--across) measures that."
        if across is None
        else f"A {across['unit']} that is unlike all those that were held out.",
        f"A nuisance that was not named. The model may lean on something other than {name}.",
        f"A change in what the features look like for the same {crosstab.label.name} and {name}.",
    ]
    if crosstab.bins.kind in ("ranges", "statistic"):
        limits.append(
            f"Shifts within a bin. {name} was cut into {len(crosstab.bins.names)} ranges; finer shifts can be worse."
        )
    return limits
