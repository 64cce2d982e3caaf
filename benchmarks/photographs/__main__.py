"""Photographs with their natural ties, on a pretrained network that is frozen or fine-tuned."""

from ..common.paths import DOCS
from ..common.runner import Benchmark, main
from . import jobs, report

BENCHMARK = Benchmark(
    "photographs",
    jobs.jobs,
    report.tables,
    DOCS / "figures-images-and-text.md",
    ("quick", "small", "paper"),
    "small",
)

if __name__ == "__main__":
    main(BENCHMARK)
