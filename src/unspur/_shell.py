"""Quoting, for every command and option that unspur prints for the user to run."""

import re
import shlex
import sys
from collections.abc import Iterable

_PLAIN_ON_WINDOWS = re.compile(r"[\w/:.=+-]+")
_READ_BY_POWERSHELL = re.compile(r"\$[\w({?$^:]|[`\u201c-\u201e]")  # even between double quotes


def shell_word(word: str) -> str:
    """The word as it must be typed: for a POSIX shell, or on Windows for both PowerShell and cmd.

    `subprocess.list2cmdline` does not serve, since it leaves a shell's own characters bare, such as & and (.
    """
    if sys.platform != "win32":
        return shlex.quote(word)
    if _PLAIN_ON_WINDOWS.fullmatch(word):
        return word
    if _READ_BY_POWERSHELL.search(word):  # No quoting suits both shells, and PowerShell is the default one.
        return "'" + re.sub(r"['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'"
    # Backslashes before a quote would escape it, unless they are doubled.
    return '"' + re.sub(r'\\+(?="|\Z)|"', r"\g<0>\g<0>", word) + '"'


def command_line(words: Iterable[str]) -> str:
    return " ".join(map(shell_word, words))
