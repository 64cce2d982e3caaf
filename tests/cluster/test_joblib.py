"""Ordinary folds, comparisons and the benchmarks' seeds, spread over a cluster by joblib."""

import joblib
import numpy as np
import pytest

from benchmarks.common import runner
from unspur import NuRDClassifier, compare
from unspur.datasets import make_gaussian_classes

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
X, Y, Z = make_gaussian_classes(600, random_state=0)


def workers_used(client, work):
    """The result, and how many workers ran a task for it."""
    from distributed import get_task_stream

    with get_task_stream(client) as stream, joblib.parallel_config(backend="dask"):
        result = work()
    return result, len({task["worker"] for task in stream.data})


def test_folds_on_a_cluster_give_the_local_model(client):
    def fit():
        return NuRDClassifier(random_state=0).fit(X, Y, nuisance=Z)

    spread, n_workers = workers_used(client, fit)
    assert n_workers > 0
    np.testing.assert_allclose(spread.predict_proba(X), fit().predict_proba(X), atol=1e-9)


def test_a_comparison_on_a_cluster_gives_the_local_figures(client):
    def figures():
        return compare(X, Y, nuisance=Z, estimator="linear").to_frame().select_dtypes("number")

    spread, n_workers = workers_used(client, figures)
    assert n_workers > 0
    np.testing.assert_allclose(spread, figures(), atol=1e-9)


def test_networks_stay_in_this_process(client):
    neural = pytest.importorskip("unspur.neural")
    model = neural.NeuralNuRDClassifier(epochs=1, random_state=0)
    assert workers_used(client, lambda: model.fit(X, Y, nuisance=Z > 0))[1] == 0


def test_a_benchmarks_seeds_run_on_the_workers(client, tmp_path):
    def compute(section, method, seed):
        from distributed import get_worker

        return {"threads": get_worker().state.nthreads, "seed": seed}

    def jobs(scale):
        return [runner.Job(compute, {"section": "a", "method": "b", "seed": seed}) for seed in range(3)]

    benchmark = runner.Benchmark("toy", jobs, lambda results: {}, tmp_path / "page.md")
    runner.main(benchmark, ["--scheduler", client.scheduler.address], cache=tmp_path)
    figures = runner.Journal(tmp_path / "toy-quick.jsonl").figures
    assert [figures[job.key] for job in jobs("quick")] == [{"threads": 1, "seed": seed} for seed in range(3)]
