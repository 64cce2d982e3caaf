"""Small fits, reports and predictions, each timed beside its plain counterpart."""

from ..common.paths import FIGURES
from ..common.runner import Benchmark, main
from . import jobs, report

BENCHMARK = Benchmark("speed", jobs.jobs, report.tables, FIGURES / "speed.md", scales=tuple(jobs.SCALES))

if __name__ == "__main__":
    main(BENCHMARK)
