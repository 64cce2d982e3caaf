import numpy as np
import pytest

from benchmarks.common import simulated


@pytest.mark.parametrize("family", ["bent", "straight"])
def test_only_the_association_differs_between_tables(family):
    tables = [simulated.two_classes(family, 60_000, association, 0, columns=17) for association in (0.9, 0.3)]
    assert [np.mean(y == z) for _, y, z in tables] == pytest.approx([0.9, 0.3], abs=0.01)
    for cell in range(4):
        one, other = (X[2 * y + z == cell].mean(axis=0) for X, y, z in tables)
        assert one == pytest.approx(other, abs=0.08)
