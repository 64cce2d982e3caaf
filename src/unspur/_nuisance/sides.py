"""The names by which an inferred nuisance is known, wherever its values travel."""

import numpy as np

INFERRED = "inferred shortcut"


def side_names(classes: np.ndarray) -> list[str]:
    return [f"like {name}" for name in classes]
