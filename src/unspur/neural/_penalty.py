"""The closed-form penalty: how much a representation correlates with the nuisance, given the label."""

import numpy as np
import torch
from torch import Tensor, nn

from .._errors import UnspurError
from ._targets import Targets, centred, label_basis

_TINY = 1e-6
_RAMP = 0.5  # of training. At full strength from the start, some seeds collapse to a constant.


def nuisance_penalty(
    representation: Tensor, nuisance: Tensor, y: Tensor, *, weights: Tensor | None = None
) -> Tensor:
    """The squared correlation between a batch's representation and its nuisance, given the label.

    Add it to your loss, times a strength such as 3 that rises from 0 over the first half of training, and draw
    the batches in proportion to `unspur.nuisance_weights`. Products of a row with itself are left out, so under
    independence it is 0 on average, and can be negative. It does not change with the representation's scale.

    Parameters
    ----------
    representation : Tensor of shape (n,) or (n, k)
        The logits, or the predicted values.
    nuisance : Tensor of shape (n,) or (n, d)
        Integers are codes of one category. Floats are numbers, or features of the nuisance, far fewer than n.
    y : Tensor of shape (n,)
        Integers are classes, and floats are values.
    weights : Tensor of shape (n,), optional
        For batches that were not drawn by weight.

    Returns
    -------
    Tensor
        A scalar: summed over the nuisance's directions, and averaged over the representation's.

    Examples
    --------
    >>> y, site = torch.arange(400) % 2, torch.arange(400) // 200
    >>> round(nuisance_penalty(site.float(), site, y).item(), 1)
    1.0
    """
    n_rows = len(representation)
    if len(nuisance) != n_rows or y.shape != (n_rows,):
        raise UnspurError(
            f"The representation has {n_rows} rows, the nuisance {len(nuisance)}, and y has shape {tuple(y.shape)}. "
            "Give one nuisance and one label for each row."
        )
    scores = representation.reshape(n_rows, -1).float()
    shares = torch.ones_like(scores[:, 0]) if weights is None else weights.to(scores)
    shares = shares / shares.sum()
    basis = label_basis(y.float()) if y.is_floating_point() else _indicators(y)
    features = nuisance.reshape(n_rows, -1).float() if nuisance.is_floating_point() else _indicators(nuisance)
    spread = features.std(dim=0, correction=0).clamp(min=_TINY)
    unexplained = _residuals(features.detach() / spread, basis, shares)
    spectrum, axes = torch.linalg.eigh(unexplained.T * shares @ unexplained)
    white = unexplained @ (axes * (spectrum > 1e-3) / spectrum.clamp(min=1e-3).sqrt())
    return squared_correlation(scores, white, basis, shares)


class CorrelationPenalty:
    """`nuisance_penalty` with the nuisance whitened once, over all the rows."""

    def __init__(self, directions: np.ndarray, network: nn.Module, targets: Targets) -> None:
        self.white = targets.tensor(directions)

    def before_step(self, progress: float) -> float:
        return min(1, progress / _RAMP)

    def __call__(self, outputs: Tensor, targets: Targets, at: Tensor | slice, shares: Tensor) -> Tensor:
        return squared_correlation(
            centred(outputs), self.white[targets.origin[at]], targets.basis[at], shares
        )


def squared_correlation(scores: Tensor, white: Tensor, basis: Tensor, shares: Tensor) -> Tensor:
    """`white` is the nuisance less its mean given the label, whitened; `basis` spans the functions of the label."""
    unexplained = _residuals(scores, basis, shares)
    weighted = shares[:, None] * unexplained
    variance = (weighted * unexplained).sum() + _TINY
    with_itself = (weighted.square().sum(dim=1) * white.square().sum(dim=1)).sum()
    return ((weighted.T @ white).square().sum() - with_itself) / variance


def _residuals(values: Tensor, basis: Tensor, shares: Tensor) -> Tensor:
    weighted = basis.T * shares
    gram = weighted @ basis + _TINY * torch.eye(basis.shape[1], device=basis.device)
    return values - basis @ (torch.linalg.solve_ex(gram, weighted)[0] @ values)


def _indicators(codes: Tensor) -> Tensor:
    if codes.ndim > 1 and codes.shape[1] > 1:
        return torch.cat([_indicators(column) for column in codes.T], dim=1)
    return (codes.reshape(-1, 1) == codes.unique()).float()
