"""The experiments of "Learning Disentangled Representations for Environment Inference in
Out-of-distribution Generalization".
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

from unspur import UnspurError

from ..common.paths import FIGURES, RESULTS
from ..common.results import Results
from ..common.runner import SEEDS, Benchmark, main
from . import jobs, pictures, report, tasks


def _add_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("The CelebA route on your own features, which only prints")
    group.add_argument("--features", type=Path, metavar="FILE", help="a table with a vector in each row")
    group.add_argument("--label-column", default="label", metavar="NAME", help="by default, label")
    group.add_argument("--nuisance-column", metavar="NAME", help="used for scoring alone")


def _from_flags(options: argparse.Namespace) -> Benchmark:
    if options.features is None:
        return BENCHMARK
    if set(options.only) - {"features"}:
        raise SystemExit("--features is for the section features alone. Leave out the others.")
    try:
        features = tasks.describe(options.features, options.label_column, options.nuisance_column)
    except UnspurError as error:
        raise SystemExit(str(error)) from error
    return BENCHMARK._replace(
        name=f"{BENCHMARK.name}-{features['digest']}",
        jobs=partial(jobs.jobs, features=features),
        tables=report.own_tables,
        published=None,
        pictures={},
    )


def _from_results(draw: Callable[[Results, Path], None], scale: str, folder: Path) -> None:
    # The runner keeps an unpublished scale's results beside its folder of pictures.
    is_published = scale == BENCHMARK.published
    path = RESULTS / f"{BENCHMARK.name}.json" if is_published else folder.with_suffix(".json")
    draw(Results.read(path), folder)


BENCHMARK = Benchmark(
    "environment_paper",
    jobs.jobs,
    report.tables,
    FIGURES / "environment_paper.md",
    scales=tuple(SEEDS),
    published="small",
    pictures={
        "draw-noise": partial(_from_results, pictures.draw_noise),
        "draw-epochs": partial(_from_results, pictures.draw_epochs),
        "draw-latent": pictures.draw_latent,
    },
    add_flags=_add_flags,
    from_flags=_from_flags,
)

if __name__ == "__main__":
    main(BENCHMARK)
