"""The one rule that chooses NuRD's strength and the recommended model.

    utility = bounded worst case + ½ · today's score

The candidates are in order from mild to strong, and the rule takes the mildest whose utility is within noise of the
best. The worst case alone would pay any price today for the smallest gain, and ordinary held-out loss alone would
reward the shortcut.
"""

from collections.abc import Callable

import numpy as np

# In the metric's unit. A change of model must gain one point, and a gain of six counts however few the rows are.
LEAST_MARGIN, WIDEST_MARGIN = 0.01, 0.06
# A lead over a constant prediction that always counts. With few rows, a larger one would keep a model that leans.
_CLEAR_LEAD = 0.03
# The weights of today's score and of the worst case, for choosing a model when the nuisance was inferred. The worst
# inferred cells also hold the rows that are hard for any model, which hides much of a gain: on X-rays NuRD gains 12
# points there, and 29 once the hospitals are swapped.
WEIGHTS_IF_INFERRED = np.array([0.0, 1.0])


def utility_weights(
    worst_cases: np.ndarray, constant: float, unit: float, noise: Callable[[int], float]
) -> np.ndarray:
    """The weights of today's score and of the bounded worst case.

    If no candidate's worst case beats a constant prediction's by more than its `noise`, a gain in it has no value.
    """
    best = int(np.argmax(worst_cases))
    lead = worst_cases[best] - constant
    beats_constant = lead > _CLEAR_LEAD * unit or lead > max(LEAST_MARGIN * unit, noise(best))
    return np.array([0.5, 1.0] if beats_constant else [1.0, 0.0])


def mildest_within_noise(utilities: np.ndarray, noise: Callable[[int, int], float]) -> int:
    """The position of the first candidate whose utility is within `noise(best, candidate)` of the best one's."""
    best = int(np.argmax(utilities))
    return next((at for at in range(best) if utilities[best] - utilities[at] <= noise(best, at)), best)


def is_affordable(today: float, plain_today: float, max_price: float | None) -> bool:
    """A candidate that fails this is removed before the rule is applied."""
    return max_price is None or plain_today - today <= max_price


def margin_for_a_switch(margin_of_error: float, unit: float) -> float:
    """The gain in utility that a stronger kind of model needs over a milder one."""
    return float(np.clip(margin_of_error, LEAST_MARGIN * unit, WIDEST_MARGIN * unit))
