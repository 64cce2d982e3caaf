"""Tables on disk, as people save them.

Every file takes one path. `sources` gives its bytes, a module of `formats` makes a `Grid` of cells from them,
`stack` matches the columns of several files by name, and `values` gives each column its type. `read` drives these
steps a block of rows at a time, and either joins the blocks or streams them.
"""

from .names import find_column
from .options import ReadOptions
from .read import Stream, read, read_table, stream
from .reader import Batch, Reading
from .table_format import ColumnFormat, TableFormat
from .write import write_table

__all__ = [
    "Batch",
    "ColumnFormat",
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
