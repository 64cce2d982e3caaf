"""A frozen pretrained network as a scikit-learn transformer."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError

from ..._data.encoder import FeatureEncoder
from ..._data.images import as_images, full_scale
from ..._data.table import as_table
from ..._errors import UnspurError, listing, no_such_column, warn
from ..._estimators.settings import SavableEncoder, check_known
from ..._types import ArrayLike, Features
from .._device import Device, choose_device
from .._inputs import ChannelAxis
from .._saved_settings import saved_as
from .._settings import check_integers
from .cache import RowCache, cache_folder
from .files import ModelFiles, locate
from .image_steps import Preparation, read_preparation
from .networks import load_network
from .old_steps import old_preparation, old_text_steps
from .text_steps import TextSteps, read_text_steps

Steps = Preparation | TextSteps  # All that is done before and after the network.

# This is part of the cache's key. Raise it whenever the same row would get a different embedding.
_EMBEDDING_VERSION = 3

_RANGE_TOLERANCE = 1e-3  # Resizing and filters leave floats just outside their range.


@saved_as("pretrained")
class PretrainedEncoder(SavableEncoder, TransformerMixin, BaseEstimator):
    """A pretrained network for images or texts. Only safetensors are read, and no remote code is run.

    As a transformer, or as the `encoder` of `NuRDClassifier`, it is frozen. As the `network` of
    `NeuralNuRDClassifier` or `NeuralNuRDRegressor`, it is fine-tuned.

    Parameters
    ----------
    model : str or path
        A name on the Hugging Face hub, or a folder written by `save_pretrained`.
    image_size : int, optional
        Images are resized to a square of this side, without cropping. By default, to the model's own size.
    channel_axis : "auto", 1 or -1
        The axis of the images' channels.
    columns : str or list of str, optional
        The columns of a data frame to embed. By default, those that hold free text at `fit`.
    batch_size : int
        The number of rows in each forward pass.
    device : "auto", str or torch.device
        "auto" uses CUDA or Apple's GPU if one is available.
    cache : bool or path
        The folder in which embeddings are cached. True means UNSPUR_CACHE if it is set, or else the user's cache
        folder.
    as_pair : bool
        If there are two text columns, also embed them as a sentence pair, such as a premise and its hypothesis. A
        fine-tuned network always reads two columns as a pair.
    last_blocks : int, optional
        Fine-tune only this many of the last layers or stages. By default, the whole network is fine-tuned.

    Attributes
    ----------
    columns_ : list of str or None
        The text columns, if `fit` was given a data frame.
    revision_ : str
        The model's commit on the hub, or a hash of its folder.
    """

    # Version 0.1.0 pooled hidden states differently. A model that was trained on its embeddings needs the same.
    _legacy_pooling = False
    _has_old_steps = False  # This is true of an encoder from a model file that stored no steps.
    _fitted_steps: Steps | None = None
    _fitted_names: list[str] | None = None  # These are all the columns of the frame that `fit` was given.

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        image_size: int | None = None,
        channel_axis: ChannelAxis = "auto",
        columns: str | Sequence[str] | None = None,
        batch_size: int = 32,
        device: Device = "auto",
        cache: bool | str | os.PathLike[str] = True,
        as_pair: bool = False,
        last_blocks: int | None = None,
    ) -> None:
        self.model = model
        self.image_size = image_size
        self.channel_axis = channel_axis
        self.columns = columns
        self.batch_size = batch_size
        self.device = device
        self.cache = cache
        self.as_pair = as_pair
        self.last_blocks = last_blocks

    def fit(self, X: Features, y: ArrayLike | None = None) -> Self:
        """Record the model's revision, its own steps and a frame's text columns. No weights are trained."""
        self._check_settings()
        files = locate(self.model)
        rows = self._read(X, files)
        self.columns_ = text_columns(rows, self.columns) if isinstance(rows, pd.DataFrame) else None
        self._fitted_names = list(map(str, rows.columns)) if isinstance(rows, pd.DataFrame) else None
        self.revision_, self._fitted_steps = files.revision, _read_steps(files)
        self._has_old_steps = self._legacy_pooling = False
        return self

    def transform(self, X: Features) -> np.ndarray | pd.DataFrame:
        """Embed each image or text. No fit is needed.

        Returns
        -------
        float32 array of shape (n_rows, d), or data frame
            A data frame comes back with each text column replaced by d columns.
        """
        self._check_settings()
        fitted = getattr(self, "revision_", None)
        files = locate(self.model, fitted)
        if fitted not in (None, files.revision):
            warn(
                f"{files.name} is at revision {files.revision[:12]}, but the encoder was fitted at {fitted!s:.12}. "
                "Its embeddings, and predictions made from them, may be wrong. Restore that revision, or fit again."
            )
        rows = self._read(X, files)
        if not isinstance(rows, pd.DataFrame):
            return self._embed(rows, files)
        # Under `set_output`, scikit-learn names the columns by position, so they keep the order of the fit.
        names = list(map(str, rows.columns))
        if self._fitted_names and sorted(names) == sorted(self._fitted_names):
            rows = rows.iloc[:, list(map(names.index, self._fitted_names))]
        return self._embed_frame(rows, files)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """The names of the columns that `transform` gives. `input_features` is ignored."""
        if not hasattr(self, "revision_") or (self.columns_ and not self._fitted_names):
            raise NotFittedError("The encoder's columns depend on X. Call fit first.")
        # Only the network knows its width, so a blank row is embedded.
        files = locate(self.model, self.revision_)
        if self._fitted_names:
            frame = self._embed_frame(pd.DataFrame("", index=[0], columns=self._fitted_names), files)
            return frame.columns.to_numpy(dtype=object)
        blank = np.array([""], dtype=object) if files.takes_text else np.zeros((1, 1, 1, 1), dtype=np.uint8)
        width = self._embed(blank, files).shape[1]
        return np.array([f"pretrainedencoder{at}" for at in range(width)], dtype=object)

    def _to_settings(self) -> dict[str, Any]:
        """Plain values for a model file. The device and the cache's folder depend on the machine, and are left out."""
        self._check_settings()
        files, axis = locate(self.model, getattr(self, "revision_", None)), self.channel_axis
        return {
            "model": files.name if files.on_hub else str(files.folder),
            "image_size": None if self.image_size is None else int(self.image_size),
            "channel_axis": axis if isinstance(axis, str) else int(axis),
            "columns": None if self.columns is None else _column_names(self.columns),
            "batch_size": int(self.batch_size),
            "cache": bool(self.cache),
            "fitted_columns": getattr(self, "columns_", None),
            "revision": getattr(self, "revision_", files.revision),
            "as_pair": bool(self.as_pair),
            "as_first_released": self._legacy_pooling,
            "steps": vars(self._steps(files)),
        }

    def _steps(self, files: ModelFiles) -> Steps:
        """A fitted encoder keeps its steps, since another computer may have more or fewer of the model's files."""
        if self._has_old_steps:
            return old_text_steps(files) if files.takes_text else old_preparation(files)
        fitted = self._fitted_steps
        return fitted if fitted and isinstance(fitted, TextSteps) == files.takes_text else _read_steps(files)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.string = tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _check_settings(self) -> None:
        check_integers(self, "batch_size")
        check_integers(self, "image_size", "last_blocks", choices=(None,))
        cache_folder(self.cache)

    def _read(self, X: Any, files: ModelFiles) -> np.ndarray | pd.DataFrame:
        if not files.takes_text:
            return read_images(X, self.channel_axis, files.name)
        X = X.to_pandas() if hasattr(X, "to_pandas") else X
        return X if isinstance(X, pd.DataFrame) else read_texts(X, files.name)

    def _embed_frame(self, frame: pd.DataFrame, files: ModelFiles) -> pd.DataFrame:
        chosen = text_columns(frame, getattr(self, "columns_", None) or self.columns)
        blocks = []
        for position, name in enumerate(map(str, frame.columns)):
            block = frame.iloc[:, [position]].reset_index(drop=True)
            if name in chosen:
                vectors = self._embed(read_texts(block, files.name, f"column {name!r}"), files)
                block = pd.DataFrame(vectors).add_prefix(f"{name}_")
            blocks.append(block)
        if self.as_pair and len(chosen) == 2:
            pairs = _read_text_columns(frame, chosen, files.name)
            first, second = (self._embed(texts, files) for texts in pairs.T)
            norms = np.sqrt(np.square(first).sum(axis=1) * np.square(second).sum(axis=1))
            cosine = (first * second).sum(axis=1) / norms.clip(1e-12)
            together = pd.DataFrame(self._embed(pairs, files)).assign(likeness=cosine)
            blocks.append(together.add_prefix(f"{'+'.join(chosen)}_"))
        embedded = pd.concat(blocks, axis="columns").set_axis(frame.index)
        if embedded.columns.has_duplicates:
            taken = listing(map(repr, embedded.columns[embedded.columns.duplicated()]))
            raise UnspurError(
                f"The embedding's columns need the names {taken}, which X has. Rename them in X."
            )
        return embedded

    def _embed(self, rows: np.ndarray, files: ModelFiles) -> np.ndarray:
        steps = self._steps(files)
        if isinstance(steps, Preparation):
            steps = steps.at_size(self.image_size)
        elif self._legacy_pooling:
            steps = replace(steps, prefix="", poolings=("mean",))
        options = {} if isinstance(steps, TextSteps) else {"legacy_pooling": self._legacy_pooling}

        def embed(batch: np.ndarray) -> np.ndarray:
            network: Any = load_network(files, choose_device(self.device, trains=False))
            return network.embed(batch, steps, **options)

        settings = [_EMBEDDING_VERSION, files.revision, self._legacy_pooling, vars(steps)]
        return RowCache(cache_folder(self.cache), settings).embedded(rows, embed, self.batch_size)


def encoder_from_settings(settings: Mapping[str, Any]) -> PretrainedEncoder:
    """The encoder that `_to_settings` described. The model's files are not opened until they are needed."""
    names = ("model", "image_size", "channel_axis", "columns", "batch_size")
    check_known(
        settings,
        (*names, "cache", "fitted_columns", "revision", "as_pair", "as_first_released", "steps"),
        PretrainedEncoder.__name__,
    )
    try:
        encoder = PretrainedEncoder(**{name: settings[name] for name in names}, cache=bool(settings["cache"]))
        columns = settings["fitted_columns"]
        encoder.columns_ = None if columns is None else _column_names(columns)
        encoder.revision_ = str(settings["revision"])
        encoder.as_pair = bool(settings["as_pair"])
        encoder._legacy_pooling = bool(settings["as_first_released"])
        encoder._has_old_steps = "steps" not in settings
        encoder._fitted_steps = _restored_steps(settings["steps"]) if "steps" in settings else None
    except (KeyError, TypeError) as error:
        raise UnspurError(f"The encoder's settings are incomplete ({error}). Save it again.") from error
    encoder._check_settings()
    return encoder


def _read_steps(files: ModelFiles) -> Steps:
    return read_text_steps(files) if files.takes_text else read_preparation(files)


def _restored_steps(saved: Mapping[str, Any]) -> Steps:
    kind = TextSteps if "poolings" in saved else Preparation
    check_known(saved, [field.name for field in fields(kind)], PretrainedEncoder.__name__)
    return kind(**saved)


def read_images(X: Any, channel_axis: int | str, model: str) -> np.ndarray:
    first = next(iter(X), None) if isinstance(X, list | tuple | np.ndarray) and np.iterable(X) else X
    if isinstance(first, str | pd.Series | pd.DataFrame):
        raise UnspurError(
            f"{model} encodes images, but X holds text or a table. Give an array of pixels, "
            "or a text model such as sentence-transformers/all-MiniLM-L6-v2."
        )
    images = as_images(X, channel_axis)
    if images.shape[1] > 4:
        raise UnspurError(
            f"The images have {images.shape[1]} channels, but {model} takes grey or colour. Keep 1 or 3."
        )
    low, high = float(images.min()), float(images.max())
    if not np.isfinite([low, high]).all():
        raise UnspurError("Some pixels are NaN or infinite, and cannot be encoded. Fill them in first.")
    # Guessing the range from the values would make a row's embedding depend on the other rows.
    if low < -_RANGE_TOLERANCE or high > full_scale(images.dtype) + _RANGE_TOLERANCE:
        raise UnspurError(
            f"The pixels are {images.dtype} from {low:g} to {high:g}, so their full scale is unknown. "
            "Scale them to run from 0 to 1, or give uint8 or uint16."
        )
    return images


def read_texts(X: Any, model: str, what: str = "X") -> np.ndarray:
    """A flat array of strings, in which a missing text is empty."""
    shape = getattr(X, "shape", ())
    if len(shape) > 2 or (isinstance(X, list | tuple) and X and np.ndim(X[0]) > 1):
        raise UnspurError(
            f"{model} encodes text, but X looks like images. Choose an image model such as facebook/dinov2-small."
        )
    cells = np.array(X, dtype=object)
    if cells.ndim == 2 and cells.shape[1] == 1:
        cells = cells[:, 0]
    if cells.ndim != 1 or not len(cells):
        raise UnspurError(
            f"{model} encodes text, but {what} has shape {cells.shape}. "
            "Give a list of one or more strings, or a data frame."
        )
    cells[pd.isna(cells)] = ""
    for row, cell in enumerate(cells):
        if not isinstance(cell, str | bytes):
            raise UnspurError(f"{model} encodes text, but row {row} of {what} is {cell!r:.40}. Give strings.")
        # Tokenizers refuse the lone surrogates that a badly decoded file leaves.
        cells[row] = (cell.encode(errors="replace") if isinstance(cell, str) else cell).decode(
            errors="replace"
        )
    return cells


def _read_text_columns(frame: pd.DataFrame, columns: Sequence[str], model: str) -> np.ndarray:
    names = list(map(str, frame.columns))
    return np.column_stack(
        [read_texts(frame.iloc[:, [names.index(name)]], model, f"column {name!r}") for name in columns]
    )


def text_columns(frame: pd.DataFrame, columns: str | Sequence[str] | None) -> list[str]:
    """The names, as strings, of the columns asked for, or else of those that hold free text."""
    as_table(frame)
    names = [str(label) for label in frame.columns]
    if columns is None:
        chosen = [
            name for name, kind in zip(names, FeatureEncoder.fit(frame).kinds, strict=True) if kind == "text"
        ]
    else:
        chosen = _column_names(columns)
    if not chosen:
        raise UnspurError(
            "No column of X was taken as free text, so there is nothing to encode. Give columns=[...]."
        )
    for name in chosen:
        if name not in names:
            raise no_such_column(name, names, "text column")
    return chosen


def _column_names(columns: Any) -> list[str]:
    return [str(name) for name in (columns if pd.api.types.is_list_like(columns) else [columns])]
