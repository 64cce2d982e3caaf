"""Whether `Inferred()` took the real signal for the shortcut, so that removing it leaves little above chance.

The measure is balanced accuracy, whatever the report's metric, since chance is then known and one threshold serves.
"""

from dataclasses import dataclass

import numpy as np

from .._data.label import Label
from .._data.task import log_probabilities
from .._errors import warn
from .._nuisance.bins import Bins
from .._nuisance.encoding import side_names
from .scores import Prediction

# Of the margin above chance. Without a shortcut a fifth or less is usual, and with one a third or more.
_LEAST_SHARE_KEPT = 0.25
_LEAST_MARGIN = 0.05  # A share of less is mostly noise.


@dataclass(frozen=True)
class Removal:
    """Balanced accuracies on held-out rows like today's, with what was inferred and without it."""

    before: float
    after: float
    chance: float

    @classmethod
    def of(cls, label: Label, weights: np.ndarray, before: np.ndarray, after: np.ndarray) -> "Removal":
        """From the class codes that two models give."""
        totals = np.bincount(label.values, weights)

        def balanced_accuracy(codes: np.ndarray) -> float:
            right = np.bincount(label.values, weights * (codes == label.values))
            return float(np.mean(right[totals > 0] / totals[totals > 0]))

        return cls(balanced_accuracy(before), balanced_accuracy(after), 1 / int(np.count_nonzero(totals)))

    @classmethod
    def between(cls, label: Label, weights: np.ndarray, plain: Prediction, nurd: Prediction) -> "Removal":
        codes = (
            (each.values / (1 if each.prior is None else each.prior)).argmax(axis=1) for each in (plain, nurd)
        )
        return cls.of(label, weights, *codes)

    @property
    def leaves_little(self) -> bool:
        margin = self.before - self.chance
        return margin >= _LEAST_MARGIN and self.after - self.chance < _LEAST_SHARE_KEPT * margin

    @property
    def finding(self) -> str:
        return (
            f"What was inferred is probably the real signal: removing it takes balanced accuracy from "
            f"{self.before:.0%} to {self.after:.0%} on data like today's, where chance is {self.chance:.0%}."
        )


def warn_if_signal_was_removed(label: Label, weights: np.ndarray, sides: Bins, scores: np.ndarray) -> None:
    """For a lone fit, from NuRD's held-out logits. The reference's sides stand in for a plain model, at no cost."""
    assert label.classes is not None
    code_of = {name: code for code, name in enumerate(side_names(label.classes))}
    reference = np.array([code_of.get(name, -1) for name in sides.names])[sides.codes]
    removal = Removal.of(label, weights, reference, log_probabilities(scores).argmax(axis=1))
    if removal.leaves_little:
        warn(
            f"{removal.finding} Use a plain model, or name the nuisance. "
            "unspur.compare(X, y, nuisance=Inferred()) shows what was removed."
        )
