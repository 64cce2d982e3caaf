"""Rewrite the tables of every page in `figures` from the stored results. No job is run."""

import importlib

from .common.paths import RESULTS
from .common.results import Results, publish

if __name__ == "__main__":
    for path in sorted(RESULTS.glob("*.json")):
        benchmark = importlib.import_module(f"benchmarks.{path.stem}.__main__").BENCHMARK
        publish(benchmark.page, benchmark.page_tables(Results.read(path)))
