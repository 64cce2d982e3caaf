"""The built-in learners' predictor in a graph.

Means over folds, blends and the head are all linear, so they fold into one matrix behind each model.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._data.numbers import SparseScaler
from .._data.task import as_scores
from .._errors import UnspurError
from .._learners.cross_fit import ConstantModel, MeanModel
from .._learners.linear import LinearModel
from .._learners.trees import TreeModel
from .._nurd.predictor import Predictor
from .features import Features
from .graph import Graph
from .trees import Ensemble


def add_learners(graph: Graph, features: Features, predictor: Predictor) -> tuple[str, dict[int, set[float]]]:
    """The score before its floor, and the thresholds at which the trees split each number column."""
    encoder, intercept = predictor.encoder, predictor.head.intercept.copy()
    assert encoder is not None
    coef = np.zeros((len(encoder.linear_sources), len(intercept)))
    terms: list[str] = []
    thresholds: defaultdict[int, set[float]] = defaultdict(set)
    start = 0
    for blend in predictor.blends:
        for model, share in _members(blend.models, blend.shares):
            if isinstance(model, TreeModel):
                ensemble = Ensemble(model, is_dense=not isinstance(encoder.scaler, SparseScaler))
                width = len(ensemble.offset)
                to_scores = np.eye(1) if width == 1 else as_scores(np.eye(width))
                offset = ensemble.offset @ to_scores
            else:
                offset = model.intercept if isinstance(model, LinearModel) else model.values
            head = share * predictor.head.coef[start : start + len(offset)]
            intercept += offset @ head
            if isinstance(model, LinearModel):
                coef += model.coef @ head
            elif isinstance(model, TreeModel):
                terms.append(graph("MatMul", ensemble.add_to(graph, features.trees), to_scores @ head))
                for feature, values in ensemble.thresholds.items():
                    thresholds[feature] |= values
        start += len(offset)
    if coef.any() or not terms:
        terms += features.linear_times(coef)
    return graph("Add", graph("Sum", *terms), intercept), dict(thresholds)


def _members(models: tuple[Any, ...], shares: tuple[float, ...]) -> Iterator[tuple[Any, float]]:
    for model, share in zip(models, shares, strict=True):
        if isinstance(model, MeanModel):
            yield from _members(model.models, (share / len(model.models),) * len(model.models))
        elif isinstance(model, LinearModel | TreeModel | ConstantModel):
            yield model, share
        else:
            raise UnspurError(
                f"The model holds a {type(model).__name__}, which has no form in ONNX. "
                "Fit with the built-in learners."
            )
