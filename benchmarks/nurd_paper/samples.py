"""Checks of a fitted generator, and the sheet of its samples."""

import hashlib
import io
import json
import sys
from collections.abc import Iterable
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ..common.image_tasks import BORDER_WIDTH
from ..common.measures import equal_cell_weights
from ..common.paths import CACHE, write_atomically
from ..common.results import save_picture
from ..common.runner import Figures, Job
from .tasks import Task, channels_first

CELLS = list(product((0, 1), repeat=2))  # label, level
MOST_PER_CELL = 100
SHOWN_PER_CELL = 6
FOLDER = CACHE / "nurd_paper-samples"
_TITLES = {
    ("table2", "generative"): "Colored MNIST, PixelCNN",
    ("table3", "generative"): "X-rays, VQ-VAE-2, the paper's priors",
    ("table3", "generative-nuisance-priors"): "X-rays, VQ-VAE-2, priors that see the border",
}


def check(generator: Any, task: Task, settings: dict[str, Any], *, centre_only: bool) -> Figures:
    """How often classifiers of real rows recover label and level from samples, and from real validation rows.

    Every cell counts equally throughout, so neither can be recovered by way of the other.
    """
    rng, seed, held_out = np.random.default_rng(settings["seed"]), settings["seed"], task.validation
    per_cell = min(MOST_PER_CELL, len(held_out))
    y, level = np.repeat(CELLS, per_cell, axis=0).T
    donors = np.concatenate([rng.choice(held_out[task.level[held_out] == k], per_cell) for _, k in CELLS])
    generated = _in_shares(generator.sample(y, task.z[donors], random_state=seed))
    real = _in_shares(channels_first(task.X))
    if real.ndim == 4:
        cells = [np.flatnonzero((task.y == label) & (task.level == k)) for label, k in CELLS]
        shown = real[[np.resize(rows, SHOWN_PER_CELL) for rows in cells]]
        _save(settings, shown, generated.reshape(len(CELLS), per_cell, *real.shape[1:])[:, :SHOWN_PER_CELL])
    if centre_only:
        # The border is the nuisance itself, which the generator was given.
        centre = slice(BORDER_WIDTH, -BORDER_WIDTH)
        real, generated = real[..., centre, centre], generated[..., centre, centre]
    real, generated = real.reshape(len(real), -1), generated.reshape(len(generated), -1)

    train_weights, weights = (equal_cell_weights(task.y[r], task.level[r]) for r in (task.train, held_out))
    figures = {}
    for name, truth, asked in (("label", task.y, y), ("nuisance", task.level, level)):
        classifier = make_pipeline(StandardScaler(), LogisticRegression(C=0.01, max_iter=1000))
        classifier.fit(real[task.train], truth[task.train], logisticregression__sample_weight=train_weights)
        figures[f"{name}_in_samples"] = classifier.score(generated, asked)
        figures[f"{name}_in_real"] = classifier.score(real[held_out], truth[held_out], sample_weight=weights)
    return figures


def _in_shares(values: Any) -> np.ndarray:
    values = np.asarray(values)
    return values / np.float32(255) if values.dtype == np.uint8 else values.astype(np.float32)


def _file(settings: dict[str, Any]) -> Path:
    return FOLDER / f"{hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:16]}.npz"


def _save(settings: dict[str, Any], real: np.ndarray, generated: np.ndarray) -> None:
    content = io.BytesIO()
    np.savez_compressed(content, real=real, generated=generated)
    write_atomically(_file(settings), content.getvalue())


def draw(jobs: Iterable[Job], folder: Path) -> None:
    """The samples of each image generator's first finished seed, beside real rows."""
    from matplotlib.figure import Figure

    files: dict[tuple[str, str], Path] = {}
    for job in jobs:
        if _file(job.settings).exists():
            files.setdefault((job.settings["section"], job.settings["method"]), _file(job.settings))
    names = [name for name in _TITLES if name in files]
    if not names:
        print("No samples to draw: run table2 or table3 at this scale first.", file=sys.stderr)
        return
    figure = Figure(figsize=(9, 3.1 * len(names)), layout="constrained")
    for name, panel in zip(names, figure.subfigures(len(names), squeeze=False).flat, strict=True):
        panel.suptitle(_TITLES[name])
        with np.load(files[name]) as saved:
            for axes, kind in zip(panel.subplots(1, 2, sharey=True), ("real", "generated"), strict=True):
                _draw_cells(axes, saved[kind], kind, "colour" if name[0] == "table2" else "hospital")
    save_picture(figure, folder / "generated.png")


def _draw_cells(axes: Any, images: np.ndarray, title: str, nuisance: str) -> None:
    n_cells, _, channels, height, _ = images.shape
    sheet = images.transpose(0, 3, 1, 4, 2).reshape(n_cells * height, -1, channels).clip(0, 1)
    axes.imshow(sheet, cmap="gray", vmin=0, vmax=1, interpolation="nearest")
    axes.set_title(title, fontsize=10)
    axes.set_xticks([])
    axes.set_yticks((np.arange(n_cells) + 0.5) * height, [f"y = {y}, {nuisance} {k}" for y, k in CELLS])
