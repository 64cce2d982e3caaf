"""Fits of long and of awkward tables, and streamed predictions. Each runs in a process of its own."""

import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from lightgbm import LGBMClassifier
from pyarrow import csv, parquet
from threadpoolctl import threadpool_limits

from unspur import NuRDClassifier, UnspurWarning
from unspur._cli import main

from ..common import simulated
from ..common.costs import in_own_process, peak_megabytes
from ..common.learners import PlainTrees
from ..common.measures import flip_scores
from ..common.runner import Figures, Job

METHODS = ("plain", "unspur", "five-folds")
LEARNERS = ("built-in", "LGBMClassifier")
MILLION = 1_000_000
TEST_ROWS, TEST_SEED = 400_000, 10_000
_STREAMED_COLUMNS, _ROWS_AT_ONCE = 20, 100_000
SHAPES: dict[str, Callable[[int, float, int], simulated.Table]] = {
    "2,000 dense columns": lambda *drawn: simulated.two_classes("straight", *drawn, columns=2000),
    "100,000 sparse columns": simulated.words,
    "100 classes": simulated.many_classes,
    "1,000 nuisance levels": lambda *drawn: simulated.two_classes("straight", *drawn),
}
_SHAPE_ROWS = {
    "2,000 dense columns": 20_000,
    "100,000 sparse columns": 50_000,
    "100 classes": 20_000,
    "1,000 nuisance levels": MILLION,
}


def jobs(scale: str) -> Iterator[Job]:
    """The quick scale has a fiftieth of the rows, and other seeds."""
    shrink, first = (50, 100) if scale == "quick" else (1, 0)

    def fits(section: str, methods: tuple[str, ...], seeds: int = 1, **changes: Any) -> Iterator[Job]:
        usual = {"family": "bent", "rows": MILLION, "association": 0.9, "threads": 1}
        for learner in changes.pop("learners", LEARNERS):
            for method in methods:
                for seed in range(first, first + seeds):
                    settings = {"section": section, "method": method, "learner": learner} | usual | changes
                    yield Job(_fit, settings | {"rows": settings["rows"] // shrink, "seed": seed})

    yield from fits("fit", METHODS, seeds=3)
    yield from fits("fit", METHODS, association=0.6)
    yield from fits("fit", METHODS, family="straight")
    yield from fits("threads", METHODS[:2], threads=2)
    yield from fits("growth", METHODS[:2], rows=100_000)
    yield from fits("growth", METHODS, seeds=3, rows=200_000)
    yield from fits("growth", METHODS[1:2], rows=10 * MILLION)
    for shape, rows in _SHAPE_ROWS.items():
        yield Job(
            _shape,
            {"section": "shapes", "method": "unspur", "shape": shape, "rows": rows // shrink, "seed": first},
        )
    for form in ("csv", "parquet"):
        for rows in (MILLION, 10 * MILLION):
            yield Job(
                _stream,
                {
                    "section": "stream",
                    "method": "unspur",
                    "form": form,
                    "rows": rows // shrink,
                    "seed": first,
                },
            )
    for size, batch in ((14, 32), (28, 64), (64, 64)):
        for seed in range(first, first + 3):
            yield Job(
                _step, {"section": "step", "method": "unspur", "size": size, "batch": batch, "seed": seed}
            )


def _fit(
    section: str,
    method: str,
    learner: str,
    family: str,
    rows: int,
    association: float,
    threads: int,
    seed: int,
) -> Figures:
    return in_own_process(long_fit, method, learner, family, rows, association, threads, seed)


def _shape(section: str, method: str, shape: str, rows: int, seed: int) -> Figures:
    return in_own_process(awkward_fit, shape, rows, seed)


def long_fit(
    method: str, learner: str, family: str, rows: int, association: float, threads: int, seed: int
) -> Figures:
    train = simulated.two_classes(family, rows, association, seed)
    given = None if learner == "built-in" else LGBMClassifier(n_jobs=threads, verbose=-1, random_state=seed)
    if method == "plain":
        model, values = PlainTrees() if given is None else given, {}
    else:
        model = NuRDClassifier(given, cv=5 if method == "five-folds" else None, random_state=seed)
        values = {"nuisance": train.z}
    seconds, _ = _timed(lambda: model.fit(train.X, train.y, **values), threads)
    megabytes = peak_megabytes()
    test = simulated.two_classes(family, min(TEST_ROWS, 4 * rows), 0.5, TEST_SEED + seed)
    predicting, prediction = _timed(lambda: model.predict(test.X), threads)
    figures = {"seconds": seconds, "megabytes": megabytes, "prediction_seconds": predicting}
    return figures | flip_scores(test.y, prediction, test.z)


def awkward_fit(shape: str, rows: int, seed: int) -> Figures:
    """The default model, scored on rows in which the association is flipped."""
    make = SHAPES[shape]
    train, test = make(rows, 0.9, seed), make(min(rows, 20_000), 0.1, TEST_SEED + seed)
    nuisance = simulated.with_sites(train, seed) if shape == "1,000 nuisance levels" else train.z
    model = NuRDClassifier(random_state=seed)
    seconds, _ = _timed(lambda: model.fit(train.X, train.y, nuisance=nuisance), 1)
    figures = {
        "seconds": seconds,
        "megabytes": peak_megabytes(),
        "dense_megabytes": np.prod(train.X.shape) * 8e-6,
    }
    like_training = make(min(rows, 20_000), 0.9, TEST_SEED + seed)
    return figures | {
        name: float(np.mean(model.predict(table.X) == table.y))
        for name, table in (("train_like", like_training), ("flipped", test))
    }


def _timed(work: Callable[[], Any], threads: int) -> tuple[float, Any]:
    """On one thread the processor's time, which other jobs hardly change. On more, the clock's."""
    clock = time.process_time if threads == 1 else time.perf_counter
    with threadpool_limits(threads), warnings.catch_warnings(action="ignore", category=UnspurWarning):
        start, result = clock(), work()
        return clock() - start, result


def _stream(section: str, method: str, form: str, rows: int, seed: int) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        model, table = Path(folder) / "model.unspur", Path(folder) / f"rows.{form}"
        train = simulated.two_classes("straight", 5000, 0.9, seed, _STREAMED_COLUMNS)
        features = _as_arrow(train).to_pandas()
        NuRDClassifier("linear", random_state=seed).fit(features, train.y, nuisance=train.z).save(model)
        block = _as_arrow(
            simulated.two_classes("straight", min(rows, _ROWS_AT_ONCE), 0.5, seed + 1, _STREAMED_COLUMNS)
        )
        with (csv.CSVWriter if form == "csv" else parquet.ParquetWriter)(table, block.schema) as writer:
            for _ in range(rows // len(block)):
                writer.write_table(block)
        return in_own_process(_predict, model, table, rows) | {"file_megabytes": table.stat().st_size / 1e6}


def _as_arrow(table: simulated.Table) -> pa.Table:
    return pa.table({f"x{at}": column.round(6) for at, column in enumerate(table.X.T)})


def _predict(model: Path, table: Path, rows: int) -> Figures:
    start, output = time.process_time(), table.with_name("predictions.csv")
    try:
        main(["predict", str(model), str(table), "-o", str(output)])
    except SystemExit as exit:
        if exit.code:
            raise
    figures = {"seconds": time.process_time() - start, "megabytes": peak_megabytes()}
    with output.open("rb") as lines:
        if sum(1 for _ in lines) != rows + 1:
            raise ValueError("unspur predict lost rows.")
    return figures


def _step(section: str, method: str, size: int, batch: int, seed: int) -> Figures:
    import torch

    from .step import step_times

    torch.set_num_threads(1)
    return step_times(seed, size, batch)
