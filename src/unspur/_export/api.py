"""`export_onnx` builds the graph, checks it against the model, and only then writes the file."""

import os
from typing import TYPE_CHECKING

from sklearn.base import BaseEstimator

from .._errors import UnspurError, require
from .._io.atomic import atomic_path
from .._process_state import keeps_warning_filters

if TYPE_CHECKING:
    from .conversion import Conversion


@keeps_warning_filters
def export_onnx(model: BaseEstimator, path: str | os.PathLike[str]) -> None:
    """Write a fitted model, with its preprocessing, as one ONNX file. Needs the `onnx` extra.

    The graph has an input of shape (n, 1) for each named column that the model reads, or one input for an array
    or for images. Its outputs are `prediction` and, for classes, `probabilities`. Its metadata describes them.

    The file is run with onnxruntime and compared with the model first. If they differ, or if the model has a part
    that cannot be exported, this raises `UnspurError` and leaves `path` as it was.
    """
    export(model, path)


def export(model: BaseEstimator, path: str | os.PathLike[str]) -> "Conversion":
    """As `export_onnx`, but return what was written, for the command line to report."""
    require("onnx", "onnx")
    require("onnxruntime", "onnx")
    from .check import check
    from .conversion import convert

    if os.fspath(path).endswith(".unspur"):
        raise UnspurError(
            f"{path} is named like a saved model, and could overwrite one. End the name in .onnx."
        )
    with atomic_path(path) as temporary:
        conversion = convert(model)
        temporary.write_bytes(conversion.content)
        check(temporary, model, conversion.trial_rows, conversion.tolerance)
    return conversion
