"""The benchmark of the audit: python -m benchmarks.audit --help"""

from . import audit_jobs, audit_report, runner
from .paths import ROOT

BENCHMARK = runner.Benchmark(
    "audit", audit_jobs.jobs, audit_report.tables, ROOT / "docs" / "benchmarks-audit.md"
)

if __name__ == "__main__":
    runner.main(BENCHMARK)
