"""Train predictors that don't lean on shortcuts, and see how well they hold."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._errors import UnspurError, UnspurWarning

if TYPE_CHECKING:
    from ._estimators.nurd import NuRDClassifier, NuRDRegressor
    from ._export.api import export_onnx
    from ._load import load
    from ._monitor.api import monitor
    from ._nuisance.weights import nuisance_weights
    from ._questions.audit.api import audit
    from ._questions.compare.api import compare
    from ._questions.explain import explain
    from ._questions.scan.api import scan
    from ._student.api import fit_student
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
    "fit_student",
    "load",
    "monitor",
    "nuisance_weights",
    "read_table",
    "scan",
]

# Names are imported on first use, so that `unspur --help` need not wait for scikit-learn.
_HOMES = {
    "NuRDClassifier": "._estimators.nurd",
    "NuRDRegressor": "._estimators.nurd",
    "audit": "._questions.audit.api",
    "compare": "._questions.compare.api",
    "explain": "._questions.explain",
    "export_onnx": "._export.api",
    "fit_student": "._student.api",
    "load": "._load",
    "monitor": "._monitor.api",
    "nuisance_weights": "._nuisance.weights",
    "read_table": "._tables",
    "scan": "._questions.scan.api",
}
_SUBMODULES = ("datasets", "metrics", "neural", "sources", "typing")


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(_HOMES[name], __name__), name)
    if name in _SUBMODULES:
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_SUBMODULES])
