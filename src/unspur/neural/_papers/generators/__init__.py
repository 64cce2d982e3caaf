"""Models of p(x | y, z), and rows drawn from them in which the label and the nuisance are independent."""

from .gaussian import GaussianGenerator
from .pixelcnn import PixelCNNGenerator
from .randomization import generate_randomized
from .vqvae import VQVAEGenerator

__all__ = ["GaussianGenerator", "PixelCNNGenerator", "VQVAEGenerator", "generate_randomized"]
