"""Positivity: weights can remove an association only if the classes overlap in the nuisance."""

import numpy as np

from .._data.label import Label
from .._data.task import log_probabilities
from .._errors import UnspurError, listing
from .._shift.bins import Bins, cell_counts
from .association import Association
from .bins import column_bins
from .encoding import Nuisance

_MOST_EXPLAINED_VARIANCE = 0.99
_FEWEST_ROWS, _FEWEST_OF_A_CLASS = 30, 10  # With fewer, a class can be separated from the rest by chance.
_LEAST_OVERLAP = 0.002
_REMEDY = "Add rows that break the pattern, merge nuisance levels, or name another nuisance."


def check_overlap(label: Label, nuisance: Nuisance, association: Association) -> list[str]:
    """Refuse a nuisance that gives the label away. Returns notices about cells that are empty."""
    if not label.task.has_classes:
        _refuse_a_copy_of_the_values(label, nuisance, association)
    else:
        for column in nuisance.categories:
            _refuse_isolated_classes(label, column.name, column_bins(column, label.n_classes))
        if association.bins.kind == "levels":
            _refuse_isolated_classes(label, nuisance.name, association.bins)
        elif len(label) >= _FEWEST_ROWS:
            _refuse_separated_classes(label, nuisance, association)

    empty = empty_cells(label, nuisance.name, association.bins)
    if association.bins.kind != "levels" and len(nuisance.columns) > 1:
        for column in nuisance.categories:
            empty += empty_cells(label, column.name, column_bins(column, 1))
    if not empty:
        return []
    return [
        f"No row has {listing(empty)}. Weights cannot fill an empty cell, so nothing is promised for "
        f"such rows if they turn up. Add some, or merge levels of {nuisance.name}."
    ]


def empty_cells(label: Label, nuisance_name: str, bins: Bins) -> list[str]:
    """The names of the cells that have no row."""
    strata, names = label.strata()
    return [
        f"{label.name}={names[stratum]} with {nuisance_name}={bins.names[level]}"
        for stratum, level in np.argwhere(cell_counts(strata, bins.codes) == 0)
    ]


def _refuse_isolated_classes(label: Label, nuisance_name: str, bins: Bins) -> None:
    strata, names = label.strata()
    present = cell_counts(strata, bins.codes) > 0
    isolated = np.flatnonzero(~(present & (present.sum(axis=0) > 1)).any(axis=1))
    if len(isolated):
        cells = (
            f"{label.name}={names[k]} occurs only with {nuisance_name}="
            + listing((bins.names[level] for level in np.flatnonzero(present[k])), 3)
            for k in isolated
        )
        raise UnspurError(
            f"The classes do not overlap in the nuisance: {listing(cells, 4)}, and no other class occurs "
            f"there. So no data can tell the label from the nuisance. {_REMEDY}"
        )


def _refuse_separated_classes(label: Label, nuisance: Nuisance, association: Association) -> None:
    logits = log_probabilities(association.statistic)
    for k, name in enumerate(label.strata()[1]):
        own, others = logits[label.values == k, k], logits[label.values != k, k]
        # Even if a threshold separates the classes, the folds' models misplace a few rows that lie right beside it.
        overlap = np.mean(own[:, None] <= np.quantile(others, [0.999])) + np.mean(others >= own.min())
        if len(own) >= _FEWEST_OF_A_CLASS and association.is_found and overlap < _LEAST_OVERLAP:
            raise UnspurError(
                f"The classes do not overlap in the nuisance: {nuisance.name} alone tells {label.name}={name} "
                f"from the rest on held-out rows. So no data can tell the label from the nuisance. {_REMEDY}"
            )


def _refuse_a_copy_of_the_values(label: Label, nuisance: Nuisance, association: Association) -> None:
    unexplained = np.mean(np.square(label.values - association.statistic[:, 0]))
    if association.is_found and unexplained < (1 - _MOST_EXPLAINED_VARIANCE) * label.values.var():
        raise UnspurError(
            f"The label does not overlap across the nuisance: {nuisance.name} alone explains over "
            f"{_MOST_EXPLAINED_VARIANCE:.0%} of the variance of {label.name}. So no data can tell the label "
            f"from the nuisance. {_REMEDY}"
        )
