"""The command: python -m benchmarks.natural --help"""

from ..paths import ROOT
from ..runner import Benchmark
from . import jobs, tables

BENCHMARK = Benchmark("natural", jobs.jobs, tables.tables, ROOT / "docs" / "benchmarks-natural.md")
