"""The benchmark for tables: python -m benchmarks.tables --help"""

from . import runner, table_jobs, table_report
from .paths import ROOT

BENCHMARK = runner.Benchmark("tables", table_jobs.jobs, table_report.tables, ROOT / "docs" / "benchmarks.md")

if __name__ == "__main__":
    runner.main(BENCHMARK)
