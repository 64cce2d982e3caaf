"""The files that a command will write, and the check that none of them is an input."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from .._errors import UnspurError

# How PNG, JPEG, TIFF, BMP, GIF and WebP files start.
_IMAGE = re.compile(rb"\x89PNG|\xff\xd8\xff|II[*+]\0|MM\0[*+]|BM.{4}\0{4}|GIF8[79]a|RIFF.{4}WEBP", re.DOTALL)
_IMAGE_START = 12

_replaced: ContextVar[Mapping[str, Path] | None] = ContextVar("unspur_replaced", default=None)


@contextmanager
def writing(outputs: Mapping[str, Path]) -> Iterator[None]:
    """Within the block, `check_input` refuses what these outputs would replace. Their keys are their options."""
    paths = {flag: Path(os.path.expanduser(path)) for flag, path in outputs.items()}  # noqa: PTH111
    existing = {flag: path for flag, path in paths.items() if os.path.isfile(path)}  # noqa: PTH113
    for flag, path in existing.items():
        # No command writes an image, so an existing one may be an input that a table lists.
        if _is_image(path):
            raise UnspurError(f"The output {path} is an image, and would be lost. Give {flag} another path.")
    token = _replaced.set(existing)
    try:
        yield
    finally:
        _replaced.reset(token)


def check_input(source: str | os.PathLike[str]) -> None:
    """Refuse if an output would replace this file, or any file in this folder, under whatever name or link."""
    for flag, output in (_replaced.get() or {}).items():
        target = output.stat()
        if any(os.path.samestat(target, found) for found in _files_of(os.fspath(source))):
            where = f", in the folder {source}" * os.path.isdir(os.path.expanduser(source))  # noqa: PTH111, PTH112
            raise UnspurError(
                f"The output {output} is also an input{where}, and would be lost. Give {flag} another path."
            )


def _files_of(source: str) -> Iterator[os.stat_result]:
    """The `stat` of the file, or of every file below the folder. Links are followed, and unreadable paths skipped."""
    if source == "-":
        with suppress(AttributeError, OSError, ValueError):
            yield os.fstat(sys.stdin.fileno())
        return
    pending, entered = [Path(os.path.expanduser(source))], set()  # noqa: PTH111
    while pending:
        with suppress(OSError, ValueError):
            path = pending.pop()
            if not path.is_dir():
                yield path.stat()
            elif (folder := path.resolve()) not in entered:
                entered.add(folder)
                pending += folder.iterdir()


def _is_image(path: Path) -> bool:
    from .dicom import is_dicom  # Imported late: it loads NumPy, which `--help` does not need.

    try:
        with path.open("rb") as file:
            return bool(_IMAGE.match(file.read(_IMAGE_START))) or is_dicom(path.resolve())
    except OSError:
        return False
