"""A frozen network: finding its files and their revision, loading it, and running it on one batch."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..._data.images import full_scale
from ..._errors import UnspurError, listing, require
from ..._io.outputs import check_input
from ..._process_state import shared_by_threads
from .pooling import Preparation, pooled_patches, pooled_tokens, read_poolings

_WEIGHTS, _SHARD_INDEX = "model.safetensors", "model.safetensors.index.json"
_FILE_PATTERNS = ["*.json", "*.txt", "*.model", "*.codes", _WEIGHTS, "model-*.safetensors"]

_LOCAL = {"local_files_only": True, "trust_remote_code": False}
_BILINEAR = 2  # Image processors store Pillow's code for the resampling filter.
_DEFAULT_MAX_TOKENS = 512


@dataclass(frozen=True)
class ModelFiles:
    name: str
    folder: Path  # For a hub model, it may hold only config.json until `fetch`.
    revision: str  # The hub's commit, or a digest of a local folder's files.
    on_hub: bool

    def read(self, file: str) -> Any:
        """The content of one of the model's JSON files, or {} if it has no such file."""
        try:
            return json.loads((self.folder / file).read_bytes())
        except FileNotFoundError:
            return {}
        except (OSError, ValueError) as error:
            raise UnspurError(f"Cannot read {file} of {self.name}: {error}. Get a fresh copy.") from error

    @property
    def takes_text(self) -> bool:
        config = self.read("config.json")
        if isinstance(config, dict) and not config.get("is_encoder_decoder"):
            if config.keys() & {"num_channels", "image_size", "patch_size"}:
                return False
            if "vocab_size" in config and not config.keys() & {"vision_config", "conv_kernel"}:
                return True
        raise UnspurError(
            f"{self.name} is not an encoder of images alone or of text alone. "
            "Choose one such as facebook/dinov2-small or sentence-transformers/all-MiniLM-L6-v2."
        )

    def fetch(self) -> None:
        """Download any missing files, and refuse weights that would have to be unpickled."""
        if self.on_hub:
            hub = require("huggingface_hub", "pretrained")
            try:
                hub.snapshot_download(
                    self.name, revision=self.revision, allow_patterns=_FILE_PATTERNS, ignore_patterns=["*/*"]
                )
                for step in self.read("modules.json"):
                    if step["type"].endswith("Pooling"):
                        hub.hf_hub_download(self.name, f"{step['path']}/config.json", revision=self.revision)
            except Exception as error:  # The client lets its HTTP library's own errors through.
                if not self._has_weights():
                    raise _hub_error(self.name, error) from error
        # Each of these settings can make transformers load a file that is not safetensors.
        named = [self.read("config.json").get("transformers_weights") or _WEIGHTS]
        named += self.read(_SHARD_INDEX).get("weight_map", {}).values()
        redirected = (self.folder / "adapter_config.json").exists()
        if redirected or not self._has_weights() or not all(str(n).endswith(".safetensors") for n in named):
            raise UnspurError(
                f"{self.name} does not hold all its weights as safetensors, and other formats can run code as "
                "they load. If you trust it, load it with transformers, call save_pretrained, and give that folder."
            )

    def _has_weights(self) -> bool:
        return (self.folder / _WEIGHTS).is_file() or (self.folder / _SHARD_INDEX).is_file()


def locate(model: object, revision: str | None = None) -> ModelFiles:
    """Find a model's files. For a hub model, try `revision`, then the downloaded copy, then the latest."""
    if not isinstance(model, str | os.PathLike) or not os.fspath(model):
        raise UnspurError(f"model is {model!r}. Give a name on the Hugging Face hub, or a folder.")
    name = os.fspath(model)
    folder = Path(name).expanduser()
    if folder.is_dir():
        if not (folder / "config.json").is_file():
            raise UnspurError(f"{name} has no config.json. Give a folder written by save_pretrained.")
        check_input(folder)
        return ModelFiles(name, folder.resolve(), _digest_folder(folder.resolve()), on_hub=False)
    if not isinstance(model, str) or folder.is_absolute() or name.startswith(".") or name.count("/") > 1:
        raise UnspurError(f"There is no folder {name}. Give a model's folder, or its name on the hub.")
    config = _hub_config(name, revision)
    check_input(config.parent)
    return ModelFiles(name, config.parent, config.parent.name, on_hub=True)


def _hub_config(name: str, revision: str | None) -> Path:
    download = require("huggingface_hub", "pretrained").hf_hub_download
    if revision:
        with suppress(Exception):
            return Path(download(name, "config.json", revision=revision))
    with suppress(OSError, ValueError):
        return Path(download(name, "config.json", local_files_only=True))
    try:
        return Path(download(name, "config.json"))
    except Exception as error:
        raise _hub_error(name, error) from error


def _hub_error(name: str, error: Exception) -> UnspurError:
    statuses = {getattr(getattr(e, "response", None), "status_code", None) for e in (error, error.__cause__)}
    invalid = require("huggingface_hub.errors", "pretrained").HFValidationError
    if statuses & {401, 403, 404} or isinstance(error, invalid):
        return UnspurError(
            f"{name!r} is neither a folder nor a model that you can access on the Hugging Face hub. "
            "Check the spelling; for a private or gated model, run: hf auth login"
        )
    return UnspurError(
        f"{name!r} is not on this computer, and could not be downloaded ({type(error).__name__}). "
        "Check the network and the free disk space, or give a folder that holds the model."
    )


def _digest_folder(folder: Path) -> str:
    digests = []
    try:
        for path in sorted(folder.iterdir()):
            if path.is_file() and any(map(path.match, [*_FILE_PATTERNS, "*.safetensors"])):
                stat = path.stat()
                digests.append(
                    (path.name, _digest_file(path, (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)))
                )
    except OSError as error:
        raise UnspurError(f"Cannot read the model in {folder}: {error}. Check its permissions.") from error
    return hashlib.sha256(json.dumps(digests).encode()).hexdigest()


@lru_cache(maxsize=256)
def _digest_file(path: Path, stamp: tuple[int, ...]) -> str:
    """Hash a file. `stamp` is part of the cache's key, so a changed file is hashed again."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


# The cache is global, so that clones of an encoder share the weights and pickles do not contain them.
@lru_cache(maxsize=2)
def load_network(files: ModelFiles, device: str) -> "TextNetwork | ImageNetwork":
    with _silenced():
        files.fetch()
        return (TextNetwork if files.takes_text else ImageNetwork)(files, device)


class TextNetwork:
    def __init__(self, files: ModelFiles, device: str) -> None:
        self.model = _load_model(files, device)
        with _explaining_errors(files):
            tokenizers = require("transformers", "pretrained").AutoTokenizer
            self.tokenizer = tokenizers.from_pretrained(files.folder, padding_side="right", **_LOCAL)
        if len(self.tokenizer) <= len(self.tokenizer.all_special_ids):
            raise UnspurError(f"{files.name} has no vocabulary. Save its tokenizer in the same folder.")
        if self.tokenizer.pad_token is None:
            self.tokenizer.pad_token = self.tokenizer.eos_token
        positions = getattr(self.model.config, "max_position_embeddings", 0)
        self.max_tokens = min(
            files.read("sentence_bert_config.json").get("max_seq_length") or self.tokenizer.model_max_length,
            positions if positions > 0 else _DEFAULT_MAX_TOKENS,
        )
        # A sentence-transformers model lists its pooling and normalisation in modules.json.
        steps = {step["type"].rpartition(".")[2]: step.get("path", "") for step in files.read("modules.json")}
        self.unit_length = "Normalize" in steps
        pooling = files.read(f"{Path(steps['Pooling']).name}/config.json") if "Pooling" in steps else {}
        self.poolings = read_poolings(pooling, files.name)
        self.pools_over_prefix = pooling.get("include_prompt", True)
        prompts = files.read("config_sentence_transformers.json")
        self.prefix = (prompts.get("prompts") or {}).get(prompts.get("default_prompt_name"), "")

    def embed(self, texts: np.ndarray, image_size: None, legacy_pooling: bool = False) -> np.ndarray:
        """`texts` may have two columns, for pairs."""
        prefix, poolings = ("", ("mean",)) if legacy_pooling else (self.prefix, self.poolings)
        first, *second = texts.reshape(len(texts), -1).T
        tokens = self.tokenizer(
            [prefix + text for text in first],
            *map(list, second),
            padding=True,
            truncation=True,
            max_length=self.max_tokens,
            return_tensors="pt",
        ).to(self.model.device)
        mask = tokens["attention_mask"].clone()
        if not mask.numel():  # All texts are empty, and the tokenizer adds no special tokens.
            return np.zeros((len(texts), len(poolings) * self.model.config.hidden_size), dtype=np.float32)
        if prefix and not self.pools_over_prefix:
            mask[:, : len(self.tokenizer(prefix)["input_ids"]) - 1] = 0
        with torch.inference_mode():
            pooled = pooled_tokens(self.model(**tokens).last_hidden_state, mask, poolings)
            return (torch.nn.functional.normalize(pooled) if self.unit_length else pooled).cpu().numpy()


class ImageNetwork:
    def __init__(self, files: ModelFiles, device: str) -> None:
        self.name = files.name
        self.model = _load_model(files, device)
        # Only the processor's settings are used. Running it would crop the images and round them to 8 bits.
        self.processor = files.read("preprocessor_config.json")
        if self.processor.get("do_normalize", True) and not {"image_mean", "image_std"} <= set(
            self.processor
        ):
            raise UnspurError(
                f"{files.name} has no preprocessor_config.json with image_mean and image_std, so the scale of "
                "its pixels is unknown. Save its image processor in the same folder."
            )

    def preparation(self, image_size: int | None) -> Preparation:
        processor, size = self.processor, (image_size, image_size) if image_size else self._default_size()
        # The processor rescales 8-bit pixels to [0, max_value], but these pixels are in [0, 1].
        rescale = processor.get("rescale_factor", 1 / 255) if processor.get("do_rescale", True) else 1
        max_value = 255 * rescale
        mean, std = (
            np.ravel(processor[key]) if processor.get("do_normalize", True) else np.full(1, unchanged)
            for key, unchanged in (("image_mean", 0.0), ("image_std", 1.0))
        )
        mode = "bilinear" if processor.get("resample") == _BILINEAR else "bicubic"
        channels = 1 if getattr(self.model.config, "num_channels", 3) == 1 else 3
        return Preparation(size, mode, channels, mean / max_value, std / max_value)

    def embed(self, images: np.ndarray, image_size: int | None, legacy_pooling: bool = False) -> np.ndarray:
        preparation = self.preparation(image_size)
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

    def _default_size(self) -> tuple[int, int]:
        cropped = self.processor.get("do_center_crop") and self.processor.get("crop_size")
        size = cropped or self.processor.get("size") or getattr(self.model.config, "image_size", 224)
        if isinstance(size, dict):
            size = size.get("shortest_edge") or (size["height"], size["width"])
        return (size, size) if isinstance(size, int) else (size[0], size[1])


def _load_model(files: ModelFiles, device: str) -> Any:
    transformers = require("transformers", "pretrained")
    # Loading initialises unused layers at random, which must not advance the user's random state.
    with _explaining_errors(files), torch.random.fork_rng(devices=[]):
        model, loading_info = transformers.AutoModel.from_pretrained(
            files.folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **_LOCAL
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


@contextmanager
def _explaining_errors(files: ModelFiles) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # transformers, tokenizers and safetensors share no narrower class.
        reason = str(error).strip().partition("\n")[0]
        raise UnspurError(
            f"Cannot load {files.name}: {reason} Its files must be complete, and of an architecture built into "
            "transformers, since code that comes with a model is never run."
        ) from error


@shared_by_threads
@contextmanager
def _silenced() -> Iterator[None]:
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
