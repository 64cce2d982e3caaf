"""Run `unspur.scan` on files."""

import pandas as pd

from .._data.names import names_personal_data
from .._data.numbers import warn_of_sentinels
from .._errors import require
from .._questions.scan.advice import Shell
from .._questions.scan.api import run_scan
from .._questions.scan.rows import ScanArguments
from .._render.report import Scan
from .features import id_columns
from .follow_up import read_outcome
from .image_columns import PROPOSED, ImageColumns, are_named_for_patients
from .images import FOLDER, IMAGE
from .inputs import Files
from .labels import LabelOptions, labelled_rows, positive_class
from .messages import note_guess
from .opener import UseImages, open_files
from .roles import Roles
from .scored import is_output, scored_rows
from .tables import FILE


def scan_files(
    files: Files,
    roles: Roles,
    labels: LabelOptions,
    learner: str | None,
    metric: str,
    seed: int,
    *,
    examples: bool,
) -> Scan:
    """`roles.nuisance` or `roles.source` has the candidates. The default adds each row's file and what images give."""
    optional = [] if roles.nuisance or roles.source else [*PROPOSED, *[FILE] * (len(files.paths) > 1)]
    data = open_files(files, roles, use_images=UseImages.IF_READABLE, optional=optional)
    table, roles, images = data.table, data.roles, data.images
    # Most tags are constant. Drop them here, so that they do not flood the scan's list of skipped columns.
    constant = [name for name in data.added if name not in roles.set_aside and table[name].nunique(False) < 2]
    table = table.drop(columns=constant)
    are_folders = data.format is None
    has_private_paths = are_folders and are_named_for_patients(table[FOLDER], table[IMAGE])
    unlisted = [FOLDER] if has_private_paths or (are_folders and len(files.paths) == 1) else []
    if images:
        personal = [
            name for name in table.columns if names_personal_data(name) or images.names_patients(table[name])
        ]
        unlisted += [*personal, str(roles.image)]

    outcome = read_outcome(table, roles, labels)
    flags, table, labels = _flags(files, labels, None if images else learner), outcome.table, outcome.labels
    if roles.predictions:
        rows, arguments = scored_rows(table, roles, labels, metric)
        outputs = [*roles.predictions, *filter(is_output, rows.X.columns)]
    else:
        rows, outputs = labelled_rows(table, roles.label, labels.task, labels.merge), []
        positive = positive_class(labels.positive, rows.classes) if rows.has_classes else labels.positive
        arguments = {"y": rows.y, "prediction": None, "classes": None, "pos_label": positive}

    left_out = [name for name in (*outputs, *roles.drop, *unlisted) if name not in roles.set_aside]
    others = [name for name in rows.X.columns if name not in (*left_out, *roles.set_aside)]
    X = rows.X.drop(columns=[*left_out, *roles.of_the_label, *id_columns(rows.X, others, files, roles)])
    warn_of_sentinels(X, rows.y)
    arguments |= {
        "X": X,
        "candidates": roles.source or roles.nuisance or None,
        "groups": roles.group,
        "task": rows.task,
    }
    arguments |= {"sample_weight": roles.weights(rows.X), "horizon": None} | outcome.arguments
    if images and roles.source:
        require("torch", "pretrained")
        from ..neural._image_files import images_for_training

        arguments["X"] = images_for_training(rows.X[roles.image].tolist(), images.size_for_concepts())[0]
        if roles.group:  # Images have no columns to name, so their groups go as values.
            arguments["groups"], flags = rows.X[roles.group], [*flags, "--group", roles.group]
    elif images:
        groups = [roles.group] if roles.group else []
        parts = [X[groups]] if groups else []
        if not roles.predictions:
            parts.append(_thumbnails(images)[table[roles.label].notna().to_numpy()].reset_index(drop=True))
        arguments["X"] = pd.concat(parts, axis=1) if parts else None
        arguments["candidates"] = X[roles.nuisance] if roles.nuisance else X.drop(columns=groups)

    # The result suggests the command to run next. On images, that command trains a network, not a learner.
    paths = ["DATA"] if has_private_paths else map(str, files.paths)
    words = [*paths, *flags]
    words += ["--weight", roles.weight] if roles.weight else []
    dropped = [name for name in dict.fromkeys([*roles.drop, *outputs]) if name not in roles.set_aside]
    if images and not roles.predictions:
        learner = learner or "linear"  # Trees are slow on pixels.
    shell = Shell(words, dropped, rows.X[roles.drop])
    given = ScanArguments(**arguments, estimator=learner, metric=metric, random_state=seed, examples=examples)
    return run_scan(given, shell)


def _flags(files: Files, labels: LabelOptions, learner: str | None) -> list[str]:
    """The options that the next command must repeat."""
    flags, images = files.as_flags(), files.images
    task = None if labels.task == "auto" else labels.task
    values = {"--task": task, "--image": images.column, "--image-root": images.root, "--learner": learner}
    flags += [word for flag, value in values.items() if value for word in (flag, str(value))]
    if labels.merge is not None:
        flags.append("--merge-labels" if labels.merge else "--no-merge-labels")
    return flags


def _thumbnails(images: ImageColumns) -> pd.DataFrame:
    note_guess(
        "The plain model sees small thumbnails, so it finds only coarse shortcuts; --prediction with a real "
        "model's held-out predictions overrules that. To have a shortcut in the pictures named, add --concepts."
    )
    return pd.DataFrame(images.thumbnails()).add_prefix("thumbnail pixel ")
