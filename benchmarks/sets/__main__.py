"""Prediction sets and intervals as the association shifts, against split conformal ones."""

from ..common.paths import FIGURES
from ..common.runner import Benchmark, main
from . import jobs, report

BENCHMARK = Benchmark("sets", jobs.jobs, report.tables, FIGURES / "sets.md")

if __name__ == "__main__":
    main(BENCHMARK)
