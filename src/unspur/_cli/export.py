"""unspur export"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .._errors import UnspurError, counted, listing, warn
from .terminal import tell


def export(
    model: Annotated[Path, Argument(metavar="MODEL", help="A file that `unspur fit` saved.")],
    output: Annotated[Path, Option("--output", "-o", metavar="ONNX", help="The file to write.")],
) -> None:
    """Write a model, with its preprocessing, as one ONNX file, and check it with onnxruntime."""
    if str(output) == "-":
        raise UnspurError(
            "The export is checked as a file, so it cannot go to standard output. Give -o a path."
        )

    from .. import load
    from .._export import api

    conversion = api.export(load(model), output)
    if conversion.ignored:
        warn(
            f"The model does not read {listing(map(repr, conversion.ignored))}, so the graph has no such input."
        )
    tell(
        f"Wrote {output}, with {counted(len(conversion.trial_rows.feed), 'input')}. "
        f"In onnxruntime it matches the model on {counted(len(conversion.trial_rows), 'trial row')}."
    )
