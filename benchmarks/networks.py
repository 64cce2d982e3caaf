"""The benchmark for networks: python -m benchmarks.networks --help"""

from . import networks_jobs, networks_report, runner
from .paths import ROOT

BENCHMARK = runner.Benchmark(
    "networks", networks_jobs.jobs, networks_report.tables, ROOT / "docs" / "benchmarks-networks.md"
)

if __name__ == "__main__":
    runner.main(BENCHMARK)
