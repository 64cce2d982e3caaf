"""Survival times without a horizon, and several labels a row, are refused, however they come."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from unspur import NuRDClassifier, NuRDRegressor, UnspurError, UnspurWarning, compare, scan
from unspur._data.label import read_label

RNG = np.random.default_rng(0)
TIMES, EVENTS = RNG.exponential(100, 60), RNG.random(60) < 0.5
X = pd.DataFrame({"age": RNG.normal(size=60), "site": np.arange(60) % 2})


@pytest.mark.parametrize(
    ("y", "words"),
    [
        (np.rec.fromarrays([EVENTS, TIMES], names="event,time"), "choose a horizon"),
        (pd.DataFrame({"time": TIMES, "event": EVENTS}), "choose a horizon"),
        (pd.Series(zip(TIMES, EVENTS, strict=True)), "choose a horizon"),
        (
            [f"{time:.0f}{'+' * int(event)}" for time, event in zip(TIMES, EVENTS, strict=True)],
            "choose a horizon",
        ),
        (np.eye(3)[np.arange(60) % 3], "one model for each"),
        (sparse.csr_matrix(np.eye(60)), "one model for each"),
        ([["a"], ["a", "b"]] * 30, "one model for each"),
        ([{"a"}, {"a", "b"}] * 30, "one model for each"),
        (["flu", "cough", "flu; cough"] * 20, "one model for each"),
        (["['flu']", "['cough']", "['flu', 'cough']"] * 20, "one model for each"),
    ],
)
@pytest.mark.parametrize("call", [lambda y: compare(X, y, nuisance="site"), lambda y: scan(X, y)])
def test_they_are_refused_with_a_way_forward(call, y, words):
    with pytest.raises(UnspurError, match=words):
        call(y)


def test_lists_are_classes_only_if_the_user_says_so():
    assert read_label(["Leeds, west", "York, west", "Leeds"]).n_classes == 3
    with pytest.warns(UnspurWarning, match="a class of its own"):
        assert read_label(["a", "b", "a|b"], "classification").n_classes == 3


def test_a_time_beside_its_censoring_gets_a_warning():
    time = pd.Series(TIMES, name="survival_days")
    with pytest.warns(UnspurWarning) as caught:
        NuRDRegressor("linear", nuisance="site").fit(X.assign(event=EVENTS), time)
        NuRDRegressor("linear", nuisance="site").fit(X.assign(payment_status=EVENTS), time.rename("days"))
        NuRDRegressor("linear", nuisance="site").fit(X.assign(status=EVENTS), time.rename("duration"))
        NuRDClassifier("linear", nuisance="site").fit(
            X.assign(time=TIMES), pd.Series(EVENTS, name="DEATH_EVENT")
        )
    assert sum("choose a horizon" in str(each.message) for each in caught) == 3


def test_grades_with_a_plus_are_classes():
    assert read_label(["0", "1+", "2+", "3+", "4+"]).n_classes == 5
