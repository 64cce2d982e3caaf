"""What robustness costs on large tables, in streamed prediction, and in a network's training step."""

from ..common.paths import FIGURES
from ..common.runner import Benchmark, main
from . import jobs, report

BENCHMARK = Benchmark(
    "scale", jobs.jobs, report.tables, FIGURES / "scale.md", outdated=("fits", "shapes", "step")
)

if __name__ == "__main__":
    main(BENCHMARK)
