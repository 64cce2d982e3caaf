"""Image files as a Dataset, so that a network's memory does not grow with their number."""

import warnings
from typing import Any

import numpy as np
import torch

from .._errors import UnspurWarning
from .._io.images import ImageFormat, read_image_batches, read_images
from .._progress import reporting_to

_FILES_FOR_THE_FORMAT = 256
_MAX_BYTES_HELD = 2**28  # Images up to this total size are decoded once and kept in memory, which is faster.


class ImageFiles(torch.utils.data.Dataset):
    def __init__(self, paths: list[Any], form: ImageFormat) -> None:
        self.paths, self.form = paths, form
        self.shape = (len(paths), form.height, form.width, form.channels)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, row: int) -> np.ndarray:
        return self.__getitems__([row])[0]

    def __getitems__(self, rows: list[int]) -> list[np.ndarray]:
        # Any warnings about the files were given when they were first checked.
        with warnings.catch_warnings(action="ignore", category=UnspurWarning), reporting_to(lambda *_: None):
            return list(read_images([self.paths[row] for row in rows], like=self.form)[0])


def images_for_training(paths: list[Any], size: Any) -> tuple[np.ndarray | ImageFiles, ImageFormat]:
    """Load the images, or wrap them in a Dataset if they are too large to keep in memory.

    Every file is read once first, so that a damaged one cannot interrupt a long training.
    """
    if len(paths) <= _FILES_FOR_THE_FORMAT:
        return read_images(paths, size=size)
    some = np.random.default_rng(0).choice(len(paths), _FILES_FOR_THE_FORMAT, replace=False)
    with warnings.catch_warnings(action="ignore", category=UnspurWarning):
        sample, form = read_images([paths[row] for row in np.sort(some)], size=size)
    if sample[0].nbytes * len(paths) <= _MAX_BYTES_HELD:
        return read_images(paths, size=size)
    for _ in read_image_batches(paths, form):
        pass
    return ImageFiles(paths, form), form
