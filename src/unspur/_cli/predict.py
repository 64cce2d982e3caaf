"""unspur predict"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from .._errors import UnspurError, warn
from .command import check_output
from .terminal import counted, progress, tell

if TYPE_CHECKING:
    import pandas as pd


def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A file that `unspur fit` saved.")],
    data: Annotated[Path, Argument(metavar="DATA", help="A CSV, TSV or Parquet file with the features.")],
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="FILE", help="CSV, TSV or Parquet, by suffix; else standard output."
        ),
    ] = None,
    threshold: Annotated[
        float | None,
        Option(metavar="P", help="Of two classes, predict the second when its probability is at least P."),
    ] = None,
) -> None:
    """Predict for new rows, which need neither the label nor the nuisance."""
    if threshold is not None and not 0 <= threshold <= 1:
        raise UnspurError(f"--threshold is {threshold:g}. Give a probability, from 0 to 1.")
    if str(output) == "-":
        output = None
    if output:
        check_output(output, model, data)

    from .. import load
    from .._io.tables import read_table, write_table

    fitted = load(model)
    n_classes = len(getattr(fitted, "classes_", ()))
    if threshold is not None and n_classes != 2:
        predicts = f"{n_classes} classes" if n_classes else "values"
        raise UnspurError(f"--threshold is for two classes, but {model} predicts {predicts}. Leave it out.")
    with progress():
        predictions = _predictions(fitted, read_table(data), threshold)
    write_table(predictions, output)
    if output:
        tell(f"Wrote {counted(len(predictions), 'prediction')} to {output}")


def _predictions(model: Any, table: "pd.DataFrame", threshold: float | None) -> "pd.DataFrame":
    import pandas as pd

    if not hasattr(model, "classes_"):
        return pd.DataFrame({"prediction": model.predict(table)})
    classes, probabilities = model.classes_, model.predict_proba(table)
    chosen = probabilities.argmax(axis=1) if threshold is None else (probabilities[:, 1] >= threshold) * 1
    if len(chosen) > 1 and (chosen == chosen[0]).all():
        remedy = ", or move --threshold" if len(classes) == 2 else ""
        warn(
            f"All {len(chosen):,} rows are predicted as {str(classes[chosen[0]])!r}, so that column does not "
            f"tell them apart. Rank the rows by their probabilities{remedy}."
        )
    columns = {f"probability_{label}": probabilities[:, place] for place, label in enumerate(classes)}
    return pd.DataFrame({"prediction": classes[chosen], **columns})
