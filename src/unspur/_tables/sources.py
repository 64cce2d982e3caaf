"""The bytes of a path, a stream or standard input: unpacked, and kept in memory or on disk while they are read."""

import bz2
import gzip
import io
import lzma
import os
import sys
import tempfile
import threading
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import IO, Any, TypeVar

from .._errors import UnspurError, listing
from . import limits

T = TypeVar("T")
SMALL_BLOCK = 2**16  # For a search that is likely to end near the start.

Source = str | os.PathLike[str] | IO[bytes] | IO[str]

ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_PACKINGS: dict[str, tuple[tuple[bytes, ...], Any]] = {
    "gzip": ((b"\x1f\x8b",), gzip.open),
    "bzip2": (tuple(b"BZh%d1AY&SY" % level for level in range(1, 10)), bz2.open),
    "xz": ((b"\xfd7zXZ\0",), lzma.open),
}
_CHUNK = 2**20
_MOST_LAYERS = 3


@dataclass(frozen=True)
class Store:
    """With `scratch`, which closes the copies on disk, about one block of a file is in memory at a time."""

    scratch: ExitStack | None = None
    block: int = 2**62

    @property
    def is_whole(self) -> bool:
        return self.scratch is None

    def block_for(self, width: int) -> int:
        """Each piece costs some calls a column, so a wide table needs larger ones."""
        return self.block * min(max(1, width // 256), 32)

    def kept(self, name: str, blocks: Iterable[bytes]) -> "File":
        """Bytes that come only once, such as those of a pipe, as a file that can be read again."""
        if self.scratch is None:
            content = io.BytesIO()
            for block in blocks:
                content.write(block)
                limits.check_size(content.tell(), name)
            return File(name, content.getvalue(), content.tell(), self)
        try:
            # It has no name, so the system removes it even if the process is killed.
            copy = self.scratch.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            copy.writelines(blocks)
            copy.flush()
            return File(name, _Copy(copy, copy.tell(), threading.Lock()), copy.tell(), self)
        except OSError as error:
            raise UnspurError(
                f"Cannot keep a copy of {name} in {tempfile.gettempdir()}: {error.strerror}. Make room there, "
                "or set TMPDIR to another folder."
            ) from error

    def repeatable(self, pieces: Callable[[], Iterable[T]]) -> Callable[[], Iterable[T]]:
        """The pieces of a whole file are made once; otherwise they are made again for each pass."""
        return list(pieces()).__iter__ if self.is_whole else pieces


@dataclass(frozen=True)
class _Copy:
    """An open file that has no name to open it by again."""

    file: IO[bytes]
    size: int
    lock: threading.Lock

    def open(self, mode: str) -> IO[bytes]:
        return io.BufferedReader(_Cursor(self))


class _Cursor(io.RawIOBase):
    """One reader's own place in a copy."""

    def __init__(self, copy: _Copy) -> None:
        self._copy, self._place = copy, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._place = max(0, offset + (0, self._place, self._copy.size)[whence])
        return self._place

    def readinto(self, buffer: Any) -> int:
        with self._copy.lock:
            self._copy.file.seek(self._place)
            block = self._copy.file.read(len(buffer))
        buffer[: len(block)] = block
        self._place += len(block)
        return len(block)


@dataclass(frozen=True)
class File:
    name: str
    stored: bytes | Path | _Copy
    stop: int
    store: Store
    decoded: bool = False  # It came as text, so it is UTF-8 now whatever it was on disk.
    start: int = 0

    @property
    def size(self) -> int:
        return self.stop - self.start

    @property
    def content(self) -> bytes:
        limits.check_size(self.size, self.name)
        return self.head(self.size)

    def open(self) -> IO[bytes]:
        """All that is stored, whatever `start` and `stop` say."""
        return io.BytesIO(self.stored) if isinstance(self.stored, bytes) else self.stored.open("rb")

    def head(self, size: int = SMALL_BLOCK) -> bytes:
        return next(self.blocks(size), b"")

    def blocks(self, size: int | None = None) -> Iterator[bytes]:
        size = size or self.store.block
        with self.open() as stream:
            stream.seek(self.start)
            for at in range(self.start, self.stop, size):
                block = stream.read(wanted := min(size, self.stop - at))
                if len(block) < wanted:
                    raise UnspurError(f"{self.name} shrank while it was read. Wait until it is written.")
                yield block

    def lines(self, size: int | None = None) -> Iterator[bytes]:
        """Blocks of whole lines."""
        begun: list[bytes] = []
        left = self.size
        for block in self.blocks(size):
            left -= len(block)
            # A carriage return at the very end may be half of a Windows line end.
            after = block.rfind(b"\n") + 1
            end = max(after, block.rfind(b"\r", after, -1) + 1) if left else len(block)
            if end:
                yield b"".join([*begun, block[:end]])
                begun = []
            begun.append(block[end:])


def load(source: Source, store: Store) -> File:
    file = _as_stored(source, store)
    for _ in range(_MOST_LAYERS):
        inner = _unpacked(file)
        if inner is None:
            return file
        file = store.kept(file.name, inner)
    raise UnspurError(f"{file.name} is an archive within archives. Unpack it first.")


@contextmanager
def damaged(name: str, kind: str, takes_encoding: bool = False) -> Iterator[None]:
    """Explain a failure of a format's library. They raise errors of every type on a broken file."""
    try:
        yield
    except (UnspurError, MemoryError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:  # A panic in Rust is no Exception.
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        if takes_encoding and any(word in cause for word in ("codec", "encoding", "character set")):
            raise UnspurError(f"Cannot decode {name} ({cause}). Give encoding= (--encoding).") from error
        raise UnspurError(f"{name} is a damaged {kind} file ({cause}). Copy or export it again.") from error


def members(file: File) -> list[str]:
    """The files in a zip archive, without those that macOS adds. Refuses one that unpacks too far."""
    with damaged(file.name, "zip"), file.open() as stream, zipfile.ZipFile(stream) as archive:
        entries = [entry for entry in archive.infolist() if not entry.is_dir()]
    names = [entry.filename for entry in entries if not PurePosixPath(entry.filename).name.startswith(".")]
    _check_unpacked(sum(entry.file_size for entry in entries), file, file.store.is_whole or len(names) > 1)
    return names


def zip_kind(names: list[str]) -> str | None:
    if "[Content_Types].xml" in names:
        return "xlsx"
    if "mimetype" in names and "content.xml" in names:
        return "ods"
    return "npz" if names and all(name.endswith(".npy") for name in names) else None


def _as_stored(source: Source, store: Store) -> File:
    if (isinstance(source, str) and source == "-") or (isinstance(source, Path) and str(source) == "-"):
        if sys.stdin is None or sys.stdin.isatty():
            raise UnspurError("Nothing is piped to standard input. Pipe a table in, or give its path.")
        return _from_stream(getattr(sys.stdin, "buffer", sys.stdin), "standard input", store)
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        try:
            path = Path(os.path.expanduser(name))  # noqa: PTH111  (pathlib's raises for an unknown user)
            size = path.stat().st_size
            with path.open("rb") as stream:
                if not size or not path.is_file():  # A pipe has no size, and can be read only once.
                    return _from_stream(stream, name, store)
            if store.is_whole:
                limits.check_size(size, name)
            return File(name, path, size, store)
        except OSError as error:
            raise UnspurError(f"Cannot read {name}: {error.strerror}. Give the path of a table.") from error
    if not hasattr(source, "read"):
        raise UnspurError(f"Cannot read a {type(source).__name__}. Give a path or an open file.")
    given = getattr(source, "name", None)
    return _from_stream(source, given if isinstance(given, str) and given else "the stream", store)


def _from_stream(stream: IO[Any], name: str, store: Store) -> File:
    decoded = False

    def blocks() -> Iterator[bytes]:
        nonlocal decoded
        try:
            while chunk := stream.read(_CHUNK):
                decoded = isinstance(chunk, str)
                yield chunk.encode() if decoded else chunk
        except (OSError, ValueError) as error:
            raise UnspurError(
                f"Cannot read {name}: {error}. Give its path, or open it in binary mode."
            ) from error

    file = store.kept(name, blocks())
    return replace(file, decoded=decoded)


def _unpacked(file: File) -> Iterator[bytes] | None:
    head = file.head()
    for kind, (signatures, opener) in _PACKINGS.items():
        if head.startswith(signatures):
            return _drained(file, kind, opener)
    if not head.startswith(ZIP) or zip_kind(names := members(file)):
        return None
    if len(names) != 1:
        raise UnspurError(
            f"{file.name} holds {len(names)} files ({listing(names)}), and an archive must hold just the "
            "table. Unpack it, and give the files that you mean."
        )
    return _drained(file, "zip", lambda packed: zipfile.ZipFile(packed).open(names[0]))


def _drained(file: File, kind: str, opener: Callable[[IO[bytes]], IO[bytes]]) -> Iterator[bytes]:
    size = 0
    with damaged(file.name, kind), file.open() as packed, opener(packed) as stream:
        while chunk := stream.read(_CHUNK):
            _check_unpacked(size := size + len(chunk), file, file.store.is_whole)
            yield chunk


def _check_unpacked(size: int, file: File, is_held: bool) -> None:
    if is_held:
        limits.check_size(size, f"Unpacked, {file.name}")
    limits.check_packing(size, file.size, file.name)
