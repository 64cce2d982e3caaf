import os
import signal
import sys

import pytest

import unspur
from unspur import NuRDClassifier, UnspurError
from unspur._cluster import boosting

dd = pytest.importorskip("dask.dataframe")


@pytest.fixture
def fit(clinic):
    frame, y = clinic(6000)
    table = dd.from_pandas(frame.assign(y=y), npartitions=3)
    return lambda: NuRDClassifier(nuisance="site", random_state=0).fit(table[list(frame)], table["y"])


def test_a_worker_without_this_unspur_is_named(client, fit):
    def hide():
        sys.hidden, sys.modules["unspur"] = __import__("unspur"), None

    def show_as(version):
        sys.modules["unspur"] = sys.hidden
        sys.hidden.__version__ = version

    worker = min(client.nthreads())
    client.run(hide, workers=[worker])
    try:
        with pytest.raises(UnspurError, match=rf"needs unspur .* {worker} \(cannot import it\)\."):
            fit()
        client.run(show_as, "0.0.0", workers=[worker])
        with pytest.raises(UnspurError, match=rf"{worker} \(0\.0\.0\)"):
            fit()
    finally:
        client.run(show_as, unspur.__version__, workers=[worker])


def test_a_worker_killed_in_training_gives_an_error_and_leaves_a_cluster_that_works(
    client, fit, monkeypatch, flipped_accuracy
):
    worker, pid = min(client.run(os.getpid).items())
    stop = boosting.StopOnHeldOut

    def dying(*settings):
        callback = stop(*settings)

        def call(state):
            if state.iteration == 3 and os.getpid() == pid:
                os.kill(pid, signal.SIGKILL)
            callback(state)

        return call

    with monkeypatch.context() as patch:
        patch.setattr(boosting, "StopOnHeldOut", dying)
        with pytest.raises(UnspurError, match=f"The worker {worker} was lost while learning the label"):
            fit()

    client.wait_for_workers(2, timeout=120)
    sums = [client.submit(sum, [1, 2], workers=[alive], pure=False) for alive in client.nthreads()]
    assert [future.result(timeout=120) for future in sums] == [3, 3]
    assert flipped_accuracy(fit()) > 0.68
