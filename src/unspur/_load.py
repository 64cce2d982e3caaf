"""Opening a model file. Stable tags, never import paths, say which class it holds."""

from os import PathLike
from typing import Any, cast

from ._errors import UnspurError
from ._estimators import nurd  # noqa: F401  (importing an estimator's module registers its tag)
from ._estimators.base import estimator_with_tag, restored
from ._estimators.settings import restored_settings
from ._io.model_file import read_model
from ._io.old_formats import upgraded
from ._nurd.result import Result
from ._types import TorchModule

_IRM = "irm-classifier"
_NEURAL = (_IRM, "neural-nurd-classifier", "neural-nurd-regressor")


def load(path: str | PathLike[str], *, network: TorchModule | None = None) -> Any:
    """Read a model that `save` wrote. No code in the file is run.

    A model fitted with your own `torch.nn.Module` holds only its weights: pass a like one as `network`.
    Any other model refuses that argument.
    Raises `UnspurError` if the file is cut short, altered, or from a newer release.
    """
    content = read_model(path, before_decoding=_import_for)
    tag = content.get("model") if isinstance(content, dict) else None
    if tag in _NEURAL:
        from .neural._estimators import restore_network
        from .neural._papers.irm import restore_irm

        restore = restore_irm if tag == _IRM else restore_network
        return restore(upgraded(content), cast(Any, network))
    if (kind := estimator_with_tag(tag)) is None:
        raise UnspurError(
            f"{path} holds a kind of model, {tag!r}, that this release does not know. Upgrade unspur."
        )
    if network is not None:
        raise UnspurError(f"network is given, but {path} holds no network. Leave it out.")
    content = upgraded(content)
    encoder = restored_settings(content["settings"]).get("encoder")
    if not encoder:
        return restored(kind, content, Result(content["fit"]))
    from .neural._pretrained.encoder import encoder_from_settings

    frozen = encoder_from_settings(encoder)
    return restored(kind, content, Result(content["fit"], frozen), encoder=frozen)


def _import_for(header: str) -> None:
    """A network's records are registered when `neural` is imported. That needs torch, so other models skip it."""
    if any(f'"{tag}\\"' in header for tag in _NEURAL):
        from . import neural  # noqa: F401
