"""unspur audit"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from .._errors import UnspurError
from . import options
from .options import Data, check_report, reads_tables
from .terminal import notices_held, progress, show_json, show_report, tell

if TYPE_CHECKING:
    from .._tables import ReadOptions

UNDER_THRESHOLD = 1
_AUDITED, _RESULT = "What to audit", "Result"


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
    label: options.Label = None,
    nuisance: options.Nuisance = None,
    nuisance_from: options.NuisanceFrom = None,
    group: options.Group = None,
    drop: options.Drop = None,
    merge_labels: options.MergeLabels = None,
    categorical_nuisance: options.CategoricalNuisance = None,
    numeric_nuisance: options.NumericNuisance = None,
    task: options.TaskOption = options.TaskWord.auto,
    image: options.Image = None,
    image_root: options.ImageRoot = None,
    metric: Annotated[
        str,
        _option(
            _RESULT,
            "By scikit-learn's name, such as accuracy; else balanced_accuracy for classes and r2 for values.",
            metavar="NAME",
        ),
    ] = "auto",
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
    options.check_one_nuisance(nuisance, nuisance_from, categorical_nuisance, numeric_nuisance)
    if report:
        check_report(report, *data, *([model] if model else []))

    from .. import audit as run_audit
    from .. import load
    from .._api.files.audit import Asked, of_columns, of_model
    from .._api.files.images import ImageOptions
    from .._api.files.roles import read_source
    from .._api.gate import check_threshold, judge
    from ..metrics._catalogue import metric_for_task

    asked = Asked(
        label=label,
        nuisance=nuisance or [],
        source=None if nuisance_from is None else read_source(nuisance_from, seed),
        images=ImageOptions(image, image_root),
        group=group,
        drop=drop or [],
        task=task.value,
        positive=positive,
        merge_labels=merge_labels,
        categorical_nuisance=categorical_nuisance,
        numeric_nuisance=numeric_nuisance,
    )
    with progress():
        if model:
            arguments = of_model(load(model), data, read_options, asked)
        else:
            arguments = of_columns(prediction or [], data, read_options, asked)
    if fail_under is not None:
        check_threshold(fail_under, metric_for_task(metric, arguments["task"]))

    with progress(), notices_held() as shown_later:
        result = run_audit(**arguments, metric=metric, random_state=seed)
        summary = result.to_dict()
        if not as_json:
            shown_later.update(summary["notes"])
    if report:  # First, so that a closed pipe cannot cost the page.
        result.to_html(report)
    (show_json if as_json else show_report)(summary)
    if report:
        tell(f"Wrote the report to {report}")
    if fail_under is not None:
        is_met, line = judge(summary, fail_under)
        sys.stdout.flush()  # In a log of both streams, this line comes last.
        tell(line)
        if not is_met:
            raise Exit(UNDER_THRESHOLD)
