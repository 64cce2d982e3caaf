"""The bytes of a path, a stream or standard input, unpacked."""

import bz2
import gzip
import io
import lzma
import os
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from ..._errors import UnspurError, listing
from . import limits

Source = str | os.PathLike[str] | IO[bytes] | IO[str]

ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_PACKINGS: dict[str, tuple[tuple[bytes, ...], Any]] = {
    "gzip": ((b"\x1f\x8b",), gzip.open),
    "bzip2": (tuple(b"BZh%d1AY&SY" % level for level in range(1, 10)), bz2.open),
    "xz": ((b"\xfd7zXZ\0",), lzma.open),
}
_CHUNK = 16 * 2**20
_MOST_LAYERS = 3


class File(NamedTuple):
    name: str
    content: bytes
    decoded: bool = False  # It came as text, so it is UTF-8 now whatever it was on disk.


def load(source: Source) -> File:
    file = _as_stored(source)
    for _ in range(_MOST_LAYERS):
        inner = _unpacked(file)
        if inner is None:
            return file
        file = File(file.name, inner)
    raise UnspurError(f"{file.name} is an archive within archives. Unpack it first.")


@contextmanager
def damaged(name: str, kind: str) -> Iterator[None]:
    """Explain a failure of a format's library. They raise errors of every type on a broken file."""
    try:
        yield
    except UnspurError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise UnspurError(f"{name} is a damaged {kind} file ({cause}). Copy or export it again.") from error


def members(file: File) -> list[str]:
    """The files in a zip archive, without those that macOS adds. Refuses one that unpacks too far."""
    with damaged(file.name, "zip"), zipfile.ZipFile(io.BytesIO(file.content)) as archive:
        entries = [entry for entry in archive.infolist() if not entry.is_dir()]
    limits.check_unpacked(sum(entry.file_size for entry in entries), len(file.content), file.name)
    return [entry.filename for entry in entries if not PurePosixPath(entry.filename).name.startswith(".")]


def zip_kind(names: list[str]) -> str | None:
    if "[Content_Types].xml" in names:
        return "xlsx"
    return "npz" if names and all(name.endswith(".npy") for name in names) else None


def _as_stored(source: Source) -> File:
    if (isinstance(source, str) and source == "-") or (isinstance(source, Path) and str(source) == "-"):
        if sys.stdin is None or sys.stdin.isatty():
            raise UnspurError("Nothing is piped to standard input. Pipe a table in, or give its path.")
        return _from_stream(getattr(sys.stdin, "buffer", sys.stdin), "standard input")
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        try:
            path = Path(os.path.expanduser(name))  # noqa: PTH111  (pathlib's raises for an unknown user)
            limits.check_size(size := path.stat().st_size, name)
            with path.open("rb") as stream:
                # A pipe has no size to check beforehand.
                return File(name, stream.read()) if size else _from_stream(stream, name)
        except OSError as error:
            raise UnspurError(f"Cannot read {name}: {error.strerror}. Give the path of a table.") from error
    if not hasattr(source, "read"):
        raise UnspurError(f"Cannot read a {type(source).__name__}. Give a path or an open file.")
    given = getattr(source, "name", None)
    return _from_stream(source, given if isinstance(given, str) and given else "the stream")


def _from_stream(stream: IO[Any], name: str) -> File:
    content, decoded = io.BytesIO(), False
    try:
        while chunk := stream.read(_CHUNK):
            decoded = isinstance(chunk, str)
            content.write(chunk.encode() if decoded else chunk)
            limits.check_size(content.tell(), name)
    except UnspurError:
        raise
    except (OSError, ValueError) as error:
        raise UnspurError(
            f"Cannot read {name}: {error}. Give its path, or open it in binary mode."
        ) from error
    return File(name, content.getvalue(), decoded)


def _unpacked(file: File) -> bytes | None:
    for kind, (signatures, opener) in _PACKINGS.items():
        if file.content.startswith(signatures):
            with damaged(file.name, kind), opener(io.BytesIO(file.content)) as stream:
                return _drained(stream, file)
    if not file.content.startswith(ZIP) or zip_kind(names := members(file)):
        return None
    if "mimetype" in names:
        raise UnspurError(f"{file.name} is an OpenDocument file, which is not read. Save it as xlsx or CSV.")
    if len(names) != 1:
        raise UnspurError(
            f"{file.name} holds {len(names)} files ({listing(names)}), and an archive must hold just the "
            "table. Unpack it, and give the files that you mean."
        )
    with damaged(file.name, "zip"), zipfile.ZipFile(io.BytesIO(file.content)) as archive:
        return _drained(archive.open(names[0]), file)


def _drained(stream: IO[bytes], file: File) -> bytes:
    content = io.BytesIO()
    while chunk := stream.read(_CHUNK):
        content.write(chunk)
        limits.check_unpacked(content.tell(), len(file.content), file.name)
    return content.getvalue()
