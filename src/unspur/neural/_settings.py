"""Checking the neural estimators' settings, and their form in a model file."""

from numbers import Real
from typing import Any

import numpy as np
from torch import nn

from .._errors import UnspurError
from .._nurd.settings import restored_settings
from ._critic import Critic
from ._generators import GENERATORS
from ._paper_networks import NAMES

_PARTS: dict[str, Any] = {"critic": Critic} | {generator.tag: generator for generator in GENERATORS}


def check_schedule(model: Any) -> None:
    for name in ("epochs", "batch_size", "learning_rate"):
        value = getattr(model, name)
        if value != "auto" and not (isinstance(value, Real) and 0 < float(value) < np.inf):
            raise UnspurError(f"{name} is {value!r}. Give 'auto' or a positive number.")
    if model.batch_size != "auto" and model.batch_size < 2:
        raise UnspurError(f"batch_size is {model.batch_size}, but a penalty needs several rows. Try 64.")


def saved_parts(settings: dict[str, Any]) -> dict[str, Any]:
    """The user's own predicting network is named. Their other objects only steered the fit, and are let go."""
    network = settings["network"]
    return {name: _described(name, value) for name, value in settings.items()} | {
        "network": type(network).__name__ if isinstance(network, nn.Module) else network
    }


def restored_parts(saved: dict[str, Any], network: nn.Module | None) -> dict[str, Any]:
    """The settings that `saved_parts` could only describe."""
    parts = {
        name: _PARTS[value.pop("tag")](**value)
        for name, value in restored_settings(saved).items()
        if name in ("critic", "generator") and value is not None
    }
    if saved["network"] is None or saved["network"] in NAMES:
        return parts
    if network is None:
        raise UnspurError(
            f"The file holds the weights of your own {saved['network']}, but not its code. "
            f"Build one, and call unspur.load(path, network={saved['network']}(...))."
        )
    return parts | {"network": network}


def _described(name: str, value: Any) -> Any:
    for tag, kind in _PARTS.items():
        if type(value) is kind:
            return {"tag": tag} | {
                key: _described(key, part) for key, part in value.get_params(deep=False).items()
            }
    if name == "device":
        return "auto"
    is_object = (
        isinstance(value, nn.Module | np.random.RandomState | np.random.Generator) or name == "generator"
    )
    return None if is_object else value
