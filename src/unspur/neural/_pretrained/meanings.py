"""Images or texts, and phrases, as unit vectors in one space. `Concepts` compares them."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from sklearn.preprocessing import normalize

from ..._data.images import full_scale
from ..._errors import UnspurError
from ..._progress import never_silent, reporting_to, track
from .._device import as_array, choose_device, inference_precision
from .._inputs import Examples, read_features
from .cache import RowCache, cache_folder
from .encoder import PretrainedEncoder, read_images, read_texts
from .files import ModelFiles, locate
from .image_steps import read_preparation
from .networks import load_model, load_tokenizer

# This is part of the cache's key. Raise it whenever the same row would get a different embedding.
_EMBEDDING_VERSION = 1
_BATCH_SIZE = 16
# A phrase is the mean of these captions. With SigLIP, the first alone sorted 87% of sketches and photographs correctly.
# The second sorted 95%, but named shortcuts less well.
_CAPTIONS = ("{}", "an image of {}")


def embed_texts(model: Any, texts: np.ndarray, phrases: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    files = locate(model)
    if "vision_config" in files.read("config.json") or not files.takes_text:
        raise UnspurError(
            f"{files.name} is a model of images, but the rows are texts. Choose a sentence encoder, such as "
            "sentence-transformers/all-MiniLM-L6-v2."
        )
    with never_silent():
        vectors = normalize(PretrainedEncoder(model).transform([*phrases, *texts]))
    return vectors[len(phrases) :], vectors[: len(phrases)]


def lazy_images(X: Any, channel_axis: int | str) -> Examples:
    """An array or a Dataset of images, of which only the rows that are fetched need be in memory."""
    images = read_features(X, channel_axis)
    if not isinstance(images, Examples) or len(images.item_shape) != 3:
        raise UnspurError(
            f"Concepts reads images or texts, but X has the shape {images.shape}. Give one of those."
        )
    return images


def embed_images(
    model: Any, fetch: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, phrases: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """`fetch` gives the images of some `rows`, with channels first."""
    files = locate(model)
    if not {"vision_config", "text_config"} <= set(files.read("config.json")):
        raise _not_for_images(files)
    preparation = read_preparation(files)

    def of_images(batch: np.ndarray) -> np.ndarray:
        scaled = torch.from_numpy(np.ascontiguousarray(batch, dtype=np.float32) / full_scale(batch.dtype))
        inputs = {"pixel_values": preparation.normalised(preparation.resized(scaled))}
        return _pooled(_load(files)[0], "get_image_features", inputs)

    def of_phrases(batch: np.ndarray) -> np.ndarray:
        network, tokenizer = _load(files)
        # SigLIP pools the last position, and was trained on texts that were padded to its full length.
        length = network.config.text_config.max_position_embeddings
        tokens = tokenizer(
            batch.tolist(), padding="max_length", truncation=True, max_length=length, return_tensors="pt"
        )
        return _pooled(network, "get_text_features", tokens)

    cache = RowCache(cache_folder(True), ["concepts", _EMBEDDING_VERSION, files.revision, vars(preparation)])
    with never_silent():
        # The phrases go first, so that a fault in the tokenizer shows before the long work.
        captions = read_texts([form.format(each) for form in _CAPTIONS for each in phrases], files.name)
        described = normalize(cache.embedded(captions, of_phrases, _BATCH_SIZE))
        starts, vectors = range(0, len(rows), _BATCH_SIZE), []
        for start in track(starts, "Comparing images with phrases", len(starts)):
            pixels = read_images(fetch(rows[start : start + _BATCH_SIZE]), 1, files.name)
            with reporting_to(lambda *_: None):
                vectors.append(cache.embedded(pixels, of_images, _BATCH_SIZE))
    return normalize(np.concatenate(vectors)), normalize(sum(np.split(described, len(_CAPTIONS))))


@lru_cache(maxsize=1)
def _load(files: ModelFiles) -> tuple[Any, Any]:
    network = load_model(files, choose_device("auto", trains=False))
    if not (hasattr(network, "get_image_features") and hasattr(network, "get_text_features")):
        raise _not_for_images(files)
    return network, load_tokenizer(files)


def _pooled(network: Any, method: str, inputs: Any) -> np.ndarray:
    with torch.inference_mode(), inference_precision(str(network.device)):
        output = getattr(network, method)(**{name: each.to(network.device) for name, each in inputs.items()})
    return as_array(output.pooler_output)


def _not_for_images(files: ModelFiles) -> UnspurError:
    return UnspurError(
        f"{files.name} cannot compare images with phrases. Choose a model like CLIP or SigLIP, such as "
        "google/siglip-base-patch16-224."
    )
