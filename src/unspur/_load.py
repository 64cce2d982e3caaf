"""Opening a model file. Stable tags, never import paths, say which class it holds."""

from os import PathLike
from typing import Any

from ._errors import UnspurError
from ._io.container import read_model
from ._nurd.classifier import NuRDClassifier
from ._nurd.regressor import NuRDRegressor

_CLASSES = {cls._tag: cls for cls in (NuRDClassifier, NuRDRegressor)}


def load(path: str | PathLike[str]) -> Any:
    """Read a model that `save` wrote. No code in the file is run.

    Raises `UnspurError` if the file is cut short, altered, or from a newer release.
    """
    content = read_model(path)
    tag = content.get("model") if isinstance(content, dict) else None
    if tag not in _CLASSES:
        raise UnspurError(
            f"{path} holds a kind of model, {tag!r}, that this release does not know. Upgrade unspur."
        )
    return _CLASSES[tag]._restore(content)
