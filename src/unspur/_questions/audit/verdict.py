"""The verdict of an audit of one model."""

from collections.abc import Callable

import numpy as np
from scipy.stats import binom

from ..._render.summary import COARSE, ModelScores, Verdict, deciding
from ..._shift.cell_scores import CellScores
from ..._shift.estimate import TAIL
from ..._shift.verdict import AUDIT_MARGIN, negligible, verdict
from .phrases import Phrases, unconditional
from .scores import AuditedModel
from .weak_cells import SIZEABLE_SHARE, WeakCell, doubtful_cell, failing_cell


def audit_verdict(model: AuditedModel, scores: ModelScores, leaks: bool, phrases: Phrases) -> Verdict:
    """The first that applies of "leans", "no better than guessing", "too few rows to tell" and "holds"."""
    (kind, worst), name, today = deciding(scores), phrases.data["nuisance"], scores["today"]["value"]
    if len(phrases.data["nuisance_bins"]) == 1:
        reason = f"{name} is constant here, or says nothing of the label. Name one column that varies."
        return unconditional("too few rows to tell", "No shift can be scored", reason)
    findings = (
        f"Its {phrases.metric.words} is {phrases.score(today)} on data like today's, and "
        f"{phrases.worst_case(scores)}."
    )
    drop, margin, of_drop = today - worst["value"], _margin(today, phrases), drop_verdict(scores, phrases)

    # With few rows, the leakage test can confirm a large drop whose own interval is too wide.
    falls = of_drop == "found" or (leaks and worst["is_figure"] and drop > margin)
    failing = weakest_cell(model, failing_cell, phrases)
    if falls or failing:
        names_a_column = phrases.data["binning"] != "statistic"
        on = name if failing is None or (falls and names_a_column) else failing.nuisance
        where = f" It fails {phrases.cell(failing)}." if failing else ""
        reason = findings + where + phrases.against_a_constant(worst)
        return unconditional("leans on the nuisance", f"The model leans on {on}", reason)
    if guessing := _without_skill(scores, phrases) or _missed_class(model, phrases):
        return guessing

    doubtful = weakest_cell(model, doubtful_cell, phrases)
    if doubtful and (of_drop == "ruled out" or doubtful.elsewhere - doubtful.score > 2 * margin):
        doubt = f"It may fail {phrases.cell(doubtful)}. More {phrases.units} in that cell would settle it."
        return unconditional("too few rows to tell", "Too few rows to tell", f"{findings} {doubt}")
    if of_drop == "undecided":
        return phrases.too_few(findings, scores, worst, max(margin - drop, drop - negligible(margin)))
    aside = f" Its predictions do follow {name} a little, at small cost." if leaks else ""
    shifts = f"under coarse shifts of {name}" if kind == COARSE else f"when {name} shifts"
    return unconditional(
        "holds", f"The model holds {shifts}", findings + aside + phrases.against_a_constant(worst)
    )


def drop_verdict(scores: ModelScores, phrases: Phrases) -> str:
    """The verdict on the drop from today's score to the worst case. A mere range cannot rule a drop out."""
    today, worst = scores["today"]["value"], deciding(scores)[1]
    least = None if worst["high"] is None else today - worst["high"]
    most = None if worst["low"] is None or not worst["is_figure"] else today - worst["low"]
    return verdict(least, most, _margin(today, phrases))


def weakest_cell(
    model: AuditedModel, find: Callable[[CellScores, float, float, int], WeakCell | None], phrases: Phrases
) -> WeakCell | None:
    """Look in the binning that the report shows, then in the others, and last in those that name no column."""
    binnings = sorted([model.cells, *model.binnings.all], key=lambda cells: cells.bins.kind == "statistic")
    margin, chance = AUDIT_MARGIN * phrases.unit, 1 / len(phrases.data["labels"])
    n_tried = model.binnings.n_tried
    found = (
        find(model.scores(CellScores.for_each_cell, cells), margin, chance, n_tried) for cells in binnings
    )
    return next(filter(None, found), None)


def _margin(today: float, phrases: Phrases) -> float:
    """For a model far below a constant prediction, the margin grows with the size of its errors."""
    return AUDIT_MARGIN * max(phrases.unit, phrases.constant - today)


def _without_skill(scores: ModelScores, phrases: Phrases) -> Verdict | None:
    """A model without skill has nothing to lose in a shift, which is no reason to trust it."""
    today = scores["today"]
    lead = [None if end is None else end - phrases.constant for end in (today["low"], today["high"])]
    if verdict(lead[0], lead[1], AUDIT_MARGIN * phrases.unit) != "ruled out":
        return None
    return unconditional(
        "no better than guessing",
        "The model is no better than guessing",
        f"Its {phrases.metric.words} is {phrases.score(today['value'])} on data like today's, and predicting without "
        f"features gives {phrases.score(phrases.constant)}. There is nothing for a shift to take away: improve "
        "the model first.",
    )


def _missed_class(model: AuditedModel, phrases: Phrases) -> Verdict | None:
    """A sizeable class whose recall is significantly under half of what guessing in proportion would give."""
    if not phrases.metric.is_share:
        return None
    cells = model.binnings.whole
    rows, right = np.bincount(cells.strata), np.bincount(cells.strata, model.scoring.today)
    is_missed = (model.today.shares >= SIZEABLE_SHARE) & (
        binom.cdf(right, rows, rows / rows.sum() / 2) < TAIL
    )
    if not is_missed.any():
        return None
    missed = int(is_missed.argmax())
    return unconditional(
        "no better than guessing",
        f"The model is no better than guessing where {phrases.data['label']}={cells.stratum_names[missed]}",
        f"It gets {right[missed]:,.0f} of those {rows[missed]:,} rows right, whatever {phrases.data['nuisance']} is. "
        "Mend that before you ask how it holds.",
    )
