import numpy as np
import pytest
from scipy.stats import ks_2samp

from benchmarks.tables import tasks


@pytest.mark.parametrize("correlation", [0.8, 0, -0.8])
def test_resampling_reaches_the_correlation_and_keeps_the_label(correlation):
    rng = np.random.default_rng(0)
    y = rng.normal(size=4000)
    z = rng.normal(0.3 * y)
    rows = tasks.correlated_rows(y, z, correlation, 0.1, rng)
    assert np.corrcoef(y[rows], z[rows])[0, 1] == pytest.approx(correlation, abs=0.03)
    assert ks_2samp(y, y[rows]).statistic < 0.03
