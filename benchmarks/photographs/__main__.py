"""Photographs with their natural associations, on a pretrained network that is frozen or fine-tuned."""

from ..common.paths import FIGURES
from ..common.runner import Benchmark, main
from . import jobs, report

BENCHMARK = Benchmark(
    "photographs",
    jobs.jobs,
    report.tables,
    FIGURES / "photographs.md",
    ("quick", "small", "paper"),
    "small",
)

if __name__ == "__main__":
    main(BENCHMARK)
