"""The two marks of a shortcut, on references whose errors are known."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm

from unspur._learners.reference import graded_clarity
from unspur._nuisance.sources.inferred import Inference
from unspur._nurd.shortcut_evidence import signal_in_errors, sureness_of_errors


def inference_of(logit, y):
    return Inference(None, np.log(expit(np.c_[-logit, logit])), y, np.ones(len(y)), None)


def shortcut(n, rng):
    """Labels, and a calibrated reference that sees only a colour, which is right in 85% of the rows."""
    y = rng.integers(2, size=n)
    colour = y ^ (rng.random(n) < 0.15)
    return y, inference_of(np.log(85 / 15) * (2 * colour - 1), y)


@pytest.mark.parametrize("accuracy", [0.7, 0.9])
def test_the_simulated_clarity_is_the_integral_over_normal_scores(accuracy):
    lead = norm.ppf(accuracy)  # A score is N(±lead, 1), so the calibrated logit is 2 × lead × score.
    gaps = norm(lead).expect(lambda score: -np.tanh(lead * score), ub=0, conditional=True)
    assert graded_clarity(accuracy, 2) == pytest.approx(gaps, abs=0.01)


def test_only_a_model_of_a_shortcut_is_sure_of_its_errors():
    rng, rows = np.random.default_rng(0), np.arange(20_000)
    y, of_colour = shortcut(len(rows), rng)
    mark = sureness_of_errors(of_colour, rows)
    assert (mark.value, mark.verdict) == (pytest.approx(0.7, abs=0.01), "found")
    of_signal = inference_of(2 * (2 * y - 1 + rng.normal(size=len(y))), y)
    assert sureness_of_errors(of_signal, rows).verdict == "ruled out"


def test_a_model_that_repeats_the_reference_or_guesses_finds_no_signal_in_its_errors():
    rng, rows = np.random.default_rng(0), np.arange(20_000)
    y, inference = shortcut(len(rows), rng)
    mark = signal_in_errors(inference, y ^ (rng.random(len(y)) < 0.3), rows)
    assert (mark.value, mark.expected) == pytest.approx((0.7, 0.3), abs=0.02)
    assert mark.verdict == "found"
    for predicted in (inference.logits.argmax(axis=1), rng.integers(2, size=len(y))):
        assert signal_in_errors(inference, predicted, rows).verdict == "ruled out"


def test_copies_of_a_few_people_are_no_more_evidence_than_those_people():
    person = np.arange(60)
    y, people = person % 2, np.repeat(person, 100)
    # The reference is wrong about ten people, and the other model is right about six in every ten.
    inference, predicted = inference_of(2.0 * (y ^ (person < 10)) - 1, y), (y ^ (person % 5 < 2))[people]
    assert signal_in_errors(inference.take(people), predicted, np.arange(len(people))).verdict == "found"
    assert signal_in_errors(inference.take(people), predicted, people).verdict == "undecided"
