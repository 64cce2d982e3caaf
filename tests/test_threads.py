"""Work in several threads leaves the process as it was."""

import csv
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from sklearn.naive_bayes import GaussianNB

from unspur import NuRDClassifier
from unspur._tables.formats.dialect import long_cells


class Overlap:
    """Two threads enter a block, and leave it in the order in which they came."""

    def __init__(self):
        self._turns = iter([True, False])
        self._first_in, self._both_in, self._first_out = (threading.Event() for _ in range(3))

    def through(self, block):
        is_first = next(self._turns, None)
        if is_first:
            with block():
                self._first_in.set()
                assert self._both_in.wait(20)
            self._first_out.set()
        elif is_first is not None:
            assert self._first_in.wait(20)
            with block():
                self._both_in.set()
                assert self._first_out.wait(20)


def in_two_threads(work):
    with ThreadPoolExecutor(2) as pool:
        return [future.result() for future in [pool.submit(work), pool.submit(work)]]


@pytest.mark.parametrize(("step", "n_jobs"), [("fit", 2), ("fit", None), ("predict_proba", None)])
def test_the_warning_filters_stay(clinic, step, n_jobs):
    overlaps = []

    def meet(at):
        if at == step and overlaps:
            overlaps[0].through(lambda: warnings.catch_warnings(action="ignore", category=BytesWarning))

    class Learner(GaussianNB):
        def fit(self, X, y):
            meet("fit")
            return super().fit(X, y)

        def predict_proba(self, X):
            meet("predict_proba")
            return super().predict_proba(X)

    def fit():
        return NuRDClassifier(Learner(), nuisance="site", cv=2, n_jobs=n_jobs, random_state=0).fit(frame, y)

    frame, y = clinic(200, association=0.8)
    model, before = fit(), list(warnings.filters)
    overlaps.append(Overlap())
    if n_jobs:
        fit()
    else:
        in_two_threads(fit if step == "fit" else lambda: model.predict(frame))
    assert warnings.filters == before


def test_the_limit_of_the_csv_module_stays():
    before, overlap = csv.field_size_limit(), Overlap()
    in_two_threads(lambda: overlap.through(long_cells))
    assert csv.field_size_limit() == before
