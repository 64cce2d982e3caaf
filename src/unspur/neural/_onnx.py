"""The part of the ONNX export that needs torch: converting the fitted networks' bodies to a graph."""

import copy
import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from functools import singledispatch
from typing import Any

import torch
from torch import Tensor, nn

from .._data.schema import Schema
from .._errors import UnspurError, require
from .._process_state import shared_by_threads
from ._calls import representation
from ._predictor import NetworkPredictor


@singledispatch
def networks_of(model: Any) -> tuple[Schema | None, NetworkPredictor]:
    """The model's schema, if it was fitted on a table, and its predictor.

    An estimator that has no `result_` registers its own implementation.
    """
    fit = model.result_.fit
    if fit.predictor.backbone and fit.predictor.backbone.tokens:
        raise UnspurError(
            "A network that was fine-tuned on texts cannot be exported, since ONNX has no tokenizer. "
            "Serve the model file from Python, or with unspur predict."
        )
    signature = fit.predictor.layout.signature
    if signature and not (
        signature.is_one_tensor and signature.is_unpacked and signature.dtypes == ("float32",)
    ):
        raise UnspurError(
            f"Your own network can be exported only if it takes one float32 tensor, but it takes "
            f"{signature.description}. Serve the model file from Python."
        )
    return fit.columns, fit.predictor


def export_bodies(predictor: NetworkPredictor, opset: int) -> bytes:
    """An ONNX model that maps a scaled batch of any size to the concatenated outputs of the bodies."""
    require("onnxscript", "onnx")
    bodies = _Concatenated([copy.deepcopy(member.body) for member in predictor.members]).cpu().eval()
    batch = torch.zeros(3, *predictor.layout.shape)
    try:
        with _silenced(), warnings.catch_warnings(action="ignore"):
            # This is a separate step, because the ONNX exporter would silently fall back to a fixed batch size.
            program = torch.export.export(
                bodies, (batch,), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},), strict=False
            )
            exported = torch.onnx.export(
                program, dynamo=True, opset_version=opset, external_data=False, optimize=True, verbose=False
            )
    except Exception as error:  # A user's module can fail in any way.
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise UnspurError(
            f"torch cannot export the network, {predictor.body.name}: {cause} Its forward method must not branch on "
            "a tensor's values, convert them to NumPy, or fix the batch size: write x.shape[0] for len(x). Change "
            "that, or use the built-in network."
        ) from error
    assert exported is not None
    return exported.model_proto.SerializeToString()


class _Concatenated(nn.Module):
    def __init__(self, bodies: list[nn.Module]) -> None:
        super().__init__()
        self.bodies = nn.ModuleList(bodies)

    def forward(self, batch: Tensor) -> Tensor:
        return torch.cat([representation(body, batch).float() for body in self.bodies], dim=1)


@shared_by_threads
@contextmanager
def _silenced() -> Iterator[None]:
    """Silence the exporter's logs and prints, which concern only its internals."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)
