from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.common import data, image_tasks


@pytest.mark.parametrize(
    ("rule", "train_like", "flipped"),
    [
        (lambda digit, green: digit, 0.75, 0.75),
        (lambda digit, green: green, 0.9, 0.1),
        (lambda digit, green: digit & green, 0.825, 0.425),
    ],
)
def test_expected_accuracy_has_its_known_values(rule, train_like, flipped):
    digits = np.array([0, 1, 1])
    shapes = np.array([[[True, bool(digit)]] for digit in digits])
    model = SimpleNamespace(predict=lambda X: rule(X[:, 0, 1].any(axis=1), X[:, 0, 0, 1] > 0))
    scores = image_tasks.expected_scores(model, shapes, digits)
    assert (scores["train_like"], scores["flipped"]) == pytest.approx((train_like, flipped))


def test_colored_mnist_paints_the_nuisance(data_dir):
    problem = image_tasks.colored_mnist(100)
    np.testing.assert_array_equal(problem.X[..., 1].any(axis=(1, 2)), problem.z)
    assert np.mean(problem.y == problem.z) == pytest.approx(0.9, abs=0.015)


def test_no_xray_patient_is_in_training_and_test(data_dir):
    _, y, z, patient = data.chest_xrays()
    train, test, unconfounded = image_tasks.xray_rows(100)
    assert not np.isin(patient[test], patient[np.r_[train, unconfounded]]).any()
    assert np.mean(y[train] == z[train]) == pytest.approx(0.9, abs=0.005)
    assert np.mean(y[unconfounded] == z[unconfounded]) == pytest.approx(0.5, abs=0.005)
