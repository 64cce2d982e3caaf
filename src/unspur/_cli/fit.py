"""unspur fit"""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from .._errors import UnspurError, warn
from . import column_options
from .command import check_output
from .reading import Data, reads_tables
from .reports import check_report
from .terminal import progress

if TYPE_CHECKING:
    from .._io.tables import ReadOptions


class Learner(StrEnum):
    auto = "auto"
    linear = "linear"
    trees = "trees"


def _method(meaning: str, *flags: str, **settings: Any) -> Any:
    return Option(*flags, help=meaning, rich_help_panel="Method", **settings)


@reads_tables
def fit(
    data: Data,
    label: Annotated[str, column_options.LABEL],
    nuisance: Annotated[list[str], column_options.NUISANCE],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="Where to save the model.")],
    report: Annotated[
        Path | None,
        Option(
            metavar="HTML", help="Compare with reweighting and subsampling too, and write it as one page."
        ),
    ] = None,
    group: column_options.Group = None,
    drop: column_options.Drop = None,
    merge_labels: column_options.MergeLabels = None,
    categorical_nuisance: column_options.CategoricalNuisance = None,
    numeric_nuisance: column_options.NumericNuisance = None,
    task: column_options.TaskOption = column_options.Task.auto,
    keep_nuisance: Annotated[
        bool, _method("Use the nuisance as a feature too; predict then needs it.", "--keep-nuisance")
    ] = False,
    learner: Annotated[Learner, _method("auto chooses on held-out rows.")] = Learner.auto,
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
    check_output(output, *data)
    if report:
        check_report(report, *data, model=output)

    from .. import NuRDClassifier, NuRDRegressor
    from .._nurd.comparison import compare_fitted
    from . import fit_input, fit_summary

    asked_strength = fit_input.parse_strength(strength)
    table, roles, table_format = fit_input.read_training_table(
        data, read_options, fit_input.Roles(label, nuisance, group, drop or [])
    )
    settings: dict[str, Any] = {
        "estimator": None if learner is Learner.auto else learner.value,
        "nuisance": roles.nuisance,
        "groups": roles.group,
        "strength": asked_strength,
        "categorical_nuisance": fit_input.nuisance_kinds(
            list(table_format.names), roles.nuisance, categorical_nuisance, numeric_nuisance
        ),
        "keep_nuisance": keep_nuisance,
        "random_state": seed,
        "n_jobs": jobs,
    }
    rows = fit_input.labelled_rows(table, roles.label, task.value, merge_labels)
    if rows.are_classes:
        model: Any = NuRDClassifier(class_prior=fit_input.parse_class_prior(class_prior, rows.y), **settings)
    elif class_prior:
        raise UnspurError(
            f"--class-prior is for classes, but the label {label!r} was taken as values. "
            "Leave it out, or add --task classes."
        )
    else:
        model = NuRDRegressor(**settings)

    with progress():
        model.fit(rows.X, rows.y)
        model._table_format, model._missing_marks = table_format, tuple(read_options.missing)
        model.save(output)
    with progress():
        try:
            comparison = compare_fitted(model, rows.X, rows.y, full=report is not None)
        except UnspurError as error:
            problem = f"The model is saved, but could not be compared with a plain fit. {error}"
            if report:
                raise UnspurError(problem) from error
            comparison = None
            warn(problem)
    if comparison and report:
        comparison.to_html(report)

    fit_summary.show_data(data, rows, model, roles.drop)
    fit_summary.show_model(model, len(rows.y))
    if comparison:
        fit_summary.show_comparison(comparison.to_dict(), model)
    fit_summary.show_next_step(output, report)
