"""Read a table from a file, finding its format and separator."""

import csv
import gzip
import io
import os
import zlib
from collections import Counter
from pathlib import Path

import pandas as pd
import pyarrow as pa

from ..._errors import UnspurError, listing
from .columns import typed

_SEPARATORS = ",;\t|"
_SAMPLE_CHARACTERS = 65_536


def read_table(path: str | os.PathLike[str]) -> pd.DataFrame:
    """Read a Parquet file, or UTF-8 text with a header row, plain or gzipped.

    The separator is found among comma, semicolon, tab and pipe. A column of numbers, of ISO dates or of
    True and False gets that type. Any other stays text as written, so `None`, `NA` and `007` are values.
    An empty cell and `?` are missing; so are `NA`, `NaN`, `null` and the like among numbers or dates.
    """
    path = Path(path)
    try:
        content = path.read_bytes()
    except OSError as error:
        raise UnspurError(f"Cannot read {path}: {error.strerror}. Give the path of a table.") from error
    if content.startswith(b"PAR1") and (content.endswith(b"PAR1") or path.suffix == ".parquet"):
        frame = _from_parquet(content, path)
    else:
        frame = _from_text(_decoded(content, path), path)
    if len(frame) == 0:
        raise UnspurError(f"{path} has no rows of data. It needs a header row and at least one row below it.")
    return frame


def _from_parquet(content: bytes, path: Path) -> pd.DataFrame:
    try:
        frame = pd.read_parquet(pa.BufferReader(content))
    except (pa.ArrowException, OSError) as error:
        raise UnspurError(f"{path} is a damaged Parquet file ({error}). Copy or export it again.") from error
    # A named index was a column to whoever saved it.
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return (frame.reset_index(named) if named else frame).reset_index(drop=True)


def _decoded(content: bytes, path: Path) -> str:
    if content.startswith(b"\x1f\x8b"):
        try:
            content = gzip.decompress(content)
        except (OSError, EOFError, zlib.error) as error:
            raise UnspurError(f"{path} is a damaged gzip file ({error}). Copy it again.") from error
    not_text = UnspurError(f"{path} is neither UTF-8 text nor Parquet. Save it as CSV in UTF-8.")
    if b"\0" in content:
        raise not_text
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise not_text from error


def _from_text(text: str, path: Path) -> pd.DataFrame:
    separator = max(_SEPARATORS, key=lambda candidate: _evidence(candidate, text[:_SAMPLE_CHARACTERS]))
    rows = _rows(text, separator, path)
    if not rows:
        return pd.DataFrame()
    names = [name.strip() or f"column_{place}" for place, name in enumerate(rows[0], start=1)]
    if repeated := [repr(name) for name, count in Counter(names).items() if count > 1]:
        raise UnspurError(
            f"The first row of {path} repeats {listing(repeated)}, so columns cannot be told apart. "
            "Start the file with a header row that gives each column its own name."
        )
    cells = pd.DataFrame(rows[1:], columns=names, dtype="str")
    return pd.DataFrame({name: typed(cells[name]) for name in names})


def _evidence(separator: str, sample: str) -> tuple[int, int]:
    """How many rows the separator splits as it splits the header, and into how many fields."""
    widths = [len(row) for row in csv.reader(io.StringIO(sample, newline=""), delimiter=separator) if row]
    return (widths.count(widths[0]), widths[0]) if widths and widths[0] > 1 else (0, 0)


def _rows(text: str, separator: str, path: Path) -> list[list[str]]:
    # Strict, because a lenient parser lets one unclosed quote swallow the rows after it.
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True
    )
    rows: list[list[str]] = []
    line = 1
    try:
        for row in reader:
            if rows and row and len(row) != len(rows[0]):
                raise UnspurError(
                    f"Line {line} of {path} has {len(row)} fields where the header has {len(rows[0])}. "
                    f"Mend that line; a value that holds {separator!r} needs quotes around it."
                )
            if row:
                rows.append(row)
            line = reader.line_num + 1
    except csv.Error as error:
        raise UnspurError(f"Cannot parse line {line} of {path}: {error}. Check its quotes.") from error
    return rows
