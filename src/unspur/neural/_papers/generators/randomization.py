"""Generative nuisance randomisation: sampling rows from p(y) p(z) p(x | y, z).

This is the first step of Algorithm 2 in "Predictive Modeling in the Presence of Nuisance-Induced Spurious
Correlations".
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from ...._data.encoder import FeatureEncoder
from ...._data.images import full_scale
from ...._data.label import read_label
from ...._data.table import Table, take_rows
from ...._errors import UnspurError, warn
from ...._learners.base import Candidates, Learner, WeightedRows
from ...._nuisance.encoding import as_rows
from ...._nuisance.weights import with_shares
from ...._nurd.rows import Rows
from ...._seeds import Seed, draw_seed
from ...._types import ArrayLike, ClassPrior, Features
from ....datasets import Sample
from ..._device import Device, choose_device
from ..._inputs import Examples, InputLayout, as_examples, as_type, read_examples, read_features
from ..._randomness import WeightedSampler
from ..settings import inherit_settings
from .base import Generator, GeneratorLike, fit_on_fold
from .conditions import KnownLevels
from .gaussian import GaussianGenerator
from .pixelcnn import PixelCNNGenerator
from .sample_check import warn_unless_randomized
from .vqvae import VQVAEGenerator


def generate_randomized(
    generator: GeneratorLike,
    y: ArrayLike,
    nuisance: Features,
    *,
    n_samples: int | None = None,
    class_prior: ClassPrior | None = None,
    random_state: Seed = None,
) -> Sample:
    """Draw rows in which the label and the nuisance are independent, to train any model on.

    Each row takes the label of one real row and the nuisance of another, and the generator draws its features.

    Parameters
    ----------
    generator : object with `sample(y, nuisance, random_state=)`
        A fitted model of p(x | y, z), such as a `GaussianGenerator`.
    y : array-like of shape (n_rows,)
        The real rows' labels.
    nuisance : array-like, data frame or images
        The real rows' nuisances.
    n_samples : int, optional
        How many rows to draw. By default as many as there are real rows.
    class_prior : "balanced", or a share for each class, optional
        By default the label keeps its distribution.
    random_state : int, NumPy generator or None
        The seed of the sampling.

    Returns
    -------
    Sample
        `X`, `y` and `nuisance`.
    """
    label, nuisance = read_label(y, "auto" if class_prior is None else "classification"), as_rows(nuisance)
    if len(nuisance) != len(label):
        raise UnspurError(
            f"There are {len(label):,} labels and {len(nuisance):,} nuisances. Give one of each for every row."
        )
    if n_samples is not None and not (isinstance(n_samples, Integral) and n_samples > 0):
        raise UnspurError(f"n_samples is {n_samples!r}. Give a whole number from 1 up.")
    weights = np.ones(len(label))
    if class_prior is not None and (prior := label.prior(class_prior, weights)) is not None:
        weights = with_shares(weights, label.values, prior)
    seed = draw_seed(random_state)
    label_rows, nuisance_rows = independent_rows(weights, np.ones(len(label)), n_samples or len(label), seed)
    labels, nuisances = np.asarray(y).ravel()[label_rows], take_rows(nuisance, nuisance_rows)
    return Sample(generator.sample(labels, nuisances, random_state=seed), labels, nuisances)


def independent_rows(
    label_weights: np.ndarray, nuisance_weights: np.ndarray, n_rows: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Draw row numbers for the labels and, independently, row numbers for the nuisances."""
    shares = nuisance_weights / nuisance_weights.sum() if np.ptp(nuisance_weights) else None
    nuisance_rows = np.random.default_rng([seed, 1]).choice(len(nuisance_weights), n_rows, p=shares)
    return WeightedSampler(label_weights, seed)(n_rows), nuisance_rows


def default_generator(X: Table) -> Generator:
    if X.ndim <= 2:
        return GaussianGenerator()
    return PixelCNNGenerator() if np.isin(X, (X.min(), X.max())).all() else VQVAEGenerator()


def new_generator(given: GeneratorLike | None, X: Table, seed: int, device: Device) -> Any:
    """Clone the user's generator, or choose one for X. Pass it the seed, the device and the layout."""
    generator = default_generator(X) if given is None else clone(given, safe=False)
    if given is None and X.ndim > 2 and choose_device(device) == "cpu":
        name = type(generator).__name__
        warn(f"{name} has the paper's size, which can take hours on a CPU. Pass a smaller one as generator.")
    inherit_settings(generator, random_state=seed, device=device)
    if hasattr(generator, "get_params") and "channel_axis" in generator.get_params():
        generator.set_params(channel_axis=1)
    return generator


@dataclass(frozen=True)
class GeneratorFitter:
    """Fits a generator on each fold's training rows, so that held-out rows stay unseen."""

    generator: GeneratorLike | None
    inputs: Rows
    is_pooled: bool  # Whether generated rows are pooled with the reweighted real rows.
    device: Device
    fitted: list[GeneratorLike] = field(default_factory=list)

    def on_generated_rows(self, learner: Learner, encoder: FeatureEncoder | None) -> Learner:
        return _OnGeneratedRows(self, learner, encoder)

    @cached_property
    def _nuisance(self) -> Any:
        return as_rows(self.inputs.given_nuisance)

    def fit_generator(self, rows: np.ndarray, seed: int) -> GeneratorLike:
        X = take_rows(self.inputs.features, rows)
        X = X.fetch_all() if isinstance(X, Examples) else X
        generator = new_generator(self.generator, X, seed, self.device)
        inputs = self.inputs
        given = X, inputs.label.y[rows], take_rows(self._nuisance, rows)
        extras = {"groups": inputs.groups[rows], "sample_weight": inputs.sample_weight[rows]}
        # Compare exact types, because a user's subclass may override fit.
        if type(generator) in (GaussianGenerator, PixelCNNGenerator, VQVAEGenerator):
            fit_on_fold(generator, *given, known=KnownLevels(inputs.label, self._nuisance), **extras)
        else:
            generator.fit(
                *given,
                **{name: value for name, value in extras.items() if has_fit_parameter(generator, name)},
            )
        self.fitted.append(generator)
        return generator

    def draw(
        self, generator: GeneratorLike, real: WeightedRows, encoder: FeatureEncoder | None, seed: int
    ) -> WeightedRows:
        n_rows, origin = len(real.target), real.features.origin
        label_rows, nuisance_rows = independent_rows(
            real.weights, self.inputs.sample_weight[origin], n_rows, seed
        )
        examples = self._sample(generator, real, label_rows, nuisance_rows, encoder, seed)
        return WeightedRows(examples, real.target[label_rows], np.ones(n_rows), real.task)

    def check(
        self,
        generator: GeneratorLike,
        drawn: WeightedRows,
        real: WeightedRows,
        encoder: FeatureEncoder | None,
        seed: int,
    ) -> None:
        warn_unless_randomized(
            drawn,
            real,
            self.inputs.sample_weight[real.features.origin],
            lambda rows: self._sample(generator, real, rows, rows, encoder, seed),
            seed,
        )

    def _sample(
        self,
        generator: GeneratorLike,
        real: WeightedRows,
        label_rows: np.ndarray,
        nuisance_rows: np.ndarray,
        encoder: FeatureEncoder | None,
        seed: int,
    ) -> Examples:
        origin = real.features.origin
        drawn = generator.sample(
            self.inputs.label.y[origin[label_rows]],
            take_rows(self._nuisance, origin[nuisance_rows]),
            random_state=seed,
        )
        examples = as_examples(read_features(drawn, 1), encoder)
        if examples.shape != (wanted := (len(label_rows), *real.features.item_shape)):
            raise UnspurError(
                f"The generator gave samples of shape {examples.shape}, where {wanted} were asked for. "
                "Its sample method must give one row for each label, shaped like the rows that fit got."
            )
        InputLayout.fit(real.features).check(examples)
        return replace(examples, origin=origin[nuisance_rows], pixels=real.features.pixels)


@dataclass(frozen=True)
class _OnGeneratedRows:
    """Wraps a learner, so that it trains and validates on generated rows."""

    fitter: GeneratorFitter
    learner: Learner
    encoder: FeatureEncoder | None

    def fit(self, train: WeightedRows, held_out: WeightedRows, seed: int) -> Candidates:
        generator = self.fitter.fit_generator(train.features.origin, seed)
        drawn, validation = (
            self.fitter.draw(generator, real, self.encoder, its_seed)
            for real, its_seed in ((train, seed), (held_out, seed + 1))
        )
        if len(self.fitter.fitted) == 1:  # Checking the first fold's generator is enough.
            self.fitter.check(generator, drawn, train, self.encoder, seed + 2)
        if self.fitter.is_pooled:
            drawn, validation = _pooled(train, drawn), _pooled(held_out, validation)
        return self.learner.fit(drawn, validation, seed)


def _pooled(real: WeightedRows, generated: WeightedRows) -> WeightedRows:
    """Concatenate real and generated rows, with equal total weight for each set."""
    real_values = real.features.fetch_all()
    drawn = generated.features.source
    drawn = drawn.toarray() if sparse.issparse(drawn) else drawn
    if real_values.ndim == 4 and drawn.dtype != real_values.dtype:
        drawn = as_type(drawn * (full_scale(real_values.dtype) / full_scale(drawn.dtype)), real_values.dtype)
    examples = replace(
        read_examples(np.concatenate([real_values, drawn]), 1),
        origin=np.concatenate([real.features.origin, generated.features.origin]),
        pixels=real.features.pixels,
    )
    return WeightedRows(
        examples,
        np.concatenate([real.target, generated.target]),
        np.concatenate([real.weights / real.weights.mean(), generated.weights]),
        real.task,
    )
