"""Which of the compared models to use."""

from dataclasses import dataclass

from . import bounded, intervals
from .grid import Grid
from .scored import Scored
from .summary import Estimate

# In the metric's unit: points of accuracy, R², nats, or the label's variance.
_WORTH_A_SWITCH, _SURELY_TOO_LITTLE, _WIDEST_MARGIN = 0.01, 0.03, 0.06
# Held-out figures understate NuRD, whose folds see thinned rows. So reweighting must lead by this many errors.
_LEAD_OVER_NURD = 1.0
_LIKELY = 0.5  # standard errors


@dataclass(frozen=True)
class Choice:
    recommended: str
    challenger: str  # the better of NuRD and the reweighted model
    gain: Estimate  # of the challenger over the plain model
    is_coarse: bool  # whether that is in the coarse worst case, since the bounded one is only a range
    is_decided: bool
    is_sure: bool  # by the interval, and not merely by the estimate


def choose(
    plain: Scored, reweighted: Scored, nurd: Scored, grid: Grid, plain_leaks: bool, unit: float
) -> Choice:
    """The highest bounded worst case wins, but a change of model must be worth a point."""
    coarse = None if plain.bounded["is_figure"] else grid.coarser
    is_coarse = coarse is not None and coarse.gives_a_figure

    def gain(ours: Scored, other: Scored) -> tuple[Estimate, float]:
        """With a standard error for these rows' period. Drift widens the interval, but one model must be taken."""
        if coarse is not None and is_coarse:
            tables = ours.on(coarse), other.on(coarse)
            return intervals.gains(*tables)[1], bounded.paired_error(
                *(table.without_drift for table in tables)
            )
        error = bounded.paired_error(ours.table.without_drift, other.table.without_drift)
        return bounded.gain(ours.table, other.table), error

    lead, error = gain(reweighted, nurd)
    challenger = reweighted if lead["value"] > _LEAD_OVER_NURD * error else nurd
    estimate, error = gain(challenger, plain)
    value, low, high = estimate["value"], estimate["low"], estimate["high"]
    assert low is not None and high is not None
    is_worth_it = value >= _WORTH_A_SWITCH * unit
    # A plain model that does not follow the nuisance can trail only by chance, so it gets the benefit of the doubt.
    switches = is_worth_it and (low > 0 or (plain_leaks and value > _LIKELY * error))
    is_sure = low > 0 if switches else high < _SURELY_TOO_LITTLE * unit
    is_decided = (plain.bounded["is_figure"] or is_coarse) and (
        is_sure or intervals.Z * error <= _WIDEST_MARGIN * unit
    )
    if is_coarse and plain_leaks and not switches:
        is_decided = (
            False  # The coarse question is the milder one, so passing it does not clear the plain model.
        )
    if not is_decided:
        switches = is_worth_it or (is_coarse and plain_leaks)
    return Choice(
        challenger.name if switches else plain.name, challenger.name, estimate, is_coarse, is_decided, is_sure
    )
