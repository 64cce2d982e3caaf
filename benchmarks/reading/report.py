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
    targets = []
    for word, name in (("time", "seconds"), ("memory", "megabytes")):
        against_pandas = np.divide(figure(name, large), figure(name, large, "pandas.read_csv"))
        growth = np.divide(figure(name, large) / large, figure(name, small) / small)
        targets += [
            at_most(f"{word} against pandas, {large:,} rows", float(against_pandas), 1.0),
            at_most(f"{word} a row, {large:,} rows against {small:,}", float(growth), 1.5),
        ]
    return {"targets": targets_table(targets), "times": times}
