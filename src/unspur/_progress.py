"""How long work tells a listener, such as the command line, where it stands. Silent by default."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import TypeVar

T = TypeVar("T")
Listener = Callable[[str, int, int], None]  # what is being done, steps done, steps in all

_listener: ContextVar[Listener | None] = ContextVar("unspur_progress", default=None)


@contextmanager
def reporting_to(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def track(steps: Iterable[T], doing: str, total: int) -> Iterator[T]:
    """Yield the steps, and report each one as done when the caller asks for the next."""
    listener = _listener.get() or (lambda *_: None)
    listener(doing, 0, total)
    for done, step in enumerate(steps, start=1):
        yield step
        listener(doing, done, total)


class Lines:
    """A listener for a log: a line now and again, with the time left. `greets` adds one for each new kind of work."""

    def __init__(self, tell: Callable[[str], None], seconds: float, greets: bool) -> None:
        self._tell, self._seconds, self._greets = tell, seconds, greets
        self._starts: dict[str, float] = {}
        self._last_line = time.monotonic()

    def __call__(self, doing: str, done: int, total: int) -> None:
        now, is_new = time.monotonic(), doing not in self._starts
        if is_new or not done:
            self._starts[doing] = now
        if (is_new and self._greets) or now - self._last_line >= self._seconds:
            left = (now - self._starts[doing]) * (total - done) / max(done, 1)
            state = (
                f": {done} of {total}" + f", about {_duration(left)} left" * (left >= 1) if done else "..."
            )
            self._tell(doing[:1].upper() + doing[1:] + state)
            self._last_line = now


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def never_silent() -> AbstractContextManager[None]:
    """For work that can take hours. Where nobody listens, it writes to standard error."""
    return reporting_to(_listener.get() or Lines(partial(print, file=sys.stderr), 30, greets=False))
