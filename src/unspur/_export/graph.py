"""A builder of ONNX graphs. An operand is the name of a value, or an array that becomes a constant."""

from collections.abc import Iterable, Mapping
from itertools import count
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import EncodeError
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

from .. import __version__
from .._errors import UnspurError

OPSET = 20  # This is the first opset with StringSplit.
ML = "ai.onnx.ml"
_OPSETS = [helper.make_opsetid("", OPSET), helper.make_opsetid(ML, 3)]
_IR_VERSION = 9  # The default is that of the installed onnx, which older runtimes reject.
_MAX_BYTES = 2**31 - 1


class Graph:
    def __init__(self, input_names: Iterable[str]) -> None:
        self._proto = onnx.GraphProto(name="unspur")
        self._numbers, self._prefix = count(), "unspur/"
        # Inputs are named after the user's columns, so lengthen the prefix until no name can clash.
        names = list(input_names)
        while any(name.startswith(self._prefix) for name in names):
            self._prefix += "/"

    @property
    def descriptions(self) -> dict[str, str]:
        """The description of each input, by its name."""
        return {value.name: value.doc_string for value in self._proto.input}

    def input(self, name: str, dtype: DTypeLike, row_shape: Iterable[int], description: str) -> str:
        self._proto.input.append(_value_info(name, dtype, row_shape, description))
        return name

    def output(
        self, name: str, value: str, dtype: DTypeLike, row_shape: Iterable[int], description: str
    ) -> None:
        self._proto.node.append(helper.make_node("Identity", [value], [name]))
        self._proto.output.append(_value_info(name, dtype, row_shape, description))

    def __call__(self, operator: str, *operands: Any, n_outputs: int = 1, **attributes: Any) -> str:
        """Add a node, and return the name of its first output."""
        inputs = [operand if isinstance(operand, str) else self._constant(operand) for operand in operands]
        outputs = [self._unique_name(operator) for _ in range(n_outputs)]
        self._proto.node.append(helper.make_node(operator, inputs, outputs, outputs[0], **attributes))
        return outputs[0]

    def cast(self, value: str, dtype: DTypeLike) -> str:
        return self("Cast", value, to=_tensor_type(dtype))

    def hstack(self, values: list[str]) -> str:
        return values[0] if len(values) == 1 else self("Concat", *values, axis=1)

    def insert(self, other: onnx.GraphProto, value: str) -> str:
        """Inline a graph with one input and one output, and return the name of its output."""
        other = onnx.compose.add_prefix_graph(other, self._unique_name("network") + "/")
        self._proto.node.append(helper.make_node("Identity", [value], [other.input[0].name]))
        self._proto.node.extend(other.node)
        self._proto.initializer.extend(other.initializer)
        return other.output[0].name

    def serialised(self, metadata: Mapping[str, str]) -> bytes:
        try:
            model = helper.make_model(
                self._proto,
                ir_version=_IR_VERSION,
                opset_imports=_OPSETS,
                producer_name="unspur",
                producer_version=__version__,
            )
            helper.set_model_props(model, dict(metadata))
            if len(content := model.SerializeToString()) <= _MAX_BYTES:
                return content
        except EncodeError:  # Protobuf raises this for a message that is too large.
            pass
        raise UnspurError("The model needs more than the 2 GB that one ONNX file holds. Fit a smaller one.")

    def _constant(self, values: ArrayLike) -> str:
        name = self._unique_name("constant")
        self._proto.initializer.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def _unique_name(self, stem: str) -> str:
        return f"{self._prefix}{stem}_{next(self._numbers)}"


def integers(*values: int) -> np.ndarray:
    return np.array(values, dtype=np.int64)


def _tensor_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _value_info(
    name: str, dtype: DTypeLike, row_shape: Iterable[int], description: str
) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, _tensor_type(dtype), ["N", *map(int, row_shape)], description)
