"""Vectors from frozen encoders, computed once."""

import numpy as np

from .paths import CACHE

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
DINOV2 = "facebook/dinov2-small"


def minilm_vectors(texts: list[str]) -> np.ndarray:
    return _vectors(MINILM, texts, batch_size=64)


def dinov2_vectors(images: np.ndarray) -> np.ndarray:
    return _vectors(DINOV2, images, image_size=112)


def _vectors(model: str, rows: list[str] | np.ndarray, **settings: int) -> np.ndarray:
    # Imported late: most benchmarks run without torch.
    from unspur.neural._pretrained import PretrainedEncoder

    return PretrainedEncoder(model, cache=CACHE, **settings).transform(rows).astype(float)
