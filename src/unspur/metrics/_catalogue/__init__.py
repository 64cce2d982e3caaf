"""The metrics, one in each file of this package. Nothing else lists them."""

import copy
import importlib
import inspect
import pkgutil
from functools import cache

from ..._data.label import Label
from ..._errors import UnspurError
from .._metric import Metric


def choose_metric(name: str, label: Label) -> Metric:
    """The metric of this name, or for "auto" the default of the label's task. Its words name the positive class."""
    metric = metric_for_task(name, label.task.name)
    if metric.depends_on_positive and label.n_classes == 2:
        label.check_positive(metric.words)
        metric = copy.copy(metric)
        metric.words += f" for {label.name}={label.positive_class}"
    return metric


def metric_for_task(name: str, task: str) -> Metric:
    """The same, before any label is read. `task` is "classification" or "regression"."""
    options = [metric for metric in all_metrics() if metric.task == task]
    word, colon, argument = str(name).partition(":")
    for metric in options:
        if word in (metric.name.partition(":")[0], *metric.aliases) or (name == "auto" and metric.is_default):
            return metric.with_argument(argument) if colon else metric
    kind = "classes" if task == "classification" else "values"
    names = f"{', '.join(metric.name for metric in options)} or auto"
    if any(word == metric.name.partition(":")[0] for metric in all_metrics()):
        raise UnspurError(f"The metric {name!r} is not one for {kind}. Use {names}.")
    if loss := next((metric for metric in options if metric.name.startswith(f"neg_{word}")), None):
        raise UnspurError(f"There is no metric {name!r}. Higher is always better here, so use {loss.name}.")
    raise UnspurError(f"There is no metric {name!r}. For {kind}, use {names}.")


@cache
def all_metrics() -> tuple[Metric, ...]:
    """The defaults first, and then by name."""
    modules = [importlib.import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__)]
    metrics = [
        kind()
        for module in modules
        for _, kind in inspect.getmembers(module, inspect.isclass)
        if issubclass(kind, Metric) and kind.__module__ == module.__name__
    ]
    return tuple(sorted(metrics, key=lambda metric: (not metric.is_default, metric.name)))
