"""Where a file's bytes and cells are kept while it is read: in memory, or on disk to be read in pieces."""

import io
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeVar

from .._errors import UnspurError
from . import limits

T = TypeVar("T")
SMALL_BLOCK = 2**16  # For a search that is likely to end near the start.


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
