"""From the held-out predictions of several models to the summary of their comparison."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from ..._nurd.shortcut_evidence import Finding
from ..._render.summary import (
    Across,
    Comparison,
    Gains,
    KnownNuisanceGain,
    Reliance,
    StrengthPoint,
    Summary,
    TradeOff,
)
from ..._shift import intervals
from ..._shift.cell_scores import CellScores
from ..._shift.decision import is_affordable
from ..._shift.metric import Prediction
from ..audit.assemble import Audit
from ..audit.scores import AuditedModel
from ..audit.validation import RowsAtSites
from ..audit.verdict import weakest_cell
from ..audit.weak_cells import failing_cell
from .examples import ModelPair, corrected_cells
from .recommendation import choose, usable_coarse_cells
from .verdict import across_verdict, comparison_verdict, with_finding

_WITHOUT_A_REFERENCE = Finding(
    False,
    "Only the inferred groups were given, and they cannot show whether they are a shortcut. To have that checked, "
    "pass nuisance=Inferred().",
)


@dataclass(frozen=True)
class ComparisonInputs:
    """What a comparison needs beyond the models' predictions."""

    strength: float  # NuRD's
    by_strength: Mapping[float, Prediction]  # NuRD's predictions at each
    max_price: float | None = None
    # If given, it decides which model is recommended. It is told those that `max_price` rules out.
    across: Callable[[Sequence[str]], tuple[Across, RowsAtSites]] | None = None
    # Each of these compares the plain model with the one that is named.
    reliance: Callable[[str], Reliance] | None = None
    pair: Callable[[str], ModelPair] | None = None
    # NuRD's predictions with the nuisance at prediction, and without it.
    with_and_without: Sequence[Prediction] = ()
    keeps_nuisance: bool = False
    finding: Finding | None = None  # if the fit inferred its nuisance


def summarise_comparison(audit: Audit, given: ComparisonInputs) -> Summary:
    """The audit's models are "plain", "reweighted", perhaps "subsampled", and "NuRD", in that order."""
    models, phrases, plain = audit.models, audit.phrases, audit.models["plain"]
    candidates = [model for name, model in models.items() if name != "subsampled"]
    over_price = [
        model.name
        for model in candidates
        if not is_affordable(model.today.today, plain.today.today, given.max_price)
    ]
    plain_leaks = audit.leakage("plain")["is_found"]
    finding = given.finding or (_WITHOUT_A_REFERENCE if audit.binnings.is_inferred else None)
    has_nuisance = finding is None or finding.is_shortcut
    choice = choose(candidates, over_price, plain_leaks, phrases.constant, phrases.unit, finding is not None)
    across, at_sites = given.across(over_price) if given.across else (None, None)
    recommended = across["recommended"] if across else choice.recommended if has_nuisance else "plain"
    comparison: Comparison = {
        **_against_plain(audit, given, recommended),
        "models": list(audit.scores.values()),
        "recommended": recommended,
        "known_nuisance": _known_nuisance(audit, given),
        "leakage": {name: audit.leakage(name) for name in ("plain", recommended, "NuRD")},
        "over_price": over_price,
        "as_predicted": audit.as_predicted,
        "thresholds": {model.name: audit.threshold(model.name) for model in candidates},
    }
    verdict = comparison_verdict(comparison, choice, phrases)
    verdict = verdict if finding is None else with_finding(verdict, finding)
    if across is not None:
        across["at_known_sites"], verdict = verdict, across_verdict(across, comparison, phrases)
    weak = weakest_cell(models[recommended], failing_cell, phrases) if has_nuisance else None
    notes = [] if weak is None else [f"The {recommended} model is still weak {phrases.cell(weak)}."]

    summary = audit.summary(verdict, "NuRD", recommended, notes, comparison, across, at_sites)
    if given.reliance:
        summary["reliance"] = given.reliance(recommended)
    if given.pair and audit.evidence.shows_rows and recommended != "plain":
        held_out = plain.prediction, models[recommended].prediction
        summary["corrected"] = corrected_cells(audit.cells, held_out, given.pair(recommended), audit.evidence)
    return summary


def _known_nuisance(audit: Audit, given: ComparisonInputs) -> KnownNuisanceGain | None:
    if not given.with_and_without:
        return None
    known, ordinary = (AuditedModel(audit.binnings, each, audit.metric) for each in given.with_and_without)
    return {
        "is_used": given.keeps_nuisance,
        "today": known.today.today,
        "bounded_worst_case": known.bounded.bounded_worst_case,
        "gain_today": intervals.gain_today(known.today, ordinary.today),
        "gain_bounded_worst_case": intervals.gain_in_bounded_worst_case(known.bounded, ordinary.bounded),
    }


def _against_plain(audit: Audit, given: ComparisonInputs, recommended: str) -> TradeOff:
    plain, coarse = audit.models["plain"], usable_coarse_cells(audit.cells)
    shared = coarse or audit.cells

    def gains_of(ours: AuditedModel) -> Gains:
        return {
            "today": intervals.gain_today(
                *(each.scores(CellScores.for_today, shared) for each in (ours, plain))
            ),
            "bounded_worst_case": intervals.gain_in_bounded_worst_case(ours.bounded, plain.bounded),
            "worst_case": intervals.gain_in_worst_case(ours.unbounded(shared), plain.unbounded(shared)),
        }

    def point(strength: float, prediction: Prediction) -> StrengthPoint:
        model = AuditedModel(audit.binnings, prediction, audit.metric)
        return StrengthPoint(
            strength=strength,
            today=model.today.today,
            bounded_worst_case=model.bounded.bounded_worst_case,
            worst_case=model.unbounded(coarse).worst_case,
        )

    gains = {
        name: gains_of(audit.models[name]) for name in dict.fromkeys(["NuRD", recommended]) if name != "plain"
    }
    return {
        "gain_today": gains["NuRD"]["today"],
        "gain_bounded_worst_case": gains["NuRD"]["bounded_worst_case"],
        "gain_worst_case": gains["NuRD"]["worst_case"],
        "gains": gains,
        "is_coarse": coarse is not None,
        "strength": given.strength,
        "trade_off": [point(*each) for each in given.by_strength.items()],
    }
