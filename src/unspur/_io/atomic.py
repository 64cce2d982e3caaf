"""Writing a file so that its readers see the old content or the new, and never a part."""

import os
import secrets
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .._errors import UnspurError


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise now if `atomic_path` would, so that a command can fail before its long work."""
    _create_beside(_target(path), path).unlink()


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield an empty file beside `path`, which replaces it if the block succeeds and is removed if not.

    A file that is replaced keeps its mode, and until then only the owner can read the new content. The temporary
    name ends as `path` does, for writers that choose a format by the suffix.
    """
    target = _target(path)
    temporary = _create_beside(target, path)
    try:
        # The default mode under the umask. Some writers replace the file with a private one.
        mode = temporary.stat().st_mode
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            mode = _copy_ownership(temporary, target.stat())
        if temporary.stat().st_mode != mode:
            temporary.chmod(mode)
        temporary.replace(target)
    except OSError as error:
        if error.filename is not None and str(error.filename) != str(temporary):
            raise  # The block failed on some other file.
        raise _cannot_write(path, error) from error
    finally:
        temporary.unlink(missing_ok=True)


def _target(path: str | os.PathLike[str]) -> Path:
    # Follow symbolic links, as a plain write would.
    target = Path(os.path.realpath(Path(path).expanduser()))
    try:
        if target.is_dir() or os.fspath(path).endswith(("/", os.sep)):
            raise UnspurError(f"Cannot write {path}: it is a folder. Give the name of a file.")
        if not target.parent.is_dir():
            raise UnspurError(f"Cannot write {path}: there is no folder {target.parent}. Create it first.")
        if target.exists() and not target.is_file():
            raise UnspurError(f"Cannot write {path}: it is a device or a pipe. Give the name of a file.")
        if target.exists() and not os.access(target, os.W_OK):
            raise UnspurError(f"Cannot write {path}: it is read-only. Choose another name.")
    except OSError as error:
        raise _cannot_write(path, error) from error
    return target


def _create_beside(target: Path, path: str | os.PathLike[str]) -> Path:
    # Use only the end of the name, since the whole may already be as long as the system allows.
    temporary = target.with_name(f".{secrets.token_hex(6)}-{target.name[-40:]}")
    try:
        temporary.touch(0o600 if target.exists() else 0o666, exist_ok=False)
    except OSError as error:
        raise _cannot_write(path, error) from error
    return temporary


def _copy_ownership(temporary: Path, old: os.stat_result) -> int:
    """Give the file the old one's group and owner, where that is allowed, and return the mode that it may have."""
    if sys.platform != "win32":
        with suppress(OSError):
            os.chown(temporary, -1, old.st_gid)
            os.chown(temporary, old.st_uid, -1)
    if temporary.stat().st_gid == old.st_gid:
        return old.st_mode
    # The group could not be kept, so the new group gets only the permissions that others had.
    return old.st_mode & (~stat.S_IRWXG | (old.st_mode & stat.S_IRWXO) << 3)


def _cannot_write(path: str | os.PathLike[str], error: OSError) -> UnspurError:
    return UnspurError(f"Cannot write {path}: {error.strerror or error}. Choose another place.")
