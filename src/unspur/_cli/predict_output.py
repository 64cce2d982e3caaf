"""The table that `predict` writes: the kept columns, then the predictions, whose names scripts can rely on."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from .._errors import warn
from ..metrics._predictions import PROBABILITY_OF
from .predict_input import Batches
from .terminal import progress

PREDICTION = "prediction"


class Predictions:
    def __init__(self, model: Any, threshold: float | None) -> None:
        self._model, self._threshold = model, threshold
        self._chosen: set[int] = set()
        self.count = 0

    def tables(self, batches: Batches) -> Iterator[pa.Table]:
        schema = None
        with progress():
            for X, kept in batches:
                own = self._columns(X)
                schema = schema or pa.schema(
                    [
                        *zip(_free_names(kept, own), (column.type for column in kept.values()), strict=True),
                        *(pa.field(name, column.type, nullable=False) for name, column in own.items()),
                    ]
                )
                self.count += len(own[PREDICTION])
                yield pa.Table.from_arrays([*kept.values(), *own.values()], schema=schema)
        if self.count > 1 and len(self._chosen) == 1:
            classes = self._model.classes_
            remedy = ", or move --threshold" if len(classes) == 2 else ""
            warn(
                f"All {self.count:,} rows are predicted as {str(classes[min(self._chosen)])!r}, so that column "
                f"does not tell them apart. Rank the rows by their probabilities{remedy}."
            )

    def _columns(self, X: Any) -> dict[str, pa.Array]:
        model, threshold = self._model, self._threshold
        if not hasattr(model, "classes_"):
            return {PREDICTION: pa.array(model.predict(X))}
        classes, probabilities = model.classes_, model.predict_proba(X)
        chosen = probabilities.argmax(axis=1) if threshold is None else (probabilities[:, 1] >= threshold) * 1
        self._chosen.update(np.unique(chosen).tolist())
        columns = {
            f"{PROBABILITY_OF}{label}": pa.array(probabilities[:, at]) for at, label in enumerate(classes)
        }
        return {PREDICTION: pa.array(classes).take(chosen), **columns}


def _free_names(kept: Collection[str], taken: Collection[str]) -> list[str]:
    names: list[str] = []
    for name in kept:
        free = name
        while free in taken or free in names or (free != name and free in kept):
            free = f"input_{free}"
        if free != name:
            warn(f"The output has its own {name!r}, so the input's column is kept as {free!r}.")
        names.append(free)
    return names
