"""One column across all its files: survey every block, choose the type, and set up the conversion."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ..._errors import warn
from ..grid import Grid
from ..options import LABEL_TYPE, TYPES, ReadOptions
from ..table_format import ColumnFormat
from .categories import TrainedLevels
from .cells import ColumnBlock, Kind
from .choices import (
    FORMATS,
    Values,
    guess_type,
    only,
    possible_formats,
    stray_error,
    strays,
    warn_of_numbered_dates,
)
from .conversions import Booleans, Dates, Evidence, Numbers, Texts
from .survey import MANY_VALUES, Guesses, KindCount, classify, examples, plain_kinds, quote_first, tally
from .words import MISSING_AMONG_WORDS, truth_of

_FEW_ROWS = 1000  # The text of a smaller block is kept, since it takes little memory.


class Column:
    conversion: Numbers | Dates | Booleans | Texts  # Set by `settle`.

    def __init__(
        self,
        name: str,
        given: str | None,
        trained: ColumnFormat | None,
        grids: Sequence[Grid],
        options: ReadOptions,
    ) -> None:
        """A `given` type overrules that of training, which overrules what the cells suggest."""
        self.name, self._given, self._grids, self._options = name, given, grids, options
        self._trained = trained = trained or ColumnFormat("text", empty=True)
        has_trained_type = not trained.empty and (
            given is None or (given, trained.type) == (LABEL_TYPE, "text")
        )
        self.type = trained.type if has_trained_type else given  # None or LABEL_TYPE until it is chosen.
        self._levels = TrainedLevels(trained) if has_trained_type and trained.levels else None
        # A model that was trained on a data frame may know "?" as a category of its own.
        always_missing = [mark for mark in MISSING_AMONG_WORDS if mark not in trained.levels]
        self._missing = (*always_missing, *options.missing, *trained.missing_codes)
        self._found: list[dict[Kind, KindCount]] = [{} for _ in grids]

    def cells(self, column: pa.Array) -> ColumnBlock:
        return ColumnBlock(column, self._missing, [kind for kind in FORMATS if self._may_be(kind)])

    def survey(self, file: int, cells: ColumnBlock, rows: np.ndarray) -> None:
        if self.type == "text" and not self._levels:
            return
        plain = plain_kinds(cells) if self._may_be("number") else None
        kinds = self._levels.kinds(cells) if self._levels else plain or classify(cells, self.type)
        tally(self._found[file], cells, kinds, rows, self._grids[file].place)
        if plain and len(rows) > _FEW_ROWS:
            cells.keep_only_floats()

    def can_convert(self, cells: ColumnBlock) -> bool:
        """False for cells that were surveyed as numbers or times, in a column that turned out to have another type."""
        return not cells.is_stored or cells.stored_type == self.type

    def values(self) -> list[Values]:
        """What the survey found in each file, without the missing cells."""
        return [
            [seen for seen in found.values() if seen.kind.type not in ("blank", "mark")]
            for found in self._found
        ]

    def choose_type(self, guesses: Guesses) -> None:
        files = self.values()
        if self.type in TYPES:
            if self.type != "text" and (misfits := strays(files, self.type)):
                self._report_strays(misfits)
        elif any(files):
            self.type = guess_type(self.name, files, self.type == LABEL_TYPE, guesses)
            if self.type == "number" and self._given is None:
                warn_of_numbered_dates(self.name, [seen for values in files for seen in values])
        else:  # If the column has nothing else, NA and None are words.
            self.type = "text" if any(Kind("mark") in found for found in self._found) else "number"

    def settle(self, proven: Sequence[str | None], guesses: Guesses) -> None:
        # Text that is asked for stays as written, without the spellings of training.
        is_as_trained = self._trained.type == self.type and not self._trained.empty and self._given != "text"
        trained = self._trained if is_as_trained else None
        known = Evidence(self.name, self._grids, self.values(), proven, trained, self._options, guesses)
        match self.type:
            case "number":
                self.conversion = Numbers(known, self._trained.missing_ranges)
            case "date":
                self.conversion = Dates(known)
            case "boolean":
                self.conversion = Booleans()
            case _:
                self.conversion = Texts(known, self._levels, is_label=self._given == LABEL_TYPE)

    def _may_be(self, kind: str) -> bool:
        return self.type in (None, kind) or (self.type, kind) == (LABEL_TYPE, "number")

    def _report_strays(self, misfits: Values) -> None:
        if self._given:
            raise stray_error(self.name, f"is to be read as {self.type}s", misfits)
        if self.type == "boolean":
            # Any other value is an unseen category, which is no error at prediction.
            warn(
                f"Column {self.name!r} held booleans in training, but has {quote_first(misfits)}. Such values are "
                "read as missing. Correct them if they mean yes or no."
            )
        elif (
            not self._trained.binary
            or len(texts := examples(misfits)) > MANY_VALUES
            or None in map(truth_of, texts)
        ):
            raise stray_error(self.name, f"held {self.type}s in training", misfits)


def settle(columns: Sequence[Column], n_files: int) -> list[str]:
    """Choose every column's type and conversion, and return the notes on what was guessed.

    All types are chosen first, since one column can show the decimal mark or the date order for the others.
    """
    guesses = Guesses()
    proven: dict[str | None, list[set[str]]] = {kind: [set() for _ in range(n_files)] for kind in TYPES}
    for column in columns:
        column.choose_type(guesses)
        if column.type in FORMATS:
            for of_file, values in zip(proven[column.type], column.values(), strict=True):
                if len(possible := possible_formats(values, column.type)) == 1:
                    of_file.update(possible)
    for column in columns:
        column.settle(list(map(only, proven[column.type])), guesses)
    return guesses.lines()


def read_as_trained(grid: Grid, trained: Mapping[str, ColumnFormat], options: ReadOptions) -> dict[str, Any]:
    """Convert an in-memory grid of one block, whose columns are those of `trained`, as in training."""
    ((rows, arrays),) = grid.blocks()
    columns = [Column(name, None, known, [grid], options) for name, known in trained.items()]
    blocks = [(column, column.cells(array)) for column, array in zip(columns, arrays, strict=True)]
    for column, cells in blocks:
        column.survey(0, cells, rows)
    settle(columns, 1)
    return {column.name: column.conversion.convert([(0, cells)]) for column, cells in blocks}
