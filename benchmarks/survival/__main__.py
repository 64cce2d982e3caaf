"""The risk of an event by a horizon, against a Cox model and a random survival forest."""

from ..common.paths import FIGURES
from ..common.runner import Benchmark, main
from . import jobs, report

BENCHMARK = Benchmark("survival", jobs.jobs, report.tables, FIGURES / "survival.md")

if __name__ == "__main__":
    main(BENCHMARK)
