"""The table of predictions, made a batch at a time: the kept columns, then those whose names scripts rely on."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from .._api.estimator import BaseNuRD
from .._errors import warn
from .._io.images import read_image_batches
from .._tables import ReadOptions, find_column
from .._tables.reader import Arrays
from .._tables.stack import valid_text
from ..metrics._predictions import PREDICTION, PROBABILITY_OF
from . import images
from .images import ImageOptions
from .scored import positive_class
from .tables import stream_features

Batches = Iterator[tuple[Any, Arrays]]  # What the model predicts from, and the columns to carry along.


def batches_for(
    model: Any, data: list[Path], options: ReadOptions, where: ImageOptions, keep: list[str]
) -> Batches:
    if images.takes_images(model):
        return _image_batches(model, *_image_paths(model, data, options, where, keep))
    images.check_takes_tables(data, where)
    return stream_features(model, data, options, keep).batches


def _image_paths(
    model: Any, data: list[Path], options: ReadOptions, where: ImageOptions, keep: list[str]
) -> tuple[list[str], Arrays]:
    if not images.are_images(data):
        reading, paths = images.read_image_table(model, data, options, where, keep=keep)
        return paths.tolist(), reading.verbatim
    listed = images.list_images(data, options, where)
    names = [images.IMAGE, *(find_column(name, listed.columns) for name in keep)]
    texts = {
        name: [valid_text(cell) if isinstance(cell, str) else None for cell in listed[name]] for name in names
    }
    return listed[images.IMAGE].tolist(), {
        name: pa.chunked_array([texts[name]], pa.string()) for name in names
    }


def _image_batches(model: Any, paths: list[str], kept: Arrays) -> Batches:
    start = 0
    for pixels in read_image_batches(paths, model.training_files_["image_format"]):
        yield pixels, {name: column.slice(start, len(pixels)) for name, column in kept.items()}
        start += len(pixels)


class Predictions:
    def __init__(self, model: Any, threshold: float | None, positive: str | None) -> None:
        """The `threshold` is on the probability of the `positive` class, by default the model's own."""
        self._model, self._threshold = model, threshold
        self._positive = model.result_.label.positive if isinstance(model, BaseNuRD) else 1
        if positive is not None:
            classes = model.classes_.tolist()
            self._positive = classes.index(positive_class(positive, None, classes))
        self._chosen: set[int] = set()
        self.count = 0

    def tables(self, batches: Batches) -> Iterator[pa.Table]:
        schema = None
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
        model, threshold, positive = self._model, self._threshold, self._positive
        if not hasattr(model, "classes_"):
            return {PREDICTION: pa.array(model.predict(X))}
        classes, probabilities = model.classes_, model.predict_proba(X)
        chosen = probabilities.argmax(axis=1)
        if threshold is not None:
            chosen = np.where(probabilities[:, positive] >= threshold, positive, 1 - positive)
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
