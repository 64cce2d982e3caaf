"""How the built-in learners share the processor's cores: among the folds if they can, and otherwise within one."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from .._process_state import shared_by_threads

T = TypeVar("T")

_FEWEST_VALUES_FOR_THREADS = 500_000  # On a smaller table, threads within one fit cost more than they save.

_share: ContextVar[int | None] = ContextVar("unspur_threads", default=None)


def threads_for(n_values: int) -> int:
    """The threads for one fit or prediction on a table of this size."""
    return _share.get() or (usable_threads() if n_values >= _FEWEST_VALUES_FOR_THREADS else 1)


def all_at_once(jobs: Sequence[Callable[[], T]], n_values: int) -> Iterable[T]:
    """Run each job in a thread of its own. Five jobs in turn on two cores would leave one core idle at the end.

    LightGBM has one number of threads for the whole process. So all jobs get the same number, and all end before the
    caller goes on.
    """
    if len(jobs) < 2 or usable_threads() == 1:
        return (job() for job in jobs)
    share = max(threads_for(n_values) // len(jobs), 1)
    with one_blas_thread(), ThreadPoolExecutor(len(jobs), initializer=_share.set, initargs=(share,)) as pool:
        return list(pool.map(lambda job: job(), jobs))


def usable_threads() -> int:
    """One for each core, unless OMP_NUM_THREADS, threadpoolctl or a joblib worker allows fewer."""
    return min((pool["num_threads"] for pool in _pools().select(user_api="openmp").info()), default=1)


@cache
def _pools() -> ThreadpoolController:
    """NumPy's BLAS and scikit-learn's OpenMP are loaded by now."""
    return ThreadpoolController()


@shared_by_threads
def one_blas_thread() -> AbstractContextManager[Any]:
    """Idle BLAS threads spin, and would take the cores from the other jobs."""
    return _pools().select(user_api="blas").limit(limits=1)
