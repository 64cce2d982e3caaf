"""What a scan and a comparison say of repeated measures. They name the column, and never its values."""

from .summary import MetricSummary, RepeatedMeasures
from .wording import ScoreFormat


def scores_of_repeats(found: RepeatedMeasures, metric: MetricSummary) -> str:
    if found["new"] is None:
        return f"Rows repeat by {found['column']}, so the score may be too good for new ones"
    is_negligible = abs(found["new"]) < 0.005 * abs(found["known"])  # It would be printed with an exponent.
    known, new = map(ScoreFormat.of(metric).score, (found["known"], 0.0 if is_negligible else found["new"]))
    return f"The {metric['words']} is {known} for known values of {found['column']}, and {new} for new ones"
