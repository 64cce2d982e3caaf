"""What the features add to a report: a table's carriers, or example images."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._features.images import as_images
from .._io.images import thumbnail_uri
from .grid import Grid
from .summary import Cell

Images = Callable[[np.ndarray], np.ndarray]  # from row numbers, with channels first

_EXAMPLES_A_CELL, _MOST_CELLS = 3, 120


def describe_features(features: Any, model: Any) -> dict[str, Any]:
    """The arguments for `summarise`. An estimator of ours knows its images' layout."""
    if features is None or len(features.shape) <= 2:
        return {"features": features if hasattr(features, "ndim") else None}
    if hasattr(model, "_images"):
        return {"images": lambda rows: model._images(features, rows)}
    return {"images": lambda rows: as_images(features[rows])}


def add_examples(cells: list[Cell], grid: Grid, images: Images, rng: np.random.Generator) -> None:
    if len(cells) > _MOST_CELLS:
        return
    for place, cell in enumerate(cells):
        rows = np.sort(rng.permutation(np.flatnonzero(grid.cells == place))[:_EXAMPLES_A_CELL])
        pictures = (thumbnail_uri(np.moveaxis(image, 0, -1)) for image in (images(rows) if len(rows) else ()))
        cell["examples"] = [picture for picture in pictures if picture]
