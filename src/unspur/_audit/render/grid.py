"""Which cells the page shows, and how they are laid out."""

from dataclasses import dataclass

from ..summary import Cell, Summary
from .content import lowest_cells

MOST_COLUMNS = 5  # that a phone can hold
MOST_ROWS = 10
_ROWS_FOR_EMPTY = 3
_LEAST_SPAN = 0.5  # of the shading, so that cells that nearly tie look alike


@dataclass(frozen=True)
class Grid:
    """The shorter of the two sides runs across. Cells are given by place, which all models share."""

    across: str
    down: str
    columns: list[str]
    rows: list[tuple[str, list[int]]]
    all_rows: int


def grid_of(summary: Summary) -> Grid | None:
    """The grid, cut to its worst rows if it is long. None if both of its sides are long."""
    data, cells = summary["data"], summary["model"]["cells"]
    labels, bins = data["labels"], data["nuisance_bins"]
    if min(len(labels), len(bins)) > MOST_COLUMNS:
        return None
    if len(bins) <= MOST_COLUMNS and len(bins) <= len(labels):
        across, down, columns = data["nuisance"], data["label"], bins
        rows = [(name, list(range(at * len(bins), (at + 1) * len(bins)))) for at, name in enumerate(labels)]
    else:
        across, down, columns = data["label"], data["nuisance"], labels
        rows = [(name, list(range(at, len(cells), len(bins)))) for at, name in enumerate(bins)]
    kept = _worst_rows([[cells[place] for place in places] for _, places in rows])
    return Grid(across, down, columns, [rows[at] for at in kept], len(rows))


def _worst_rows(rows: list[list[Cell]]) -> list[int]:
    def rank(at: int) -> tuple[bool, float, int]:
        scored = [(cell["score"]["value"], -cell["rows"]) for cell in rows[at] if cell["score"]]
        return not any(cell["is_worst"] for cell in rows[at]), *min(scored, default=(float("inf"), 0))

    ranked = sorted(range(len(rows)), key=rank)
    with_empty = [at for at in ranked if not all(cell["score"] for cell in rows[at])][:_ROWS_FOR_EMPTY]
    return sorted(list(dict.fromkeys(with_empty + ranked))[:MOST_ROWS])


@dataclass(frozen=True)
class Shading:
    """From 0 for the best cell toward 1 for the worst, on one scale for all the models shown."""

    best: float
    span: float

    @classmethod
    def of(cls, cells: list[Cell]) -> "Shading":
        scores = [cell["score"]["value"] for cell in lowest_cells(cells) if cell["score"]] or [0.0]
        return cls(scores[-1], max(scores[-1] - scores[0], _LEAST_SPAN))

    def __call__(self, score: float) -> float:
        return (self.best - score) / self.span
