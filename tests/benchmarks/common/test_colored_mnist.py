from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.common import colored_mnist, data
from benchmarks.environment_paper import jobs


def nearest_color(tints):
    def predict(X):
        totals = X.sum(axis=(2, 3), dtype=float)
        return (
            np.square((totals / totals.max(axis=1, keepdims=True))[:, None] - tints)
            .sum(axis=2)
            .argmin(axis=1)
        )

    return SimpleNamespace(predict=predict)


def test_colored_mnist_one_has_its_stated_rates_and_exact_scores(data_dir):
    task = colored_mnist.first(100)
    assert np.mean(task.y != (task.digit < 5)) == pytest.approx(0.25, abs=0.01)
    flips = [np.mean((task.y != task.z)[task.environment == k]) for k in (0, 1)]
    assert flips == pytest.approx([0.2, 0.1], abs=0.01)
    by_color = nearest_color(task.tints)
    assert (by_color.predict(task.X) == task.z).all()
    assert task.score(by_color) == pytest.approx({"train_like": 0.85, "flipped": 0.1, "held": 0.1})
    is_low = data.mnist("train")[1][colored_mnist.TRAINING_ROWS :] < 5
    by_digit = SimpleNamespace(predict=lambda X: is_low)
    assert list(task.score(by_digit).values()) == pytest.approx([0.75] * 3)
    assert colored_mnist.grey(100).score(by_digit)["held"] == pytest.approx(0.9)
    easy = colored_mnist.easy_signal(100)
    assert np.mean(by_color.predict(easy.X) == easy.y) == pytest.approx(0.95, abs=0.01)
    assert easy.score(by_color)["held"] == pytest.approx(0.95)
    assert easy.score(by_digit) == pytest.approx({"train_like": 0.75, "flipped": 0.1, "held": 0.1})


@pytest.mark.parametrize("name", ["second 0.01", "hues 0.01"])
def test_colored_mnist_two_has_ten_distinct_colors(data_dir, name):
    task = colored_mnist.named(name, 100)
    assert np.mean(task.y != task.z) == pytest.approx(0.01, abs=0.002)
    assert task.score(nearest_color(task.tints)) == pytest.approx(
        {"train_like": 0.99, "flipped": 0.1, "held": 0.1}
    )


def test_swapping_the_digit_changes_the_shape_and_keeps_the_color(data_dir):
    task = colored_mnist.second(100)
    assert jobs._color_scores(nearest_color(task.tints), task, 0) == {"s2": 1, "follows_color": 1}
    by_shape = SimpleNamespace(predict=lambda X: X.max(axis=1).sum(axis=(1, 2)) % 10)
    assert jobs._color_scores(by_shape, task, 0) == pytest.approx({"s2": 0.1, "follows_color": 0.1}, abs=0.03)
