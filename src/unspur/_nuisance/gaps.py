"""A nuisance that many rows lack. Their weights cannot undo a tie that nobody recorded."""

import numpy as np
from scipy.stats import chi2_contingency

from .._learners.labels import Label
from .bins import cell_counts, column_bins
from .encoding import Nuisance
from .kinds import Column

_MANY_GAPS = 0.25
_FEWEST_KNOWN_ROWS = 30
_SIGNIFICANCE = 0.01
_SHARE_OF_GAPS = 0.1


def gap_notices(nuisance: Nuisance) -> list[str]:
    return [
        f"The nuisance {column.date or column.name} is missing in {column.gaps.mean():.0%} of the rows. A shortcut "
        f"can be seen, and removed, only in the other {np.count_nonzero(~column.gaps):,}, so the figures rest on "
        "those. Record it for more rows if you can."
        for column in _often_missing(nuisance)
    ]


def gap_shares(label: Label, nuisance: Nuisance) -> np.ndarray | None:
    """A factor for each row's weight, so that rows with the nuisance decide. None if that would gain nothing.

    The others keep a tenth of the weight, since a gap may be a shortcut itself.
    """
    tied = [column.gaps for column in _often_missing(nuisance) if _goes_with(label, column)]
    if not tied:
        return None
    is_gap = np.all(tied, axis=0)
    if is_gap.mean() < _MANY_GAPS:
        return None
    return np.where(is_gap, _SHARE_OF_GAPS / (1 - _SHARE_OF_GAPS) * (1 / is_gap.mean() - 1), 1.0)


def _often_missing(nuisance: Nuisance) -> list[Column]:
    """A date's cycles have the date's gaps."""
    columns = [c for c in nuisance.columns if not (c.date and c.levels)]
    return [column for column in columns if _MANY_GAPS < column.gaps.mean() < 1]


def _goes_with(label: Label, column: Column) -> bool:
    """In the rows that have it. A date is taken to, since one of its cycles may."""
    known = np.flatnonzero(~column.gaps)
    if len(known) < _FEWEST_KNOWN_ROWS:
        return False
    strata, names = label.take(known).compact().strata()
    table = cell_counts(strata, column_bins(column.take(known), len(names)).codes)
    return column.date is not None or chi2_contingency(table).pvalue < _SIGNIFICANCE
