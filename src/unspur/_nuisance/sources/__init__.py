"""Sources, which make a nuisance from the input, and which need no torch.

A new one is a module here, and its public name in `unspur.sources`.
"""

import pkgutil
from importlib import import_module

from .base import Source, parse_source, source_from_settings
from .inferred import Inferred

__all__ = ["Inferred", "Source", "parse_source", "source_from_settings"]

# A source is known by its tag once its class is defined.
for _module in pkgutil.iter_modules(__path__):
    import_module(f".{_module.name}", __name__)
