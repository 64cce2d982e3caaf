"""Models of p(x | y, z)."""

from typing import Any

import numpy as np

from .base import Generator
from .gaussian import GaussianGenerator
from .pixelcnn import PixelCNNGenerator
from .vqvae import VQVAEGenerator

__all__ = ["GENERATORS", "GaussianGenerator", "PixelCNNGenerator", "VQVAEGenerator", "default_generator"]

GENERATORS = (GaussianGenerator, PixelCNNGenerator, VQVAEGenerator)


def default_generator(X: Any) -> Generator:
    if X.ndim <= 2:
        return GaussianGenerator()
    return PixelCNNGenerator() if np.isin(X, (X.min(), X.max())).all() else VQVAEGenerator()
