"""What one model's score would lose if each candidate's association with the label changed.

A shortcut is associated with the label, and the model's score depends on it within a class. Both are tested, and the
drop is that from today's score to the bounded worst case. Tests and intervals have Bonferroni's correction for the
number of candidates, and the tests have the error rate of one end of an interval.
"""

from collections.abc import Sequence

import numpy as np
from scipy.stats import norm

from ..._data.label import Label
from ..._render.scan_summary import CandidateSummary, Finding
from ..._shift.bins import MISSING, Bins, cell_counts
from ..._shift.cell_scores import CellScores
from ..._shift.cells import Cells
from ..._shift.dependence import Dependence, of_errors
from ..._shift.estimate import TAIL
from ..._shift.independence import independence_test, information
from ..._shift.intervals import RANKING_FACTOR
from ..._shift.ranking import RowScoring
from ..._shift.shifts import held_out_shift
from ..._shift.verdict import SCREENING_MARGIN, verdict
from .candidates import Candidate, are_near_copies

_FINDINGS: dict[str, Finding] = {"found": "leans", "ruled out": "holds", "undecided": "too few rows to tell"}
_MOST_COMPARED = 40
_LEAST_SHARE_TO_QUOTE, _FEWEST_ROWS_TO_QUOTE = 0.01, 30


def overall_scores(scoring: RowScoring, groups: np.ndarray | None = None) -> CellScores:
    """The model's scores with all rows in one bin. Every candidate shares them, and their dependence within groups."""
    one_bin = Bins(np.zeros(len(scoring.label), int), ("any",), "levels")
    cells = Cells.of(scoring.label, one_bin, scoring.weights, groups)
    dependence = of_errors(scoring.today, cells.codes, cells.strata, cells.given_groups, None)
    return CellScores(cells, scoring, scoring.today, dependence)


def measure(
    candidate: Candidate, gives_away: bool, overall: CellScores, n_candidates: int
) -> CandidateSummary:
    cells, metric = overall.cells.with_bins(candidate.bins, candidate.name), overall.metric
    found: CandidateSummary = {
        "name": candidate.name,
        "column": candidate.column,
        "columns": candidate.columns,
        "kind": candidate.kind,
        "word": candidate.word,
        "phrases": [],
        "context": candidate.context,
        "levels": len(candidate.bins.names),
        "drop": None,
        "low": None,
        "high": None,
        "verdict": "gives the label away",
        "like": None,
        "tie": _association_in_words(cells.label.compact(), cells.bins, cells.weights),
        "variation": None,
        "varies_by": None,
        "at_sites": None,
        "examples": [],
    }
    if gives_away:
        return found
    outcome = cells.label.task.nonparametric(cells.label.values)
    weights = cells.weights if np.ptp(cells.weights) else None  # The tests are quicker without.
    with_label = independence_test(outcome, cells.bins.codes, weights=weights, groups=cells.groups)
    with_score = independence_test(
        overall.rows.astype(float), cells.bins.codes, cells.strata, weights=weights, groups=cells.groups
    )
    drop, error = _drop(cells, overall)
    margin = float(norm.isf(TAIL / n_candidates)) * error
    # If all cells have the same true score, the worst lies below today by chance more often than the margin allows.
    low = max(drop - margin, 0.0) if with_score.is_significant(n_candidates, TAIL) else 0.0
    high = min(drop + margin, overall.today - metric.floor)
    finding = _FINDINGS[verdict(low, high, SCREENING_MARGIN * metric.unit(cells.label, cells.weights))]
    found["drop"], found["low"], found["high"] = drop, low, high
    found["verdict"] = finding if with_label.is_significant(n_candidates, TAIL) else "no tie found"
    return found


def _drop(cells: Cells, overall: CellScores) -> tuple[float, float]:
    """With its standard error. Cells are always ranked on other rows, or many levels would win by chance."""
    rows = overall.scoring.at_shift(lambda rows: held_out_shift(cells, rows, overall.shares).row_weights)
    scores, shift = CellScores(cells, overall.scoring, rows), held_out_shift(cells, rows, overall.shares)
    dependence = Dependence() if cells.groups is None else overall.dependence
    influence = scores.influence(shift) - overall.influence(overall.no_shift)
    variance = dependence.variance(influence, shift.row_weights - overall.no_shift.row_weights + 1e-12)
    return max(overall.today - scores.under(shift), 0.0), float(np.sqrt(RANKING_FACTOR * variance))


def _association_in_words(label: Label, bins: Bins, weights: np.ndarray) -> str:
    """The lowest and the highest mean of the label, among the bins that are large enough to quote."""
    counts = np.bincount(bins.codes)
    if not label.task.has_classes:
        what, values, style = f"the mean {label.name}", label.values, ".4g"
    else:
        k = label.positive if label.n_classes == 2 else _most_associated_class(label, bins)
        what, values, style = f"{label.name}={label.class_names[k]}", label.values == k, ".0%"
    fewest = min(max(_FEWEST_ROWS_TO_QUOTE, _LEAST_SHARE_TO_QUOTE * len(label)), np.sort(counts)[-2])
    means = np.where(
        counts >= fewest, np.bincount(bins.codes, weights * values) / np.bincount(bins.codes, weights), np.nan
    )
    low, high = (
        f"{means[at]:{style}} ({bins.names[at].replace(MISSING, 'missing')})"
        for at in (np.nanargmin(means), np.nanargmax(means))
    )
    return f"{what} runs from {low} to {high}"


def _most_associated_class(label: Label, bins: Bins) -> int:
    counts = cell_counts(label.values, bins.codes)
    return int(information(np.stack([counts, counts.sum(axis=0) - counts], axis=1)).argmax())


def ranked(candidates: Sequence[Candidate], found: Sequence[CandidateSummary]) -> list[CandidateSummary]:
    """Sort by the drop in score, largest first, after the candidates that give the label away.

    Among the first few that are associated with the label, a near copy of a higher one gets that one's name as `like`.
    """
    order = sorted(
        range(len(found)), key=lambda at: -np.inf if (drop := found[at]["drop"]) is None else -drop
    )
    associated = [at for at in order if found[at]["verdict"] not in ("gives the label away", "no tie found")]
    originals: list[Candidate] = []
    for at in associated[:_MOST_COMPARED]:
        if original := next((each for each in originals if are_near_copies(each, candidates[at])), None):
            found[at]["like"] = original.name
        else:
            originals.append(candidates[at])
    return [found[at] for at in order]
