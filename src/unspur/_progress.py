"""How long work tells a listener, such as the command line, where it stands. Silent by default."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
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
