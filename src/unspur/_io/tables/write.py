"""Write a table to a file or to standard output."""

import os
import re
import sys
from pathlib import Path

import pandas as pd

from ..._errors import listing, warn
from ..atomic import atomic_path

# What a spreadsheet would run: a sign, = or @, then anything but a plain number.
_FORMULA = re.compile(r"\s*(?![+-][0-9.]+$)[=+@-].+", re.DOTALL)


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str] | None = None) -> None:
    """Write TSV or Parquet if the suffix says so, else CSV. No path, or `-`, is standard output."""
    if path is None or os.fspath(path) == "-":
        _without_formulas(frame).to_csv(sys.stdout, index=False, lineterminator="\n")
        return
    name = Path(path).name.lower()
    with atomic_path(path) as draft:
        if name.endswith((".parquet", ".pq")):
            frame.to_parquet(draft, index=False)
        else:
            _without_formulas(frame).to_csv(
                draft,
                sep="\t" if name.removesuffix(".gz").endswith(".tsv") else ",",
                compression="gzip" if name.endswith(".gz") else None,
                index=False,
                lineterminator="\n",
            )


def _without_formulas(frame: pd.DataFrame) -> pd.DataFrame:
    words = frame.select_dtypes(exclude=["number", "bool", "datetime"])
    texts = [*frame.columns, *(value for name in words for value in words[name].unique())]
    escaped = {text: f"'{text}" for text in texts if isinstance(text, str) and _FORMULA.fullmatch(text)}
    if not escaped:
        return frame
    warn(
        f"A spreadsheet would run {listing(map(repr, escaped))} as a formula, so an apostrophe was put in "
        "front. Write a .parquet file to keep the text as it is."
    )
    frame = frame.copy()
    frame[words.columns] = words.astype(object).replace(escaped)
    return frame.rename(columns=escaped)
