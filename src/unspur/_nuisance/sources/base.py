"""What all sources share: the transformer's methods, a name, and settings that a model file can hold."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin

from ..._data.encoder import FeatureEncoder
from ..._data.images import as_images, find_channel_axis
from ..._errors import UnspurError, listing, no_such_column
from ..._types import ArrayLike, ColumnNames, Features

_PIXELS_A_BLOCK = 2**22


class Source(TransformerMixin, BaseEstimator):
    """Makes a nuisance from the input. A subclass's `_tag` and argument names are part of the model format.

    Model files and `--nuisance-from` know the subclasses that are listed in `SOURCES`.
    """

    _tag: ClassVar[str]  # also the command line's word, as in border:4
    _name: ClassVar[str] = ""  # for messages; by default its tag
    _argument: ClassVar[tuple[str, str] | None] = None  # after the colon: an example, and what it must be
    _reads: ClassVar[tuple[str, ...]] = ("tables",)  # or "images", or both
    _gives_amounts: ClassVar[bool] = False  # If so, its whole numbers are never taken for codes.

    def fit(self, X: Features, y: ArrayLike | None = None) -> Self:
        """Learn nothing. `transform` also works without a fit."""
        return self

    def transform(self, X: Features) -> Any:
        raise NotImplementedError

    def _nuisance_name(self) -> str:
        return self._name or self._tag

    @classmethod
    def _from_argument(cls, text: str) -> Self | None:
        """The source that the text after the colon asks for, if it can be read. By default that is one number."""
        match numbers_in(text):
            case [number] if number > 0 and cls._accepts(number):
                return cls(number)
        return None

    @staticmethod
    def _accepts(number: float) -> bool:
        """Whether a positive number is a valid argument. Whole numbers arrive as `int`."""
        return True

    def _to_settings(self) -> dict[str, Any]:
        """Plain values, from which `source_from_settings` makes the source again."""
        if "_tag" not in vars(type(self)):
            raise UnspurError(
                f"A model file holds no code, so it cannot hold the source {type(self).__name__}. "
                "Pass its output instead, as in fit(X, y, nuisance=source.transform(X))."
            )
        return {
            "tag": self._tag,
            **{key: _plain(value) for key, value in self.get_params(deep=False).items()},
        }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


class ImageSource(Source):
    _reads = ("images",)
    channel_axis: int | str

    def transform(self, X: Features) -> np.ndarray:
        """The corrupted images, in the layout and dtype given."""
        given: Any = X.detach().cpu() if hasattr(X, "detach") else X
        if hasattr(given, "columns") or len(getattr(given, "shape", (0, 0, 0))) < 3:
            raise UnspurError(
                f"{type(self).__name__} works on images, but the input has shape {tuple(given.shape)}. Give an array "
                "of shape (n, height, width), with channels first or last if it has any."
            )
        images = as_images(given, self.channel_axis)
        shape = np.shape(given)
        result = np.empty(shape, images.dtype)
        if len(shape) == 3:
            view = result[:, None]
        else:
            view = np.moveaxis(result, find_channel_axis(shape, self.channel_axis), 1)
        step = max(1, _PIXELS_A_BLOCK // images[0].size)
        for start in range(0, len(images), step):
            view[start : start + step] = self._corrupt(images[start : start + step])
        return result

    def _corrupt(self, images: np.ndarray) -> np.ndarray:
        """Takes and gives (n, channels, height, width)."""
        raise NotImplementedError


def source_tag(source: Source | type[Source]) -> str:
    return source._tag


def source_name(source: Source) -> str:
    return source._nuisance_name()


def source_reads(source: Source, kind: str) -> bool:
    """`kind` is "tables" or "images"."""
    return kind in source._reads


def categorical_for(source: Source | None, choice: Any) -> Any:
    """The `categorical_nuisance` with which to read the nuisance. The user's own choice comes first."""
    is_open = isinstance(choice, str) and choice == "auto"
    return False if is_open and source is not None and source._gives_amounts else choice


def source_from_text(kind: type[Source], text: str) -> Source:
    """A source of this kind, with the argument that follows the colon in a text such as `border:4`."""
    _, colon, argument = (part.strip() for part in text.partition(":"))
    if not colon:
        return kind()
    if kind._argument is None:
        raise UnspurError(f"In {text!r}, nothing may follow the word. Give {kind._tag} alone.")
    if (source := kind._from_argument(argument)) is None:
        raise UnspurError(
            f"In {text!r}, the part after the colon must be {kind._argument[1]}, as in {source_example(kind)}."
        )
    return source


def source_example(kind: type[Source]) -> str:
    return kind._tag if kind._argument is None else f"{kind._tag}:{kind._argument[0]}"


def phrases_in(text: str) -> list[str]:
    """The parts of a comma-separated list, without empty ones."""
    return [part.strip() for part in text.split(",") if part.strip()]


def numbers_in(text: str) -> list[float]:
    """The numbers in a comma-separated list, or an empty list if any part is not a finite number."""
    try:
        numbers = [float(part) for part in text.split(",")]
    except ValueError:
        return []
    return [int(n) if n.is_integer() else n for n in numbers] if np.isfinite(numbers).all() else []


def source_settings(source: Source) -> dict[str, Any]:
    return source._to_settings()


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and bool(np.isfinite(float(value)))


def in_pixels(length: Any, side: int, setting: str) -> int:
    """A whole number is pixels, and a number below 1 is a fraction of the image's side."""
    if not is_number(length) or length <= 0 or (length > 1 and length % 1):
        raise UnspurError(
            f"{setting} is {length!r}. Give a whole number of pixels, or a share of the side between 0 and 1."
        )
    return max(1, round(length * side)) if length < 1 else int(length)


def chosen_columns(frame: pd.DataFrame, columns: ColumnNames | None) -> list[Any]:
    """The columns that were named, or by default all that hold free text."""
    if columns is None:
        found = [name for name, column in frame.items() if _holds_text(column)]
        if not found:
            raise UnspurError(
                f"None of the columns ({listing(frame.columns)}) holds free text, so there are no words to read. "
                "If one does, name it with columns= (--text-columns)."
            )
        return found
    names = list(pd.Index(columns) if pd.api.types.is_list_like(columns) else [columns])
    for name in names:
        if name not in frame.columns:
            raise no_such_column(name, frame.columns, "text column")
    return names


def read_texts(source: Source, X: Any, columns: ColumnNames | None) -> dict[Any, list[str]]:
    """The texts of each chosen column, by its name or position. A missing text is empty."""
    X = X.to_pandas() if hasattr(X, "to_pandas") else X
    if not isinstance(X, pd.DataFrame):
        cells = np.array(X, dtype=object)
        if cells.ndim == 1:
            X, columns = pd.DataFrame({"text": cells}), "text"
        else:
            X = pd.DataFrame(cells if cells.ndim == 2 else None)
            columns = list(X.columns) if columns is None else columns
    texts = {
        name: X[name].astype(object).where(X[name].notna(), "").tolist()
        for name in chosen_columns(X, columns)
    }
    if not texts or not all(isinstance(text, str) for own in texts.values() for text in own):
        raise UnspurError(
            f"{type(source).__name__} needs a text for each row. Give texts, or name their columns with columns= "
            "(--text-columns)."
        )
    return texts


def _holds_text(column: pd.Series) -> bool:
    # One row cannot vary, so it is judged by its words alone.
    (kind,) = FeatureEncoder.fit(column.to_frame()).kinds
    return kind == "text" or (len(column) == 1 and len(str(column.iloc[0]).split()) > 1)


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value
