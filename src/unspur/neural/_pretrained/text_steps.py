"""The steps around a text model's network, as the files of sentence-transformers specify them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..._errors import UnspurError, listing, require
from .files import ModelFiles, loading

# The pooling modes of sentence-transformers, in the order in which it concatenates them.
_POOLING_OF_FLAG = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_ACTIVATIONS = {each.__name__: each for each in (nn.Identity, nn.Tanh, nn.ReLU, nn.GELU, nn.SiLU, nn.Sigmoid)}
_DENSE_SETTINGS = ("in_features", "out_features", "bias", "activation_function")
NORMALIZE = "Normalize"

# A layer after the pooling is NORMALIZE, the name of an activation, or the weights of a linear layer.
Layer = str | dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class TextSteps:
    """A model file stores these fields by name, so a new one needs a default."""

    prefix: str
    lowers_case: bool
    max_tokens: int | None  # None leaves the limit to the tokenizer and the network.
    poolings: tuple[str, ...]
    pools_over_prefix: bool
    layers: tuple[Layer, ...]


def read_text_steps(files: ModelFiles) -> TextSteps:
    """The model's own steps. A model that lists none is pooled by the mean."""
    modules = listed_modules(files)
    if modules[:1] == [("Transformer", "")]:
        modules = modules[1:]
    pooling: dict[str, Any] = {}
    layers: list[Layer] = []
    for position, (kind, folder) in enumerate(modules):
        if position == 0 and kind == "Pooling":
            pooling = _settings_in(files, folder)
        elif position > 0 and kind == "Dense":
            layers += _dense(files, folder)
        elif position > 0 and kind == NORMALIZE:
            layers.append(NORMALIZE)
        else:
            raise _cannot_follow(files, f"the step {kind} in its modules.json")
    return replace(steps_to_pooling(files, pooling), layers=tuple(layers))


def listed_modules(files: ModelFiles) -> list[tuple[str, str]]:
    """The class and the folder of each step. A class from another package keeps its whole name."""
    listed = files.read_optional("modules.json")
    with loading(f"modules.json of {files.name}"):
        return [
            (
                each["type"].rpartition(".")[2]
                if each["type"].startswith("sentence_transformers.")
                else each["type"],
                Path(each.get("path", "")).name,
            )
            for each in listed
        ]


def steps_to_pooling(files: ModelFiles, pooling: dict[str, Any]) -> TextSteps:
    # Only a model of sentence-transformers is expected to have these files, so the hub is asked for no other's.
    read = files.read_optional if files.read("modules.json") else files.read
    network, prompts = read("sentence_bert_config.json"), read("config_sentence_transformers.json")
    return TextSteps(
        prefix=(prompts.get("prompts") or {}).get(prompts.get("default_prompt_name"), ""),
        lowers_case=bool(network.get("do_lower_case")),
        max_tokens=network.get("max_seq_length"),
        poolings=_poolings(pooling, files.name),
        pools_over_prefix=pooling.get("include_prompt", True),
        layers=(),
    )


def as_module(layers: Sequence[Layer]) -> nn.Sequential:
    return nn.Sequential(*map(_module, layers))


class _UnitLength(nn.Module):
    def forward(self, vectors: Tensor) -> Tensor:
        return nn.functional.normalize(vectors)


def _module(layer: Layer) -> nn.Module:
    if isinstance(layer, str):
        return _UnitLength() if layer == NORMALIZE else _ACTIVATIONS[layer]()
    # On the meta device no weights are drawn, so the user's random state does not advance.
    n_outputs, n_inputs = layer["weight"].shape
    linear = nn.Linear(n_inputs, n_outputs, bias="bias" in layer, device="meta")
    linear.load_state_dict({name: torch.tensor(value) for name, value in layer.items()}, assign=True)
    return linear


def _poolings(settings: dict[str, Any], model: str) -> tuple[str, ...]:
    """The pooling modes that a sentence-transformers model specifies. The default is the mean."""
    named = settings.get("pooling_mode") or [
        name for flag, name in _POOLING_OF_FLAG.items() if settings.get(flag)
    ]
    poolings = (named,) if isinstance(named, str) else tuple(named) or ("mean",)
    if unknown := set(poolings) - set(_POOLING_OF_FLAG.values()):
        raise UnspurError(
            f"{model} asks for the pooling {listing(unknown)}, which is not known. Choose another model."
        )
    return poolings


def _dense(files: ModelFiles, folder: str) -> list[Layer]:
    settings = _settings_in(files, folder)
    package, _, activation = str(settings.get("activation_function") or "torch.nn.Tanh").rpartition(".")
    if not package.startswith("torch.nn") or activation not in _ACTIVATIONS:
        raise _cannot_follow(files, f"the activation {package}.{activation}")
    for name, value in settings.items():
        # Later releases of sentence-transformers add settings, which change nothing at these values.
        if name not in _DENSE_SETTINGS and value not in (None, False, "sentence_embedding"):
            raise _cannot_follow(files, f"the setting {name} of {folder}")
    path = files.required(f"{folder}/model.safetensors")
    with loading(f"{folder} of {files.name}"):
        stored = require("safetensors.torch", "pretrained").load_file(path)
        names = ("weight", "bias") if settings.get("bias", True) else ("weight",)
        return [{name: stored[f"linear.{name}"].float().numpy().copy() for name in names}, activation]


def _settings_in(files: ModelFiles, folder: str) -> dict[str, Any]:
    files.required(f"{folder}/config.json")
    return files.read(f"{folder}/config.json")


def _cannot_follow(files: ModelFiles, what: str) -> UnspurError:
    return UnspurError(
        f"{files.name} has {what}, which unspur cannot follow. It follows a Transformer, a Pooling, and then any "
        "Dense and Normalize steps. Choose another model, or embed the texts with sentence-transformers and give "
        "the vectors as X."
    )
