"""Nuisances made from the input itself, for when nobody recorded one.

`Inferred` takes what a model learns first, `Concepts` what you describe, and `Words` the words that you name. `Length`
and `Overlap` measure texts. The others destroy the input's meaning and take what is left, with the corruptions of
"Nuisances via Negativa" (Puli et al., 2024).
"""

from ._nuisance.sources.concepts import Concepts
from ._nuisance.sources.filters import HighPass, IntensityFilter
from ._nuisance.sources.inferred import Inferred
from ._nuisance.sources.masks import Border, RegionMask
from ._nuisance.sources.shuffles import ShuffledNgrams, ShuffledPatches
from ._nuisance.sources.text_measures import Length, Overlap
from ._nuisance.sources.words import Words

__all__ = [
    "Border",
    "Concepts",
    "HighPass",
    "Inferred",
    "IntensityFilter",
    "Length",
    "Overlap",
    "RegionMask",
    "ShuffledNgrams",
    "ShuffledPatches",
    "Words",
]
