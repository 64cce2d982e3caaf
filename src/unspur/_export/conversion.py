"""Converts an estimator to the bytes of an ONNX file, and makes the rows on which to check it."""

import json
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from .._data.task import as_scores
from .._errors import UnspurError
from .._estimators.base import BaseNuRD
from .._estimators.nurd import AroundLearner
from .._estimators.training_files import TrainingFiles
from .._learners.linear import LinearModel
from .._monitor.stored.head import MixtureHead
from .._nuisance.known import KnownNuisance
from .._nurd.predictor import Predictor
from .check import TrialRows, class_labels, trial_arrays, trial_table
from .graph import Graph, integers
from .learners import add_learners
from .networks import ArrayInput, add_networks
from .tables import OUTPUTS, Columns, Features, TableInputs

# The error allowed in a log-probability, or relative to the spread of predicted values. Networks use float32.
_TOLERANCE, _NETWORK_TOLERANCE = 1e-5, 1e-3


@dataclass(frozen=True)
class Conversion:
    content: bytes
    trial_rows: TrialRows
    tolerance: float
    ignored: tuple[str, ...]  # The columns that have no input in the graph.


def convert(model: Any) -> Conversion:
    _check_exportable(model)
    reading = model.training_files_ if isinstance(model, BaseNuRD) else TrainingFiles()
    if isinstance(model, AroundLearner):
        fit = model.result_.fit
        columns, predictor, tolerance = fit.columns, fit.predictor, _TOLERANCE
    else:
        from ..neural._onnx import networks_of

        (columns, predictor), tolerance = networks_of(model), _NETWORK_TOLERANCE

    ignored: tuple[str, ...] = ()
    head, fallback = predictor.head, model.result_.fit.fallback if isinstance(model, BaseNuRD) else None
    known = fallback.nuisance if fallback else None
    if isinstance(head, MixtureHead):
        # An adapted head has two linear maps. Stack them, so that they are exported as an ordinary head.
        both = head.linear, head.likelihoods
        stacked = LinearModel(
            np.hstack([each.coef for each in both]), np.hstack([each.intercept for each in both])
        )
        predictor = predictor.adapted(stacked)
    if columns is None:
        array = ArrayInput.of(predictor.layout)
        graph, trial_rows = Graph([array.name]), trial_arrays(array)
        scores = add_networks(graph, array.add_to(graph), predictor)
    else:
        table = TableInputs.of(columns, predictor.encoder, reading, _exact_codes(known) if known else ())
        graph, ignored = Graph(column.name for column in table.inputs), table.ignored
        inputs = Columns(graph, table)
        scores, thresholds = _add_predictor(graph, inputs, predictor)
        trial_rows = trial_table(table, thresholds, getattr(predictor, "layout", None), known)

    if isinstance(head, MixtureHead):
        scores = _add_mixture(graph, scores, head)
    if fallback:
        is_known = Features(graph, inputs, fallback.nuisance.encoder, fallback.nuisance.positions).is_known(
            fallback.nuisance.limits
        )
        scores = graph("Where", is_known, scores, _add_predictor(graph, inputs, fallback.predictor)[0])
    if predictor.floor > -np.inf:
        scores = graph("Where", graph("Less", scores, predictor.floor), predictor.floor, scores)
    metadata = {"inputs": json.dumps(graph.descriptions), "ignored_columns": json.dumps(ignored)}
    if hasattr(model, "classes_"):
        metadata["classes"] = json.dumps(class_labels(model).tolist())
        _add_classes(graph, scores, class_labels(model), getattr(model, "class_prior_", None))
    else:
        values = graph("Squeeze", scores, integers(1))
        graph.output(OUTPUTS[0], values, np.float64, [], "The expected label.")
    return Conversion(graph.serialised(metadata), trial_rows, tolerance, ignored)


def _exact_codes(nuisance: KnownNuisance) -> list[int]:
    """The positions of the codes that a double can hold. Longer ones are given as strings."""
    return [
        position
        for position, categories in nuisance.categories
        if position in nuisance.codes and all(abs(float(level or 0)) < 2**53 for level in categories.levels)
    ]


def _add_predictor(graph: Graph, columns: Columns, predictor: Any) -> tuple[str, dict[int, set[float]]]:
    """The scores of a table's rows, and the thresholds of any trees."""
    features = Features(graph, columns, predictor.encoder, range(columns.count))
    if isinstance(predictor, Predictor):
        return add_learners(graph, features, predictor)
    values = features.numbers if predictor.encoder is None else features.linear
    return add_networks(graph, graph.cast(values, np.float32), predictor), {}


def _add_mixture(graph: Graph, stacked: str, head: MixtureHead) -> str:
    """The non-linear part of an adapted head, which mixes the cells' likelihoods by their proportions."""
    width, (_, n_classes, n_bins) = len(head.linear.intercept), head.log_shares.shape
    terms = [graph("Gather", stacked, np.arange(width), axis=1)]
    cells = graph("Gather", stacked, width + np.arange(n_classes * n_bins).reshape(n_classes, n_bins), axis=1)
    for factor, log_shares in zip(head.factors, head.log_shares, strict=True):
        logits = graph("ReduceLogSumExp", graph("Add", cells, log_shares), integers(2), keepdims=0)
        terms.append(graph("MatMul", logits, factor * as_scores(np.eye(n_classes))))
    return graph("Sum", *terms)


def _add_classes(graph: Graph, scores: str, classes: np.ndarray, prior: np.ndarray | None) -> None:
    logits = graph("MatMul", scores, np.array([[0.0, 1.0]])) if len(classes) == 2 else scores
    if prior is not None:
        logits = graph("Add", logits, np.log(prior))
    probabilities = graph("Softmax", logits, axis=1)
    best = graph("Gather", classes, graph("ArgMax", logits, axis=1, keepdims=0))
    graph.output(OUTPUTS[0], best, classes.dtype, [], "The most probable class.")
    graph.output(
        OUTPUTS[1], probabilities, np.float64, [len(classes)], "In the order of the metadata's classes."
    )


def _is_network(model: object) -> bool:
    # If the model is a network, the module is loaded already. Importing it for other models would need torch.
    neural = sys.modules.get("unspur.neural")
    return neural is not None and isinstance(
        model, neural.NeuralNuRDClassifier | neural.NeuralNuRDRegressor | neural.IRMClassifier
    )


def _check_exportable(model: Any) -> None:
    if not (isinstance(model, BaseNuRD) or _is_network(model)):
        raise UnspurError(
            f"export_onnx takes one of unspur's fitted estimators, but got a {type(model).__name__}. Open a saved "
            "model with unspur.load first. For a parameter search, pass its best_estimator_."
        )
    try:
        check_is_fitted(model)
    except NotFittedError:
        raise UnspurError(f"This {type(model).__name__} is not fitted yet. Call fit first.") from None
    if _is_network(model):
        return
    if not isinstance(model, AroundLearner):
        raise UnspurError(f"There is no export to ONNX for {type(model).__name__}. Use its save method.")
    if (frozen := model.result_.frozen_encoder) is not None:
        raise UnspurError(
            f"The model reads its rows through an encoder, {type(frozen).__name__}, which cannot be "
            "exported. Encode the rows yourself, fit on those vectors, and export that model."
        )
    if model.estimator is not None and not isinstance(model.estimator, str):
        raise UnspurError(
            f"Your own {type(model.estimator).__name__} cannot be exported. Fit with the built-in learners: "
            "estimator=None, 'linear' or 'trees'."
        )
