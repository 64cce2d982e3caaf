"""Know a file's format by its content, and hand it to that format's reader."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from .._errors import UnspurError
from .arrays import NPY, read_array
from .delimited import read_delimited
from .encoding import as_utf8
from .folders import partition_values
from .grid import Grid, Piece, chunked
from .json_rows import is_json, read_json
from .layout import Expected
from .options import ReadOptions
from .parquet import count_rows, read_parquet
from .sources import ZIP, Source, load, members, zip_kind
from .store import Store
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


def read_grid(
    source: Source, store: Store, options: ReadOptions, expected: Expected, guesses: list[str]
) -> Grid:
    file = load(source, store)
    head = file.head()
    kind = zip_kind(members(file)) if head.startswith(ZIP) else None
    if kind == "xlsx":
        return read_workbook(file, options, expected, guesses)
    if kind == "npz" or head.startswith(NPY):
        return read_array(file, options.sheet, guesses)
    # PAR1 is also a gene, and so may start a header.
    if head.startswith(b"PAR1") and (head.startswith(b"PAR1\x15") or b"\0" in head or "parquet" in file.name):
        return read_parquet(file)
    for signature, what in _NOT_READ.items():
        if re.match(signature, head):
            raise UnspurError(f"{file.name} is {what}. Save the table as CSV, xlsx, Parquet or JSON Lines.")
    file = as_utf8(file, options.encoding, guesses)
    if options.separator is None and is_json(file.head(), file.name):
        return read_json(file)
    return read_delimited(file, options, expected, guesses)


def read_part(path: Path, folder: str, store: Store) -> Grid | None:
    """One file of a folder, with the columns that its path holds. None if it has no rows, as some parts do."""
    file = load(path, store)
    if not count_rows(file):
        return None
    grid = read_parquet(file)
    names = grid.names or []
    added = {name: value for name, value in partition_values(path, folder).items() if name not in names}

    def pieces() -> Iterator[Piece]:
        for piece in grid.pieces():
            cells = (pa.repeat(pa.scalar(value, pa.string()), len(piece.rows)) for value in added.values())
            yield Piece(piece.rows, [*piece.columns, *map(chunked, cells)])

    return replace(grid, names=[*names, *added], width=grid.width + len(added), pieces=pieces)
