"""Run jobs that resume, and keep every seed's figures in one results file a benchmark."""

import argparse
import json
import os
import platform
import sys
import traceback
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from joblib import Parallel, delayed, parallel_config
from threadpoolctl import threadpool_limits

import unspur

from .paths import CACHE, RESULTS, write_atomically
from .results import Results, publish

Figures = dict[str, float]
# Quick runs guide development, so they stay off the published seeds.
SEEDS = {"quick": range(100, 101), "small": range(3), "paper": range(10)}
_PACKAGES = (
    *("numpy", "scipy", "pandas", "scikit-learn", "lightgbm"),
    *("fairlearn", "concept-erasure", "scikit-survival", "torch", "transformers"),
)


class Job(NamedTuple):
    """`compute(**settings)` gives the figures. Settings are JSON values, with a section, method and seed."""

    compute: Callable[..., Figures]
    settings: dict[str, Any]

    @classmethod
    def of(cls, compute: Callable[..., Figures], **settings: Any) -> "Job":
        return cls(compute, settings)

    @property
    def key(self) -> str:
        return _key(self.settings)


class Benchmark(NamedTuple):
    name: str
    jobs: Callable[[str], Iterable[Job]]  # from the scale
    tables: Callable[[Results], dict[str, str]]
    page: Path
    scales: tuple[str, ...] = ("quick", "paper")
    published: str | None = "paper"  # the scale that rewrites the results file and the page
    # Sections that draw and have no jobs. Each is called with the scale and the folder to draw in.
    pictures: Mapping[str, Callable[[str, Path], None]] = {}
    outdated: tuple[str, ...] = ()  # tables that are printed, but left off the page until they are run again
    add_flags: Callable[[argparse.ArgumentParser], None] | None = None
    # What to run in this benchmark's place, given those flags. Another name has another journal.
    from_flags: Callable[[argparse.Namespace], "Benchmark"] | None = None

    def page_tables(self, results: Results) -> dict[str, str]:
        tables = {name: table for name, table in self.tables(results).items() if name not in self.outdated}
        return tables | {"machine": results.describe_machine()}


def _key(settings: dict[str, Any]) -> str:
    return json.dumps(settings, sort_keys=True)


class Journal:
    """Finished jobs, a line each. Later lines win, and a line without figures forgets its job."""

    def __init__(self, path: Path):
        self.path = path
        self.figures: dict[str, Figures] = {}
        for line in path.read_text(encoding="utf-8").splitlines() if path.exists() else ():
            # An interrupted write leaves part of a line, whose job then runs again.
            with suppress(json.JSONDecodeError):
                self._apply(*json.loads(line))

    def record(self, job: Job, figures: Figures | None) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a", encoding="utf-8") as file:
            file.write("\n" + json.dumps([job.settings, figures]))
        self._apply(job.settings, figures)

    def _apply(self, settings: dict[str, Any], figures: Figures | None) -> None:
        if figures is None:
            self.figures.pop(_key(settings), None)
        else:
            self.figures[_key(settings)] = figures


def run_jobs(
    jobs: Sequence[Job],
    journal: Journal,
    *,
    fresh: bool = False,
    redo: Collection[str] = (),
    workers: int = 1,
) -> None:
    # Forget first, so that a rerun cut short resumes without mixing old figures with new.
    for job in jobs:
        if job.key in journal.figures and (fresh or job.settings["method"] in redo):
            journal.record(job, None)
    waiting = [job for job in jobs if job.key not in journal.figures]
    for job, figures in _in_turn(waiting) if workers == 1 else _through_joblib(waiting, workers):
        journal.record(job, {name: float(f"{value:.5g}") for name, value in figures.items()})


def _in_turn(jobs: Sequence[Job]) -> Iterator[tuple[Job, Figures]]:
    for number, job in enumerate(jobs, 1):
        print(f"[{number}/{len(jobs)}]", *job.settings.values(), file=sys.stderr, flush=True)
        yield job, job.compute(**job.settings)


def _through_joblib(jobs: Sequence[Job], workers: int) -> Iterator[tuple[Job, Figures]]:
    """Jobs as they end, started seed by seed. A failure is raised last, so that it costs no other job."""
    by_seed = sorted(jobs, key=lambda job: job.settings["seed"])
    ended = Parallel(workers, return_as="generator_unordered", batch_size=1)(
        map(delayed(_on_one_thread), by_seed)
    )
    failures = []
    for number, (job, outcome) in enumerate(ended, 1):
        state = "failed:" if isinstance(outcome, Exception) else "done:"
        print(f"[{number}/{len(jobs)}]", state, *job.settings.values(), file=sys.stderr, flush=True)
        if isinstance(outcome, Exception):
            failures.append(outcome)
        else:
            yield job, outcome
    if failures:
        raise failures[0]


def _on_one_thread(job: Job) -> tuple[Job, Figures | Exception]:
    # The variables reach libraries that the job has yet to load.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    try:
        with threadpool_limits(1), parallel_config(backend="sequential"):
            return job, job.compute(**job.settings)
    except Exception as failure:
        traceback.print_exception(failure)
        return job, failure


@contextmanager
def _on_cluster(scheduler: str | None) -> Iterator[None]:
    if scheduler is None:
        yield
        return
    from distributed import Client

    with Client(scheduler), parallel_config(backend="dask"):
        yield


def save_results(path: Path, jobs: Iterable[Job], figures: dict[str, Figures]) -> None:
    """Write a line for each setting, with a list over seeds for each figure."""
    rows: dict[str, dict[str, Any]] = {}
    for job in jobs:
        if job.key in figures:
            settings = {name: value for name, value in job.settings.items() if name != "seed"}
            row = rows.setdefault(_key(settings), {"settings": settings, "seeds": [], "figures": {}})
            row["seeds"].append(job.settings["seed"])
            for name, value in figures[job.key].items():
                row["figures"].setdefault(name, []).append(value)
    lines = ",\n".join(json.dumps(row, separators=(",", ":")) for row in rows.values())
    write_atomically(path, f'{{"machine": {json.dumps(_machine())},\n"rows": [\n{lines}\n]}}\n'.encode())


def _saved_figures(path: Path) -> dict[str, Figures]:
    return {
        _key({**row["settings"], "seed": seed}): {name: values[at] for name, values in row["figures"].items()}
        for row in Results.read(path).rows
        for at, seed in enumerate(row["seeds"])
    }


def _machine() -> dict[str, Any]:
    processor = platform.processor() or platform.machine()
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        processor = next(line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    # The metadata of an editable install keeps the version that it was installed at.
    versions = {"Python": platform.python_version(), "unspur": unspur.__version__}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return {
        "processor": processor,
        "cores": os.cpu_count(),
        "system": platform.system(),
        "versions": versions,
    }


def main(
    benchmark: Benchmark, argv: Sequence[str] | None = None, *, cache: Path = CACHE, results: Path = RESULTS
) -> None:
    """The command line of every benchmark."""
    parser = parser_of(benchmark)
    options = parser.parse_args(argv)
    if options.workers < 1:
        parser.error(f"--workers is {options.workers}, so no job would run. Give 1 or more.")
    if benchmark.from_flags:
        benchmark = benchmark.from_flags(options)
    jobs = list(benchmark.jobs(options.scale))
    chosen = [
        job
        for job in jobs
        if (not options.only or job.settings["section"] in options.only)
        and (not options.method or job.settings["method"] in options.method)
        and job.settings["method"] not in options.skip
    ]
    journal = Journal(cache / f"{benchmark.name}-{options.scale}.jsonl")
    workers = -1 if options.scheduler else options.workers
    with threadpool_limits(1), _on_cluster(options.scheduler):
        run_jobs(chosen, journal, fresh=options.fresh, redo=options.redo, workers=workers)

    is_published = options.scale == benchmark.published
    path = results / f"{benchmark.name}.json" if is_published else journal.path.with_suffix(".json")
    # Jobs that were left out keep their figures. Another run may have added to the journal meanwhile.
    save_results(path, jobs, _saved_figures(path) | Journal(journal.path).figures)
    saved = Results.read(path)
    if is_published:
        publish(benchmark.page, benchmark.page_tables(saved))
    print("\n\n".join(f"## {name}\n\n{table}" for name, table in benchmark.tables(saved).items()))
    for section, draw in benchmark.pictures.items():
        if not options.only or section in options.only:
            draw(
                options.scale,
                benchmark.page.parent / "images" if is_published else journal.path.with_suffix(""),
            )


def parser_of(benchmark: Benchmark) -> argparse.ArgumentParser:
    jobs = list(benchmark.jobs("paper"))
    parser = argparse.ArgumentParser(prog=f"python -m benchmarks.{benchmark.name}")
    parser.add_argument(
        "--scale",
        choices=benchmark.scales,
        default="quick",
        help=f"quick by default. Each prints; {benchmark.published} also rewrites the results file and the page",
    )
    for flag, setting, purpose in (
        ("--only", "section", "run only these sections"),
        ("--method", "method", "run only these methods"),
        ("--skip", "method", "leave out these methods"),
        ("--redo", "method", "run these methods' finished jobs again"),
    ):
        names = sorted({job.settings[setting] for job in jobs})
        if setting == "section":
            names += benchmark.pictures
        parser.add_argument(
            flag,
            nargs="+",
            action="extend",
            default=[],
            choices=names,
            metavar=setting.upper(),
            help=f"{purpose}: {', '.join(names)}",
        )
    parser.add_argument("--fresh", action="store_true", help="run every chosen job again")
    parser.add_argument(
        "--workers", type=int, default=1, metavar="N", help="run N jobs at once, a thread each"
    )
    parser.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        help="run the jobs on a Dask cluster whose workers have this checkout",
    )
    if benchmark.add_flags:
        benchmark.add_flags(parser)
    return parser
