"""Train predictors that don't lean on shortcuts, and see how well they hold."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._errors import UnspurError, UnspurWarning

if TYPE_CHECKING:
    from ._api.audit import audit
    from ._api.compare import compare
    from ._api.explain import explain
    from ._api.monitor import monitor
    from ._api.nurd import NuRDClassifier, NuRDRegressor
    from ._api.scan import scan
    from ._export.api import export_onnx
    from ._load import load
    from ._nuisance.weights import nuisance_weights
    from ._tables import read_table

__version__ = "0.2.0"
__all__ = [
    "NuRDClassifier",
    "NuRDRegressor",
    "UnspurError",
    "UnspurWarning",
    "audit",
    "compare",
    "explain",
    "export_onnx",
    "load",
    "monitor",
    "nuisance_weights",
    "read_table",
    "scan",
]

# Names are imported on first use, so that `unspur --help` need not wait for scikit-learn.
_HOMES = {
    "NuRDClassifier": "._api.nurd",
    "NuRDRegressor": "._api.nurd",
    "audit": "._api.audit",
    "compare": "._api.compare",
    "explain": "._api.explain",
    "export_onnx": "._export.api",
    "load": "._load",
    "monitor": "._api.monitor",
    "nuisance_weights": "._nuisance.weights",
    "read_table": "._tables",
    "scan": "._api.scan",
}
_SUBMODULES = ("datasets", "metrics", "neural", "sources")


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(_HOMES[name], __name__), name)
    if name in _SUBMODULES:
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_SUBMODULES])
