"""Checkpoints on disk, from which an interrupted fit resumes.

The user's folder has one subfolder for each fit, named by a hash of its data and settings. In it, "start" holds the
seed and the initial weights. Each call of `train` has a file, numbered in the order of the calls. A comparison trains
its baselines after NuRD, so it shares the first files with a fit. Only rank 0 reads and writes.
"""

# A user's Dataset, splitter or source may draw from NumPy's global generator.
# ruff: noqa: NPY002

import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from os import PathLike
from pathlib import Path
from time import monotonic
from typing import Any, Protocol

import numpy as np
import torch

from .._errors import UnspurError, warn
from .._io.model_file import read_model, write_model
from .._io.outputs import check_input
from ._ranks import Ranks

_SECONDS_BETWEEN_SAVES = 60.0
_TRAIN_TO_WRITE_RATIO = 20  # Writing takes at most a twentieth of the time, even on a slow disk.
# Asking rank 0 whether a checkpoint is due may synchronise with the GPU, so ask rarely.
_STEPS_BETWEEN_POLLS = 16

_active_folder: ContextVar["CheckpointFolder | None"] = ContextVar("unspur_checkpoint", default=None)


class Stateful(Protocol):
    def state_dict(self) -> Any: ...

    def load_state_dict(self, state: Any, /) -> Any: ...


class CheckpointFolder:
    def __init__(self, folder: str | PathLike[str], key: str, ranks: Ranks) -> None:
        self.path, self.ranks, self.numbers = Path(folder).expanduser() / f"fit-{key}", ranks, count(1)
        check_input(self.path)
        ranks.on_rank_zero(self._create)

    def start(self, initial: Any) -> Any:
        """Return the initial state that the first run saved. If this is the first run, save `initial`."""
        saved = self.read("start")
        if saved is None:
            self.write("start", initial)
        return initial if saved is None else saved

    @contextmanager
    def in_use(self) -> Iterator[None]:
        token = _active_folder.set(self)
        try:
            yield
        finally:
            _active_folder.reset(token)

    def file(self, name: str) -> Path:
        return self.path / f"{name}.safetensors"

    def read(self, name: str) -> Any:
        return self.ranks.on_rank_zero(lambda: self._read(self.file(name)))

    def write(self, name: str, content: Any) -> None:
        self.ranks.on_rank_zero(lambda: write_model(self.file(name), {"checkpoint": _encode_state(content)}))

    def _read(self, path: Path) -> Any:
        try:
            return _decode_state(read_model(path)["checkpoint"]) if path.exists() else None
        except (UnspurError, KeyError, TypeError) as error:
            raise UnspurError(
                f"The checkpoint {path} is damaged or cannot be read, so the fit cannot resume. Restore a "
                f"copy, or delete {self.path} to start this fit afresh."
            ) from error

    def _create(self) -> None:
        try:
            if not self.path.exists() and any(self.path.parent.glob("fit-*")):
                warn(
                    f"The checkpoints in {self.path.parent} are of other data, other settings or another version "
                    f"of unspur. They are left as they are, and this fit starts afresh in {self.path.name}."
                )
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UnspurError(
                f"Cannot keep checkpoints in {self.path.parent}: {error.strerror or error}. Give another folder."
            ) from error


class Checkpoint:
    """The checkpoint of one call of `train`. It does nothing if the fit has no checkpoint folder."""

    def __init__(
        self, identity: str, results: Sequence[Stateful], while_training: Sequence[Stateful]
    ) -> None:
        """The parts in `while_training`, such as the optimiser, are not saved after the last step."""
        self.folder, self.identity = _active_folder.get(), identity
        self.results, self.while_training = results, while_training
        self.name = f"training-{next(self.folder.numbers)}" if self.folder else ""
        self.next_save = monotonic() + _SECONDS_BETWEEN_SAVES

    def resume(self) -> int:
        """Load the saved state, if there is one, and return the number of completed steps."""
        if self.folder is None or (saved := self.folder.read(self.name)) is None:
            return 0
        if saved["identity"] != self.identity:
            raise UnspurError(
                f"The checkpoint {self.folder.file(self.name)} is of another training run than the one that this fit "
                f"starts next, so the fit cannot resume. Delete {self.folder.path} to start this fit afresh."
            )
        for part, state in zip([*self.results, *self.while_training], saved["states"], strict=False):
            part.load_state_dict(state)
        return saved["step"]

    def save_if_due(self, step: int, is_last: bool) -> None:
        if self.folder is None or not (is_last or self._is_due(step, self.folder.ranks)):
            return
        started, parts = monotonic(), self.results if is_last else [*self.results, *self.while_training]
        states = [part.state_dict() for part in parts]
        self.folder.write(self.name, {"identity": self.identity, "step": step, "states": states})
        pause = max(_SECONDS_BETWEEN_SAVES, _TRAIN_TO_WRITE_RATIO * (monotonic() - started))
        self.next_save = monotonic() + pause

    def _is_due(self, step: int, ranks: Ranks) -> bool:
        may_poll = ranks.count == 1 or step % _STEPS_BETWEEN_POLLS == 0
        return may_poll and ranks.on_rank_zero(lambda: monotonic() >= self.next_save)


class RandomStates:
    """The global random state of each rank. The states differ, since each rank augments its own rows."""

    def __init__(self, ranks: Ranks, device: torch.device) -> None:
        self.ranks, self.device = ranks, device

    def state_dict(self) -> Any:
        local = {"torch": torch.get_rng_state(), "numpy": np.random.get_state(), "python": random.getstate()}
        if self.device.type != "cpu":
            local[self.device.type] = torch.get_device_module(self.device).get_rng_state(self.device)
        return self.ranks.all_gather(local)

    def load_state_dict(self, state: Any) -> None:
        local = state[self.ranks.rank % len(state)]
        torch.set_rng_state(local["torch"])
        np.random.set_state(local["numpy"])
        random.setstate(local["python"])
        if self.device.type in local:
            torch.get_device_module(self.device).set_rng_state(local[self.device.type], self.device)


def _encode_state(value: Any) -> Any:
    """Convert a state to the types that a model file holds, which exclude bfloat16 and integer keys.

    `safetensors.torch` would not replace this: it takes only a flat dictionary of contiguous tensors, and has
    no checksum.
    """
    if isinstance(value, torch.Tensor):
        return {
            "bytes": value.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy(),
            "dtype": str(value.dtype).removeprefix("torch."),
            "shape": tuple(value.shape),
            # A fused optimiser assumes that its moments have the same strides as the parameters.
            "stride": torch.empty_like(value, device="meta").stride(),
        }
    if isinstance(value, Mapping):
        return {"pairs": [[key, _encode_state(part)] for key, part in value.items()]}
    return type(value)(map(_encode_state, value)) if isinstance(value, list | tuple) else value


def _decode_state(value: Any) -> Any:
    if not isinstance(value, dict):
        return type(value)(map(_decode_state, value)) if isinstance(value, list | tuple) else value
    if "pairs" in value:
        return {key: _decode_state(part) for key, part in value["pairs"]}
    tensor = torch.empty_strided(value["shape"], value["stride"], dtype=getattr(torch, value["dtype"]))
    if tensor.numel():
        tensor.copy_(torch.from_numpy(value["bytes"]).view(tensor.dtype).view(tensor.shape))
    return tensor
