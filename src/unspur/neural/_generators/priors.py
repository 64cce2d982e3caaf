"""Autoregressive models of the grids of codes."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .causal import CausalStack, Draw
from .conditions import Condition, ConditionVector
from .quantized import shrink

_EMBEDDING = 16
_MAP_CHANNELS = 16
_HEADS = 4
_GAIN = 4  # Beside the many features of codes and images, a few columns of size 1 are learned slowly.


class PixelSNAIL(nn.Module):
    """A block of "PixelSNAIL: An Improved Autoregressive Generative Model", used as a `CausalStack` is.

    Causal convolutions give each position its features, with which it attends to all positions before it.
    The first slot of the keys and values is zero, so that the first position has something to attend to.
    """

    def __init__(
        self,
        in_channels: int,
        channels: int,
        n_layers: int,
        n_outputs: int,
        condition_channels: int,
        size: tuple[int, int],
    ) -> None:
        super().__init__()
        self.head_size = -(-channels // (2 * _HEADS))
        width = _HEADS * self.head_size
        self.convolutions = CausalStack(in_channels, channels, n_layers, channels, condition_channels, size)
        self.query = nn.Linear(channels, width)
        self.key_and_value = nn.Linear(channels + in_channels, 2 * width)
        self.merge = nn.Linear(width, channels)
        self.head = nn.Sequential(nn.ELU(), nn.Linear(channels, n_outputs))

    def forward(self, inputs: Tensor, condition: Tensor) -> Tensor:
        features = self.convolutions(inputs, condition).flatten(2).mT
        memory = self._remember(features, inputs.flatten(2).mT)
        earlier = functional.pad(memory, (0, 0, 1, -1))
        return self._attend(features, earlier, is_causal=True).mT.unflatten(2, inputs.shape[2:])

    @torch.no_grad()
    def sample(self, condition: Tensor, size: tuple[int, int], draw: Draw) -> Tensor:
        """The inputs (n, c, h, w) that `draw` chose. Each activation, key and value is computed once."""
        memory = condition.new_zeros(len(condition), _HEADS, size[0] * size[1] + 1, 2 * self.head_size)

        def attend_and_draw(features: Tensor, row: int, column: int) -> Tensor:
            filled = row * size[1] + column + 1
            outputs = self._attend(features[:, None], memory[:, :, :filled], is_causal=False)
            drawn = draw(outputs[:, 0], row, column)
            memory[:, :, filled : filled + 1] = self._remember(features[:, None], drawn[:, None])
            return drawn

        return self.convolutions.sample(condition, size, attend_and_draw)

    def _remember(self, features: Tensor, inputs: Tensor) -> Tensor:
        return _by_head(self.key_and_value(torch.cat([features, inputs], 2)))

    def _attend(self, features: Tensor, memory: Tensor, is_causal: bool) -> Tensor:
        keys, values = memory.chunk(2, dim=3)
        queries = _by_head(self.query(features))
        found = functional.scaled_dot_product_attention(queries, keys, values, is_causal=is_causal)
        return self.head(features + self.merge(found.transpose(1, 2).flatten(2)))


def _by_head(values: Tensor) -> Tensor:
    return values.unflatten(2, (_HEADS, -1)).transpose(1, 2)


class Prior(nn.Module):
    """p(codes | condition) by a PixelSNAIL, or p(codes | condition, the codes above) by a PixelCNN.

    A nuisance image of `border_channels` is also read place by place, so that a sample can continue it.
    """

    def __init__(
        self,
        vector: ConditionVector,
        border_channels: int,
        grid: tuple[int, int],
        n_codes: int,
        channels: int,
        n_layers: int,
        *,
        is_top: bool,
    ) -> None:
        super().__init__()
        self.vector, self.grid = vector, grid
        self.embed = nn.Embedding(n_codes, _EMBEDDING)
        self.embed_above = None if is_top else nn.Embedding(n_codes, _EMBEDDING)
        self.read_above = None if is_top else nn.Conv2d(_EMBEDDING, _MAP_CHANNELS, 3, padding=1)
        self.read_border = shrink(border_channels, _MAP_CHANNELS) if border_channels else None
        width = vector.width + _MAP_CHANNELS * (bool(border_channels) + (not is_top))
        stack = PixelSNAIL if is_top else CausalStack
        self.stack: PixelSNAIL | CausalStack = stack(_EMBEDDING, channels, n_layers, n_codes, width, grid)

    @torch.no_grad()
    def start_from(self, codebook: Tensor, codebook_above: Tensor | None = None) -> None:
        """Start codes that look alike with embeddings that are alike, which spares learning that."""
        for embedding, vectors in ((self.embed, codebook), (self.embed_above, codebook_above)):
            if embedding is not None and vectors is not None:
                projected = (vectors - vectors.mean(0)) @ torch.randn(vectors.shape[1], _EMBEDDING).to(
                    vectors
                )
                embedding.weight.copy_(projected / projected.std().clamp(min=1e-12))

    def log_likelihood(self, codes: Tensor, condition: Condition, above: Tensor | None = None) -> Tensor:
        logits = self.stack(self.embed(codes).movedim(3, 1), self._context(condition, above))
        return -functional.cross_entropy(logits, codes, reduction="none").sum((1, 2))

    def sample(self, condition: Condition, above: Tensor | None = None) -> Tensor:
        codes = condition.label.new_empty((len(condition.label), *self.grid), dtype=torch.long)

        def draw(logits: Tensor, row: int, column: int) -> Tensor:
            codes[:, row, column] = torch.multinomial(logits.softmax(1), 1)[:, 0]
            return self.embed(codes[:, row, column])

        self.stack.sample(self._context(condition, above), self.grid, draw)
        return codes

    def _context(self, condition: Condition, above: Tensor | None) -> Tensor:
        label, nuisance = condition
        louder = Condition(_GAIN * label, _GAIN * nuisance if nuisance.ndim == 2 else nuisance)
        vector, maps = self.vector(louder), []
        if self.read_border is not None:
            maps.append(self.read_border(condition.nuisance))
        if self.read_above is not None and self.embed_above is not None:
            maps.append(self.read_above(self.embed_above(above).movedim(3, 1)))
        return torch.cat([vector[:, :, None, None].expand(-1, -1, *self.grid), *maps], 1) if maps else vector
