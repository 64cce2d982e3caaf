"""`FeatureEncoder` in a graph: from a table's inputs to the views that the learners read."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from .._data.numbers import FENCE, LARGEST, SparseScaler, Standardiser
from .columns import MATRIX, Input, TableInputs
from .graph import ML, Graph, integers


class Features:
    """Declares the inputs. Each view is added when it is first asked for. All values are doubles."""

    def __init__(self, graph: Graph, table: TableInputs) -> None:
        self._graph, self._table = graph, table
        self._numbers: list[str] = []
        self._categories: list[tuple[str, int]] = []  # each column's codes, and how many it has
        for column in table.inputs:
            self._read(column)
        if not table.inputs:
            width, positions = table.columns.count, table.number_positions
            gaps = "NaN if missing" if table.encoder else "none may be missing"
            matrix = graph.input(MATRIX, np.float64, [width], f"The columns in training order; {gaps}.")
            used = (
                matrix if len(positions) == width else graph("Gather", matrix, integers(*positions), axis=1)
            )
            self._numbers.append(used)

    @cached_property
    def numbers(self) -> str:
        return self._graph.side_by_side(self._numbers)

    @cached_property
    def trees(self) -> str:
        """An unseen level has a code that no split holds, and so goes where LightGBM sends NaN."""
        graph, blocks = self._graph, []
        if self._numbers:
            # Min and Max need not keep a NaN.
            below = graph("Where", graph("Greater", self.numbers, LARGEST), LARGEST, self.numbers)
            blocks.append(graph("Where", graph("Less", below, -LARGEST), -LARGEST, below))
        return graph.side_by_side(
            [*blocks, *(graph.cast(codes, np.float64) for codes, _ in self._categories)]
        )

    @cached_property
    def linear(self) -> str:
        graph = self._graph
        blocks = [graph("Div", self._centred, self._scaler.scale), *self._flags] if self._numbers else []
        for codes, width in self._categories:
            blocks.append(graph.cast(graph("Equal", codes, integers(*range(width))), np.float64))
        return graph.side_by_side(blocks)

    def linear_times(self, coef: np.ndarray) -> list[str]:
        """Terms that sum to `linear @ coef`. Levels are looked up, since their one-hot matrix can be vast."""
        graph, scaler = self._graph, self._scaler
        widths = [len(scaler.scale), len(scaler.flagged), *(width for _, width in self._categories)]
        of_numbers, of_flags, *of_levels = np.split(coef, np.cumsum(widths)[:-1])
        terms = []
        if self._numbers:
            terms.append(graph("MatMul", self._centred, of_numbers / scaler.scale[:, None]))
            terms += [graph("MatMul", flags, of_flags) for flags in self._flags]
        for (codes, _), rows in zip(self._categories, of_levels, strict=True):
            with_unseen = np.vstack([rows, np.zeros(coef.shape[1])])
            terms.append(graph("Gather", with_unseen, graph("Squeeze", codes, integers(1))))
        return terms

    @cached_property
    def _scaler(self) -> Standardiser:
        assert self._table.encoder is not None
        scaler = self._table.encoder.scaler
        if not isinstance(scaler, SparseScaler):
            return scaler
        fence = FENCE * scaler.scale
        return Standardiser(-fence, fence, np.zeros_like(fence), scaler.scale, integers())

    @cached_property
    def _missing(self) -> str:
        return self._graph("IsNaN", self.numbers)

    @cached_property
    def _centred(self) -> str:
        graph, scaler = self._graph, self._scaler
        filled = graph("Where", self._missing, scaler.centre, self.numbers)
        return graph("Sub", graph("Min", graph("Max", filled, scaler.low), scaler.high), scaler.centre)

    @cached_property
    def _flags(self) -> list[str]:
        if not len(self._scaler.flagged):
            return []
        flags = self._graph("Gather", self._missing, integers(*self._scaler.flagged), axis=1)
        return [self._graph.cast(flags, np.float64)]

    def _read(self, column: Input) -> None:
        graph = self._graph
        cells = graph.input(column.name, object if column.takes_text else np.float64, [1], column.meaning)
        if column.levels is not None:
            width = column.levels.linear_width
            self._categories.append((self._looked_up(cells, column.codes(), width), width))
        elif column.answers:
            codes = self._looked_up(cells, {text: int(truth) for text, truth in column.answers.items()}, 2)
            self._numbers.append(graph("Gather", np.array([0, 1, np.nan]), codes))
        else:
            self._numbers.append(cells)

    def _looked_up(self, texts: str, codes: Mapping[str, int], otherwise: int) -> str:
        # Bytes that were not valid in the training file cannot be in a graph, or be fed to one.
        codes = {text: code for text, code in codes.items() if text == text.encode(errors="ignore").decode()}
        return self._graph(
            "LabelEncoder",
            self._trimmed(texts),
            domain=ML,
            keys_strings=list(codes),
            values_int64s=list(codes.values()),
            default_int64=otherwise,
        )

    def _trimmed(self, texts: str) -> str:
        """ONNX has no trim, but a split into one piece drops the spaces at both ends. Blanks give no piece."""
        graph = self._graph
        pieces = graph("StringSplit", graph("Squeeze", texts, integers(1)), maxsplit=0, n_outputs=2)
        blanks = graph("Expand", np.array([""], dtype=object), graph("Shape", texts))
        return graph("Slice", graph.side_by_side([pieces, blanks]), integers(0), integers(1), integers(1))
