"""Whether what `Inferred()` found has the two marks of a shortcut.

The worst case cannot tell. The inferred groups are a model's own predictions, so any model fails in the cells where
they disagree with the label, shortcut or not. What differs is the kind of error that the reference makes:

    the reference has learned        sure of its errors    other features predict those rows
    the real signal                  no
    the real signal of noisy labels  yes                   no
    a shortcut                       yes                   yes

Neither mark is proof. A real cause that sorts the rows into separate groups, beside a weaker one, has both. A shortcut
that the reference learns together with much of the real signal lacks the first.
"""

from dataclasses import dataclass

import numpy as np

from .._learners.reference import clarity, graded_clarity
from .._nuisance.sources.inferred import Inference
from .._shift.bins import cell_codes
from .._shift.catalogue import Accuracy
from .._shift.dependence import within_groups
from .._shift.estimate import TAIL, limits
from .._shift.verdict import AUDIT_MARGIN, verdict
from .backend import Plan
from .result import HeldOut


@dataclass(frozen=True)
class Finding:
    is_shortcut: bool  # as far as data can tell
    reason: str


@dataclass(frozen=True)
class Mark:
    """A mean over the reference's errors, beside what it would be without a shortcut."""

    value: float
    expected: float
    verdict: str  # on whether the value exceeds that

    @classmethod
    def of(
        cls, value: float, expected: float, terms: np.ndarray, weights: np.ndarray, groups: np.ndarray
    ) -> "Mark":
        """The value lies between 0 and 1, and varies as the weighted mean of these terms does."""
        shares = weights / weights.sum()
        deviations = terms - shares @ terms
        dependence = within_groups(deviations, groups)
        variance, size = dependence.variance(shares * deviations, shares), dependence.effective_size(shares)
        low, high = limits(Accuracy(), np.array(value), np.array(variance), np.array(size), TAIL)
        return cls(value, expected, verdict(float(low) - expected, float(high) - expected, AUDIT_MARGIN))

    @property
    def doubt(self) -> str:
        return " More rows might show otherwise." if self.verdict == "undecided" else ""


def weigh_evidence(plan: Plan, robust: HeldOut) -> Finding | None:
    """None unless the fit inferred its nuisance. `robust` is of a model that was trained not to use it."""
    inference, groups = plan.rows.inference, plan.rows.groups
    if inference is None:
        return None
    if inference.failure:
        return Finding(False, inference.failure)
    sure = sureness_of_errors(inference, groups)
    clear = (
        f"its clarity is {sure.value:.0%}, where an ordinary model as accurate would have {sure.expected:.0%}"
    )
    if sure.verdict != "found":
        return Finding(
            False,
            "Nothing shows that what was inferred is a shortcut, so removing it may remove the real signal. A model "
            f"of a shortcut is sure of its errors, and the reference model is not clearly so: {clear}.{sure.doubt}",
        )
    names = inference.reference.classes.tolist()
    codes = np.array([names.index(name) for name in robust.label.class_names])
    predicted = codes[robust.label.task.decisions(robust.scores)]
    left = signal_in_errors(inference.take(plan.covered), predicted, groups[plan.covered])
    right = f"gets {left.value:.0%} of those rows right, where chance would give {left.expected:.0%}"
    if left.verdict != "found":
        return Finding(
            False,
            "What was inferred is probably the real signal, since little else predicts the label. The reference is "
            f"sure of its errors, but they look like noise in the labels: the model that was trained to ignore it "
            f"{right}.{left.doubt}",
        )
    return Finding(
        True,
        f"What was inferred has both marks of a shortcut. The reference is sure of its errors: {clear}. And other "
        f"signal remains: NuRD {right}.",
    )


def sureness_of_errors(inference: Inference, groups: np.ndarray) -> Mark:
    """The reference's clarity, against that of a model with the same accuracy whose scores form no groups."""
    logits, codes, weights = inference.logits, inference.codes, inference.weights
    probabilities, is_wrong = np.exp(logits), logits.argmax(axis=1) != codes
    gaps = probabilities.max(axis=1) - probabilities[np.arange(len(codes)), codes]
    return Mark.of(
        clarity(logits, codes, weights),
        graded_clarity(float(np.average(~is_wrong, weights=weights)), logits.shape[1]),
        gaps[is_wrong],
        weights[is_wrong],
        groups[is_wrong],
    )


def signal_in_errors(inference: Inference, predicted: np.ndarray, groups: np.ndarray) -> Mark:
    """How often `predicted` is right where the reference is sure and wrong.

    Chance is how often it names the same class in the rows of that inferred group on which the reference is right.
    """
    codes, inferred, n_classes = inference.codes, inference.logits.argmax(axis=1), inference.logits.shape[1]
    second, first = np.sort(np.exp(inference.logits), axis=1)[:, -2:].T
    # Any better model mends the reference's unsure errors. On digits with a tenth of the labels wrong, the excess over
    # chance is 12 points with equal weights, 4 with the lead as the weight, and 2 with its square. With a shortcut,
    # the weights hardly change it.
    weights, is_wrong = inference.weights * np.square(first - second) + 1e-30, inferred != codes
    if not is_wrong.any():  # A small hold-out can miss them all.
        return Mark(0, 0, "undecided")
    cells = cell_codes(inferred, predicted, n_classes)
    named = np.bincount(cells, weights * ~is_wrong, n_classes**2).reshape(n_classes, n_classes)
    chance = (named / named.sum(axis=1, keepdims=True).clip(1e-300))[inferred, codes][is_wrong]
    is_right, weights = (predicted == codes)[is_wrong], weights[is_wrong]
    value, expected = (float(np.average(each, weights=weights)) for each in (is_right, chance))
    return Mark.of(value, expected, is_right - chance, weights, groups[is_wrong])


def evidence_notices(plan: Plan, held_out: HeldOut) -> list[str]:
    """A warning for a model that has removed an inferred nuisance without the marks of a shortcut."""
    finding = weigh_evidence(plan, held_out)
    if finding is None or finding.is_shortcut:
        return []
    return [
        f"{finding.reason} Use a plain model, or name the nuisance. "
        "unspur.compare(X, y, nuisance=Inferred()) shows what was removed."
    ]
