"""Image files as a Dataset, so that a network's memory does not grow with their number."""

import warnings
from typing import Any

import numpy as np
import torch

from .._errors import UnspurWarning
from .._io.images import ImageFormat, read_image_batches, read_images
from .._progress import reporting_to

_FORMAT_SAMPLE_SIZE = 256  # This many files decide the size and the channels at which all are read.
_MAX_BYTES_IN_MEMORY = 2**28  # Up to this total size, images are decoded once and kept, which is faster.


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
    if len(paths) <= _FORMAT_SAMPLE_SIZE:
        return read_images(paths, size=size)
    sampled_rows = np.random.default_rng(0).choice(len(paths), _FORMAT_SAMPLE_SIZE, replace=False)
    with warnings.catch_warnings(action="ignore", category=UnspurWarning):
        sample, form = read_images([paths[row] for row in np.sort(sampled_rows)], size=size)
    if sample[0].nbytes * len(paths) <= _MAX_BYTES_IN_MEMORY:
        return read_images(paths, size=size)
    for _ in read_image_batches(paths, form):
        pass
    return ImageFiles(paths, form), form
