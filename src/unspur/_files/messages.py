"""Notes on guesses, and the wording of messages. It imports no heavy library, since `--help` loads it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from .._errors import UnspurError, listing

_listener: ContextVar[Callable[[str], None] | None] = ContextVar("unspur_guesses", default=None)


@contextmanager
def guesses_to(listener: Callable[[str], None]) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def note_guess(message: str) -> None:
    """Say what was guessed, and how to overrule it. Silent without a listener."""
    if (listener := _listener.get()) is not None:
        listener(message)


def quoted(values: Iterable[object]) -> str:
    return listing((repr(str(value)) for value in values), 6)


def refuse(options: dict[str, Any], reason: str) -> None:
    """Stop at the first of these options that was given, since it would be ignored."""
    for flag, value in options.items():
        if value is not None and value is not False and value != []:
            raise UnspurError(f"{flag} does not apply: {reason}. Leave it out.")
