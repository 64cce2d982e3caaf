import shutil
import subprocess
import sys
from pathlib import Path

import pytest

# The cluster lives until the session ends. With Dask's defaults it would take a tenth of a core while idle.
QUIET_WHEN_IDLE = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
}


@pytest.fixture(scope="session")
def loopback_only(tmp_path_factory):
    """LightGBM listens on every interface, and has no setting for it. This library narrows that to loopback."""
    compiler = shutil.which("cc")
    if sys.platform != "linux" or compiler is None:
        pytest.skip("keeping LightGBM on loopback needs Linux and a C compiler")
    library = tmp_path_factory.mktemp("loopback") / "loopback.so"
    source = Path(__file__).with_name("loopback.c")
    subprocess.run([compiler, "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    return library


@pytest.fixture(scope="session")
def cluster(loopback_only):
    dask, distributed = pytest.importorskip("dask"), pytest.importorskip("distributed")
    with dask.config.set(QUIET_WHEN_IDLE), pytest.MonkeyPatch.context() as patch:
        patch.setenv("LD_PRELOAD", str(loopback_only))  # for the workers, restarted ones too
        with distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            worker_dashboard_address=None,
            memory_limit=0,
        ) as started:
            yield started


@pytest.fixture
def client(cluster):
    """A client of two workers with one thread each. It is the current client for this test only."""
    from distributed import Client

    with Client(cluster) as connected:
        connected.wait_for_workers(2, timeout=120)
        yield connected
