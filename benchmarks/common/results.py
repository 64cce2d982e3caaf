"""A results file, the Markdown tables and the pictures that are made from it, and their places in a page."""

import io
import json
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .paths import write_atomically

NOT_RUN = "not run"


class Results(NamedTuple):
    machine: dict[str, Any]
    rows: list[dict[str, Any]]

    @classmethod
    def read(cls, path: Path) -> "Results":
        """A benchmark that has never run has no rows."""
        return cls(**json.loads(path.read_text(encoding="utf-8"))) if path.exists() else cls({}, [])

    def describe_machine(self) -> str:
        machine = self.machine
        versions = ", ".join(f"{package} {version}" for package, version in machine["versions"].items())
        return (
            f"Last run on {machine['processor']} ({machine['cores']} cores), {machine['system']}. {versions}."
        )

    def settings(self, *sections: str) -> list[dict[str, Any]]:
        """Of each row in these sections."""
        return [row["settings"] for row in self.rows if row["settings"]["section"] in sections]

    def seeds(self, figure: str, **settings: Any) -> np.ndarray:
        """Each seed's figure in the one row with these settings. What was not run is one NaN."""
        rows = [row for row in self.rows if settings.items() <= row["settings"].items()]
        if len(rows) > 1:
            raise ValueError(f"{len(rows)} rows have the settings {settings}. Name more of them.")
        return np.array(rows[0]["figures"].get(figure, [np.nan]) if rows else [np.nan], dtype=float)


def count_seeds(values: np.ndarray) -> str:
    return str(np.count_nonzero(~np.isnan(values)))


def mean_and_error(values: np.ndarray, *, scale: float = 100, digits: int = 1) -> str:
    if np.isnan(values).any():
        return NOT_RUN
    mean = f"{scale * values.mean():.{digits}f}"
    if len(values) < 2:
        return mean
    return f"{mean} ± {scale * values.std(ddof=1) / np.sqrt(len(values)):.{digits}f}"


def number(value: float, style: str, unit: str = "") -> str:
    return NOT_RUN if np.isnan(value) else format(value, style) + unit


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))


def publish(page: Path, tables: dict[str, str]) -> None:
    """Put each table in the place that the page marks with its name."""
    text = page.read_text(encoding="utf-8")
    for name, table in tables.items():
        opening = f"<!-- table:{name} -->"
        place = re.search(re.escape(opening) + r"((?:(?!<!-- table:).)*?)<!-- /table -->", text, re.DOTALL)
        if place is None:
            raise ValueError(f"{page} has no place for a table. Add {opening} and <!-- /table --> to it.")
        text = f"{text[: place.start(1)]}\n\n{table}\n\n{text[place.end(1) :]}"
    write_atomically(page, text.encode())


def save_picture(figure: Any, path: Path) -> None:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=110)
    write_atomically(path, content.getvalue())
    print(f"Drew {path}", file=sys.stderr)
