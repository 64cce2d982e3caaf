"""LightGBM's trees as plain nodes, and their scores of many rows at once.

LightGBM walks down each tree for one row at a time, and mispredicts a branch at about every other node. Testing every
node on a whole column does more work, but without branches. On one thread it is three times as fast, and gives the
same numbers. That matters because a model is the mean of five folds' trees.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

_ZERO = float(np.float32(1e-35))  # In a dense row, LightGBM reads anything this small as 0.
_DUMPED_INFINITY = 1e300  # LightGBM dumps this threshold for a split that only tests for NaN.
_ROWS_A_BLOCK = 2**15  # A column then fits in the processor's cache.


@dataclass(frozen=True)
class Split:
    """A row goes left if its number is at most the threshold, or if its category is among `left_codes`."""

    feature: int
    left: "Node"
    right: "Node"
    threshold: float = 0.0
    nan_goes_left: bool = False
    left_codes: tuple[int, ...] = ()


Node = Split | float  # A leaf is its value.


def read_trees(dump: dict[str, Any], is_dense: bool) -> list[Node]:
    """The trees of `Booster.dump_model`, for rows that are dense or sparse."""

    def read(node: dict[str, Any]) -> Node:
        if "leaf_value" in node:
            return float(node["leaf_value"])
        feature, left, right = node["split_feature"], read(node["left_child"]), read(node["right_child"])
        if node["decision_type"] == "==":
            return Split(feature, left, right, left_codes=tuple(map(int, str(node["threshold"]).split("||"))))
        threshold = float(node["threshold"]) if node["threshold"] < _DUMPED_INFINITY else np.inf
        # If training had no missing values, LightGBM reads NaN as 0.
        nan_goes_left = node["default_left"] if node["missing_type"] == "NaN" else threshold >= 0
        if is_dense and abs(threshold) <= _ZERO:
            threshold = _ZERO if threshold >= 0 else float(np.nextafter(-_ZERO, -1))
        return Split(feature, left, right, threshold, nan_goes_left)

    return [read(tree["tree_structure"]) for tree in dump["tree_info"]]


def raw_scores(trees: Sequence[Node], features: np.ndarray, width: int) -> np.ndarray:
    """The sum of the trees, which take turns over `width` outputs. A tree may have up to 256 leaves."""
    scores = np.zeros((width, len(features)))
    for start in range(0, len(features), _ROWS_A_BLOCK):
        rows = slice(start, start + _ROWS_A_BLOCK)
        block = _Block(features[rows])
        for number, tree in enumerate(trees):
            values: list[float] = []
            leaves = block.leaves(tree, values)
            scores[number % width, rows] += np.take(values, leaves)
    return scores.T


class _Block:
    def __init__(self, features: np.ndarray) -> None:
        self._columns = np.ascontiguousarray(features.T, dtype=float)
        self._codes: dict[int, np.ndarray] = {}
        self._leaf_numbers = np.repeat(np.arange(256, dtype=np.uint8)[:, None], len(features), axis=1)

    def leaves(self, node: Node, values: list[float]) -> np.ndarray:
        """The number of each row's leaf under this node. The leaves' values are appended from left to right."""
        if not isinstance(node, Split):
            values.append(node)
            return self._leaf_numbers[len(values) - 1]
        left, right = self.leaves(node.left, values), self.leaves(node.right, values)
        # Every leaf on the right has a higher number than any on the left, so a maximum picks the side.
        chosen = self._goes_right(node).view(np.uint8)
        chosen *= right
        return np.maximum(chosen, left, out=chosen)

    def _goes_right(self, split: Split) -> np.ndarray:
        column = self._columns[split.feature]
        if not split.left_codes:
            return column > split.threshold if split.nan_goes_left else ~(column <= split.threshold)
        if split.feature not in self._codes:
            self._codes[split.feature] = np.nan_to_num(column, nan=np.iinfo(np.int32).max).astype(np.intp)
        # The last entry stands for all higher codes, and for a missing one.
        is_right = np.ones(max(split.left_codes) + 2, bool)
        is_right[list(split.left_codes)] = False
        return is_right.take(self._codes[split.feature], mode="clip")
