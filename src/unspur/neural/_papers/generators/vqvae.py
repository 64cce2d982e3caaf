"""The NuRD paper's generator for chest X-rays: a VQ-VAE-2 with autoregressive priors over its codes."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...._data.label import read_label
from ...._errors import UnspurError
from ...._seeds import Seed
from ...._types import ArrayLike, Features
from ..._device import Device
from ..._inputs import ChannelAxis, as_type
from ..._loop import Schedule
from ..._saved_settings import saved_as
from ..._settings import check_flag, check_integers, check_numbers
from .autoencoder import ImageCoder, downsampler
from .base import ConditionedRows, Generator, ImageLayout, StageTrainer, independence_weights
from .conditions import Condition, ConditionEncoder, ConditionVector
from .pixelcnn import CausalStack, Draw

_MIN_VARIANCE = 1e-6

_EMBEDDING = 16
_MAP_CHANNELS = 16
_HEADS = 4
# Scales up the label and a tabular nuisance, whose effect is otherwise learned slowly beside the image features.
_CONDITION_GAIN = 4


@saved_as("vqvae")
class VQVAEGenerator(Generator):
    """Draw images given the label and the nuisance, with a VQ-VAE-2.

    An autoencoder turns each image into a top and a bottom grid of codes, with one code for every 4 × 4
    pixels. A PixelSNAIL then models p(top | y, z), and a PixelCNN p(bottom | top, y, z). See "Generating
    Diverse High-Fidelity Images with VQ-VAE-2". Apart from `priors_see_nuisance`, the defaults are those of the
    NuRD paper's X-ray experiment, and need a GPU.

    If the nuisance is images of the shape of X, the decoder is conditioned on them. Pixels that equal those of X
    in every training row, such as a border, are masked from the encoder and pasted into samples. With any other
    nuisance the whole image is generated.

    `score` is a lower bound on the log-density of the generated pixels: the log-probability of an image's
    codes, plus that of the image under Gaussian noise about their decoding. Samples carry no such noise.

    Parameters
    ----------
    channels : int
        The autoencoder's width.
    n_codes : int
        The size of each of the two codebooks.
    prior_layers, prior_channels : int
        The depth and the width of each prior.
    epochs, learning_rate : float
        These apply to the autoencoder. The weights with the lowest held-out squared error are kept.
    prior_epochs, prior_learning_rate : float
        These apply to each prior.
    batch_size : int
        The number of rows in each training step.
    priors_see_nuisance : bool
        If False, as in the paper, codes are drawn given the label alone. Any information about the nuisance in the
        codes then stays associated with the label. If True, the priors are conditioned on the nuisance too, and
        training reweights the rows so that the label and the nuisance are independent.
    channel_axis : "auto", 1 or -1
        The axis of the images' channels.
    device : "auto", str or torch.device
        "auto" uses CUDA if it is available.
    random_state : int, NumPy generator or None
        The seed of all random choices in `fit`.
    """

    _network: "_VQVAE"

    def __init__(
        self,
        *,
        channels: int = 128,
        n_codes: int = 512,
        prior_layers: int = 5,
        prior_channels: int = 128,
        epochs: float = 200,
        learning_rate: float = 3e-4,
        prior_epochs: float = 450,
        prior_learning_rate: float = 5e-5,
        batch_size: int = 256,
        priors_see_nuisance: bool = True,
        channel_axis: ChannelAxis = "auto",
        device: Device = "auto",
        random_state: Seed = None,
    ) -> None:
        self.channels = channels
        self.n_codes = n_codes
        self.prior_layers = prior_layers
        self.prior_channels = prior_channels
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.prior_epochs = prior_epochs
        self.prior_learning_rate = prior_learning_rate
        self.batch_size = batch_size
        self.priors_see_nuisance = priors_see_nuisance
        self.channel_axis = channel_axis
        self.device = device
        self.random_state = random_state

    def sample(self, y: ArrayLike, nuisance: Features, *, random_state: Seed = None) -> np.ndarray:
        """Draw one image for each row, in the layout and type of the X that `fit` saw."""
        images = super().sample(y, nuisance, random_state=random_state)
        if self._copied.any():  # Copy from the original values, since standardising would round them.
            given = self._conditions.encode(y, nuisance).nuisance
            pixels = self._layout.read(images)
            np.copyto(pixels, as_type(given.fetch(np.arange(len(given))), pixels.dtype), where=self._copied)
        return images

    def _check_settings(self) -> None:
        super()._check_settings()
        check_integers(self, "channels", "n_codes", "prior_layers", "prior_channels")
        check_numbers(self, "prior_epochs", "prior_learning_rate")
        check_flag(self, "priors_see_nuisance")

    def _fit_format(self, X: Features) -> None:
        self._layout = ImageLayout.of(X, self.channel_axis)
        images = self._layout.read(X)
        self._range = (float(images.min()), float(images.max()))

    def _read(self, X: Features) -> Tensor:
        return torch.from_numpy(self._layout.read(X).astype(np.float32, order="C"))

    def _write(self, targets: Tensor) -> np.ndarray:
        return self._layout.write(targets.numpy().clip(*self._range))

    def _build(self) -> nn.Module:
        return _VQVAE(self, self._layout.shape, self._conditions)

    def _weights(
        self, y: ArrayLike, nuisance: Features, groups: ArrayLike | None, sample_weight: np.ndarray
    ) -> np.ndarray:
        """Reweight, or a prior could learn the nuisance's appearance from the label instead of from z."""
        if not self.priors_see_nuisance:
            return sample_weight
        label = read_label(y, self._conditions.label.task.name)
        weights = independence_weights(label, nuisance, groups, sample_weight)
        return sample_weight if weights is None else weights

    def _train(self, trainer: StageTrainer) -> None:
        self._copied = _copied_pixels(trainer.rows)
        if self._copied.all():
            raise UnspurError(
                "The nuisance equals X in every pixel, so nothing is left to generate. Give a nuisance without "
                "the part that holds the label, such as the border alone."
            )
        self._train_coder(trainer)
        self._train_priors(trainer)

    def _train_coder(self, trainer: StageTrainer) -> None:
        coder = self._network.coder
        coder.fit_scaling(trainer.rows.targets, self._copied)
        schedule = self._stage_schedule(trainer, self.epochs, self.learning_rate)
        trainer.minimise(coder, coder.loss, schedule, "Training the autoencoder", coder.squared_error)
        coder.variance.fill_(max(trainer.rows.mean(coder.squared_error, trainer.held_out), _MIN_VARIANCE))

    def _train_priors(self, trainer: StageTrainer) -> None:
        rows, coder, top, bottom = trainer.rows, self._network.coder, self._network.top, self._network.bottom
        blocks = rows.blocks(np.arange(len(rows.targets)))
        codes = torch.cat([coder.codes(rows.targets[block].to(rows.device)).cpu() for block in blocks])
        on_codes = replace(trainer, rows=replace(rows, targets=codes))
        top.initialise_from(coder.autoencoder.top.codebook)
        bottom.initialise_from(coder.autoencoder.bottom.codebook, coder.autoencoder.top.codebook)

        def top_loss(codes: Tensor, condition: Condition) -> Tensor:
            return -top.log_likelihood(codes[:, 0], condition)

        def bottom_loss(codes: Tensor, condition: Condition) -> Tensor:
            return -bottom.log_likelihood(codes[:, 1], condition, codes[:, 0])

        schedule = self._stage_schedule(trainer, self.prior_epochs, self.prior_learning_rate)
        on_codes.minimise(top, top_loss, schedule, "Training the top prior")
        on_codes.minimise(bottom, bottom_loss, schedule, "Training the bottom prior")

    def _stage_schedule(self, trainer: StageTrainer, epochs: float, learning_rate: float) -> Schedule:
        return Schedule.adam(len(trainer.train_rows), epochs, self.batch_size, learning_rate)

    def _log_likelihood(self, targets: Tensor, condition: Condition) -> Tensor:
        network = self._network
        top, bottom = network.coder.codes(targets).unbind(1)
        return (
            network.top.log_likelihood(top, condition)
            + network.bottom.log_likelihood(bottom, condition, top)
            + network.coder.log_density(targets, condition)
        )

    def _draw(self, condition: Condition) -> Tensor:
        top = self._network.top.sample(condition)
        return self._network.coder.images(top, self._network.bottom.sample(condition, top), condition)


def _copied_pixels(rows: ConditionedRows) -> np.ndarray:
    """A mask of the pixels at which the nuisance equals the image in every row."""
    images, nuisance = rows.targets.numpy(), rows.conditions.nuisance
    copied = np.full(images.shape[1:], nuisance.shape == images.shape)
    if copied.any():
        for block in nuisance.blocks():
            copied &= (nuisance.fetch(block).astype(np.float32) == images[block]).all(axis=0)
    return copied


class _VQVAE(nn.Module):
    def __init__(
        self, settings: VQVAEGenerator, shape: tuple[int, ...], conditions: ConditionEncoder
    ) -> None:
        super().__init__()
        self.coder = ImageCoder(shape, settings.channels, settings.n_codes, conditions)
        self.top, self.bottom = (
            CodePrior(
                ConditionVector(conditions, settings.priors_see_nuisance),
                self.coder.nuisance_channels if settings.priors_see_nuisance else 0,
                self.coder.autoencoder.grid,
                settings.n_codes,
                settings.prior_channels,
                settings.prior_layers,
                is_top=is_top,
            )
            for is_top in (True, False)
        )


class PixelSNAIL(nn.Module):
    """A block of "PixelSNAIL: An Improved Autoregressive Generative Model", with the interface of `CausalStack`.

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
        memory = self._keys_and_values(features, inputs.flatten(2).mT)
        earlier = functional.pad(memory, (0, 0, 1, -1))
        return self._attend(features, earlier, is_causal=True).mT.unflatten(2, inputs.shape[2:])

    @torch.no_grad()
    def sample(self, condition: Tensor, size: tuple[int, int], draw: Draw) -> Tensor:
        """Sample an (n, c, h, w) tensor, one position at a time. Activations, keys and values are cached."""
        memory = condition.new_zeros(len(condition), _HEADS, size[0] * size[1] + 1, 2 * self.head_size)

        def attend_and_draw(features: Tensor, row: int, column: int) -> Tensor:
            filled = row * size[1] + column + 1
            outputs = self._attend(features[:, None], memory[:, :, :filled], is_causal=False)
            drawn = draw(outputs[:, 0], row, column)
            memory[:, :, filled : filled + 1] = self._keys_and_values(features[:, None], drawn[:, None])
            return drawn

        return self.convolutions.sample(condition, size, attend_and_draw)

    def _keys_and_values(self, features: Tensor, inputs: Tensor) -> Tensor:
        return _by_head(self.key_and_value(torch.cat([features, inputs], 2)))

    def _attend(self, features: Tensor, memory: Tensor, is_causal: bool) -> Tensor:
        keys, values = memory.chunk(2, dim=3)
        queries = _by_head(self.query(features))
        attended = functional.scaled_dot_product_attention(queries, keys, values, is_causal=is_causal)
        return self.head(features + self.merge(attended.transpose(1, 2).flatten(2)))


def _by_head(values: Tensor) -> Tensor:
    return values.unflatten(2, (_HEADS, -1)).transpose(1, 2)


class CodePrior(nn.Module):
    """p(codes | condition) by a PixelSNAIL, or p(codes | condition, top codes) by a PixelCNN.

    A nuisance image with `nuisance_channels` is also given as a feature map, so that a sample can continue it.
    """

    def __init__(
        self,
        vector: ConditionVector,
        nuisance_channels: int,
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
        self.embed_top = None if is_top else nn.Embedding(n_codes, _EMBEDDING)
        self.project_top = None if is_top else nn.Conv2d(_EMBEDDING, _MAP_CHANNELS, 3, padding=1)
        self.project_nuisance = downsampler(nuisance_channels, _MAP_CHANNELS) if nuisance_channels else None
        width = vector.width + _MAP_CHANNELS * (bool(nuisance_channels) + (not is_top))
        stack = PixelSNAIL if is_top else CausalStack
        self.stack: PixelSNAIL | CausalStack = stack(_EMBEDDING, channels, n_layers, n_codes, width, grid)

    @torch.no_grad()
    def initialise_from(self, codebook: Tensor, top_codebook: Tensor | None = None) -> None:
        """Initialise the embeddings with a random projection of the codebook, so similar codes start close."""
        for embedding, vectors in ((self.embed, codebook), (self.embed_top, top_codebook)):
            if embedding is not None and vectors is not None:
                projection = torch.randn(vectors.shape[1], _EMBEDDING).to(vectors)
                projected = (vectors - vectors.mean(0)) @ projection
                embedding.weight.copy_(projected / projected.std().clamp(min=1e-12))

    def log_likelihood(self, codes: Tensor, condition: Condition, top_codes: Tensor | None = None) -> Tensor:
        logits = self.stack(self.embed(codes).movedim(3, 1), self._context(condition, top_codes))
        return -functional.cross_entropy(logits, codes, reduction="none").sum((1, 2))

    def sample(self, condition: Condition, top_codes: Tensor | None = None) -> Tensor:
        codes = condition.label.new_empty((len(condition.label), *self.grid), dtype=torch.long)

        def draw(logits: Tensor, row: int, column: int) -> Tensor:
            codes[:, row, column] = torch.multinomial(logits.softmax(1), 1)[:, 0]
            return self.embed(codes[:, row, column])

        self.stack.sample(self._context(condition, top_codes), self.grid, draw)
        return codes

    def _context(self, condition: Condition, top_codes: Tensor | None) -> Tensor:
        label, nuisance = condition
        nuisance = _CONDITION_GAIN * nuisance if nuisance.ndim == 2 else nuisance
        vector, maps = self.vector(Condition(_CONDITION_GAIN * label, nuisance)), []
        if self.project_nuisance is not None:
            maps.append(self.project_nuisance(condition.nuisance))
        if self.project_top is not None and self.embed_top is not None:
            maps.append(self.project_top(self.embed_top(top_codes).movedim(3, 1)))
        return torch.cat([vector[:, :, None, None].expand(-1, -1, *self.grid), *maps], 1) if maps else vector
