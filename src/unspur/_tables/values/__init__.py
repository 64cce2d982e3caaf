"""From cells to typed columns: numbers, dates, booleans and text as people write them."""

from .formats import ColumnFormat, Columns, Part, ValueOptions
from .kinds import looks_typed
from .pieces import PieceReader
from .read import read_columns
from .words import spelling_key

__all__ = [
    "ColumnFormat",
    "Columns",
    "Part",
    "PieceReader",
    "ValueOptions",
    "looks_typed",
    "read_columns",
    "spelling_key",
]
