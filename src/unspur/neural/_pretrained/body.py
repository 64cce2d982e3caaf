"""A pretrained network as a body to fine-tune, and what a model file stores to rebuild it offline."""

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
from .._device import cpu_mixed_precision, full_precision
from .encoder import read_texts
from .image_steps import Preparation
from .pooling import pooled_patches, pooled_tokens
from .text_steps import Layer, as_module

_MIN_SCALE = 0.9  # Augmentation shrinks an image to no less than this, since size and position can be labels.
_CONVOLUTION_RATE, _TRANSFORMER_RATE = 3e-4, 4e-5  # The default learning rates.
_TEXT_BATCH_SIZE = 32


@record("tokens")
class Tokens:
    """Tokenises one column of texts, or a pair of columns, into a sparse matrix.

    An entry is the token's ID plus 1, so that 0 means padding. It is negated in the second text of a pair.
    """

    tokenizer: str  # It is serialised in the JSON format of the tokenizers library.
    most: int  # Texts are truncated to this many tokens.
    positions: tuple[int, ...]  # The positions of the text columns in the table.
    prefix: str
    poolings: tuple[str, ...]
    padding: int  # The ID of the padding token.
    lowers_case: bool = False
    unpooled: int = 0  # The pooling leaves out this many tokens at the start.
    layers: tuple[Layer, ...] = ()  # These follow the pooling, and are fine-tuned too.

    @cached_property
    def _tokenizer(self) -> Any:
        tokenizer = require("tokenizers", "pretrained").Tokenizer.from_str(self.tokenizer)
        tokenizer.no_padding()
        tokenizer.enable_truncation(self.most)
        return tokenizer

    def ids(self, table: Any) -> sparse.csr_matrix:
        assert has_columns(table)
        first, *second = (read_texts(column_at(table, at), "The model") for at in self.positions)
        texts = [
            [text.lower() if self.lowers_case else text for text in column]
            for column in (self.prefix + first, *second)
        ]
        rows = list(zip(*texts, strict=True)) if second else texts[0]
        values = [
            np.add(each.ids, 1) * (1 - 2 * np.minimum(each.type_ids, 1))
            for each in self._tokenizer.encode_batch(rows)
        ]
        columns = np.concatenate([np.arange(len(each)) for each in values])
        ends = np.cumsum([0, *map(len, values)])
        return sparse.csr_matrix(
            (np.concatenate(values).astype(np.float32), columns, ends), (len(rows), self.most)
        )


@record("backbone")
class Backbone:
    """All that is needed to rebuild a pretrained network offline, except for its weights."""

    name: str
    config: str  # It is serialised in the JSON format of transformers.
    width: int
    preparation: Preparation | None  # Only a model of images has one.
    tokens: Tokens | None  # Only a model of texts has one.

    def untrained(self) -> "PretrainedBody":
        transformers = require("transformers", "pretrained")
        try:
            config = transformers.AutoConfig.for_model(**portable_config(json.loads(self.config)))
            model = transformers.AutoModel.from_config(config, trust_remote_code=False)
        except (ValueError, TypeError) as error:
            raise UnspurError(
                f"This release of transformers cannot build {self.name}: {error} Upgrade it."
            ) from error
        return PretrainedBody(model.float(), self)


def portable_config(settings: dict[str, Any]) -> dict[str, Any]:
    """Drop local paths, and the settings that could make transformers download code."""
    return {
        name: portable_config(value) if isinstance(value, dict) else value
        for name, value in settings.items()
        if not name.startswith("_")
        and not name.endswith("_implementation")
        and name not in ("auto_map", "quantization_config")
    }


class PretrainedBody(nn.Module):
    """Takes images scaled to [0, 1], or the output of `Tokens.ids`."""

    augments = True  # Whether images are augmented in training.

    def __init__(self, model: Any, backbone: Backbone) -> None:
        super().__init__()
        self.model, self.backbone = model, backbone
        self.after_pooling = as_module(backbone.tokens.layers if backbone.tokens else ())
        # Standardising the features lets one learning rate for the head suit every model.
        self.standardise = nn.BatchNorm1d(backbone.width, affine=False)

    @property
    def learning_rate(self) -> float:
        has_attention = any("Attention" in type(each).__name__ for each in self.model.modules())
        return _TRANSFORMER_RATE if has_attention or self.backbone.tokens else _CONVOLUTION_RATE

    def forward(self, inputs: Tensor) -> Tensor:
        preparation = self.backbone.preparation
        if preparation is not None:
            images = preparation.resized(inputs)
            inputs = preparation.normalised(augmented(images) if self.training and self.augments else images)
        with cpu_mixed_precision(inputs.device) if self.training else nullcontext():
            pooled = self._embed_tokens(inputs) if preparation is None else pooled_patches(self.model, inputs)
        return self.standardise(self.after_pooling(pooled.float()))

    def _embed_tokens(self, ids: Tensor) -> Tensor:
        """Embed texts in batches of similar length, to minimise padding."""
        tokens, lengths = self.backbone.tokens, (ids != 0).sum(dim=1).clamp(min=1)
        assert tokens is not None
        order, parts = lengths.argsort(stable=True), []
        for rows in order.split(_TEXT_BATCH_SIZE // 2 if self.training else _TEXT_BATCH_SIZE):
            batch = ids[rows, : int(lengths[rows].max())].long()
            given = {
                "input_ids": torch.where(batch == 0, tokens.padding, batch.abs() - 1),
                "attention_mask": (batch != 0).long(),
            }
            if getattr(self.model.config, "type_vocab_size", 0) > 1:
                given["token_type_ids"] = (batch < 0).long()
            states = self.model(**given).last_hidden_state
            mask = given["attention_mask"].clone()
            mask[:, : tokens.unpooled] = 0
            parts.append(pooled_tokens(states, mask, tokens.poolings))
        return torch.cat(parts)[order.argsort()]


def augmented(images: Tensor) -> Tensor:
    """Shrink each image a little, and place it at random in its frame. Its edge pixels fill the margin.

    All of the image stays in view. A crop could cut off a finding at the edge, and a mirror swaps left and right.
    """
    draws = torch.rand(images.shape[0], 3, device=images.device)
    # These are the frame's sides and centre, in coordinates in which the image runs from -1 to 1.
    sides = 1 / (_MIN_SCALE + (1 - _MIN_SCALE) * draws[:, :1]).expand(-1, 2)
    centres = (2 * draws[:, 1:] - 1) * (sides - 1)
    transforms = torch.cat([torch.diag_embed(sides), centres[..., None]], dim=2)
    # In half precision, the grid would be wrong by up to a pixel.
    with full_precision(images.device):
        grid = nn.functional.affine_grid(transforms, list(images.shape), align_corners=False)
        return nn.functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
