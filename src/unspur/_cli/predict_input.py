"""The rows that `predict` is given, a batch at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from .._api.estimator import files_of
from .._io.images import read_image_batches
from .._tables import ReadOptions, find_column
from .._tables.files import Arrays, valid_text
from . import images
from .image_options import ImageOptions
from .tables import stream_features

Batches = Iterator[tuple[Any, Arrays]]  # What the model predicts from, and the columns to carry along.


@contextmanager
def batches_for(
    model: Any, data: list[Path], options: ReadOptions, where: ImageOptions, keep: list[str]
) -> Iterator[Batches]:
    if images.takes_images(model):
        yield _image_batches(model, *_image_paths(model, data, options, where, keep))
        return
    images.check_takes_tables(data, where)
    with stream_features(model, data, options, keep) as rows:
        yield rows.batches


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
    for pixels in read_image_batches(paths, files_of(model)["image_format"]):
        yield pixels, {name: column.slice(start, len(pixels)) for name, column in kept.items()}
        start += len(pixels)
