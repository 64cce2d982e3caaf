"""Listing a folder that the user named."""

from pathlib import Path

from .._errors import UnspurError


def entries_of(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError as error:
        raise UnspurError(
            f"The folder {folder} cannot be read ({error.strerror}). Check its permissions."
        ) from error
