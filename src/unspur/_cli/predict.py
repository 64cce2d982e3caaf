"""unspur predict"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from .._errors import UnspurError, warn
from . import image_options
from .command import check_output
from .reading import Data, reads_tables
from .terminal import counted, progress, tell

if TYPE_CHECKING:
    import pandas as pd

    from .._io.tables import ReadOptions


@reads_tables
def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A file that `unspur fit` saved.")],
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
        Option(metavar="P", help="Of two classes, predict the second when its probability is at least P."),
    ] = None,
    image: image_options.Image = None,
    image_root: image_options.ImageRoot = None,
    *,
    read_options: "ReadOptions",
) -> None:
    """Predict for new rows, which need neither the label nor the nuisance."""
    if threshold is not None and not 0 <= threshold <= 1:
        raise UnspurError(f"--threshold is {threshold:g}. Give a probability, from 0 to 1.")
    if str(output) == "-":
        output = None

    from .. import load
    from .._io.tables.write import check_suffix, write_table

    if output:
        check_output(output, model, *data)
        check_suffix(output)
    fitted = load(model)
    n_classes = len(getattr(fitted, "classes_", ()))
    if threshold is not None and n_classes != 2:
        predicts = f"{n_classes} classes" if n_classes else "values"
        raise UnspurError(f"--threshold is for two classes, but {model} predicts {predicts}. Leave it out.")
    X, kept = _read(fitted, data, read_options, image_options.ImageOptions(image, image_root), keep or [])
    with progress():
        predictions = _predictions(fitted, X, threshold)
    write_table(_beside(kept, predictions), output)
    if output:
        tell(f"Wrote {counted(len(predictions), 'prediction')} to {output}")


def _read(
    model: Any, data: list[Path], options: "ReadOptions", where: image_options.ImageOptions, keep: list[str]
) -> tuple[Any, dict[str, "pd.Series"]]:
    """What the model predicts from, and the columns to carry into the output."""
    from .._io.tables import find_column
    from . import images
    from .tables import read_features

    if not images.takes_images(model):
        images.check_takes_tables(data, where)
        reading = read_features(model, data, options, keep)
        return reading.frame, reading.verbatim
    if images.are_images(data):
        listed = images.list_images(data, options, where)
        names = [images.IMAGE, *(find_column(name, listed.columns) for name in keep)]
        paths, kept = (
            listed[images.IMAGE],
            {name: listed[name].map(_valid_text, na_action="ignore") for name in names},
        )
    else:
        reading, paths = images.read_image_table(model, data, options, where, keep=keep)
        kept = reading.verbatim
    return images.read_as_trained(model, paths), kept


def _valid_text(name: str) -> str:
    """A file's name need not be valid Unicode."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def _beside(kept: dict[str, "pd.Series"], predictions: "pd.DataFrame") -> "pd.DataFrame":
    """The kept columns, then the predictions, whose names scripts can rely on."""
    import pandas as pd

    columns = {}
    for name, cells in kept.items():
        free = name
        while free in predictions or free in columns or (free != name and free in kept):
            free = f"input_{free}"
        if free != name:
            warn(f"The output has its own {name!r}, so the input's column is kept as {free!r}.")
        columns[free] = cells
    return pd.concat([pd.DataFrame(columns, index=predictions.index), predictions], axis="columns")


def _predictions(model: Any, X: Any, threshold: float | None) -> "pd.DataFrame":
    import pandas as pd

    if not hasattr(model, "classes_"):
        return pd.DataFrame({"prediction": model.predict(X)})
    classes, probabilities = model.classes_, model.predict_proba(X)
    chosen = probabilities.argmax(axis=1) if threshold is None else (probabilities[:, 1] >= threshold) * 1
    if len(chosen) > 1 and (chosen == chosen[0]).all():
        remedy = ", or move --threshold" if len(classes) == 2 else ""
        warn(
            f"All {len(chosen):,} rows are predicted as {str(classes[chosen[0]])!r}, so that column does not "
            f"tell them apart. Rank the rows by their probabilities{remedy}."
        )
    columns = {f"probability_{label}": probabilities[:, place] for place, label in enumerate(classes)}
    return pd.DataFrame({"prediction": classes[chosen], **columns})
