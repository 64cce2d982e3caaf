"""CelebA's three pairs with the nuisance named, and BAR with nothing named."""

import time
import warnings
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import balanced_accuracy_score

import unspur
from unspur.sources import Inferred

from ..common import photographs
from ..common.measures import bounded_worst_case
from ..common.paths import CACHE
from ..common.runner import Figures, Job

LABELS = ("Wavy_Hair", "Big_Nose", "Smiling")
NAMED, UNNAMED = ("plain", "reweighted", "GroupDRO", "DFR", "NuRD"), ("plain", "JTT", "XRM", "NuRD")
WAYS = ("frozen", "fine-tuned")


class Setting(NamedTuple):
    seeds: range
    side: int  # in pixels
    epochs: tuple[float, float] = (0, 0)  # for CelebA and for BAR
    blocks: int | None = None  # the last stages, which are tuned; None for the whole network


SETTINGS = {
    "quick": (Setting(range(100, 101), 112), Setting(range(100, 101), 64, (2, 4), 2)),
    "small": (Setting(range(5), 112), Setting(range(1), 64, (2, 4), 2)),
    "paper": (Setting(range(10), 224), Setting(range(3), 224, (6, 6))),
}


def jobs(scale: str) -> Iterator[Job]:
    for way, (seeds, side, epochs, blocks) in zip(WAYS, SETTINGS[scale], strict=True):
        for seed, label in product(seeds, (*LABELS, "action")):
            section, own = ("BAR", epochs[1]) if label == "action" else ("CelebA", epochs[0])
            yield Job.of(
                _run,
                section=section,
                method=way,
                label=label,
                side=side,
                epochs=own,
                blocks=blocks,
                seed=seed,
            )


def _run(
    section: str, method: str, label: str, side: int, epochs: float, blocks: int | None, seed: int
) -> Figures:
    """All methods in one job, so that their times are side by side."""
    from unspur.neural import NeuralNuRDClassifier, PretrainedEncoder

    from .peers import Peers

    table, is_frozen = photographs.bar() if section == "BAR" else photographs.celeba(), method == "frozen"
    X, y = (photographs.vectors if is_frozen else photographs.pixels)(section, side), table[label].to_numpy()
    images, z, groups = photographs.pixels(section, side), None, None
    if section == "BAR":
        is_test = table["is_test"].to_numpy()
    else:
        people = np.random.default_rng(seed).permutation(table["person"].unique())
        is_test = table["person"].isin(people[::2]).to_numpy()
        z, groups = (table[name].to_numpy()[~is_test] for name in ("Male", "person"))

    encoder = PretrainedEncoder(photographs.BACKBONE, image_size=side, cache=CACHE, last_blocks=blocks)
    peers = Peers(X[~is_test], y[~is_test], groups, seed, None if is_frozen else encoder, epochs)
    settings = {
        "nuisance": Inferred() if z is None else None,
        "class_prior": "balanced",
        "random_state": seed,
    }
    ours = (
        unspur.NuRDClassifier("linear", encoder=encoder, **settings)
        if is_frozen
        else NeuralNuRDClassifier(encoder, epochs=epochs, **settings)
    )
    models: dict[str, Any] = {}
    fits: dict[str, Callable[[], Any]] = {
        "plain": peers.plain,
        "reweighted": lambda: peers.reweighted(z),
        "GroupDRO": lambda: peers.group_dro(z),
        "DFR": lambda: peers.dfr(z, models["plain"]),
        "JTT": peers.jtt,
        "XRM": lambda: peers.xrm(photographs.vectors(section, SETTINGS["small"][0].side)[~is_test]),
        "NuRD": lambda: ours.fit(images[~is_test], y[~is_test], nuisance=z, groups=groups),
    }
    figures = {}
    for name in UNNAMED if z is None else NAMED:
        start = time.process_time()
        with warnings.catch_warnings(action="ignore", category=unspur.UnspurWarning):
            models[name] = fits[name]()
        figures[f"{name} seconds"] = time.process_time() - start
        predicted, truth = models[name].predict((images if name == "NuRD" else X)[is_test]), y[is_test]
        figures[f"{name} today"] = balanced_accuracy_score(truth, predicted)
        if z is not None:
            figures[f"{name} worst"] = bounded_worst_case(
                truth, predicted == truth, table["Male"].to_numpy()[is_test]
            )
    return figures
