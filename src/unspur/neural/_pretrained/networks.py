"""Loading a frozen network, and running it on one batch."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from ..._data.images import full_scale
from ..._errors import UnspurError, listing, require
from ..._process_state import shared_by_threads
from .source import Source

_LOCAL = {"local_files_only": True, "trust_remote_code": False}
_BILINEAR = 2  # Pillow's code, as processors store it.
_TOKENS_IF_UNSTATED = 512


@lru_cache(maxsize=2)  # Held here, so that clones share the weights and pickles hold none.
def load(source: Source, device: str) -> "TextNetwork | ImageNetwork":
    with _quiet():
        source.fetch()
        return (TextNetwork if source.takes_text else ImageNetwork)(source, device)


class TextNetwork:
    def __init__(self, source: Source, device: str) -> None:
        self.model = _load_model(source, device)
        with _loading(source):
            tokenizers = require("transformers", "pretrained").AutoTokenizer
            self.tokenizer = tokenizers.from_pretrained(source.folder, padding_side="right", **_LOCAL)
        if len(self.tokenizer) <= len(self.tokenizer.all_special_ids):
            raise UnspurError(f"{source.name} has no vocabulary. Save its tokenizer in the same folder.")
        if self.tokenizer.pad_token is None:
            self.tokenizer.pad_token = self.tokenizer.eos_token
        positions = getattr(self.model.config, "max_position_embeddings", 0)
        self.most_tokens = min(
            source.read("sentence_bert_config.json").get("max_seq_length") or self.tokenizer.model_max_length,
            positions if positions > 0 else _TOKENS_IF_UNSTATED,
        )
        self.unit_length = any(step["type"].endswith("Normalize") for step in source.read("modules.json"))

    def embed(self, texts: np.ndarray, image_size: None) -> np.ndarray:
        tokens = self.tokenizer(
            list(texts), padding=True, truncation=True, max_length=self.most_tokens, return_tensors="pt"
        ).to(self.model.device)
        mask = tokens["attention_mask"][..., None]
        if not mask.numel():  # Empty texts, and a tokenizer that adds no marks.
            return np.zeros((len(texts), self.model.config.hidden_size), dtype=np.float32)
        with torch.inference_mode():
            mean = (self.model(**tokens).last_hidden_state * mask).sum(dim=1) / mask.sum(dim=1).clamp(min=1)
            return (torch.nn.functional.normalize(mean) if self.unit_length else mean).cpu().numpy()


class ImageNetwork:
    def __init__(self, source: Source, device: str) -> None:
        self.name = source.name
        self.model = _load_model(source, device)
        # Read, not run: the processor itself would crop, and round the pixels to 8 bits.
        self.processor = source.read("preprocessor_config.json")
        if self.processor.get("do_normalize", True) and not {"image_mean", "image_std"} <= set(
            self.processor
        ):
            raise UnspurError(
                f"{source.name} has no preprocessor_config.json with image_mean and image_std, so the scale of "
                "its pixels is unknown. Save its image processor in the same folder."
            )
        flexible = "interpolate_pos_encoding" in inspect.signature(self.model.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if flexible else {}

    def embed(self, images: np.ndarray, image_size: int | None) -> np.ndarray:
        size = (image_size, image_size) if image_size else self._own_size()
        with torch.inference_mode():
            try:
                output = self.model(pixel_values=self._pixels(images, size), **self.options)
            except (RuntimeError, ValueError) as error:
                raise UnspurError(
                    f"{self.name} failed on images of {size[0]} by {size[1]} pixels: {error} "
                    "Try another image_size, or a smaller batch_size."
                ) from error
            return self._pooled(output).cpu().numpy()

    def _own_size(self) -> tuple[int, int]:
        cropped = self.processor.get("do_center_crop") and self.processor.get("crop_size")
        size = cropped or self.processor.get("size") or getattr(self.model.config, "image_size", 224)
        if isinstance(size, dict):
            size = size.get("shortest_edge") or (size["height"], size["width"])
        return (size, size) if isinstance(size, int) else (size[0], size[1])

    def _pixels(self, images: np.ndarray, size: tuple[int, int]) -> Any:
        without_alpha = images[:, :3] if images.shape[1] >= 3 else images[:, :1]
        scaled = np.ascontiguousarray(without_alpha, dtype=np.float32) / full_scale(images.dtype)
        mode = "bilinear" if self.processor.get("resample") == _BILINEAR else "bicubic"
        pixels = torch.nn.functional.interpolate(torch.from_numpy(scaled), size, mode=mode, antialias=True)
        grey_model = getattr(self.model.config, "num_channels", 3) == 1
        pixels = (pixels.mean(dim=1, keepdim=True) if grey_model else pixels.expand(-1, 3, -1, -1)).clamp(
            0, 1
        )
        pixels = pixels * 255
        if self.processor.get("do_rescale", True):
            pixels = pixels * self.processor.get("rescale_factor", 1 / 255)
        if self.processor.get("do_normalize", True):
            mean, std = (
                torch.tensor(self.processor[key]).view(-1, 1, 1) for key in ("image_mean", "image_std")
            )
            pixels = (pixels - mean) / std
        return pixels.to(self.model.device)

    def _pooled(self, output: Any) -> Any:
        # A pooler with weights of its own is a head, which many checkpoints leave untrained.
        has_head = any(name.startswith("pooler.") for name, _ in self.model.named_parameters())
        if not has_head and getattr(output, "pooler_output", None) is not None:
            return output.pooler_output.flatten(1)
        states = output.last_hidden_state
        return states[:, 0] if states.ndim == 3 else states.mean(dim=(2, 3))


def _load_model(source: Source, device: str) -> Any:
    transformers = require("transformers", "pretrained")
    # Loading draws random numbers for unused layers, which must not move the user's own stream.
    with _loading(source), torch.random.fork_rng(devices=[]):
        model, found = transformers.AutoModel.from_pretrained(
            source.folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **_LOCAL
        )
    missing = sorted(key for key in found["missing_keys"] if "pooler." not in key and "mask_token" not in key)
    if missing:
        raise UnspurError(
            f"{source.name} has no weights for {listing(missing, 3)}, so its embeddings would be partly random. "
            "Get a fresh copy, or choose another model."
        )
    if hasattr(model.config, "mask_ratio"):
        model.config.mask_ratio = 0.0  # A masked autoencoder hides random patches even in evaluation.
    try:
        return model.to(device).eval()
    except RuntimeError as error:
        raise UnspurError(f"Cannot put {source.name} on {device}: {error}. Give device='cpu'.") from error


@contextmanager
def _loading(source: Source) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # transformers, tokenizers and safetensors share no narrower class.
        reason = str(error).strip().partition("\n")[0]
        raise UnspurError(
            f"Cannot load {source.name}: {reason} It must be whole, and of an architecture built into "
            "transformers, since code that comes with a model is never run."
        ) from error


@shared_by_threads
@contextmanager
def _quiet() -> Iterator[None]:
    """Silence transformers and the hub's progress bars, and then put them back as they were."""
    logging = require("transformers", "pretrained").logging
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
