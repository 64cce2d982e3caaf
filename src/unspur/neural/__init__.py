"""NuRD and IRM with networks, for images and vectors, and frozen pretrained encoders. Needs the `neural` extra."""

from .. import _errors

_errors.require("torch", "neural")

from ._estimators import NeuralNuRDClassifier, NeuralNuRDRegressor  # noqa: E402
from ._papers.critic import Critic  # noqa: E402
from ._papers.generators import GaussianGenerator, PixelCNNGenerator, VQVAEGenerator, generate_randomized  # noqa: E402
from ._papers.irm import IRMClassifier  # noqa: E402
from ._papers.vae import SplitVAE  # noqa: E402
from ._penalty import nuisance_penalty  # noqa: E402
from ._pretrained import PretrainedEncoder  # noqa: E402

__all__ = [
    "Critic",
    "GaussianGenerator",
    "IRMClassifier",
    "NeuralNuRDClassifier",
    "NeuralNuRDRegressor",
    "PixelCNNGenerator",
    "PretrainedEncoder",
    "SplitVAE",
    "VQVAEGenerator",
    "generate_randomized",
    "nuisance_penalty",
]
