"""What one model's score would lose if each candidate's association with the label changed.

A shortcut is associated with the label, and the model's score depends on it within a class. Both are tested, and the
drop is that from today's score to the bounded worst case. Tests and intervals have Bonferroni's correction for the
number of candidates.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.stats import norm, rankdata

from ..._data.label import Label
from ..._render.scan_summary import CandidateSummary
from ..._shift.bins import MISSING, Bins, cell_counts, compact
from ..._shift.cells import Cells, deal
from ..._shift.dependence import Dependence, groups_that_count, less_cell_means, of_errors
from ..._shift.independence import independence_test, information
from ..._shift.intervals import TAIL
from ..._shift.ranking import RowScoring
from .candidates import Candidate, are_near_copies

_WORTH_A_WORD, _SURELY_SMALL = 0.01, 0.05  # in the metric's unit
_FOR_THE_RANKING = 1.2  # on the variance, as in the audit
_MOST_COMPARED = 40
_LEAST_SHARE_TO_QUOTE, _FEWEST_ROWS_TO_QUOTE = 0.01, 30


class Scanner:
    """One set of held-out predictions serves every candidate. The `groups` are numbered from 0."""

    def __init__(self, scoring: RowScoring, groups: np.ndarray | None, n_candidates: int) -> None:
        self.scoring, self.groups, self.n_candidates = scoring, groups, n_candidates
        self._label = label = scoring.label.compact()
        self._strata = strata = label.strata()[0]
        self._unit = scoring.metric.unit(label, scoring.weights)
        self._shares = scoring.metric.stratum_shares(np.bincount(strata))
        self._weights_today = (self._shares / np.bincount(strata))[strata]
        self._errors_today = self._weights_today * less_cell_means(scoring.today, strata)
        self.today = float(self._weights_today @ scoring.today)
        self._alone = deal(np.arange(len(label))), Dependence()
        dependence = of_errors(scoring.today, strata, strata, groups, None)
        self._in_groups = self._alone if groups is None else (deal(groups), dependence)
        self._outcome = strata if label.task.has_classes else rankdata(label.values)

    def measure(self, candidate: Candidate, gives_away: bool) -> CandidateSummary:
        codes = candidate.bins.codes
        has_groups = self.groups is not None and groups_that_count(self.groups, codes) is not None
        found: CandidateSummary = {
            "name": candidate.name,
            "column": candidate.column,
            "kind": candidate.kind,
            "word": candidate.word,
            "context": candidate.context,
            "levels": len(candidate.bins.names),
            "drop": None,
            "low": None,
            "high": None,
            "verdict": "gives the label away",
            "like": None,
            "tie": _association_in_words(self._label, candidate.bins),
        }
        if gives_away:
            return found
        drop, error = self._drop(candidate, has_groups)
        margin = float(norm.isf(TAIL / self.n_candidates)) * error
        with_label = independence_test(self._outcome, codes, groups=self.groups)
        with_score = independence_test(
            self.scoring.today.astype(float), codes, self._strata, groups=self.groups
        )
        # If all cells have the same true score, the worst lies below today by chance more often than the margin allows.
        low = max(drop - margin, 0.0) if with_score.is_significant(self.n_candidates) else 0.0
        high = min(drop + margin, self.today - self.scoring.metric.floor)
        found["drop"], found["low"], found["high"] = drop, low, high
        if not with_label.is_significant(self.n_candidates):
            found["verdict"] = "no tie found"
        elif low > 0 and drop >= _WORTH_A_WORD * self._unit:
            found["verdict"] = "leans"
        else:
            found["verdict"] = "holds" if high < _SURELY_SMALL * self._unit else "too few rows to tell"
        return found

    def _drop(self, candidate: Candidate, has_groups: bool) -> tuple[float, float]:
        """With its standard error. Cells are always ranked on other rows, or many levels would win by chance."""
        parts, dependence = self._in_groups if has_groups else self._alone
        cells = Cells(self._strata, compact(candidate.bins), self.scoring.weights, parts)
        choose = partial(cells.held_out_shift, shares=self._shares)
        shift = choose(self.scoring.at_shift(choose))
        effect = dependence.design_effect(shift.row_weights - self._weights_today + 1e-12)
        variance = dependence.variance(shift.errors - self._errors_today, effect)
        return max(self.today - shift.value, 0.0), float(np.sqrt(_FOR_THE_RANKING * variance))


def _association_in_words(label: Label, bins: Bins) -> str:
    """The lowest and the highest mean of the label, among the bins that are large enough to quote."""
    counts = np.bincount(bins.codes)
    if label.classes is None:
        what, values, style = f"the mean {label.name}", label.values, ".4g"
    else:
        k = label.positive if len(label.classes) == 2 else _most_associated_class(label, bins)
        what, values, style = f"{label.name}={label.classes[k]}", label.values == k, ".0%"
    fewest = min(max(_FEWEST_ROWS_TO_QUOTE, _LEAST_SHARE_TO_QUOTE * len(label)), np.sort(counts)[-2])
    means = np.where(counts >= fewest, np.bincount(bins.codes, values) / counts.clip(1), np.nan)
    low, high = (
        f"{means[at]:{style}} ({bins.names[at].replace(MISSING, 'missing')})"
        for at in (np.nanargmin(means), np.nanargmax(means))
    )
    return f"{what} runs from {low} to {high}"


def _most_associated_class(label: Label, bins: Bins) -> int:
    counts = cell_counts(label.values, bins.codes)
    return int(information(np.stack([counts, counts.sum(axis=0) - counts], axis=1)).argmax())


def ranked(candidates: Sequence[Candidate], found: Sequence[CandidateSummary]) -> list[CandidateSummary]:
    """Sort by the drop, the largest first, and mark each near copy of a higher candidate with that one's name."""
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
