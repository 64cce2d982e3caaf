"""Which inputs a table's graph has, and what each accepts."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from .._api.training_files import TrainingFiles
from .._data.categories import MISSING_LEVEL, TRUTH_VALUES, CategoryColumn
from .._data.encoder import FeatureEncoder
from .._data.schema import NUMBERS, Schema
from .._errors import UnspurError, listing, warn
from .._tables.values.booleans import WORDS
from .._tables.values.cells import MISSING_AMONG_WORDS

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
        marks = dict.fromkeys(self.missing_marks, own.get(MISSING_LEVEL, self.levels.linear_width))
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
        columns = columns.upgraded(encoder)
        kinds, labels = _kinds(columns), columns.labels
        _check_kinds(dict(zip(labels, kinds, strict=True)))
        is_named = columns.by_name is not None
        if not is_named and set(kinds) <= {*NUMBERS, "constant"}:
            return cls(columns, encoder, (), ())

        names = labels if is_named else tuple(f"x{label}" for label in labels)
        parts = encoder.parts_by_name(names) if encoder else {}
        formats = table.columns if (table := reading.get("table")) else {}
        marks = (*MISSING_AMONG_WORDS, *reading.get("missing", ())) if formats else ()
        inputs, ignored = [], [name for name, _ in columns.ids]
        for position, (label, kind) in enumerate(zip(names, kinds, strict=True)):
            if kind not in (*NUMBERS, "category"):
                ignored.append(label)
                continue
            name = _free_name(label, names)
            if kind == "category":
                levels = parts[label]
                assert isinstance(levels, CategoryColumn)
                meaning = "A category; the empty string if missing."
                inputs.append(Input(name, position, meaning, levels, marks))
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
    return digits | {text: float(truth) for word, truth in WORDS.items() for text in _cases(word)}


def _cases(word: str) -> tuple[str, ...]:
    return word, word.title(), word.upper()
