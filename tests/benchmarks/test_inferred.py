import numpy as np
import pytest

from benchmarks.common.problems import Problem
from benchmarks.common.results import Results
from benchmarks.inferred import jobs, report, tasks
from unspur import UnspurError


@pytest.fixture
def peers():
    pytest.importorskip("torch")
    from benchmarks.inferred import peers

    return peers


def images(n_rows, agreement, seed):
    """The first channel is a loud nuisance, and one faint pixel of the second is the label."""
    rng, y = np.random.default_rng(seed), np.arange(n_rows) % 2
    z = y ^ (rng.random(n_rows) > agreement)
    X = rng.normal(100, 20, size=(n_rows, 2, 5, 5))
    X[:, 0] += 80 * z[:, None, None]
    X[:, 1, 0, 0] += 35 * y
    return X.clip(0, 255).astype(np.uint8), y


@pytest.mark.parametrize(
    ("probabilities", "chance"), [([0.5, 0.5], 0), ([0.1, 0.9], 0.8), ([0, 1], 1), ([0.2, 0.2, 0.6], 0.4)]
)
def test_xrm_flips_a_label_with_the_twin_s_confidence_above_chance(peers, probabilities, chance):
    import torch

    last, uniform = len(probabilities) - 1, (torch.arange(1000) + 0.5) / 1000
    flipped = peers.flip_labels(torch.full((1000,), -1), torch.tensor([probabilities] * 1000), uniform)
    assert ((flipped == last).sum(), (flipped == -1).sum()) == (1000 * chance, round(1000 * (1 - chance)))


def test_jtt_s_errors_weigh_as_much_as_all_other_rows(peers):
    weights = peers.equal_totals(np.arange(100) < 4)
    assert weights / weights.min() == pytest.approx([24] * 4 + [1] * 96)


@pytest.mark.parametrize(
    ("method", "own"),
    [("jtt", {"first_epochs": 1}), ("xrm", {"twin_steps": 60, "twin_batch_size": 256, "twin_rates": [3e-3]})],
)
def test_a_peer_leaves_a_shortcut_that_plain_training_takes(peers, method, own):
    training = {"width": 16, "epochs": 10, "batch_size": 128, "learning_rate": 5e-3}
    train, (X, y) = images(3000, 0.9, 0), images(2000, 0, 1)
    assert np.mean(peers.plain(*train, 0, **training).predict(X) == y) < 0.5
    assert np.mean(getattr(peers, method)(*train, 0, **training, **own).predict(X) == y) > 0.65


def test_a_refusal_is_a_figure_with_the_plain_fit_s_accuracy(monkeypatch):
    def fit(problem, task, method, seed, options):
        if method == "xrm":
            raise UnspurError("XRM's twins flipped a whole class away.")
        return {"train_like": 0.9, "flipped": 0.3}

    monkeypatch.setattr(jobs, "_fit", fit)
    monkeypatch.setattr(tasks, "problem", lambda *_: Problem(None, None, None, dict))
    figures = jobs.compute("flip", "adult", "xrm", seed=0, options={})
    assert (figures["refused"], figures["held"]) == (1, 0.3)


def test_a_row_has_each_model_s_accuracy_and_the_number_of_switches():
    figures = {"plain_held": [0.9, 0.9], "held": [0.5, 0.7], "best_held": [0.9, 0.7], "switched": [0, 1]}
    row = {"settings": {"section": "none", "task": "Yelp", "method": "inferred"}, "figures": figures}
    made = report.tables(Results({}, [row]))
    assert "| Yelp | 90.0 ± 0.0 | 60.0 ± 10.0 | 80.0 ± 10.0 | 1 of 2 |" in made["none"]


def test_a_change_of_nurd_s_settings_reruns_only_its_jobs(monkeypatch):
    before = {job.key for job in jobs.jobs("small")}
    monkeypatch.setitem(jobs.NURD, "width", jobs.NURD["width"] + 1)
    assert {job.settings["method"] for job in jobs.jobs("small") if job.key not in before} == {
        "inferred",
        "known",
    }
