"""Checkpoints on disk, from which an interrupted fit resumes.

The user's folder has one subfolder for each fit, named after its data and settings. In it, "start" holds the seed and
the starting weights. Each training has a file, numbered in the order in which the fit runs them. A comparison's
baselines come after NuRD's, so a fit and a comparison share those files. Rank 0 alone reads and writes.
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

_SECONDS_BETWEEN = 60.0
_WORK_PER_WRITING = 20  # so that a slow disk takes at most a twentieth of the time
_STEPS_BETWEEN_ASKING = 16  # Asking rank 0 whether a checkpoint is due may make the host wait for the GPU.

_active: ContextVar["FitFolder | None"] = ContextVar("unspur_checkpoint", default=None)


class Stateful(Protocol):
    def state_dict(self) -> Any: ...

    def load_state_dict(self, state: Any, /) -> Any: ...


class FitFolder:
    def __init__(self, folder: str | PathLike[str], key: str, ranks: Ranks) -> None:
        self.path, self.ranks, self.numbers = Path(folder).expanduser() / f"fit-{key}", ranks, count(1)
        check_input(self.path)
        ranks.from_first(self._create)

    def start(self, fresh: Any) -> Any:
        """What the first run of this fit started from."""
        saved = self.read("start")
        if saved is None:
            self.write("start", fresh)
        return fresh if saved is None else saved

    @contextmanager
    def in_use(self) -> Iterator[None]:
        token = _active.set(self)
        try:
            yield
        finally:
            _active.reset(token)

    def file(self, name: str) -> Path:
        return self.path / f"{name}.safetensors"

    def read(self, name: str) -> Any:
        return self.ranks.from_first(lambda: self._read(self.file(name)))

    def write(self, name: str, content: Any) -> None:
        self.ranks.from_first(lambda: write_model(self.file(name), {"checkpoint": _plain(content)}))

    def _read(self, path: Path) -> Any:
        try:
            return _rebuilt(read_model(path)["checkpoint"]) if path.exists() else None
        except (UnspurError, KeyError, TypeError) as error:
            raise UnspurError(
                f"The checkpoint {path} is damaged or cannot be read, so the fit cannot go on from it. Put back a "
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
    """The file of the fit's next training. Does nothing where the fit has no folder."""

    def __init__(
        self, identity: str, results: Sequence[Stateful], while_training: Sequence[Stateful]
    ) -> None:
        """The parts in `while_training`, such as the optimiser, are left out of a finished training's file."""
        self.folder, self.identity, self.results, self.while_training = (
            _active.get(),
            identity,
            results,
            while_training,
        )
        self.name = f"training-{next(self.folder.numbers)}" if self.folder else ""
        self.due = monotonic() + _SECONDS_BETWEEN

    def resume(self) -> int:
        """Put back what was saved, and give the number of steps that are done."""
        if self.folder is None or (saved := self.folder.read(self.name)) is None:
            return 0
        if saved["identity"] != self.identity:
            raise UnspurError(
                f"The checkpoint {self.folder.file(self.name)} is of another training than the one that this fit "
                f"has come to, so it cannot go on from it. Delete {self.folder.path} to start this fit afresh."
            )
        for part, state in zip([*self.results, *self.while_training], saved["states"], strict=False):
            part.load_state_dict(state)
        return saved["step"]

    def after(self, step: int, is_last: bool) -> None:
        if self.folder is None or not (is_last or self._is_due(step, self.folder.ranks)):
            return
        began, parts = monotonic(), self.results if is_last else [*self.results, *self.while_training]
        states = [part.state_dict() for part in parts]
        self.folder.write(self.name, {"identity": self.identity, "step": step, "states": states})
        self.due = monotonic() + max(_SECONDS_BETWEEN, _WORK_PER_WRITING * (monotonic() - began))

    def _is_due(self, step: int, ranks: Ranks) -> bool:
        may_ask = ranks.count == 1 or step % _STEPS_BETWEEN_ASKING == 0
        return may_ask and ranks.from_first(lambda: monotonic() >= self.due)


class GlobalGenerators:
    """The random state of each rank. They differ, since ranks read, and may augment, different rows."""

    def __init__(self, ranks: Ranks, device: torch.device) -> None:
        self.ranks, self.device = ranks, device

    def state_dict(self) -> Any:
        own = {"torch": torch.get_rng_state(), "numpy": np.random.get_state(), "python": random.getstate()}
        if self.device.type != "cpu":
            own[self.device.type] = torch.get_device_module(self.device).get_rng_state(self.device)
        return self.ranks.each(own)

    def load_state_dict(self, state: Any) -> None:
        own = state[self.ranks.rank % len(state)]
        torch.set_rng_state(own["torch"])
        np.random.set_state(own["numpy"])
        random.setstate(own["python"])
        if self.device.type in own:
            torch.get_device_module(self.device).set_rng_state(own[self.device.type], self.device)


def _plain(value: Any) -> Any:
    """A state in the types of a model file, which has no bfloat16 and only strings as keys."""
    if isinstance(value, torch.Tensor):
        return {
            "bytes": value.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy(),
            "dtype": str(value.dtype).removeprefix("torch."),
            "shape": tuple(value.shape),
            # A fused optimiser takes for granted that its moments are laid out as the parameters are.
            "stride": torch.empty_like(value, device="meta").stride(),
        }
    if isinstance(value, Mapping):
        return {"pairs": [[key, _plain(part)] for key, part in value.items()]}
    return type(value)(map(_plain, value)) if isinstance(value, list | tuple) else value


def _rebuilt(value: Any) -> Any:
    if not isinstance(value, dict):
        return type(value)(map(_rebuilt, value)) if isinstance(value, list | tuple) else value
    if "pairs" in value:
        return {key: _rebuilt(part) for key, part in value["pairs"]}
    tensor = torch.empty_strided(value["shape"], value["stride"], dtype=getattr(torch, value["dtype"]))
    if tensor.numel():
        tensor.copy_(torch.from_numpy(value["bytes"]).view(tensor.dtype).view(tensor.shape))
    return tensor
