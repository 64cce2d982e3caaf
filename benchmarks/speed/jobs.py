"""Each job times one piece of work against its reference."""

import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from unspur import NuRDClassifier, NuRDRegressor, UnspurWarning

from ..common import data
from ..common.learners import PlainTrees, table_encoder
from ..common.runner import Figures, Job
from ..common.simulated import embeddings, many_classes, two_classes
from . import questions
from .timing import side_by_side


class Scale(NamedTuple):
    shrink: int  # divides the rows
    repeats: int
    seed: int


# The small scale is for tuning: the published sizes, timed once, on another seed.
SCALES = {"quick": Scale(10, 1, 100), "small": Scale(1, 1, 100), "paper": Scale(1, 3, 0)}
GIVEN_LEARNERS: dict[str, Callable[[int], Any]] = {
    "logistic": lambda seed: make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
    "boosting": lambda seed: LGBMClassifier(n_jobs=1, verbose=-1, random_state=seed),
    "forest": lambda seed: RandomForestClassifier(random_state=seed),
    "regression": lambda seed: LGBMRegressor(n_jobs=1, verbose=-1, random_state=seed),
}
PREDICTED_ROWS = 100_000
SIMULATED = {"bent, 90%": ("bent", 0.9), "bent, 70%": ("bent", 0.7), "straight, 70%": ("straight", 0.7)}
REAL = {"adult": data.adult, "stroke": data.stroke, "income": data.income, "bank": data.bank_by_month}


def jobs(scale: str) -> Iterator[Job]:
    shrink, repeats, seed = SCALES[scale]

    def job(compute: Callable[..., Figures], section: str, method: str, rows: int, **more: Any) -> Job:
        settings = {"section": section, "method": method, "rows": rows // shrink}
        return Job(compute, settings | {"repeats": repeats} | more | {"seed": seed})

    for table in (*SIMULATED, *REAL):
        yield job(_against_lightgbm, "default-fit", table, 20_000)
        yield job(_against_lightgbm, "default-prediction", table, 20_000, predicted=PREDICTED_ROWS // shrink)
        yield job(_two_cores, "two-cores", table, 20_000)
    yield job(_against_lightgbm, "default-fit", "100 classes", 20_000, repeats=1)
    for table, rows in product(questions.TABLES, (1000, 5000)):
        yield job(questions.first_monitor, "monitor", table, rows)
        yield job(questions.scan_by_classes, "scan", table, rows)
    yield job(_default_learner, "default-learner", "default", 2000)
    for learner, rows, nuisance in product(GIVEN_LEARNERS, (1000, 10_000), ("categorical", "numeric")):
        yield job(_given_learner, "given-learner", learner, rows, nuisance=nuisance)
    yield job(_report, "report", "stroke", 19_285)
    yield job(_report, "report", "embeddings", 2000)
    for learner, rows in product(("linear", "trees", "default", "boosting"), (10_000, 100_000)):
        yield job(_prediction, "prediction", learner, rows, predicted=PREDICTED_ROWS // shrink)
    yield job(_texts, "texts", "default", 30_000)


def _warm_up() -> None:
    """Keep the library's late imports out of the times."""
    X, y, z = two_classes("straight", 300, 0.7, 0, columns=16)
    with warnings.catch_warnings(action="ignore", category=UnspurWarning):
        NuRDClassifier(random_state=0).fit(X, y, nuisance=z).predict(X)


def _table(name: str, rows: int, seed: int) -> tuple[Any, np.ndarray, np.ndarray]:
    """A real table's words are categories. It may have fewer rows."""
    if name not in REAL:
        family, association = SIMULATED.get(name, (None, 0.9))
        return (
            many_classes(rows, association, seed)
            if family is None
            else two_classes(family, rows, association, seed)
        )
    frame, y, z, _ = REAL[name]()
    frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude=["number", "bool"]), "category"))
    chosen = np.random.default_rng(seed).permutation(len(y))[:rows]
    return frame.take(chosen), y[chosen], z[chosen]


def _against_lightgbm(
    section: str, method: str, rows: int, repeats: int, seed: int, predicted: int = 0
) -> Figures:
    X, y, z = _table(method, rows, seed)
    model, plain = NuRDClassifier(random_state=seed), GIVEN_LEARNERS["boosting"](seed)
    _warm_up()
    fits = side_by_side(
        lambda: model.fit(X, y, nuisance=z), lambda: plain.fit(X, y), 1 if predicted else repeats
    )
    if not predicted:
        return fits
    new = _table(method, predicted, seed + 1)[0]
    new = new.take(np.arange(predicted) % len(new), axis=0)
    return side_by_side(lambda: model.predict(new), lambda: plain.predict(new), repeats)


def _two_cores(section: str, method: str, rows: int, repeats: int, seed: int) -> Figures:
    X, y, z = _table(method, rows, seed)

    def fit(n_threads: int) -> None:
        with threadpool_limits(n_threads):
            NuRDClassifier(random_state=seed).fit(X, y, nuisance=z)

    _warm_up()
    return side_by_side(lambda: fit(2), lambda: fit(1), repeats)


def _default_learner(section: str, method: str, rows: int, repeats: int, seed: int) -> Figures:
    X, y, z = embeddings(rows, seed)
    default, linear = NuRDClassifier(random_state=seed), NuRDClassifier("linear", random_state=seed)
    _warm_up()
    figures = side_by_side(
        lambda: default.fit(X, y, nuisance=z), lambda: linear.fit(X, y, nuisance=z), repeats
    )
    return figures | {"linear_won": default.learner_ == linear.learner_}


def _given_learner(section: str, method: str, rows: int, nuisance: str, repeats: int, seed: int) -> Figures:
    frame, y, sex, _ = data.adult()
    if method == "regression":
        frame, y = frame.drop(columns="hours-per-week"), frame["hours-per-week"].to_numpy(float)
    z = sex if nuisance == "categorical" else frame["age"].to_numpy(float)
    chosen = np.random.default_rng(seed).choice(len(y), rows, replace=False)
    X, y, z = table_encoder().fit_transform(frame.drop(columns="age").take(chosen)), y[chosen], z[chosen]
    estimator = NuRDRegressor if method == "regression" else NuRDClassifier
    model, plain = estimator(GIVEN_LEARNERS[method](seed), random_state=seed), GIVEN_LEARNERS[method](seed)
    _warm_up()
    return side_by_side(lambda: model.fit(X, y, nuisance=z), lambda: plain.fit(X, y), repeats)


def _report(section: str, method: str, rows: int, repeats: int, seed: int) -> Figures:
    if method == "stroke":
        table = pd.read_csv(data.data_file("stroke_trial/stroke.csv.gz"))
        table = table.sample(rows, random_state=seed).sort_index()
        columns = ["--label", "dead_or_dependent_6m", "--nuisance", "COUNTRY", "--drop", "HOSPNUM", "RDATE"]
    else:
        X, y, z = embeddings(rows, seed)
        table = pd.DataFrame(X).add_prefix("x").assign(label=y, site=z)
        columns = ["--label", "label", "--nuisance", "site"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table.to_csv(folder / "table.csv", index=False)
        fit = ["fit", folder / "table.csv", *columns, "--seed", str(seed), "-o", folder / "model.unspur"]
        return side_by_side(
            lambda: _unspur(*fit, "--report", folder / "report.html"), lambda: _unspur(*fit), repeats
        )


def _unspur(*arguments: str | Path) -> None:
    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    command = [sys.executable, "-m", "unspur", *arguments]
    ended = subprocess.run(command, env=os.environ | one_thread, capture_output=True, text=True)
    if ended.returncode:
        raise RuntimeError(f"unspur {arguments[0]} failed:\n{ended.stderr}")


def _prediction(section: str, method: str, rows: int, predicted: int, repeats: int, seed: int) -> Figures:
    train, new = two_classes("bent", rows, 0.9, seed), two_classes("bent", predicted, 0.5, seed + 1).X
    if method == "boosting":
        learner, plain = GIVEN_LEARNERS[method](seed), GIVEN_LEARNERS[method](seed)
    else:
        learner = None if method == "default" else method
        plain = GIVEN_LEARNERS["logistic"](seed) if method == "linear" else PlainTrees()
    with warnings.catch_warnings(action="ignore", category=UnspurWarning):
        model = NuRDClassifier(learner, random_state=seed).fit(train.X, train.y, nuisance=train.z)
    plain.fit(train.X, train.y)
    for fitted in (model, plain):
        fitted.predict(new[:10])  # Trees are parsed on first use.
    return side_by_side(lambda: model.predict(new), lambda: plain.predict(new), repeats)


def _texts(section: str, method: str, rows: int, repeats: int, seed: int) -> Figures:
    sentences, rng = data.review_sentences(), np.random.default_rng(seed)
    chosen = rng.choice(len(sentences), rows, replace=False)
    text, y = sentences["text"].take(chosen), sentences["positive"].to_numpy(int)[chosen]
    # The planted nuisance is the label in 80% of rows, and shows as the text's last word.
    z = y ^ (rng.random(rows) > 0.8)
    X = (text + np.where(z, " (cinema)", " (television)")).to_frame()
    model = NuRDClassifier(random_state=seed)
    plain = make_pipeline(TfidfVectorizer(), LogisticRegression(max_iter=1000))
    _warm_up()
    return side_by_side(lambda: model.fit(X, y, nuisance=z), lambda: plain.fit(X["text"], y), repeats)
