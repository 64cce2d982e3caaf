"""One fitted encoding of a table, with a view for linear models and a view for trees."""

from collections.abc import Collection, Sequence
from itertools import chain
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from .._errors import UnspurError
from .._records import record
from .categories import MISSING_LEVEL, CategoryColumn, count_levels
from .dates import DateColumn
from .ids import must_not_be_stored
from .kinds import NUMERIC_KINDS, ColumnKind, column_kind
from .numbers import (
    ColumnRanges,
    SparseScaler,
    Standardiser,
    read_numbers,
    sparse_varies,
    without_infinities,
)
from .table import Matrix, Table, column_at, count_columns, is_numeric, row_blocks, take_rows
from .text import TextColumn

Encoding: TypeAlias = Literal["number", "category", "date", "text", "id", "constant"]
Part: TypeAlias = CategoryColumn | DateColumn | TextColumn

# A column of categories is an ID if it has this many rows, and this share of them are distinct.
_FEWEST_IDS = 20
_DISTINCT_SHARE_OF_IDS = 0.9

_MOST_DENSE_LEVELS = 256
_MOST_ROWS_TO_MEASURE = 50_000


def _fit_part(column: pd.Series, kind: ColumnKind) -> tuple[Encoding, Part | None]:
    """How a column that does not hold numbers is encoded, and its fitted part. None leaves it out."""
    if kind == "date":
        try:
            dates = DateColumn.fit(column)
        except UnspurError:
            pass  # They look like dates but are not valid ones, so they are treated as codes.
        else:
            return ("date", dates) if dates else ("constant", None)
    counts = count_levels(column)
    if len(counts) < 2:
        return "constant", None
    present = {level: count for level, count in counts.items() if level != MISSING_LEVEL}
    rows = sum(present.values())
    if must_not_be_stored(column.name, present, rows):
        return "id", None
    if kind in ("phrases", "text") and (text := TextColumn.fit(column)):
        return "text", text
    if rows >= _FEWEST_IDS and len(present) >= _DISTINCT_SHARE_OF_IDS * rows:
        return "id", None
    categories = CategoryColumn.fit(counts)
    return ("category", categories) if categories.linear_width else ("id", None)


@record("feature-encoder")
class FeatureEncoder:
    """Encodes a table's columns as numbers. It is fitted without the label, and encodes each row independently.

    `linear` and `trees` each give a view of the table. Both start with the number columns, followed by the others in
    the table's order. A view may share memory with the table, so treat it as read-only.
    """

    kinds: tuple[Encoding, ...]
    is_plain: bool  # The training table was all finite numbers.
    scaler: Standardiser | SparseScaler  # For all the number columns at once.
    parts: tuple[Part, ...] = ()  # One for each column of categories, dates or text.
    durations: tuple[int, ...] = ()  # The number columns that count seconds.

    @classmethod
    def fit(cls, table: Table, categorical: Collection[int] = ()) -> "FeatureEncoder":
        """The columns of a dense table at the positions `categorical` are categories, whatever they hold."""
        if sparse.issparse(table):
            return cls._fit_sparse(sparse.csr_matrix(table, dtype=float))
        kinds: list[Encoding] = ["number"] * count_columns(table)
        parts, durations = [], []
        if categorical or not is_numeric(table):
            # An array of strings can only store numbers as digits, so there digits are numbers and not codes.
            all_strings = isinstance(table, np.ndarray) and table.dtype.kind in "SUT"
            for position in range(len(kinds)):
                column = column_at(table, position)
                kind = "category" if position in categorical else column_kind(column)
                if kind == "duration":
                    durations.append(position)
                elif kind not in NUMERIC_KINDS and not (kind == "digits" and all_strings):
                    kinds[position], part = _fit_part(column, kind)
                    parts += [part] if part else []

        positions = _positions(kinds, "number")
        values = _read_numbers(_sample(table), positions, durations)
        if len(values) == table.shape[0]:
            ranges = ColumnRanges.of([values])
        else:
            ranges = ColumnRanges.of(_read_numbers(rows, positions, durations) for rows in row_blocks(table))
            # A sample can miss all the values of a column that is nearly always 0.
            values = np.vstack([values, ranges.extremes])
        is_plain = len(positions) == len(kinds) and _stores_numbers(table) and ranges.is_finite
        varying = ranges.varies
        for position in positions[~varying]:
            kinds[position] = "constant"
        values = values if varying.all() else values[:, varying]
        scaler = Standardiser.fit(values, ranges.has_missing[varying])
        return cls(tuple(kinds), bool(is_plain), scaler, tuple(parts), tuple(durations))

    @classmethod
    def _fit_sparse(cls, matrix: sparse.csr_matrix) -> "FeatureEncoder":
        varying = sparse_varies(matrix)
        kinds: list[Encoding] = ["number" if flag else "constant" for flag in varying]
        return cls(tuple(kinds), bool(np.isfinite(matrix.data).all()), SparseScaler.fit(matrix[:, varying]))

    def linear(self, table: Table) -> Matrix:
        """Finite columns on a common scale."""
        table = self._checked(table)
        blocks = [part.linear(column_at(table, position)) for position, part in self._parts_with_positions()]
        levels = sum(part.linear_width for part in self.parts if isinstance(part, CategoryColumn))
        wide = levels > max(_MOST_DENSE_LEVELS, len(self.scaler.sources))
        return side_by_side([self.scaler.transform(self._numbers(table)), *blocks], wide or self._is_sparse)

    def trees(self, table: Table, linear: Matrix | None = None) -> Matrix:
        """Numbers as they are and categories as codes, with NaN for a missing number or a new level.

        Pass the table's `linear` view, if it is already computed, to avoid tokenising its texts again.
        """
        table = self._checked(table)
        numbers = self._numbers(table)
        if isinstance(numbers, np.ndarray):
            numbers = without_infinities(numbers)
        else:
            numbers.data = without_infinities(numbers.data)
        blocks = [
            linear[:, np.flatnonzero(self.linear_sources == position)[: part.tree_width]]
            if linear is not None and isinstance(part, TextColumn)
            else part.trees(column_at(table, position))
            for position, part in self._parts_with_positions()
        ]
        return side_by_side([numbers, *blocks], self._is_sparse)

    @property
    def linear_sources(self) -> np.ndarray:
        """For each column of the linear view, the position of the table's column that it came from."""
        numbers = _positions(self.kinds, "number")[self.scaler.sources]
        return self._sources(numbers, [part.linear_width for part in self.parts])

    @property
    def tree_sources(self) -> np.ndarray:
        return self._sources(_positions(self.kinds, "number"), [part.tree_width for part in self.parts])

    @property
    def tree_categoricals(self) -> list[int]:
        """The columns of the tree view that hold category codes."""
        return np.flatnonzero(np.isin(self.tree_sources, _positions(self.kinds, "category"))).tolist()

    def parts_by_name(self, names: Sequence[str]) -> dict[str, Part]:
        """The fitted part of each column of categories, dates or text, given the names of all the table's columns."""
        encoded = [
            name
            for name, kind in zip(names, self.kinds, strict=False)
            if kind in ("category", "date", "text")
        ]
        return dict(zip(encoded, self.parts, strict=False))

    @property
    def tree_terms(self) -> list[int]:
        """The columns of the tree view that stand for words."""
        return np.flatnonzero(np.isin(self.tree_sources, _positions(self.kinds, "text"))).tolist()

    @property
    def _is_sparse(self) -> bool:
        return any(isinstance(part, SparseScaler | TextColumn) for part in (self.scaler, *self.parts))

    def _parts_with_positions(self) -> list[tuple[int, Part]]:
        positions = _positions(self.kinds, "category", "date", "text").tolist() if self.parts else []
        return list(zip(positions, self.parts, strict=True))

    def _sources(self, numbers: np.ndarray, widths: list[int]) -> np.ndarray:
        others = np.repeat(_positions(self.kinds, "category", "date", "text"), widths)
        sources = np.concatenate([numbers, others])
        return sources if len(sources) else np.zeros(1, dtype=np.intp)

    def _checked(self, table: Table) -> Table:
        if count_columns(table) != len(self.kinds):
            raise UnspurError(
                f"X has {count_columns(table)} features, but the model is expecting {len(self.kinds)} "
                "features as input. Give the columns that it was trained on, in the same order."
            )
        if isinstance(table, sparse.csr_matrix) and not isinstance(self.scaler, SparseScaler):
            return table.toarray()
        return table

    def _numbers(self, table: Table) -> Matrix:
        positions = _positions(self.kinds, "number")
        if sparse.issparse(table):
            matrix = sparse.csr_matrix(table, dtype=float)
            return matrix if len(positions) == len(self.kinds) else matrix[:, positions]
        values = _read_numbers(table, positions, self.durations)
        return sparse.csr_matrix(values) if isinstance(self.scaler, SparseScaler) else values


def zero_or_one(table: Table, positions: np.ndarray) -> np.ndarray:
    """The `positions` of the columns that hold only 0, 1 and missing values. The first 100 rows rule out most."""
    for rows in chain([take_rows(table, slice(100))], row_blocks(table)):
        if not len(positions):
            break
        values = _read_numbers(rows, positions, ())
        positions = positions[((values == 0) | (values == 1) | np.isnan(values)).all(axis=0)]
    return positions


def _positions(kinds: Sequence[Encoding], *wanted: Encoding) -> np.ndarray:
    return np.flatnonzero([kind in wanted for kind in kinds])


def _sample(table: Table) -> Table:
    if table.shape[0] <= _MOST_ROWS_TO_MEASURE:
        return table
    rows = np.random.default_rng(0).choice(table.shape[0], _MOST_ROWS_TO_MEASURE, replace=False)
    return take_rows(table, np.sort(rows))


def _read_numbers(table: Table, positions: np.ndarray, durations: Sequence[int]) -> np.ndarray:
    if is_numeric(table):
        values = table.to_numpy(dtype=float) if isinstance(table, pd.DataFrame) else np.asarray(table, float)
        return values if len(positions) == values.shape[1] else values[:, positions]
    values = np.empty((table.shape[0], len(positions)), order="F")
    for index, position in enumerate(positions.tolist()):
        values[:, index] = read_numbers(column_at(table, position), position in durations)
    return values


def _stores_numbers(table: Table) -> bool:
    """Whether all cells are stored as numbers or booleans, so that any estimator could take the table as it is."""
    if is_numeric(table):
        return True
    stored = {pd.api.types.infer_dtype(column_at(table, i)) for i in range(count_columns(table))}
    return stored <= {"boolean", "floating", "integer", "mixed-integer-float"}


def side_by_side(blocks: list[Matrix], as_sparse: bool) -> Matrix:
    blocks = [block for block in blocks if block.shape[1]] or [np.zeros((blocks[0].shape[0], 1))]
    if as_sparse:
        blocks = [sparse.csr_matrix(block) for block in blocks]
        return blocks[0] if len(blocks) == 1 else sparse.hstack(blocks, format="csr")
    blocks = [block if isinstance(block, np.ndarray) else block.toarray() for block in blocks]
    return blocks[0] if len(blocks) == 1 else np.hstack(blocks)
