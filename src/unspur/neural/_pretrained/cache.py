"""A cache of embeddings on disk. If it fails, they are computed again, so results never change."""

import hashlib
import json
import os
import sqlite3
import stat
import sys
import zlib
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from ..._errors import UnspurError, warn
from ..._io.atomic import atomic_path
from ..._progress import track

_LOCK_TIMEOUT_SECONDS = 30
_MAX_KEYS_PER_QUERY = 500
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def cache_folder(cache: object) -> Path | None:
    if isinstance(cache, str | os.PathLike):
        return Path(cache).expanduser()
    if not isinstance(cache, bool | np.bool_):
        raise UnspurError(f"cache is {cache!r}. Give True, False or a folder.")
    if not cache:
        return None
    if chosen := os.environ.get("UNSPUR_CACHE"):
        return Path(chosen).expanduser()
    base = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME")
    return (
        Path(base or ("~/Library/Caches" if sys.platform == "darwin" else "~/.cache")).expanduser() / "unspur"
    )


def row_key(row: str | np.ndarray) -> bytes:
    if not isinstance(row, str) and row.dtype == object:  # This is a pair of texts.
        return hashlib.sha256(b"".join(map(row_key, row))).digest()
    content = row.encode() if isinstance(row, str) else f"{row.dtype.str}{row.shape}".encode() + row.tobytes()
    return hashlib.sha256(content).digest()


class RowCache:
    """One SQLite file for a model and its settings. With no folder, it keeps nothing."""

    def __init__(self, folder: Path | None, settings: object) -> None:
        """`settings` is all that decides an embedding, apart from its row, as plain values and arrays."""
        name = row_key(json.dumps(settings, default=lambda array: row_key(array).hex())).hex()[:32]
        self.path = None if folder is None else folder / f"embeddings-{name}.sqlite"
        self._is_private = False

    def embedded(
        self, rows: np.ndarray, embed: Callable[[np.ndarray], np.ndarray], batch_size: int
    ) -> np.ndarray:
        """A vector for each image or text. `embed` is called on batches of the distinct rows that are not cached."""
        is_text, keys = rows.dtype == object, [row_key(row) for row in rows]
        row_of = {key: row for row, key in enumerate(keys)}
        vectors = self.read(list(row_of))
        if pending := [row for key, row in row_of.items() if key not in vectors]:
            if is_text:  # Batch texts of similar length together, to minimise padding.
                pending.sort(key=lambda row: sum(map(len, np.atleast_1d(rows[row]))))
            starts = range(0, len(pending), batch_size)
            for start in track(starts, "Encoding texts" if is_text else "Encoding images", len(starts)):
                batch = pending[start : start + batch_size]
                # Copy, since a view would keep the hidden states of every patch in memory.
                embedded = embed(rows[batch]).copy()
                computed = {keys[row]: vector for row, vector in zip(batch, embedded, strict=True)}
                self.write(computed)
                vectors.update(computed)
        return np.array([vectors[key] for key in keys], dtype=np.float32)

    def read(self, keys: Sequence[bytes]) -> dict[bytes, np.ndarray]:
        found = {}

        def select(database: sqlite3.Connection) -> None:
            for start in range(0, len(keys), _MAX_KEYS_PER_QUERY):
                batch = keys[start : start + _MAX_KEYS_PER_QUERY]
                query = (
                    f"SELECT key, vector, checksum FROM vectors WHERE key IN ({','.join('?' * len(batch))})"
                )
                for key, vector, checksum in database.execute(query, batch):
                    # SQLite checks its own structure, but not the content.
                    if isinstance(vector, bytes) and zlib.crc32(key + vector) == checksum:
                        found[key] = np.frombuffer(vector, dtype="<f4")

        self._run_or_disable(select)
        return found

    def write(self, vectors: dict[bytes, np.ndarray]) -> None:
        blobs = {key: vector.astype("<f4").tobytes() for key, vector in vectors.items()}
        rows = [(key, blob, zlib.crc32(key + blob)) for key, blob in blobs.items()]
        query = "REPLACE INTO vectors VALUES (?, ?, ?)"
        self._run_or_disable(lambda database: database.executemany(query, rows))

    def _run_or_disable(self, work: Callable[[sqlite3.Connection], object]) -> None:
        """Run a transaction. A damaged database is emptied first, and any other failure turns the cache off."""
        if self.path is None:
            return
        try:
            if not (self._is_private and self.path.exists()):
                _make_private(self.path)
                self._is_private = True
            try:
                _transact(self.path, work)
            except sqlite3.DatabaseError as error:
                if getattr(error, "sqlite_errorcode", 0) & 0xFF not in _DAMAGED:
                    raise
                with atomic_path(self.path):
                    pass  # An empty file is an empty database, and this one keeps the old file's mode.
                _transact(self.path, work)
        except (sqlite3.Error, OSError, UnspurError) as error:
            warn(
                f"Cannot keep embeddings in {self.path} ({error}), so they will be computed again next time. "
                "Give another folder as cache or UNSPUR_CACHE, or cache=False."
            )
            self.path = None


def _transact(path: Path, work: Callable[[sqlite3.Connection], object]) -> None:
    with closing(sqlite3.connect(path, timeout=_LOCK_TIMEOUT_SECONDS)) as database, database:
        database.execute(
            "CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB, checksum INT)"
        )
        work(database)


def _make_private(path: Path) -> None:
    """Make the cache readable by its owner only, since embeddings reveal the data that they came from.

    This also tightens the permissions of existing cache files. A folder that holds other files keeps its
    mode. SQLite gives its journal the mode of the database.
    """
    folder = path.parent
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with suppress(FileExistsError):
        path.touch(0o600, exist_ok=False)
    cache_files = list(folder.glob("embeddings-*.sqlite*"))
    is_shared = folder.stat().st_mode & stat.S_ISVTX or len(cache_files) < sum(1 for _ in folder.iterdir())
    for each in cache_files if is_shared else [folder, *cache_files]:
        with suppress(OSError):  # The file belongs to another user, or is a journal that was just deleted.
            each.chmod(each.stat().st_mode & stat.S_IRWXU)
