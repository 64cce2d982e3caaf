"""Nuisance randomisation by generating: Algorithm 2's first step."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from .._data.encoder import FeatureEncoder
from .._data.images import full_scale
from .._data.label import Label
from .._data.table import as_table, take_rows
from .._errors import UnspurError, warn
from .._learners.base import Candidates, Learner, WeightedRows
from .._nuisance.encoding import as_rows
from .._nurd.rows import Rows
from ._checks import check_word, choose_device
from ._data import Examples, Layout, as_type, read_examples
from ._generators import GENERATORS, default_generator
from ._generators.conditions import Known
from ._predictor import as_examples
from ._randomized import independent_rows
from ._settings import hand_on

_RANDOMIZATIONS = ("reweight", "generate", "both", "none")


def check_randomization(randomization: Any, generator: Any) -> None:
    check_word("randomization", randomization, _RANDOMIZATIONS)
    is_usable = hasattr(generator, "fit") and hasattr(generator, "sample") and not isinstance(generator, type)
    if generator is not None and not is_usable:
        raise UnspurError(
            f"generator is {generator!r}. Give an object with fit(X, y, nuisance) and "
            "sample(y, nuisance, random_state=), such as unspur.neural.GaussianGenerator()."
        )


def new_generator(given: Any, X: Any, seed: int, device: Any) -> Any:
    """A copy of the user's, or the default for X, set up for an estimator's seed, device and layout."""
    generator = default_generator(X) if given is None else clone(given, safe=False)
    if given is None and X.ndim > 2 and choose_device(device) == "cpu":
        name = type(generator).__name__
        warn(f"{name} has the paper's size, which can take hours on a CPU. Pass a smaller one as generator.")
    hand_on(generator, random_state=seed, device=device)
    if hasattr(generator, "get_params") and "channel_axis" in generator.get_params():
        generator.set_params(channel_axis=1)
    return generator


@dataclass(frozen=True)
class Generating:
    """Fits a generator on each fold's training rows, so that held-out rows stay unseen."""

    generator: Any
    inputs: Rows
    is_pooled: bool  # with the reweighted real rows
    device: Any
    fitted: list[Any] = field(default_factory=list)

    def before(self, learner: Learner, encoder: FeatureEncoder | None) -> Learner:
        return _OnGeneratedRows(self, learner, encoder)

    @cached_property
    def _nuisance(self) -> Any:
        return as_rows(self.inputs.given_nuisance)

    def fit_generator(self, rows: np.ndarray, seed: int) -> Any:
        X = take_rows(self.inputs.features, rows)
        X = X.everything() if isinstance(X, Examples) else X
        generator = new_generator(self.generator, X, seed, self.device)
        inputs = self.inputs
        given = X, _as_given(inputs.label, rows), take_rows(self._nuisance, rows)
        extras = {"groups": inputs.groups[rows], "sample_weight": inputs.sample_weight[rows]}
        if type(generator) in GENERATORS:
            generator._fit(*given, known=Known(inputs.label, self._nuisance), **extras)
        else:
            generator.fit(
                *given,
                **{name: value for name, value in extras.items() if has_fit_parameter(generator, name)},
            )
        self.fitted.append(generator)
        return generator

    def draw(
        self, generator: Any, real: WeightedRows, encoder: FeatureEncoder | None, seed: int
    ) -> WeightedRows:
        n_rows, origin = len(real.target), real.features.origin
        of_label, of_nuisance = independent_rows(
            real.weights, self.inputs.sample_weight[origin], n_rows, seed
        )
        drawn = generator.sample(
            _as_given(self.inputs.label, origin[of_label]),
            take_rows(self._nuisance, origin[of_nuisance]),
            random_state=seed,
        )
        examples = read_examples(drawn, 1) if encoder is None else as_examples(as_table(drawn), encoder)
        if examples.shape != real.features.shape:
            raise UnspurError(
                f"The generator gave samples of shape {examples.shape}, where {real.features.shape} were asked for. "
                "Its sample method must give one row for each label, shaped like the rows that fit got."
            )
        Layout.fit(real.features).check(examples)
        rows = WeightedRows(
            replace(examples, origin=origin[of_nuisance], pixels=real.features.pixels),
            real.target[of_label],
            np.ones(n_rows),
            real.task,
        )
        return _pooled(real, rows) if self.is_pooled else rows


@dataclass(frozen=True)
class _OnGeneratedRows:
    generating: Generating
    learner: Learner
    encoder: FeatureEncoder | None

    def fit(self, train: WeightedRows, held_out: WeightedRows, seed: int) -> Candidates:
        generator = self.generating.fit_generator(train.features.origin, seed)
        return self.learner.fit(
            self.generating.draw(generator, train, self.encoder, seed),
            self.generating.draw(generator, held_out, self.encoder, seed + 1),
            seed,
        )


def _as_given(label: Label, rows: np.ndarray) -> np.ndarray:
    return label.values[rows] if label.classes is None else label.classes[label.values[rows]]


def _pooled(real: WeightedRows, generated: WeightedRows) -> WeightedRows:
    """Each half gets half of the weight."""
    kept = real.features.everything()
    drawn = generated.features.source
    drawn = drawn.toarray() if sparse.issparse(drawn) else drawn
    if kept.ndim == 4 and drawn.dtype != kept.dtype:
        drawn = as_type(drawn * (full_scale(kept.dtype) / full_scale(drawn.dtype)), kept.dtype)
    examples = replace(
        read_examples(np.concatenate([kept, drawn]), 1),
        origin=np.concatenate([real.features.origin, generated.features.origin]),
        pixels=real.features.pixels,
    )
    return WeightedRows(
        examples,
        np.concatenate([real.target, generated.target]),
        np.concatenate([real.weights / real.weights.mean(), generated.weights]),
        real.task,
    )
