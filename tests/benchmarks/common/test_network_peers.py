import numpy as np
import pytest

from benchmarks.common.problems import Problem


@pytest.fixture
def peers():
    pytest.importorskip("torch")
    from benchmarks.common import network_peers

    return network_peers


def shortcut_rows(n_rows, association, seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n_rows)
    z = y ^ (rng.random(n_rows) >= association)
    X = np.column_stack([2 * y + rng.normal(size=n_rows), 6 * z + rng.normal(size=n_rows)])
    return Problem(X, y, z, None)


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
