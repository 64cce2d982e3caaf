"""The bytes of a path, a stream or standard input, unpacked."""

import bz2
import gzip
import lzma
import os
import sys
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import IO, Any

from .._errors import UnspurError, listing
from . import limits
from .store import File, Store

Source = str | os.PathLike[str] | IO[bytes] | IO[str]

ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_PACKINGS: dict[str, tuple[tuple[bytes, ...], Any]] = {
    "gzip": ((b"\x1f\x8b",), gzip.open),
    "bzip2": (tuple(b"BZh%d1AY&SY" % level for level in range(1, 10)), bz2.open),
    "xz": ((b"\xfd7zXZ\0",), lzma.open),
}
_CHUNK = 2**20
_MOST_LAYERS = 3


def load(source: Source, store: Store) -> File:
    file = _as_stored(source, store)
    for _ in range(_MOST_LAYERS):
        inner = _unpacked(file)
        if inner is None:
            return file
        file = store.kept(file.name, inner)
    raise UnspurError(f"{file.name} is an archive within archives. Unpack it first.")


@contextmanager
def damaged(name: str, kind: str) -> Iterator[None]:
    """Explain a failure of a format's library. They raise errors of every type on a broken file."""
    try:
        yield
    except (UnspurError, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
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
            file = File(name, path, size, store)
            return replace(file, stored=file.content) if store.is_whole else file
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
    if "mimetype" in names:
        raise UnspurError(f"{file.name} is an OpenDocument file, which is not read. Save it as xlsx or CSV.")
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
