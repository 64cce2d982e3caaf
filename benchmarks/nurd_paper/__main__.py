"""The tables and Figure 2 of "Predictive Modeling in the Presence of Nuisance-Induced Spurious Correlations"."""

import argparse
from functools import partial
from pathlib import Path

from unspur import UnspurError

from ..common.paths import FIGURES
from ..common.runner import SEEDS, Benchmark, main
from . import jobs, landscape, report, samples, tasks


def _add_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("Table 3 on your own images, which has its own journal and only prints")
    group.add_argument(
        "--images", type=Path, metavar="TABLE", help="a row for each image, from two hospitals"
    )
    for role in tasks.ROLES:
        group.add_argument(f"--{role}-column", default=role, metavar="NAME", help=f"by default, {role}")


def _from_flags(options: argparse.Namespace) -> Benchmark:
    if options.images is None:
        return BENCHMARK
    if set(options.only) - {"table3", "samples"}:
        raise SystemExit("--images is for table3 and samples alone. Leave out the other sections.")
    columns = [getattr(options, f"{role}_column") for role in tasks.ROLES]
    try:
        images = tasks.describe(options.images, columns)
    except UnspurError as error:
        raise SystemExit(str(error)) from error
    own_jobs = partial(jobs.jobs, images=images)
    return BENCHMARK._replace(
        name=f"{BENCHMARK.name}-{images['digest']}",
        jobs=own_jobs,
        tables=report.own_tables,
        published=None,
        pictures={"samples": lambda scale, folder: samples.draw(own_jobs(scale), folder)},
    )


BENCHMARK = Benchmark(
    "nurd_paper",
    jobs.jobs,
    report.tables,
    FIGURES / "nurd_paper.md",
    scales=tuple(SEEDS),
    published="small",
    pictures={
        "figure2": lambda scale, folder: landscape.draw(folder),
        "samples": lambda scale, folder: samples.draw(jobs.jobs(scale), folder),
    },
    add_flags=_add_flags,
    from_flags=_from_flags,
)

if __name__ == "__main__":
    main(BENCHMARK)
