"""A table in a graph: which inputs it has, what each accepts, and the views that `FeatureEncoder` makes of them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from .._data.categories import MISSING_LEVEL, TRUTH_VALUES, CategoryColumn
from .._data.encoder import FeatureEncoder
from .._data.numbers import FENCE, LARGEST, SparseScaler, Standardiser
from .._data.schema import NUMBERS, Schema
from .._errors import UnspurError, listing, warn
from .._estimators.training_files import MISSING_TO_PANDAS, TrainingFiles, blank_level
from .._tables.values.words import BOOLEAN_WORDS, MISSING_AMONG_WORDS
from .graph import ML, Graph, integers

MATRIX = "features"
OUTPUTS = ("prediction", "probabilities")
_REMEDIES = {
    "date": ("dates", "make numbers of them, such as the year and the month"),
    "text": ("free text", "make categories or numbers of it"),
}


@dataclass(frozen=True)
class Input:
    """One column as an input of the graph: numbers, unless it has `levels` or `answers`."""

    name: str
    position: int
    meaning: str
    levels: CategoryColumn | None = None
    missing_marks: tuple[str, ...] = ()  # which the training file had in place of a category
    answers: Mapping[str, float] = field(default_factory=dict)  # where the file had words for 0 and 1

    @property
    def takes_text(self) -> bool:
        return self.levels is not None or bool(self.answers)

    def codes(self) -> dict[str, int]:
        """The code of each spelling that the graph knows. Any other has the code after the last."""
        assert self.levels is not None
        own = self.levels.code_of_level()
        marks = dict.fromkeys(self.missing_marks, own.get(blank_level(list(own)), self.levels.linear_width))
        return {text: code for level, code in own.items() for text in _spellings(level)} | marks


@dataclass(frozen=True)
class TableInputs:
    columns: Schema
    encoder: FeatureEncoder | None  # None where a network takes the numbers as they are
    inputs: tuple[Input, ...]  # none if the table is one matrix
    ignored: tuple[str, ...]

    @classmethod
    def of(cls, columns: Schema, encoder: FeatureEncoder | None, reading: TrainingFiles) -> "TableInputs":
        """`reading` says how the command line read the training files, if it did."""
        kinds, labels = _kinds(columns), columns.labels
        _check_kinds(dict(zip(labels, kinds, strict=True)))
        is_named = columns.by_name is not None
        if not is_named and set(kinds) <= {*NUMBERS, "constant"}:
            return cls(columns, encoder, (), ())

        names = labels if is_named else tuple(f"x{label}" for label in labels)
        formats = table.columns if (table := reading.get("table")) else {}
        marks = (MISSING_LEVEL, *MISSING_AMONG_WORDS, *reading.get("missing", ())) if formats else ()
        inputs, ignored = [], [name for name, _ in columns.ids]
        for position, (label, kind) in enumerate(zip(names, kinds, strict=True)):
            if kind not in (*NUMBERS, "category"):
                ignored.append(label)
                continue
            name = _free_name(label, names)
            if kind == "category":
                levels = columns.categories[labels[position]]
                meaning = "A category; the empty string if missing."
                declared = formats[label].missing_codes if label in formats else ()
                unknown = sorted(MISSING_TO_PANDAS - levels.code_of_level().keys()) if formats else ()
                inputs.append(Input(name, position, meaning, levels, (*marks, *declared, *unknown)))
            elif label in formats and formats[label].type == "boolean":
                meaning = "yes or no, true or false, 1 or 0; anything else is missing."
                inputs.append(Input(name, position, meaning, answers=_answers()))
            else:
                gaps = "NaN if missing" if encoder else "it may not be missing"
                inputs.append(
                    Input(name, position, f"{'Seconds' if kind == 'duration' else 'A number'}; {gaps}.")
                )
        return cls(columns, encoder, tuple(inputs), tuple(ignored))

    @property
    def number_positions(self) -> list[int]:
        return [position for position, kind in enumerate(_kinds(self.columns)) if kind in NUMBERS]


def _kinds(schema: Schema) -> tuple[str, ...]:
    """A network takes a table of plain numbers without an encoder, and so without kinds."""
    return schema.kinds or ("number",) * schema.count


def _check_kinds(kinds: Mapping[str, str]) -> None:
    problems = [
        f"{listing(map(repr, found))} hold{'s' * (len(found) == 1)} {content}: {remedy}."
        for kind, (content, remedy) in _REMEDIES.items()
        if (found := [name for name in kinds if kinds[name] == kind])
    ]
    if problems:
        raise UnspurError(
            f"Only columns of numbers and categories can be exported. {' '.join(problems)} "
            "Or leave such columns out (--drop). Then fit again."
        )
    if not {*NUMBERS, "category"} & set(kinds.values()):
        raise UnspurError(
            "Every column was constant or an ID, so the model reads none and a graph would have no input. "
            "Fit on columns that vary."
        )


def _free_name(label: str, taken: tuple[str, ...]) -> str:
    if label and label not in OUTPUTS:
        return label
    name = f"input_{label}"
    while name in taken:
        name = f"input_{name}"
    warn(f"An input of this graph cannot be named {label!r}, so that column's is {name!r}.")
    return name


def _spellings(level: str) -> list[str]:
    """How programs print the values that the model takes as this level."""
    if not re.fullmatch(r"-?\d+", level):
        return [level]
    words = [word for word, value in TRUTH_VALUES.items() if str(value) == level]
    return [level, f"{level}.0", f"{level}.00", *(text for word in words for text in _cases(word))]


def _answers() -> dict[str, float]:
    digits = {text: float(digit) for digit in "01" for text in _spellings(digit)}
    return digits | {text: float(truth) for word, truth in BOOLEAN_WORDS.items() for text in _cases(word)}


def _cases(word: str) -> tuple[str, ...]:
    return word, word.title(), word.upper()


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
