"""After deployment: monitor a batch without labels, adapt to it, and repair a frozen model."""

from ..common.paths import FIGURES
from ..common.runner import Benchmark, main
from . import jobs, report

BENCHMARK = Benchmark("deployment", jobs.jobs, report.tables, FIGURES / "deployment.md")

if __name__ == "__main__":
    main(BENCHMARK)
