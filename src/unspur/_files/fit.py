"""Train on files, on this machine or on a cluster, and save the model that was asked for."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .._cluster.backend import ClusterBackend
from .._cluster.hold_out import HoldOut
from .._data.label import read_label
from .._errors import UnspurError, listing, warn
from .._estimators.training_files import TrainingFiles
from .._io.images import read_images
from .._nuisance.sources import Inferred
from .._nurd.pipeline import over_the_price
from .._nurd.rows import Arguments, method_named
from .._questions.across.api import with_sites
from .._questions.across.sites import Sites
from .._questions.audit.calibration import check_sensitivity
from .._questions.compare.api import FittedToCompare, fitted_to_compare
from .._render.report import Report
from .._tables import TableFormat, find_column
from . import cluster
from .features import for_training
from .inputs import Files
from .labels import LabelledRows, LabelOptions, labelled_rows, parse_class_prior, positive_class
from .messages import refuse
from .method import Method
from .opener import open_files
from .roles import Roles, check_source, nuisance_kinds

_ENCODER_IMAGE_SIZE = 224


@dataclass(frozen=True)
class Request:
    """The options of `unspur fit`."""

    files: Files
    output: Path
    report: Path | None
    roles: Roles
    method: Method
    kept: str | None  # the word of --method
    max_price: float | None
    labels: LabelOptions
    strength: str | float
    categorical_nuisance: list[str] | None
    numeric_nuisance: list[str] | None
    class_prior: list[str] | None
    nuisance_from: str | None
    source: Any
    seed: int
    metric: str
    sensitivity: float | None
    examples: bool
    needs_comparison: bool  # If so, a comparison that fails is an error, not a warning.


@dataclass(frozen=True)
class Trained:
    """The model that was saved, and what it was trained on."""

    model: Any
    comparison: Report | None  # None if it failed
    rows: LabelledRows  # on a cluster, the sample that was held out
    roles: Roles
    shape: tuple[int, ...]  # of those rows' table or images
    held: HoldOut | None = None  # on a cluster

    @property
    def n_rows(self) -> int:
        return self.held.n_rows if self.held else len(self.rows.y)


def train(request: Request) -> Trained:
    data = for_training(open_files(request.files, request.roles), request.files)
    roles = data.roles
    dropped = roles.drop if data.format else []  # Folders of images have no columns of their own.
    table, unused = data.table.drop(columns=dropped), data.table[dropped]
    request.method.check(has_images=roles.image is not None)
    rows = labelled_rows(table, roles.label, request.labels.task, request.labels.merge)
    encoder = request.method.encoder or request.method.fine_tune
    size = request.files.images.size or (_ENCODER_IMAGE_SIZE if encoder and roles.image else None)
    model = _estimator(request, table.columns, roles, rows, size)
    reading, given = _training_files(request, roles, data.format), Arguments(rows.X, rows.y)
    if roles.image:
        # An encoder takes squares, so a shorter side would only be stretched again.
        shape = (size, size) if encoder and size else size
        paths = rows.X[roles.image].tolist()
        pixels: Any
        if request.method.is_network(has_images=True):
            from ..neural._image_files import images_for_training

            pixels, image_format = images_for_training(paths, shape)
        else:
            pixels, image_format = read_images(paths, size=shape)
        reading["image"], reading["image_format"] = roles.image, image_format
        # Images have no columns to name, so their nuisance and groups go as values.
        values = {role: rows.X[names] for role, names in _nuisance_and_groups(roles).items()}
        given = Arguments(pixels, rows.y, **values)
    given, sites = with_sites(
        model, given, roles.across and (rows.X[roles.across] if roles.image else roles.across)
    )
    with fitted_to_compare(model, given, reading) as fitted:
        fitted = replace(fitted, unused=unused[table[roles.label].notna()])
        return Trained(*_save(request, fitted, sites), rows, roles, given.X.shape)


def train_on_cluster(request: Request, scheduler: str) -> Trained:
    _refuse_on_a_cluster(request)
    with cluster.connected(scheduler) as client:
        table, roles = cluster.read_on_cluster(client, request.files.paths, request.roles)
        rows = cluster.labelled_on_cluster(
            client, table, roles.label, request.labels.task, request.labels.merge
        )
        model = _estimator(request, table.columns, roles, rows.labels, None)
        # Without a format, later files are read by the model's schema.
        reading = _training_files(request, roles, None)
        with fitted_to_compare(model, Arguments(rows.X, rows.y), reading) as fitted:
            model, comparison = _save(request, fitted)
    backend = fitted.plan.backend
    assert isinstance(backend, ClusterBackend)
    sample = backend.held.sample
    y = backend.held.split.layout.label(sample).rename(roles.label)
    held_out = replace(rows.labels, X=sample, y=y if rows.labels.are_classes else y.astype(float))
    return Trained(model, comparison, held_out, roles, sample.shape, backend.held)


def _refuse_on_a_cluster(request: Request) -> None:
    method = request.method
    request.files.refuse_read_options("a cluster reads Parquet columns as they are stored")
    request.files.images.refuse("a cluster trains on tables only")
    refuse(
        {
            f"--learner {method.learner}": method.learner not in ("auto", "trees"),
            "--encoder": method.encoder,
            "--epochs": method.epochs,
            "--device": method.device,
            "--jobs": method.jobs,
            "--base-score": method.base_score,
            "--fine-tune": method.fine_tune,
            "--last-blocks": method.last_blocks,
            "--checkpoint": method.checkpoint,
            "--across": request.roles.across,
            "--nuisance-from": request.nuisance_from,
        },
        "a cluster trains trees on the table's own columns, with all its workers' threads",
    )


def _nuisance_and_groups(roles: Roles) -> dict[str, Any]:
    return {role: names for role, names in [("nuisance", roles.nuisance), ("groups", roles.group)] if names}


def _estimator(
    request: Request, columns: Iterable[str], roles: Roles, rows: LabelledRows, image_size: int | None
) -> Any:
    check_sensitivity(request.sensitivity, rows.y.nunique() if rows.are_classes else None)
    settings: dict[str, Any] = {
        "strength": request.strength,
        "max_price": request.max_price,
        "metric": request.metric,
        "categorical_nuisance": nuisance_kinds(
            [*columns, *roles.drop], roles.nuisance, request.categorical_nuisance, request.numeric_nuisance
        ),
        "random_state": request.seed,
    }
    pos_label = positive_class(request.labels.positive, rows.classes)
    if rows.are_classes:
        settings["class_prior"] = parse_class_prior(request.class_prior, rows.y)
        settings["pos_label"] = pos_label
        if request.sensitivity is not None:
            read_label(rows.y, "classification", pos_label).check_positive("threshold for a sensitivity")
    elif request.class_prior:
        raise UnspurError(
            f"--class-prior is for classes, but the label {roles.label!r} was taken as values. "
            "Leave it out, or add --task classification."
        )
    settings |= {} if roles.image else _nuisance_and_groups(roles)
    if request.source is not None:
        check_source(request.source, roles.image is not None, rows.are_classes)
        settings["nuisance"] = request.source
    base_score = [find_column(name, columns, "base score") for name in request.method.base_score]
    if taken := [repr(name) for name in base_score if name in (roles.label, *roles.set_aside)]:
        raise UnspurError(f"--base-score names {listing(taken)}, which another option names too. Keep one.")
    settings |= {"base_score": base_score} if base_score else {}
    return request.method.estimator(rows.are_classes, roles.image is not None, image_size, **settings)


def _training_files(request: Request, roles: Roles, table_format: TableFormat | None) -> TrainingFiles:
    return {
        "table": table_format,
        "missing": tuple(request.files.options.missing),
        "label": roles.label,
        "nuisance": roles.nuisance,
        "nuisance_from": request.nuisance_from,
        "group": roles.group,
    }


def _save(request: Request, fitted: FittedToCompare, sites: Sites | None = None) -> tuple[Any, Report | None]:
    """Save the model that was asked for. The subsampling baseline is fitted only for a report."""
    nurd, is_nurd = fitted.model, request.kept in (None, "nurd")
    # Only the comparison can tell whether NuRD is over the price, or has lost the signal to an inferred nuisance.
    may_change = request.max_price is not None or (
        request.kept is None and isinstance(request.source, Inferred)
    )
    if is_saved := is_nurd and not may_change:
        nurd.save(request.output)  # It is saved first, in case the comparison fails.
    try:
        comparison = fitted.compare(
            full=request.report is not None,
            sites=sites,
            sensitivity=request.sensitivity,
            examples=request.examples,
        )
    except UnspurError as error:
        if not is_saved:
            raise
        problem = f"The model is saved, but could not be compared with a plain fit. {error}"
        if request.needs_comparison:
            raise UnspurError(problem) from error
        warn(problem)
        return nurd, None
    model = comparison.models[_method_to_save(request, comparison)]
    if not is_saved:
        model.save(request.output)
    if request.report:
        comparison.to_html(request.report)
    return model, comparison


def _method_to_save(request: Request, comparison: Report) -> str:
    summary = comparison.to_dict()
    if request.kept == "best":
        return str(comparison.recommended)
    if request.kept is None and isinstance(request.source, Inferred) and comparison.recommended == "plain":
        warn(
            "Removing the inferred nuisance gains nothing, and may take the real signal, so the plain model is saved. "
            "To save NuRD anyway, add --method nurd."
        )
        return "plain"
    method = method_named(request.kept or "nurd")
    if request.max_price is not None and method in summary["comparison"]["over_price"]:
        warn(over_the_price(method, request.max_price))
        return "plain"
    return method
