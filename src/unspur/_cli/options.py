"""The options that several commands share: the columns' roles, images, how to read tables, and outputs."""

import functools
import inspect
import os
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from .._errors import UnspurError
from .._files.messages import refuse
from .._io.atomic import check_writable
from .._io.outputs import check_input, writing

if TYPE_CHECKING:
    from .._tables import ReadOptions

Data = Annotated[
    list[Path],
    Argument(
        metavar="DATA...",
        help="CSV or other delimited text, a workbook, Parquet, JSON Lines, Stata, SAS, SPSS, or a folder of images, "
        "DICOM or Parquet files; - is standard input. Several stack.",
    ),
]

_TYPES = ("number", "text", "date", "boolean")
_OUTPUTS = {"output": "-o", "report": "--report"}
# An output may lie in these input folders. The images and checkpoints in them have checks of their own.
_PARTLY_READ = ("image_root", "checkpoint")


class TaskWord(StrEnum):
    auto = "auto"
    classification = "classification"
    regression = "regression"


def _column_option(meaning: str, *flags: str, metavar: str | None = "COL...") -> Any:
    return Option(*flags, metavar=metavar, help=meaning, show_default=False, rich_help_panel="Columns")


def _nuisance_option(meaning: str, metavar: str = "COL...") -> Any:
    return Option(metavar=metavar, help=meaning, show_default=False, rich_help_panel="Nuisance")


def check_one_nuisance(
    nuisance: list[str] | None, source: str | None, categorical: list[str] | None, numeric: list[str] | None
) -> None:
    if nuisance and source is not None:
        raise UnspurError("Both --nuisance and --nuisance-from are given. Keep one.")
    if source is not None:
        kinds = {"--categorical-nuisance": categorical or None, "--numeric-nuisance": numeric or None}
        refuse(kinds, "--nuisance-from names no columns")


Label = Annotated[
    str | None, _column_option("What is predicted. Folders of images need none.", metavar="COL")
]
Labels = Annotated[
    list[str] | None,
    _column_option("What is predicted; or several columns of 0 and 1, each with its own --prediction."),
]
Nuisance = Annotated[
    list[str] | None,
    _nuisance_option(
        "Columns whose association with the label may change; `file` or `folder` for where each row came from. "
        "For images also width, height, brightness or a DICOM tag, such as manufacturer."
    ),
]
NuisanceFrom = Annotated[
    str | None,
    _nuisance_option(
        "Make the nuisance from the images or the text, as border:4, length, words:horror,romance or "
        "concepts:sketch,photograph do. infer assumes that the shortcut is what a model learns first, in any features; "
        "infer:plain does so without the VAE.",
        "SPEC",
    ),
]
TextColumns = Annotated[
    list[str] | None, _nuisance_option("The texts that --nuisance-from reads. By default it reads them all.")
]
NameInferred = Annotated[
    list[str] | None,
    _nuisance_option("Name what was inferred, by these phrases or a built-in vocabulary.", "[PHRASE...]"),
]
ConceptModel = Annotated[
    str | None,
    _nuisance_option("The model that compares phrases with the images or the text.", "NAME|FOLDER"),
]
Group = Annotated[
    str | None,
    _column_option(
        "Rows with the same value stay together, as for a patient or the DICOM tag PatientID.", metavar="COL"
    ),
]
Weight = Annotated[
    str | None, _column_option("Each row counts this much, as with survey weights.", metavar="COL")
]
Time = Annotated[
    str | None,
    _column_option("The time to the event in --label, or to the end of follow-up.", metavar="COL"),
]
Horizon = Annotated[
    float | None, _column_option("The label is whether the event came by this time.", metavar="T")
]
Drop = Annotated[list[str] | None, _column_option("Leave these out of the features.")]
MergeLabels = Annotated[
    bool | None,
    _column_option(
        "Whether labels that differ only in case, spaces or a final full stop are one.",
        "--merge-labels/--no-merge-labels",
        metavar=None,
    ),
]
CategoricalNuisance = Annotated[list[str] | None, _nuisance_option("Take these nuisances as categories.")]
NumericNuisance = Annotated[list[str] | None, _nuisance_option("Take these nuisances as numbers.")]
TaskOption = Annotated[
    TaskWord,
    _column_option(
        "classification, regression, or auto, which takes text, booleans or up to 20 whole numbers as classes.",
        metavar="KIND",
    ),
]


def result_option(meaning: str, *flags: str, **settings: Any) -> Any:
    return Option(*flags, help=meaning, show_default=False, rich_help_panel="Result", **settings)


ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A file that `unspur fit` saved.")]
Prediction = Annotated[
    list[str] | None,
    _column_option(
        "Any model's classes, values or probabilities; or a column of probabilities for each class."
    ),
]
Positive = Annotated[
    str | None,
    _column_option(
        "The positive one of two classes, to which a single probability or score refers; else the second.",
        metavar="LABEL",
    ),
]
Metric = Annotated[
    str,
    result_option(
        "By scikit-learn's name, such as roc_auc; else balanced_accuracy for classes and r2 for values.",
        metavar="NAME",
    ),
]
Sensitivity = Annotated[
    float | None,
    result_option(
        "Report the threshold that keeps this sensitivity in the worst case; else 0.9.", metavar="X"
    ),
]
Report = Annotated[Path | None, result_option("Also write the result as one page.", metavar="HTML")]
NoExamples = Annotated[
    bool,
    result_option("Leave every image, text and row out of the result, for private data.", "--no-examples"),
]
AsJson = Annotated[bool, result_option("Print JSON in place of text.", "--json")]
Seed = Annotated[
    int, result_option("The same seed gives the same result.", min=0, max=2**32 - 1, metavar="N")
]


def _image_option(meaning: str, flag: str, **settings: Any) -> Any:
    return Option(flag, help=meaning, show_default=False, rich_help_panel="Images", **settings)


Image = Annotated[
    str | None,
    _image_option("The column of image paths, if it is not found by itself.", "--image", metavar="COL"),
]
ImageRoot = Annotated[
    Path | None,
    _image_option("Where those paths start; else the table's own folder.", "--image-root", metavar="DIR"),
]
ImageSize = Annotated[
    int | None,
    _image_option(
        "Resize the longer side to N pixels; else the median up to 64, or 224 for an encoder.",
        "--image-size",
        min=4,
        max=2048,
        metavar="N",
    ),
]


def _reading_option(meaning: str, *flags: str, **settings: Any) -> Any:
    panel = "Reading (guessed unless given)"
    return Option(*flags, help=meaning, show_default=False, rich_help_panel=panel, **settings)


def _read_options(
    separator: Annotated[
        str | None, _reading_option("Between cells, such as ';' or tab.", metavar="CHAR")
    ] = None,
    encoding: Annotated[str | None, _reading_option("Such as utf-8 or cp1252.", metavar="NAME")] = None,
    header: Annotated[
        bool | None, _reading_option("Whether the first row names the columns.", "--header/--no-header")
    ] = None,
    names: Annotated[
        list[str] | None, _reading_option("The columns' names, in order.", metavar="COL...")
    ] = None,
    skip_rows: Annotated[int | None, _reading_option("Rows above the table.", min=0, metavar="N")] = None,
    sheet: Annotated[str | None, _reading_option("Which sheet of a workbook.", metavar="NAME")] = None,
    quotes: Annotated[
        bool | None,
        _reading_option("Whether quotes enclose cells, or are just text.", "--quotes/--no-quotes"),
    ] = None,
    totals: Annotated[
        bool | None,
        _reading_option("Whether the last row holds totals, to leave out.", "--totals/--no-totals"),
    ] = None,
    transpose: Annotated[
        bool | None,
        _reading_option(
            "Whether each column of the file is a row of the table.", "--transpose/--no-transpose"
        ),
    ] = None,
    file_column: Annotated[
        str | None, _reading_option("Add a column with the name of each row's file.", metavar="NAME")
    ] = None,
    decimal: Annotated[str | None, _reading_option("The decimal mark: '.' or ','.", metavar="CHAR")] = None,
    thousands: Annotated[str | None, _reading_option("The mark between thousands.", metavar="CHAR")] = None,
    date_order: Annotated[
        str | None, _reading_option("How to read a date such as 01/02/03.", metavar="dmy|mdy|ymd")
    ] = None,
    missing: Annotated[
        list[str] | None, _reading_option("Cells that mean missing.", metavar="TEXT...")
    ] = None,
    types: Annotated[
        list[str] | None,
        _reading_option(f"A column's type: {', '.join(_TYPES)}.", "--type", metavar="COL=TYPE..."),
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


def _decoded(value: Any) -> Any:
    """Decode an argument as UTF-8. Under an ASCII locale, Python escapes each byte of a word such as `größe`."""
    if isinstance(value, list):
        return [_decoded(word) for word in value]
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
        values = {name: _decoded(value) for name, value in values.items()}
        options = _read_options(**{name: values.pop(name) for name in shared})
        command(**values, read_options=options)

    run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def guards_inputs(command: Callable[..., None]) -> Callable[..., None]:
    """Refuse, before any work is done, an output that cannot be written or that would replace an input.

    A command's outputs are its `output` and `report`. Every other path that it is given is an input.
    """

    @functools.wraps(command)
    def run(**values: Any) -> None:
        outputs = {flag: values[name] for name, flag in _OUTPUTS.items() if values.get(name)}
        if str(outputs.get("-o")) == "-":
            del outputs["-o"]
        for path in outputs.values():
            check_writable(path)
        with writing(outputs):
            for name, value in values.items():
                for each in value if isinstance(value, list) else [value]:
                    if isinstance(each, Path) and name not in (*_OUTPUTS, *_PARTLY_READ):
                        check_input(each)
            if "--report" in outputs:
                check_report(outputs["--report"], outputs.get("-o"))
            command(**values)

    return run


def check_report(report: Path, model: Path | None = None) -> None:
    """Stop if the report is no web page, or would overwrite `model`, which the same command writes."""
    if model and os.path.realpath(report.expanduser()) == os.path.realpath(model.expanduser()):
        raise UnspurError(f"--report and -o both name {report}, so the model would be lost. Change one.")
    # Otherwise `--report a.csv b.csv`, with the page's name forgotten, would overwrite a table.
    if report.suffix.lower() not in (".html", ".htm"):
        raise UnspurError(
            f"--report is {report}, but the report is a web page. Give a name that ends in .html."
        )


def check_model_output(output: Path) -> None:
    if str(output) == "-":
        raise UnspurError("A model is a binary file, and is not written to standard output. Give -o a path.")
