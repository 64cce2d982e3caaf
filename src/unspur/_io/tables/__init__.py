"""Tables on disk, as people save them."""

from .arrays import read_array
from .names import find_column
from .options import ReadOptions
from .read import Reading, read, read_table
from .table_format import TableFormat
from .write import write_table

__all__ = [
    "ReadOptions",
    "Reading",
    "TableFormat",
    "find_column",
    "read",
    "read_array",
    "read_table",
    "write_table",
]
