"""Each reader reads one file five times, in a process of its own."""

import os
import tempfile
import time
from collections.abc import Iterator
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from unspur import read_table

from ..common.costs import in_own_process, peak_megabytes
from ..common.runner import SEEDS, Figures, Job

READERS = {"read_table": read_table, "pandas.read_csv": pd.read_csv}
ROWS = {"quick": (10_000, 40_000), "paper": (250_000, 1_000_000)}
CORES = (1, 2)
REPEATS = 5


def make_table(rows: int, seed: int) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "id": np.arange(rows),
            "age": random.integers(18, 90, rows),
            "income": random.lognormal(10, 1, rows).round(2),
            "score": random.normal(size=rows).round(6),
            "dose": np.where(random.random(rows) < 0.1, np.nan, random.gamma(2, size=rows).round(3)),
            "site": random.choice(["north", "south", "east", "Leeds, west"], rows),
            "code": np.char.add("C", random.integers(0, 5000, rows).astype(str)),
            "visit": np.datetime64("2020-01-01") + random.integers(0, 1500, rows),
            "smoker": random.random(rows) < 0.2,
            "label": random.choice(["ill", "well"], rows),
        }
    )


@cache
def _folder(rows: int, seed: int) -> tempfile.TemporaryDirectory[str]:
    folder = tempfile.TemporaryDirectory()
    make_table(rows, seed).to_csv(Path(folder.name) / "table.csv", index=False)
    return folder


def _measure(method: str, path: Path, rows: int, cores: int) -> Figures:
    if hasattr(os, "sched_setaffinity"):  # pandas has no setting for its threads.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    pa.set_cpu_count(cores)
    before, times, work = peak_megabytes(), [], []
    for repeat in range(REPEATS):
        start, started_work = time.perf_counter(), time.process_time()
        if len(READERS[method](path)) != rows:
            raise ValueError(f"{method} lost rows.")
        times.append(time.perf_counter() - start)
        work.append(time.process_time() - started_work)
        if repeat == 0:
            memory = peak_megabytes() - before
    return {
        "seconds": min(times),
        "processor_seconds": min(work),
        "megabytes": memory,
        "file_megabytes": path.stat().st_size / 1e6,
    }


def measure(section: str, method: str, rows: int, cores: int, seed: int) -> Figures:
    path = Path(_folder(rows, seed).name) / "table.csv"
    return in_own_process(_measure, method, path, rows, cores)


def jobs(scale: str) -> Iterator[Job]:
    for rows, cores, method in product(ROWS[scale], CORES, READERS):
        settings = {"method": method, "rows": rows, "cores": cores, "seed": SEEDS[scale][0]}
        yield Job(measure, {"section": "csv", **settings})
