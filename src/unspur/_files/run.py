"""The record of a command for its report's page: its options, and the name and checksum of each file that it read."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from .._render.report import Report, with_command
from .._tables.sources import expanded
from .inputs import Files
from .messages import COMMAND


def recorded(report: Report, files: Files, model: Path | None = None) -> Report:
    # The names of images may identify people.
    paths = [*([] if files.are_images else files.paths), *filter(None, [model])]
    return with_command(report, COMMAND.get(), _checksums(paths))


def _checksums(paths: Sequence[Path]) -> tuple[tuple[str, str], ...]:
    """Folders are left out, and so are pipes, which cannot be read again."""
    found = []
    for path in map(expanded, paths):
        if str(path) != "-" and path.is_file():
            with path.open("rb") as stream:
                found.append((path.name, hashlib.file_digest(stream, "sha256").hexdigest()))
    return tuple(found)
