"""Any table of images from two hospitals, read for Table 3."""

import hashlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unspur import UnspurError, read_table
from unspur._io.images.read import read_images

from ..data import Images

ROLES = ("path", "label", "hospital", "patient")
SIDE = 32


def describe(table: Path, columns: Sequence[str]) -> dict[str, Any]:
    """The table as a job's setting. The digest changes with its rows, so that old figures are not reused."""
    table = table.resolve()
    content = f"{table}\n{_read(table, columns).to_csv(index=False)}"
    digest = hashlib.sha256(content.encode()).hexdigest()[:12]
    return {"table": str(table), "columns": list(columns), "digest": digest}


def load(description: dict[str, Any]) -> Images:
    """Labels and hospitals become 0 and 1 in sorted order. Paths may be relative to the table's folder."""
    return _load(Path(description["table"]), tuple(description["columns"]), description["digest"])


@cache
def _load(table: Path, columns: tuple[str, ...], digest: str) -> Images:
    frame = _read(table, columns)
    pixels, _ = read_images([table.parent / str(path) for path in frame["path"]], size=(SIDE, SIDE))
    grey = pixels.mean(axis=-1, dtype=np.float32)
    if pixels.dtype != np.uint8:
        # One scale for all images: a hospital's brightness is part of the nuisance.
        grey = 255 * (grey - grey.min()) / (np.ptp(grey) or 1)
    codes = (pd.factorize(frame[role], sort=True)[0] for role in ROLES[1:])
    return Images(grey.round().astype(np.uint8), *codes)


def _read(table: Path, columns: Sequence[str]) -> pd.DataFrame:
    frame = read_table(table)
    for role, name in zip(ROLES, columns, strict=True):
        if name not in frame:
            found = ", ".join(map(str, frame.columns))
            raise UnspurError(f"{table} has no column {name!r}, only {found}. Name one with --{role}-column.")
        if gaps := frame[name].isna().sum():
            raise UnspurError(
                f"Every row needs a {role}, but {name!r} is empty in {gaps}. Fill or drop them."
            )
        if role in ("label", "hospital") and (count := frame[name].nunique()) != 2:
            raise UnspurError(
                f"Table 3 pairs two labels with two hospitals, but {name!r} has {count} distinct values. "
                "Keep the rows of two."
            )
    return frame[list(columns)].set_axis(ROLES, axis=1)
