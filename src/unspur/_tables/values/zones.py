"""The zone of a column of times. Parsing gives UTC for a time with an offset, and any other as it is written."""

from collections.abc import Sequence
from datetime import timezone

import numpy as np
import pandas as pd
import pyarrow as pa

from .cells import Cells
from .date_shapes import NO_OFFSET, DateShape
from .formats import ColumnFormat
from .shapes import groups

# Nearer to the ends of Python's calendar, a zone's rules cannot be looked up.
_FIRST, _LAST = np.datetime64("0001-01-03", "us"), np.datetime64("9999-12-29", "us")


def stored_zone(cells: Cells) -> str | None:
    return cells.array.type.tz if pa.types.is_timestamp(cells.array.type) else None


def written_offsets(cells: Cells) -> np.ndarray:
    """For each distinct cell, or NaT where it has none."""
    offsets = np.full(len(cells.present), NO_OFFSET)
    for group in groups(cells):
        if (shape := DateShape.of(group.shape)) and shape.zoned:
            offsets[group.indexes] = shape.offsets(group)
    return offsets


def zone_for(zoned: Sequence[Cells], like: ColumnFormat | None) -> str | None:
    """That of training, or the one that all these cells have, or UTC. The values are those of `ColumnFormat.zone`."""
    if like is not None:
        return like.zone
    zones: set[str] = set()
    for cells in zoned:
        if stored := stored_zone(cells):
            zones.add(stored)
        else:
            offsets = pd.unique(written_offsets(cells))
            zones.update(str(timezone(offset.item())) for offset in offsets[~np.isnat(offsets)])
    return "" if not zones else zones.pop() if len(zones) == 1 else "UTC"


def on_one_clock(rows: np.ndarray, cells: Cells, is_zoned: bool, zone: str | None) -> np.ndarray:
    """In UTC if there is a zone, in which a time without an offset then lies. With "", as they are written."""
    if zone is None or not (zone or is_zoned):
        return rows
    if stored := stored_zone(cells):
        return rows if zone else with_zone(rows, stored).tz_localize(None).to_numpy()
    offsets = written_offsets(cells)[cells.codes] if is_zoned else np.full(len(rows), NO_OFFSET)
    is_bare = np.isnat(offsets)
    if not zone:
        return np.where(is_bare, rows, rows + offsets)
    if not is_bare.any():
        return rows
    # An hour that the clocks repeat or skip is read as summer time.
    placed = pd.DatetimeIndex(rows.clip(_FIRST, _LAST)).tz_localize(
        zone, ambiguous=np.ones(len(rows), bool), nonexistent="shift_forward"
    )
    return np.where(is_bare, placed.tz_convert(None).to_numpy(), rows)


def with_zone(rows: np.ndarray, zone: str) -> pd.DatetimeIndex:
    """`rows` are in UTC."""
    return pd.DatetimeIndex(rows.clip(_FIRST, _LAST), tz="UTC").tz_convert(zone)
