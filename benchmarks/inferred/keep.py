"""Whether a comparison keeps the plain model where what is learned first is the real signal, and only there."""

from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from ..common import colored_mnist, data
from ..common.runner import SEEDS, Figures, Job

TASKS = {
    "original reviews": "original reviews",
    "small grey 0.1": "grey digits",
    # Of the coloured digits, these have the weakest real signal, so they are the likeliest to be kept by mistake.
    "small first 0.25": "coloured digits",
}
ROWS = 3000


def jobs(scale: str) -> Iterator[Job]:
    """The table gives a proportion of runs, so the small scale has ten seeds too."""
    for seed, task in product(SEEDS["quick" if scale == "quick" else "paper"], TASKS):
        yield Job.of(compute, section="keep", task=task, method="inferred", seed=seed)


def compute(section: str, task: str, method: str, seed: int) -> Figures:
    """The comparison that `unspur fit` prints. A conditional "keep" counts too."""
    from unspur import NuRDClassifier
    from unspur._nurd.rows import Arguments
    from unspur._questions.compare.api import fitted_to_compare
    from unspur.sources import Inferred

    rows = _reviews() if task == "original reviews" else _digits(task.removeprefix("small "), seed)
    model = NuRDClassifier("linear", nuisance=Inferred(), random_state=seed)
    with fitted_to_compare(model, Arguments(*rows)) as fitted:
        report = fitted.compare(full=False)
    today = report.to_frame()["today"]
    return {"keep": float(report.verdict.startswith("keep")), "plain": today["plain"], "nurd": today["NuRD"]}


@cache
def _reviews() -> tuple[Any, np.ndarray]:
    frame = pd.read_csv(data.data_file("revised_reviews/reviews.csv.gz")).query("version == 'original'")
    return frame[["Text"]], frame["Sentiment"].to_numpy()


def _digits(name: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """At 7 × 7 pixels, as columns."""
    digits = colored_mnist.named(name, seed)
    pixels = digits.X[:ROWS].reshape(ROWS, -1, 7, 2, 7, 2).mean(axis=(3, 5))
    return pixels.reshape(ROWS, -1) / 255, digits.y[:ROWS]
