"""A frozen pretrained network as a scikit-learn transformer."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin

from ..._api.settings import SavableEncoder, check_known
from ..._errors import UnspurError, listing, warn
from ..._progress import track
from .._checks import check_counts, choose_device
from . import networks
from .cache import RowCache, cache_folder
from .inputs import column_names, read_images, read_texts, row_key, text_columns
from .source import Source, locate

_RECIPE = 1  # In the cache's key. Raise it whenever the same row would get another embedding.


class PretrainedEncoder(SavableEncoder, TransformerMixin, BaseEstimator):
    """Embed images or texts with a frozen network. Only safetensors are read, and no remote code is run.

    Parameters
    ----------
    model : str or path
        A name on the Hugging Face hub, or a folder written by `save_pretrained`.
    image_size : int, optional
        Each image is resized whole to a square of this side. By default, to the model's own size.
    channel_axis : "auto", 1 or -1
        Where an array of images has its channels.
    columns : str or list of str, optional
        The columns of a data frame to embed. By default, those that hold free text at `fit`.
    batch_size : int
        The rows that go through the network at once.
    device : "auto", str or torch.device
        "auto" takes CUDA or Apple's GPU if there is one.
    cache : bool or path
        Where embeddings are kept. True is UNSPUR_CACHE if set, else the user's cache folder.

    Attributes
    ----------
    columns_ : list of str or None
        The text columns, if `fit` was given a data frame.
    revision_ : str
        The model's commit on the hub, or a digest of its folder.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        image_size: int | None = None,
        channel_axis: int | str = "auto",
        columns: str | Sequence[str] | None = None,
        batch_size: int = 32,
        device: Any = "auto",
        cache: bool | str | os.PathLike[str] = True,
    ) -> None:
        self.model = model
        self.image_size = image_size
        self.channel_axis = channel_axis
        self.columns = columns
        self.batch_size = batch_size
        self.device = device
        self.cache = cache

    def fit(self, X: Any, y: Any = None) -> Self:
        """Note the model's revision and a frame's text columns. Nothing is learnt."""
        self._check_settings()
        source = locate(self.model)
        rows = self._read(X, source)
        self.columns_ = text_columns(rows, self.columns) if isinstance(rows, pd.DataFrame) else None
        self.revision_ = source.revision
        return self

    def transform(self, X: Any) -> np.ndarray | pd.DataFrame:
        """Embed each image or text. No fit is needed.

        Returns
        -------
        float32 array of shape (n_rows, d), or data frame
            A data frame comes back with each text column replaced by d columns.
        """
        self._check_settings()
        fitted = getattr(self, "revision_", None)
        source = locate(self.model, fitted)
        if fitted not in (None, source.revision):
            warn(
                f"{source.name} is at revision {source.revision[:12]}, but the encoder was fitted at {fitted!s:.12}. "
                "Its embeddings, and predictions made from them, may be off. Restore that revision, or fit again."
            )
        rows = self._read(X, source)
        return (
            self._embed_frame(rows, source) if isinstance(rows, pd.DataFrame) else self._embed(rows, source)
        )

    def _to_settings(self) -> dict[str, Any]:
        """Plain values for a model file. The device and the cache's place belong to a computer, and are left out."""
        self._check_settings()
        source = locate(self.model, getattr(self, "revision_", None))
        return {
            "model": source.name if source.on_hub else str(source.folder),
            "image_size": None if self.image_size is None else int(self.image_size),
            "channel_axis": self.channel_axis
            if isinstance(self.channel_axis, str)
            else int(self.channel_axis),
            "columns": None if self.columns is None else column_names(self.columns),
            "batch_size": int(self.batch_size),
            "cache": bool(self.cache),
            "fitted_columns": getattr(self, "columns_", None),
            "revision": getattr(self, "revision_", source.revision),
        }

    @classmethod
    def _from_settings(cls, settings: Mapping[str, Any]) -> Self:
        """The encoder that `_to_settings` described. The model is not looked for until it is needed."""
        names = ("model", "image_size", "channel_axis", "columns", "batch_size")
        check_known(settings, (*names, "cache", "fitted_columns", "revision"), cls.__name__)
        try:
            encoder = cls(**{name: settings[name] for name in names}, cache=bool(settings["cache"]))
            columns = settings["fitted_columns"]
            encoder.columns_ = None if columns is None else column_names(columns)
            encoder.revision_ = str(settings["revision"])
        except (KeyError, TypeError) as error:
            raise UnspurError(f"The encoder's settings are incomplete ({error}). Save it again.") from error
        encoder._check_settings()
        return encoder

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.string = tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _check_settings(self) -> None:
        check_counts(self, "batch_size")
        check_counts(self, "image_size", words=(None,))
        cache_folder(self.cache)

    def _read(self, X: Any, source: Source) -> np.ndarray | pd.DataFrame:
        if not source.takes_text:
            return read_images(X, self.channel_axis, source.name)
        X = X.to_pandas() if hasattr(X, "to_pandas") else X
        return X if isinstance(X, pd.DataFrame) else read_texts(X, source.name)

    def _embed_frame(self, frame: pd.DataFrame, source: Source) -> pd.DataFrame:
        chosen = text_columns(frame, getattr(self, "columns_", None) or self.columns)
        blocks = []
        for position, name in enumerate(map(str, frame.columns)):
            block = frame.iloc[:, [position]].reset_index(drop=True)
            if name in chosen:
                vectors = self._embed(read_texts(block, source.name, f"column {name!r}"), source)
                block = pd.DataFrame(vectors).add_prefix(f"{name}_")
            blocks.append(block)
        embedded = pd.concat(blocks, axis="columns").set_axis(frame.index)
        if embedded.columns.has_duplicates:
            taken = listing(map(repr, embedded.columns[embedded.columns.duplicated()]))
            raise UnspurError(
                f"The embedding's columns need the names {taken}, which X has. Rename them in X."
            )
        return embedded

    def _embed(self, rows: np.ndarray, source: Source) -> np.ndarray:
        is_text = rows.ndim == 1
        size: Any = None if is_text or self.image_size is None else int(self.image_size)
        cache = RowCache(cache_folder(self.cache), row_key(f"{_RECIPE} {source.revision} {size}").hex()[:32])
        keys = [row_key(row) for row in rows]
        row_of = {key: row for row, key in enumerate(keys)}
        vectors = cache.read(list(row_of))
        pending = [row for key, row in row_of.items() if key not in vectors]
        if pending:
            if is_text:  # Texts of like length share a batch, so that little of it is padding.
                pending.sort(key=lambda row: len(rows[row]))
            network = networks.load(source, choose_device(self.device, trains=False))
            starts = range(0, len(pending), self.batch_size)
            for start in track(starts, "Encoding texts" if is_text else "Encoding images", len(starts)):
                batch = pending[start : start + self.batch_size]
                # A copy, since a view would keep the states of every patch alive.
                embedded = network.embed(rows[batch], size).copy()
                computed = {keys[row]: vector for row, vector in zip(batch, embedded, strict=True)}
                cache.write(computed)
                vectors.update(computed)
        return np.array([vectors[key] for key in keys], dtype=np.float32)


def encoder_from_settings(settings: Mapping[str, Any]) -> PretrainedEncoder:
    return PretrainedEncoder._from_settings(settings)
