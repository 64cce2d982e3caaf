"""Whether `audit` and `compare` tell the truth, measured where the truth is known."""

from ..common.paths import FIGURES
from ..common.runner import Benchmark, main
from . import jobs, report

BENCHMARK = Benchmark("audit", jobs.jobs, report.tables, FIGURES / "audit.md")

if __name__ == "__main__":
    main(BENCHMARK)
