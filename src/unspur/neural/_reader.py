"""From images, a Dataset or a table to one network's examples, the same way in a fit and after it."""

from typing import Any

import numpy as np
import pandas as pd
import torch

from .._data.encoder import FeatureEncoder
from .._data.images import is_images
from .._data.label import Label, read_label
from .._data.schema import Schema, check_same_kind
from .._data.table import Table, as_table, is_numeric
from .._errors import UnspurError
from .._records import record
from ._data import Examples, Layout, is_dataset, read_examples


@record("reader")
class Reader:
    columns: Schema | None  # for tables
    encoder: FeatureEncoder | None  # for tables that hold more than finite numbers
    layout: Layout

    @classmethod
    def fit(cls, X: Any, channel_axis: int | str, standardise: bool) -> tuple["Reader", Examples]:
        columns = encoder = None
        if (table := table_of(X)) is None:
            examples = read_examples(X, channel_axis)
        else:
            columns, encoder = Schema.of(table), None if _is_plain(table) else FeatureEncoder.fit(table)
            examples = _encoded(table, encoder)
        return cls(columns, encoder, Layout.fit(examples, standardise and encoder is None)), examples

    def read(self, X: Any, channel_axis: int | str, owner: str) -> Examples:
        table = table_of(X)
        check_same_kind(self.columns, table is not None)
        if self.columns is None:
            examples = read_examples(X, channel_axis)
        else:
            examples = _encoded(self.columns.align(table, owner), self.encoder)
        self.layout.check(examples)
        return examples


def table_of(X: Any) -> Table | None:
    """None for images, or a Dataset."""
    if is_dataset(X) or is_images(X):
        return None
    return as_table(X.detach().cpu().numpy() if isinstance(X, torch.Tensor) else X)


def read_classes(y: Any, n_rows: int) -> Label:
    label = read_label(y, "classification")
    if len(label) != n_rows:
        raise UnspurError(f"X has {n_rows:,} rows and y has {len(label):,}. Give one label for each row.")
    if label.n_classes == 1:
        raise UnspurError("The label has only one class, so there is nothing to learn. Give rows of others.")
    return label


def _is_plain(table: Any) -> bool:
    is_dense = isinstance(table, np.ndarray | pd.DataFrame) and table.ndim == 2
    return is_dense and is_numeric(table) and bool(np.isfinite(table).all(axis=None))


def _encoded(table: Table, encoder: FeatureEncoder | None) -> Examples:
    if encoder is not None:
        return read_examples(encoder.linear(table), "auto")
    try:
        return read_examples(np.asarray(table, dtype=np.float32), "auto")
    except (TypeError, ValueError) as error:
        raise UnspurError(
            f"The model was trained on a dense table of numbers, but this is not one: {error}"
        ) from error
