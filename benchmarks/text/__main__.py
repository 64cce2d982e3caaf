"""Words as the nuisance, on a forum's sentences and on HateCheck."""

from ..common.paths import FIGURES
from ..common.runner import Benchmark, main
from . import jobs, report

BENCHMARK = Benchmark("text", jobs.jobs, report.tables, FIGURES / "text.md")

if __name__ == "__main__":
    main(BENCHMARK)
