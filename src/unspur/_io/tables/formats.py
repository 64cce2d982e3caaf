"""Know a file's format by its content, and hand it to that format's reader."""

import re

from ..._errors import UnspurError
from .arrays import NPY, read_array_grid
from .delimited import read_delimited
from .encoding import as_utf8
from .grid import Grid
from .json_rows import is_json, read_json
from .layout import Expected
from .options import ReadOptions
from .parquet import read_parquet
from .sources import ZIP, Source, load, members, zip_kind
from .workbook import read_workbook

_NOT_READ = {
    rb"\xd0\xcf\x11\xe0": "an old or password-protected Excel file",
    rb"\x80[\x02-\x05]": "a pickle, and loading one could run code",
    rb"%PDF-": "a PDF",
    rb"\x89PNG|\xff\xd8\xff": "an image",
    rb"\x89HDF": "an HDF5 file",
    rb"ARROW1": "a Feather file",
    rb"SQLite format 3": "an SQLite database",
    rb"\x28\xb5\x2f\xfd": "packed with Zstandard",
    rb"(?s).{257}ustar[ \0]": "a tar archive",
    rb"(?i)\s*<(!doctype html|html|\?xml)": "a web page or XML",
    rb"version https://git-lfs": "a Git LFS pointer, not the data that it stands for",
}


def read_grid(source: Source, options: ReadOptions, expected: Expected, guesses: list[str]) -> Grid:
    file = load(source)
    content = file.content
    kind = zip_kind(members(file)) if content.startswith(ZIP) else None
    if kind == "xlsx":
        return read_workbook(file, options, expected, guesses)
    if kind == "npz" or content.startswith(NPY):
        return read_array_grid(file, options.sheet, guesses)
    # PAR1 is also a gene, and so may start a header.
    if content.startswith(b"PAR1") and (
        content.startswith(b"PAR1\x15") or b"\0" in content or "parquet" in file.name
    ):
        return read_parquet(file)
    for signature, what in _NOT_READ.items():
        if re.match(signature, content):
            raise UnspurError(f"{file.name} is {what}. Save the table as CSV, xlsx, Parquet or JSON Lines.")
    content = as_utf8(file, options.encoding, guesses)
    if options.separator is None and is_json(content, file.name):
        return read_json(content, file.name)
    return read_delimited(content, file.name, options, expected, guesses)
