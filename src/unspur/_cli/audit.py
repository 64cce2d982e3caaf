"""unspur audit"""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from .._errors import UnspurError
from . import column_options, image_options
from .reading import Data, reads_tables
from .reports import check_report, show_json, show_report
from .terminal import notices_held, progress, tell
from .threshold import check_threshold, meets_threshold

if TYPE_CHECKING:
    from .._tables import ReadOptions

UNDER_THRESHOLD = 1
_AUDITED, _RESULT = "What to audit", "Result"


class Metric(StrEnum):
    auto = "auto"
    balanced_accuracy = "balanced_accuracy"
    accuracy = "accuracy"
    neg_log_loss = "neg_log_loss"
    r2 = "r2"
    neg_mean_squared_error = "neg_mean_squared_error"


def _option(panel: str, meaning: str, *flags: str, **settings: Any) -> Any:
    return Option(*flags, help=meaning, show_default=False, rich_help_panel=panel, **settings)


@reads_tables
def audit(
    data: Data,
    prediction: Annotated[
        list[str] | None,
        _option(
            _AUDITED,
            "Any model's classes, values or probabilities; or a column of probabilities for each class.",
            metavar="COL...",
        ),
    ] = None,
    positive: Annotated[
        str | None, _option(_AUDITED, "The class that a lone probability is of.", metavar="LABEL")
    ] = None,
    model: Annotated[
        Path | None,
        _option(
            _AUDITED,
            "A file that `unspur fit` saved. It knows its label, nuisance and group.",
            "--model",
            metavar="MODEL",
        ),
    ] = None,
    label: column_options.Label = None,
    nuisance: column_options.Nuisance = None,
    nuisance_from: column_options.NuisanceFrom = None,
    group: column_options.Group = None,
    drop: column_options.Drop = None,
    merge_labels: column_options.MergeLabels = None,
    categorical_nuisance: column_options.CategoricalNuisance = None,
    numeric_nuisance: column_options.NumericNuisance = None,
    task: column_options.TaskOption = column_options.Task.auto,
    image: image_options.Image = None,
    image_root: image_options.ImageRoot = None,
    metric: Annotated[
        Metric,
        _option(
            _RESULT,
            "For classes: balanced_accuracy (the default), accuracy or neg_log_loss. "
            "For values: r2 (the default) or neg_mean_squared_error.",
            metavar="NAME",
        ),
    ] = Metric.auto,
    report: Annotated[
        Path | None, _option(_RESULT, "Also write the audit as one page.", metavar="HTML")
    ] = None,
    as_json: Annotated[bool, _option(_RESULT, "Print JSON in place of text.", "--json")] = False,
    fail_under: Annotated[
        float | None, _option(_RESULT, "Exit with 1 if the worst case is under X, such as 0.7.", metavar="X")
    ] = None,
    seed: Annotated[
        int, _option(_RESULT, "The same seed gives the same audit.", min=0, max=2**32 - 1, metavar="N")
    ] = 0,
    *,
    read_options: "ReadOptions",
) -> None:
    """See whether a model leans on the nuisance, and how it would do if that shifted."""
    if bool(prediction) == bool(model):
        raise UnspurError(
            f"{'Both --prediction and --model are' if model else 'Neither --prediction nor --model is'} "
            "given. Name the column of any model's predictions, or a model that `unspur fit` saved."
        )
    column_options.check_one_nuisance(nuisance, nuisance_from, categorical_nuisance, numeric_nuisance)
    if report:
        check_report(report, *data, *([model] if model else []))

    from .. import audit as run_audit
    from .. import load
    from ..metrics._catalogue import metric_for_task
    from . import audit_input
    from .sources import read_source

    asked = audit_input.Asked(
        label=label,
        nuisance=nuisance or [],
        source=None if nuisance_from is None else read_source(nuisance_from, seed),
        images=image_options.ImageOptions(image, image_root),
        group=group,
        drop=drop or [],
        task=task.value,
        positive=positive,
        merge_labels=merge_labels,
        categorical_nuisance=categorical_nuisance,
        numeric_nuisance=numeric_nuisance,
    )
    if model:
        arguments = audit_input.of_model(load(model), data, read_options, asked)
    else:
        arguments = audit_input.of_columns(prediction or [], data, read_options, asked)
    if fail_under is not None:
        check_threshold(fail_under, metric_for_task(metric.value, arguments["task"]))

    with progress(), notices_held() as shown_later:
        result = run_audit(**arguments, metric=metric.value, random_state=seed)
        summary = result.to_dict()
        if not as_json:
            shown_later.update(summary["notes"])
    if report:  # First, so that a closed pipe cannot cost the page.
        result.to_html(report)
    (show_json if as_json else show_report)(summary)
    if report:
        tell(f"Wrote the report to {report}")
    if fail_under is not None and not meets_threshold(summary, fail_under):
        raise Exit(UNDER_THRESHOLD)
