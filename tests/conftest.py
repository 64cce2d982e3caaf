import os
from pathlib import Path

# Tests run side by side; threads that spin for each other would only slow them.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data_dir():
    folder = Path(os.environ.get("UNSPUR_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("needs the public data sets: set UNSPUR_DATA to their folder (see docs/benchmarks.md)")
    return folder
