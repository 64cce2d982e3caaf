"""Keeps several runs of one fit identical: the ranks under `torchrun`, or a killed fit and its resumption.

Hashes verify that the runs have the same data and settings. They are then given the same seed, and the same
initial weights in the user's networks.
"""

import copy
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import joblib
import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import nn

from .. import __version__
from .._errors import listing, warn
from .._nurd.rows import Arguments, FeatureReader
from .._seeds import draw_seed
from ._checkpoint import CheckpointFolder
from ._device import as_array
from ._randomness import all_seeded
from ._ranks import Ranks, cpu_state_dict

_NETWORK_SETTINGS = ("network", "weight_network", "critic")


@contextmanager
def synchronised_fit(
    model: Any, method: str, given: Arguments, reader: FeatureReader, ranks: Ranks
) -> Iterator[tuple[Any, CheckpointFolder | None]]:
    """Yield a copy of the model with the common seed and initial weights, and its checkpoint folder."""
    fingerprints = _fingerprints(model, method, given, reader)
    ranks.check_equal(
        fingerprints,
        "Give every rank all the rows, in one order, and the same settings. fit splits the batches itself.",
    )
    folder = None
    if ranks.on_rank_zero(lambda: model.checkpoint is not None):
        folder = CheckpointFolder(
            ranks.on_rank_zero(lambda: model.checkpoint), joblib.hash(fingerprints)[:16], ranks
        )

    synced = copy.copy(model)
    for name in _NETWORK_SETTINGS:
        if hasattr(model, name):
            setattr(synced, name, copy.deepcopy(getattr(model, name)))
    networks = {name: value for name, value in synced.get_params().items() if isinstance(value, nn.Module)}
    drawn = draw_seed(model.random_state)  # This also rejects an invalid seed.
    seed = int(model.random_state) if isinstance(model.random_state, Integral) else drawn
    current = ranks.on_rank_zero(lambda: {name: cpu_state_dict(each) for name, each in networks.items()})
    synced.random_state, states = ranks.on_rank_zero(lambda: seed), current
    if folder is not None:
        synced.random_state, states = folder.start((synced.random_state, current))
        if changed := [name for name in current if _fingerprint(current[name]) != _fingerprint(states[name])]:
            warn(
                f"The starting weights of {listing(changed)} differ from those saved in {folder.path}. The fit "
                "resumes with the saved ones. To start from the new ones, give another folder."
            )
    for name, network in networks.items():
        network.load_state_dict(states[name], strict=False)  # A lazy layer has no weights yet.
    with all_seeded(synced.random_state):
        yield synced, folder


def _fingerprints(model: Any, method: str, given: Arguments, reader: FeatureReader) -> dict[str, str]:
    with all_seeded(0):  # A Dataset may augment its items at random.
        features = reader.read(given.X)
        rows = (reader.hashes(features), features.shape, list(getattr(features, "columns", [])))
    settings = model.get_params(deep=False) | {"device": None, "checkpoint": None}
    if not isinstance(model.random_state, Integral):
        settings["random_state"] = None
    named = {**vars(given), "X": rows, "the estimator": (type(model).__name__, method, __version__)}
    named |= {f"the setting {name}": value for name, value in settings.items()}
    return {name: _fingerprint(value) for name, value in named.items()}


def _fingerprint(value: object) -> str:
    return joblib.hash(_canonical(value))


def _canonical(value: Any) -> Any:
    """A canonical form of the value, whose hash depends on neither the process nor the memory layout."""
    if isinstance(value, nn.Module):
        return _canonical(repr(value)), [parameter.requires_grad for parameter in value.parameters()]
    if isinstance(value, torch.Tensor):
        return _canonical(as_array(value))
    if sparse.issparse(value):
        return _canonical(sparse.find(value))
    if isinstance(value, pd.DataFrame):
        return [(str(name), _canonical(column)) for name, column in value.items()]
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        return (
            _canonical(array.tolist()) if array.dtype == object else joblib.hash(np.ascontiguousarray(array))
        )
    if hasattr(value, "get_params") and not isinstance(value, type):
        return type(value).__name__, _canonical(value.get_params(deep=False))
    if isinstance(value, Mapping):
        return [(str(key), _canonical(part)) for key, part in value.items()]
    if isinstance(value, list | tuple | set):
        return [_canonical(part) for part in (sorted(value, key=repr) if isinstance(value, set) else value)]
    return re.sub(r" at 0x\w+", "", repr(value))
