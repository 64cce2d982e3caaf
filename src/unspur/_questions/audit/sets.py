"""What each fitted model's prediction sets or intervals cost, on its held-out rows."""

from collections.abc import Iterable

import numpy as np

from ..._nurd.result import Fit
from ..._nurd.sets import USUAL_COVERAGE, binnings_of, cutoffs_of, intervals, sets, why_no_sets
from ..._render.summary import SetSize, Summary
from ..._shift.conformal import is_bounded, unprotected


def with_sets(summary: Summary, fits: Iterable[Fit]) -> Summary:
    return {**summary, "sets": [_set_size(fit) for fit in fits if why_no_sets(fit) is None]}


def _set_size(fit: Fit) -> SetSize:
    held_out, decided, width = fit.held_out, None, None
    label, scores, weights = held_out.label, held_out.scores, held_out.sample_weight
    binnings, cutoffs = binnings_of(held_out), cutoffs_of(held_out, scores, USUAL_COVERAGE)
    if label.task.has_classes:
        decided = float(np.average(sets(scores, cutoffs).sum(axis=1) == 1, weights=weights))
    elif np.isfinite(cutoffs).all():
        limits = intervals(scores.clip(label.task.floor(label.values)), cutoffs, label)
        width = float(np.average(limits[:, 1] - limits[:, 0], weights=weights))
    return {
        "model": fit.method,
        "coverage": USUAL_COVERAGE,
        "is_bounded": any(map(is_bounded, binnings)),
        "has_small_cells": any(unprotected(cells).any() for cells in binnings),
        "decided": decided,
        "width": width,
    }
