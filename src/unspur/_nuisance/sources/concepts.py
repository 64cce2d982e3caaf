"""A nuisance that is named in words. A pretrained model compares each image or text with the phrases."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from ..._data.images import is_images, is_torch_dataset
from ..._errors import UnspurError, listing, require, warn
from ..._io.images import looks_like_image_paths
from ..._types import ArrayLike, ColumnNames, Features
from .base import Source, phrases_in, read_texts
from .vocabulary import FOR_IMAGES, FOR_TEXTS, Theme

_IMAGE_MODEL, _TEXT_MODEL = "google/siglip-base-patch16-224", "sentence-transformers/all-MiniLM-L6-v2"


class Concepts(Source):
    """Which of some phrases describes an image or a text best, such as "a sketch" or "a photograph".

    A pretrained model compares them. It needs the `pretrained` extra, and its embeddings are cached. A model that was
    trained against this nuisance predicts without either.

    Parameters
    ----------
    phrases : list of str, optional
        A few that exclude each other, and that cover all the rows. A single phrase, such as "a ruler", gives each
        row's similarity to it instead. In `scan` and `Inferred` they are the names to choose among, and the default
        is a built-in vocabulary.
    model : str or path, optional
        A name on the Hugging Face hub, or a folder. For images it is a model like CLIP or SigLIP, by default
        google/siglip-base-patch16-224 (800 MB). For texts it is a sentence encoder, by default
        sentence-transformers/all-MiniLM-L6-v2.
    columns : name or list of names, optional
        The columns of text to read; of an array, their positions. By default, all that hold free text.
    channel_axis : "auto", 1 or -1
        Where images have their channels.
    """

    _tag, _name = "concepts", "concept"
    _argument = "sketch,photograph", "phrases with commas between them"
    _reads = ("tables", "images")

    def __init__(
        self,
        phrases: Sequence[str] | None = None,
        *,
        model: str | os.PathLike[str] | None = None,
        columns: ColumnNames | None = None,
        channel_axis: int | str = "auto",
    ) -> None:
        self.phrases = phrases
        self.model = model
        self.columns = columns
        self.channel_axis = channel_axis

    @classmethod
    def _from_argument(cls, text: str) -> Self | None:
        return cls(phrases) if (phrases := phrases_in(text)) else None

    def transform(self, X: Features) -> np.ndarray:
        """For each row, the phrase that describes it best. With one phrase, its similarity to that, as in a scan."""
        if not (phrases := phrases_of(self)):
            raise UnspurError(
                "A nuisance needs phrases, as in Concepts(['a sketch', 'a photograph']), or in the shell "
                "concepts:sketch,photograph. To have some proposed, run scan with candidates=Concepts(), or --concepts."
            )
        items = read_items(self, X)
        if len(phrases) == 1:
            return items.similarities(phrases)[1][:, 0]
        vectors, described = items.embed(phrases)
        return np.array(phrases, dtype=object)[(vectors @ described.T).argmax(axis=1)]

    def fit_transform(self, X: Features, y: ArrayLike | None = None) -> np.ndarray:
        """As `transform`, but a phrase that describes no row is pointed out."""
        levels, phrases = self.transform(X), phrases_of(self)
        unused = [repr(phrase) for phrase in phrases if len(phrases) > 1 and phrase not in levels]
        if unused and len(unused) == len(phrases) - 1:
            raise UnspurError(
                f"Every row is nearer to {levels[0]!r} than to {listing(unused)}, so the phrases do not divide the "
                "rows. Reword them, or give one phrase alone to use each row's similarity to it."
            )
        if unused:
            warn(f"No row is described best by {listing(unused)}. Reword that, or leave it out.")
        return levels

    def _nuisance_name(self) -> str:
        phrases = phrases_of(self)
        return f'similarity to "{phrases[0]}"' if len(phrases) == 1 else self._name

    def _to_settings(self) -> dict[str, Any]:
        return super()._to_settings() | {"model": None if self.model is None else os.fspath(self.model)}


def phrases_of(source: Concepts) -> list[str]:
    """The distinct phrases that the user gave, if any."""
    if source.phrases is None:
        return []
    phrases = phrases_in(source.phrases) if isinstance(source.phrases, str) else source.phrases
    is_listed = isinstance(phrases, list | tuple | np.ndarray | pd.Series | pd.Index) and len(phrases) > 0
    if not is_listed or not all(isinstance(phrase, str) and phrases_in(phrase) for phrase in phrases):
        raise UnspurError(
            f"The phrases are {source.phrases!r}. Give a list such as ['a sketch', 'a photograph']."
        )
    return list(dict.fromkeys(map(str, phrases)))


@dataclass(frozen=True)
class Items:
    """The images or the texts that phrases are compared with."""

    model: str | os.PathLike[str]
    index: np.ndarray  # the rows that are wanted, among those that `fetch` knows
    fetch: Callable[[np.ndarray], np.ndarray]  # texts, or images with channels first
    are_images: bool

    @property
    def vocabulary(self) -> tuple[Theme, ...]:
        return FOR_IMAGES if self.are_images else FOR_TEXTS

    def take(self, rows: np.ndarray) -> "Items":
        return Items(self.model, self.index[rows], self.fetch, self.are_images)

    def values(self, rows: np.ndarray) -> np.ndarray:
        return self.fetch(self.index[rows])

    def embed(self, phrases: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Unit vectors of the rows, and of the phrases."""
        require("torch", "pretrained")
        from ...neural._pretrained.meanings import embed_images, embed_texts

        if self.are_images:
            return embed_images(self.model, self.fetch, self.index, phrases)
        return embed_texts(self.model, self.fetch(self.index), phrases)

    def similarities(self, phrases: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """The rows' unit vectors, and their cosines with each phrase, less their mean cosine with the vocabulary.

        Some rows are near to every phrase, and a bare cosine would mostly measure that.
        """
        vocabulary = [phrase for theme in self.vocabulary for phrase in theme.phrases]
        vectors, described = self.embed([*phrases, *vocabulary])
        directions = described[: len(phrases)] - described[len(phrases) :].mean(axis=0)
        # Rounding gives copies of a row one value, which a matrix product does not.
        return vectors, (vectors.astype(float) @ directions.T).round(9)


def image_items(source: Concepts, fetch: Callable[[np.ndarray], np.ndarray], n_rows: int) -> Items:
    model = _IMAGE_MODEL if source.model is None else source.model
    return Items(model, np.arange(n_rows), fetch, are_images=True)


def read_items(source: Concepts, X: Any) -> Items:
    if is_images(X) or is_torch_dataset(X):
        require("torch", "pretrained")
        from ...neural._pretrained.meanings import lazy_images

        images = lazy_images(X, source.channel_axis)
        return image_items(source, images.fetch, len(images))
    columns = read_texts(source, X, source.columns).values()
    if any(looks_like_image_paths(pd.Series(own)) for own in columns):
        raise UnspurError(
            "These are the paths of images, and Concepts would read them as texts. Open the files, and pass the "
            "images as an array or a torch Dataset."
        )
    texts = np.array(["\n".join(row) for row in zip(*columns, strict=True)], dtype=object)
    model = _TEXT_MODEL if source.model is None else source.model
    return Items(model, np.arange(len(texts)), texts.take, are_images=False)
