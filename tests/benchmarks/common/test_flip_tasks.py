import numpy as np
import pytest

from benchmarks.common import flip_tasks


def test_a_flip_task_is_confounded_and_tested_on_other_rows(data_dir):
    rows = flip_tasks.draw("wine", 100)
    assert np.mean(rows.y_train == rows.z_train) == pytest.approx(0.9, abs=0.002)
    assert len(rows.y_train) == len(rows.y_unconfounded) == 994
    seen = {row.tobytes() for row in np.vstack([rows.X_train, rows.X_unconfounded])}
    # Two wines of the published tables are listed under both colours.
    assert sum(row.tobytes() in seen for row in rows.X_test) <= 2
