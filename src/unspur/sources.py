"""Nuisances made from the input itself, for when nobody recorded one.

`Inferred` takes what a model learns first. The others destroy the input's meaning and take what is left, with the
corruptions of "Nuisances via Negativa" (Puli et al., 2024).
"""

from ._nuisance.sources import (
    Border,
    HighPass,
    Inferred,
    IntensityFilter,
    RegionMask,
    ShuffledNgrams,
    ShuffledPatches,
)

__all__ = [
    "Border",
    "HighPass",
    "Inferred",
    "IntensityFilter",
    "RegionMask",
    "ShuffledNgrams",
    "ShuffledPatches",
]
