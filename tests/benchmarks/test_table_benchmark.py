import shutil

import numpy as np
import pytest
from scipy.stats import ks_2samp

from benchmarks import flip_tasks, methods, problems, report
from benchmarks.paths import RESULTS
from benchmarks.tables import BENCHMARK


def test_the_page_shows_what_the_results_file_holds(tmp_path):
    page = shutil.copy(BENCHMARK.page, tmp_path / "page.md")
    report.rewrite_tables(page, BENCHMARK.tables(report.Results.read(RESULTS / "tables.json")))
    assert page.read_text(encoding="utf-8") == BENCHMARK.page.read_text(encoding="utf-8")


def test_no_two_jobs_share_a_key():
    keys = [job.key for job in BENCHMARK.jobs("paper")]
    assert len(set(keys)) == len(keys)


@pytest.mark.parametrize("kind", ["cells", "continuous nuisance", "continuous label"])
def test_the_peers_weights_remove_the_association(kind):
    rng = np.random.default_rng(0)
    y = rng.normal(size=50_000) if kind == "continuous label" else rng.binomial(1, 0.3, 50_000)
    z = rng.normal(0.5 * y)
    z = (z > 0).astype(int) if kind == "cells" else z
    weights = methods.balancing_weights(problems.Problem(None, y, z, None))
    assert np.cov(y, z)[0, 1] > 0.03
    assert np.cov(y, z, aweights=weights)[0, 1] == pytest.approx(0, abs=0.1 * np.cov(y, z)[0, 1])
    assert np.average(y, weights=weights) == pytest.approx(y.mean(), abs=0.01)


@pytest.mark.parametrize("correlation", [0.8, 0, -0.8])
def test_resampling_reaches_the_correlation_and_keeps_the_label(correlation):
    rng = np.random.default_rng(0)
    y = rng.normal(size=4000)
    z = rng.normal(0.3 * y)
    rows = problems.correlated_rows(y, z, correlation, 0.1, rng)
    assert np.corrcoef(y[rows], z[rows])[0, 1] == pytest.approx(correlation, abs=0.03)
    assert ks_2samp(y, y[rows]).statistic < 0.03


def test_a_flip_task_is_confounded_and_tested_on_other_rows(data_dir):
    rows = flip_tasks.draw("wine", 100)
    assert np.mean(rows.y_train == rows.z_train) == pytest.approx(0.9, abs=0.002)
    assert len(rows.y_train) == len(rows.y_unconfounded) == 994
    seen = {row.tobytes() for row in np.vstack([rows.X_train, rows.X_unconfounded])}
    # Two wines of the published tables are listed under both colours.
    assert sum(row.tobytes() in seen for row in rows.X_test) <= 2
