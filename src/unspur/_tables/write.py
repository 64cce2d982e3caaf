"""Write a table, a piece at a time, to a file or to standard output. Text is UTF-8, whatever the locale."""

import gzip
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from .._errors import UnspurError, counted, listing, warn
from .._io.atomic import atomic_path
from .._io.safe_text import without_controls, without_formula
from .formats.parquet import SUFFIXES as PARQUET
from .grid import as_text, buffers, holds_strings

_SEPARATOR_OF_SUFFIX = {"": ",", ".csv": ",", ".txt": ",", ".tsv": "\t", ".tab": "\t"}
_HELD_BYTES = 2**22
_TEXT = pa.large_string()


def write_table(pieces: Iterable[pa.Table], path: str | os.PathLike[str] | None = None) -> None:
    """Write CSV, TSV or Parquet, as the suffix says. No path, or `-`, is CSV on standard output.

    The pieces share one schema. If producing any of them fails, nothing is written, even to standard output.
    """
    if path is None or os.fspath(path) == "-":
        with tempfile.SpooledTemporaryFile(_HELD_BYTES) as held:
            _write_text(pieces, held, ",", [_formula_escaper(), _control_escaper()])
            held.seek(0)
            sys.stdout.flush()
            if hasattr(sys.stdout, "buffer"):
                shutil.copyfileobj(held, sys.stdout.buffer)
            else:
                sys.stdout.writelines(line.decode() for line in held)
        return
    check_suffix(path)
    suffix, is_gzipped = _suffix(path)
    with atomic_path(path) as draft, draft.open("wb") as file:
        if suffix in PARQUET:
            _write_parquet(pieces, file)
        else:
            # With no name and no time in it, the same table gives the same bytes.
            with gzip.GzipFile("", "wb", 6, file, mtime=0) if is_gzipped else nullcontext(file) as target:
                _write_text(pieces, target, _SEPARATOR_OF_SUFFIX[suffix], [_formula_escaper()])


def check_suffix(path: str | os.PathLike[str]) -> None:
    """Refuse a name that promises another format than the file would have."""
    suffix, is_gzipped = _suffix(path)
    if suffix not in _SEPARATOR_OF_SUFFIX and (is_gzipped or suffix not in PARQUET):
        raise UnspurError(
            f"Cannot write {path}: unspur does not write {suffix}{'.gz' * is_gzipped} files. "
            "End the name in .csv (which spreadsheets open), .tsv, .csv.gz or .parquet."
        )


def _suffix(path: str | os.PathLike[str]) -> tuple[str, bool]:
    name = Path(path).name.lower()
    return Path(name.removesuffix(".gz")).suffix, name.endswith(".gz")


def _write_parquet(pieces: Iterable[pa.Table], file: IO[bytes]) -> None:
    import pyarrow.parquet as pq

    first = next(pieces := iter(pieces))
    # Pandas is told of nullable whole numbers, or one empty cell would turn every ID into a float.
    empty = first.schema.empty_table().to_pandas()
    empty = empty.astype(
        {field.name: "Int64" for field in first.schema if field.nullable and field.type == pa.int64()}
    )
    schema = first.schema.with_metadata(pa.Schema.from_pandas(empty, preserve_index=False).metadata)
    with pq.ParquetWriter(file, schema) as writer:
        for piece in chain([first], pieces):
            writer.write_table(piece.combine_chunks())


def _write_text(pieces: Iterable[pa.Table], file: Any, separator: str, escapers: list["_Escaper"]) -> None:
    """Write delimited text. Arrow's writer quotes every string, and pandas' leaves a lone carriage return unquoted."""

    def write(columns: Iterable[pa.ChunkedArray]) -> None:
        cells = [_cells(column, separator, escapers) for column in columns]
        if len(cells) == 1:  # Quote a lone empty cell, since readers skip an empty line.
            cells = [pc.replace_substring_regex(cells[0], r"\A\z", '""')]
        lines = _join(_join(*cells, between=separator), "\n")
        file.write(buffers(lines)[1].tobytes())

    for at, piece in enumerate(pieces):
        if at == 0:
            write(pa.chunked_array([[name]]) for name in piece.column_names)
        write(piece.columns)
    for escaper in escapers:
        escaper.report()


class _Escaper:
    """Escapes the cells that a spreadsheet or a terminal would act on, and warns of them once at the end."""

    def __init__(self, suspect: str, rewrite: Callable[[str], str], note: str) -> None:
        """`suspect` is a cheap regex that matches every such cell. `note` is the warning, with {} for the cells."""
        self._suspect, self._rewrite, self._note = suspect, rewrite, note
        self._examples: dict[str, None] = {}
        self._count = 0

    def escaped(self, texts: pa.Array) -> pa.Array:
        suspects = texts.filter(pc.match_substring_regex(texts, self._suspect)).unique().to_pylist()
        if not (found := {text: safe for text in suspects if (safe := self._rewrite(text)) != text}):
            return texts
        places = pc.index_in(texts, pa.array(list(found), _TEXT))
        self._count += len(places) - places.null_count
        self._examples = dict.fromkeys(list(dict.fromkeys([*self._examples, *found]))[:3])
        return pc.coalesce(pa.array(list(found.values()), _TEXT).take(places), texts)

    def report(self) -> None:
        if self._count:
            cells = counted(self._count, "cell")
            warn(self._note.format(f"{cells} ({listing(repr(text[:40]) for text in self._examples)})"))


def _formula_escaper() -> _Escaper:
    return _Escaper(
        r"^[\pZ\pC]*[=+@-]",
        without_formula,
        "A spreadsheet would run {} as a formula, so an apostrophe was put in front. Write a .parquet file to keep "
        "the text as it is.",
    )


def _control_escaper() -> _Escaper:
    return _Escaper(
        r"\p{Cc}",
        without_controls,
        "A terminal would act on the control characters in {}, so they were spelled out. Write a file with -o to "
        "keep the text as it is.",
    )


def _cells(column: pa.ChunkedArray, separator: str, escapers: list[_Escaper]) -> pa.Array:
    kind = column.type
    if pa.types.is_integer(kind):
        return pc.fill_null(column.cast(_TEXT), "").combine_chunks()
    if pa.types.is_floating(kind):
        return _floats(column.combine_chunks())
    if holds_strings(column):
        texts = pc.fill_null(column.cast(_TEXT), "").combine_chunks()
        for escaper in escapers:
            texts = escaper.escaped(texts)
    else:
        # `as_text` writes a date without the midnight that a spreadsheet adds to it.
        texts = pa.array(map(as_text, column.to_pylist()), _TEXT)
    needs_quotes = pc.match_substring_regex(texts, f'["\r\n{separator}]')
    if not pc.any(needs_quotes).as_py():
        return texts
    return pc.if_else(needs_quotes, _join('"', pc.replace_substring(texts, '"', '""'), '"'), texts)


def _floats(column: pa.Array) -> pa.Array:
    """The floats as Python prints them. Arrow's faster cast is used where it gives the same text."""
    values = column.to_numpy(zero_copy_only=False)
    size = abs(values)
    is_odd = ~((size >= 2e-4) & (size < 1e6) & (values != values.round())) | (column.type != pa.float64())
    odd = values[is_odd]
    texts = pc.if_else(odd != odd, pa.scalar("", _TEXT), pa.array(odd.astype(str).tolist(), _TEXT))
    return texts if is_odd.all() else pc.replace_with_mask(column.cast(_TEXT), pa.array(is_odd), texts)


def _join(*parts: pa.Array | str, between: str = "") -> pa.Array:
    return pc.binary_join_element_wise(
        *(pa.scalar(part, _TEXT) if isinstance(part, str) else part for part in (*parts, between))
    )
