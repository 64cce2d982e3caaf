"""Converts a table's preprocessing to ONNX: an input for each column, and the matrices of `FeatureEncoder`."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from .._data.categories import MISSING_LEVEL, TRUTH_VALUES, CategoryColumn
from .._data.encoder import FeatureEncoder
from .._data.numbers import FENCE, LARGEST, SparseScaler, Standardiser
from .._data.schema import NUMBERS, Schema
from .._errors import UnspurError, listing, warn
from .._estimators.training_files import MISSING_TO_PANDAS, TrainingFiles, blank_level
from .._nuisance.known import KnownNuisance, known_codes
from .._tables.values.words import BOOLEAN_WORDS, MISSING_AMONG_WORDS
from .graph import ML, Graph, integers

MATRIX = "features"
OUTPUTS = ("prediction", "probabilities")
_UNSUPPORTED_KINDS = {
    "date": ("dates", "make numbers of them, such as the year and the month"),
    "text": ("free text", "make categories or numbers of it"),
}


@dataclass(frozen=True)
class Input:
    """One column as an input of the graph. It takes numbers, unless it has `levels` or `boolean_words`."""

    name: str
    position: int
    description: str
    levels: CategoryColumn | None = None
    missing_marks: tuple[str, ...] = ()  # The strings that stand for a missing category.
    boolean_words: Mapping[str, float] = field(default_factory=dict)  # For example, "yes" maps to 1.

    @property
    def takes_text(self) -> bool:
        return self.levels is not None or bool(self.boolean_words)

    def codes(self) -> dict[str, int]:
        """The category code of each known string. Any other string gets the code after the last."""
        assert self.levels is not None
        known = self.levels.code_of_level()
        missing_code = known.get(blank_level(list(known)), self.levels.linear_width)
        marks = dict.fromkeys(self.missing_marks, missing_code)
        return {text: code for level, code in known.items() for text in _spellings(level)} | marks


@dataclass(frozen=True)
class TableInputs:
    columns: Schema
    encoder: FeatureEncoder | None  # It is None if a network takes the numbers unencoded.
    inputs: tuple[Input, ...]  # It is empty if the table is given as one matrix.
    ignored: tuple[str, ...]

    @classmethod
    def of(
        cls, columns: Schema, encoder: FeatureEncoder | None, reading: TrainingFiles, codes: Collection[int]
    ) -> "TableInputs":
        """`reading` says how the command line read the training files, if it did. `codes` are given as numbers."""
        kinds = [
            "number" if at in codes and kind == "category" else kind
            for at, kind in enumerate(_kinds(columns))
        ]
        labels = columns.labels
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
            name = _input_name(label, names)
            if kind == "category":
                levels = columns.categories[labels[position]]
                description = "A category; the empty string if missing."
                declared = formats[label].missing_codes if label in formats else ()
                unknown = sorted(MISSING_TO_PANDAS - levels.code_of_level().keys()) if formats else ()
                inputs.append(Input(name, position, description, levels, (*marks, *declared, *unknown)))
            elif label in formats and formats[label].type == "boolean":
                description = "yes or no, true or false, 1 or 0; anything else is missing."
                inputs.append(Input(name, position, description, boolean_words=_boolean_words()))
            else:
                if_missing = "NaN if missing" if encoder else "it may not be missing"
                inputs.append(
                    Input(name, position, f"{'Seconds' if kind == 'duration' else 'A number'}; {if_missing}.")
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
        for kind, (content, remedy) in _UNSUPPORTED_KINDS.items()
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


def _input_name(label: str, taken: tuple[str, ...]) -> str:
    """The column's name, with a prefix if it is empty or the name of an output."""
    if label and label not in OUTPUTS:
        return label
    name = f"input_{label}"
    while name in taken:
        name = f"input_{name}"
    warn(f"An input of this graph cannot be named {label!r}, so that column's is {name!r}.")
    return name


def _spellings(level: str) -> list[str]:
    """The strings that stand for this level. For example, 1 may be written as 1.0 or True."""
    if not re.fullmatch(r"-?\d+", level):
        return [level]
    words = [word for word, value in TRUTH_VALUES.items() if str(value) == level]
    return [level, f"{level}.0", f"{level}.00", *(text for word in words for text in _cases(word))]


def _boolean_words() -> dict[str, float]:
    digits = {text: float(digit) for digit in "01" for text in _spellings(digit)}
    return digits | {text: float(truth) for word, truth in BOOLEAN_WORDS.items() for text in _cases(word)}


def _cases(word: str) -> tuple[str, ...]:
    return word, word.title(), word.upper()


class Columns:
    """Declares a table's inputs, and reads them as numbers or as codes."""

    def __init__(self, graph: Graph, table: TableInputs) -> None:
        self._graph, self._inputs, self.count = (
            graph,
            {each.position: each for each in table.inputs},
            table.columns.count,
        )
        for column in table.inputs:
            graph.input(column.name, object if column.takes_text else np.float64, [1], column.description)
        if not table.inputs:
            if_missing = "NaN if missing" if table.encoder else "none may be missing"
            graph.input(MATRIX, np.float64, [self.count], f"The columns in training order; {if_missing}.")

    def numbers(self, positions: Sequence[int]) -> str:
        graph = self._graph
        if self._inputs:
            return graph.hstack([self._number(self._inputs[position]) for position in positions])
        is_whole = list(positions) == list(range(self.count))
        return MATRIX if is_whole else graph("Gather", MATRIX, integers(*positions), axis=1)

    def codes(self, position: int, categories: CategoryColumn) -> str:
        """Each row's code. An unseen level gets the code after the last."""
        graph, column, unseen = self._graph, self._inputs.get(position), categories.linear_width
        if column and column.levels:
            return self._look_up(column.name, replace(column, levels=categories).codes(), unseen)
        # The nuisance's levels may be numbers. The first match is taken, and the last column always matches.
        code_of = categories.code_of_level()
        levels = pd.to_numeric(list(code_of), errors="coerce").astype(float)
        matches = graph.cast(graph("Equal", self.numbers([position]), levels), np.int32)
        padded = graph("Pad", matches, integers(0, 0, 0, 1), np.int32(1))
        return graph("Gather", integers(*code_of.values(), unseen), graph("ArgMax", padded, axis=1))

    def _number(self, column: Input) -> str:
        if not column.boolean_words:
            return column.name
        truths = {text: int(truth) for text, truth in column.boolean_words.items()}
        return self._graph("Gather", np.array([0, 1, np.nan]), self._look_up(column.name, truths, 2))

    def _look_up(self, texts: str, codes: Mapping[str, int], otherwise: int) -> str:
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
        """Strip spaces. ONNX has no such operator, but StringSplit with maxsplit=0 does it.

        It returns nothing for a blank string, so an empty string is appended as a fallback.
        """
        graph = self._graph
        pieces = graph("StringSplit", graph("Squeeze", texts, integers(1)), maxsplit=0, n_outputs=2)
        blanks = graph("Expand", np.array([""], dtype=object), graph("Shape", texts))
        return graph("Slice", graph.hstack([pieces, blanks]), integers(0), integers(1), integers(1))


class Features:
    """The matrices of an encoder that reads the columns at `positions`. Each is added on first use, as float64."""

    def __init__(
        self, graph: Graph, columns: Columns, encoder: FeatureEncoder | None, positions: Sequence[int]
    ) -> None:
        self._graph, self._columns, self.encoder = graph, columns, encoder
        kinds = dict(zip(positions, encoder.kinds if encoder else ("number",) * len(positions), strict=True))
        self._numbers = [position for position, kind in kinds.items() if kind == "number"]
        parts = [part for part in (encoder.parts if encoder else ()) if isinstance(part, CategoryColumn)]
        self._parts = list(zip((at for at, kind in kinds.items() if kind == "category"), parts, strict=True))

    def of_nuisance(self, nuisance: KnownNuisance) -> "Features":
        return Features(self._graph, self._columns, nuisance.encoder, nuisance.positions)

    def is_known(self, limits: np.ndarray) -> str:
        """As `KnownNuisance.is_known`, for the features of a nuisance."""
        graph, gaps = self._graph, []
        if self._numbers:
            low, high = limits[:, : len(self._numbers)]
            is_within = graph(
                "And", graph("GreaterOrEqual", self.numbers, low), graph("LessOrEqual", self.numbers, high)
            )
            gaps.append(graph.cast(graph("Not", is_within), np.float64))
        for (codes, width), (_, part) in zip(self._categories, self._parts, strict=True):
            gaps.append(graph("Gather", 1.0 - np.isin(np.arange(width + 1), known_codes(part)), codes))
        return graph("Equal", graph("ReduceSum", graph.hstack(gaps), integers(1)), 0.0)

    @cached_property
    def _categories(self) -> list[tuple[str, int]]:
        """Each column's codes, and its number of levels."""
        return [(self._columns.codes(position, part), part.linear_width) for position, part in self._parts]

    @cached_property
    def numbers(self) -> str:
        return self._columns.numbers(self._numbers)

    @cached_property
    def trees(self) -> str:
        """The trees' input. An unseen level has a code that is in no split, so it takes the branch of NaN."""
        graph, blocks = self._graph, []
        if self._numbers:
            # Clip with Where, since Min and Max are not guaranteed to propagate NaN.
            below = graph("Where", graph("Greater", self.numbers, LARGEST), LARGEST, self.numbers)
            blocks.append(graph("Where", graph("Less", below, -LARGEST), -LARGEST, below))
        return graph.hstack([*blocks, *(graph.cast(codes, np.float64) for codes, _ in self._categories)])

    @cached_property
    def linear(self) -> str:
        """The standardised numbers, the indicators of missing values, and the one-hot categories."""
        graph, blocks = self._graph, []
        if self._numbers:
            blocks = [graph("Div", self._centred, self._scaler.scale), *self._missing_indicators]
        for codes, width in self._categories:
            blocks.append(graph.cast(graph("Equal", codes, integers(*range(width))), np.float64))
        return graph.hstack(blocks)

    def linear_times(self, coef: np.ndarray) -> list[str]:
        """Terms that sum to `linear @ coef`. Levels are looked up, since their one-hot matrix can be huge."""
        graph, scaler = self._graph, self._scaler
        widths = [len(scaler.scale), len(scaler.flagged), *(width for _, width in self._categories)]
        of_numbers, of_flags, *of_levels = np.split(coef, np.cumsum(widths)[:-1])
        terms = []
        if self._numbers:
            terms.append(graph("MatMul", self._centred, of_numbers / scaler.scale[:, None]))
            terms += [graph("MatMul", flags, of_flags) for flags in self._missing_indicators]
        for (codes, _), rows in zip(self._categories, of_levels, strict=True):
            with_unseen = np.vstack([rows, np.zeros(coef.shape[1])])
            terms.append(graph("Gather", with_unseen, graph("Squeeze", codes, integers(1))))
        return terms

    @cached_property
    def _scaler(self) -> Standardiser:
        assert self.encoder is not None
        scaler = self.encoder.scaler
        if not isinstance(scaler, SparseScaler):
            return scaler
        # Sparse columns are clipped and scaled, but not centred.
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
    def _missing_indicators(self) -> list[str]:
        if not len(self._scaler.flagged):
            return []
        flags = self._graph("Gather", self._missing, integers(*self._scaler.flagged), axis=1)
        return [self._graph.cast(flags, np.float64)]
