"""unspur monitor"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from . import options
from .command import end_with_gate
from .options import Data, reads_tables
from .terminal import progress, show_result

if TYPE_CHECKING:
    from .._tables import ReadOptions


@reads_tables
def monitor(
    model: options.ModelFile,
    data: Data,
    by: Annotated[
        str | None,
        Option(
            metavar="COL", help="Also report on each batch: a date, a site, or 'file'.", show_default=False
        ),
    ] = None,
    reference: Annotated[
        list[Path] | None,
        Option(metavar="DATA...", help="Labelled rows, for a model that lacks its own.", show_default=False),
    ] = None,
    label: Annotated[
        str | None,
        Option(
            metavar="COL", help="Labels, which rows may lack. By default the model's own, if it is there."
        ),
    ] = None,
    nuisance: options.Nuisance = None,
    weight: options.Weight = None,
    time: options.Time = None,
    image: options.Image = None,
    image_root: options.ImageRoot = None,
    metric: options.Metric = "auto",
    positive: Annotated[
        str | None, Option(metavar="LABEL", help="Of two classes, the one to find; else the model's own.")
    ] = None,
    report: options.Report = None,
    as_json: options.AsJson = False,
    fail_under: Annotated[
        float | None,
        options.result_option("Exit with 1 if an estimate is under X, or rows are unfamiliar.", metavar="X"),
    ] = None,
    *,
    read_options: "ReadOptions",
) -> None:
    """See whether new rows have shifted, and estimate the score on them. They need no label."""
    from .. import load
    from .._estimators.base import check_ours, settings_of
    from .._files.audit import AuditOptions, model_arguments
    from .._files.inputs import Files, ImageOptions
    from .._files.labels import classes_of, positive_class
    from .._files.opener import stream_labelled
    from .._files.roles import Roles
    from .._monitor.api import Block, MonitorOptions, monitor_blocks
    from .._questions.gate import check_threshold, gate_monitor
    from .._tables import find_column

    fitted, images, reference_rows = check_ours(load(model), "monitor"), ImageOptions(image, image_root), None
    if fail_under is not None:
        check_threshold(fail_under, metric, settings_of(fitted).task, fitted)
    pos_label = positive_class(positive, classes_of(fitted))
    settings = MonitorOptions(by, metric, pos_label, is_label_named=label is not None)
    with progress():
        if reference:
            roles = Roles(label or "", nuisance or [], time=time)
            rows = model_arguments(Files(reference, read_options, images), fitted, AuditOptions(roles))
            reference_rows = rows["X"], rows["y"], rows["nuisance"]
        # With a reference, --nuisance names its columns, which the new rows may lack.
        named = [] if reference else nuisance or []
        others = [*named, *filter(None, [weight])]
        files = Files(data, read_options, images)
        blocks = (
            Block(
                X,
                y,
                by_values,
                table,
                nuisance=table[[find_column(name, table.columns) for name in named]] if named else None,
                sample_weight=Roles("", [], weight=weight and find_column(weight, table.columns)).weights(
                    table
                ),
            )
            for X, y, by_values, table in stream_labelled(
                files, fitted, label, by, not reference, others, time
            )
        )
        result = monitor_blocks(fitted, blocks, reference_rows, settings)
    show_result(result, report, as_json)
    if fail_under is not None:
        end_with_gate(*gate_monitor(result.to_dict(), fail_under))
