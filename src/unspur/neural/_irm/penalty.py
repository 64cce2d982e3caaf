"""IRMv1's penalty: the squared slope of each environment's risk in a scale of 1 on the logits."""

import torch
from torch import Tensor


def scale_gradients(logits: Tensor, codes: Tensor) -> Tensor:
    """Each row's d loss(w · logits) / dw at w = 1, written out to save a second backward pass."""
    if logits.shape[1] == 1:
        return (logits[:, 0].sigmoid() - codes) * logits[:, 0]
    return (logits.softmax(dim=1) * (logits - logits.gather(1, codes[:, None]))).sum(dim=1)


def exact_terms(
    losses: Tensor, gradients: Tensor, environment: Tensor, shares: Tensor, count: int
) -> tuple[Tensor, Tensor]:
    """Risk and penalty, averaged over environments. `shares` add up to 1 in each."""
    slopes = _totals(gradients * shares, environment, count)
    return losses @ shares / count, slopes.square().mean()


def sampled_terms(
    losses: Tensor, gradients: Tensor, environment: Tensor, count: int
) -> tuple[Tensor, Tensor]:
    """The same from independent draws, with every environment as likely as any other.

    The square of a batch's slope would add its variance. The product of two halves' slopes does not.
    """
    half = 2 * environment + torch.arange(len(losses), device=losses.device) % 2
    sizes = torch.bincount(half, minlength=2 * count).view(count, 2)
    slopes = _totals(gradients, half, 2 * count).view(count, 2) / sizes.clamp(min=1)
    return losses.mean(), (slopes[:, 0] * slopes[:, 1]).sum() / (sizes > 0).all(dim=1).sum().clamp(min=1)


def _totals(values: Tensor, codes: Tensor, count: int) -> Tensor:
    return values.new_zeros(count).index_add(0, codes, values)
