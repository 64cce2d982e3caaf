"""What a page records of the run that made it. It is no part of the summary, which depends only on the rows."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from pathlib import Path

import numpy as np

_MOST_LISTED = 5  # A longer list may have a value for each row.


@dataclass(frozen=True)
class Run:
    settings: Mapping[str, str] = field(default_factory=dict)
    seed: int | None = None  # None if it was not given as a number
    files: tuple[tuple[str, str], ...] = ()  # each one's name, and its SHA-256 checksum
    command: str = ""

    @classmethod
    def of(cls, random_state: object = None, **settings: object) -> "Run":
        """Settings that are None are left out. Those that could hold rows are only said to be given."""
        shown = {
            name: _described(value)
            for name, value in settings.items()
            if value is not None and name not in ("checkpoint", "client")
        }
        return cls(shown, int(random_state) if isinstance(random_state, Integral) else None)


def without_folder(text: str) -> str:
    """The last part of a path that exists. Other text, such as a column called mg/dl, stays as it is."""
    return Path(text).name if os.path.exists(os.path.expanduser(text)) else text  # noqa: PTH110, PTH111


def _described(value: object) -> str:
    if isinstance(value, list | tuple) and len(value) <= _MOST_LISTED:
        return f"[{', '.join(map(_described, value))}]"
    if isinstance(value, str):
        return without_folder(value)
    if hasattr(value, "__len__") and not hasattr(value, "get_params"):
        return "(given)"
    return str(value) if isinstance(value, Real | np.bool_) else type(value).__name__
