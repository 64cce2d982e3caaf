"""Naming a shortcut in words, and removing it by that name."""

from ..common.paths import FIGURES
from ..common.runner import Benchmark, main
from . import jobs, report

BENCHMARK = Benchmark("naming", jobs.jobs, report.tables, FIGURES / "naming.md")

if __name__ == "__main__":
    main(BENCHMARK)
