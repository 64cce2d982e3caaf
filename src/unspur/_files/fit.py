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
from .._io.images import ENCODER_IMAGE_SIZE, read_images
from .._nuisance.sources import Concepts, Inferred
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
from .follow_up import read_outcome
from .inputs import Files
from .labels import LabelledRows, LabelOptions, labelled_rows, parse_class_prior, positive_class
from .messages import note_guess, refuse
from .method import Method
from .opener import open_files
from .roles import Roles, check_source
from .run import recorded


@dataclass(frozen=True)
class FitOptions:
    """The options of `unspur fit`."""

    files: Files
    output: Path
    report: Path | None
    roles: Roles
    method: Method
    saved_method: str | None  # the value of --method
    max_price: float | None
    labels: LabelOptions
    strength: str | float
    class_prior: list[str] | None
    nuisance_from: str | None
    seed: int
    metric: str
    sensitivity: float | None
    examples: bool
    needs_comparison: bool  # If so, a comparison that fails is an error, not a warning.

    @property
    def may_fall_back_to_plain(self) -> bool:
        """Whether to save the plain model if it is recommended, since an inferred nuisance may be the real signal."""
        return self.saved_method is None and isinstance(self.roles.source, Inferred)


@dataclass(frozen=True)
class Trained:
    """The model that was saved, and what it was trained on."""

    model: Any
    comparison: Report | None  # None if it failed
    rows: LabelledRows  # on a cluster, the sample that was held out
    roles: Roles
    shape: tuple[int, ...]  # the shape of their table or images
    hold_out: HoldOut | None = None  # on a cluster

    @property
    def n_rows(self) -> int:
        return self.hold_out.n_rows if self.hold_out else len(self.rows.y)


def train(options: FitOptions) -> Trained:
    data = for_training(open_files(options.files, options.roles), options.files)
    roles = data.roles
    dropped = roles.drop if data.format else []  # Folders of images have no columns of their own.
    table, unused = data.table.drop(columns=dropped), data.table[dropped]
    options.method.check(has_images=roles.image is not None)
    outcome = read_outcome(table, roles, options.labels)
    options = replace(options, labels=outcome.labels)
    rows = labelled_rows(outcome.table, roles.label, options.labels.task, options.labels.merge)
    encoder = options.method.encoder or options.method.fine_tune
    size = options.files.images.size or (ENCODER_IMAGE_SIZE if encoder and roles.image else None)
    has_phrases = isinstance(getattr(roles.source, "concepts", roles.source), Concepts)
    if has_phrases and size is None and data.images and data.images.are_large():
        note_guess("The phrases are compared with shrunken images; --encoder or --image-size overrules that.")
    model = _estimator(options, table.columns, roles, rows, size).set_params(**outcome.settings)
    training_files, weights = _training_files(options, roles, data.format), roles.weights(rows.X)
    y = outcome.follow_up or rows.y
    arguments = Arguments(rows.X.drop(columns=roles.of_the_label), y, sample_weight=weights)
    if roles.image:
        # An encoder takes square images, so they are read as squares.
        shape = (size, size) if encoder and size else size
        paths = rows.X[roles.image].tolist()
        pixels: Any
        if options.method.is_network(has_images=True):
            from ..neural._image_files import images_for_training

            pixels, image_format = images_for_training(paths, shape)
        else:
            pixels, image_format = read_images(paths, size=shape)
        training_files["image"], training_files["image_format"] = roles.image, image_format
        # Images have no columns to name, so their nuisance and groups go as values.
        values = {role: rows.X[names] for role, names in _nuisance_and_groups(roles).items()}
        arguments = Arguments(pixels, y, sample_weight=weights, **values)
    arguments, sites = with_sites(
        model, arguments, roles.across and (rows.X[roles.across] if roles.image else roles.across)
    )
    with fitted_to_compare(model, arguments, training_files) as fitted:
        unused, weights = unused[table[roles.label].notna()], arguments.sample_weight
        fitted = replace(fitted, unused=unused if weights is None else unused[weights > 0])
        return Trained(*_save(options, fitted, sites), rows, roles, arguments.X.shape)


def train_on_cluster(options: FitOptions, scheduler: str) -> Trained:
    _refuse_on_a_cluster(options)
    with cluster.connected(scheduler) as client:
        data = for_training(open_files(options.files, options.roles, client=client), options.files)
        roles = data.roles
        table = data.on_cluster[[name for name in data.table if name not in roles.drop]]
        rows = cluster.labelled_on_cluster(client, table, roles.label, options.labels)
        model = _estimator(options, table.columns, roles, rows.labels, None)
        # Without a format, later files are read by the model's schema.
        training_files = _training_files(options, roles, None)
        weights = rows.X[roles.weight] if roles.weight else None
        arguments = Arguments(rows.X.drop(columns=roles.of_the_label), rows.y, sample_weight=weights)
        with fitted_to_compare(model, arguments, training_files) as fitted:
            model, comparison = _save(options, fitted)
    backend = fitted.plan.backend
    assert isinstance(backend, ClusterBackend)
    sample = backend.held.sample
    y = backend.held.split.layout.label(sample).rename(roles.label)
    held_out = replace(rows.labels, X=sample, y=y if rows.labels.has_classes else y.astype(float))
    return Trained(model, comparison, held_out, roles, sample.shape, backend.held)


def _refuse_on_a_cluster(options: FitOptions) -> None:
    method = options.method
    options.files.refuse_read_options("a cluster reads Parquet columns as they are stored")
    options.files.images.refuse("a cluster trains on tables only")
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
            "--across": options.roles.across,
            "--time": options.roles.time,
            "--horizon": options.labels.horizon,
            "--nuisance-from": options.nuisance_from,
        },
        "a cluster trains trees on the table's own columns, with all its workers' threads",
    )


def _nuisance_and_groups(roles: Roles) -> dict[str, Any]:
    """The columns for the estimator's `nuisance` and `groups`, for those that have any."""
    return {role: names for role, names in [("nuisance", roles.nuisance), ("groups", roles.group)] if names}


def _estimator(
    options: FitOptions, columns: Iterable[str], roles: Roles, rows: LabelledRows, image_size: int | None
) -> Any:
    """The unfitted estimator, with the options as its parameters."""
    check_sensitivity(options.sensitivity, rows.y.nunique() if rows.has_classes else 0)
    settings: dict[str, Any] = {
        "strength": options.strength,
        "max_price": options.max_price,
        "metric": options.metric,
        "categorical_nuisance": roles.nuisance_kinds([*columns, *roles.drop]) or "auto",
        "random_state": options.seed,
    }
    pos_label = positive_class(options.labels.positive, rows.classes)
    if rows.has_classes:
        settings["class_prior"] = parse_class_prior(options.class_prior, rows.y)
        settings["pos_label"] = pos_label
        if options.sensitivity is not None:
            read_label(rows.y, "classification", pos_label).check_positive("threshold for a sensitivity")
    elif options.class_prior:
        raise UnspurError(
            f"--class-prior is for classes, but the label {roles.label!r} was taken as values. "
            "Leave it out, or add --task classification."
        )
    settings |= {} if roles.image else _nuisance_and_groups(roles)
    if roles.source is not None:
        check_source(roles.source, roles.image is not None, rows.has_classes)
        settings["nuisance"] = roles.source
    base_score = [find_column(name, columns, "base score") for name in options.method.base_score]
    if taken := [repr(name) for name in base_score if name in (roles.label, *roles.set_aside)]:
        raise UnspurError(f"--base-score names {listing(taken)}, which another option names too. Keep one.")
    settings |= {"base_score": base_score} if base_score else {}
    return options.method.estimator(rows.has_classes, roles.image is not None, image_size, **settings)


def _training_files(options: FitOptions, roles: Roles, table_format: TableFormat | None) -> TrainingFiles:
    files: TrainingFiles = {
        "table": table_format,
        "missing": tuple(options.files.options.missing),
        "label": roles.label,
        "nuisance": roles.nuisance,
        "nuisance_from": options.nuisance_from,
        "group": roles.group,
    }
    if roles.time:
        files["time"] = roles.time
    if roles.weight:
        files["weight"] = roles.weight
    return files


def _save(
    options: FitOptions, fitted: FittedToCompare, sites: Sites | None = None
) -> tuple[Any, Report | None]:
    """Save the model that was asked for. The subsampling baseline is fitted only for a report."""
    nurd, is_nurd = fitted.model, options.saved_method in (None, "nurd")
    if fitted.plan.rows.inference and options.saved_method in ("nurd", "reweighted"):
        fitted.plan.rows.inference.refuse_a_failure()
    # Only the comparison can tell whether the plain model must be saved in place of NuRD.
    may_change = options.max_price is not None or options.may_fall_back_to_plain
    if is_saved := is_nurd and not may_change:
        nurd.save(options.output)  # It is saved first, in case the comparison fails.
    try:
        comparison = fitted.compare(
            full=options.report is not None,
            sites=sites,
            sensitivity=options.sensitivity,
            examples=options.examples,
        )
    except UnspurError as error:
        if not is_saved:
            raise
        problem = f"The model is saved, but could not be compared with a plain fit. {error}"
        if options.needs_comparison:
            raise UnspurError(problem) from error
        warn(problem)
        return nurd, None
    model = comparison.models[_method_to_save(options, comparison)]
    if not is_saved:
        model.save(options.output)
    if options.report:
        recorded(comparison, options.files).to_html(options.report)
    return model, comparison


def _method_to_save(options: FitOptions, comparison: Report) -> str:
    summary = comparison.to_dict()
    if options.saved_method == "best":
        return str(comparison.recommended)
    if options.may_fall_back_to_plain and comparison.recommended == "plain":
        anyway = "" if summary["inferred"] is None else " To save NuRD anyway, add --method nurd."
        warn(f"No shortcut was found that is worth removing, so the plain model is saved.{anyway}")
        return "plain"
    method = method_named(options.saved_method or "nurd")
    if options.max_price is not None and method in summary["comparison"]["over_price"]:
        warn(over_the_price(method, options.max_price))
        return "plain"
    return method
