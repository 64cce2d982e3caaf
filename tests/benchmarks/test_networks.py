import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks import data, image_tasks, networks_report, report
from benchmarks.networks import BENCHMARK
from benchmarks.paths import RESULTS
from benchmarks.problems import Problem


@pytest.fixture
def peers():
    pytest.importorskip("torch")
    from benchmarks import networks_peers

    return networks_peers


def shortcut_rows(n_rows, association, seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n_rows)
    z = y ^ (rng.random(n_rows) >= association)
    X = np.column_stack([2 * y + rng.normal(size=n_rows), 6 * z + rng.normal(size=n_rows)])
    return Problem(X, y, z, None)


def test_the_page_shows_what_the_results_file_holds(tmp_path):
    page = shutil.copy(BENCHMARK.page, tmp_path / "page.md")
    report.rewrite_tables(page, BENCHMARK.tables(report.Results.read(RESULTS / "networks.json")))
    assert page.read_text(encoding="utf-8") == BENCHMARK.page.read_text(encoding="utf-8")


def test_quick_runs_stay_off_the_published_seeds():
    quick, paper = ({job.settings["seed"] for job in BENCHMARK.jobs(scale)} for scale in ("quick", "paper"))
    assert quick and paper and not quick & paper


def test_targets_are_judged_from_the_figures():
    figures = {
        ("gaussians", "nurd"): {"held": [0.66, 0.59], "seconds": [7, 7]},
        ("gaussians", "plain"): {"seconds": [2, 2]},
        ("xray", "nurd"): {"worst_case": [0.61]},
        ("xray", "groupdro"): {"worst_case": [0.62]},
        ("xray", "dfr"): {"worst_case": [0.55]},
    }
    rows = [{"settings": {"section": s, "method": m}, "figures": f} for (s, m), f in figures.items()]
    verdict = {target.name: target.row()[-1] for target in networks_report.targets(report.Results({}, rows))}
    assert verdict["Gaussians, held accuracy in %"] == "met"
    assert verdict["Gaussians, lowest seed"] == "**missed**"
    assert verdict["Time in plain trainings, Gaussians"] == "**missed**"
    assert verdict["X-rays, hospital, worst case, points over GroupDRO"] == "**missed**"
    assert verdict["X-rays, hospital, worst case, points over DFR"] == "met"
    assert verdict["Colored MNIST, held accuracy in %"] == "not run"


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


def test_peers_hold_out_a_fifth_of_each_cell_by_group(peers):
    groups = np.repeat(np.arange(200), 3)
    cell = np.repeat([0, 1, 2, 3], [270, 30, 30, 270])
    kept, held = peers.hold_out(cell, groups, 0)
    assert np.bincount(cell[held]).tolist() == [54, 6, 6, 54]
    assert len(kept) == 480 and not np.isin(groups[kept], groups[held]).any()


def test_group_dro_tends_to_the_worst_cells_loss(peers):
    import torch

    logits = torch.tensor([[0.0, 2.0], [0.0, 2.0], [0.0, -1.0]])
    y, cell = torch.ones(3, dtype=torch.long), torch.tensor([0, 0, 1])
    losses, objective = np.log1p(np.exp([-2, 1])), peers.GroupDROLoss(n_cells=2, step=0.5)
    values = [float(objective(logits, y, cell)) for _ in range(30)]
    assert values[0] == pytest.approx(np.average(losses, weights=np.exp(0.5 * losses)), rel=1e-5)
    assert values[-1] == pytest.approx(losses.max(), rel=1e-5)


def test_every_robust_peer_beats_plain_after_a_flip(peers):
    problem, flipped = shortcut_rows(2000, 0.9, 0), shortcut_rows(5000, 0.1, 1)
    plain = peers.plain(problem, 0)
    for model in (peers.reweighted(problem, 0), peers.group_dro(problem, 0), peers.dfr(problem, 0, plain)):
        assert np.mean(model.predict(flipped.X) == flipped.y) > 0.75
    # Last, so that it also shows that DFR left the plain model as it was.
    assert np.mean(plain.predict(flipped.X) == flipped.y) < 0.7
