"""Open the files of one reading, and match their columns by name so that their rows can be stacked."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import PurePath
from typing import Any

import pandas as pd

from .._errors import UnspurError, listing
from .formats import read_grid
from .formats.parquet import ParquetFolder, parquet_folder, read_folder
from .grid import Grid
from .header import Expected
from .names import name_key, numbered, respelt, tidy
from .options import ReadOptions, option
from .sources import Source, load
from .table_format import TableFormat

Sources = Source | Iterable[Source | ParquetFolder]


def stacked(
    sources: Sources,
    is_streamed: bool,
    options: ReadOptions,
    like: TableFormat | None,
    notes: list[str],
) -> tuple[list[Grid], TableFormat]:
    """The files' grids with their column names matched, and a `TableFormat` whose `columns` are still empty."""
    opened = _open_grids(sources, is_streamed, options, like, notes)
    names, grids = _match_names(opened, options, like, notes)
    affixes = like.file_affixes if like else ("", "")
    added = options.file_column
    if added is not None and name_key(added) in map(name_key, names):
        if not options.is_file_column_optional:
            raise UnspurError(
                f"The data already has a column {added!r}. Give {option('file_column')} another name."
            )
        added = None
    if added is not None:
        labels, affixes = file_labels([grid.source for grid in grids], affixes)
        grids = [
            grid.with_constants({added: valid_text(label)}) for grid, label in zip(grids, labels, strict=True)
        ]
        names.append(added)
    has_header, is_transposed = any(grid.names for grid in opened), any(grid.is_transposed for grid in grids)
    return grids, TableFormat(
        tuple(names), has_header, {}, like.label if like else None, added, affixes, is_transposed
    )


def _open_grids(
    sources: Sources,
    is_streamed: bool,
    options: ReadOptions,
    like: TableFormat | None,
    notes: list[str],
) -> list[Grid]:
    """A grid for each file. Names from the options, training or the first file help to find the others' headers."""
    is_single = isinstance(sources, str | bytes | os.PathLike | pd.DataFrame) or hasattr(sources, "read")
    several: list[Any] = list(sources) if isinstance(sources, Iterable) and not is_single else [sources]
    if not several:
        raise UnspurError("No file was given. If a pattern was meant to match some, check the folder.")
    layouts = [list(options.names)] if options.names else like.layouts() if like else []
    header = not options.names and (like is None or like.header)
    grids: list[Grid] = []
    for source in several:
        if isinstance(source, str | os.PathLike):
            source = parquet_folder(source) or source
        if isinstance(source, ParquetFolder):
            if options.transpose:
                raise UnspurError(
                    f"{source} is a folder, which {option('transpose')} cannot turn. Give one file."
                )
            grids += read_folder(source, is_streamed, notes)
        else:
            keys = frozenset(name_key(name) for layout in layouts for name in layout)
            expected = Expected(keys, frozenset(map(len, layouts)), header, bool(like and like.transposed))
            grids.append(read_grid(load(source, is_streamed), options, expected, notes))
        if not layouts:
            layouts, header = [grids[-1].names or [""] * grids[-1].width], grids[-1].names is not None
    return grids


def _match_names(
    grids: Sequence[Grid], options: ReadOptions, like: TableFormat | None, notes: list[str]
) -> tuple[list[str], list[Grid]]:
    """The names of all columns, and each grid with its own in the same spelling."""
    layouts = [tidy(grid.names)[0] for grid in grids if grid.names and not options.names]
    layouts = [*(like.layouts() if like else ()), *layouts] or [numbered(grids[0].width)]
    names: dict[str, None] = {}
    of_files: list[list[str]] = []
    for grid in grids:
        own = respelt(respelt(_own_names(grid, options, layouts, notes), like.names if like else ()), names)
        if names and 2 * len(names.keys() & own) < min(len(own), len(of_files[0])):
            raise UnspurError(
                f"{grid.source} has the columns {listing(own)}, and {grids[0].source} has {listing(of_files[0])}. "
                f"Files are stacked by name, so rename them, or give {option('names')} to stack by position."
            )
        names |= dict.fromkeys(own)
        of_files.append(own)
    for grid, present in zip(grids, map(set, of_files), strict=True):
        if absent := [name for name in names if name not in present]:
            notes.append(
                f"{grid.source} has no column {listing(map(repr, absent))}; its rows are missing there."
            )
    return list(names), [replace(grid, names=own) for grid, own in zip(grids, of_files, strict=True)]


def merged_notes(notes: Iterable[str], grids: Sequence[Grid]) -> list[str]:
    """One line for a note that several files share."""
    sources = sorted({grid.source for grid in grids}, key=len, reverse=True)
    files_of_note: dict[tuple[str, str], dict[str, None]] = {}
    for note in dict.fromkeys(notes):
        source = next((source for source in sources if f" {source}" in note), None)
        before, _, after = note.rpartition(f" {source}") if source else ("", "", note)
        files_of_note.setdefault((before, after), {})[source or ""] = None
    return [
        f"{before} {listing(files, 3)}{after}" if before else after
        for (before, after), files in files_of_note.items()
    ]


def _own_names(grid: Grid, options: ReadOptions, layouts: list[list[str]], notes: list[str]) -> list[str]:
    if options.names:
        names, renamed = tidy(options.names)
        if len(names) != grid.width:
            raise UnspurError(
                f"{option('names')} has {len(names)} names, but {grid.source} has {grid.width} columns. "
                f"Give one for each, or {option('separator')} if the cells were separated wrongly."
            )
        if renamed:
            twice = renamed[0].rpartition(".")[0]
            raise UnspurError(f"{option('names')} repeats {twice!r}. Give each column a name of its own.")
        return names
    if grid.names is not None:
        names, renamed = tidy(grid.names)
        if renamed:
            notes.append(
                f"The header of {grid.source} repeats names, so the later columns are called "
                f"{listing((repr(name[-60:]) for name in renamed), 4)}; {option('names')} overrules that."
            )
        return names
    for names in layouts:
        if len(names) == grid.width:
            notes.append(
                f"Named the columns by position, {names[0]} to {names[-1]}; {option('names')} overrules that."
            )
            return names
    raise UnspurError(
        f"{grid.source} has {grid.width} columns with no names, where {len(layouts[0])} were expected "
        f"({listing(layouts[0])}), so they cannot be matched. Add a header, or give {option('names')}."
    )


def valid_text(name: str) -> str:
    """A file's name with any bytes that are not valid Unicode escaped."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def file_labels(sources: Sequence[str], affixes: tuple[str, str]) -> tuple[list[str], tuple[str, str]]:
    """Each file's name without the prefix and suffix that all share, and those two.

    Training's `affixes` are used if they fit all the names.
    """
    paths = [re.sub(r" \(sheet .*\)$", "", source) for source in sources]
    names = [PurePath(path).name for path in paths]
    start, end = affixes
    if len(set(names)) < len(set(paths)):
        # The names repeat, so add as many parent folders as it takes to tell the files apart. The prefix in a model of
        # version 0.1 has slashes, and applies to the whole path.
        whole = [PurePath(os.path.abspath(path)).as_posix().split("/") for path in paths]  # noqa: PTH100
        depth = max(map(len, whole)) if "/" in start else 2
        while len({tuple(parts[-depth:]) for parts in whole}) < len(set(map(tuple, whole))):
            depth += 1
        names = ["/".join(parts[-depth:]) for parts in whole]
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
    words = [re.findall(r"[^\W_]+|[\W_]", name) for name in names]
    room = min(map(len, words)) - 1
    end = _shared_start([tokens[::-1] for tokens in words])[:room]
    start = _shared_start(words)[: room - len(end)]
    return "".join(start), "".join(end[::-1])


def _shared_start(words: Sequence[list[str]]) -> list[str]:
    return [same[0] for same in takewhile(lambda same: len(set(same)) == 1, zip(*words, strict=False))]
