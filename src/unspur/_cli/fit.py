"""unspur fit"""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from .._errors import UnspurError, warn
from . import column_options, image_options
from .command import check_output
from .method import ENCODER_IMAGE_SIZE, Method
from .reading import Data, reads_tables
from .reports import check_report
from .terminal import progress

if TYPE_CHECKING:
    from .._io.tables import ReadOptions


class Learner(StrEnum):
    auto = "auto"
    linear = "linear"
    trees = "trees"
    network = "network"


def _method(meaning: str, *flags: str, **settings: Any) -> Any:
    return Option(*flags, help=meaning, rich_help_panel="Method", **settings)


@reads_tables
def fit(
    data: Data,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="Where to save the model.")],
    report: Annotated[
        Path | None,
        Option(
            metavar="HTML", help="Compare with reweighting and subsampling too, and write it as one page."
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
    image_size: image_options.ImageSize = None,
    keep_nuisance: Annotated[
        bool, _method("Use the nuisance as a feature too; predict then needs it.", "--keep-nuisance")
    ] = False,
    learner: Annotated[
        Learner,
        _method(
            "linear, trees or network. auto chooses on held-out rows; images get a network.", metavar="KIND"
        ),
    ] = Learner.auto,
    encoder: Annotated[
        str | None,
        _method("Embed the images or the text with this pretrained model, frozen.", metavar="NAME|FOLDER"),
    ] = None,
    epochs: Annotated[
        int | None, _method("Passes of a network over the rows; else chosen for you.", min=1, metavar="N")
    ] = None,
    device: Annotated[
        str | None, _method("Where a network or an encoder runs, such as cpu or cuda.", metavar="NAME")
    ] = None,
    strength: Annotated[
        str, _method("0 only reweights; more presses harder on the shortcut.", metavar="auto|NUMBER")
    ] = "auto",
    class_prior: Annotated[
        list[str] | None,
        _method("The classes' shares where the model will be used, or 'balanced'.", metavar="LABEL=SHARE..."),
    ] = None,
    seed: Annotated[
        int, _method("The same seed gives the same model.", min=0, max=2**32 - 1, metavar="N")
    ] = 0,
    jobs: Annotated[int | None, _method("How many fits run at once; -1 for one a core.", metavar="N")] = None,
    *,
    read_options: "ReadOptions",
) -> None:
    """Train a model that holds when the nuisance stops going with the label."""
    if str(output) == "-":
        raise UnspurError("A model is a binary file, and is not written to standard output. Give -o a path.")
    if jobs == 0:
        raise UnspurError("--jobs 0 would run nothing. Give a positive number, or -1 for one a core.")
    if not nuisance and nuisance_from is None:
        raise UnspurError(
            "Training needs the possible shortcut. Name its column with --nuisance, make it from images or "
            "text with --nuisance-from, or have it inferred with --nuisance-from infer."
        )
    column_options.check_one_nuisance(nuisance, nuisance_from, categorical_nuisance, numeric_nuisance)
    if nuisance_from is not None:
        image_options.refuse({"--keep-nuisance": keep_nuisance}, "--nuisance-from takes no column away")
    check_output(output, *data)
    if report:
        check_report(report, *data, model=output)

    from .._io.images import read_images
    from .._nurd.comparison import compare_fitted
    from . import fit_input, fit_summary
    from .sources import check_source, read_source

    asked_strength = fit_input.parse_strength(strength)
    source = None if nuisance_from is None else read_source(nuisance_from, seed)
    table, roles, table_format = fit_input.read_training_data(
        data,
        read_options,
        image_options.ImageOptions(image, image_root, image_size),
        fit_input.Roles(label or "", nuisance or [], group, drop or []),
    )
    method = Method(learner.value, encoder, epochs, device, jobs, keep_nuisance)
    method.check(has_images=roles.image is not None)
    settings: dict[str, Any] = {
        "strength": asked_strength,
        "categorical_nuisance": fit_input.nuisance_kinds(
            [*table.columns, *roles.drop], roles.nuisance, categorical_nuisance, numeric_nuisance
        ),
        "random_state": seed,
    }
    rows = fit_input.labelled_rows(table, roles.label, task.value, merge_labels)
    if rows.are_classes:
        settings["class_prior"] = fit_input.parse_class_prior(class_prior, rows.y)
    elif class_prior:
        raise UnspurError(
            f"--class-prior is for classes, but the label {roles.label!r} was taken as values. "
            "Leave it out, or add --task classes."
        )

    # A table's columns go by name. Images have none, so their nuisance and groups go as values.
    sides = {role: names for role, names in [("nuisance", roles.nuisance), ("groups", roles.group)] if names}
    values = {role: rows.X[names] for role, names in sides.items()} if roles.image else {}
    settings |= {} if roles.image else sides
    if source is not None:
        check_source(source, roles.image is not None, rows.are_classes)
        settings["nuisance"] = source
    size = image_size or (ENCODER_IMAGE_SIZE if encoder and roles.image else None)
    model = method.estimator(rows.are_classes, roles.image is not None, size, **settings)
    reading: dict[str, Any] = {
        "table": table_format,
        "missing": tuple(read_options.missing),
        "label": roles.label,
        "nuisance": roles.nuisance,
        "nuisance_from": nuisance_from,
        "group": roles.group,
    }

    with progress():
        X: Any = rows.X
        if roles.image:
            # An encoder takes squares, so a shorter side would only be stretched again.
            shape = (size, size) if encoder and size else size
            X, image_format = read_images(X[roles.image].tolist(), size=shape)
            reading |= {"image": roles.image, "image_format": image_format}
        model.fit(X, rows.y, **values)
        model._reading = reading
        model.save(output)
    with progress():
        try:
            comparison = compare_fitted(model, X, rows.y, full=report is not None, **values)
        except UnspurError as error:
            problem = f"The model is saved, but could not be compared with a plain fit. {error}"
            if report:
                raise UnspurError(problem) from error
            comparison = None
            warn(problem)
    if comparison and report:
        comparison.to_html(report)

    fit_summary.show_data(data, rows, roles, model, X.shape)
    fit_summary.show_model(model, len(rows.y))
    if comparison:
        fit_summary.show_comparison(comparison.to_dict(), model)
    fit_summary.show_next_step(output, report)
