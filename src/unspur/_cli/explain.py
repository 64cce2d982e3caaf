"""unspur explain"""

from typing import TYPE_CHECKING

from . import options
from .options import Data, reads_tables
from .terminal import progress, show_result

if TYPE_CHECKING:
    from .._tables import ReadOptions


@reads_tables
def explain(
    model: options.ModelFile,
    data: Data,
    label: options.Label = None,
    nuisance: options.Nuisance = None,
    weight: options.Weight = None,
    time: options.Time = None,
    merge_labels: options.MergeLabels = None,
    report: options.Report = None,
    as_json: options.AsJson = False,
    seed: options.Seed = 0,
    *,
    read_options: "ReadOptions",
) -> None:
    """See which features or words a model uses, compared with a plain model of the same labelled rows."""

    from .. import explain as run_explain
    from .. import load
    from .._files.audit import AuditOptions, model_arguments
    from .._files.inputs import Files
    from .._files.labels import LabelOptions
    from .._files.roles import Roles

    roles = Roles(label or "", nuisance or [], weight=weight, time=time, is_nuisance_optional=not nuisance)
    settings = AuditOptions(roles, LabelOptions(merge=merge_labels))
    with progress():
        fitted = load(model)
        rows = model_arguments(Files(data, read_options), fitted, settings)
        values = None if getattr(rows["nuisance"], "empty", False) else rows["nuisance"]
        result = run_explain(
            fitted,
            rows["X"],
            rows["y"],
            nuisance=values,
            sample_weight=rows["sample_weight"],
            random_state=seed,
        )
    show_result(result, report, as_json)
