"""Probabilities are read by the names of their columns."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from unspur import UnspurError, UnspurWarning
from unspur.metrics import invariant_penalty
from unspur.metrics._predictions import read_scored

pytestmark = pytest.mark.filterwarnings("error::unspur.UnspurWarning")
Y, YES = np.array(["no", "yes", "yes"]), np.array([0.1, 0.8, 0.7])
OF_THE_TRUTH = pytest.approx([0.9, 0.8, 0.7])


def of_the_truth(y, prediction, **options):
    label, probabilities = read_scored(y, prediction, **options)
    return probabilities[np.arange(len(y)), label.values]


@pytest.mark.parametrize("frame", [pd.DataFrame, pa.table, dict])
@pytest.mark.parametrize("name", ["{}", "probability_{}", "prob_{}", "P({})", "{}_proba"])
def test_columns_in_another_order(frame, name):
    prediction = frame({name.format("yes"): YES, name.format("No"): 1 - YES})
    assert of_the_truth(Y, prediction) == OF_THE_TRUTH
    assert invariant_penalty(Y, prediction) == pytest.approx(invariant_penalty(Y, YES))


@pytest.mark.parametrize("y", [[0, 1, 1], [0.0, 1.0, 1.0], [False, True, True]])
def test_classes_that_are_no_words(y):
    assert of_the_truth(y, pd.DataFrame({"probability_1": YES, "probability_0": 1 - YES})) == OF_THE_TRUTH


def test_one_column_for_the_first_class():
    assert of_the_truth(Y, pd.Series(1 - YES, name="probability_no")) == OF_THE_TRUTH
    assert of_the_truth(Y, pd.DataFrame({"probability_no": [1, 0, 0]})).tolist() == [1, 1, 1]


def test_all_that_predict_writes_with_a_class_that_these_rows_lack():
    written = {"id": [7, 8, 9], "prediction": Y, "probability_maybe": 0.0, "probability_yes": YES}
    assert of_the_truth(Y, pd.DataFrame(written | {"probability_no": 1 - YES})) == OF_THE_TRUTH


@pytest.mark.parametrize("names", [[0, 1], ["column_0", "column_1"], ["p0", "p1"]])
def test_numbered_columns_go_by_position(names):
    prediction = pd.DataFrame(np.c_[1 - YES, YES], columns=names)
    assert of_the_truth([1, 2, 2], prediction) == OF_THE_TRUTH
    assert of_the_truth([1, 0, 0], prediction, classes=[1, 0]) == OF_THE_TRUTH


@pytest.mark.parametrize("names", [["probability_well", "probability_ill"], ["yes", "nope"], ["yes", "YES"]])
def test_names_of_other_classes_are_refused(names):
    with pytest.raises(UnspurError, match="wrong class"):
        read_scored(Y, pd.DataFrame(np.c_[YES, 1 - YES], columns=names))


def test_other_words_go_by_position_with_a_warning_unless_classes_are_given():
    prediction = pd.DataFrame({"neg": 1 - YES, "pos": YES})
    with pytest.warns(UnspurWarning, match="name no class"):
        assert of_the_truth(Y, prediction) == OF_THE_TRUTH
    assert of_the_truth(Y, prediction, classes=["no", "yes"]) == OF_THE_TRUTH


def test_names_win_over_classes_with_a_warning():
    with pytest.warns(UnspurWarning, match="were followed"):
        assert (
            of_the_truth(Y, pd.DataFrame({"yes": YES, "no": 1 - YES}), classes=["no", "yes"]) == OF_THE_TRUTH
        )
