"""Public data as it comes, where nothing is planted: NuRD against its peers, and the audit's promises."""

from ..common.paths import FIGURES
from ..common.runner import Benchmark, main
from . import jobs, report

BENCHMARK = Benchmark("natural", jobs.jobs, report.tables, FIGURES / "natural.md")

if __name__ == "__main__":
    main(BENCHMARK)
