"""The neural estimators' settings: checking them, and handing them on to parts."""

from typing import Any

from .._errors import UnspurError
from ._checks import check_amounts, check_counts
from ._paper_networks import NAMES

_UNSET = {"random_state": None, "device": "auto", "channel_axis": "auto"}


def check_schedule(model: Any) -> None:
    """How a NuRD estimator trains: for how long, and on which rows."""
    check_amounts(model, "epochs", "learning_rate", words=("auto",))
    check_counts(model, "batch_size", words=("auto",))
    if model.batch_size == 1:
        raise UnspurError("batch_size is 1, but a penalty needs several rows. Try 64.")
    # A preset brings the paper's generator, so that `randomization` alone switches between its algorithms.
    networks = model.network, model.weight_network, getattr(model.critic, "network", None)
    if not any(network in NAMES for network in networks):
        refuse_an_idle_generator(model)


def refuse_an_idle_generator(model: Any) -> None:
    if model.generator is not None and model.randomization not in ("generate", "both"):
        raise UnspurError(
            f"A generator is given, but randomization is {model.randomization!r}, so it would never be used. "
            "Give randomization='generate', or generator=None."
        )


def hand_on(part: Any, **settings: Any) -> None:
    """Give a part its estimator's seed, device or channel axis, where it has the setting and left it unset."""
    own = part.get_params() if hasattr(part, "get_params") else {}
    for name, value in settings.items():
        if name in own and own[name] == _UNSET[name]:
            part.set_params(**{name: value})
