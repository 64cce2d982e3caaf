"""What the features add to a report: a table's carriers, or example images."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._io.thumbnail import thumbnail_uri
from .grid import Grid
from .summary import Cell

Images = Callable[[np.ndarray], np.ndarray]  # from row numbers, with channels first
PickImages = Callable[[Any, np.ndarray], np.ndarray]  # the same, from the features and row numbers

_EXAMPLES_A_CELL, _MOST_CELLS = 3, 120


def describe_features(features: Any, pick_images: PickImages) -> dict[str, Any]:
    """The arguments for `summarise`."""
    if features is None or len(features.shape) <= 2:
        return {"features": features if hasattr(features, "ndim") else None}
    return {"images": lambda rows: pick_images(features, rows)}


def add_examples(cells: list[Cell], grid: Grid, images: Images, rng: np.random.Generator) -> None:
    if len(cells) > _MOST_CELLS:
        return
    for place, cell in enumerate(cells):
        rows = np.sort(rng.permutation(np.flatnonzero(grid.places == place))[:_EXAMPLES_A_CELL])
        pictures = (thumbnail_uri(np.moveaxis(image, 0, -1)) for image in (images(rows) if len(rows) else ()))
        cell["examples"] = [picture for picture in pictures if picture]
