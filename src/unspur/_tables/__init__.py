"""Tables on disk, as people save them."""

from .names import find_column
from .options import ReadOptions
from .read import Reading, read, read_table
from .stack import TableFormat
from .streaming import Batch, Stream, stream
from .write import write_table

__all__ = [
    "Batch",
    "ReadOptions",
    "Reading",
    "Stream",
    "TableFormat",
    "find_column",
    "read",
    "read_table",
    "stream",
    "write_table",
]
