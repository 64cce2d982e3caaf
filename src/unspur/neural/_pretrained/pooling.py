"""Pooling of hidden states, for both frozen and fine-tuned networks."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn


def pooled_patches(model: Any, pixels: Tensor, legacy_pooling: bool = False) -> Tensor:
    """One vector per image: the model's pooled output, or else its class token, or else the mean patch."""
    takes_any_size = "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
    output = model(pixel_values=pixels, **({"interpolate_pos_encoding": True} if takes_any_size else {}))
    pooler = getattr(model, "pooler", None)
    layers = list(pooler.modules()) if isinstance(pooler, nn.Module) else []
    # A pooler with a linear layer is a task head, which many checkpoints leave untrained, so it is not used.
    is_head = any(
        isinstance(each, nn.Linear | nn.LayerNorm if legacy_pooling else nn.Linear) for each in layers
    )
    if not is_head and getattr(output, "pooler_output", None) is not None:
        return output.pooler_output.flatten(1)
    states = output.last_hidden_state
    if states.ndim == 4:
        return states.mean(dim=(2, 3))
    has_class_token = any(
        "cls_token" in name or "class_embedding" in name for name, _ in model.named_parameters()
    )
    return states[:, 0] if has_class_token or legacy_pooling else states.mean(dim=1)


def pooled_tokens(states: Tensor, mask: Tensor, poolings: Sequence[str]) -> Tensor:
    """`mask` is 1 for a token and 0 for the padding, which comes last."""
    mask = mask[..., None].to(states.dtype)
    positions = mask * torch.arange(1, mask.shape[1] + 1, device=mask.device)[:, None]

    def pooled(mode: str) -> Tensor:
        if mode == "cls":
            return states[:, 0]
        if mode == "max":
            return states.masked_fill(mask == 0, -1e9).amax(dim=1)
        if mode == "lasttoken":
            return states.take_along_dim(positions.argmax(dim=1, keepdim=True), dim=1)[:, 0]
        weights = positions if mode == "weightedmean" else mask
        total = weights.sum(dim=1).clamp(min=1)
        return (states * weights).sum(dim=1) / (total.sqrt() if mode == "mean_sqrt_len_tokens" else total)

    return torch.cat([pooled(mode) for mode in poolings], dim=1)
