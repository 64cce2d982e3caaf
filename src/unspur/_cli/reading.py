"""The options that say how to read tables, declared once for every command that reads them."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from .._errors import UnspurError

if TYPE_CHECKING:
    from .._tables import ReadOptions

Data = Annotated[
    list[Path],
    Argument(
        metavar="DATA...",
        help="CSV or other delimited text, xlsx, Parquet, JSON Lines, or a folder of images or of Parquet files; "
        "- is standard input. Several stack.",
    ),
]

_TYPES = ("number", "text", "date", "boolean")


def _option(meaning: str, *flags: str, **settings: Any) -> Any:
    panel = "Reading (guessed unless given)"
    return Option(*flags, help=meaning, show_default=False, rich_help_panel=panel, **settings)


def _read_options(
    separator: Annotated[str | None, _option("Between cells, such as ';' or tab.", metavar="CHAR")] = None,
    encoding: Annotated[str | None, _option("Such as utf-8 or cp1252.", metavar="NAME")] = None,
    header: Annotated[
        bool | None, _option("Whether the first row names the columns.", "--header/--no-header")
    ] = None,
    names: Annotated[list[str] | None, _option("The columns' names, in order.", metavar="COL...")] = None,
    skip_rows: Annotated[int | None, _option("Rows above the table.", min=0, metavar="N")] = None,
    sheet: Annotated[str | None, _option("Which sheet of a workbook.", metavar="NAME")] = None,
    quotes: Annotated[
        bool | None, _option("Whether quotes enclose cells, or are just text.", "--quotes/--no-quotes")
    ] = None,
    totals: Annotated[
        bool | None, _option("Whether the last row holds totals, to leave out.", "--totals/--no-totals")
    ] = None,
    file_column: Annotated[
        str | None, _option("Add a column with the name of each row's file.", metavar="NAME")
    ] = None,
    decimal: Annotated[str | None, _option("The decimal mark: '.' or ','.", metavar="CHAR")] = None,
    thousands: Annotated[str | None, _option("The mark between thousands.", metavar="CHAR")] = None,
    date_order: Annotated[
        str | None, _option("How to read a date such as 01/02/03.", metavar="dmy|mdy|ymd")
    ] = None,
    missing: Annotated[list[str] | None, _option("Cells that mean missing.", metavar="TEXT...")] = None,
    types: Annotated[
        list[str] | None, _option(f"A column's type: {', '.join(_TYPES)}.", "--type", metavar="COL=TYPE...")
    ] = None,
) -> "ReadOptions":
    given = {name: value for name, value in locals().items() if value is not None}
    if names:
        given["names"] = tuple(name.strip() for name in (names if names[1:] else names[0].split(",")))
    if missing:
        given["missing"] = tuple(missing)
    if types:
        given["types"] = _parse_types(types)

    from .._tables import ReadOptions

    return ReadOptions(**given)


def _parse_types(words: list[str]) -> dict[str, str]:
    types: dict[str, str] = {}
    for word in words:
        name, _, kind = word.rpartition("=")
        if not name or kind not in _TYPES:
            raise UnspurError(
                f"Cannot read {word!r} in --type. Give COL=TYPE, where TYPE is one of {', '.join(_TYPES)}."
            )
        if types.setdefault(name, kind) != kind:
            raise UnspurError(f"--type gives {name!r} two types. Keep one.")
    return types


def _as_typed(value: Any) -> Any:
    """Under an ASCII locale, Python hands over each byte of a word such as `größe` as an escape."""
    if isinstance(value, list):
        return [_as_typed(word) for word in value]
    if type(value) is str:
        return value.encode(errors="surrogateescape").decode(errors="replace")
    return value


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the reading options. It receives them as its keyword `read_options`."""
    signature, shared = inspect.signature(command), inspect.signature(_read_options).parameters
    parameters = [
        *(parameter for name, parameter in signature.parameters.items() if name != "read_options"),
        *(parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in shared.values()),
    ]

    @functools.wraps(command)
    def run(**values: Any) -> None:
        values = {name: _as_typed(value) for name, value in values.items()}
        options = _read_options(**{name: values.pop(name) for name in shared})
        command(**values, read_options=options)

    run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
