"""What every command shares: options that take several words, and the check of its outputs."""

import io
import os
import sys
from pathlib import Path
from typing import Any

from typer.core import TyperCommand

from .._errors import UnspurError
from .endings import explained_endings
from .terminal import notices


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, self._with_flags_repeated(args))

    def invoke(self, ctx: Any) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        with explained_endings():
            with notices():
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


def _is_input(word: str, is_expected: bool) -> bool:
    """Once the command has its files, a column may share its name with one, unless that has a suffix."""
    if os.path.isdir(word):  # noqa: PTH112
        return "/" in word or os.sep in word  # A bare `images` is as likely a column.
    is_file = os.path.exists(word)  # noqa: PTH110
    return (is_file or word == "-") and (is_expected or "." in word)


def _is_negative_number(word: str) -> bool:
    """A word such as the `-1=0.3` of `--class-prior` is a value, not a flag."""
    return word[1:2].isdigit()


def check_output(output: Path, *inputs: Path, flag: str = "-o") -> None:
    """Refuse, before any work is done, an output that cannot be written or that would replace an input."""
    from .._io.atomic import check_writable

    check_writable(output)
    for source in inputs:
        if _is_same_file(output.expanduser(), source):
            raise UnspurError(
                f"The output {output} is also an input, and would be lost. Give {flag} another path."
            )


def _is_same_file(output: Path, source: Path) -> bool:
    try:
        is_piped = str(source) == "-"
        read = os.fstat(sys.stdin.fileno()) if is_piped else source.expanduser().stat()
        return os.path.samestat(output.stat(), read)
    except (OSError, ValueError):  # One of the two is no file.
        return False
