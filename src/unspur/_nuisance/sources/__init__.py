"""Sources, which make a nuisance from the input, and which need no torch.

A new one is a subclass of `Source` in one of these modules, and its public name in `unspur.sources`.
"""

from . import filters, masks, shuffles, words  # noqa: F401  A source is known by its tag once it is defined.
from .base import Source, parse_source, source_from_settings
from .inferred import Inferred

__all__ = ["Inferred", "Source", "parse_source", "source_from_settings"]
