"""Data-parallel training on the processes (ranks) that `torchrun` started.

Each rank runs the network on its shard of the batch. The outputs are gathered, so all ranks compute the loss
of the global batch, and each backpropagates through its own rows. The gradients are then summed.

DistributedDataParallel could replace only that sum. It has no global penalty, its dropout masks differ from
those of one process, and its SyncBatchNorm does not run on a CPU.
"""

import atexit
import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode, wrap_torch_function

from .._errors import UnspurError, listing

T = TypeVar("T")
_TORCHRUN_VARIABLES = ("RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")
_DROPOUTS: set[Callable[..., Tensor]] = {
    functional.dropout,
    functional.dropout1d,
    functional.dropout2d,
    functional.dropout3d,
}


def custom_dropout(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Register a dropout function, so that ranks draw its mask for the global batch, as for torch's own."""
    interceptable = wrap_torch_function(lambda values: (values,))(function)
    _DROPOUTS.add(interceptable)
    return interceptable


@dataclass(frozen=True)
class Ranks:
    """Collective operations, which every rank must call in the same order. With one rank they are local."""

    rank: int = 0
    count: int = 1

    @classmethod
    def connect(cls) -> "Ranks":
        """Use the user's process group if there is one, or else start one from torchrun's variables."""
        if not dist.is_available():
            return cls()
        if not dist.is_initialized() and _is_torchrun_rank():
            has_nccl = torch.cuda.is_available() and dist.is_nccl_available()
            dist.init_process_group("cpu:gloo,cuda:nccl" if has_nccl else "gloo")
            atexit.register(_destroy_process_group)
        return cls(dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else cls()

    def all_gather(self, value: T) -> list[T]:
        values = [value] * self.count
        if self.count > 1:
            dist.all_gather_object(values, value)
        return values

    def on_rank_zero(self, function: Callable[[], T]) -> T:
        """Call `function` on rank 0, and broadcast its result or its `UnspurError` to every rank."""
        if self.count == 1:
            return function()
        outcome: list[Any] = [None, None]
        if self.rank == 0:
            try:
                outcome[0] = function()
            except UnspurError as error:
                outcome[1] = str(error)
        dist.broadcast_object_list(outcome, src=0)
        if outcome[1] is not None:
            raise UnspurError(outcome[1])
        return outcome[0]

    def broadcast_weights(self, network: nn.Module) -> None:
        if self.count > 1:
            network.load_state_dict(self.on_rank_zero(lambda: cpu_state_dict(network)))

    def check_equal(self, values: dict[str, Any], advice: str) -> None:
        first, *others = self.all_gather(values)
        for rank, other in enumerate(others, start=1):
            if differing := [name for name in first if first[name] != other.get(name)]:
                raise UnspurError(
                    f"Rank {rank} differs from rank 0 in {listing(differing)}, so they cannot train one model. "
                    f"{advice}"
                )


def cpu_state_dict(network: nn.Module) -> dict[str, torch.Tensor]:
    return {
        name: value.to("cpu", copy=True)
        for name, value in network.state_dict().items()
        if not nn.parameter.is_lazy(value)
    }


def _is_torchrun_rank() -> bool:
    # The worker processes of a parameter search inherit torchrun's variables, but are not ranks.
    is_launched = all(map(os.environ.get, _TORCHRUN_VARIABLES)) and multiprocessing.parent_process() is None
    return is_launched and int(os.environ["WORLD_SIZE"]) > 1


def _destroy_process_group() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()


@dataclass(frozen=True)
class Shard:
    """The rows that one rank handles, of a global batch of `total` rows."""

    rows: slice
    total: int
    process_group: "dist.ProcessGroup | None" = None

    @classmethod
    def of(cls, total: int, ranks: Ranks, process_group: "dist.ProcessGroup | None" = None) -> "Shard":
        start, stop = (total * rank // ranks.count for rank in (ranks.rank, ranks.rank + 1))
        return cls(slice(start, stop), total, process_group)

    def __len__(self) -> int:
        return self.rows.stop - self.rows.start

    def gather(self, local: Tensor) -> Tensor:
        """Concatenate the rows of all ranks. Gradients flow only into this rank's rows."""
        if len(self) == self.total:
            return local
        gathered = local.new_zeros(self.total, *local.shape[1:])
        gathered[self.rows] = local.detach()
        dist.all_reduce(gathered, group=self.process_group)
        return torch.cat([gathered[: self.rows.start], local, gathered[self.rows.stop :]])

    @contextmanager
    def global_batch(self) -> Iterator[None]:
        """In this block, batch normalisation and dropout act as they would on the global batch."""
        if len(self) == self.total:
            yield
        else:
            with _GlobalBatchMode(self):
                yield


def sum_gradients(parameters: Sequence[Tensor]) -> None:
    gradients = [torch.zeros_like(each) if each.grad is None else each.grad for each in parameters]
    flat = torch.cat([gradient.flatten() for gradient in gradients])
    dist.all_reduce(flat)
    totals = flat.split([gradient.numel() for gradient in gradients])
    for parameter, gradient, total in zip(parameters, gradients, totals, strict=True):
        parameter.grad = gradient.copy_(total.view(gradient.shape))


class _GlobalBatchMode(TorchFunctionMode):
    """Intercepts batch normalisation and dropout as functions, so the user's modules need no change."""

    def __init__(self, shard: Shard) -> None:
        super().__init__()
        self.shard = shard

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is functional.batch_norm and kwargs["training"]:
            return _batch_norm(*args, **kwargs)
        if func in _DROPOUTS and kwargs.get("training", True) and args[0].shape[:1] == (len(self.shard),):
            mask = self._mask(args[0], lambda ones: func(ones, **kwargs))
            return args[0].mul_(mask) if kwargs.get("inplace") else args[0] * mask
        return func(*args, **kwargs)

    def _mask(self, values: Tensor, drop: Callable[[Tensor], Tensor]) -> Tensor:
        # Dropout draws one random number for each value, in memory order. So the mask equals that of a single
        # process only if it has the same memory format as the values.
        is_channels_last = values.ndim == 4 and values.is_contiguous(memory_format=torch.channels_last)
        ones = torch.empty(
            (self.shard.total, *values.shape[1:]),
            dtype=values.dtype,
            device=values.device,
            memory_format=torch.channels_last if is_channels_last else torch.contiguous_format,
        )
        return drop(ones.fill_(1))[self.shard.rows].clone()


def _batch_norm(
    values: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    *,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Tensor:
    """Batch normalisation with the statistics of the global batch. Unlike SyncBatchNorm, it runs on a CPU."""
    floats, axes = values.float(), (0, *range(2, values.ndim))
    channels = (1, -1, *[1] * (values.ndim - 2))
    # Each rank sends its count, mean and variance. Sums of squares would lose precision by cancellation.
    local_variance, local_mean = torch.var_mean(floats, axes, correction=0)
    local_count = torch.full_like(local_mean, values.numel() // values.shape[1])
    rank, last = dist.get_rank(), dist.get_world_size() - 1
    # Zero padding puts each rank's statistics in its own slot, so that the sum over ranks gathers them.
    local = functional.pad(
        torch.stack([local_count, local_mean, local_variance])[:, None], (0, 0, rank, last - rank)
    )
    counts, means, variances = _AllReduce.apply(local)
    count = counts.sum(0)
    mean = (counts * means).sum(0) / count
    variance = (counts * (variances + (means - mean).square())).sum(0) / count
    if running_mean is not None and running_var is not None:
        with torch.no_grad():
            running_mean.lerp_(mean.to(running_mean), momentum)
            running_var.lerp_((variance * count / (count - 1)).to(running_var), momentum)
    scale = (variance + eps).rsqrt() * (1 if weight is None else weight)
    normalised = (floats - mean.view(channels)) * scale.view(channels)
    return (normalised if bias is None else normalised + bias.view(channels)).to(values.dtype)


class _AllReduce(torch.autograd.Function):
    """A differentiable sum over ranks. Torch's own, in `torch.distributed.nn`, is deprecated."""

    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        return _summed(values)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return _summed(gradient)


def _summed(values: Tensor) -> Tensor:
    total = values.clone(memory_format=torch.contiguous_format)
    dist.all_reduce(total)
    return total
