"""unspur audit"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from .._errors import UnspurError
from . import options
from .command import end_with_gate
from .options import Data, reads_tables
from .terminal import notices_held, progress, show_result

if TYPE_CHECKING:
    from .._tables import ReadOptions


@reads_tables
def audit(
    data: Data,
    prediction: options.Prediction = None,
    positive: options.Positive = None,
    model: Annotated[
        Path | None,
        Option(
            "--model",
            metavar="MODEL",
            help="In place of --prediction: a file that `unspur fit` saved. It knows its label and other columns.",
            show_default=False,
        ),
    ] = None,
    label: options.Labels = None,
    nuisance: options.Nuisance = None,
    nuisance_from: options.NuisanceFrom = None,
    text_columns: options.TextColumns = None,
    concepts: options.NameInferred = None,
    concept_model: options.ConceptModel = None,
    group: options.Group = None,
    weight: options.Weight = None,
    time: options.Time = None,
    horizon: options.Horizon = None,
    drop: options.Drop = None,
    merge_labels: options.MergeLabels = None,
    categorical_nuisance: options.CategoricalNuisance = None,
    numeric_nuisance: options.NumericNuisance = None,
    task: options.TaskOption = options.TaskWord.auto,
    image: options.Image = None,
    image_root: options.ImageRoot = None,
    metric: options.Metric = "auto",
    sensitivity: options.Sensitivity = None,
    report: options.Report = None,
    no_examples: options.NoExamples = False,
    as_json: options.AsJson = False,
    fail_under: Annotated[
        float | None,
        options.result_option("Exit with 1 if the worst case is under X, such as 0.7.", metavar="X"),
    ] = None,
    seed: options.Seed = 0,
    *,
    read_options: "ReadOptions",
) -> None:
    """See whether a model relies on the nuisance, and estimate its score if their association shifts."""
    if bool(prediction) == bool(model):
        raise UnspurError(
            f"{'Both --prediction and --model are' if model else 'Neither --prediction nor --model is'} "
            "given. Name the column of any model's predictions, or a model that `unspur fit` saved."
        )
    if (other_labels := (label or [])[1:]) and (model or time or horizon):
        raise UnspurError(
            "--label names several columns, but --model, --time and --horizon are for one label. Name one, or give "
            "--prediction a column for each."
        )
    options.check_one_nuisance(nuisance, nuisance_from, categorical_nuisance, numeric_nuisance)

    from .. import audit as run_audit
    from .. import load
    from .._files.audit import AuditOptions, model_arguments, prediction_arguments, several_label_arguments
    from .._files.inputs import Files, ImageOptions
    from .._files.labels import LabelOptions
    from .._files.roles import Roles, read_source
    from .._files.run import recorded
    from .._questions.gate import check_threshold, gate_audit

    files = Files(data, read_options, ImageOptions(image, image_root))
    roles = Roles(
        label[0] if label else "",
        nuisance or [],
        group,
        drop or [],
        weight=weight,
        time=time,
        predictions=prediction or [],
        source=read_source(nuisance_from, seed, concepts, concept_model),
        text_columns=text_columns or [],
        categorical=categorical_nuisance or [],
        numeric=numeric_nuisance or [],
    )
    given = AuditOptions(roles, LabelOptions(task.value, merge_labels, positive, horizon), metric)
    with progress():
        saved = load(model) if model else None
        if other_labels:
            arguments = several_label_arguments(files, given, other_labels)
        else:
            arguments = model_arguments(files, saved, given) if model else prediction_arguments(files, given)
    if fail_under is not None:
        check_threshold(fail_under, metric, arguments["task"], saved)

    with progress(), notices_held() as in_the_report:
        result = run_audit(
            **arguments, metric=metric, sensitivity=sensitivity, random_state=seed, examples=not no_examples
        )
        summary = result.to_dict()
        if not as_json:
            in_the_report.update(summary["notes"])
    show_result(result, report, as_json, page=recorded(result, files, model) if report else None)
    if fail_under is not None:
        end_with_gate(*gate_audit(summary, fail_under))
