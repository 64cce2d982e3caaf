"""Name the columns of one or several files alike, so that their rows can be stacked."""

import os
import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import PurePath

from .._errors import UnspurError, listing
from .grid import Grid
from .names import numbered, respelt, tidy
from .options import ReadOptions, option
from .table_format import TableFormat

_TOKENS = re.compile(r"[^\W_]+|[\W_]")


def aligned(
    grids: Sequence[Grid], options: ReadOptions, like: TableFormat | None, guesses: list[str]
) -> tuple[list[str], list[list[str]]]:
    """The names of all columns, and those of each file in the same spelling."""
    layouts = [tidy(grid.names, grid.source) for grid in grids if grid.names and not options.names]
    layouts = [*like.layouts(), *layouts] if like else layouts
    names: dict[str, None] = {}
    tables: list[list[str]] = []
    for grid in grids:
        own = _own_names(grid, options, layouts or [numbered(grids[0].width)], guesses)
        own = respelt(respelt(own, like.names if like else ()), names)
        if names and 2 * len(names.keys() & own) < min(len(own), len(tables[0])):
            raise UnspurError(
                f"{grid.source} has the columns {listing(own)}, and {grids[0].source} has {listing(tables[0])}. "
                f"Files are stacked by name, so rename them, or give {option('names')} to stack by position."
            )
        names |= dict.fromkeys(own)
        tables.append(own)
    for grid, table in zip(grids, tables, strict=True):
        present = set(table)
        if absent := [name for name in names if name not in present]:
            guesses.append(
                f"{grid.source} has no column {listing(map(repr, absent))}; its rows are missing there."
            )
    return list(names), tables


def _own_names(grid: Grid, options: ReadOptions, layouts: list[list[str]], guesses: list[str]) -> list[str]:
    width = grid.width
    if options.names:
        if len(options.names) != width:
            raise UnspurError(
                f"{option('names')} has {len(options.names)} names, but {grid.source} has {width} columns. "
                f"Give one for each, or {option('separator')} if the cells were parted wrongly."
            )
        return tidy(options.names, option("names"))
    if grid.names is not None:
        return tidy(grid.names, grid.source)
    names = next((layout for layout in layouts if len(layout) == width), None)
    if names is None:
        raise UnspurError(
            f"{grid.source} has {width} columns with no names, where {len(layouts[0])} were expected "
            f"({listing(layouts[0])}), so they cannot be matched. Add a header, or give {option('names')}."
        )
    guesses.append(
        f"Named the columns by position, {names[0]} to {names[-1]}; {option('names')} overrules that."
    )
    return names


def file_labels(sources: Sequence[str], affixes: tuple[str, str]) -> tuple[list[str], tuple[str, str]]:
    """Each file's name cut to the part that differs, and what was cut. Training's `affixes` come first."""
    paths = [re.sub(r" \(sheet .*\)$", "", source) for source in sources]
    names = [PurePath(path).name for path in paths]
    if len(set(names)) < len(set(paths)):
        names = [PurePath(os.path.abspath(path)).as_posix() for path in paths]  # noqa: PTH100
    start, end = affixes
    fits = all(
        name.startswith(start) and name.endswith(end) and len(name) > len(start + end) for name in names
    )
    if not (start + end and fits):
        start, end = _shared_affixes(names)
    return [name.removeprefix(start).removesuffix(end) for name in names], (start, end)


def _shared_affixes(names: Sequence[str]) -> tuple[str, str]:
    if len(set(names)) == 1:
        extension = re.search(r"(?<=.)\.\w+(\.(gz|bz2|xz|zip))?$", names[0])
        return "", extension[0] if extension else ""
    # Whole words only, or cleveland and switzerland would lose their "land".
    words = [_TOKENS.findall(name) for name in names]
    room = min(map(len, words)) - 1
    end = _shared_start([tokens[::-1] for tokens in words])[:room]
    start = _shared_start(words)[: room - len(end)]
    return "".join(start), "".join(end[::-1])


def _shared_start(words: Sequence[list[str]]) -> list[str]:
    return [same[0] for same in takewhile(lambda same: len(set(same)) == 1, zip(*words, strict=False))]
