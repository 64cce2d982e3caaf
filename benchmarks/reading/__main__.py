"""How fast `read_table` reads a clean CSV, against pandas, and how its time and memory grow."""

from ..common.paths import FIGURES
from ..common.runner import Benchmark, main
from . import jobs, report

BENCHMARK = Benchmark("reading", jobs.jobs, report.tables, FIGURES / "reading.md")

if __name__ == "__main__":
    main(BENCHMARK)
