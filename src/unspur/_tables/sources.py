"""The bytes of a path, an open file or standard input, unpacked, in a form that can be read more than once."""

import bz2
import gzip
import lzma
import os
import re
import sys
import tempfile
import weakref
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import IO, Any

from .._errors import UnspurError, listing
from . import limits

Source = str | os.PathLike[str] | IO[bytes] | IO[str]

BLOCK_BYTES = 4 * 2**20
HEAD_BYTES = 2**16
ZIP = (b"PK\x03\x04", b"PK\x05\x06")
PACKINGS: dict[bytes, tuple[str, Callable[..., Any]]] = {
    rb"\x1f\x8b": ("gzip", gzip.open),
    rb"BZh[1-9]1AY&SY": ("bzip2", bz2.open),
    rb"\xfd7zXZ\0": ("xz", lzma.open),
}


def block_bytes(width: int = 1) -> int:
    """The size of a block. Each block has an overhead for each column, so a wide table gets larger blocks."""
    return BLOCK_BYTES * min(max(1, width // 128), 32)


@dataclass(frozen=True)
class File:
    name: str
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    size: int
    is_streamed: bool  # If so, only one block is in memory at a time, and the number of rows is unlimited.
    is_decoded: bool = False  # It was opened in text mode, so it is UTF-8 now whatever it was on disk.

    def read(self, start: int = 0, size: int = HEAD_BYTES) -> bytes:
        with self.open() as stream:
            stream.seek(start)
            data = stream.read(wanted := min(size, self.size - start))
        if len(data) < wanted:
            raise UnspurError(f"{self.name} shrank while it was read. Wait until it is written.")
        return data

    def content(self) -> bytes:
        limits.check_size(self.size, self.name)
        return self.read(0, self.size)

    def blocks(self, size: int) -> Iterator[bytes]:
        """Blocks of whole lines. A short remainder is joined to the last block."""
        start = 0
        while start < self.size:
            end = self.size if self.size - start < 2 * size else self._end_of_line(start + size)
            yield self.read(start, end - start)
            start = end

    def _end_of_line(self, inside: int) -> int:
        for start in range(inside, min(self.size, inside + 4 * limits.LONGEST_CELL), HEAD_BYTES):
            # One byte more shows whether a carriage return is half of a Windows line end.
            if found := re.search(rb"\n|\r(?=[^\n])", self.read(start, HEAD_BYTES + 1)):
                return start + found.end()
        if self.size > inside + 4 * limits.LONGEST_CELL:
            raise UnspurError(
                f"{self.name} has a line of over {4 * limits.LONGEST_CELL:,} bytes, the limit. Is it a table?"
            )
        return self.size

    def check_shape(self, rows: int, columns: int) -> None:
        limits.check_shape(1 if self.is_streamed else rows, columns, self.name)


def load(source: Source, is_streamed: bool) -> File:
    """Open the source, and decompress it if it is compressed."""
    file = _as_stored(source, is_streamed)
    head = file.read()
    for signature, (kind, opener) in PACKINGS.items():
        if re.match(signature, head):
            return _unpacked(file, kind, opener)
    if not head.startswith(ZIP) or zip_kind(names := members(file)):
        return file
    if len(names) != 1:
        raise UnspurError(
            f"{file.name} holds {len(names)} files ({listing(names)}), and an archive must hold just the "
            "table. Unpack it, and give the files that you mean."
        )
    return _unpacked(file, "zip", lambda packed: zipfile.ZipFile(packed).open(names[0]))


def copy_of(name: str, chunks: Iterable[bytes], is_streamed: bool) -> File:
    """Copy the chunks to a temporary file. It has no name, so it is removed even if the process is killed."""
    copy = tempfile.SpooledTemporaryFile(HEAD_BYTES if is_streamed else limits.ALWAYS_UNPACKED)  # noqa: SIM115

    @contextmanager
    def rewound() -> Iterator[IO[bytes]]:
        copy.seek(0)
        yield copy

    weakref.finalize(rewound, copy.close)
    try:
        for chunk in chunks:
            copy.write(chunk)
            limits.check_size(0 if is_streamed else copy.tell(), f"Unpacked, {name}")
        copy.flush()
    except OSError as error:
        raise UnspurError(
            f"Cannot keep a copy of {name} in {tempfile.gettempdir()}: {error.strerror}. Make room there, "
            "or set TMPDIR to another folder."
        ) from error
    return File(name, rewound, copy.tell(), is_streamed)


def members(file: File) -> list[str]:
    """The files in a zip archive, without those that macOS adds. Refuses one that unpacks too far."""
    with damaged(file.name, "zip"), file.open() as stream, zipfile.ZipFile(stream) as archive:
        entries = [entry for entry in archive.infolist() if not entry.is_dir()]
    size = sum(entry.file_size for entry in entries)
    limits.check_size(0 if file.is_streamed and len(entries) == 1 else size, f"Unpacked, {file.name}")
    limits.check_packing(size, file.size, file.name)
    return [entry.filename for entry in entries if not PurePosixPath(entry.filename).name.startswith(".")]


def zip_kind(names: list[str]) -> str | None:
    """The format that an archive with these members is, if it is one."""
    if "[Content_Types].xml" in names:
        return "xlsx"
    if "mimetype" in names and "content.xml" in names:
        return "ods"
    return "npz" if names and all(name.endswith(".npy") for name in names) else None


@contextmanager
def damaged(name: str, kind: str) -> Iterator[None]:
    """Report any error of a format's library as a damaged file. The libraries raise errors of many types."""
    try:
        yield
    except (UnspurError, MemoryError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:  # A panic in Rust is no Exception.
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise UnspurError(f"{name} is a damaged {kind} file ({cause}). Copy or export it again.") from error


def expanded(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111  (pathlib's raises for an unknown user)


def _as_stored(source: Source, is_streamed: bool) -> File:
    if not isinstance(source, str | os.PathLike):
        if not hasattr(source, "read"):
            raise UnspurError(f"Cannot read a {type(source).__name__}. Give a path or an open file.")
        given = getattr(source, "name", None)
        return _copy_of_stream(source, given if isinstance(given, str) else "the stream", is_streamed)
    name, path = os.fspath(source), expanded(source)
    if name == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise UnspurError("Nothing is piped to standard input. Pipe a table in, or give its path.")
        return _copy_of_stream(getattr(sys.stdin, "buffer", sys.stdin), "standard input", is_streamed)
    try:
        with path.open("rb") as stream:
            if not (size := path.stat().st_size) or not path.is_file():  # A pipe can be read only once.
                return _copy_of_stream(stream, name, is_streamed)
    except OSError as error:
        raise UnspurError(f"Cannot read {name}: {error.strerror}. Give the path of a table.") from error
    limits.check_size(0 if is_streamed else size, name)
    return File(name, lambda: path.open("rb"), size, is_streamed)


def _copy_of_stream(stream: IO[Any], name: str, is_streamed: bool) -> File:
    is_text = False

    def chunks() -> Iterator[bytes]:
        nonlocal is_text
        try:
            while chunk := stream.read(BLOCK_BYTES):
                is_text = isinstance(chunk, str)
                yield chunk.encode() if is_text else chunk
        except (OSError, ValueError) as error:
            raise UnspurError(f"Cannot read {name}: {error}. Open it in binary mode.") from error

    return replace(copy_of(name, chunks(), is_streamed), is_decoded=is_text)


def _unpacked(file: File, kind: str, opener: Callable[..., Any]) -> File:
    def chunks() -> Iterator[bytes]:
        with damaged(file.name, kind), file.open() as packed, opener(packed) as stream:
            while chunk := stream.read(BLOCK_BYTES):
                limits.check_packing(stream.tell(), file.size, file.name)
                yield chunk

    return copy_of(file.name, chunks(), file.is_streamed)
