"""Checking the classifier's settings, filling in those left on "auto", and their form in a model file."""

from numbers import Integral
from typing import Any

import numpy as np
from torch import nn

from ..._errors import UnspurError, listing
from ..._nurd.settings import restored_settings, saved_settings
from .._generated import check_randomization
from .._networks import check_network
from .._reader import check_number
from .._settings import restored_parts, saved_parts
from .._vae import SplitVAE
from .presets import PERCEPTRON
from .split import SPLITS
from .training import Recipe

_MOST_VALUES_A_BATCH, _MOST_ROWS_A_BATCH, _FEWEST_ROWS_A_BATCH = 400_000, 8192, 256
_WARM_UP = 0.4


def check_settings(model: Any) -> None:
    if model.network != PERCEPTRON:
        check_network(model.network, "network")
    if not (isinstance(model.reference, SplitVAE) or model.reference in (None, "plain", "vae")):
        raise UnspurError(f"reference is {model.reference!r}. Give None, 'plain', 'vae' or a SplitVAE(...).")
    for name, options in (("split", SPLITS), ("randomization", ("reweight", "generate"))):
        if getattr(model, name) not in options:
            raise UnspurError(f"{name} is {getattr(model, name)!r}. Give one of {listing(options)}.")
    check_randomization(model.randomization, model.generator)
    for name in ("strength", "l2"):
        check_number(model, name, 0)
    for name in ("steps", "split_steps"):
        check_number(model, name, 1, is_whole=True)
    check_number(model, "learning_rate", 1e-12)
    check_number(model, "reference_epochs", 1e-6, words=("auto", None))
    check_number(model, "warm_up", 0, is_whole=True, words=("auto",))
    check_number(model, "batch_size", 4, is_whole=True, words=("auto", None))
    if model.strength > 1 and model.warm_up != "auto" and model.warm_up >= model.steps:
        raise UnspurError(
            f"warm_up is {model.warm_up} of {model.steps} steps, so the strength would never apply. Lower it."
        )


def choose_recipe(model: Any, n_rows: int, shape: tuple[int, ...]) -> Recipe:
    batch_size = model.batch_size
    if batch_size == "auto":
        most = int(np.clip(_MOST_VALUES_A_BATCH // np.prod(shape), _FEWEST_ROWS_A_BATCH, _MOST_ROWS_A_BATCH))
        batch_size = None if n_rows <= most else most
    warm_up = int(_WARM_UP * model.steps) if model.warm_up == "auto" else model.warm_up
    return Recipe(model.strength, warm_up, model.l2, model.steps, batch_size, model.learning_rate)


def to_saved(settings: dict[str, Any]) -> dict[str, Any]:
    if isinstance(reference := settings["reference"], SplitVAE):
        seed = reference.random_state if isinstance(reference.random_state, Integral) else None
        settings = settings | {"reference": reference.get_params() | {"device": "auto", "random_state": seed}}
    return saved_settings(saved_parts(settings))


def from_saved(saved: dict[str, Any], network: nn.Module | None) -> dict[str, Any]:
    is_built_in = saved["network"] == PERCEPTRON
    parts = restored_parts(saved | {"network": None} if is_built_in else saved, network)
    settings = restored_settings(saved) | parts
    if isinstance(settings["reference"], dict):
        settings["reference"] = SplitVAE(**settings["reference"])
    return settings
