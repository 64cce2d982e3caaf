"""The readers' times and memory, and the targets on them."""

import numpy as np

from ..common.results import Results, at_most, markdown, number, targets_table
from .jobs import READERS


def tables(results: Results) -> dict[str, str]:
    def figure(name: str, rows: int, method: str = "read_table") -> float:
        return float(results.seeds(name, method=method, rows=rows).mean())

    sizes = sorted({row["settings"]["rows"] for row in results.rows})
    small, large = sizes[0], sizes[-1]
    times = markdown(
        ["rows", "file", "reader", "time", "processor time", "added peak memory"],
        (
            [
                f"{rows:,}",
                number(figure("file_megabytes", rows, method), ".0f", " MB"),
                f"`{method}`",
                number(figure("seconds", rows, method), ".2f", " s"),
                number(figure("processor_seconds", rows, method), ".2f", " s"),
                number(figure("megabytes", rows, method), ".0f", " MB"),
            ]
            for rows in sizes
            for method in READERS
        ),
    )
    ratios = {
        f"time against pandas, {large:,} rows": figure("seconds", large)
        / figure("seconds", large, "pandas.read_csv")
    }
    for word, name in (("time", "seconds"), ("memory", "megabytes")):
        per_row = [figure(name, rows) / rows for rows in (small, large)]
        ratios[f"{word} a row, {large:,} rows against {small:,}"] = float(np.divide(*per_row[::-1]))
    return {
        "targets": targets_table(at_most(name, ratio, 1.5) for name, ratio in ratios.items()),
        "times": times,
    }
