"""Notes on guesses, and the wording of messages. It imports no heavy library, since `--help` loads it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

from .._errors import UnspurError, listing

_listener: ContextVar[Callable[[str], None] | None] = ContextVar("unspur_guesses", default=None)
# The running command with its options, which a report's page records.
COMMAND: ContextVar[str] = ContextVar("unspur_command", default="")


@contextmanager
def guesses_to(listener: Callable[[str], None]) -> Iterator[None]:
    """Within the block, send each `note_guess` to the listener."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def note_guess(*messages: str) -> None:
    """Say what was guessed, and how to overrule it. Silent without a listener."""
    if (listener := _listener.get()) is not None:
        for message in messages:
            listener(message)


def quoted(values: Iterable[object]) -> str:
    return listing((repr(str(value)) for value in values), 6)


def refuse(options: Mapping[str, object], reason: str) -> None:
    """Stop at the first of these options that was given, since it would be ignored."""
    for flag, value in options.items():
        if value is not None and value is not False and value != []:
            raise UnspurError(f"{flag} does not apply: {reason}. Leave it out.")
