"""Checking that X is what the model takes, and naming each row by its content."""

import hashlib
from typing import Any

import numpy as np
import pandas as pd

from ..._data.encoder import FeatureEncoder
from ..._data.images import as_images, full_scale
from ..._data.table import as_table
from ..._errors import UnspurError, no_such_column

_ROUNDING = 1e-3  # Resizing and filters leave floats just outside their range.


def read_images(X: Any, channel_axis: int | str, model: str) -> np.ndarray:
    first = next(iter(X), None) if isinstance(X, list | tuple | np.ndarray) and np.iterable(X) else X
    if isinstance(first, str | pd.Series | pd.DataFrame):
        raise UnspurError(
            f"{model} encodes images, but X holds text or a table. Give an array of pixels, "
            "or a text model such as sentence-transformers/all-MiniLM-L6-v2."
        )
    images = as_images(X, channel_axis)
    if images.shape[1] > 4:
        raise UnspurError(
            f"The images have {images.shape[1]} channels, but {model} takes grey or colour. Keep 1 or 3."
        )
    low, high = float(images.min()), float(images.max())
    if not np.isfinite([low, high]).all():
        raise UnspurError("Some pixels are NaN or infinite, and cannot be encoded. Fill them in first.")
    # Guessing the range from the values would make a row's embedding depend on the other rows.
    if low < -_ROUNDING or high > full_scale(images.dtype) + _ROUNDING:
        raise UnspurError(
            f"The pixels are {images.dtype} from {low:g} to {high:g}, so the value of white is unknown. "
            "Scale them to run from 0 to 1, or give uint8 or uint16."
        )
    return images


def read_texts(X: Any, model: str, what: str = "X") -> np.ndarray:
    """A flat array of strings, in which a missing text is empty."""
    shape = getattr(X, "shape", ())
    if len(shape) > 2 or (isinstance(X, list | tuple) and X and np.ndim(X[0]) > 1):
        raise UnspurError(
            f"{model} encodes text, but X looks like images. Choose an image model such as facebook/dinov2-small."
        )
    cells = np.array(X, dtype=object)
    if cells.ndim == 2 and cells.shape[1] == 1:
        cells = cells[:, 0]
    if cells.ndim != 1 or not len(cells):
        raise UnspurError(
            f"{model} encodes text, but {what} has shape {cells.shape}. "
            "Give a list of one or more strings, or a data frame."
        )
    cells[pd.isna(cells)] = ""
    for row, cell in enumerate(cells):
        if not isinstance(cell, str | bytes):
            raise UnspurError(f"{model} encodes text, but row {row} of {what} is {cell!r:.40}. Give strings.")
        # Tokenizers refuse the lone surrogates that a badly decoded file leaves.
        cells[row] = (cell.encode(errors="replace") if isinstance(cell, str) else cell).decode(
            errors="replace"
        )
    return cells


def text_columns(frame: pd.DataFrame, columns: Any) -> list[str]:
    """The names, as strings, of the columns asked for, or else of those that hold free text."""
    as_table(frame)
    names = [str(label) for label in frame.columns]
    if columns is None:
        chosen = [
            name for name, kind in zip(names, FeatureEncoder.fit(frame).kinds, strict=True) if kind == "text"
        ]
    else:
        chosen = column_names(columns)
    if not chosen:
        raise UnspurError(
            "No column of X was taken as free text, so there is nothing to encode. Give columns=[...]."
        )
    for name in chosen:
        if name not in names:
            raise no_such_column(name, names, "text column")
    return chosen


def column_names(columns: Any) -> list[str]:
    return [str(name) for name in (columns if pd.api.types.is_list_like(columns) else [columns])]


def row_key(row: str | np.ndarray) -> bytes:
    content = row.encode() if isinstance(row, str) else f"{row.dtype.str}{row.shape}".encode() + row.tobytes()
    return hashlib.sha256(content).digest()
