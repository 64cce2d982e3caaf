"""What the public functions accept. `unspur.typing` hands these names out."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias

import pandas as pd
from scipy import sparse


class _SupportsArray(Protocol):
    """NumPy arrays, tensors, and the series and frames of pandas, Polars, Arrow and Dask."""

    def __array__(self) -> Any: ...


class _Dataset(Protocol):
    """A torch `Dataset`, or anything else that gives a row for an index."""

    def __getitem__(self, index: int, /) -> Any: ...


class _Splitter(Protocol):
    """A cross-validator of scikit-learn."""

    def split(self, X: Any, y: Any, groups: Any, /) -> Iterable[Any]: ...


class TorchModule(Protocol):
    """A `torch.nn.Module`, for code that must not import torch."""

    def state_dict(self) -> Mapping[str, Any]: ...


ArrayLike: TypeAlias = _SupportsArray | Sequence[Any]
TableLike: TypeAlias = ArrayLike | pd.DataFrame | sparse.sparray | sparse.spmatrix | Mapping[str, ArrayLike]
Features: TypeAlias = TableLike | _Dataset
ColumnNames: TypeAlias = str | int | Sequence[str | int]
TaskName: TypeAlias = Literal["auto", "classification", "regression"]
ClassLabel: TypeAlias = str | int | float | bool
ClassPrior: TypeAlias = Literal["balanced"] | Mapping[Any, float] | ArrayLike
Splits: TypeAlias = int | _Splitter | Iterable[tuple[ArrayLike, ArrayLike]]
CategoricalChoice: TypeAlias = Literal["auto"] | bool | ColumnNames | Mapping[Any, bool]
