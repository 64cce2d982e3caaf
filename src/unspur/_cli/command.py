"""What every command shares: options that take several values, and the handling of errors and signals.

Each kind of failure has a message, and an exit code that differs from that of --fail-under.
"""

import errno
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
from .._files.messages import COMMAND, guesses_to
from .record import as_typed
from .terminal import notices, tell

UNDER_THRESHOLD = 1
BAD_INPUT, OUT_OF_MEMORY, CRASHED = 2, 3, 4
_MAY_BE_BARE = ("--concepts",)
_BY_SIGNAL = 128  # plus its number, as the shell reports a program that a signal ended
CLOSED_PIPE = 141
_STOPPING = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
# How torch, LightGBM, Arrow, the dynamic loader and threads report a lack of memory, without a MemoryError.
_NO_MEMORY = re.compile(
    r"out of memory|(cannot|can't) allocate memory|bad.alloc|failed to map segment|"
    r"can't start new thread|failed to launch worker thread",
    re.IGNORECASE,
)


class _Stopped(BaseException):
    """Raised on SIGTERM or SIGHUP. It is no KeyboardInterrupt, which some scikit-learn estimators catch and ignore."""


@contextmanager
def _errors_as_exit_codes() -> Iterator[None]:
    """Turn each way in which a command can fail into a message and an exit code."""
    try:
        with _signals_as_exceptions(), quiet_if_pipe_closes():
            yield
    except typer.Exit:
        raise
    except _Stopped as stop:
        sent = signal.Signals(stop.args[0])
        _exit(_BY_SIGNAL + sent, f"Stopped by {sent.name}. No unfinished file was kept.")
    except Exception as error:
        if shortage := _memory_error_in(error):
            _exit(
                OUT_OF_MEMORY,
                f"Error: There is too little memory to go on ({shortage}). Give the command more, or give it fewer "
                "rows or columns, smaller images or fewer --jobs.",
            )
        if isinstance(error, UnspurError | OSError):
            _exit(BAD_INPUT, f"Error: {error}")
        _exit(
            CRASHED,
            f"{traceback.format_exc()}Error: unspur failed in a way that it does not expect, which is a bug in unspur "
            "or in its installation. Include the lines above if you report it.",
        )


@contextmanager
def quiet_if_pipe_closes() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # Windows reports a closed pipe as an invalid argument. It reports a bad path so too, but with its name.
        is_closed_on_windows = sys.platform == "win32" and error.errno == errno.EINVAL and not error.filename
        if not (isinstance(error, BrokenPipeError) or is_closed_on_windows):
            raise
        # Python flushes once more on its way out, and would complain of the same pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(CLOSED_PIPE)


def end_with_gate(is_met: bool, line: str) -> None:
    """Say whether --fail-under was met, and exit with its own code if not."""
    sys.stdout.flush()  # In a log of both streams, this line comes last.
    tell(line)
    if not is_met:
        raise typer.Exit(UNDER_THRESHOLD)


def _exit(code: int, message: str) -> NoReturn:
    with suppress(OSError):  # After a hang-up there is no terminal to write to.
        tell(message)
    raise typer.Exit(code) from None


def _memory_error_in(error: BaseException | None) -> str | None:
    """The message of the first error in the chain that is a lack of memory, or None.

    The text of a ValueError or a KeyError is not searched, since it may quote a cell of the table.
    """
    while error is not None:
        is_native = not isinstance(error, ValueError | KeyError)
        if isinstance(error, MemoryError) or (is_native and _NO_MEMORY.search(str(error))):
            return str(error).strip().partition("\n")[0][:200] or type(error).__name__
        error = error.__cause__
    return None


@contextmanager
def _signals_as_exceptions() -> Iterator[None]:
    """Turn SIGTERM and SIGHUP into an exception. By default they end the process and leave its temporary files."""

    def stop(number: int, frame: object) -> None:
        if not isinstance(sys.exception(), _Stopped):  # A second signal must not interrupt the clean-up.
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
        takes_labels = any(param.name == "label" and param.multiple for param in self.params)
        if not takes_labels and _names_several_labels(args):
            _exit(BAD_INPUT, f"Error: --label takes one column. {SEVERAL_LABELS} {SURVIVAL}")
        return super().parse_args(ctx, self._with_flags_repeated(args))

    def invoke(self, ctx: Any) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        with _errors_as_exit_codes():
            COMMAND.set(as_typed(ctx))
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
        list_flag, expects_value = None, False
        arguments_lacking = len(self.params) - len(options)
        for place, word in enumerate(args):
            if expects_value:
                expects_value = False
            elif word == "--":
                return spelled_out + args[place:]
            elif word.startswith("-") and word != "-" and not _is_negative_number(word):
                flag = word.partition("=")[0]
                list_flag = flag if takes_several.get(flag) else None
                expects_value = word in takes_several
                if word in _MAY_BE_BARE:
                    # Typer has no optional values, so the list starts with an empty one.
                    word, expects_value = f"{word}=", False
            elif list_flag and not _is_input(word, is_expected=arguments_lacking > 0):
                spelled_out.append(list_flag)
            else:
                list_flag, arguments_lacking = None, arguments_lacking - 1
            spelled_out.append(word)
        return spelled_out


def _names_several_labels(args: list[str]) -> bool:
    """Whether --label is given several columns. Typer would keep only the last, or take the second for a file."""
    given = [args[at + 1 : at + 3] for at, word in enumerate(args[:-1]) if word == "--label"]
    seconds = [words[1] for words in given if words[1:] and re.fullmatch(r"\w[\w -]*", words[1])]
    return len({words[0].strip().casefold() for words in given}) > 1 or not all(map(os.path.exists, seconds))


def _is_input(word: str, is_expected: bool) -> bool:
    """Whether a word after an option's values is an input path, and not one more value.

    `is_expected` says that the command still lacks an argument. If it does not, only a file with a suffix counts.
    """
    if os.path.isdir(word):  # noqa: PTH112
        return "/" in word or os.sep in word  # A bare `images` may be a column.
    is_file = os.path.exists(word)  # noqa: PTH110
    return (is_file or word == "-") and (is_expected or "." in word)


def _is_negative_number(word: str) -> bool:
    """A word such as the `-1=0.3` of `--class-prior` is a value, not a flag."""
    return word[1:2].isdigit()
