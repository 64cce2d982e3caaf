"""The readers' times and memory."""

from ..common.results import Results, markdown, number
from .jobs import CORES, READERS


def tables(results: Results) -> dict[str, str]:
    def row(rows: int, cores: int) -> list[str]:
        def figures(name: str) -> list[float]:
            return [
                float(results.seeds(name, method=each, rows=rows, cores=cores).mean()) for each in READERS
            ]

        ours, theirs = figures("seconds")
        return [
            f"{rows:,}",
            number(figures("file_megabytes")[0], ".0f", " MB"),
            str(cores),
            number(ours, ".2f", " s"),
            number(theirs, ".2f", " s"),
            number(ours / theirs, ".1f"),
            " and ".join(number(each, ".0f", " MB") for each in figures("megabytes")),
        ]

    sizes = sorted({found["settings"]["rows"] for found in results.rows})
    names = ["rows", "file", "cores", *(f"`{each}`" for each in READERS), "ratio", "added peak memory"]
    return {"times": markdown(names, (row(rows, cores) for rows in sizes for cores in CORES))}
