"""Words as the nuisance, on a forum's sentences and on HateCheck."""

from ..common.paths import DOCS
from ..common.runner import Benchmark, main
from . import jobs, report

BENCHMARK = Benchmark("text", jobs.jobs, report.tables, DOCS / "figures-images-and-text.md")

if __name__ == "__main__":
    main(BENCHMARK)
