"""The report as one page that needs no script and no network."""

from functools import cache
from typing import TYPE_CHECKING

from ..summary import Summary
from . import charts, content, inferred
from .figures import Figures, counted, shortened
from .grid import MOST_ROWS, Shading, grid_of, is_flagged

if TYPE_CHECKING:
    from jinja2 import Environment


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "counted": counted,
        "shortened": shortened,
        "sentence": lambda text: text[:1].upper() + text[1:],
        "points": lambda points: " ".join(f"{x},{y}" for x, y in points),
    }
    return environment


def as_html(summary: Summary) -> str:
    """A whole HTML document."""
    figures = Figures(summary["metric"]["is_share"])
    comparison, calibration = summary["comparison"], summary["calibration"]
    is_classification = summary["data"]["task"] == "classification"
    models_with_cells = [comparison["models"][0], summary["model"]] if comparison else [summary["model"]]
    page = _templates().get_template("page.html")
    return page.render(
        summary,
        summary=summary,
        words=inferred,
        content=content,
        figures=figures,
        table=content.score_table(summary),
        styles=[charts.style_of(model, summary) for model in content.models_of(summary)] + ["reference"],
        shift_chart=charts.shift_chart(summary),
        trade_off_chart=charts.trade_off_chart(summary, figures),
        trade_off=content.trade_off(summary),
        leading=content.leading_case(summary),
        is_coarse=content.is_coarse(summary),
        is_flagged=is_flagged,
        calibration_chart=calibration and charts.calibration_chart(calibration, is_classification),
        grid=grid_of(summary),
        most_rows=MOST_ROWS,
        models_with_cells=models_with_cells,
        shading=Shading.of([cell for model in models_with_cells for cell in model["cells"]]),
    )


def as_notebook(summary: Summary) -> str:
    """The page in a frame, which keeps its styles and the notebook's apart."""
    return _templates().get_template("notebook.html").render(page=as_html(summary))
