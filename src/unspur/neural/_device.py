"""Choosing a device, copying to it asynchronously, and mixed precision."""

import os
from contextlib import AbstractContextManager, nullcontext
from functools import cache

import numpy as np
import torch
from torch import Tensor

from .._errors import UnspurError

Device = str | torch.device  # Parameters also accept "auto".


def to_device(values: np.ndarray | Tensor, device: Device) -> Tensor:
    tensor = values if isinstance(values, Tensor) else torch.from_numpy(np.ascontiguousarray(values))
    # A copy to CUDA is asynchronous only from pinned memory. On Apple's GPU it must block, or the array could
    # be freed before the copy ends.
    device_type = _device_type(device)
    tensor = tensor.pin_memory() if device_type == "cuda" else tensor
    return tensor.to(device, non_blocking=device_type != "mps")


def as_array(tensor: Tensor) -> np.ndarray:
    """NumPy has no bfloat16, so that becomes float32, which holds it exactly."""
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


def mixed_precision(device: str) -> AbstractContextManager[object]:
    """bfloat16 has float32's range, so it needs no loss scaling. Older GPUs, and CPUs, stay in float32."""
    if not _is_faster_in_bfloat16(device):
        return nullcontext()
    return torch.autocast(_device_type(device), torch.bfloat16)


def cpu_mixed_precision(device: torch.device) -> AbstractContextManager[object]:
    """Use bfloat16 on a CPU with AMX, where a large network then trains two to three times as fast."""
    return torch.autocast("cpu", torch.bfloat16) if device.type == "cpu" and _has_amx() else nullcontext()


def inference_precision(device: str) -> AbstractContextManager[object]:
    """Use bfloat16 wherever the hardware has it.

    With AVX-512's, SigLIP embeds images 2.6 times as fast, and each vector's cosine with the exact one is over 0.9998.
    """
    is_fast = _device_type(device) == "cpu" and _cpu_has("avx512_bf16")
    return torch.autocast("cpu", torch.bfloat16) if is_fast else mixed_precision(device)


def _has_amx() -> bool:
    return _cpu_has("amx_bf16")


@cache
def _cpu_has(capability: str) -> bool:
    return hasattr(torch.cpu, "get_capabilities") and bool(torch.cpu.get_capabilities().get(capability))


def full_precision(device: Device) -> AbstractContextManager[object]:
    """Suspend the caller's autocast."""
    device_type = _device_type(device)
    if not torch.amp.is_autocast_available(device_type):
        return nullcontext()
    return torch.autocast(device_type, enabled=False)


@cache
def _is_faster_in_bfloat16(device: str) -> bool:
    return _device_type(device) == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def _device_type(device: Device) -> str:
    return torch.device(device).type


def choose_device(device: Device, *, trains: bool = True) -> str:
    """Resolve and check `device`. "auto" picks Apple's GPU only for inference: training on it is untested."""
    select_local_gpu(device)
    if device == "auto":
        if torch.cuda.is_available():
            torch.cuda.init()  # `seeded` seeds a GPU only after CUDA has been initialised.
            return "cuda"
        return "mps" if not trains and torch.backends.mps.is_available() else "cpu"
    try:
        return str(torch.zeros(1, device=device).device)
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise UnspurError(f"The device {device!r} cannot be used here. Give 'auto' or 'cpu'.") from error


def select_local_gpu(device: object) -> None:
    """Make "cuda" mean this process's own GPU."""
    if "LOCAL_RANK" in os.environ and str(device) in ("auto", "cuda") and torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
