"""Detect a file's format from its content, and call that format's reader, which returns a `Grid`."""

import re
from dataclasses import replace

from ..._errors import UnspurError
from ..decoding import as_utf8
from ..grid import Grid, transposed
from ..header import Expected
from ..options import ReadOptions, option
from ..sources import PACKINGS, ZIP, File, members, zip_kind
from ..values.survey import is_number_or_date
from .arrays import NPY, read_array
from .delimited import read_delimited
from .json_rows import is_json, read_json
from .parquet import read_parquet
from .statistics import PACKAGES, read_statistics
from .workbook import read_workbook

_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_NOT_READ = {
    rb"\0{12}\xc2\xea\x81\x63": "a SAS catalog, which holds value labels and no rows",
    rb"\x80[\x02-\x05]": "a pickle, and loading one could run code",
    rb"%PDF-": "a PDF",
    rb"\x89PNG|\xff\xd8\xff": "an image",
    rb"\x89HDF": "an HDF5 file",
    rb"ARROW1": "a Feather file",
    rb"SQLite format 3": "an SQLite database",
    rb"\x28\xb5\x2f\xfd": "packed with Zstandard",
    b"|".join([*PACKINGS, *ZIP]): "an archive within an archive, and must be unpacked first",
    rb"(?s).{257}ustar[ \0]": "a tar archive",
    rb"(?i)\s*<(!doctype html|html|\?xml)": "a web page or XML",
    rb"version https://git-lfs": "a Git LFS pointer, not the data that it stands for",
}


def read_grid(file: File, options: ReadOptions, expected: Expected, notes: list[str]) -> Grid:
    """The file's cells. If training was transposed, so is this file, unless its header has the expected names."""
    if options.transpose or (options.transpose is None and expected.is_transposed):
        own: list[str] = []
        # The first row becomes the first column, so it is kept whatever it looks like.
        grid = _read_upright(file, replace(options, header=True), Expected(is_transposed=True), own)
        top = grid.names or [""]
        if options.transpose or 2 * expected.count_known(top) <= min(len(top), len(expected.keys)):
            if not options.transpose:
                own.append(
                    f"Turned {file.name} on its side, as in training; {option('transpose', False)} overrules that."
                )
            has_header = grid.names is not None and not is_number_or_date(top[0])
            notes += own
            return transposed(grid, has_header if options.header is None else options.header)
    return _read_upright(file, options, expected._replace(is_transposed=False), notes)


def _read_upright(file: File, options: ReadOptions, expected: Expected, notes: list[str]) -> Grid:
    head = file.read()
    kind = (
        zip_kind(members(file)) if head.startswith(ZIP) else "xls" if head.startswith(_OLD_OFFICE) else None
    )
    if kind in ("xlsx", "xls", "ods"):
        return read_workbook(file, kind, options, expected, notes)
    if kind == "npz" or head.startswith(NPY):
        return read_array(file, options.sheet, notes)
    # PAR1 is also a gene, and so may start a header.
    if head.startswith(b"PAR1") and (head.startswith(b"PAR1\x15") or b"\0" in head or "parquet" in file.name):
        return read_parquet(file, expected.is_transposed)
    for package in PACKAGES:
        if re.match(package.signature, head):
            return read_statistics(file, package, options, notes)
    for signature, what in _NOT_READ.items():
        if re.match(signature, head):
            raise UnspurError(f"{file.name} is {what}. Save the table as CSV, xlsx, Parquet or JSON Lines.")
    file = as_utf8(file, options.encoding, notes)
    head = file.read()
    if len(re.findall(rb"[\x01-\x08\x0e-\x19]|\0[^\0]\0", head)) > 2 + len(head) / 100:
        raise UnspurError(
            f"{file.name} is not text, nor of a format that is read. Save the table as CSV, xlsx or Parquet, or "
            f"give {option('encoding')} if it is text, such as utf-32, or utf-16-le with no byte-order mark."
        )
    if options.separator is None and is_json(head, file.name):
        return read_json(file)
    return read_delimited(file, options, expected, notes)
