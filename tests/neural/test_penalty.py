import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from unspur import UnspurError
from unspur.neural import nuisance_penalty


def batch(n_rows, correlation, seed):
    rng = np.random.default_rng(seed)
    y, z = rng.integers(2, size=n_rows), rng.normal(size=n_rows)
    r = 3 * y + correlation * z + np.sqrt(1 - correlation**2) * rng.normal(size=n_rows)
    return torch.tensor(r), torch.tensor(z + y), torch.tensor(y)


@pytest.mark.parametrize("correlation", [0, 0.3, 0.8])
def test_it_estimates_the_squared_correlation_given_the_label_without_bias(correlation):
    batches = (batch(64, correlation, seed) for seed in range(600))
    mean = np.mean([nuisance_penalty(r, y, nuisance=z).item() for r, z, y in batches])
    # The plain squared correlation of 64 rows would be 0.016 at independence.
    assert mean == pytest.approx(correlation**2, abs=0.004 + 0.06 * correlation**2)


def test_it_is_the_sum_over_pairs_of_different_rows_less_their_expected_sum():
    r, z, y = batch(30, 0.5, 0)
    r, z = (v.numpy() - np.array([v[y == k].mean() for k in (0, 1)])[y] for v in (r, z))
    r, z, sizes = r / np.linalg.norm(r), z / np.linalg.norm(z), np.bincount(y)[y]

    def adjusted(values):
        return (values @ z) ** 2 - np.sum((values * z) ** 2 * sizes / (sizes - 1))

    assert nuisance_penalty(
        *map(torch.tensor, (r, y.numpy())), nuisance=torch.tensor(z)
    ).item() == pytest.approx(adjusted(r) / adjusted(z), abs=1e-3)


@pytest.mark.parametrize("n_rows", [8, 16, 128])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_batch_s_size_changes_neither_a_pure_shortcut_nor_none(n_rows, is_weighted):
    torch.manual_seed(0)
    found = []
    for _ in range(150):
        y, z = torch.randint(2, (2, n_rows))
        weights = 1 + 8.0 * (torch.rand(n_rows) < 0.15) if is_weighted else None
        logits = (y + z, y + torch.randn(n_rows))
        found.append([nuisance_penalty(each, y, nuisance=z, sample_weight=weights) for each in logits])
    assert np.mean(found, axis=0) == pytest.approx([1, 0], abs=0.05)


@given(st.integers(2, 4), st.integers(0, 100))
def test_an_offset_that_softmax_ignores_changes_nothing(n_classes, seed):
    torch.manual_seed(seed)
    y, z = torch.randint(n_classes, (2, 100))
    logits = torch.randn(100, n_classes) + (z[:, None] == 0) * torch.arange(n_classes)
    shifted = logits + 10 * torch.randn(100, 1) + 5 * z[:, None]
    before, after = (nuisance_penalty(each, y, nuisance=z).item() for each in (logits, shifted))
    assert after == pytest.approx(before, abs=1e-4)


@pytest.mark.parametrize("marker", [-100, np.nan])
def test_ignored_labels_are_left_out(marker):
    r, z, y = batch(60, 0.5, 0)
    is_kept, r = torch.arange(60) % 3 > 0, r.requires_grad_()
    found = nuisance_penalty(r, torch.where(is_kept, y, marker), nuisance=z)
    assert found.item() == pytest.approx(
        nuisance_penalty(r[is_kept], y[is_kept], nuisance=z[is_kept]).item(), abs=1e-3
    )
    found.backward()
    assert (r.grad[~is_kept] == 0).all() and r.grad[is_kept].any()
    assert nuisance_penalty(r, torch.full((60,), marker), nuisance=z).item() == 0


def test_several_labels_give_the_mean_of_their_penalties():
    torch.manual_seed(0)
    Y, z = torch.randint(2, (50, 4)), torch.randint(3, (50,))
    Y[:10, 1], Y[:, 2] = -100, 0
    logits, weights = torch.randn(50, 4) + z[:, None], torch.rand(50, 4) + 0.1
    each = [
        nuisance_penalty(logits[:, at], Y[:, at], nuisance=z, sample_weight=weights[:, at]) for at in range(4)
    ]
    found = nuisance_penalty(logits, Y.float(), nuisance=z, sample_weight=weights)
    assert found.item() == pytest.approx(np.mean(each), abs=1e-4)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("scale", [1e-4, 1e-2, 1, 100])
def test_the_gradient_never_drowns_that_of_the_loss(dtype, scale):
    torch.manual_seed(0)
    y, z = torch.randint(2, (2, 16))
    logits = (scale * (torch.randn(16, 2) + z[:, None] * torch.tensor([0, 1]))).to(dtype).requires_grad_()
    losses = nuisance_penalty(logits, y, nuisance=z), torch.nn.functional.cross_entropy(logits, y)
    of_penalty, of_loss = (torch.autograd.grad(each, logits)[0].float().norm() for each in losses)
    assert of_penalty < 2 * of_loss


def test_a_small_transformer_learns_the_label_and_not_the_shortcut():
    torch.manual_seed(0)
    layers = [torch.nn.Embedding(4, 8), torch.nn.TransformerEncoderLayer(8, 2, 8, 0, batch_first=True)]
    network = torch.nn.Sequential(*layers, torch.nn.Flatten(), last := torch.nn.Linear(16, 2))
    torch.nn.init.normal_(last.weight, std=1e-3)  # As with a new head, the logits start nearly constant.
    optimiser = torch.optim.Adam(network.parameters(), 3e-3)
    for _ in range(150):
        y, z = torch.randint(2, (2, 16))
        logits = network(torch.stack([y ^ (torch.rand(16) < 0.1), 2 + z], dim=1))
        optimiser.zero_grad()
        (torch.nn.functional.cross_entropy(logits, y) + nuisance_penalty(logits, y, nuisance=z)).backward()
        optimiser.step()
    risks = network(torch.tensor([[0, 2], [0, 3], [1, 2], [1, 3]])).softmax(dim=1)[:, 1]
    assert risks.tolist() == pytest.approx([0.1, 0.1, 0.9, 0.9], abs=0.08)


@given(st.floats(0.1, 100), st.floats(-10, 10), st.integers(0, 100))
def test_scale_and_shift_change_nothing(scale, shift, seed):
    r, z, y = batch(100, 0.5, seed)
    assert nuisance_penalty(scale * r + shift, y, nuisance=z * scale).item() == pytest.approx(
        nuisance_penalty(r, y, nuisance=z).item(), abs=2e-3
    )


def test_a_numeric_label_is_held_fixed_too():
    y, noise, other = torch.randn(3, 5000, generator=torch.Generator().manual_seed(0))
    assert abs(nuisance_penalty(y + noise, y, nuisance=y + other).item()) < 0.002
    assert nuisance_penalty(y + noise, y, nuisance=y + noise).item() > 0.99


def test_degenerate_batches_give_finite_gradients():
    r = torch.zeros(8, 3, requires_grad=True)
    nuisance_penalty(r, torch.arange(8) // 7, nuisance=torch.zeros(8, dtype=torch.long)).backward()
    assert r.grad.isfinite().all()
    with pytest.raises(UnspurError, match="one nuisance and one label for each row"):
        nuisance_penalty(r, torch.zeros(8), nuisance=torch.zeros(7))


def test_a_label_on_a_small_scale_is_not_outweighed():
    y, noise, z = torch.randn(3, 64, generator=torch.Generator().manual_seed(0))

    def share_of_the_gradient(scale):
        predicted = (scale * (y + noise + z)).requires_grad_()
        losses = nuisance_penalty(predicted, scale * y, nuisance=z), (predicted - scale * y).square().mean()
        of_penalty, of_loss = (torch.autograd.grad(each, predicted)[0].norm() for each in losses)
        return [losses[0].item(), (of_penalty / of_loss).item()]

    assert share_of_the_gradient(1e-4) == pytest.approx(share_of_the_gradient(0.5), rel=0.02)


def test_arrays_masked_classes_and_empty_batches_are_taken_and_words_are_refused():
    r, z, y = batch(60, 0.8, 0)
    masked = torch.stack([0 * r, r, r - torch.inf], dim=1).requires_grad_()
    found = nuisance_penalty(masked, y.numpy(), nuisance=z.numpy(), sample_weight=np.ones(60))
    found.backward()
    assert found.item() == pytest.approx(nuisance_penalty(r, y, nuisance=z).item(), abs=1e-4)
    assert masked.grad.isfinite().all() and nuisance_penalty(r[:0], y[:0], nuisance=z[:0]) == 0
    with pytest.raises(UnspurError, match="The nuisance must hold numbers"):
        nuisance_penalty(r, y, nuisance=("north", "south") * 30)


def test_smoothed_labels_are_held_fixed():
    torch.manual_seed(0)
    Y, z = torch.randint(2, (200, 3)).float(), torch.randint(2, (200,))
    logits = 4 * Y + z[:, None] + torch.randn(200, 3)
    hard, smoothed = (nuisance_penalty(logits, each, nuisance=z).item() for each in (Y, 0.9 * Y + 0.05))
    assert smoothed == pytest.approx(hard, abs=1e-4)
