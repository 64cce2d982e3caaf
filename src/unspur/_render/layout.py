"""What every renderer shares: lines and tables for a terminal, and the templates of the pages."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING

from rich.cells import cell_len, chop_cells, set_cell_size

from .._errors import counted
from .._io.safe_text import printable
from .wording import shortened

if TYPE_CHECKING:
    from jinja2 import Environment, Template

GAP = "  "
NARROWEST = 40
_HEADING = len("Calibration  ")


def paragraphs(blocks: Iterable[Iterable[str]]) -> str:
    return "\n\n".join(filter(None, ("\n".join(block) for block in blocks)))


def under_headings(findings: dict[str, list[str]], width: int) -> Iterator[str]:
    """Wrapped paragraphs, with each heading in the margin of its first one."""
    for heading, paragraphs in findings.items():
        for place, paragraph in enumerate(paragraphs):
            yield from wrap(paragraph, width, ("" if place else heading).ljust(_HEADING))


def truncated(name: str, room: int) -> str:
    """The name, shortened to at most `room` columns of the screen."""
    name, most = printable(name), room
    while cell_len(shortened(name, most)) > room:
        most -= 1
    return shortened(name, most)


def wrap(text: str, width: int, heading: str = "") -> list[str]:
    """Wrap by columns on the screen: textwrap counts characters, and East Asian ones take two."""
    room = width - len(heading)
    lines: list[str] = []
    for word in re.findall(r"\S+", printable(text)):
        if lines and cell_len(f"{lines[-1]} {word}") <= room:
            lines[-1] += f" {word}"
        else:
            lines += chop_cells(word, room)
    return [(" " * len(heading) if place else heading) + line for place, line in enumerate(lines)]


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    rows = [[printable(entry) for entry in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    padded = (
        [entry + " " * (width - cell_len(entry)) for entry, width in zip(row, widths, strict=True)]
        for row in rows
    )
    return [f"  {GAP.join(row)}".rstrip() for row in padded]


def table_or_lines(rows: Sequence[Sequence[str]], width: int, remarks: Sequence[str] = ()) -> list[str]:
    """A header and its rows, whose names are cut to fit. On a narrow screen, a sentence for each row.

    A row's remark goes beside it if there is room, and else under it.
    """
    header, *body = rows
    remarks = remarks or [""] * len(body)
    room = width - max(map(cell_len, aligned([["", *row[1:]] for row in rows])))
    if room >= min(12, max(cell_len(row[0]) for row in rows)):
        first, *table = aligned([[truncated(row[0], max(room, 8)), *row[1:]] for row in rows])
        lines, end = [first], max(map(cell_len, [first, *table]))
        for line, remark in zip(table, remarks, strict=True):
            beside = f"{set_cell_size(line, end)}{GAP}{printable(remark)}".rstrip()
            lines += [beside] if cell_len(beside) <= width else [line, *wrap(remark, width, 2 * GAP)]
        return lines
    lines = []
    for row, remark in zip(body, remarks, strict=True):
        entries = [f"{key} {entry}" for key, entry in zip(header[1:], row[1:], strict=True) if entry]
        lines += wrap(f"{shortened(row[0])}: " + "; ".join(filter(None, [*entries, remark])), width, GAP)
    return lines


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "counted": counted,
        "shortened": shortened,
        "sentence": lambda text: text[:1].upper() + text[1:],
        "points": lambda points: " ".join(f"{x},{y}" for x, y in points),
    }
    return environment


def template(name: str) -> "Template":
    return _templates().get_template(name)


def in_a_frame(page: str) -> str:
    """The page in an iframe, which keeps its styles apart from a notebook's."""
    return template("notebook.html").render(page=page)
