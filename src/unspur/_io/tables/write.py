"""Write a table to a file or to standard output. Text is always UTF-8, whatever the locale."""

import csv
import os
import re
import sys
from pathlib import Path
from typing import Any

import pandas as pd

from ..._errors import UnspurError, listing, warn
from ..atomic import atomic_path
from .grid import as_text

_SEPARATOR_OF_SUFFIX = {"": ",", ".csv": ",", ".txt": ",", ".tsv": "\t", ".tab": "\t"}
_PARQUET = (".parquet", ".pq")
# What a spreadsheet would run: a sign, = or @, then anything but a plain number.
_FORMULA = re.compile(r"\s*(?![+-][0-9.,]+(?:[eE][+-]?[0-9]+)?%?\s*\Z)[=+@-]\s*\S")


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str] | None = None) -> None:
    """Write CSV, TSV or Parquet, as the suffix says. No path, or `-`, is CSV on standard output."""
    if path is None or os.fspath(path) == "-":
        sys.stdout.flush()
        _write_text(frame, getattr(sys.stdout, "buffer", sys.stdout))
        return
    check_suffix(path)
    suffix, is_gzipped = _suffix(path)
    with atomic_path(path) as draft:
        if suffix in _PARQUET:
            with draft.open("wb") as file:
                frame.to_parquet(file, index=False)
        else:
            compression = "gzip" if is_gzipped else None
            _write_text(frame, draft, sep=_SEPARATOR_OF_SUFFIX[suffix], compression=compression)


def check_suffix(path: str | os.PathLike[str]) -> None:
    """Refuse a name that promises another format than the file would have."""
    suffix, is_gzipped = _suffix(path)
    if suffix not in _SEPARATOR_OF_SUFFIX and (is_gzipped or suffix not in _PARQUET):
        raise UnspurError(
            f"Cannot write {path}: unspur does not write {suffix}{'.gz' * is_gzipped} files. "
            "End the name in .csv (which spreadsheets open), .tsv, .csv.gz or .parquet."
        )


def _suffix(path: str | os.PathLike[str]) -> tuple[str, bool]:
    name = Path(path).name.lower()
    return Path(name.removesuffix(".gz")).suffix, name.endswith(".gz")


def _with_plain_days(frame: pd.DataFrame) -> pd.DataFrame:
    """A spreadsheet stores a day as its midnight, which is no part of what was typed."""
    times = frame.select_dtypes("datetime")
    if times.empty:
        return frame
    frame = frame.copy()
    for name in times:
        frame[name] = times[name].map(as_text, na_action="ignore")
    return frame


def _write_text(frame: pd.DataFrame, target: Any, **options: Any) -> None:
    words = frame.select_dtypes(exclude=["number", "bool", "datetime"])
    values = [*frame.columns, *(value for name in words for value in words[name].unique().tolist())]
    texts = [value for value in values if isinstance(value, str)]
    # Python's writer leaves a lone carriage return unquoted, and readers would start a new row there.
    quoting = csv.QUOTE_NONNUMERIC if any("\r" in text for text in texts) else csv.QUOTE_MINIMAL
    if escaped := {text: f"'{text}" for text in texts if _FORMULA.match(text)}:
        warn(
            f"A spreadsheet would run {listing((repr(text[:40]) for text in escaped), 3)} as a formula, so an "
            "apostrophe was put in front. Write a .parquet file to keep the text as it is."
        )
        frame = frame.copy()
        frame[words.columns] = words.astype(object).map(lambda value: escaped.get(value, value))
        frame = frame.rename(columns=escaped)
    _with_plain_days(frame).to_csv(
        target, index=False, lineterminator="\n", encoding="utf-8", quoting=quoting, **options
    )
