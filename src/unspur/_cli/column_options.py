"""The options that give columns their roles, declared once for `fit` and `audit`."""

from enum import StrEnum
from typing import Annotated, Any

from typer import Option


class Task(StrEnum):
    auto = "auto"
    classes = "classes"
    values = "values"


def column_option(meaning: str, *flags: str, metavar: str | None = "COL...") -> Any:
    return Option(*flags, metavar=metavar, help=meaning, show_default=False, rich_help_panel="Columns")


LABEL = column_option("What is predicted.", metavar="COL")
NUISANCE = column_option("What goes with the label today, but may not tomorrow; `file` for each row's file.")

Group = Annotated[
    str | None, column_option("Rows that share this stay together: a patient, say.", metavar="COL")
]
Drop = Annotated[list[str] | None, column_option("Leave these out of the features.")]
MergeLabels = Annotated[
    bool | None,
    column_option(
        "Whether labels that differ only in case, spaces or a final full stop are one.",
        "--merge-labels/--no-merge-labels",
        metavar=None,
    ),
]
CategoricalNuisance = Annotated[list[str] | None, column_option("Take these nuisances as categories.")]
NumericNuisance = Annotated[list[str] | None, column_option("Take these nuisances as numbers.")]
TaskOption = Annotated[
    Task,
    column_option(
        "classes, values, or auto, which takes text, booleans or a few whole numbers as classes.",
        metavar="KIND",
    ),
]
