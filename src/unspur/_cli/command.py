"""What every command shares: options that take several words, and how a run that does not finish ends.

Each ending has a message, and an exit code that no script takes for a failed gate.
"""

import io
import os
import re
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

import typer
from typer.core import TyperCommand

from .._errors import SEVERAL_LABELS, SURVIVAL, UnspurError
from .._files.messages import guesses_to
from .terminal import notices, tell

UNDER_THRESHOLD = 1
BAD_INPUT, OUT_OF_MEMORY, CRASHED = 2, 3, 4
_BY_SIGNAL = 128  # plus its number, as the shell reports a program that a signal ended
CLOSED_PIPE = 141
_STOPPING = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
# How torch, LightGBM, Arrow, the loader and threads say it, none of them with a MemoryError.
_NO_MEMORY = re.compile(
    r"out of memory|(cannot|can't) allocate memory|bad.alloc|failed to map segment|"
    r"can't start new thread|failed to launch worker thread",
    re.IGNORECASE,
)


class _Stopped(BaseException):
    """Not a KeyboardInterrupt, which some of scikit-learn's estimators catch and go on from."""


@contextmanager
def explained_endings() -> Iterator[None]:
    try:
        with _stopping_by_exception():
            yield
    except typer.Exit:
        raise
    except BrokenPipeError:
        # Python flushes once more on its way out, and would complain of the same pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(CLOSED_PIPE) from None
    except _Stopped as stop:
        sent = signal.Signals(stop.args[0])
        _end(_BY_SIGNAL + sent, f"Stopped by {sent.name}. No unfinished file was kept.")
    except Exception as error:
        if shortage := _shortage_behind(error):
            _end(
                OUT_OF_MEMORY,
                f"Error: There is too little memory to go on ({shortage}). Give the command more, or give it fewer "
                "rows or columns, smaller images or fewer --jobs.",
            )
        if isinstance(error, UnspurError | OSError):
            _end(BAD_INPUT, f"Error: {error}")
        _end(
            CRASHED,
            f"{traceback.format_exc()}Error: unspur failed in a way that it does not expect, which is a fault of its "
            "own or of its installation. The lines above belong in a report of it.",
        )


def end_with_gate(is_met: bool, line: str) -> None:
    """Say whether --fail-under was met, and exit with its own code if not."""
    sys.stdout.flush()  # In a log of both streams, this line comes last.
    tell(line)
    if not is_met:
        raise typer.Exit(UNDER_THRESHOLD)


def _end(code: int, message: str) -> NoReturn:
    with suppress(OSError):  # After a hang-up there is no terminal to tell.
        tell(message)
    raise typer.Exit(code) from None


def _shortage_behind(error: BaseException | None) -> str | None:
    """The message of the first cause that is a lack of memory. Ours are not searched, as they may quote a cell."""
    while error is not None:
        is_native = not isinstance(error, ValueError | KeyError)
        if isinstance(error, MemoryError) or (is_native and _NO_MEMORY.search(str(error))):
            return str(error).strip().partition("\n")[0][:200] or type(error).__name__
        error = error.__cause__
    return None


@contextmanager
def _stopping_by_exception() -> Iterator[None]:
    """By default these signals end the process at once, and leave its temporary files on the disk."""

    def stop(number: int, frame: object) -> None:
        if not isinstance(sys.exception(), _Stopped):  # A second signal must not cut the clearing up short.
            raise _Stopped(number)

    # Only the main thread may set handlers, and under nohup a hang-up must stay ignored.
    is_main = threading.current_thread() is threading.main_thread()
    taken = [number for number in _STOPPING if is_main and signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if _names_several_labels(args):
            _end(BAD_INPUT, f"Error: --label takes one column. {SEVERAL_LABELS} {SURVIVAL}")
        return super().parse_args(ctx, self._with_flags_repeated(args))

    def invoke(self, ctx: Any) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        with explained_endings():
            with notices(), guesses_to(tell):
                super().invoke(ctx)
            sys.stdout.flush()

    def _with_flags_repeated(self, args: list[str]) -> list[str]:
        """Turn `--drop a b` into `--drop a --drop b`, the only form that typer knows.

        The name of a file ends the list, and is taken as an argument.
        """
        options = [param for param in self.params if param.param_type_name == "option"]
        takes_several = {
            flag: option.multiple
            for option in options
            for flag in option.opts
            if not getattr(option, "is_flag", False)
        }
        spelled_out: list[str] = []
        listing_for, expects_value = None, False
        arguments_lacking = len(self.params) - len(options)
        for place, word in enumerate(args):
            if expects_value:
                expects_value = False
            elif word == "--":
                return spelled_out + args[place:]
            elif word.startswith("-") and word != "-" and not _is_negative_number(word):
                flag = word.partition("=")[0]
                listing_for = flag if takes_several.get(flag) else None
                expects_value = word in takes_several
            elif listing_for and not _is_input(word, is_expected=arguments_lacking > 0):
                spelled_out.append(listing_for)
            else:
                listing_for, arguments_lacking = None, arguments_lacking - 1
            spelled_out.append(word)
        return spelled_out


def _names_several_labels(args: list[str]) -> bool:
    """Otherwise a second --label would silently replace the first, and a second word would be taken for a file."""
    given = [args[at + 1 : at + 3] for at, word in enumerate(args[:-1]) if word == "--label"]
    seconds = [words[1] for words in given if words[1:] and re.fullmatch(r"\w[\w -]*", words[1])]
    return len({words[0].strip().casefold() for words in given}) > 1 or not all(map(os.path.exists, seconds))


def _is_input(word: str, is_expected: bool) -> bool:
    """Once the command has its files, a column may share its name with one, unless that has a suffix."""
    if os.path.isdir(word):  # noqa: PTH112
        return "/" in word or os.sep in word  # A bare `images` is as likely a column.
    is_file = os.path.exists(word)  # noqa: PTH110
    return (is_file or word == "-") and (is_expected or "." in word)


def _is_negative_number(word: str) -> bool:
    """A word such as the `-1=0.3` of `--class-prior` is a value, not a flag."""
    return word[1:2].isdigit()
