"""How a model's columns were written in training, so that later files are read the same way."""

from typing import Any

import pandas as pd

from .._api.estimator import columns_of, files_of, result_of
from .._data.categories import MISSING_LEVEL, CategoryColumn, as_level
from .._data.dates import DateColumn
from .._data.numbers import Standardiser
from .._tables import TableFormat
from .._tables.values import ColumnFormat


def trained_format(model: Any) -> TableFormat | None:
    return files_of(model).get("table") or _format_of_frame(model)


def _format_of_frame(model: Any) -> TableFormat | None:
    """What a model fitted in Python knows of its columns. Those left without a type are guessed."""
    names, encoder = columns_of(model).names, result_of(model).fit.predictor.encoder
    if names is None:
        return None
    formats: dict[str, ColumnFormat] = {}
    if encoder is not None:
        # A frozen encoder puts columns of its own in place of each text, and those are what the learners read.
        seen = result_of(model).fit.predictor.encoded_names if getattr(model, "encoder", None) else names
        kinds = dict(zip(seen, encoder.kinds, strict=True))
        formats = {name: ColumnFormat("text") for name in names}
        encoded = [name for name in seen if kinds[name] in ("category", "date", "text")]
        for name, part in zip(encoded, encoder.parts, strict=True):
            if isinstance(part, CategoryColumn):
                formats[name] = _format_of_levels((*part.levels, *part.pooled))
            elif isinstance(part, DateColumn):
                formats[name] = ColumnFormat("date", zone=part.zone or "")
        scaler = encoder.scaler
        for place, name in enumerate(name for name in seen if kinds[name] == "number"):
            # The encoder takes booleans as 0 and 1, whose mean and spread cannot exceed these.
            may_be_boolean = isinstance(scaler, Standardiser) and (
                0 <= scaler.centre[place] <= 1 and scaler.scale[place] < 0.51
            )
            formats[name] = ColumnFormat("number", binary=bool(may_be_boolean))
        for position in encoder.durations:
            del formats[seen[position]]
    return TableFormat(names, True, {name: formats[name] for name in names if name in formats})


def _format_of_levels(levels: tuple[str, ...]) -> ColumnFormat:
    """Categories that were numbers or booleans are read as such, so that 2,5 and TRUE find their levels."""
    present = tuple(level for level in levels if level != MISSING_LEVEL)
    if set(present) <= {"0", "1"}:
        return ColumnFormat("boolean")
    numbers = pd.to_numeric(pd.Series(present), errors="coerce")
    if numbers.notna().all() and tuple(map(as_level, numbers.tolist())) == present:
        return ColumnFormat("number")
    return ColumnFormat("text", levels=present)
