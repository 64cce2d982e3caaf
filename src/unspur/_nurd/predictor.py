"""What the built-in learners and a user's own have learned: from a table to the final score."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .._data.encoder import FeatureEncoder
from .._data.table import Matrix, Table, is_numeric, row_blocks, take_rows
from .._learners.base import Model
from .._learners.cross_fit import MeanModel
from .._learners.linear import LinearModel
from .._learners.sampling import MANY_ROWS
from .._monitor.stored.head import Head
from .._records import record


class Views:
    """A table in each encoding that a learner may read: "raw", "linear", "dense" or "trees". Each is made once."""

    def __init__(
        self, table: Table, encoder: FeatureEncoder | None = None, categorical: Collection[int] = ()
    ) -> None:
        self._categorical = categorical
        self._made: dict[str, Any] = {"raw": table}
        if encoder is not None:
            self.encoder = encoder

    @cached_property
    def encoder(self) -> FeatureEncoder:
        return FeatureEncoder.fit(self._made["raw"], self._categorical)

    def __getitem__(self, view: str) -> Any:
        if view == "dense":
            return self["linear"].toarray() if sparse.issparse(self["linear"]) else self["linear"]
        if view not in self._made:
            table, linear = self._made["raw"], self._made.get("linear")
            self._made[view] = (
                self.encoder.linear(table) if view == "linear" else self.encoder.trees(table, linear)
            )
        return self._made[view]

    def to_draw_from(self, view: str) -> Any:
        """The same view, for a caller that only takes rows from it. To save memory, many rows are encoded on demand."""
        table = self._made["raw"]
        # Texts cost more to encode again than to keep.
        if view == "raw" or table.shape[0] <= MANY_ROWS or "text" in self.encoder.kinds:
            return self[view]
        return _EncodedWhenTaken(table, self.encoder, view)


@dataclass(frozen=True, eq=False)
class _EncodedWhenTaken:
    table: Table
    encoder: FeatureEncoder
    view: str

    def __getitem__(self, rows: Any) -> Matrix:
        return Views(take_rows(self.table, rows), self.encoder)[self.view]


@record("blend")
class Blend:
    """A weighted mean of models, each with the view of the features that it reads."""

    views: tuple[str, ...]
    models: tuple[Model, ...]
    shares: tuple[float, ...]

    def scores(self, views: Views) -> np.ndarray:
        parts = zip(self.views, self.models, self.shares, strict=True)
        return np.sum([share * model.scores(views[view]) for view, model, share in parts], axis=0)

    def of_fold(self, at: int) -> "Blend":
        folds = (own.models if isinstance(own, MeanModel) else (own,) for own in self.models)
        return replace(self, models=tuple(own[at % len(own)] for own in folds))


@record("predictor")
class Predictor:
    """Maps features to the final score: logits under equal class shares, or the predicted value."""

    encoder: FeatureEncoder | None
    blends: tuple[Blend, ...]
    head: Head
    floor: float = -np.inf
    encoded_names: tuple[str, ...] = ()  # of the columns that a frozen encoder gave
    has_idle_blend: bool = False  # whether the head ignores the last one, which is there for the monitor

    def scores(self, table: Table) -> np.ndarray:
        return np.vstack([self._scores(rows) for rows in self._blocks(table)])

    def parts(self, table: Table) -> np.ndarray:
        """The head's inputs: the label's score s, then the nuisance's scores t."""
        return np.vstack([self._parts(rows, self.blends) for rows in self._blocks(table)])

    @property
    def n_folds(self) -> int:
        """The most models that any mean holds. The built-in linear learner's folds are merged into one."""
        models = [own for blend in self.blends for own in blend.models]
        return max(len(own.models) if isinstance(own, MeanModel) else 1 for own in models)

    def of_fold(self, at: int) -> "Predictor":
        """With one fold's models in place of their mean."""
        return replace(self, blends=tuple(blend.of_fold(at) for blend in self.blends))

    def adapted(self, head: Head) -> "Predictor":
        return replace(self, head=head, has_idle_blend=False)

    def _blocks(self, table: Table) -> Iterable[Table]:
        # A user's pipeline that reads words itself gets them whole, so that its errors and warnings cover all rows.
        reads_words = not is_numeric(table) and "raw" in self.blends[0].views
        return [table] if self.encoder is None or reads_words else row_blocks(table)

    def _parts(self, table: Table, blends: tuple[Blend, ...]) -> np.ndarray:
        views = Views(table, self.encoder)
        return np.hstack([blend.scores(views) for blend in blends])

    def _scores(self, table: Table) -> np.ndarray:
        head, parts = self.head, self._parts(table, self.blends[: -1 if self.has_idle_blend else None])
        if self.has_idle_blend and isinstance(head, LinearModel):
            head = replace(head, coef=head.coef[: parts.shape[1]])
        return head.scores(parts).clip(self.floor)
