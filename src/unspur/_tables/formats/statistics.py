"""The files of Stata, SAS and SPSS as a grid, through pyreadstat."""

import codecs
import io
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from ..._errors import UnspurError, require
from .. import limits
from ..grid import Block, Coding, Grid, as_text, column_of, no_rows, one_array
from ..options import ReadOptions, option
from ..sources import File, damaged

# These packages store a time as a number, and only its display format gives the unit. Each entry has a pattern of
# formats, the epoch (None for a duration), and the unit. The first match is used.
_STATA_TIMES = [
    (r"%-?t[cC][Hh][Hh]:MM.*", None, "ms"),
    (r"%-?t[cC].*", "1960-01-01", "ms"),
    (r"%-?t?d.*", "1960-01-01", "D"),
    (r"%-?tm.*", "1960-01", "M"),
    (r"%-?tq.*", "1960-01", "3M"),
]
_SAS_TIMES = [
    (r"DATETIME|DATEAMPM|MDYAMPM|DT[A-Z]+|EURDFDT|NLDATM[A-Z]*|(E|B|IS)8601(D[NTXZ]|LX)", "1960-01-01", "s"),
    (r"TIME|TIMEAMPM|HHMM|HOUR|MMSS|TOD|NLTIME|(E|B|IS)8601(T[MXZ]|LZ)", None, "s"),
    (r"DATE|JULIAN|YEAR|WEEK[UVW]|(E|B|IS)8601DA|(WORDDAT|WEEKDAT|NLDATE|EURDF)[A-Z]*", "1960-01-01", "D"),
    (r"(DDMMYY|MMDDYY|YYMM|MMYY|MONYY|YYMON|YYQ)[A-Z]*", "1960-01-01", "D"),
]
_SPSS_TIMES = [
    (r"[AEJS]?DATE|DATETIME|YMDHMS|MOYR|QYR|WKYR", "1582-10-14", "s"),
    (r"[DM]?TIME", None, "s"),
]
_XPORT_MEMBER, _XPORT_ROWS = re.compile(rb"HEADER RECORD\*{7}MEMB"), re.compile(rb"HEADER RECORD\*{7}OBS")
_XPORT_RECORD_BYTES = 80


class Package(NamedTuple):
    name: str
    signature: bytes  # A pattern of a file's first bytes.
    function: str  # Of pyreadstat.
    times: list[Any]


PACKAGES = [
    Package("Stata", rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01", "read_dta", _STATA_TIMES),
    Package("SAS", rb"\0{12}\xc2\xea\x81\x60", "read_sas7bdat", _SAS_TIMES),
    Package("SAS transport", rb"HEADER RECORD\*{7}LIB(RARY|V8  ) HEADER", "read_xport", _SAS_TIMES),
    Package("SPSS", rb"\$FL[23]@\(#\)", "read_sav", _SPSS_TIMES),
    Package("SPSS portable", rb"(?s).{456,480}SPSSPORT", "read_por", _SPSS_TIMES),
]


def read_statistics(file: File, package: Package, options: ReadOptions, notes: list[str]) -> Grid:
    """Values that the file declares missing, such as Stata's .a or SPSS's 99 for "refused", become nulls."""
    library, content = require("pyreadstat", "formats"), file.content()
    # pyreadstat takes iconv's names for encodings, which mostly match Python's canonical ones.
    encoding = options.encoding and codecs.lookup(options.encoding).name.replace("_", "-").removesuffix(
        "-sig"
    )
    decoding = {"encoding": encoding} if encoding and package.function != "read_por" else {}

    def read(**how: Any) -> Any:
        try:
            return getattr(library, package.function)(io.BytesIO(content), **how, **decoding)
        except Exception as error:
            if package.function != "read_por" and re.search("codec|encoding|character set", str(error)):
                raise UnspurError(
                    f"Cannot decode {file.name} ({error}). Give {option('encoding')}."
                ) from error
            raise

    with damaged(file.name, package.name):
        # With user_missing, an SPSS file also tells which codes it declares missing.
        _, about = read(
            metadataonly=True, **({"user_missing": True} if package.function == "read_sav" else {})
        )
        _check_complete(content, package, about, file.name)
        n_rows, width = max(about.number_rows or 0, 0), about.number_columns
        limits.check_shape(n_rows, width, file.name)
        limits.check_packing(8 * n_rows * width, len(content), file.name)
        frame, labelled = read(disable_datetime_conversion=True)
        if not frame.size:
            raise no_rows(file.name)
        columns = [
            _column(frame[name], about.original_variable_types.get(name) or "", package) for name in frame
        ]
    labels = labelled.variable_value_labels
    if package.function == "read_sas7bdat" and (catalog := _catalog_beside(file.name)):
        with damaged(str(catalog), "SAS catalog"):
            found = library.read_sas7bcat(catalog, **decoding)[1].value_labels
        formats = {_without_width(name): own for name, own in found.items()}
        used = {name: _without_width(shown_as) for name, shown_as in labelled.variable_to_label.items()}
        labels = {name: formats[key] for name, key in used.items() if key in formats}
        notes.append(f"Took the value labels of {file.name} from {catalog.name}.")
    codings = {
        at: _coding(labels.get(name, {}), about.missing_ranges.get(name, []))
        for at, name in enumerate(frame)
        if name in labels or name in about.missing_ranges
    }
    grid = Grid.of(file.name, list(frame), Block(np.arange(len(frame)) + 1, columns))
    return replace(grid, codings=codings, has_1960_epoch="SPSS" not in package.name)


def _check_complete(content: bytes, package: Package, about: Any, source: str) -> None:
    """Stop if the file is truncated or holds several data sets. pyreadstat would silently return wrong rows."""
    is_cut = content.startswith(b"<stata_dta>") and b"</stata_dta>" not in content[-4096:]
    if package.function == "read_por":
        is_cut = not content[-100:].rstrip(b"\r\n \x1a").endswith(b"Z")
    if package.function == "read_xport":
        if (count := len(_XPORT_MEMBER.findall(content))) > 1:
            raise UnspurError(
                f"{source} holds {count} data sets. Export the one that you mean to a file of its own."
            )
        # The rows follow their header record, and blanks pad the last of them to a whole record.
        header = _XPORT_ROWS.search(content)
        size = len(content) - header.start() - _XPORT_RECORD_BYTES if header else 1
        rest = size % max(sum(about.variable_storage_width.values()), 1)
        is_cut = size % _XPORT_RECORD_BYTES > 0 or bool(content[len(content) - rest :].strip(b" \0"))
    if is_cut:
        raise ValueError("it is cut short")


def _without_width(shown_as: str) -> str:
    """The name of a SAS or SPSS format such as DATE9., which never ends in a digit."""
    return shown_as.rstrip("0123456789.").upper()


def _column(values: pd.Series, shown_as: str, package: Package) -> pa.Array:
    is_object = values.dtype == object
    cells = (
        column_of(values.where(values.notna(), None).tolist()) if is_object else one_array(pa.array(values))
    )
    if not (pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)):
        return cells
    for pattern, start, unit in package.times:
        if re.fullmatch(pattern, shown_as if package.name == "Stata" else _without_width(shown_as)):
            counts = cells.to_numpy(zero_copy_only=False).astype(float)
            steps, step = (np.round(counts * 1e6), "us") if unit == "s" else (np.floor(counts), unit)
            spans = steps.astype(f"timedelta64[{step}]")
            return pa.array(
                spans if start is None else (np.datetime64(start) + spans).astype("datetime64[us]")
            )
    return cells


def _coding(labels: dict[Any, str], missing: list[dict[str, Any]]) -> Coding:
    ranges = tuple(
        (float(each["lo"]), float(each["hi"])) for each in missing if not isinstance(each["lo"], str)
    )
    codes = [each["lo"] for each in missing if each["lo"] == each["hi"]]
    codes += [
        code for code in labels if not isinstance(code, str) and any(lo <= code <= hi for lo, hi in ranges)
    ]
    valid = {as_text(code): label for code, label in labels.items() if label and code not in codes}
    words = [label for code, label in labels.items() if code in codes and label not in valid.values()]
    return Coding(valid, tuple(dict.fromkeys(filter(None, [*map(as_text, codes), *words]))), ranges)


def _catalog_beside(name: str) -> Path | None:
    """The catalog file in which SAS keeps a data set's value labels, if there is one beside it."""
    path = Path(name).expanduser()
    beside = path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")
    return next((each for each in beside if each.is_file()), None) if path.is_file() else None
