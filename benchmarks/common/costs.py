"""The time and the peak memory of one piece of work."""

import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from typing import Any


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """The result, and its processor seconds, which other work on the machine changes little."""
    start = time.process_time()
    result = work(*arguments)
    return result, time.process_time() - start


def peak_megabytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 1e6 * (1 if sys.platform == "darwin" else 1024)


def in_own_process(work: Callable[..., Any], *arguments: Any) -> Any:
    """In a child of the small fork server, so that the peak of memory is this work's own."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["joblib"])  # A child of its workers must know their start method.
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(work, *arguments).result()


@cache
def warm_up_torch() -> None:
    """Keep imports out of the first job's time: an optimiser loads much of torch on first use."""
    import torch

    from unspur.neural import NeuralNuRDClassifier  # noqa: F401

    torch.set_num_threads(1)
    layer = torch.nn.Conv2d(1, 1, 1)
    layer(torch.zeros(1, 1, 2, 2)).sum().backward()
    torch.optim.AdamW(layer.parameters()).step()
