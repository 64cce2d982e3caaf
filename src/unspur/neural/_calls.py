"""How a module is called on a batch, and which of its outputs is the representation."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

_PREFERRED_OUTPUTS = ("logits", "pooler_output")  # These are the names that transformers uses.


@dataclass(frozen=True)
class Call:
    """A batch as the arguments of a module's `forward`."""

    n_rows: int
    args: tuple[Any, ...]
    kwargs: dict[str, Tensor]


Batch = Tensor | Call


def output_of(module: nn.Module, batch: Batch) -> Tensor:
    """The module's output. Of several, that is the logits, else the pooled output, else the first tensor."""
    output = module(*batch.args, **batch.kwargs) if isinstance(batch, Call) else module(batch)
    if isinstance(output, Tensor):
        return output
    parts = output if isinstance(output, tuple | list) else []
    if isinstance(output, Mapping):
        parts = [*map(output.get, _PREFERRED_OUTPUTS), *output.values()]
    for part in parts:
        if isinstance(part, Tensor) and part.ndim:  # A tensor without axes is a loss.
            return part
    raise TypeError(f"its output is a {type(output).__name__} that holds no tensor.")


def representation(module: nn.Module, batch: Batch) -> Tensor:
    """The module's output as one vector for each row."""
    # With len(), an export would have a fixed batch size.
    n_rows = batch.n_rows if isinstance(batch, Call) else batch.shape[0]
    return output_of(module, batch).reshape(n_rows, -1)
