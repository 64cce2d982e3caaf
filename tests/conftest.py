import gc
import os
from pathlib import Path

# Tests run side by side; threads that spin for each other would only slow them.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.register_profile("explore", settings.get_profile("quick"), derandomize=False, max_examples=400)
settings.load_profile("quick")
# Hypothesis also draws literals from whichever of our modules are imported, and has no setting against it.
# The examples would then depend on the tests that happened to run earlier.
providers._get_local_constants = providers.Constants


# Parallel workers take whole files in turn. These start first, so that short files fill the end of the run.
SLOWEST_FIRST = ("tests/test_docs.py", "tests/estimators", "tests/neural", "tests/nurd", "tests/cluster")


def pytest_configure(config):
    config.addinivalue_line(
        "markers",
        "slow: takes long, and uses no part of a dependency that quicker tests miss. "
        ".ci/run does not repeat it with the lowest versions.",
    )


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: [not item.nodeid.startswith(path) for path in SLOWEST_FIRST])


def pytest_collection_finish():
    """Each full garbage collection would otherwise walk the millions of objects that the imports have made."""
    gc.freeze()


@pytest.fixture(scope="session")
def data_dir():
    folder = Path(os.environ.get("UNSPUR_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("needs the public data sets: set UNSPUR_DATA to their folder (see benchmarks/README.md)")
    return folder


@pytest.fixture(scope="session")
def clinic():
    """Rows in which `marker` shows the label and `scanner` shows the site. Without the site, 76% is the limit."""

    def draw(n_rows=1500, association=0.9, seed=0, positive=0.5):
        rng = np.random.default_rng(seed)
        y = (rng.random(n_rows) < positive).astype(int)
        z = np.where(rng.random(n_rows) < association, y, 1 - y)
        frame = pd.DataFrame(
            {
                "marker": 1.4 * y + rng.normal(size=n_rows),
                "scanner": 3 * z + rng.normal(size=n_rows),
                "noise": rng.normal(size=n_rows),
                "site": np.array(["north", "south"])[z],
            }
        )
        return frame, y

    return draw


@pytest.fixture(scope="session")
def flipped_accuracy(clinic):
    frame, y = clinic(10_000, 0.1, seed=99)
    return lambda model, columns=("marker", "scanner", "noise"): np.mean(
        model.predict(frame[list(columns)]) == y
    )
