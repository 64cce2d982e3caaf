"""The report as one page that needs no script and no network."""

from dataclasses import dataclass

from . import charts, reliance, wording
from .layout import in_a_frame, template
from .summary import CellSummary, Summary
from .wording import ScoreFormat, featured, low_rank, models_of

MOST_COLUMNS = 5  # that a phone can hold
MOST_ROWS = 10
_ROWS_FOR_EMPTY = 3
_SMALL_ROW = 0.2  # of the average row's size; an empty cell in a smaller one is not worth a place
_FLAGGED_SHARE = 0.1  # of its label, in the bounded worst case
_LEAST_SPAN = 0.5  # of the shading, so that cells that nearly tie look alike


@dataclass(frozen=True)
class CellGrid:
    """The shorter of the two sides runs across. Cells are given by place, which all models share."""

    across: str
    down: str
    columns: list[str]
    rows: list[tuple[str, list[int]]]
    all_rows: int


def grid_of(summary: Summary) -> CellGrid | None:
    """The grid, cut to its worst rows if it is long. None if both of its sides are long."""
    data, cells = summary["data"], featured(summary)["cells"]
    labels, bins = data["labels"], data["nuisance_bins"]
    if min(len(labels), len(bins)) > MOST_COLUMNS:
        return None
    if len(bins) <= MOST_COLUMNS and len(bins) <= len(labels):
        across, down, columns = data["nuisance"], data["label"], bins
        rows = [(name, list(range(at * len(bins), (at + 1) * len(bins)))) for at, name in enumerate(labels)]
    else:
        across, down, columns = data["label"], data["nuisance"], labels
        rows = [(name, list(range(at, len(cells), len(bins)))) for at, name in enumerate(bins)]
    shown = (models_of(summary)[0]["cells"], cells)
    kept = _worst_rows([[each[place] for each in shown for place in places] for _, places in rows])
    return CellGrid(across, down, columns, [rows[at] for at in kept], len(rows))


def _worst_rows(rows: list[list[CellSummary]]) -> list[int]:
    """Those that the worst case moves most rows onto, and then the most surely low."""

    def rank(at: int) -> tuple[float, tuple[float, float, int]]:
        lowest = min((low_rank(cell) for cell in rows[at] if cell["score"]), default=(float("inf"), 0, 0))
        return -max(cell["bounded_share"] * is_flagged(cell) for cell in rows[at]), lowest

    ranked = sorted(range(len(rows)), key=rank)
    all_rows = sum(cell["rows"] for row in rows for cell in row)
    with_empty = [
        at
        for at in ranked
        if not all(cell["score"] for cell in rows[at])
        and sum(cell["rows"] for cell in rows[at]) * len(rows) >= _SMALL_ROW * all_rows
    ]
    return sorted(list(dict.fromkeys(with_empty[:_ROWS_FOR_EMPTY] + ranked))[:MOST_ROWS])


def is_flagged(cell: CellSummary) -> bool:
    return cell["bounded_share"] >= _FLAGGED_SHARE


@dataclass(frozen=True)
class Shading:
    """From 0 for the best cell toward 1 for the worst, on one scale for all the models shown."""

    best: float
    span: float

    @classmethod
    def of(cls, cells: list[CellSummary]) -> "Shading":
        scores = sorted(cell["score"]["value"] for cell in cells if cell["score"]) or [0.0]
        return cls(scores[-1], max(scores[-1] - scores[0], _LEAST_SPAN))

    def __call__(self, score: float) -> float:
        return (self.best - score) / self.span


def as_html(summary: Summary) -> str:
    """A whole HTML document."""
    figures = ScoreFormat.of(summary["metric"])
    model, first, calibration = featured(summary), models_of(summary)[0], summary["calibration"]
    is_classification = summary["data"]["task"] == "classification"
    models_with_cells = [model] if model is first else [first, model]
    page = template("page.html")
    return page.render(
        summary,
        summary=summary,
        model=model,
        leakage=wording.featured_leakage(summary),
        style_of=charts.style_of,
        wording=wording,
        figures=figures,
        table=wording.score_table(summary),
        styles=[charts.style_of(model, summary) for model in models_of(summary)] + ["reference"],
        shift_chart=charts.shift_chart(summary),
        trade_off_chart=charts.trade_off_chart(summary, figures),
        trade_off=wording.trade_off(summary),
        leading=wording.leading_case(summary),
        is_coarse=wording.is_coarse(summary),
        is_flagged=is_flagged,
        calibration_chart=calibration and charts.calibration_chart(calibration, is_classification),
        across_chart=summary["across"] and charts.across_chart(summary["across"], figures),
        sites_chart=calibration and charts.sites_chart(calibration, is_classification),
        uses=reliance,
        grid=grid_of(summary),
        most_rows=MOST_ROWS,
        models_with_cells=models_with_cells,
        shading=Shading.of([cell for model in models_with_cells for cell in model["cells"]]),
    )


def as_notebook(summary: Summary) -> str:
    return in_a_frame(as_html(summary))
