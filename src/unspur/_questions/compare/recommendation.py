"""Which of the compared models to use, by the decision rule."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..._shift import intervals
from ..._shift.cells import Cells
from ..._shift.decision import (
    WEIGHTS_IF_INFERRED,
    WIDEST_MARGIN,
    margin_for_a_switch,
    mildest_within_noise,
    utility_weights,
)
from ..._shift.estimate import Estimate, Z
from ..._shift.verdict import SCREENING_MARGIN, verdict
from ..audit.scores import AuditedModel


@dataclass(frozen=True)
class Choice:
    recommended: str
    challenger: str  # the recommended model, or if that is the plain one, the best of the others
    gain: Estimate  # of the challenger over the plain model, in the worst case
    is_coarse: bool  # whether that is the coarse worst case, since the bounded one is only a range
    is_decided: bool
    is_sure: bool  # whether the gain's interval decides, and not merely its estimate
    # Whether the plain model follows the nuisance, and wins only under the shifts that can be scored.
    is_unproven: bool
    beats_constant: bool  # whether any model does, in that worst case
    counts_today: bool


def choose(
    models: Sequence[AuditedModel],
    over_price: Sequence[str],
    plain_leaks: bool,
    constant: float,
    unit: float,
    is_inferred: bool,
) -> Choice:
    """`models` are in order from mild to strong, and the plain one is first."""
    is_range = not models[0].bounded_worst_case["is_figure"]
    coarse = usable_coarse_cells(models[0].cells) if is_range else None
    scores = [model.bounded if coarse is None else model.unbounded(coarse) for model in models]
    worst = np.array([each.bounded_worst_case if coarse is None else each.worst_case for each in scores])
    shifts = [each.bounded_shift if coarse is None else each.worst_shift for each in scores]
    of_worst = [each.influence(shift) for each, shift in zip(scores, shifts, strict=True)]
    is_allowed = np.array([model.name not in over_price for model in models])

    def standard_error(influence: np.ndarray, one: int, other: int) -> float:
        """Drift widens the intervals, but one model must be chosen, so this ignores it."""
        weights = shifts[one].row_weights + shifts[other].row_weights
        return float(np.sqrt(scores[other].without_drift.dependence.variance(influence, weights)))

    on_today, on_worst = (
        WEIGHTS_IF_INFERRED
        if is_inferred
        else utility_weights(
            np.where(is_allowed, worst, -np.inf),
            constant,
            unit,
            lambda at: Z * standard_error(of_worst[at], at, at),
        )
    )
    utilities = on_today * np.array([model.today.today for model in models]) + on_worst * worst
    of_utility = [
        on_today * model.today.influence(model.today.no_shift) + on_worst * influence
        for model, influence in zip(models, of_worst, strict=True)
    ]

    def noise(best: int, milder: int) -> float:
        error = standard_error(of_utility[best] - of_utility[milder], best, milder)
        # The gain over the plain model must be significant. Among the others, one standard error is enough.
        return margin_for_a_switch(error if milder else Z * error, unit)

    chosen = mildest_within_noise(np.where(is_allowed, utilities, -np.inf), noise)
    # Where the worst case is only a range, its value misses the very cells in which a model that leans would fail.
    is_unproven = chosen == 0 and is_range and plain_leaks
    if is_unproven and on_worst and is_allowed[1:].any():
        is_allowed[0] = False
        chosen = mildest_within_noise(np.where(is_allowed, utilities, -np.inf), noise)

    challenger = chosen or 1 + int(np.argmax(utilities[1:]))
    gain_over = intervals.gain_in_bounded_worst_case if coarse is None else intervals.gain_in_worst_case
    gain = gain_over(scores[challenger], scores[0])
    is_sure = verdict(gain["low"], gain["high"], SCREENING_MARGIN * unit) == (
        "found" if chosen else "ruled out"
    )
    is_precise = Z * standard_error(of_worst[challenger] - of_worst[0], challenger, 0) <= WIDEST_MARGIN * unit
    is_scored = (not is_range or coarse is not None) and not is_unproven
    return Choice(
        recommended=models[chosen].name,
        challenger=models[challenger].name,
        gain=gain,
        is_coarse=coarse is not None,
        is_decided=not is_allowed[1:].any() or (is_scored and (is_sure or is_precise)),
        is_sure=is_sure,
        is_unproven=is_unproven,
        beats_constant=bool(on_worst),
        counts_today=bool(on_today),
    )


def usable_coarse_cells(cells: Cells) -> Cells | None:
    return cells.coarser if cells.coarser is not None and cells.coarser.are_large_enough else None
