"""From held-out predictions to the summary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from .. import __version__
from .._data.table import Table as Features
from .._nuisance.encoding import INFERRED
from ..metrics._metric import Metric
from . import bounded, intervals
from . import notes as noting
from .carriers import find_carriers
from .choice import choose
from .features import Images, add_examples
from .grid import Grid
from .inferred import Evidence, describe_shortcut, inferred_sides
from .leakage import measure_leakage
from .probabilities import calibration, proposition_2
from .scored import Prediction, Scored
from .summary import (
    CONFIDENCE,
    VERSION,
    AsPredicted,
    Comparison,
    Data,
    Scores,
    StrengthPoint,
    Summary,
)
from .verdict import Judge, conditional


@dataclass(frozen=True)
class Rivals:
    """What NuRD is compared with: the plain fit, the reweighted one and any others, and itself at other strengths."""

    others: Sequence[Prediction]
    strength: float
    by_strength: Mapping[float, Prediction]


def summarise(
    whole: Grid,
    model: Prediction,
    metric: Metric,
    *,
    rivals: Rivals | None = None,
    features: Features | None = None,
    images: Images | None = None,
    evidence: Evidence | None = None,
    notes: Sequence[str] = (),
    of_rows: int | None = None,
    seed: int = 0,
) -> Summary:
    """`evidence` is read only if the nuisance was inferred."""
    predictions = {each.name: each for each in (*(rivals.others if rivals else ()), model)}
    scored = {name: Scored(whole, each, metric) for name, each in predictions.items()}
    own, exposed = scored[model.name], next(iter(scored.values()))
    rng, grid, notes = np.random.default_rng(seed), exposed.table.grid, list(notes)
    if grid is not whole:
        notes.append(
            f"Of {whole.nuisance_name}, a shift in {grid.nuisance_name} hurts most, so the curve and the cells are "
            "for that."
        )
    scores = own.under_shifts(grid)
    if images is not None:
        add_examples(scores["cells"], grid, images, rng)
    carriers = None if features is None else find_carriers(grid, features, rng)
    leakage = measure_leakage(grid, model.values, carriers, np.random.default_rng(seed))
    constant, unit = metric.baseline(grid.label, grid.weights), metric.unit(grid.label, grid.weights)
    judge = Judge(metric, _data(exposed, of_rows), constant, unit)

    comparison, used = None, model.name
    taken = {name: noting.as_predicted(whole, each, scored[name]) for name, each in predictions.items()}
    if rivals is None:
        verdict = judge.of_one(own, scores, leakage["is_found"])
    else:
        plain_leaks = measure_leakage(grid, rivals.others[0].values, None, rng)["is_found"]
        choice = choose(exposed, scored["reweighted"], own, grid, plain_leaks, unit)
        comparison, used = _comparison(scored, scores, rivals, choice.recommended, taken), choice.recommended
        verdict = judge.of_comparison(comparison, choice)
        notes += judge.weak_cell_notes(scored[used])
    inferred = None
    if (sides := inferred_sides(whole)) is not None:
        price = None if comparison is None else comparison["gain_today"]
        inferred = describe_shortcut(whole, sides, evidence or Evidence(), price, rng)
    if sides is not None or INFERRED in whole.nuisance_name:  # It may be one of several columns.
        verdict = conditional(verdict)
    notes += [*noting.of_cells(grid, exposed), *noting.of_predictions(grid, predictions[used], metric)]
    return {
        "version": VERSION,
        "unspur": __version__,
        "confidence": CONFIDENCE,
        "verdict": verdict,
        "metric": {"name": metric.name, "words": metric.words, "is_share": metric.is_share},
        "data": judge.data,
        "model": scores,
        "as_predicted": taken[used],
        "constant_worst_case": constant,
        "calibration": calibration(grid, model.values, model.prior),
        "leakage": leakage,
        "bound": proposition_2(grid, model.values, model.prior, leakage["is_found"] or judge.falls(scores)),
        "comparison": comparison,
        "inferred": inferred,
        "notes": list(dict.fromkeys(notes)),
        "not_covered": noting.not_covered(grid),
    }


def _comparison(
    scored: dict[str, Scored],
    scores: Scores,
    rivals: Rivals,
    recommended: str,
    taken: dict[str, AsPredicted | None],
) -> Comparison:
    *others, nurd = scored.values()
    plain, grid = others[0], others[0].table.grid
    coarse = grid.coarser if grid.coarser is not None and grid.coarser.gives_a_figure else None
    gain_today, gain_worst_case = intervals.gains(nurd.on(coarse or grid), plain.on(coarse or grid))

    def point(strength: float, prediction: Prediction) -> StrengthPoint:
        at = Scored(nurd.whole, prediction, nurd.metric)
        return StrengthPoint(
            strength=strength,
            today=at.table.scores.today,
            bounded_worst_case=bounded.figure(at.table),
            worst_case=at.worst_case if coarse is None else at.on(coarse).scores.worst_case,
        )

    return {
        "models": [*(other.under_shifts(grid) for other in others), scores],
        "recommended": recommended,
        "gain_today": gain_today,
        "gain_bounded_worst_case": bounded.gain(nurd.table, plain.table),
        "gain_worst_case": gain_worst_case,
        "is_coarse": coarse is not None,
        "as_predicted": taken,
        "strength": rivals.strength,
        "trade_off": [point(*each) for each in rivals.by_strength.items()],
    }


def _data(model: Scored, of_rows: int | None) -> Data:
    grid = model.table.grid
    return {
        "rows": len(grid.label),
        "of_rows": of_rows,
        "groups": grid.n_groups,
        "task": "regression" if grid.label.classes is None else "classification",
        "label": grid.label.name,
        "labels": grid.strata[1],
        "nuisance": grid.nuisance_name,
        "nuisance_bins": list(grid.bins.names),
        "binning": grid.bins.kind,
        "effective_sample_size": model.table.dependence.effective_size(grid.independent_weights),
        "design_effect": model.table.dependence.design_effect(grid.independent_weights),
        "empty_cells": int(np.count_nonzero(grid.counts == 0)),
        "smallest_cell": int(grid.counts[grid.counts > 0].min()),
    }
