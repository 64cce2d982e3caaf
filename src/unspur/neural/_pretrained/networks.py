"""A frozen network: loading it, and running it on one batch."""

from functools import lru_cache
from typing import Any

import numpy as np
import torch

from ..._data.images import full_scale
from ..._errors import UnspurError, listing, require
from .files import LOCAL, ModelFiles, loading
from .image_steps import Preparation
from .pooling import pooled_patches, pooled_tokens
from .text_steps import TextSteps, as_module

_DEFAULT_MAX_TOKENS = 512


# The cache is global, so that clones of an encoder share the weights and pickles do not contain them.
@lru_cache(maxsize=2)
def load_network(files: ModelFiles, device: str) -> "TextNetwork | ImageNetwork":
    files.fetch()
    return (TextNetwork if files.takes_text else ImageNetwork)(files, device)


class TextNetwork:
    def __init__(self, files: ModelFiles, device: str) -> None:
        self.name, self.model = files.name, load_model(files, device)
        self.tokenizer = load_tokenizer(files)

    def max_tokens(self, steps: TextSteps) -> int:
        positions = getattr(self.model.config, "max_position_embeddings", 0)
        # RoBERTa and its relatives number the tokens from just after the padding's position.
        table = getattr(getattr(self.model, "embeddings", None), "position_embeddings", None)
        if (padding := getattr(table, "padding_idx", None)) is not None:
            positions -= padding + 1
        stated = steps.max_tokens or self.tokenizer.model_max_length
        return min(stated, positions if positions > 0 else _DEFAULT_MAX_TOKENS)

    def unpooled_tokens(self, steps: TextSteps) -> int:
        """The number of tokens at the start of each text that the pooling leaves out."""
        if steps.pools_over_prefix or not steps.prefix:
            return 0
        return (
            len(self.tokenizer(steps.prefix.lower() if steps.lowers_case else steps.prefix)["input_ids"]) - 1
        )

    def embed(self, texts: np.ndarray, steps: TextSteps) -> np.ndarray:
        """`texts` may have two columns, for pairs."""
        first, *second = texts.reshape(len(texts), -1).T
        columns = [
            [text.lower() if steps.lowers_case else text for text in column]
            for column in (steps.prefix + first, *second)
        ]
        tokens = self.tokenizer(
            *columns, padding=True, truncation=True, max_length=self.max_tokens(steps), return_tensors="pt"
        ).to(self.model.device)
        mask = tokens["attention_mask"].clone()
        mask[:, : self.unpooled_tokens(steps)] = 0
        with torch.inference_mode():
            if mask.numel():
                pooled = pooled_tokens(self.model(**tokens).last_hidden_state, mask, steps.poolings).cpu()
            else:  # All texts are empty, and the tokenizer adds no special tokens.
                pooled = torch.zeros(len(texts), len(steps.poolings) * self.model.config.hidden_size)
            with loading(f"the steps of {self.name}"):
                return as_module(steps.layers)(pooled).numpy()


class ImageNetwork:
    def __init__(self, files: ModelFiles, device: str) -> None:
        self.name, self.model = files.name, load_model(files, device)

    def embed(self, images: np.ndarray, preparation: Preparation, legacy_pooling: bool = False) -> np.ndarray:
        scaled = torch.from_numpy(np.ascontiguousarray(images, dtype=np.float32) / full_scale(images.dtype))
        with torch.inference_mode():
            try:
                pixels = preparation.normalised(preparation.resized(scaled)).to(self.model.device)
                return pooled_patches(self.model, pixels, legacy_pooling).cpu().numpy()
            except (RuntimeError, ValueError) as error:
                raise UnspurError(
                    f"{self.name} failed on images of {preparation.size[0]} by {preparation.size[1]} pixels: {error} "
                    "Try another image_size, or a smaller batch_size."
                ) from error


def load_tokenizer(files: ModelFiles) -> Any:
    files.read_optional("tokenizer_config.json")  # This warns if the tokenizer may be left with its defaults.
    with loading(files.name):
        tokenizers = require("transformers", "pretrained").AutoTokenizer
        tokenizer = tokenizers.from_pretrained(files.folder, padding_side="right", **LOCAL)
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise UnspurError(f"{files.name} has no vocabulary. Save its tokenizer in the same folder.")
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token
    return tokenizer


def load_model(files: ModelFiles, device: str) -> Any:
    transformers = require("transformers", "pretrained")
    # Loading initialises unused layers at random, which must not advance the user's random state.
    with loading(files.name), torch.random.fork_rng(devices=[]):
        model, loading_info = transformers.AutoModel.from_pretrained(
            files.folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **LOCAL
        )
    missing = sorted(
        key for key in loading_info["missing_keys"] if "pooler." not in key and "mask_token" not in key
    )
    if missing:
        raise UnspurError(
            f"{files.name} has no weights for {listing(missing, 3)}, so its embeddings would be partly random. "
            "Get a fresh copy, or choose another model."
        )
    if hasattr(model.config, "mask_ratio"):
        model.config.mask_ratio = 0.0  # A masked autoencoder hides random patches even in evaluation.
    try:
        return model.to(device).eval()
    except RuntimeError as error:
        raise UnspurError(f"Cannot put {files.name} on {device}: {error}. Give device='cpu'.") from error
