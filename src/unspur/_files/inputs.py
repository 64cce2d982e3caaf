"""The files that a command was given, with the options that say how to read them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path

from .._tables import ReadOptions
from .._tables.options import SEPARATOR_WORDS
from .messages import refuse


@dataclass(frozen=True)
class ImageOptions:
    column: str | None = None
    root: Path | None = None
    size: int | None = None

    def refuse(self, reason: str) -> None:
        """Stop if any of these options was given."""
        refuse({"--image": self.column, "--image-root": self.root, "--image-size": self.size}, reason)


@dataclass(frozen=True)
class Files:
    """Tables, or else image files and folders of them."""

    paths: list[Path]
    options: ReadOptions
    images: ImageOptions = field(default_factory=ImageOptions)

    def refuse_read_options(self, reason: str) -> None:
        """Stop if any option for reading a table was given."""
        refuse(dict.fromkeys(self._given(), True), reason)

    def as_flags(self) -> list[str]:
        """The options that were given for reading a table, as words of a command."""
        words = []
        for flag, value in self._given().items():
            if isinstance(value, bool):
                words.append(flag if value else flag.replace("--", "--no-"))
            elif isinstance(value, Mapping):
                words += [flag, *map("=".join, value.items())]
            elif isinstance(value, tuple):
                words += [flag, *value]
            else:
                text = str(value)
                words += [flag, SEPARATOR_WORDS.get(text, text) if flag == "--separator" else text]
        return words

    def _given(self) -> dict[str, object]:
        return {
            "--" + option.name.replace("_", "-").replace("types", "type"): value
            for option in fields(self.options)
            if (value := getattr(self.options, option.name)) != option.default
        }
