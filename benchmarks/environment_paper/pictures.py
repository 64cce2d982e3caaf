"""Figures 1 and S1, and what changing each part of the VAE's latent does."""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from ..common import colored_mnist
from ..common.results import Results, save_picture
from ..common.runner import SEEDS
from . import jobs, report, reported

SHOWN = 8


def draw_noise(results: Results, folder: Path) -> None:
    from matplotlib.figure import Figure

    tasks, methods = jobs.SECTIONS["mnist1"]
    figure = Figure(figsize=(9, 4), layout="constrained")
    theirs, ours = figure.subplots(1, 2, sharey=True)
    for method, marker in zip(methods, "vso^D", strict=True):
        runs = (results.seeds("flipped", section="mnist1", task=task, method=method) for task in tasks)
        label = report.NAMES[method].replace("`", "")
        [line] = ours.plot(jobs.NOISES, [100 * seeds.mean() for seeds in runs], marker=marker, label=label)
        curve = reported.FIGURE_1.get(method, ())
        theirs.plot(jobs.NOISES[: len(curve)], curve, marker=marker, color=line.get_color())
    for axes, title in ((theirs, "The paper's Figure 1"), (ours, "Ours, reduced")):
        axes.plot(jobs.NOISES, 100 * (1 - np.array(jobs.NOISES)), "k:", label="the digit, read perfectly")
        axes.set(title=title, xlabel="label noise", ylim=(0, 102))
        axes.grid(alpha=0.3)
    theirs.set_ylabel("accuracy with the colours flipped, %")
    figure.legend(*ours.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    save_picture(figure, folder / "label-noise.png")


def draw_epochs(results: Results, folder: Path) -> None:
    from matplotlib.figure import Figure

    epochs = sorted({settings["epochs"] for settings in results.settings("figure-s1")})
    if not epochs:
        print("No Figure S1 to draw: run figure-s1 at this scale first.", file=sys.stderr)
        return
    figure = Figure(figsize=(5.5, 3.6), layout="constrained")
    axes = figure.subplots()
    for method, marker in (("vae", "o"), ("eiil", "s")):
        runs = (results.seeds("flipped", section="figure-s1", method=method, epochs=n) for n in epochs)
        axes.plot(epochs, [100 * seeds.mean() for seeds in runs], marker=marker, label=report.NAMES[method])
    axes.set(xscale="log", xlabel="epochs of the reference model", ylabel="accuracy with uniform colours, %")
    axes.set_xticks(epochs, map(str, epochs))
    axes.set_title(colored_mnist.title(jobs.SECOND))
    axes.legend()
    save_picture(figure, folder / "reference-epochs.png")


def crossed(vae: Any, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """[i, j] is decoded from the core part of rows[i] and the spurious part of columns[j]."""
    spurious, core = vae.encode(columns)[0], vae.encode(rows)[1]
    images = vae.decode(np.tile(spurious, (len(rows), 1)), np.repeat(core, len(columns), axis=0))
    return np.asarray(images).reshape(len(rows), *columns.shape)


def draw_latent(scale: str, folder: Path) -> None:
    from matplotlib.figure import Figure

    seed, figure = SEEDS[scale][0], Figure(figsize=(9, 5), layout="constrained")
    for name, axes in zip((jobs.FIRST, jobs.SECOND), figure.subplots(1, 2), strict=True):
        vae, task = jobs.fit_vae(name, seed, jobs.reduced_for(scale, "vae"))
        tints = task.tints[np.arange(2 * SHOWN) % len(task.tints)]
        columns, rows = np.split(colored_mnist.paint(task.test_shapes[: 2 * SHOWN], tints), 2)
        grid = np.zeros((SHOWN + 1, SHOWN + 1, 3, *rows.shape[2:]))
        used = grid[:, :, : rows.shape[1]]
        used[0, 1:], used[1:, 0], used[1:, 1:] = map(_in_shares, (columns, rows, crossed(vae, columns, rows)))
        side = grid.shape[-1]
        axes.imshow(grid.transpose(0, 3, 1, 4, 2).reshape((SHOWN + 1) * side, -1, 3), interpolation="nearest")
        axes.axhline(side - 0.5, color="white")
        axes.axvline(side - 0.5, color="white")
        axes.set(xticks=[], yticks=[], title=colored_mnist.title(name))
        axes.set(xlabel="spurious part from the top image", ylabel="core part from the left image")
    save_picture(figure, folder / "latent.png")


def _in_shares(images: np.ndarray) -> np.ndarray:
    return images / 255 if images.dtype == np.uint8 else images.clip(0, 1)
