"""Feeding a GPU without waiting for it, and the precision that it computes in."""

import os
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._errors import UnspurError


def to_device(values: np.ndarray, device: torch.device | str) -> Tensor:
    tensor = torch.from_numpy(np.ascontiguousarray(values))
    # Only a copy from pinned memory lets the host run ahead. On Apple's GPU, one that did would outlive the array.
    kind = _kind(device)
    return (tensor.pin_memory() if kind == "cuda" else tensor).to(device, non_blocking=kind != "mps")


def mixed_precision(device: str) -> AbstractContextManager[object]:
    """bfloat16 has float32's range, so it needs no loss scaling. Older GPUs, and CPUs, stay in float32."""
    return torch.autocast(_kind(device), torch.bfloat16) if _is_faster_in_bfloat16(device) else nullcontext()


def matrix_units(device: torch.device) -> AbstractContextManager[object]:
    """bfloat16 on a processor that has units for it, where a large network trains two to three times as fast."""
    return (
        torch.autocast("cpu", torch.bfloat16)
        if device.type == "cpu" and _has_matrix_units()
        else nullcontext()
    )


@cache
def _has_matrix_units() -> bool:
    return hasattr(torch.cpu, "get_capabilities") and bool(torch.cpu.get_capabilities().get("amx_bf16"))


def full_precision(device: torch.device | str) -> AbstractContextManager[object]:
    """Suspends a caller's autocast."""
    kind = _kind(device)
    return torch.autocast(kind, enabled=False) if torch.amp.is_autocast_available(kind) else nullcontext()


@cache
def _is_faster_in_bfloat16(device: str) -> bool:
    return _kind(device) == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def _kind(device: torch.device | str) -> str:
    return torch.device(device).type


def choose_device(device: Any, *, trains: bool = True) -> str:
    """For "auto", Apple's GPU is taken only to run a frozen network: training is untested on it."""
    take_own_gpu(device)
    if device == "auto":
        if torch.cuda.is_available():
            torch.cuda.init()  # `seeded` leaves a GPU alone until it has been started.
            return "cuda"
        return "mps" if not trains and torch.backends.mps.is_available() else "cpu"
    try:
        return str(torch.zeros(1, device=device).device)
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise UnspurError(f"The device {device!r} cannot be used here. Give 'auto' or 'cpu'.") from error


def take_own_gpu(device: object) -> None:
    """Make "cuda" mean this process's own GPU."""
    if "LOCAL_RANK" in os.environ and str(device) in ("auto", "cuda") and torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
