"""unspur fit"""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from .._errors import UnspurError, warn
from .command import check_output
from .reading import Data, reads_tables
from .terminal import progress

if TYPE_CHECKING:
    from .._io.tables import ReadOptions

_COLUMNS, _METHOD = "Columns", "Method"


class Task(StrEnum):
    auto = "auto"
    classes = "classes"
    values = "values"


class Learner(StrEnum):
    auto = "auto"
    linear = "linear"
    trees = "trees"


def _column(meaning: str, metavar: str = "COL...") -> Any:
    return Option(metavar=metavar, help=meaning, show_default=False, rich_help_panel=_COLUMNS)


def _method(meaning: str, *flags: str, **settings: Any) -> Any:
    return Option(*flags, help=meaning, rich_help_panel=_METHOD, **settings)


@reads_tables
def fit(
    data: Data,
    label: Annotated[str, _column("What to predict.", "COL")],
    nuisance: Annotated[
        list[str],
        _column("What goes with the label today, but may not tomorrow; `file` for each row's file."),
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="Where to save the model.")],
    group: Annotated[
        str | None, _column("Rows that share this stay in one fold: a patient, say.", "COL")
    ] = None,
    drop: Annotated[list[str] | None, _column("Leave these out of the features.")] = None,
    merge_labels: Annotated[
        bool | None,
        Option(
            "--merge-labels/--no-merge-labels",
            help="Whether labels that differ only in case, spaces or a final full stop are one.",
            show_default=False,
            rich_help_panel=_COLUMNS,
        ),
    ] = None,
    categorical_nuisance: Annotated[list[str] | None, _column("Take these nuisances as categories.")] = None,
    numeric_nuisance: Annotated[list[str] | None, _column("Take these nuisances as numbers.")] = None,
    keep_nuisance: Annotated[
        bool, _method("Use the nuisance as a feature too; predict then needs it.", "--keep-nuisance")
    ] = False,
    task: Annotated[
        Task, _method("auto takes text, booleans or a few whole numbers as classes.")
    ] = Task.auto,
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

    from .. import NuRDClassifier, NuRDRegressor
    from .._nurd.baseline import beside_plain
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
    with progress("plain fit, for comparison: "):
        try:
            held_out = beside_plain(model, rows.X, rows.y)
        except UnspurError as error:
            held_out = None
            warn(f"The model is saved, but could not be compared with a plain fit. {error}")

    fit_summary.show_data(data, rows, model, roles.drop)
    fit_summary.show_model(model, len(rows.y))
    if held_out:
        fit_summary.show_held_out(held_out, rows.are_classes)
    fit_summary.show_next_step(output)
