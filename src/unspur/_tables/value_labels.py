"""The value labels of Stata, SAS and SPSS: whether a column gives its codes or their labels."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .._errors import listing
from .grid import Grid, as_texts
from .options import AS_NUMBER, AS_TEXT, option
from .table_format import ColumnFormat

Labels = Mapping[str, str]  # By the code, as text.

_JUDGED_ROWS = 1000


class ValueLabels:
    """Replaces codes by their labels in text and boolean columns, and in untyped ones where every code has a label."""

    def __init__(
        self,
        grids: Sequence[Grid],
        types: Mapping[str, str],
        trained: Mapping[str, ColumnFormat],
        missing: Collection[str],
    ) -> None:
        self._missing = missing
        self._labels: dict[str, dict[int, Labels]] = {}  # By the column, and then by the file.
        for file, grid in enumerate(grids):
            for at, coding in grid.codings.items():
                if coding.labels and grid.names:
                    levels = trained[name].levels if (name := grid.names[at]) in trained else ()
                    self._labels.setdefault(name, {})[file] = _distinct(coding.labels, levels)
        guessed = [name for name in self._labels if name not in types]
        tops = [_first_block(grid) for grid in grids] if guessed else []
        self.complete = [name for name in guessed if self._are_complete(name, tops)]
        self._partial = [name for name in guessed if name not in self.complete]
        for name in list(self._labels):
            if name not in self.complete and types.get(name) not in ("text", "boolean"):
                del self._labels[name]

    def notes(self, wanted: Collection[str]) -> list[str]:
        notes = []
        if complete := [repr(name) for name in self.complete if name in wanted]:
            notes.append(f"Read the value labels of {listing(complete, 4)}; {AS_NUMBER} gives the codes.")
        if partial := [repr(name) for name in self._partial if name in wanted]:
            notes.append(
                f"Kept the codes of {listing(partial, 4)}, since only some have a value label; {AS_TEXT} gives "
                f"the labels, and {option('missing')} names a code that means no answer."
            )
        return notes

    def apply(self, file: int, columns: dict[str, pa.Array]) -> None:
        for name, of_files in self._labels.items():
            if labels := of_files.get(file):
                distinct = columns[name].unique()
                codes = as_texts(distinct).to_pylist()
                texts = [None if code in self._missing else labels.get(code, code) for code in codes]
                columns[name] = pa.array(texts, pa.string()).take(pc.index_in(columns[name], distinct))

    def of_higher_code(self, frame: pd.DataFrame) -> dict[str, str]:
        """For each column that has just two labels, that of the higher code."""
        found = {}
        for name in (name for name in self._labels if name in frame):
            words = set(frame[name].dropna().unique())
            for labels in self._labels[name].values():
                codes = pd.Series({word: code for code, word in labels.items() if word in words})
                if len(words) == (numbers := pd.to_numeric(codes, errors="coerce")).count() == 2:
                    found[name] = str(numbers.idxmax())
        return found

    def _are_complete(self, name: str, tops: Sequence[Mapping[str, pa.Array]]) -> bool:
        """Whether every code in the column has a label.

        If only some do, as the ends of a scale, the numbers are kept.
        """
        of_files = self._labels[name]
        words = {word for labels in of_files.values() for word in labels.values()}
        for file, top in enumerate(tops):
            column = top.get(name, pa.nulls(0))[: None if file in of_files else _JUDGED_ROWS]
            found = set(as_texts(column.unique()).to_pylist()) - {None, "", *self._missing}
            # A file that has no labels for the column must hold the labels' text instead of codes.
            if found and not (found <= of_files[file].keys() if file in of_files else found & words):
                return False
        return True


def _first_block(grid: Grid) -> dict[str, pa.Array]:
    """The first block's columns, by name. A file that has value labels is always a single block."""
    return dict(zip(grid.names or [], next(iter(grid.blocks())).columns, strict=True))


def _distinct(labels: Labels, trained_levels: Collection[str]) -> Labels:
    """Codes that share a label get "Central (1)" and "Central (3)", unless the model learned them as one."""
    counts = Counter(labels.values())
    return {
        code: label if counts[label] == 1 or label in trained_levels else f"{label} ({code})"
        for code, label in labels.items()
    }
