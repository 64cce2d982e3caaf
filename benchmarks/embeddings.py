"""Sentence vectors from a frozen encoder, computed once."""

import hashlib
import io
import json

import numpy as np

from .paths import CACHE, write_atomically

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
_BATCH = 64


def minilm_vectors(texts: list[str]) -> np.ndarray:
    digest = hashlib.sha256(json.dumps([MINILM, texts]).encode()).hexdigest()[:16]
    path = CACHE / f"minilm-{digest}.npy"
    if not path.exists():
        buffer = io.BytesIO()
        np.save(buffer, _encode(texts))
        write_atomically(path, buffer.getvalue())
    return np.load(path).astype(float)


def _encode(texts: list[str]) -> np.ndarray:
    import torch
    from transformers import AutoModel, AutoTokenizer

    tokenizer, model = AutoTokenizer.from_pretrained(MINILM), AutoModel.from_pretrained(MINILM).eval()
    # Texts of like length share a batch, so that little of it is padding.
    order = np.argsort([len(text) for text in texts], kind="stable")
    vectors = np.empty((len(texts), model.config.hidden_size), dtype=np.float32)
    for rows in np.split(order, range(_BATCH, len(texts), _BATCH)):
        batch = [texts[row] for row in rows]
        tokens = tokenizer(batch, padding=True, truncation=True, max_length=256, return_tensors="pt")
        with torch.inference_mode():
            summed = (model(**tokens).last_hidden_state * tokens["attention_mask"][..., None]).sum(dim=1)
            vectors[rows] = torch.nn.functional.normalize(summed).numpy()
    return vectors
