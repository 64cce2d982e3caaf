"""A student from `fit_student` against the NuRD model that taught it."""

from ..common.paths import FIGURES
from ..common.runner import Benchmark, main
from . import jobs, report

BENCHMARK = Benchmark("student", jobs.jobs, report.tables, FIGURES / "student.md")

if __name__ == "__main__":
    main(BENCHMARK)
