"""Know a file's format by its content, and hand it to that format's reader."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from .._errors import UnspurError
from .arrays import NPY, read_array
from .clean import read_clean
from .delimited import read_delimited
from .encoding import as_utf8
from .grid import Grid, Piece, chunked, turned
from .header import is_figure, known_names
from .json_rows import is_json, read_json
from .layout import Expected
from .options import ReadOptions, option
from .parquet import count_rows, partition_values, read_parquet
from .sources import ZIP, File, Source, Store, load, members, zip_kind
from .statistics import SIGNATURES, read_statistics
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
    rb"(?s).{257}ustar[ \0]": "a tar archive",
    rb"(?i)\s*<(!doctype html|html|\?xml)": "a web page or XML",
    rb"version https://git-lfs": "a Git LFS pointer, not the data that it stands for",
}


def read_grid(
    source: Source, store: Store, options: ReadOptions, expected: Expected, guesses: list[str]
) -> Grid:
    file = load(source, store)
    if options.transpose or (options.transpose is None and expected.is_turned):
        own: list[str] = []
        # The first row becomes the first column, so it is kept whatever it looks like.
        grid = _read(file, replace(options, header=True), Expected(is_turned=True), own)
        top = grid.names or [""]
        if options.transpose or 2 * known_names(top, expected.keys) <= min(len(top), len(expected.keys)):
            guesses += own
            if not options.transpose:
                undo = option("transpose", False)
                guesses.append(f"Turned {file.name} on its side, as in training; {undo} overrules that.")
            has_header = grid.names is not None and not is_figure(top[0])
            return turned(grid, has_header if options.header is None else options.header, guesses)
    return _read(file, options, expected._replace(is_turned=False), guesses)


def _read(file: File, options: ReadOptions, expected: Expected, guesses: list[str]) -> Grid:
    head = file.head()
    kind = (
        zip_kind(members(file)) if head.startswith(ZIP) else "xls" if head.startswith(_OLD_OFFICE) else None
    )
    if kind in ("xlsx", "xls", "ods"):
        return read_workbook(file, kind, options, expected, guesses)
    if kind == "npz" or head.startswith(NPY):
        return read_array(file, options.sheet, guesses)
    # PAR1 is also a gene, and so may start a header.
    if head.startswith(b"PAR1") and (head.startswith(b"PAR1\x15") or b"\0" in head or "parquet" in file.name):
        return read_parquet(file, expected.is_turned)
    for signature, reader in SIGNATURES.items():
        if re.match(signature, head):
            return read_statistics(file, *reader, options, guesses)
    for signature, what in _NOT_READ.items():
        if re.match(signature, head):
            raise UnspurError(f"{file.name} is {what}. Save the table as CSV, xlsx, Parquet or JSON Lines.")

    def as_text(file: File, options: ReadOptions, guesses: list[str]) -> Grid:
        file = as_utf8(
            replace(file, stored=file.content) if file.store.is_whole else file, options.encoding, guesses
        )
        if options.separator is None and is_json(file.head(), file.name):
            return read_json(file)
        return read_delimited(file, options, expected, guesses)

    clean = None if expected.needs_text else read_clean(file, options, as_text, guesses)
    return clean or as_text(file, options, guesses)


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
