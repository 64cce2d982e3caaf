"""Data with a known shortcut, and a way to plant one in data of your own. Nothing is downloaded."""

from ._digits import make_colored_digits, swap_core
from ._flip import FlipSplit, flip_split
from ._gaussians import make_gaussian_classes, make_gaussian_regression
from ._sample import Sample

__all__ = [
    "FlipSplit",
    "Sample",
    "flip_split",
    "make_colored_digits",
    "make_gaussian_classes",
    "make_gaussian_regression",
    "swap_core",
]
