"""What a model remembers of its training files, so that it reads later files in the same way."""

from dataclasses import dataclass

from .._records import record


@record("column-format")
class ColumnFormat:
    type: str  # "number", "text", "date" or "boolean"
    decimal: str | None = None
    grouped: bool = False  # It had thousands separators.
    unit: str = ""
    binary: bool = False  # Its numbers were all 0 or 1.
    date_order: str | None = None
    levels: tuple[str, ...] = ()  # The categories of a text column that has few, commonest first.
    empty: bool = False  # It had only missing values, so its type is arbitrary.
    # The time zone, or "" if its times had none. None comes from older models, which converted all times to UTC.
    zone: str | None = None
    # What an SPSS file declared to be missing: codes and their labels, and closed intervals of numbers.
    missing_codes: tuple[str, ...] = ()
    missing_ranges: tuple[tuple[float, float], ...] = ()


@dataclass(frozen=True, eq=False)
class CategoryFormat(ColumnFormat):
    """A text column that a model takes as categories. It is made from the model for each reading, and not saved."""

    blank_level: str = ""  # The level for an empty cell, such as R's NA, if training had no empty cells.


@record("table-format")
class TableFormat:
    names: tuple[str, ...]  # In the file's order, then the column of file names if there is one.
    header: bool
    columns: dict[str, ColumnFormat]
    label: str | None = None
    file_column: str | None = None
    file_affixes: tuple[str, str] = ("", "")  # What was cut from the start and end of each file's name.
    transposed: bool = False

    def layouts(self) -> list[list[str]]:
        """The columns that a file with no header may have: those of training, with or without the label."""
        stored = [name for name in self.names if name != self.file_column]
        return [stored, [name for name in stored if name != self.label]]
