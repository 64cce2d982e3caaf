"""The neural estimators' settings in a model file."""

from os import PathLike
from typing import Any

import numpy as np
from torch import nn

from .._errors import needs_upgrade
from .._estimators.settings import from_settings, restored_settings
from ._papers.critic import Critic
from ._papers.generators import GaussianGenerator, PixelCNNGenerator, VQVAEGenerator
from ._papers.vae import SplitVAE
from ._pretrained import PretrainedEncoder

_PARTS = ("critic", "generator", "reference", "network")  # These parameters can be estimators themselves.
_KIND_OF_TAG: dict[str, Any] = {
    "critic": Critic,
    "pretrained": PretrainedEncoder,
    "reference": SplitVAE,
    "gaussian": GaussianGenerator,
    "pixelcnn": PixelCNNGenerator,
    "vqvae": VQVAEGenerator,
}


def saved_parts(settings: dict[str, Any]) -> dict[str, Any]:
    """Replace unspur's nested estimators by their parameters, and the user's own objects by None."""
    return {name: _described(name, value) for name, value in settings.items()}


def restored_parts(saved: dict[str, Any], network: nn.Module | None) -> dict[str, Any]:
    """Rebuild the nested estimators that `saved_parts` described, and add the user's network if given."""
    parts = {
        name: _rebuilt(name, **value)
        for name, value in restored_settings(saved).items()
        if name in _PARTS and isinstance(value, dict)
    }
    return parts if network is None else parts | {"network": network}


def _described(name: str, value: Any) -> Any:
    for tag, kind in _KIND_OF_TAG.items():
        if type(value) is kind:
            own = value.get_params(deep=False)
            return {"tag": tag} | {key: _described(key, part) for key, part in own.items()}
    if name == "device":
        return "auto"
    if name == "cache":
        return bool(value)
    if isinstance(value, PathLike):  # This is the folder of a pretrained encoder.
        return str(value)
    if name in _PARTS:
        return value if isinstance(value, str) else None
    return None if isinstance(value, nn.Module | np.random.RandomState | np.random.Generator) else value


def _rebuilt(name: str, /, tag: str, **settings: Any) -> Any:
    if tag not in _KIND_OF_TAG:
        raise needs_upgrade(f"the {name} {tag!r}")
    return from_settings(_KIND_OF_TAG[tag], settings)
