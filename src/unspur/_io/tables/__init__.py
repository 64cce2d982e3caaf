"""Tables on disk: CSV, TSV and Parquet."""

from .read import read_table
from .write import write_table

__all__ = ["read_table", "write_table"]
