"""What robustness costs on large tables, in streamed prediction, and in a network's training step."""

from ..common.paths import DOCS
from ..common.runner import Benchmark, main
from . import jobs, report

BENCHMARK = Benchmark("scale", jobs.jobs, report.tables, DOCS / "figures-speed.md")

if __name__ == "__main__":
    main(BENCHMARK)
