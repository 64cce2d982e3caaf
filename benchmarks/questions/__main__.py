"""What users ask before they deploy: which column, in my metric, and at the next site."""

from ..common.paths import FIGURES
from ..common.runner import Benchmark, main
from . import jobs, report

BENCHMARK = Benchmark("questions", jobs.jobs, report.tables, FIGURES / "questions.md")

if __name__ == "__main__":
    main(BENCHMARK)
