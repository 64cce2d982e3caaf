"""NuRD against its peers on tables and texts in which a shortcut was planted."""

from ..common.paths import FIGURES
from ..common.runner import Benchmark, main
from . import jobs, report

BENCHMARK = Benchmark("tables", jobs.jobs, report.tables, FIGURES / "tables.md")

if __name__ == "__main__":
    main(BENCHMARK)
