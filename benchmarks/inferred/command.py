"""The command: python -m benchmarks.inferred --help"""

from ..paths import ROOT
from ..runner import Benchmark
from . import jobs, tables

BENCHMARK = Benchmark(
    "inferred",
    jobs.jobs,
    tables.tables,
    ROOT / "docs" / "benchmarks-inferred.md",
    scales=("quick", "small", "paper"),
    published="small",
)
