"""Whether `Inferred()` took the real signal for the shortcut, so that removing it leaves little above chance.

The measure is balanced accuracy, whatever the report's metric, since chance is then known and one threshold serves.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from .._data.label import Label
from .._nuisance.encoding import inferred_group_names
from .._shift.bins import Bins
from .._shift.catalogue import choose_metric
from .._shift.cell_scores import CellScores
from .._shift.cells import Cells
from .._shift.ranking import RowScoring
from .result import Result

# The share of the lead over chance that survives. It is usually under a fifth without a shortcut, and over a third
# with one.
_LEAST_SHARE_KEPT = 0.25
_LEAST_MARGIN = 0.05  # A share of a smaller lead is mostly noise.


@dataclass(frozen=True)
class Removal:
    """Balanced accuracies on held-out rows like today's, with what was inferred and without it."""

    before: float
    after: float
    chance: float

    @classmethod
    def of(
        cls, label: Label, weights: np.ndarray, inferred: Bins, before: np.ndarray, path: Iterable[np.ndarray]
    ) -> "Removal":
        """From the class codes of a model that uses what was inferred, and of NuRD at each strength.

        The strength with the best worst case is judged, since the chosen one may keep much of what was inferred.
        """
        cells, metric = Cells.of(label, inferred, weights), choose_metric("auto", label)
        plain, *others = (
            CellScores.for_today(cells, RowScoring(metric, label, codes, weights))
            for codes in (before, *path)
        )
        return cls(plain.today, max(others, key=lambda each: each.worst_case).today, 1 / len(plain.shares))

    @property
    def leaves_little(self) -> bool:
        margin = self.before - self.chance
        return margin >= _LEAST_MARGIN and self.after - self.chance < _LEAST_SHARE_KEPT * margin

    @property
    def finding(self) -> str:
        return (
            f"What was inferred is probably the real signal: removing all of it takes balanced accuracy from "
            f"{self.before:.0%} to {self.after:.0%} on data like today's, where chance is {self.chance:.0%}."
        )


def removed_signal_notices(result: Result) -> list[str]:
    """A fit on its own has no plain model to compare with, so the inferred groups stand in for its predictions."""
    fit, held_out = result.fit, result.fit.held_out
    if fit.method != "NuRD" or fit.reference is None:
        return []
    class_of_group = {
        name: code for code, name in enumerate(inferred_group_names(held_out.label.class_names))
    }
    before = np.array([class_of_group.get(name, -1) for name in held_out.bins.names])[held_out.bins.codes]
    path = [held_out.label.task.decisions(each) for each in result.path.values() or [held_out.scores]]
    removal = Removal.of(held_out.label, held_out.sample_weight, held_out.bins, before, path)
    if not removal.leaves_little:
        return []
    return [
        f"{removal.finding} Use a plain model, or name the nuisance. "
        "unspur.compare(X, y, nuisance=Inferred()) shows what was removed."
    ]
