"""The built-in learners fit their folds at once, within the limit on threads."""

import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from unspur import NuRDClassifier
from unspur._learners.threads import all_at_once, threads_for


def test_jobs_run_at_once_and_share_the_threads():
    barrier = threading.Barrier(3, timeout=20)

    def job():
        barrier.wait()
        return threads_for(1)

    with threadpool_limits(7, "openmp"):
        assert list(all_at_once([job] * 3, 10**6)) == [2, 2, 2]
        assert list(all_at_once([job] * 3, 100)) == [1, 1, 1]
        assert (threads_for(10**6), threads_for(100)) == (7, 1)


def test_a_limit_of_one_thread_is_kept():
    with threadpool_limits(1):
        assert set(all_at_once([threading.get_ident] * 3, 10**6)) == {threading.get_ident()}


def test_a_failed_job_leaves_blas_as_it_was():
    with threadpool_limits(2):
        before = threadpool_info()
        with pytest.raises(ZeroDivisionError):
            list(all_at_once([lambda: 1, lambda: 1 / 0], 100))
        assert threadpool_info() == before


def test_the_model_does_not_depend_on_the_threads(clinic):
    frame, y = clinic(1500)
    found = []
    for limit in (1, 4):
        with threadpool_limits(limit, "openmp"):
            found.append(NuRDClassifier(nuisance="site", random_state=0).fit(frame, y).predict_proba(frame))
    np.testing.assert_allclose(*found, rtol=1e-9)
