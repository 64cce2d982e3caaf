"""A fitted model's prediction sets and intervals, from the conformal cutoffs of its held-out rows."""

from numbers import Real

import numpy as np

from .._data.label import Label
from .._data.task import log_probabilities
from .._errors import UnspurError, listing, warn
from .._shift.cells import Cells
from .._shift.conformal import conformal_cutoffs, unprotected
from .result import Fit, HeldOut

USUAL_COVERAGE = 0.9


def check_coverage(coverage: object) -> None:
    if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
        raise UnspurError(f"The coverage is {coverage!r}. Give a share between 0 and 1, such as 0.9.")


def why_no_sets(fit: Fit) -> str | None:
    if not fit.has_sets:
        return (
            "This model was saved by a release of unspur that had no prediction sets or intervals, so it needs a "
            "new fit to give them. Its other predictions are unchanged."
        )
    if fit.adaptation is not None:
        return (
            "An adapted model has no held-out scores of its own, so no coverage can be promised for it. Take the "
            "prediction sets or intervals from the model as it was before adapt."
        )
    return None


def binnings_of(held_out: HeldOut) -> list[Cells]:
    """Those in which the coverage is kept: of the whole nuisance, and of its columns and their pairs."""
    return [cells for cells in held_out.binnings().all if cells.bins.kind != "finer"]


def cutoffs_of(held_out: HeldOut, scores: np.ndarray, coverage: float) -> np.ndarray:
    """The cutoffs for a model that gave these `scores` to the held-out rows."""
    task, target = held_out.label.task, held_out.label.values
    losses = task.losses(scores.astype(float).clip(task.floor(target)), target)
    return conformal_cutoffs(binnings_of(held_out), losses, coverage)


def cutoffs_for_rows(fit: Fit, is_known: np.ndarray | None, coverage: float) -> np.ndarray:
    """The cutoffs for new rows. `is_known` says which have a nuisance that the model kept and knows."""
    held_out = fit.held_out
    cutoffs = cutoffs_of(held_out, held_out.scores, coverage)[None]
    if is_known is not None and not is_known.all():
        assert held_out.fallback_scores is not None
        cutoffs = np.where(
            is_known[:, None], cutoffs, cutoffs_of(held_out, held_out.fallback_scores, coverage)
        )
    for notice in _notices(binnings_of(held_out), np.isinf(cutoffs).any(axis=0), coverage):
        warn(notice)
    return cutoffs


def sets(scores: np.ndarray, cutoffs: np.ndarray) -> np.ndarray:
    """The classes whose log loss is within their cutoff. A row that has none gets its likeliest class."""
    losses = -log_probabilities(scores.astype(float))
    chosen = losses <= cutoffs
    is_empty = ~chosen.any(axis=1)
    chosen[is_empty, losses[is_empty].argmin(axis=1)] = True
    return chosen


def intervals(scores: np.ndarray, cutoffs: np.ndarray, label: Label) -> np.ndarray:
    """The lowest and the highest value whose squared error is within the cutoff."""
    return (scores + np.sqrt(cutoffs) * [-1, 1]).clip(label.task.floor(label.values))


def _notices(binnings: list[Cells], is_infinite: np.ndarray, coverage: float) -> list[str]:
    label, nuisance, notices = binnings[0].label, binnings[0].nuisance_name, []
    names = [
        f"{label.name}={cells.stratum_names[stratum]} with {cells.nuisance_name}={cells.bins.names[at]}"
        for cells in binnings
        for stratum, at in np.argwhere(unprotected(cells))
    ]
    if names:
        notices.append(
            f"Few or no held-out rows have {listing(names, 3)}. The coverage can fall short if such rows become "
            "common. Only training rows in those cells can mend that."
        )
    if is_infinite.any():
        result = "the intervals are infinite"
        if label.task.has_classes:
            result = f"every set holds {listing(label.class_names[is_infinite])}"
        notices.append(
            f"Some cells of {label.name} and {nuisance} have too few held-out rows to promise a coverage "
            f"of {coverage:g}, so {result}. Ask for a lower coverage, or train on more rows of the rarest cells."
        )
    return notices
