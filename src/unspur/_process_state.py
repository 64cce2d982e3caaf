"""Changes to what the whole process shares, such as its warning filters, made safe for several threads.

"Save, change, restore" fails when two threads overlap: the second saves the first one's change, and restores it.
"""

import functools
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
Change = Callable[[], AbstractContextManager[Any]]


def shared_by_threads(change: Change) -> Change:
    """The first thread to enter makes the change, and the last to leave undoes it."""
    lock, undo, inside = threading.RLock(), ExitStack(), 0

    @contextmanager
    @functools.wraps(change)
    def shared() -> Iterator[None]:
        nonlocal inside
        with lock:
            if not inside:
                undo.enter_context(change())
            inside += 1
        try:
            yield
        finally:
            with lock:
                inside -= 1
                if not inside:
                    undo.close()

    return shared


@shared_by_threads
@contextmanager
def warning_filters_kept() -> Iterator[None]:
    """Work on a copy of the filters. scikit-learn and pandas use `catch_warnings` in most of their calls.

    This cannot be one itself, since from Python 3.14 that may have to end in the thread where it began.
    """
    own = warnings.filters
    warnings.filters = list(own)
    try:
        yield
    finally:
        warnings.filters = own


def keeps_warning_filters(function: Callable[P, T]) -> Callable[P, T]:
    """For the public functions that users call from threads, or that start threads."""

    # A context manager's own decorator would put a frame of contextlib where `warn` looks for the caller.
    @functools.wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
        with warning_filters_kept():
            return function(*args, **kwargs)

    return guarded
