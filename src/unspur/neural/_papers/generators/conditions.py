"""Encodes the label and the nuisance as the conditioning inputs of a generator's networks."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor, nn

from ...._data.categories import count_levels, read_levels
from ...._data.encoder import FeatureEncoder
from ...._data.images import as_images, image_array, is_images
from ...._data.label import Label, read_label, read_label_by_dtype
from ...._data.schema import Schema
from ...._data.table import Matrix, as_table, column_at
from ...._errors import UnspurError, listing
from ...._types import ArrayLike, Features
from ..._inputs import Examples, InputLayout, read_examples

_MAX_WHOLE_NUMBERS = 20  # A column with at most this many distinct integers is one-hot encoded.
_MAX_LEVELS = 256  # Beyond it, the feature encoder pools rare levels or reads the column as text.
_IMAGE_FEATURES = 16


class KnownLevels(NamedTuple):
    """The labels and nuisances of all rows, so that levels seen only in held-out rows are accepted."""

    label: Label
    nuisance: Features


class Condition(NamedTuple):
    label: Tensor  # (n, classes) one-hot, or (n, 1) standardised
    nuisance: Tensor  # (n, columns), or standardised images (n, c, h, w)


@dataclass(frozen=True)
class Conditions:
    """The conditions of all rows. Images are converted to floats one batch at a time, to save memory."""

    label: Tensor
    nuisance: Examples
    layout: InputLayout

    def __len__(self) -> int:
        return len(self.label)

    def batch(self, rows: np.ndarray, device: str) -> Condition:
        return Condition(self.label[rows].to(device), self.layout.batch(self.nuisance, rows, device))


@dataclass(frozen=True)
class _TableEncoder:
    """One-hot encodes the categorical columns of a nuisance, and leaves the others to a `FeatureEncoder`."""

    columns: Schema
    levels: dict[int, pd.Index]  # The keys are column positions.
    others: FeatureEncoder | None

    @classmethod
    def fit(cls, frame: pd.DataFrame, all_rows: pd.DataFrame) -> "_TableEncoder":
        found = {position: _levels(column_at(all_rows, position)) for position in range(frame.shape[1])}
        levels = {position: index for position, index in found.items() if index is not None}
        rest = frame.drop(columns=frame.columns[list(levels)])
        return cls(Schema.of(frame), levels, FeatureEncoder.fit(rest) if rest.shape[1] else None)

    def encode(self, frame: pd.DataFrame) -> sparse.csr_matrix:
        if frame.shape[1] != self.columns.count:
            raise UnspurError(
                f"The nuisance has {frame.shape[1]} columns, but it had {self.columns.count} in training. "
                "Give the same ones."
            )
        frame = pd.DataFrame(self.columns.align(frame) if self.columns.count > 1 else frame)
        blocks = [_one_hot(column_at(frame, position), known) for position, known in self.levels.items()]
        if self.others is not None:
            blocks.append(self.others.linear(frame.drop(columns=frame.columns[list(self.levels)])))
        return sparse.hstack([sparse.csr_matrix(block) for block in blocks], format="csr")


@dataclass(frozen=True)
class ConditionEncoder:
    label: Label  # without rows, for its task and its classes
    centre: float  # `centre` and `spread` standardise a numeric label.
    spread: float
    table: _TableEncoder | None  # It is None if the nuisance is images.
    layout: InputLayout
    channel_axis: int | str

    @classmethod
    def fit(
        cls,
        y: ArrayLike,
        nuisance: Features,
        channel_axis: int | str = "auto",
        known: KnownLevels | None = None,
    ) -> "ConditionEncoder":
        label, all_rows = known or (read_label_by_dtype(y), nuisance)
        table = None if is_images(nuisance) else _TableEncoder.fit(_as_frame(nuisance), _as_frame(all_rows))
        layout = InputLayout.fit(_examples(nuisance, table, channel_axis), standardise=table is None)
        centre, spread = float(label.values.mean()), float(label.values.std()) or 1.0
        return cls(label.take(np.arange(0)), centre, spread, table, layout, channel_axis)

    @property
    def label_width(self) -> int:
        return self.label.n_classes or 1

    @property
    def nuisance_shape(self) -> tuple[int, ...]:
        """(columns,), or (channels, height, width)."""
        return self.layout.shape

    def encode(self, y: ArrayLike, nuisance: Features) -> Conditions:
        if is_images(nuisance) != (self.table is None):
            form = "images" if self.table is None else "a column or a table"
            raise UnspurError(f"In training the nuisance was {form}. Give it in that form.")
        label, examples = self._label(y), _examples(nuisance, self.table, self.channel_axis)
        if len(label) != len(examples):
            raise UnspurError(
                f"y has {len(label):,} rows, but the nuisance has {len(examples):,}. Give both for each row."
            )
        self.layout.check(examples)
        return Conditions(torch.tensor(label, dtype=torch.float32), examples, self.layout)

    def _label(self, y: ArrayLike) -> np.ndarray:
        task, known = self.label.task, self.label.class_names
        given = read_label(y, task.name)
        if not task.has_classes:
            return task.design((given.values - self.centre) / self.spread)
        codes = pd.Index(known.tolist(), dtype=object).get_indexer(given.class_names.astype(object))
        if (codes < 0).any():
            raise UnspurError(
                f"y holds {listing(given.class_names[codes < 0])}, which the generator never saw. "
                f"Give only the classes of training: {listing(known)}."
            )
        return task.design(codes[given.values])


class ConditionVector(nn.Module):
    """Concatenates the label and the nuisance into `width` numbers. Images go through a small encoder first."""

    def __init__(self, encoder: ConditionEncoder, sees_nuisance: bool = True) -> None:
        super().__init__()
        shape = encoder.nuisance_shape
        self.nuisance: nn.Module | None = None
        self.width = encoder.label_width
        if sees_nuisance:
            self.nuisance = nn.Identity() if len(shape) == 1 else _image_encoder(shape[0])
            self.width += shape[0] if len(shape) == 1 else _IMAGE_FEATURES

    def forward(self, condition: Condition) -> Tensor:
        if self.nuisance is None:
            return condition.label
        return torch.cat([condition.label, self.nuisance(condition.nuisance)], dim=1)


def strata(y: ArrayLike) -> np.ndarray:
    """The classes or ranges by which the held-out split is stratified."""
    return read_label_by_dtype(y).strata()[0]


def _image_encoder(channels: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(channels, 8, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.Conv2d(8, 16, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(4),
        nn.Flatten(),
        nn.Linear(16 * 4 * 4, _IMAGE_FEATURES),
        nn.Tanh(),
    )


def _as_frame(nuisance: Any) -> pd.DataFrame:
    if nuisance is None:
        raise UnspurError("The nuisance is None, but a generator conditions on it. Give one for each row.")
    if sparse.issparse(nuisance):
        nuisance = nuisance.toarray()
    try:
        is_column = np.ndim(nuisance) == 1
        if is_column and hasattr(nuisance, "detach"):
            nuisance = image_array(nuisance)
        return pd.DataFrame(as_table(pd.DataFrame(nuisance) if is_column else nuisance)).infer_objects()
    except ValueError as error:
        raise UnspurError(
            f"The nuisance is not a column, a table or images. Reading it as a table failed: {error}"
        ) from error


def _examples(nuisance: Features, table: _TableEncoder | None, channel_axis: int | str) -> Examples:
    if table is not None:
        matrix = table.encode(_as_frame(nuisance)).astype(np.float32)
        return read_examples(matrix.toarray() if matrix.shape[1] <= _MAX_LEVELS else matrix, "auto")
    try:  # The nuisance may have another layout than X, so the setting is used only if its own is ambiguous.
        images = as_images(nuisance, "auto")
    except UnspurError:
        images = as_images(nuisance, channel_axis)
    return read_examples(images, 1)


def _levels(column: pd.Series) -> pd.Index | None:
    """The levels of a column of categories or of a few whole numbers."""
    if column.dtype.kind in "mM":
        return None
    if column.dtype.kind in "iuf":
        distinct = column.dropna().unique()
        if len(distinct) > _MAX_WHOLE_NUMBERS or (distinct != np.round(distinct)).any():
            return None
    levels = pd.Index(list(count_levels(column)))
    return levels if len(levels) <= _MAX_LEVELS else None


def _one_hot(column: pd.Series, known: pd.Index) -> Matrix:
    rows, levels = read_levels(column)
    codes = known.get_indexer(pd.Index(levels))[rows]
    if (codes < 0).any():
        raise UnspurError(
            f"The nuisance holds {listing(column[codes < 0].unique())}, which the generator never saw. "
            f"Give only the levels of training: {listing(known)}."
        )
    return sparse.csr_matrix((np.ones(len(codes)), (np.arange(len(codes)), codes)), (len(codes), len(known)))
