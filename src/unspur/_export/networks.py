"""Converts networks to ONNX: the input's scaling, the bodies that torch exports, and the linear layers."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import onnx

from .._data.images import full_scale
from .._errors import UnspurError, listing
from .._learners.linear import LinearModel
from .graph import OPSET, Graph, integers
from .tables import MATRIX

if TYPE_CHECKING:
    from ..neural._inputs import InputLayout
    from ..neural._predictor import NetworkPredictor

_AXES = {1: "channels, height, width", 3: "height, width, channels", None: "height, width"}


@dataclass(frozen=True)
class ArrayInput:
    """The one input of a network that was trained on images, or on vectors or other tensors."""

    layout: "InputLayout"
    dtype: np.dtype
    channel_axis: int | None  # It is None for greyscale images without a channel axis.

    @classmethod
    def of(cls, layout: "InputLayout") -> "ArrayInput":
        if layout.pixels is None:
            return cls(layout, np.dtype(np.float32), 1)
        return cls(layout, np.dtype(layout.pixels.dtype), layout.pixels.channel_axis)

    @property
    def name(self) -> str:
        return "images" if len(self.layout.shape) == 3 and not self.layout.signature else MATRIX

    @property
    def shape(self) -> tuple[int, ...]:
        shape = self.layout.shape
        return {1: shape, 3: (*shape[1:], shape[0]), None: shape[1:]}[self.channel_axis]

    @property
    def description(self) -> str:
        if self.name == MATRIX:
            return "The inputs, as in training."
        axes = _AXES[self.channel_axis]
        if self.dtype.kind == "u":
            return f"Images of shape (N, {axes}); white is {full_scale(self.dtype):.0f}."
        return (
            f"Images of shape (N, {axes}), on the scale of training's, which reached {self.layout.peak:.3g}."
        )

    def add_to(self, graph: Graph) -> str:
        """Declare the input, and convert it to floats with channels first. Integer pixels are scaled to [0, 1]."""
        values = graph.input(self.name, self.dtype, self.shape, self.description)
        if self.dtype.kind == "u":
            values = graph("Div", graph.cast(values, np.float32), np.float32(full_scale(self.dtype)))
        if self.channel_axis is None:
            return graph("Unsqueeze", values, integers(1))
        return graph("Transpose", values, perm=[0, 3, 1, 2]) if self.channel_axis == 3 else values


def add_networks(graph: Graph, values: str, predictor: "NetworkPredictor") -> str:
    """Add the nodes that compute the scores, before clipping at the floor. `values` is the input as floats."""
    from ..neural._onnx import export_bodies

    members, head, layout = predictor.members, predictor.head, predictor.layout
    assert isinstance(head, LinearModel)
    scaled = graph("Div", graph("Sub", values, layout.centre), layout.spread)
    bodies = _standard_graph(onnx.load_from_string(export_bodies(predictor, OPSET)))
    embedded = graph.cast(graph.insert(bodies, scaled), np.float64)
    # The readouts, the mean over folds and the head are all linear, so they are merged into one matrix.
    coef = np.vstack([member.readout.coef for member in members]) @ head.coef / len(members)
    intercept = head.scores(np.mean([member.readout.intercept for member in members], axis=0))
    scores = graph("Add", graph("MatMul", embedded, coef), intercept)
    if predictor.encoder is not None:
        return scores
    # The model rejects NaN and infinite inputs. A graph cannot raise, so it returns NaN. A ReLU could hide such an
    # input, so add x − x, which is NaN for them and 0 otherwise.
    zeros = graph("Flatten", graph("Sub", scaled, scaled))
    return graph("Add", scores, graph.cast(graph("ReduceSum", zeros, integers(1)), np.float64))


def _standard_graph(model: onnx.ModelProto) -> onnx.GraphProto:
    opsets = {opset.domain: opset.version for opset in model.opset_import}
    foreign = {f"{node.domain}::{node.op_type}" for node in model.graph.node if node.domain}
    if foreign or opsets.get("") != OPSET:
        raise UnspurError(
            f"torch exports the network with {listing(sorted(foreign)) or 'operators'} from outside ONNX's "
            f"opset {OPSET}. Upgrade torch and onnxscript, or build the network from standard layers."
        )
    _strip_metadata(model.graph)
    return model.graph


def _strip_metadata(graph: onnx.GraphProto) -> None:
    """Remove the stack traces that torch attaches, since they hold the paths of the user's files."""
    for part in (graph, *graph.node, *graph.initializer, *graph.value_info):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _strip_metadata(attribute.g)
