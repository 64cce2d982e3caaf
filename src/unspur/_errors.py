"""The one error and the one warning that unspur raises, and the wording that their messages share."""

import contextlib
import difflib
import re
import sys
import warnings
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from types import FrameType, ModuleType

from ._shell import shell_word

_OUR_FRAMES = str(Path(__file__).parent), contextlib.__file__  # The second runs our context managers.

SURVIVAL = (
    "For a time to an event, choose a horizon, and a classifier gives the risk by then: pass y as (event, time) with "
    "horizon=, or use --label EVENT --time COL --horizon T."
)
SEVERAL_LABELS = (
    "Several labels a row need one model for each. Give each label a column of 0 and 1, and use scikit-learn's "
    'MultiOutputClassifier(NuRDClassifier(nuisance="site")).fit(X, Y). Only audit and nuisance_weights take them '
    "together."
)


class UnspurError(ValueError):
    """Bad input. The message says what was found, why it matters and what to do."""


class MissingExtraError(UnspurError, ImportError):
    """An optional dependency is not installed."""


class UnspurWarning(UserWarning):
    """The work goes on, but the user should know something about the data or the result."""


def warn(message: str) -> None:
    """Warn from the caller's own line, however deep in the package the cause was found."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_OUR_FRAMES):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UnspurWarning, stacklevel=level)


def needs_upgrade(what: str) -> UnspurError:
    """The error for a model file that holds something of a later release."""
    return UnspurError(
        f"The model file needs a newer unspur: it uses {what}, which this release does not know. Upgrade unspur."
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listing(items: Iterable[object], most: int = 6) -> str:
    """Join items for a message, counting those that would make it too long."""
    words = [str(item) for item in items]
    shown = ", ".join(words[:most])
    return shown if len(words) <= most else f"{shown} and {len(words) - most} more"


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module}, which is not installed. In the unspur checkout, run: "
            f"pip install {shell_word(f'.[{extra}]')}"
        ) from error


def no_such_column(name: object, columns: Iterable[object], role: str = "column") -> UnspurError:
    """The error for a column that is not there, with the nearest name that is."""
    known = [str(column) for column in columns]
    if len(parts := set(re.split(r"[,;+\s]+", str(name)))) > 1 and parts <= set(known):
        of_label = f" The label is one column. {SEVERAL_LABELS} {SURVIVAL}" * (role in ("label", "column"))
        return UnspurError(f"{name!r} names several columns. Give each as a word of its own.{of_label}")
    folded = {column.casefold(): column for column in known}
    nearest = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    hint = f"Did you mean {folded[nearest[0]]!r}?" if nearest else f"The columns are {listing(known, 20)}."
    return UnspurError(f"The {role} {name!r} is not in the data. {hint}")
