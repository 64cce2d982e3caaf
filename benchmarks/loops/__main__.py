"""The weights and the penalty in a user's own training loop."""

from ..common.paths import FIGURES
from ..common.runner import Benchmark, main
from . import jobs, report

BENCHMARK = Benchmark("loops", jobs.jobs, report.tables, FIGURES / "loops.md")

if __name__ == "__main__":
    main(BENCHMARK)
