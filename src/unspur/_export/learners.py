"""Converts the predictor of the built-in linear and tree learners to ONNX.

LightGBM's trees become a TreeEnsembleRegressor with float64 thresholds, in which every node tests `x <= t`.
onnxmltools is not used because it rounds thresholds to float32, which sends nearby rows down the wrong branch.

The mean over folds, the blend of learners and the head are all linear, so they are merged into one matrix that
multiplies each model's output.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import numpy_helper

from .._data.numbers import SparseScaler
from .._data.task import as_scores
from .._errors import UnspurError
from .._learners.cross_fit import ConstantModel, MeanModel
from .._learners.linear import LinearModel
from .._learners.tree_nodes import Node, Split, read_trees
from .._learners.trees import TreeModel
from .._nurd.offsets import ScoreOfNuisance
from .._nurd.predictor import Blend, Predictor
from .._nurd.repair import LEAST_PROBABILITY, ColumnScores
from .graph import ML, Graph
from .tables import Features


class _Node(NamedTuple):
    feature: int = 0
    threshold: float = 0.0
    if_true: int = 0
    if_false: int = 0
    nan_is_true: bool = False
    value: float | None = None  # Only a leaf has one.


class Ensemble:
    """A LightGBM model as ONNX nodes. Its raw scores are the operator's output plus `offset`."""

    def __init__(self, model: TreeModel, is_dense: bool) -> None:
        dump = model.booster.dump_model()
        self.thresholds: defaultdict[int, set[float]] = defaultdict(set)  # The splits of each feature.
        self._trees = [self._flattened(tree) for tree in read_trees(dump, is_dense)]
        # The operator's output is float32. Centre each tree's leaves, so that a large mean costs no precision.
        self._centres = [np.mean([n.value for n in tree if n.value is not None]) for tree in self._trees]
        self.offset = (
            np.reshape(self._centres, (-1, dump["num_tree_per_iteration"])).sum(axis=0) + model.offset
        )

    def add_to(self, graph: Graph, features: str) -> str:
        ids = [(tree, index) for tree, nodes in enumerate(self._trees) for index in range(len(nodes))]
        nodes = [node for nodes in self._trees for node in nodes]
        leaves = [
            (tree, index, node.value - self._centres[tree])
            for (tree, index), node in zip(ids, nodes, strict=True)
            if node.value is not None
        ]
        scores = graph(
            "TreeEnsembleRegressor",
            features,
            domain=ML,
            n_targets=len(self.offset),
            nodes_treeids=[tree for tree, _ in ids],
            nodes_nodeids=[index for _, index in ids],
            nodes_modes=["BRANCH_LEQ" if node.value is None else "LEAF" for node in nodes],
            nodes_featureids=[node.feature for node in nodes],
            nodes_values_as_tensor=numpy_helper.from_array(np.array([node.threshold for node in nodes])),
            nodes_truenodeids=[node.if_true for node in nodes],
            nodes_falsenodeids=[node.if_false for node in nodes],
            nodes_missing_value_tracks_true=[int(node.nan_is_true) for node in nodes],
            target_treeids=[tree for tree, _, _ in leaves],
            target_nodeids=[index for _, index, _ in leaves],
            target_ids=[tree % len(self.offset) for tree, _, _ in leaves],
            target_weights_as_tensor=numpy_helper.from_array(np.array([value for _, _, value in leaves])),
        )
        return graph.cast(scores, np.float64)

    def _flattened(self, root: Node) -> list[_Node]:
        nodes: list[_Node] = []

        def add(node: Node) -> int:
            first = len(nodes)
            if not isinstance(node, Split):
                nodes.append(_Node(value=node))
                return first
            tests = self._tests(node)
            nodes.extend([_Node()] * len(tests))
            right, left = add(node.right), add(node.left)
            for index, (threshold, goes_left, nan_is_true) in enumerate(tests, first):
                otherwise = index + 1 if index + 1 < first + len(tests) else right
                nodes[index] = _Node(
                    node.feature, threshold, left if goes_left else right, otherwise, nan_is_true
                )
            return first

        add(root)
        return nodes

    def _tests(self, split: Split) -> list[tuple[float, bool, bool]]:
        """Express a split as a chain of tests `x <= threshold`: (threshold, goes left, NaN passes).

        The first test that a row passes decides its branch. A row that passes none goes right.
        """
        if left := set(split.left_codes):
            # A categorical split takes two tests for each run of consecutive codes. The tests share the subtrees,
            # which onnxruntime's set-membership test would copy.
            ends = sorted(left ^ {code - 1 for code in left if code})
            return [(code + 0.5, code in left, False) for code in ends]
        self.thresholds[split.feature].add(split.threshold)
        return [(split.threshold, True, split.nan_goes_left)]


def add_learners(graph: Graph, features: Features, predictor: Predictor) -> tuple[str, dict[int, set[float]]]:
    """Add the nodes that compute the scores, before clipping at the floor.

    Also return the thresholds at which the trees split each numeric column.
    """
    assert isinstance(predictor.head, LinearModel)
    thresholds: defaultdict[int, set[float]] = defaultdict(set)
    return _add_blends(graph, features, predictor.blends, predictor.head, thresholds), dict(thresholds)


def _add_blends(
    graph: Graph,
    features: Features,
    blends: Sequence[Blend],
    head: LinearModel,
    thresholds: defaultdict[int, set[float]],
) -> str:
    assert features.encoder is not None
    encoder, intercept = features.encoder, head.intercept.copy()
    coef = np.zeros((len(encoder.linear_sources), len(intercept)))
    terms: list[str] = []
    start = 0
    for blend in blends:
        for model, share in _members(blend.models, blend.shares):
            if isinstance(model, TreeModel):
                ensemble = Ensemble(model, is_dense=not isinstance(encoder.scaler, SparseScaler))
                width = len(ensemble.offset)
                to_scores = np.eye(1) if width == 1 else as_scores(np.eye(width))
                offset = ensemble.offset @ to_scores
            elif isinstance(model, ColumnScores):
                offset = model.scaling.intercept
            elif isinstance(model, ScoreOfNuisance):
                offset = np.zeros(model.width)
            else:
                offset = model.intercept if isinstance(model, LinearModel) else model.values
            to_output = share * head.coef[start : start + len(offset)]
            intercept += offset @ to_output
            if isinstance(model, LinearModel):
                coef += model.coef @ to_output
            elif isinstance(model, ColumnScores):
                columns = _add_columns(graph, features.trees, model)
                terms.append(graph("MatMul", columns, model.scaling.coef @ to_output))
            elif isinstance(model, ScoreOfNuisance):
                inner, own = LinearModel(to_output, 0 * intercept), features.of_nuisance(model.nuisance)
                terms.append(_add_blends(graph, own, [model.blend], inner, defaultdict(set)))
            elif isinstance(model, TreeModel):
                terms.append(graph("MatMul", ensemble.add_to(graph, features.trees), to_scores @ to_output))
                for feature, values in ensemble.thresholds.items():
                    thresholds[feature] |= values
        start += len(offset)
    if coef.any() or not terms:
        terms += features.linear_times(coef)
    return graph("Add", graph("Sum", *terms), intercept)


def _add_columns(graph: Graph, features: str, model: ColumnScores) -> str:
    """Read an existing model's scores from their columns, as logits, with missing values imputed."""
    given = values = graph("Gather", features, model.columns.astype(np.int64), axis=1)
    if model.are_probabilities:
        clipped = graph("Clip", given, LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
        values = graph(
            "Log", graph("Div", clipped, graph("Sub", 1.0, clipped)) if len(model.columns) == 1 else clipped
        )
    return graph("Where", graph("IsNaN", given), model.usual, values)


def _members(models: tuple[Any, ...], shares: tuple[float, ...]) -> Iterator[tuple[Any, float]]:
    """Flatten nested means into the single models, each with its weight."""
    for model, share in zip(models, shares, strict=True):
        if isinstance(model, MeanModel):
            yield from _members(model.models, (share / len(model.models),) * len(model.models))
        elif isinstance(model, LinearModel | TreeModel | ConstantModel | ColumnScores | ScoreOfNuisance):
            yield model, share
        else:
            raise UnspurError(
                f"The model holds a {type(model).__name__}, which cannot be converted to ONNX. "
                "Fit with the built-in learners."
            )
