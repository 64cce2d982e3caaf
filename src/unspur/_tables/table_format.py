"""What a model remembers of its training file, so that later files read the same way."""

from .._records import record
from .values import ColumnFormat


@record("table-format")
class TableFormat:
    names: tuple[str, ...]  # In the file's order, then the column of file names if there is one.
    header: bool
    columns: dict[str, ColumnFormat]
    label: str | None = None
    file_column: str | None = None
    file_affixes: tuple[str, str] = ("", "")  # What was cut from the start and end of each file's name.

    def layouts(self) -> list[list[str]]:
        """The columns that a file with no header may have: those of training, with or without the label."""
        stored = [name for name in self.names if name != self.file_column]
        return [stored, [name for name in stored if name != self.label]]
