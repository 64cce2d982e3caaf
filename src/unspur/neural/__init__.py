"""NuRD with networks, for images and vectors, and frozen pretrained encoders. Needs the `neural` extra."""

from .._errors import require

require("torch", "neural")

from ._estimators import NeuralNuRDClassifier, NeuralNuRDRegressor  # noqa: E402
from ._penalty import nuisance_penalty  # noqa: E402
from ._pretrained import PretrainedEncoder  # noqa: E402

__all__ = ["NeuralNuRDClassifier", "NeuralNuRDRegressor", "PretrainedEncoder", "nuisance_penalty"]
