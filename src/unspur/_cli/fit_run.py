"""The steps of `unspur fit`, on this machine or on a cluster."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, cast

from .._api.compare import FittedToCompare, fitted_to_compare
from .._api.training_files import TrainingFiles
from .._audit.report import Report
from .._cluster.backend import ClusterBackend
from .._errors import UnspurError, warn
from .._io.images import read_images
from .._nurd.rows import Arguments
from .._tables import ReadOptions, TableFormat
from . import cluster_input, fit_input, fit_summary
from .fit_input import LabelledRows, Roles
from .image_options import ImageOptions, refuse
from .method import ENCODER_IMAGE_SIZE, Method
from .sources import check_source
from .terminal import progress


@dataclass(frozen=True)
class Request:
    """The command's options."""

    data: list[Path]
    output: Path
    report: Path | None
    read_options: ReadOptions
    images: ImageOptions
    roles: Roles
    method: Method
    kept: str  # the word of --method
    task: str
    merge_labels: bool | None
    strength: str | float
    categorical_nuisance: list[str] | None
    numeric_nuisance: list[str] | None
    class_prior: list[str] | None
    nuisance_from: str | None
    source: Any
    seed: int


def fit_here(request: Request) -> None:
    table, roles, table_format = fit_input.read_training_data(
        request.data, request.read_options, request.images, request.roles
    )
    request.method.check(has_images=roles.image is not None)
    rows = fit_input.labelled_rows(table, roles.label, request.task, request.merge_labels)
    encoder = request.method.encoder
    size = request.images.size or (ENCODER_IMAGE_SIZE if encoder and roles.image else None)
    model = _estimator(request, table.columns, roles, rows, size)
    reading = _reading(request, roles, table_format)
    # A table's columns go by name. Images have none, so their nuisance and groups go as values.
    values = {role: rows.X[names] for role, names in _sides(roles).items()} if roles.image else {}

    with ExitStack() as training:
        with progress():
            X: Any = rows.X
            if roles.image:
                # An encoder takes squares, so a shorter side would only be stretched again.
                shape = (size, size) if encoder and size else size
                X, image_format = read_images(X[roles.image].tolist(), size=shape)
                reading["image"], reading["image_format"] = roles.image, image_format
            fitted = training.enter_context(fitted_to_compare(model, Arguments(X, rows.y, **values), reading))
        model, comparison = _save(request, fitted)
    fit_summary.show_data(request.data, rows, roles, model, X.shape)
    _show_result(request, model, len(rows.y), comparison)


def fit_through(scheduler: str, request: Request) -> None:
    _refuse_on_a_cluster(request)
    with cluster_input.connected(scheduler) as client:
        table, roles = cluster_input.read_on_cluster(client, request.data, request.roles)
        rows = cluster_input.labelled_on_cluster(
            client, table, roles.label, request.task, request.merge_labels
        )
        model = _estimator(request, table.columns, roles, rows.labels, None)
        # Later files are read by the kinds of the model's own columns.
        reading = _reading(request, roles, None)
        with ExitStack() as training:
            with progress():
                fitted = training.enter_context(fitted_to_compare(model, Arguments(rows.X, rows.y), reading))
            model, comparison = _save(request, fitted)
    held = cast(ClusterBackend, fitted.plan.backend).held
    sample = replace(rows.labels, X=held.sample, y=held.split.layout.label(held.sample).rename(roles.label))
    if not sample.are_classes:
        sample = replace(sample, y=sample.y.astype(float))
    fit_summary.show_data(request.data, sample, roles, model, held.sample.shape, held)
    _show_result(request, model, held.n_rows, comparison)


def _refuse_on_a_cluster(request: Request) -> None:
    method, options = request.method, request.read_options
    reading = {
        f"--{field.name.replace('_', '-').replace('types', 'type')}": True
        for field in fields(options)
        if getattr(options, field.name) != field.default
    }
    refuse(reading, "a cluster reads Parquet columns as they are stored")
    request.images.refuse("a cluster trains on tables only")
    refuse(
        {
            f"--learner {method.learner}": method.learner not in ("auto", "trees"),
            "--encoder": method.encoder,
            "--epochs": method.epochs,
            "--device": method.device,
            "--jobs": method.jobs,
            "--nuisance-from": request.nuisance_from,
        },
        "a cluster trains trees on the table's own columns, with all its workers' threads",
    )


def _sides(roles: Roles) -> dict[str, Any]:
    return {role: names for role, names in [("nuisance", roles.nuisance), ("groups", roles.group)] if names}


def _estimator(
    request: Request, columns: Iterable[str], roles: Roles, rows: LabelledRows, image_size: int | None
) -> Any:
    settings: dict[str, Any] = {
        "strength": request.strength,
        "categorical_nuisance": fit_input.nuisance_kinds(
            [*columns, *roles.drop], roles.nuisance, request.categorical_nuisance, request.numeric_nuisance
        ),
        "random_state": request.seed,
    }
    if rows.are_classes:
        settings["class_prior"] = fit_input.parse_class_prior(request.class_prior, rows.y)
    elif request.class_prior:
        raise UnspurError(
            f"--class-prior is for classes, but the label {roles.label!r} was taken as values. "
            "Leave it out, or add --task classification."
        )
    settings |= {} if roles.image else _sides(roles)
    if request.source is not None:
        check_source(request.source, roles.image is not None, rows.are_classes)
        settings["nuisance"] = request.source
    return request.method.estimator(rows.are_classes, roles.image is not None, image_size, **settings)


def _reading(request: Request, roles: Roles, table_format: TableFormat | None) -> TrainingFiles:
    return {
        "table": table_format,
        "missing": tuple(request.read_options.missing),
        "label": roles.label,
        "nuisance": roles.nuisance,
        "nuisance_from": request.nuisance_from,
        "group": roles.group,
    }


def _save(request: Request, fitted: FittedToCompare) -> tuple[Any, Report | None]:
    """Save the model that was asked for. Only a report takes every baseline."""
    nurd = fitted.model
    with progress():
        if request.kept == "nurd":
            nurd.save(request.output)  # First, so that a comparison that fails cannot cost it.
        try:
            comparison = fitted.compare(full=request.report is not None)
        except UnspurError as error:
            if request.kept != "nurd":
                raise
            problem = f"The model is saved, but could not be compared with a plain fit. {error}"
            if request.report:
                raise UnspurError(problem) from error
            warn(problem)
            return nurd, None
        names = {"nurd": "NuRD", "best": comparison.recommended}
        model = comparison.models[names.get(request.kept) or request.kept]
        if request.kept != "nurd":
            model.save(request.output)
    if request.report:
        comparison.to_html(request.report)
    return model, comparison


def _show_result(request: Request, model: Any, n_rows: int, comparison: Report | None) -> None:
    fit_summary.show_model(model, n_rows)
    if comparison:
        fit_summary.show_comparison(comparison.to_dict(), model)
    fit_summary.show_next_step(model, request.output, request.report)
