"""From an estimator to the bytes of a file, and to the rows on which to check them."""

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
from .check import Probes, array_probes, class_labels, table_probes
from .graph import Graph, integers
from .learners import add_learners
from .networks import ArrayInput, add_networks
from .tables import OUTPUTS, Features, TableInputs

# Of a log-probability, or of the values' spread. Networks compute in single precision.
_TOLERANCE, _NETWORK_TOLERANCE = 1e-5, 1e-3


@dataclass(frozen=True)
class Conversion:
    content: bytes
    probes: Probes
    tolerance: float
    ignored: tuple[str, ...]  # the columns that have no input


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
    head = predictor.head
    if isinstance(head, MixtureHead):
        # Its two linear maps fold into the learners as any head does.
        both = head.linear, head.likelihoods
        stacked = LinearModel(
            np.hstack([each.coef for each in both]), np.hstack([each.intercept for each in both])
        )
        predictor = predictor.adapted(stacked)
    if columns is None:
        array = ArrayInput.of(predictor.members[0].layout)
        graph, probes = Graph([array.name]), array_probes(array)
        scores = add_networks(graph, array.add_to(graph), predictor)
    else:
        table = TableInputs.of(columns, predictor.encoder, reading)
        graph, ignored = Graph(column.name for column in table.inputs), table.ignored
        features = Features(graph, table)
        if isinstance(model, AroundLearner):
            scores, thresholds = add_learners(graph, features, predictor)
            probes = table_probes(table, thresholds)
        else:
            values = features.numbers if predictor.encoder is None else features.linear
            scores = add_networks(graph, graph.cast(values, np.float32), predictor)
            probes = table_probes(table, {}, predictor.members[0].layout)

    if isinstance(head, MixtureHead):
        scores = _add_mixture(graph, scores, head)
    if predictor.floor > -np.inf:
        scores = graph("Where", graph("Less", scores, predictor.floor), predictor.floor, scores)
    metadata = {"inputs": json.dumps(graph.meanings), "ignored_columns": json.dumps(ignored)}
    if hasattr(model, "classes_"):
        metadata["classes"] = json.dumps(class_labels(model).tolist())
        _add_classes(graph, scores, class_labels(model), getattr(model, "class_prior_", None))
    else:
        values = graph("Squeeze", scores, integers(1))
        graph.output(OUTPUTS[0], values, np.float64, [], "The expected label.")
    return Conversion(graph.serialised(metadata), probes, tolerance, ignored)


def _add_mixture(graph: Graph, stacked: str, head: MixtureHead) -> str:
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


def _check_exportable(model: Any) -> None:
    neural = sys.modules.get("unspur.neural")  # Loaded if the model is a network; no other needs torch.
    if not (isinstance(model, BaseNuRD) or (neural and isinstance(model, neural.IRMClassifier))):
        raise UnspurError(
            f"export_onnx takes one of unspur's fitted estimators, but got a {type(model).__name__}. Open a saved "
            "model with unspur.load first; take a search's best_estimator_."
        )
    try:
        check_is_fitted(model)
    except NotFittedError:
        raise UnspurError(f"This {type(model).__name__} has learned nothing yet. Call fit first.") from None
    if not isinstance(model, AroundLearner):
        if not (
            neural
            and isinstance(
                model, neural.NeuralNuRDClassifier | neural.NeuralNuRDRegressor | neural.IRMClassifier
            )
        ):
            raise UnspurError(f"There is no export to ONNX for {type(model).__name__}. Use its save method.")
        return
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
