import numpy as np
import pytest

from benchmarks.common import peers
from benchmarks.common.problems import Problem


@pytest.mark.parametrize("kind", ["cells", "continuous nuisance", "continuous label"])
def test_the_peers_weights_remove_the_association(kind):
    rng = np.random.default_rng(0)
    y = rng.normal(size=50_000) if kind == "continuous label" else rng.binomial(1, 0.3, 50_000)
    z = rng.normal(0.5 * y)
    z = (z > 0).astype(int) if kind == "cells" else z
    weights = peers.balancing_weights(Problem(None, y, z, None))
    assert np.cov(y, z)[0, 1] > 0.03
    assert np.cov(y, z, aweights=weights)[0, 1] == pytest.approx(0, abs=0.1 * np.cov(y, z)[0, 1])
    assert np.average(y, weights=weights) == pytest.approx(y.mean(), abs=0.01)
