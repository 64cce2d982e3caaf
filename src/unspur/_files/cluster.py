"""What `unspur fit --scheduler` reads: Parquet files that stay on the cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from .._cluster.hold_out import MOST_CLASSES
from .._cluster.workers import check_workers, computed
from .._data.ids import find_ids, hint_at_groups
from .._errors import UnspurError, counted, listing, require, warn
from .._tables.formats.parquet import SUFFIXES, parquet_files
from .._tables.sources import damaged
from .labels import LabelledRows, labelled_rows
from .roles import NO_LABEL, Roles

_SECONDS_TO_CONNECT = 5
_ROWS_TO_FIND_IDS = 2000
_UNNAMED_INDEX = ("__null_dask_index__", "__index_level_")


@dataclass(frozen=True)
class ClusterRows:
    X: Any
    y: Any
    labels: LabelledRows  # a few rows of each label, or of some if it holds values


@contextmanager
def connected(address: str) -> Iterator[Any]:
    distributed = require("distributed", "dask")
    if not address.rpartition(":")[2].isdigit():
        raise UnspurError(f"--scheduler is {address!r}. Give a host and a port, as in tcp://10.0.0.5:8786.")
    try:
        client = distributed.Client(address, timeout=_SECONDS_TO_CONNECT)
    except (OSError, ValueError, RuntimeError, OverflowError) as error:
        raise UnspurError(
            f"No Dask scheduler answers at {address}, so nothing can train. Check the address that "
            "`dask scheduler` printed, or leave --scheduler out to train on this machine."
        ) from error
    with client:
        check_workers(client)
        yield client


def read_on_cluster(client: Any, data: list[Path], roles: Roles) -> tuple[Any, Roles]:
    """The table without its dropped columns. IDs are among those."""
    if not roles.label:
        raise UnspurError(NO_LABEL)
    files = [str(file.absolute()) for path in data for file in _files_in(path)]
    with damaged(files[0], "Parquet"):
        schema = pq.read_schema(files[0])
        table = require("dask.dataframe", "dask").read_parquet(files, index=False)
    names = [name for name in table.columns if not name.startswith(_UNNAMED_INDEX)]
    roles = roles.found_in(names)
    if nested := [f.name for f in schema if pa.types.is_nested(f.type) and f.name not in roles.drop]:
        raise UnspurError(
            f"{listing(map(repr, nested))} holds lists or records, which are not read on a cluster. Store each "
            "value as a column of its own, or use --drop."
        )

    features = [name for name in names if name not in {roles.label, *roles.set_aside, *roles.drop}]
    if features:
        start = computed(client, table[features].head(_ROWS_TO_FIND_IDS, compute=False), "reading the files")
        ids = find_ids(start, features, "fit from Python on a Dask data frame, which keeps it", len(files))
        if roles.group is None:
            hint_at_groups(start, [name for name in features if name not in ids])
        roles = replace(roles, drop=roles.drop + ids)
    return table[[name for name in names if name not in roles.drop]], roles


def labelled_on_cluster(
    client: Any, table: Any, label: str, task: str, merge_labels: bool | None
) -> ClusterRows:
    from dask import delayed

    tallies = [delayed(_tally)(part) for part in table[label].to_delayed()]
    counts, unlabelled, n_rows = computed(client, delayed(_sum_of)(*tallies), "reading the labels")
    # Labels are merged into their commonest spelling, so each is repeated in rough proportion to its count.
    written = counts.index.repeat(np.ceil(100 * counts / counts.max()).astype(int)).infer_objects()
    labels = labelled_rows(pd.DataFrame({label: written}), label, task, merge_labels)
    if unlabelled:
        warn(f"Dropped {counted(unlabelled, 'row')} of {n_rows:,} where the label {label!r} is missing.")
        table = table[~table[label].isna()]
    y = table[label]
    if labels.are_classes:
        meant = dict(zip(written, labels.y, strict=True))
        y = y.map_partitions(_as_meant, meant, meta=labels.y[:0])
    return ClusterRows(table.drop(columns=label), y, replace(labels, unlabelled=unlabelled))


def _files_in(path: Path) -> list[Path]:
    if files := parquet_files(path):
        return files
    if path.suffix.lower() in SUFFIXES and path.expanduser().is_file():
        return [path.expanduser()]
    found = "is neither" if path.expanduser().exists() else "does not exist"
    raise UnspurError(
        f"--scheduler reads Parquet files and folders of them, but {path} {found}. Give a path that this "
        "machine and every worker can read, or leave --scheduler out."
    )


def _tally(labels: pd.Series) -> tuple[pd.Series, int, int]:
    """The counts of the commonest labels, the number of rows without a label, and the number of rows."""
    counts = labels.value_counts().astype(int).head(MOST_CLASSES + 1)
    return (
        counts.set_axis(counts.index.astype(object))[counts.to_numpy() > 0],
        labels.isna().sum(),
        len(labels),
    )


def _sum_of(*tallies: tuple[pd.Series, int, int]) -> tuple[pd.Series, int, int]:
    counts, unlabelled, n_rows = zip(*tallies, strict=True)
    total = pd.concat(counts).groupby(level=0, sort=False).sum()
    return total.nlargest(MOST_CLASSES + 1), int(sum(unlabelled)), sum(n_rows)


def _as_meant(labels: pd.Series, meant: dict[object, object]) -> pd.Series:
    codes, written = pd.factorize(labels)
    classes = pd.Series([meant.get(name, name) for name in written.tolist()], name=labels.name)
    return classes.iloc[codes].set_axis(labels.index)
