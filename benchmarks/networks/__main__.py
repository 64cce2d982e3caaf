"""`NeuralNuRDClassifier` against peers that have the same network and training loop."""

from ..common.paths import FIGURES
from ..common.runner import Benchmark, main
from . import jobs, report

BENCHMARK = Benchmark("networks", jobs.jobs, report.tables, FIGURES / "networks.md")

if __name__ == "__main__":
    main(BENCHMARK)
