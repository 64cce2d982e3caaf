"""The closed-form penalty: how much a representation correlates with the nuisance, given the label."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn

from .._errors import UnspurError, listing
from ._checkpoint import Stateful
from ._device import full_precision
from ._learner import Targets, centred, label_basis
from ._ranks import Ranks, Shard

_EPSILON = 1e-6
# A ridge term: directions of the standardised nuisance with less variance than this are shrunk.
_MIN_VARIANCE = 1e-4
# Above this many rows, padded indicators cost more than reading the number of levels from the GPU.
_MAX_ROWS_TO_PAD = 2048
# The strength rises over this fraction of training. Without that, some seeds collapse to a constant.
_RAMP_FRACTION = 0.5


def nuisance_penalty(
    representation: Tensor,
    y: Tensor,
    *,
    nuisance: Tensor,
    sample_weight: Tensor | None = None,
    process_group: "dist.ProcessGroup | None" = None,
) -> Tensor:
    """The squared correlation between a batch's representation and its nuisance, given the label.

    Add it to your loss, times a strength such as 3 that rises from 0 over the first half of training, and draw
    the batches in proportion to `unspur.nuisance_weights`. The estimate leaves out each row's product with
    itself, so under independence its mean is 0, and it can be negative. It is invariant to the representation's scale.

    Parameters
    ----------
    representation : Tensor of shape (n,) or (n, k)
        The logits, or the predicted values.
    y : Tensor of shape (n,)
        Integers are read as classes, and floats as a regression target.
    nuisance : Tensor of shape (n,) or (n, d)
        Integers are read as categories, and floats as numeric features. d should be much smaller than n.
    sample_weight : Tensor of shape (n,), optional
        The rows' weights, if the batch was not sampled in proportion to them.
    process_group : torch.distributed.ProcessGroup, optional
        For example `torch.distributed.group.WORLD`. The penalty is then computed on the global batch, and its
        gradient is correct once DistributedDataParallel has averaged it. Every rank must make the call, with
        the same number of rows.

    Returns
    -------
    Tensor
        A scalar. It is summed over the whitened dimensions of the nuisance, and averaged over those of the
        representation.

    Examples
    --------
    >>> y, site = torch.arange(400) % 2, torch.arange(400) // 200
    >>> round(nuisance_penalty(site.float(), y, nuisance=site).item(), 1)
    1.0
    """
    n_rows = len(representation)
    if len(nuisance) != n_rows or y.shape != (n_rows,):
        raise UnspurError(
            f"The representation has {n_rows} rows, the nuisance {len(nuisance)}, and y has shape {tuple(y.shape)}. "
            "Give one nuisance and one label for each row."
        )
    scores = representation.reshape(n_rows, -1).float()
    weights = torch.ones_like(scores[:, 0]) if sample_weight is None else sample_weight.to(scores)
    nuisance, y = (part.float() if part.is_floating_point() else part.long() for part in (nuisance, y))
    batch = (scores, nuisance.detach().reshape(n_rows, -1), y, weights)
    with full_precision(scores.device):
        return _batch_penalty(*(batch if process_group is None else _gather_batch(batch, process_group)))


def _gather_batch(batch: Sequence[Tensor], process_group: "dist.ProcessGroup") -> list[Tensor]:
    ranks, scores = Ranks(dist.get_rank(process_group), dist.get_world_size(process_group)), batch[0]
    if scores.is_cpu:  # On a GPU, this check would force a synchronisation.
        sizes = Shard.of(ranks.count, ranks, process_group).gather(torch.tensor([len(scores)]))
        if (sizes != len(scores)).any():
            raise UnspurError(
                f"The ranks' batches have {listing(sizes.tolist())} rows, but must have the same size. "
                "Draw them with a DistributedSampler, or drop the last batch."
            )
    # DistributedDataParallel averages the gradients, but their sum is needed. This scales the gradient by the
    # number of ranks, and leaves the values unchanged.
    scores = scores.detach() + ranks.count * (scores - scores.detach())
    shard = Shard.of(ranks.count * len(scores), ranks, process_group)
    return [shard.gather(part) for part in (scores, *batch[1:])]


def _batch_penalty(scores: Tensor, nuisance: Tensor, y: Tensor, weights: Tensor) -> Tensor:
    weights = weights / weights.sum()
    basis = label_basis(y) if y.is_floating_point() else _indicators(y)
    features = nuisance if nuisance.is_floating_point() else torch.cat([*map(_indicators, nuisance.T)], dim=1)
    spread, centre = torch.std_mean(features, dim=0, correction=0)
    residuals = _residuals((features - centre) / spread.clamp(min=_EPSILON), basis, weights)
    return squared_correlation(scores, _whitened(residuals, weights), basis, weights)


class CorrelationPenalty:
    """`nuisance_penalty` with the nuisance whitened once, over all the rows."""

    can_be_sharded = True
    state: Sequence[Stateful] = ()

    def __init__(self, directions: np.ndarray, network: nn.Module, targets: Targets) -> None:
        self.whitened = targets.tensor(directions)

    def before_step(self, progress: float) -> float:
        return min(1, progress / _RAMP_FRACTION)

    def __call__(self, outputs: Tensor, targets: Targets, rows: Tensor | slice, weights: Tensor) -> Tensor:
        return squared_correlation(
            centred(outputs), self.whitened[targets.origin[rows]], targets.basis[rows], weights
        )


def squared_correlation(scores: Tensor, whitened: Tensor, basis: Tensor, weights: Tensor) -> Tensor:
    """An estimate of the squared partial correlation of the scores and the nuisance, given the label.

    `whitened` is the nuisance minus its conditional mean given the label, whitened. `basis` spans the functions
    of the label. With r the scores' residuals on that basis, z the whitened nuisance and w weights that sum to 1:

        (‖Σᵢ wᵢ rᵢ zᵢᵀ‖² − Σᵢ wᵢ² ‖rᵢ‖² ‖zᵢ‖²) / Σᵢ wᵢ ‖rᵢ‖²

    The second term takes out each row's product with itself, which removes the bias under independence.
    """
    residuals = _residuals(scores, basis, weights)
    weighted = weights[:, None] * residuals
    variance = (weighted * residuals).sum() + _EPSILON
    diagonal = (weighted.square().sum(dim=1) * whitened.square().sum(dim=1)).sum()
    return ((weighted.T @ whitened).square().sum() - diagonal) / variance


def _residuals(values: Tensor, basis: Tensor, weights: Tensor) -> Tensor:
    """The residuals of a weighted least-squares regression on `basis`."""
    weighted = basis.T * weights
    gram = weighted @ basis + _EPSILON * torch.eye(basis.shape[1], device=basis.device)
    return values - basis @ (torch.linalg.solve_ex(gram, weighted)[0] @ values)


def _whitened(values: Tensor, weights: Tensor) -> Tensor:
    """Whiten with a Cholesky factor, since an eigendecomposition would synchronise with the GPU."""
    covariance = values.T * weights @ values
    # The second term grows with the trace, so the ridge exceeds the rounding error for any number of columns.
    ridge = _MIN_VARIANCE + _EPSILON * covariance.diagonal().sum()
    identity = torch.eye(len(covariance), device=values.device)
    factor, _ = torch.linalg.cholesky_ex(covariance + ridge * identity)
    return torch.linalg.solve_triangular(factor, values.T, upper=False).T


def _indicators(codes: Tensor) -> Tensor:
    if codes.is_cpu or len(codes) > _MAX_ROWS_TO_PAD:
        return (codes[:, None] == codes.unique()).float()
    return _padded_indicators(codes)


def _padded_indicators(codes: Tensor) -> Tensor:
    """One-hot codes in a square matrix, so that the number of levels need not be read from the GPU.

    A level's indicator is in the column of its first row. The other columns are zero.
    """
    same = codes[:, None] == codes
    return (same & ~same.triu(1).any(dim=0)).float()
