"""The table that `unspur predict` writes, a batch at a time: the kept columns, then the model's outputs."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from .._errors import UnspurError, warn
from .._estimators.base import BaseNuRD
from ..metrics._predictions import PREDICTION, PROBABILITY_OF
from .labels import classes_of, positive_class
from .opener import Batch


class Predictions:
    def __init__(
        self, model: Any, threshold: float | None, positive: str | None, coverage: float | None = None
    ) -> None:
        """The `threshold` is on the probability of the `positive` class, by default the model's own."""
        if coverage is not None and not isinstance(model, BaseNuRD):
            raise UnspurError(
                f"--coverage needs a NuRD model's held-out scores, but this is an {type(model).__name__}. Leave it out."
            )
        self._model, self._threshold, self._coverage = model, threshold, coverage
        self._positive = model.result_.label.positive if isinstance(model, BaseNuRD) else 1
        if positive is not None:
            classes = classes_of(model)
            self._positive = classes.index(positive_class(positive, classes))
        self._predicted: set[int] = set()
        self.count = 0

    def tables(self, batches: Iterable[Batch]) -> Iterator[pa.Table]:
        schema = None
        for X, _, kept in batches:
            own = self._columns(X) | self._set_columns(X)
            schema = schema or pa.schema(
                [
                    *zip(_free_names(kept, own), (column.type for column in kept.values()), strict=True),
                    *(pa.field(name, column.type, nullable=False) for name, column in own.items()),
                ]
            )
            self.count += len(own[PREDICTION])
            yield pa.Table.from_arrays([*kept.values(), *own.values()], schema=schema)
        if self.count > 1 and len(self._predicted) == 1:
            classes = self._model.classes_
            remedy = ", or move --threshold" if len(classes) == 2 else ""
            warn(
                f"All {self.count:,} rows are predicted as {str(classes[min(self._predicted)])!r}, so that column "
                f"does not tell them apart. Rank the rows by their probabilities{remedy}."
            )

    def _columns(self, X: Any) -> dict[str, pa.Array]:
        model, threshold, positive = self._model, self._threshold, self._positive
        if not hasattr(model, "classes_"):
            return {PREDICTION: pa.array(model.predict(X))}
        classes, probabilities = model.classes_, model.predict_proba(X)
        chosen = probabilities.argmax(axis=1)
        if threshold is not None:
            chosen = np.where(probabilities[:, positive] >= threshold, positive, 1 - positive)
        self._predicted.update(np.unique(chosen).tolist())
        columns = {
            f"{PROBABILITY_OF}{label}": pa.array(probabilities[:, at]) for at, label in enumerate(classes)
        }
        return {PREDICTION: pa.array(classes).take(chosen), **columns}

    def _set_columns(self, X: Any) -> dict[str, pa.Array]:
        model, coverage = self._model, self._coverage
        if coverage is None:
            return {}
        if not hasattr(model, "classes_"):
            lower, upper = model.predict_interval(X, coverage).T
            return {"lower": pa.array(lower), "upper": pa.array(upper)}
        sets = model.predict_set(X, coverage)
        columns = {f"in_set_{label}": pa.array(sets[:, at]) for at, label in enumerate(model.classes_)}
        return columns | {"set_size": pa.array(sets.sum(axis=1))}


def _free_names(kept: Collection[str], taken: Collection[str]) -> list[str]:
    """Names for the kept columns that differ from the output's own, by the prefix `input_`."""
    names: list[str] = []
    for name in kept:
        free = name
        while free in taken or free in names or (free != name and free in kept):
            free = f"input_{free}"
        if free != name:
            warn(f"The output has its own {name!r}, so the input's column is kept as {free!r}.")
        names.append(free)
    return names
