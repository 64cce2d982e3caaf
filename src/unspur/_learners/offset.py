"""Labels far from zero, such as Unix times, moved near it for learners that hold labels in single precision."""

from dataclasses import replace

from .base import Rows

# Single precision has seven digits. This many standard deviations from zero, four are left for the spread.
_FAR = 1000
_MARGIN = 10  # standard deviations above zero, where a logarithmic link is still nearly straight


def label_offset(rows: Rows) -> float:
    """What to take off the label, which is 0 unless it lies far out.

    The rest is positive, since some losses, such as Poisson's, take nothing else.
    """
    if rows.n_classes is not None:
        return 0.0
    spread = float(rows.target.std())
    return float(rows.target.min()) - _MARGIN * spread if abs(rows.target.mean()) > _FAR * spread > 0 else 0.0


def without_offset(rows: Rows, offset: float) -> Rows:
    return replace(rows, target=rows.target - offset) if offset else rows
