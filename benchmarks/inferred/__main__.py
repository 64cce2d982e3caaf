"""`Inferred()` against plain training, EIIL, JTT and XRM, and its recommendation with and without a shortcut."""

from ..common.paths import FIGURES
from ..common.runner import SEEDS, Benchmark, main
from . import jobs, report

BENCHMARK = Benchmark(
    "inferred", jobs.jobs, report.tables, FIGURES / "inferred.md", scales=tuple(SEEDS), published="small"
)

if __name__ == "__main__":
    main(BENCHMARK)
