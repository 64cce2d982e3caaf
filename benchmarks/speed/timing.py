"""Time a piece of work and its reference by turns, so that the machine slows both alike."""

import resource
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from unspur import UnspurWarning

from ..common.runner import Figures


def side_by_side(ours: Callable[[], Any], reference: Callable[[], Any], repeats: int) -> Figures:
    """The median seconds of each, on the processor and by the clock."""
    with warnings.catch_warnings(action="ignore", category=UnspurWarning):
        rounds = [(*_seconds(ours), *_seconds(reference)) for _ in range(repeats)]
    names = ("seconds", "wall_seconds", "reference_seconds", "reference_wall_seconds")
    return dict(zip(names, np.median(rounds, axis=0), strict=True))


def _seconds(work: Callable[[], Any]) -> tuple[float, float]:
    """Brief work is repeated for a fifth of a second, since one call of it is mostly noise."""
    started, runs = (_processor_time(), time.perf_counter()), 0
    while runs == 0 or time.perf_counter() - started[1] < 0.2:
        work()
        runs += 1
    return (_processor_time() - started[0]) / runs, (time.perf_counter() - started[1]) / runs


def _processor_time() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime
