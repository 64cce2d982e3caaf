"""Names for your own type annotations: what the functions accept, and what they return.

`ArrayLike` has a value for each row, and `TableLike` one or more columns. `Features` also admits images, texts and a
torch `Dataset`. `ColumnNames` are names or positions of columns of X. `Source` is the base of `unspur.sources`.
"""

from ._nuisance.sources.base import Source
from ._render.report import Explanation, Monitoring, Report, Scan
from ._seeds import Seed
from ._types import ArrayLike, ColumnNames, Features, TableLike

__all__ = [
    "ArrayLike",
    "ColumnNames",
    "Explanation",
    "Features",
    "Monitoring",
    "Report",
    "Scan",
    "Seed",
    "Source",
    "TableLike",
]
