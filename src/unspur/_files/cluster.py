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
from .._errors import UnspurError, listing, require
from .._tables.formats.parquet import SUFFIXES, ParquetFolder
from .._tables.sources import damaged
from .inputs import Files
from .labels import LabelledRows, LabelOptions, labelled_rows, warn_of_unlabelled
from .roles import Roles

_SECONDS_TO_CONNECT = 5
_FIRST_ROWS = 2000  # They are fetched to find the columns of IDs.
_UNNAMED_INDEX = ("__null_dask_index__", "__index_level_")


@dataclass(frozen=True)
class ClusterRows:
    X: Any
    y: Any
    labels: LabelledRows  # a small stand-in for the label, with a few rows of each of its commonest values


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


def read_on_cluster(client: Any, files: Files, roles: Roles) -> tuple[Any, pd.DataFrame, Roles]:
    """The Dask data frame, its first rows without the dropped columns, and the roles in its spelling."""
    paths = [str(file.absolute()) for source in files.sources for file in _parquet_files(source)]
    with damaged(paths[0], "Parquet"):
        schema = pq.read_schema(paths[0])
        table = require("dask.dataframe", "dask").read_parquet(paths, index=False)
    names = [name for name in table.columns if not name.startswith(_UNNAMED_INDEX)]
    roles = roles.found_in(names)
    if nested := [f.name for f in schema if pa.types.is_nested(f.type) and f.name not in roles.drop]:
        raise UnspurError(
            f"{listing(map(repr, nested))} holds lists or records, which are not read on a cluster. Store each "
            "value as a column of its own, or use --drop."
        )
    first_rows = table[[name for name in names if name not in roles.drop]].head(_FIRST_ROWS, compute=False)
    return table, computed(client, first_rows, "reading the files"), roles


def labelled_on_cluster(client: Any, table: Any, label: str, options: LabelOptions) -> ClusterRows:
    """`labelled_rows` for a Dask data frame. The classes are decided here, from the counts of the labels."""
    from dask import delayed

    tallies = [delayed(_count_labels)(part) for part in table[label].to_delayed()]
    counts, unlabelled, n_rows = computed(client, delayed(_sum_counts)(*tallies), "reading the labels")
    # Labels are merged into their commonest spelling, so each is repeated in rough proportion to its count.
    written = counts.index.repeat(np.ceil(100 * counts / counts.max()).astype(int)).infer_objects()
    labels = labelled_rows(pd.DataFrame({label: written}), label, options.task, options.merge)
    if unlabelled:
        warn_of_unlabelled(label, unlabelled, n_rows)
        table = table[~table[label].isna()]
    y = table[label]
    if labels.has_classes:
        class_of = dict(zip(written, labels.y, strict=True))
        y = y.map_partitions(_as_classes, class_of, meta=labels.y[:0])
    return ClusterRows(table.drop(columns=label), y, replace(labels, unlabelled=unlabelled))


def _parquet_files(path: Path | ParquetFolder) -> list[Path]:
    if isinstance(path, ParquetFolder):
        return path.files
    if path.suffix.lower() in SUFFIXES and path.expanduser().is_file():
        return [path.expanduser()]
    found = "is neither" if path.expanduser().exists() else "does not exist"
    raise UnspurError(
        f"--scheduler reads Parquet files and folders of them, but {path} {found}. Give a path that this "
        "machine and every worker can read, or leave --scheduler out."
    )


def _count_labels(labels: pd.Series) -> tuple[pd.Series, int, int]:
    """The counts of the commonest labels, the number of rows without a label, and the number of rows."""
    counts = labels.value_counts().astype(int).head(MOST_CLASSES + 1)
    return (
        counts.set_axis(counts.index.astype(object))[counts.to_numpy() > 0],
        labels.isna().sum(),
        len(labels),
    )


def _sum_counts(*tallies: tuple[pd.Series, int, int]) -> tuple[pd.Series, int, int]:
    counts, unlabelled, n_rows = zip(*tallies, strict=True)
    total = pd.concat(counts).groupby(level=0, sort=False).sum()
    return total.nlargest(MOST_CLASSES + 1), int(sum(unlabelled)), sum(n_rows)


def _as_classes(labels: pd.Series, class_of: dict[object, object]) -> pd.Series:
    codes, written = pd.factorize(labels)
    classes = pd.Series([class_of.get(name, name) for name in written.tolist()], name=labels.name)
    return classes.iloc[codes].set_axis(labels.index)
