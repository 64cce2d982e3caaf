"""The options that say where images are, declared once for `fit`, `predict` and `audit`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from .._errors import UnspurError


def _option(meaning: str, flag: str, **settings: Any) -> Any:
    return Option(flag, help=meaning, show_default=False, rich_help_panel="Images", **settings)


Image = Annotated[
    str | None, _option("The column of image paths, if it is not found by itself.", "--image", metavar="COL")
]
ImageRoot = Annotated[
    Path | None,
    _option("Where those paths start; else the table's own folder.", "--image-root", metavar="DIR"),
]
ImageSize = Annotated[
    int | None,
    _option(
        "Resize the longer side to N pixels; else the median up to 64, or 224 for an encoder.",
        "--image-size",
        min=4,
        max=2048,
        metavar="N",
    ),
]


@dataclass(frozen=True)
class ImageOptions:
    column: str | None = None
    root: Path | None = None
    size: int | None = None

    def refuse(self, reason: str) -> None:
        """Stop if any is given."""
        refuse({"--image": self.column, "--image-root": self.root, "--image-size": self.size}, reason)


def refuse(options: dict[str, Any], reason: str) -> None:
    """Stop at the first of these options that was given, since it would be ignored."""
    for flag, value in options.items():
        if value is not None and value is not False:
            raise UnspurError(f"{flag} does not apply: {reason}. Leave it out.")
