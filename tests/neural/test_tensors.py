"""After your own training, every question takes the network's outputs as they come."""

import numpy as np
import pytest
import torch

import unspur
from unspur import NuRDClassifier, UnspurError
from unspur.metrics import worst_case_score

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")


def outputs(association, seed, n_rows=1500):
    """Two logits that lean on the site, and then embeddings that hold it."""
    torch.manual_seed(seed)
    y = torch.randint(2, (n_rows,))
    z = y ^ (torch.rand(n_rows) > association)
    embeddings = torch.stack([2 * y, 4 * z, 0 * y], dim=1) + torch.randn(n_rows, 3)
    logits = (embeddings[:, :2].sum(dim=1, keepdim=True) - 3) * torch.tensor([-1, 1]) + torch.randn(n_rows, 1)
    return torch.cat([logits, embeddings], dim=1), y, z


@pytest.mark.parametrize("as_given", [torch.Tensor.requires_grad_, torch.Tensor.bfloat16, torch.Tensor.half])
def test_a_tensor_gives_what_its_array_gives(as_given):
    X, y, z = outputs(0.9, 0, 400)
    tensors = [as_given(each.float()) for each in (X, y, z, X[:, :2].softmax(dim=1)[:, 1], 1 + X[:, 4].abs())]

    def answers(X, y, z, risks, weights):
        head = NuRDClassifier("linear", base_score=[0, 1], random_state=0).fit(
            X, y, nuisance=z, sample_weight=weights
        )
        return [
            unspur.audit(y, risks, nuisance=z, X=X, sample_weight=weights, groups=weights).to_dict(),
            unspur.monitor(head, X, y=y, nuisance=z, sample_weight=weights).to_dict(),
            unspur.nuisance_weights(y, z, sample_weight=weights).tolist(),
            worst_case_score(y, risks, nuisance=z),
            head.score(X, y, nuisance=z),
            head.adapt(X, y).predict_proba(X).tolist(),
        ]

    assert answers(*tensors) == answers(*(each.detach().float().numpy() for each in tensors))


def test_a_head_takes_the_nuisance_out_of_logits_and_is_saved(tmp_path):
    (X, y, z), (flipped, truth, _) = outputs(0.9, 0), outputs(0.1, 1)
    head = NuRDClassifier("linear", base_score=[0, 1], random_state=0).fit(X, y, nuisance=z)
    head.save(tmp_path / "head")
    assert (flipped[:, :2].argmax(dim=1) == truth).float().mean() < 0.45
    assert np.mean(head.predict(flipped) == truth.numpy()) > 0.75
    assert np.array_equal(unspur.load(tmp_path / "head").predict_proba(flipped), head.predict_proba(flipped))
    assert unspur.monitor(head, flipped).verdict == "the association has shifted"


def test_positions_that_would_move_are_refused():
    X, y, z = outputs(0.9, 0, 200)
    with pytest.raises(UnspurError, match="Put the scores first"):
        NuRDClassifier("linear", nuisance=0, base_score=[1, 2]).fit(torch.cat([z[:, None], X], dim=1), y)


def test_many_class_numbers_are_classes_and_the_ignored_one_is_none():
    torch.manual_seed(0)
    y = torch.randint(30, (3000,))
    z = y % 2 ^ (torch.rand(3000) < 0.2)
    assert np.average(y % 2 == z, weights=unspur.nuisance_weights(y, z)) == pytest.approx(0.5, abs=0.05)
    X, y, z = outputs(0.9, 0, 200)
    with pytest.raises(UnspurError, match="-100 in 20 rows"):
        NuRDClassifier("linear", base_score=[0, 1]).fit(X, y.where(torch.arange(200) >= 20, -100), nuisance=z)


def test_a_logit_for_each_class_is_audited_by_the_largest():
    X, y, z = outputs(0.9, 0, 400)
    found, expected = (unspur.audit(y, each, nuisance=z) for each in (X[:, :2], X[:, :2].argmax(dim=1)))
    assert found.to_dict() == expected.to_dict()
