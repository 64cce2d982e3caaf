"""Which of a table's columns are features."""

from collections.abc import Iterable
from dataclasses import replace

import pandas as pd

from .._data.encoder import FeatureEncoder
from .._data.ids import IN_THE_SHELL, as_quantity, find_ids, hint_at_groups
from .._errors import listing, warn
from .._nurd.local import no_feature_left
from .._tables import find_column
from .inputs import Files
from .opener import Dataset
from .roles import Roles, has_column


def id_columns(
    table: pd.DataFrame, candidates: Iterable[str], files: Files, roles: Roles, remedy: str = IN_THE_SHELL
) -> list[str]:
    """The candidates that number the rows, each with a warning. A column that --type names is never one."""
    guessed = [name for name in candidates if not has_column(files.options.types or {}, name)]
    ids = find_ids(table, guessed, remedy, files.count)
    if roles.group is None:
        hint_at_groups(table, [name for name in guessed if name not in ids])
    return ids


def for_training(data: Dataset, files: Files) -> Dataset:
    """The data with every column that cannot be a feature added to `roles.drop`."""
    table, roles = data.table, data.roles
    others = [name for name in table.columns if name not in (*roles.named, roles.image)]
    if data.on_cluster is not None:
        remedy = "fit from Python on a Dask data frame, which keeps it"
        ids = id_columns(table, others, files, roles, remedy)
        return replace(data, roles=replace(roles, drop=roles.drop + ids))
    if data.format is None:
        return data
    if roles.image:
        if others:
            warn(
                f"The model sees the images alone, so these columns are not features: {listing(others, 10)}."
            )
        if roles.group is None:
            hint_at_groups(table, others)
        unused = others
    else:
        unused = [name for name in others if name == data.format.file_column]
        for name in unused:
            warn(
                f"Left {name!r} out of the features: it names each row's file. To use it, add it to --nuisance."
            )
        features = [name for name in others if name not in unused]
        ids = id_columns(table, features, files, roles)
        _keep_given_types(table, features, files, roles.label)
        _check_some_feature(table, features, ids)
        unused += ids
    roles = replace(roles, drop=roles.drop + unused)
    # A format lists its column's categories, and a model file should hold no patients' IDs.
    unneeded = {*roles.drop, roles.group, roles.image, roles.across, *roles.of_the_label} - set(
        roles.nuisance
    )
    columns = {name: known for name, known in data.format.columns.items() if name not in unneeded}
    return replace(data, roles=roles, format=replace(data.format, columns=columns, label=roles.label))


def _keep_given_types(table: pd.DataFrame, features: list[str], files: Files, label: str) -> None:
    """Change dtypes in place, so that the estimators do not guess another kind than --type gave."""
    for word, kind in (files.options.types or {}).items():
        name = find_column(word, table.columns)
        if kind == "number" and name in features:
            table[name] = as_quantity(table[name])
        elif kind == "text" and name != label:
            distinct = table[name].dropna().drop_duplicates().astype(object)
            if pd.to_numeric(distinct, errors="coerce").notna().all():
                table[name] = table[name].astype("category")


def _check_some_feature(table: pd.DataFrame, features: list[str], ids: list[str]) -> None:
    """Stop if every feature is an ID or a constant."""
    kinds: dict[str, str] = {}
    for name in features:
        kinds[name] = "id" if name in ids else FeatureEncoder.fit(table[[name]]).kinds[0]
        if kinds[name] not in ("id", "constant"):
            return
    if kinds:
        raise no_feature_left(kinds, "If a column holds paths of images, name it with --image.")
