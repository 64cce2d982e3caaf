"""Lists in the cells of Parquet and JSON. Lists of numbers of one length, such as embeddings, become columns."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from .. import limits
from ..grid import as_texts
from ..names import numbered

Named = tuple[str, pa.Array]


def vector_lengths(columns: Iterable[Named]) -> dict[str, int]:
    """The length of each column of vectors, given the columns of every block."""
    found: dict[str, set[int]] = {}
    for name, column in columns:
        if column.null_count < len(column):
            lengths = (
                pc.list_value_length(column).drop_null().unique().to_pylist()
                if _is_vectors(column.type)
                else [0]
            )
            found.setdefault(name, set()).update(lengths)
    return {
        name: length for name, lengths in found.items() if len(lengths) == 1 and (length := lengths.pop())
    }


def spread(columns: Iterable[Named], lengths: dict[str, int], source: str) -> Iterator[Named]:
    """Expand each column of vectors into one column for each element. Any other list becomes its JSON text."""
    for name, column in columns:
        if length := lengths.get(name):
            limits.check_shape(len(column), length, source)
            for at, own_name in enumerate(numbered(length, name)):
                yield own_name, pc.list_element(column, at) if _is_vectors(column.type) else column
        else:
            yield name, as_texts(column) if pa.types.is_nested(column.type) else column


def _is_vectors(kind: pa.DataType) -> bool:
    types = pa.types
    is_list = types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)
    return bool(is_list and (types.is_floating(kind.value_type) or types.is_integer(kind.value_type)))
