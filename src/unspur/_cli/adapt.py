"""unspur adapt"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from .._shell import shell_word
from . import options
from .options import Data, reads_tables
from .terminal import progress, show, show_paragraph

if TYPE_CHECKING:
    from .._tables import ReadOptions


@reads_tables
def adapt(
    model: options.ModelFile,
    data: Data,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="Where to save the new model.")],
    label: Annotated[
        str | None,
        Option(
            metavar="COL",
            help="Labels, which most rows may lack. By default the model's own, if it is there.",
        ),
    ] = None,
    time: options.Time = None,
    image: options.Image = None,
    image_root: options.ImageRoot = None,
    *,
    read_options: "ReadOptions",
) -> None:
    """Make a new model for rows like these, which uses their association between the label and the nuisance."""
    options.check_model_output(output)

    from .. import load
    from .._estimators.base import check_ours
    from .._files.inputs import Files, ImageOptions
    from .._files.opener import stream_labelled
    from .._monitor.adapt import adapted_to

    fitted = check_ours(load(model), "adapt")
    files = Files(data, read_options, ImageOptions(image, image_root))
    with progress():
        blocks = stream_labelled(files, fitted, label, time=time)
        adapted, description = adapted_to(fitted, ((X, y, table) for X, y, _, table in blocks))
    adapted.save(output)
    show_paragraph(description)
    show(f"\nSaved {output}. To use it, and to see whether it still suits later rows:")
    show(f"  unspur predict {shell_word(str(output))} NEW_DATA -o predictions.csv")
    show(f"  unspur monitor {shell_word(str(output))} NEW_DATA")
