"""unspur fit"""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from .._errors import UnspurError
from .._files.messages import refuse
from . import options
from .options import Data, reads_tables
from .terminal import progress, show_json

if TYPE_CHECKING:
    from .._tables import ReadOptions


class LearnerWord(StrEnum):
    auto = "auto"
    linear = "linear"
    trees = "trees"
    network = "network"


class MethodWord(StrEnum):
    nurd = "nurd"
    reweighted = "reweighted"
    plain = "plain"
    best = "best"


def _option(meaning: str, *flags: str, **settings: Any) -> Any:
    return Option(*flags, help=meaning, rich_help_panel="Method", **settings)


@reads_tables
def fit(
    data: Data,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="Where to save the model.")],
    report: Annotated[
        Path | None,
        Option(metavar="HTML", help="Compare with subsampling too, and write the comparison as one page."),
    ] = None,
    label: options.Label = None,
    positive: options.Positive = None,
    nuisance: options.Nuisance = None,
    nuisance_from: options.NuisanceFrom = None,
    text_columns: options.TextColumns = None,
    concepts: options.NameInferred = None,
    concept_model: options.ConceptModel = None,
    group: options.Group = None,
    weight: options.Weight = None,
    time: options.Time = None,
    horizon: options.Horizon = None,
    across: Annotated[
        str | None,
        Option(
            metavar="COL",
            help="Hold out these sites, or later dates, and recommend the model that wins there.",
            show_default=False,
            rich_help_panel="Columns",
        ),
    ] = None,
    drop: options.Drop = None,
    merge_labels: options.MergeLabels = None,
    categorical_nuisance: options.CategoricalNuisance = None,
    numeric_nuisance: options.NumericNuisance = None,
    task: options.TaskOption = options.TaskWord.auto,
    image: options.Image = None,
    image_root: options.ImageRoot = None,
    image_size: options.ImageSize = None,
    method: Annotated[
        MethodWord | None,
        _option(
            "The model to save: nurd (the default), reweighted, plain, or best for the one that is recommended.",
            metavar="NAME",
        ),
    ] = None,
    max_price: Annotated[
        float | None,
        _option("The largest drop in today's score against a plain model, such as 0.01.", metavar="X"),
    ] = None,
    keep_nuisance: Annotated[
        bool,
        _option("Correct for the nuisance at prediction, which then needs its column.", "--keep-nuisance"),
    ] = False,
    base_score: Annotated[
        list[str] | None,
        _option(
            "Repair another model, whose scores are in these columns.", metavar="COL...", show_default=False
        ),
    ] = None,
    learner: Annotated[
        LearnerWord,
        _option(
            "linear, trees or network. auto chooses on held-out rows; images get a network.", metavar="KIND"
        ),
    ] = LearnerWord.auto,
    encoder: Annotated[
        str | None,
        _option("Embed the images or the text with this pretrained model, frozen.", metavar="NAME|FOLDER"),
    ] = None,
    fine_tune: Annotated[
        str | None,
        _option("Fine-tune this pretrained model on the images or the text.", metavar="NAME|FOLDER"),
    ] = None,
    last_blocks: Annotated[
        int | None, _option("Fine-tune only its last N layers or stages.", min=1, metavar="N")
    ] = None,
    checkpoint: Annotated[
        Path | None,
        _option("Keep a network's training here, so that the same command resumes it.", metavar="DIR"),
    ] = None,
    epochs: Annotated[
        int | None,
        _option("Passes of a network over the rows; else chosen for you.", min=1, metavar="N"),
    ] = None,
    device: Annotated[
        str | None, _option("Where a network or an encoder runs, such as cpu or cuda.", metavar="NAME")
    ] = None,
    strength: Annotated[
        str,
        _option("The weight of the penalty on the nuisance; 0 only reweights.", metavar="auto|NUMBER"),
    ] = "auto",
    class_prior: Annotated[
        list[str] | None,
        _option(
            "The class proportions where the model will be used, or 'balanced'.", metavar="LABEL=SHARE..."
        ),
    ] = None,
    seed: Annotated[
        int, _option("The same seed gives the same model.", min=0, max=2**32 - 1, metavar="N")
    ] = 0,
    jobs: Annotated[int | None, _option("How many fits run at once; -1 for one a core.", metavar="N")] = None,
    scheduler: Annotated[
        str | None,
        _option("Train on this Dask cluster, from Parquet files that stay there.", metavar="ADDRESS"),
    ] = None,
    metric: options.Metric = "auto",
    sensitivity: options.Sensitivity = None,
    no_examples: options.NoExamples = False,
    as_json: Annotated[
        bool, options.result_option("Print the comparison as JSON, in place of text.", "--json")
    ] = False,
    *,
    read_options: "ReadOptions",
) -> None:
    """Train a model that stays accurate when the nuisance's association with the label changes."""
    options.check_model_output(output)
    if jobs == 0:
        raise UnspurError("--jobs 0 would run nothing. Give a positive number, or -1 for one a core.")
    if across and not nuisance and nuisance_from is None:
        nuisance = [across]
    if not nuisance and nuisance_from is None:
        raise UnspurError(
            "Training needs the possible shortcut. Name its column with --nuisance, make it from images or "
            "text with --nuisance-from, or have it inferred with --nuisance-from infer. "
            "`unspur scan` can propose a column, or with --concepts some phrases."
        )
    options.check_one_nuisance(nuisance, nuisance_from, categorical_nuisance, numeric_nuisance)
    if nuisance_from is not None:
        refuse({"--keep-nuisance": keep_nuisance}, "--nuisance-from takes no column away")
    if method in (MethodWord.plain, MethodWord.reweighted):
        refuse({"--strength": strength != "auto"}, f"the {method} model has no penalty")

    from .._files.fit import FitOptions, train, train_on_cluster
    from .._files.inputs import Files, ImageOptions
    from .._files.labels import LabelOptions
    from .._files.method import Method
    from .._files.roles import Roles, read_source
    from .summary import show_summary

    settings = FitOptions(
        files=Files(data, read_options, ImageOptions(image, image_root, image_size)),
        output=output,
        report=report,
        roles=Roles(
            label or "",
            nuisance or [],
            group,
            drop or [],
            across=across,
            weight=weight,
            time=time,
            source=read_source(nuisance_from, seed, concepts, concept_model),
            text_columns=text_columns or [],
            categorical=categorical_nuisance or [],
            numeric=numeric_nuisance or [],
        ),
        method=Method(
            learner=learner.value,
            encoder=encoder,
            epochs=epochs,
            device=device,
            jobs=jobs,
            keep_nuisance=keep_nuisance,
            base_score=base_score or [],
            fine_tune=fine_tune,
            last_blocks=last_blocks,
            checkpoint=checkpoint,
        ),
        saved_method=method and method.value,
        max_price=max_price,
        labels=LabelOptions(task.value, merge_labels, positive, horizon),
        strength=_parse_strength(strength),
        class_prior=class_prior,
        nuisance_from=nuisance_from,
        seed=seed,
        metric=metric,
        sensitivity=sensitivity,
        examples=not no_examples,
        needs_comparison=bool(report or as_json or across),
    )
    with progress():
        trained = train(settings) if scheduler is None else train_on_cluster(settings, scheduler)
    if as_json and trained.comparison:
        show_json(trained.comparison.to_dict())
    else:
        show_summary(trained, settings)


def _parse_strength(word: str) -> str | float:
    try:
        return word if word == "auto" else float(word)
    except ValueError:
        raise UnspurError(f"--strength is {word!r}. Give a number, or 'auto' to have it chosen.") from None
