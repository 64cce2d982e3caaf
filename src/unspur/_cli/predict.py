"""unspur predict"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from .._errors import UnspurError, counted
from .._files.messages import refuse
from . import options
from .options import Data, reads_tables
from .terminal import progress, tell

if TYPE_CHECKING:
    from .._tables import ReadOptions


@reads_tables
def predict(
    model: options.ModelFile,
    data: Data,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="FILE", help="CSV, TSV or Parquet, by suffix; else standard output."
        ),
    ] = None,
    keep: Annotated[
        list[str] | None,
        Option(metavar="COL...", help="Carry these columns into the output, as written.", show_default=False),
    ] = None,
    threshold: Annotated[
        float | None,
        Option(
            metavar="P", help="Of two classes, predict the positive one when its probability is at least P."
        ),
    ] = None,
    positive: Annotated[
        str | None, Option(metavar="LABEL", help="The class that --threshold is for; else the model's own.")
    ] = None,
    coverage: Annotated[
        float | None,
        Option(metavar="P", help="Add prediction sets, or intervals, that keep this coverage under shifts."),
    ] = None,
    image: options.Image = None,
    image_root: options.ImageRoot = None,
    *,
    read_options: "ReadOptions",
) -> None:
    """Predict for new rows, which need no label, and no nuisance unless it was kept."""
    if threshold is not None and not 0 <= threshold <= 1:
        raise UnspurError(f"--threshold is {threshold:g}. Give a probability, from 0 to 1.")
    refuse({"--positive": positive is not None and threshold is None}, "only --threshold uses it")
    if str(output) == "-":
        output = None

    from .. import load
    from .._files.inputs import Files, ImageOptions
    from .._files.opener import stream_files
    from .._files.predict import Predictions
    from .._tables.write import check_suffix, write_table

    if output:
        check_suffix(output)
    fitted = load(model)
    n_classes = len(getattr(fitted, "classes_", ()))
    if threshold is not None and n_classes != 2:
        predicts = f"{n_classes} classes" if n_classes else "values"
        raise UnspurError(f"--threshold is for two classes, but {model} predicts {predicts}. Leave it out.")
    predictions = Predictions(fitted, threshold, positive, coverage)
    _, batches = stream_files(Files(data, read_options, ImageOptions(image, image_root)), fitted, keep or [])
    with progress():
        write_table(predictions.tables(batches), output)
    if output:
        tell(f"Wrote {counted(predictions.count, 'prediction')} to {output}")
