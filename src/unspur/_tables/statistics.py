"""The files of Stata, SAS and SPSS as a grid, through pyreadstat."""

import codecs
import io
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from .._errors import require
from . import limits
from .grid import Grid, as_text, chunked, column_of, no_rows
from .options import ReadOptions
from .sources import File, damaged

# Each format's first bytes, its package, and the function that reads it.
SIGNATURES = {
    rb"<stata_dta>|(?s:[\x68-\x73][\x01\x02]\x01\0)": ("Stata", "read_dta"),
    rb"\0{12}\xc2\xea\x81\x60": ("SAS", "read_sas7bdat"),
    rb"HEADER RECORD\*{7}LIB(RARY|V8  ) HEADER": ("SAS transport", "read_xport"),
    rb"\$FL[23]@\(#\)": ("SPSS", "read_sav"),
    rb"(?s).{456,480}SPSSPORT": ("SPSS portable", "read_por"),
}
# The library knows the commonest formats of dates, and leaves the others as counts: from when, and of what.
_COUNTS = {
    r"%-?t?d.*|(MONYY|YYMON|MMYY|YYMM|YYQ|WORDDAT|WEEKDAT|NLDATE|JULIAN)[A-Z]*\d*\.?": ("1960-01-01", "D"),
    r"%-?t[cC].*": ("1960-01-01", "ms"),
    r"%-?tm.*": ("1960-01", "M"),
    r"%-?tq.*": ("1960-01", "3M"),
    r"(MOYR|QYR|WKYR)\d+": ("1582-10-14", "s"),
}


def read_statistics(
    file: File, package: str, function: str, options: ReadOptions, guesses: list[str]
) -> Grid:
    """Values that the file declares missing, such as Stata's .a or SPSS's 99 for "refused", are gaps."""
    library = require("pyreadstat", "formats")
    content, read = file.content, getattr(library, function)
    # The library goes by iconv's names, and Python's own name for an encoding is mostly one of them.
    encoding = options.encoding and codecs.lookup(options.encoding).name.replace("_", "-")
    how = {"encoding": encoding.removesuffix("-sig")} if encoding and function != "read_por" else {}
    with damaged(file.name, package, takes_encoding=function != "read_por"):
        if _is_cut_short(content, function):
            raise ValueError("it is cut short")
        _, about = read(io.BytesIO(content), metadataonly=True, **how)
        rows, width = max(about.number_rows or 0, 0), about.number_columns
        limits.check_shape(rows, width, file.name)
        # The library sets aside the memory that a header asks for.
        limits.check_packing(8 * rows * width, len(content), file.name)
        frame, about = read(io.BytesIO(content), dates_as_pandas_datetime=True, **how)
        if not frame.size:
            raise no_rows(file.name)
        columns = [_column(frame[name], about.original_variable_types.get(name) or "") for name in frame]
    labels = about.variable_value_labels
    if function == "read_sas7bdat" and (catalog := _catalog_beside(file.name)):
        with damaged(str(catalog), "SAS catalog"):
            formats = library.read_sas7bcat(catalog, **how)[1].value_labels
        labels = {name: formats[key] for name, key in about.variable_to_label.items() if key in formats}
        guesses.append(f"Took the value labels of {file.name} from {catalog.name}.")
    grid = Grid.of(file.name, list(frame), columns, lambda row: f"row {row + 1} of {file.name}")
    texts = {
        at: {as_text(code): label for code, label in labels[name].items() if label}
        for at, name in enumerate(frame)
        if name in labels
    }
    return replace(grid, value_labels=texts, counts_from_1960="SPSS" not in package)


def _is_cut_short(content: bytes, function: str) -> bool:
    """The library takes what there is of Stata's value labels, and of two formats that state no count of rows."""
    if content.startswith(b"<stata_dta>"):
        return b"</stata_dta>" not in content[-4096:]
    if function == "read_xport":
        return len(content) % 80 > 0
    return function == "read_por" and not content[-100:].rstrip(b"\r\n \x1a").endswith(b"Z")


def _column(values: pd.Series, shown_as: str) -> pa.ChunkedArray:
    for pattern, (start, unit) in _COUNTS.items():
        if re.fullmatch(pattern, shown_as) and pd.api.types.infer_dtype(values) in ("floating", "integer"):
            steps = np.floor(values.to_numpy(float)).astype(f"timedelta64[{unit}]")
            return chunked(pa.array((np.datetime64(start) + steps).astype("datetime64[us]")))
    if values.dtype != object:
        return chunked(pa.array(values, from_pandas=True))
    cells: list[Any] = values.where(values.notna(), None).tolist()
    return column_of(cells)


def _catalog_beside(name: str) -> Path | None:
    """SAS keeps value labels in a file of their own."""
    path = Path(name).expanduser()
    beside = path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")
    return next((each for each in beside if each.is_file()), None) if path.is_file() else None
