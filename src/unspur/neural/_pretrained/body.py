"""A pretrained network as the body of ours, and all that a model file needs to build it again without the hub."""

import json
from contextlib import nullcontext
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from ..._data.table import column_at, has_columns
from ..._errors import UnspurError, require
from ..._records import record
from .._device import matrix_units
from .encoder import read_texts
from .pooling import Preparation, pooled_patches, pooled_tokens

# The least share of a side that a crop keeps. Grey images are often scans, whose left and right differ.
_CROP_OF_PHOTOGRAPHS, _CROP_OF_SCANS = 0.7, 0.9
_RATE_OF_CONVOLUTIONS, _RATE_OF_TRANSFORMERS = 3e-4, 4e-5
_TEXTS_AT_ONCE = 32


@record("tokens")
class Tokens:
    """From one column of texts, or a pair, to a sparse row of numbers: 1 + the token, negated in a second segment."""

    tokenizer: str  # in the JSON of the tokenizers library
    most: int
    positions: tuple[int, ...]  # of the columns
    prefix: str
    poolings: tuple[str, ...]
    padding: int

    @cached_property
    def _tokenizer(self) -> Any:
        tokenizer = require("tokenizers", "pretrained").Tokenizer.from_str(self.tokenizer)
        tokenizer.no_padding()
        tokenizer.enable_truncation(self.most)
        return tokenizer

    def ids(self, table: Any) -> sparse.csr_matrix:
        assert has_columns(table)
        first, *second = (read_texts(column_at(table, at), "The model") for at in self.positions)
        first = self.prefix + first
        rows = list(zip(first, *second, strict=True)) if second else first.tolist()
        values = [
            np.add(each.ids, 1) * (1 - 2 * np.minimum(each.type_ids, 1))
            for each in self._tokenizer.encode_batch(rows)
        ]
        places, ends = (
            np.concatenate([np.arange(len(each)) for each in values]),
            np.cumsum([0, *map(len, values)]),
        )
        return sparse.csr_matrix(
            (np.concatenate(values).astype(np.float32), places, ends), (len(rows), self.most)
        )


@record("backbone")
class Backbone:
    name: str
    config: str  # in the JSON of transformers
    width: int
    preparation: Preparation | None  # for images
    tokens: Tokens | None  # for texts

    def untrained(self) -> "PretrainedBody":
        transformers = require("transformers", "pretrained")
        try:
            config = transformers.AutoConfig.for_model(**plain_config(json.loads(self.config)))
            model = transformers.AutoModel.from_config(config, trust_remote_code=False)
        except (ValueError, TypeError) as error:
            raise UnspurError(
                f"This release of transformers cannot build {self.name}: {error} Upgrade it."
            ) from error
        return PretrainedBody(model.float(), self)


def plain_config(settings: dict[str, Any]) -> dict[str, Any]:
    """Without a folder's name, and without the settings that could make transformers fetch code."""
    return {
        name: plain_config(value) if isinstance(value, dict) else value
        for name, value in settings.items()
        if not name.startswith("_")
        and not name.endswith("_implementation")
        and name not in ("auto_map", "quantization_config")
    }


class PretrainedBody(nn.Module):
    """Takes images in which white is 1, or `Tokens.ids`."""

    def __init__(self, model: Any, backbone: Backbone) -> None:
        super().__init__()
        self.model, self.backbone = model, backbone
        # On one scale, any model's features suit one rate for the head.
        self.standardise = nn.BatchNorm1d(backbone.width, affine=False)

    @property
    def rate(self) -> float:
        has_attention = any("attention" in name for name, _ in self.model.named_modules())
        return _RATE_OF_TRANSFORMERS if has_attention or self.backbone.tokens else _RATE_OF_CONVOLUTIONS

    def forward(self, inputs: Tensor) -> Tensor:
        preparation = self.backbone.preparation
        if preparation is not None:
            images = preparation.resized(inputs)
            inputs = preparation.normalised(augmented(images) if self.training else images)
        with matrix_units(inputs.device) if self.training else nullcontext():
            pooled = self._of_tokens(inputs) if preparation is None else pooled_patches(self.model, inputs)
        return self.standardise(pooled.float())

    def _of_tokens(self, ids: Tensor) -> Tensor:
        """Texts of like length go together, so that little is padding."""
        tokens, lengths = self.backbone.tokens, (ids != 0).sum(dim=1).clamp(min=1)
        assert tokens is not None
        order, parts = lengths.argsort(stable=True), []
        for rows in order.split(_TEXTS_AT_ONCE // 2 if self.training else _TEXTS_AT_ONCE):
            own = ids[rows, : int(lengths[rows].max())].long()
            given = {
                "input_ids": torch.where(own == 0, tokens.padding, own.abs() - 1),
                "attention_mask": (own != 0).long(),
            }
            if getattr(self.model.config, "type_vocab_size", 0) > 1:
                given["token_type_ids"] = (own < 0).long()
            states = self.model(**given).last_hidden_state
            parts.append(pooled_tokens(states, given["attention_mask"], tokens.poolings))
        return torch.cat(parts)[order.argsort()]


def augmented(images: Tensor) -> Tensor:
    """A random crop of each. One in colour is also mirrored half of the time."""
    count, is_photograph = images.shape[0], images.shape[1] == 3
    least = _CROP_OF_PHOTOGRAPHS if is_photograph else _CROP_OF_SCANS
    draws = torch.rand(count, 5, device=images.device)
    sides = least + (1 - least) * draws[:, :2]
    centres = (2 * draws[:, 2:4] - 1) * (1 - sides)
    if is_photograph:
        sides[:, 0] *= torch.where(draws[:, 4] < 0.5, -1, 1)
    moves = torch.cat([torch.diag_embed(sides), centres[..., None]], dim=2)
    grid = nn.functional.affine_grid(moves, list(images.shape), align_corners=False)
    return nn.functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
