"""Nuisances derived from the input itself: destroy its meaning, and take what is left as the nuisance.

The corruptions are those of "Nuisances via Negativa" (Puli et al., 2024).
"""

from ._nuisance.sources import Border, HighPass, IntensityFilter, RegionMask, ShuffledNgrams, ShuffledPatches

__all__ = ["Border", "HighPass", "IntensityFilter", "RegionMask", "ShuffledNgrams", "ShuffledPatches"]
