"""unspur scan"""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

from typer import Option

from .._files.messages import refuse
from . import options
from .options import Data, reads_tables
from .terminal import progress, show_result

if TYPE_CHECKING:
    from .._tables import ReadOptions


class LearnerWord(StrEnum):
    auto = "auto"
    linear = "linear"
    trees = "trees"


@reads_tables
def scan(
    data: Data,
    label: options.Label = None,
    candidates: Annotated[
        list[str] | None,
        Option(
            metavar="COL...",
            help="Scan only these, and leave all but texts out of the features. Images add width, height, "
            "brightness and DICOM tags.",
            show_default=False,
        ),
    ] = None,
    concepts: Annotated[
        list[str] | None,
        Option(
            metavar="[PHRASE...]",
            help="Name the shortcut in images or texts, by these phrases or a built-in vocabulary.",
            show_default=False,
        ),
    ] = None,
    concept_model: options.ConceptModel = None,
    prediction: options.Prediction = None,
    positive: options.Positive = None,
    learner: Annotated[
        LearnerWord, Option(metavar="KIND", help="The plain model to scan: linear or trees.")
    ] = LearnerWord.auto,
    group: options.Group = None,
    weight: options.Weight = None,
    time: options.Time = None,
    horizon: options.Horizon = None,
    drop: options.Drop = None,
    merge_labels: options.MergeLabels = None,
    task: options.TaskOption = options.TaskWord.auto,
    image: options.Image = None,
    image_root: options.ImageRoot = None,
    metric: options.Metric = "auto",
    report: options.Report = None,
    no_examples: options.NoExamples = False,
    as_json: options.AsJson = False,
    seed: options.Seed = 0,
    *,
    read_options: "ReadOptions",
) -> None:
    """Find the columns that could be a shortcut, and estimate the score's drop if each one shifts."""
    if prediction:
        refuse({"--learner": learner != LearnerWord.auto}, "with --prediction no model is fitted")
    if concepts:
        refuse({"--candidates": candidates}, "with --concepts the candidates are phrases")

    from .._files.inputs import Files, ImageOptions
    from .._files.labels import LabelOptions
    from .._files.roles import Roles, read_concepts
    from .._files.scan import scan_files
    from .paths import in_json, on_page, on_terminal, with_paths

    files = Files(data, read_options, ImageOptions(image, image_root))
    roles = Roles(
        label or "",
        candidates or [],
        group,
        drop or [],
        weight=weight,
        time=time,
        source=read_concepts(concepts, concept_model),
        predictions=prediction or [],
    )
    labels = LabelOptions(task.value, merge_labels, positive, horizon)
    estimator = None if learner == LearnerWord.auto else learner.value
    with progress():
        result = scan_files(files, roles, labels, estimator, metric, seed, examples=not no_examples)
    shown = with_paths(result, data, image_root, in_json if as_json else on_terminal)
    show_result(shown, report, as_json, page=with_paths(result, data, image_root, on_page))
