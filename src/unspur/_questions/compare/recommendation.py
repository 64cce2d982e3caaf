"""Which of the compared models to use, by the decision rule, and at what shift it overtakes the milder ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..._render.summary import ModelScores, deciding
from ..._shift import intervals
from ..._shift import worst_case as bounded
from ..._shift.cell_scores import Crosstab
from ..._shift.decision import WIDEST_MARGIN, margin_for_a_switch, mildest_within_noise, utility_weights
from ..._shift.estimate import Estimate
from ..audit.scores import ScoredModel

_SURELY_TOO_LITTLE = 0.03  # of the metric's unit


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


def choose(
    models: Sequence[ScoredModel], over_price: Sequence[str], plain_leaks: bool, constant: float, unit: float
) -> Choice:
    """`models` are in order from mild to strong, and the plain one is first."""
    plain = models[0]
    coarse = None if plain.bounded["is_figure"] else coarse_crosstab(plain.stats.crosstab)
    all_stats = [each.stats if coarse is None else each.at_worst(coarse) for each in models]
    worst = np.array(
        [bounded.figure(each) if coarse is None else each.cell_means.worst_case for each in all_stats]
    )
    is_allowed = np.array([each.name not in over_price for each in models])
    # Drift widens the intervals, but one model must be chosen, so these standard errors ignore it.
    steady = [stats.without_drift for stats in all_stats]

    def margin(at: int) -> float:
        return intervals.Z * bounded.paired_error(steady[at], steady[at], steady[at].shift.errors)

    on_today, on_worst = utility_weights(np.where(is_allowed, worst, -np.inf), constant, unit, margin)
    utilities = on_today * np.array([each.today for each in models]) + on_worst * worst
    errors = [
        on_today * a.errors_today + on_worst * b.shift.errors for a, b in zip(models, steady, strict=True)
    ]

    def noise(best: int, milder: int) -> float:
        error = bounded.paired_error(steady[best], steady[milder], errors[best] - errors[milder])
        # The gain over the plain model must be significant. Among the others, one standard error is enough.
        return margin_for_a_switch(error if milder else intervals.Z * error, unit)

    chosen = mildest_within_noise(np.where(is_allowed, utilities, -np.inf), noise)
    # Where the worst case is only a range, its value misses the very cells in which a model that leans would fail.
    is_unproven = not chosen and not plain.bounded["is_figure"] and plain_leaks
    if is_unproven and on_worst and is_allowed[1:].any():
        is_allowed[0] = False
        chosen = mildest_within_noise(np.where(is_allowed, utilities, -np.inf), noise)
    at = chosen or 1 + int(np.argmax(utilities[1:]))
    pair = all_stats[at], all_stats[0]
    gain = bounded.gain(*pair) if coarse is None else intervals.gains(*pair)[1]
    assert gain["low"] is not None and gain["high"] is not None
    is_sure = gain["low"] > 0 if chosen else gain["high"] < _SURELY_TOO_LITTLE * unit
    is_precise = intervals.Z * bounded.paired_error(steady[at], steady[0]) <= WIDEST_MARGIN * unit
    is_scored = (plain.bounded["is_figure"] or coarse is not None) and not is_unproven
    return Choice(
        models[chosen].name,
        models[at].name,
        gain,
        is_coarse=coarse is not None,
        is_decided=not is_allowed[1:].any() or (is_scored and (is_sure or is_precise)),
        is_sure=is_sure,
        is_unproven=is_unproven,
        beats_constant=bool(on_worst),
    )


def coarse_crosstab(crosstab: Crosstab) -> Crosstab | None:
    coarse = crosstab.coarser
    return coarse if coarse is not None and coarse.gives_a_figure else None


def overtaking(ours: ModelScores, milder: ModelScores) -> str:
    """The smallest shift at which our score reaches the milder model's, in words."""
    name = f"the {milder['name']} model"
    leads = np.array([a["value"] - b["value"] for a, b in zip(ours["curve"], milder["curve"], strict=True)])
    if leads[0] >= 0:
        return f"is level with {name} or ahead of it already today"
    if (leads >= 0).any():
        at = int(np.argmax(leads >= 0))
        around = [point["relative_association"] for point in ours["curve"][at - 1 : at + 1]]
        association = float(np.interp(0, leads[at - 1 : at + 1], around))
        if association >= 0:
            return f"overtakes {name} once the association has weakened by {max(1 - association, 0.01):.0%}"
        return (
            f"overtakes {name} once the association has reversed, at {-association:.0%} of today's strength"
        )
    gain = deciding(ours)[1]["value"] - deciding(milder)[1]["value"]
    if gain <= 0:
        return f"does not overtake {name} at any shift that was scored"
    # If a share of the rows is shifted to the worst case, the score moves that share of the way there.
    return (
        f"stays behind {name} even if the association reverses, and overtakes it only once "
        f"{leads[0] / (leads[0] - gain):.0%} of the rows come from the worst shift, so take {name} "
        "if you can rule that out"
    )
