"""The closed-form penalty: how much a representation correlates with the nuisance, given the label."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn

from .._data.label import IGNORED
from .._errors import UnspurError, listing
from ._checkpoint import Stateful
from ._device import full_precision
from ._learner import Targets, centred, label_basis
from ._ranks import Ranks, Shard

_EPSILON, _TINY = 1e-6, 1e-18
# A ridge term: directions of the standardised nuisance with less variance than this are shrunk.
_MIN_VARIANCE = 1e-4
# Above this many rows, padded indicators cost more than reading the number of levels from the GPU.
_MAX_ROWS_TO_PAD = 2048
# The strength rises over this fraction of training. Without that, some seeds collapse to a constant.
_RAMP_FRACTION = 0.5
# A correlation's gradient grows as its scores shrink, and drowns the loss's while a network is nearly constant. So
# it is damped until the scores' variance passes this, in squared logits or as a share of a numeric label's variance.
_SETTLED_VARIANCE = 1.0
# A batch in which a pure shortcut could show less than this share of itself is not scaled up any further.
_LEAST_VISIBLE = 0.2


def nuisance_penalty(
    representation: Tensor,
    y: Tensor,
    *,
    nuisance: Tensor,
    sample_weight: Tensor | None = None,
    process_group: "dist.ProcessGroup | None" = None,
) -> Tensor:
    """The squared correlation between a batch's logits and its nuisance, given the label: add it to your loss.

    Draw the batches in proportion to `unspur.nuisance_weights`. In a batch of any size, the penalty is about 0 on
    average if the logits do not follow the nuisance, so it can be negative, and 1 if they follow nothing else. Its
    value does not depend on their scale. Its gradient is damped while they hardly vary, so it needs no warm-up. It is
    computed in single precision, also under autocast.

    Parameters
    ----------
    representation : Tensor of shape (n,) or (n, k)
        The logits, or the predicted values. For classes, an offset that softmax ignores is ignored here too.
    y : Tensor of shape (n,), or (n, k) for several labels a row
        Integers are read as classes, and floats as a regression target. Several labels have a logit each, and run from
        0 to 1. A label of -100 or NaN is left out.
    nuisance : Tensor of shape (n,) or (n, d)
        Integers are read as categories, and floats as numeric features. d should be much smaller than n.
    sample_weight : Tensor of shape (n,), or of the shape of `y`, optional
        The rows' weights, if the batch was not sampled in proportion to them.
    process_group : torch.distributed.ProcessGroup, optional
        For example `torch.distributed.group.WORLD`. The penalty is then computed on the global batch, and its
        gradient is correct once DistributedDataParallel has averaged it. Every rank must make the call, with
        the same number of rows.

    Returns
    -------
    Tensor
        A scalar. With several labels, it is the mean of their penalties.

    Examples
    --------
    >>> y, site = torch.arange(400) % 2, torch.arange(400) // 200
    >>> round(nuisance_penalty(site.float(), y, nuisance=site).item(), 1)
    1.0
    """
    if not (n_rows := len(representation)):
        return representation.sum()
    scores = representation.reshape(n_rows, -1).float()
    y, nuisance = _as_numbers(y, "y", scores), _as_numbers(nuisance, "The nuisance", scores)
    weights = (
        scores.new_ones(n_rows)
        if sample_weight is None
        else _as_numbers(sample_weight, "sample_weight", scores)
    )
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    if len(nuisance) != n_rows or y.shape not in ((n_rows,), scores.shape):
        raise UnspurError(
            f"The logits have shape {tuple(representation.shape)}, y has {tuple(y.shape)}, and the nuisance has "
            f"{len(nuisance)} rows. Give one nuisance and one label for each row, or one label for each logit."
        )
    if weights.shape not in ((n_rows,), (n_rows, 1), y.shape):
        raise UnspurError(
            f"sample_weight has shape {tuple(weights.shape)}, and y has {tuple(y.shape)}. Give one weight for each "
            "row, or for each label."
        )
    batch = [scores, *(part.reshape(n_rows, -1) for part in (nuisance, y, weights.float()))]
    with full_precision(scores.device):
        return _batch_penalty(*(batch if process_group is None else _gather_batch(batch, process_group)))


def _as_numbers(values: Any, name: str, like: Tensor) -> Tensor:
    """Floats in single precision, or else long integers, on the device of `like`."""
    try:
        tensor = torch.as_tensor(values, device=like.device).detach()
    except (TypeError, ValueError, RuntimeError) as error:
        raise UnspurError(
            f"{name} must hold numbers ({error}). Number any words once for all rows, as with pd.factorize."
        ) from error
    return tensor.float() if tensor.is_floating_point() else tensor.long()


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
    """The arguments have a row for each example. Below, the first axis is the label, and the second the example."""
    is_known = (y != IGNORED) & (y == y)
    y, weights = y.where(is_known, 0), (weights * is_known).T
    weights = weights / weights.sum(dim=1, keepdim=True).clamp(min=_EPSILON**2)
    scores = scores.where(
        scores.isfinite(), 0
    )  # A class may be masked, and an ignored row may hold anything.
    unit = scores.new_ones(())  # the variance that counts as 1: a squared logit, or that of a numeric label
    if y.shape[1] > 1:
        scores, basis = scores.T[:, :, None], torch.stack([1 - y.T, y.T], dim=2).float()
    elif y.is_floating_point():
        mean = weights @ y
        scores, basis = scores[None], label_basis(y.where(is_known, mean)[:, 0])[None]
        # Floats of 0 and 1 are classes, as binary cross-entropy takes them, and their scores are logits.
        unit = unit.where((y * (1 - y) == 0).all(), weights @ (y - mean).square()).squeeze()
    else:
        # Centring halves the variance of the difference of two logits, which is restored.
        scores = centred(scores)[None] * (2**0.5 if scores.shape[1] > 1 else 1)
        basis = _indicators(y[:, 0])[None]
    whitened = _whitened(_residuals(_standardised(nuisance), basis, weights), weights)
    correlation, variance = _adjusted_correlation(scores, whitened, basis, weights)
    # A label on a small scale has a small squared error, which the penalty must not outweigh.
    damping = (variance / (variance + _SETTLED_VARIANCE * unit + _TINY) * unit.clamp(max=1)).detach()
    return (damping * correlation + ((1 - damping) * correlation).detach()).mean()


def _standardised(nuisance: Tensor) -> Tensor:
    """Indicators of categories, or numbers, in which a missing one counts as the mean."""
    features = nuisance if nuisance.is_floating_point() else torch.cat([*map(_indicators, nuisance.T)], dim=1)
    features = (features - features.nanmean(dim=0)).nan_to_num()
    return features / features.std(dim=0, correction=0).clamp(min=_EPSILON)


def _adjusted_correlation(
    scores: Tensor, whitened: Tensor, basis: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor]:
    """`squared_correlation` for a nuisance that was whitened within the batch, and the scores' residual variance.

    As in an adjusted R², two corrections matter in a small batch. Each residual is smaller than its error, which
    would bias the mean under independence. And a pure shortcut loses a part of itself with the rows' own products.
    """
    residuals, projection = _residuals(scores, basis, weights), _projection(basis, weights)
    leverages = (basis * projection.mT).sum(dim=2)
    shrinkage = 1 - 2 * leverages + ((basis @ (projection @ projection.mT)) * basis).sum(dim=2)
    of_nuisance = weights * whitened.square().sum(dim=2)
    own = of_nuisance / shrinkage.clamp(min=1e-3)  # each row's share of the products that are left out
    squares = weights * residuals.square().sum(dim=2)
    products = ((weights[:, :, None] * residuals).mT @ whitened).square().sum(dim=(1, 2))
    visible = 1 - (own * of_nuisance).sum(dim=1) / of_nuisance.sum(dim=1).clamp(min=_EPSILON)
    variance = squares.sum(dim=1)
    rounding = _EPSILON**1.5 * scores.detach().square().mean(dim=(1, 2)) + _TINY
    correlation = (products - (own * squares).sum(dim=1)) / (variance + rounding)
    return correlation / visible.clamp(min=_LEAST_VISIBLE), variance


class CorrelationPenalty:
    """The penalty of unspur's own training, in which the nuisance is whitened once, over all the rows."""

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


def _projection(basis: Tensor, weights: Tensor) -> Tensor:
    """The matrix that takes values to their weighted least-squares coefficients on `basis`."""
    weighted = basis.mT * weights.unsqueeze(-2)
    gram = weighted @ basis + _EPSILON * torch.eye(basis.shape[-1], device=basis.device)
    return torch.linalg.solve_ex(gram, weighted)[0]


def _residuals(values: Tensor, basis: Tensor, weights: Tensor) -> Tensor:
    return values - basis @ (_projection(basis, weights) @ values)


def _whitened(values: Tensor, weights: Tensor) -> Tensor:
    """Whiten with a Cholesky factor, since an eigendecomposition would synchronise with the GPU."""
    covariance = values.mT * weights[:, None] @ values
    # The second term grows with the trace, so the ridge exceeds the rounding error for any number of columns.
    ridge = _MIN_VARIANCE + _EPSILON * covariance.diagonal(dim1=1, dim2=2).sum(dim=1)[:, None, None]
    identity = torch.eye(covariance.shape[1], device=values.device)
    factor, _ = torch.linalg.cholesky_ex(covariance + ridge * identity)
    return torch.linalg.solve_triangular(factor, values.mT, upper=False).mT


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
