"""The report as one page that needs no script and no network."""

from dataclasses import dataclass

from . import charts, reliance, validation, wording
from .layout import template
from .run import Run
from .sets import sets_finding
from .summary import CellSummary, Summary
from .wording import ScoreFormat, cell_rank, featured, models_of

MOST_COLUMNS = 5  # A phone's screen holds no more.
MOST_ROWS = 10
_MAX_ROWS_WITH_EMPTY_CELLS = 3
# A grid row is shown for its empty cell only if it has this share of the average row's data.
_MIN_ROW_SIZE_FOR_EMPTY = 0.2
_FLAGGED_SHARE = 0.1  # A cell is flagged if the bounded worst case gives it this share of its class.
_MIN_SHADING_SPAN = 0.5  # Cells with nearly equal scores then get nearly equal shades.


@dataclass(frozen=True)
class CellGrid:
    """The label by the nuisance, with whichever has fewer levels as the columns.

    Each row has its name and the indices of its cells, which are the same for all models.
    """

    across: str
    down: str
    columns: list[str]
    rows: list[tuple[str, list[int]]]
    all_rows: int


def grid_of(summary: Summary) -> CellGrid | None:
    """The grid, cut to its worst rows if it is long. None if the label and the nuisance both have many levels."""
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
    """The indices of the rows to show: those with most weight in the worst case, then those with the lowest scores."""

    def rank(at: int) -> tuple[float, tuple[float, float, int]]:
        lowest = min((cell_rank(cell) for cell in rows[at] if cell["score"]), default=(float("inf"), 0, 0))
        return -max(cell["bounded_share"] * is_flagged(cell) for cell in rows[at]), lowest

    ranked = sorted(range(len(rows)), key=rank)
    all_rows = sum(cell["rows"] for row in rows for cell in row)
    with_empty = [
        at
        for at in ranked
        if not all(cell["score"] for cell in rows[at])
        and sum(cell["rows"] for cell in rows[at]) * len(rows) >= _MIN_ROW_SIZE_FOR_EMPTY * all_rows
    ]
    return sorted(list(dict.fromkeys(with_empty[:_MAX_ROWS_WITH_EMPTY_CELLS] + ranked))[:MOST_ROWS])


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
        return cls(scores[-1], max(scores[-1] - scores[0], _MIN_SHADING_SPAN))

    def __call__(self, score: float) -> float:
        return (self.best - score) / self.span


def as_part(summary: Summary, prefix: str) -> str:
    """The report as a part of another page, with anchors of its own. A user's quotes are escaped, and never match."""
    html = as_html(summary, layout="part.html")
    return html.replace(' id="', f' id="{prefix}-').replace(' href="#', f' href="#{prefix}-')


def as_html(summary: Summary, run: Run | None = None, layout: str = "base.html") -> str:
    """By default a whole HTML document."""
    fmt = ScoreFormat.of(summary["metric"])
    model, first, calibration = featured(summary), models_of(summary)[0], summary["calibration"]
    is_classification = summary["data"]["task"] == "classification"
    models_with_cells = [model] if model is first else [first, model]
    page = template("page.html")
    return page.render(
        summary,
        summary=summary,
        layout=layout,
        model=model,
        leakage=wording.featured_leakage(summary),
        style_of=charts.style_of,
        wording=wording,
        sets_finding=sets_finding(summary),
        fmt=fmt,
        table=wording.score_table(summary),
        styles=[charts.style_of(model, summary) for model in models_of(summary)] + ["reference"],
        shift_chart=charts.shift_chart(summary),
        trade_off_chart=charts.trade_off_chart(summary, fmt),
        trade_off=wording.trade_off(summary),
        leading=wording.leading_case(summary),
        is_coarse=wording.is_coarse(summary),
        is_flagged=is_flagged,
        calibration_chart=calibration and charts.calibration_chart(calibration, is_classification),
        across_chart=summary["across"] and charts.across_chart(summary["across"], fmt),
        sites_chart=calibration and charts.sites_chart(calibration, is_classification),
        importance=summary["reliance"] and reliance.section(summary["reliance"]),
        validation_section=summary["validation"] and validation.section(summary["validation"]),
        run=run,
        grid=grid_of(summary),
        most_rows=MOST_ROWS,
        models_with_cells=models_with_cells,
        shading=Shading.of([cell for model in models_with_cells for cell in model["cells"]]),
    )
