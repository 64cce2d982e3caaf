"""The built-in tree learner: LightGBM, stopped early."""

import sys
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from .._data.task import as_scores
from .._errors import UnspurError
from .._records import record
from .base import Candidates, WeightedRows, effective_size, without_offset
from .threads import threads_for
from .tree_nodes import Node, raw_scores, read_trees

if TYPE_CHECKING:
    import lightgbm

LEAST_GAIN = 1e-4  # of the held-out loss, for a round to count as better
# With fewer rows or more threads, LightGBM predicts faster than `raw_scores` does.
_FEWEST_ROWS_BY_COLUMN, _MOST_THREADS_BY_COLUMN = 5000, 3
_MOST_FINE_COLUMNS, _ROWS_A_BIN = 200, 100
_BINS_A_TERM = 3  # absent, slight, strong
_MOST_ROWS_UNSMOOTHED, _ROWS_A_SMOOTHING_ROW, _MOST_SMOOTHING = 20_000, 500, 1000


@record("trees")
class TreeModel:
    text: str  # LightGBM's own model format
    offset: float = 0.0  # subtracted from the label for training

    @cached_property
    def booster(self) -> "lightgbm.Booster":
        return _lightgbm().Booster(model_str=self.text)

    def __getstate__(self) -> dict[str, Any]:
        return {"text": self.text, "offset": self.offset}

    @cached_property
    def _nodes(self) -> list[Node]:
        return read_trees(self.booster.dump_model(), is_dense=True)

    def scores(self, features: Any) -> np.ndarray:
        n_threads = _threads(features)
        is_large = isinstance(features, np.ndarray) and len(features) >= _FEWEST_ROWS_BY_COLUMN
        if is_large and n_threads <= _MOST_THREADS_BY_COLUMN:
            raw = raw_scores(self._nodes, features, self.booster.num_model_per_iteration())
        else:
            raw = np.asarray(self.booster.predict(features, raw_score=True, num_threads=n_threads))
        return raw_as_scores(raw) + self.offset


def raw_as_scores(raw: np.ndarray) -> np.ndarray:
    raw = raw.reshape(len(raw), -1)
    return raw if raw.shape[1] == 1 else as_scores(raw)


@dataclass(frozen=True)
class TreeLearner:
    categoricals: tuple[int, ...] = ()
    most_rounds: int = 600
    learning_rate: float = 0.08
    patience: int = 25
    is_smoothed: bool = False
    l2: float = 1.0  # the penalty on a leaf's value
    draws_by_tree: bool = False  # whether half of the columns are drawn for each tree, and not for each split
    terms: tuple[int, ...] = ()  # the columns that stand for words

    def fit(self, train: WeightedRows, held_out: WeightedRows, seed: int) -> Candidates:
        lightgbm, offset = _lightgbm(), train.task.offset(train.target)
        train, held_out = without_offset(train, offset), without_offset(held_out, offset)
        data = lightgbm.Dataset(
            train.features,
            train.target,
            weight=train.weights / train.weights.mean(),
            categorical_feature=list(self.categoricals),
        )
        history: dict[str, Any] = {}
        booster = lightgbm.train(
            self.settings(train, seed),
            data,
            self.most_rounds,
            valid_sets=[data.create_valid(held_out.features, held_out.target, weight=held_out.weights)],
            callbacks=[lightgbm.record_evaluation(history), _stop_after(self.patience)],
            keep_training_booster=True,
        )
        (losses,) = history["valid_0"].values()
        booster.free_dataset()
        return Candidates(
            np.array(losses) * held_out.weights.sum(),
            lambda index: TreeModel(booster.model_to_string(num_iteration=index + 1), offset),
        )

    def settings(self, train: WeightedRows, seed: int, size: float | None = None) -> dict[str, Any]:
        """`size` is the effective number of training rows, if `train` holds only a sample of them."""
        size = effective_size(train.weights) if size is None else size
        # Large trees split off small leaves by chance. This shrinks each toward its parent, by so many prior rows.
        smoothing = np.clip((size - _MOST_ROWS_UNSMOOTHED) / _ROWS_A_SMOOTHING_ROW, 0, _MOST_SMOOTHING)
        n_columns = train.features.shape[1]
        # Over hundreds of columns, the search through their bins costs more than the rows do.
        is_wide = isinstance(train.features, np.ndarray) and n_columns > _MOST_FINE_COLUMNS
        bins: dict[str, Any] = {
            "max_bin": int(np.clip(size / _ROWS_A_BIN, *((15, 63) if is_wide else (63, 255))))
        }
        if self.terms:
            is_term = np.isin(np.arange(n_columns), self.terms)
            bins["max_bin_by_feature"] = np.where(is_term, _BINS_A_TERM, bins["max_bin"]).tolist()
        # Sampling the columns once for a whole tree also saves building the others' histograms.
        drawn = "feature_fraction" if is_wide or self.draws_by_tree else "feature_fraction_bynode"
        return train.task.boosting_objective | {
            "learning_rate": self.learning_rate,
            "num_leaves": int(np.clip(np.sqrt(size) / 4, 4, 63)),
            "min_data_in_leaf": int(np.clip(size / 30, 3, 20)),
            drawn: 0.5 if n_columns - len(self.terms) > 4 else 1.0,
            "lambda_l2": self.l2,
            "path_smooth": float(smoothing) if self.is_smoothed else 0.0,
            **bins,
            "bin_construct_sample_cnt": 50_000,
            "seed": seed,
            "deterministic": True,
            "force_col_wise": True,
            "num_threads": _threads(train.features),
            "verbosity": -1,
        }


def _stop_after(patience: int) -> Any:
    """Stop as LightGBM's own callback does, but keep the later trees: other folds choose the round."""
    lightgbm, best_loss, best_round = _lightgbm(), np.inf, 0

    def callback(state: Any) -> None:
        nonlocal best_loss, best_round
        loss = state.evaluation_result_list[0][2]
        if loss < best_loss * (1 - LEAST_GAIN):
            best_loss, best_round = loss, state.iteration
        elif state.iteration - best_round >= patience:
            raise lightgbm.callback.EarlyStopException(state.iteration, state.evaluation_result_list)

    callback.order = 30  # type: ignore[attr-defined]
    return callback


def _lightgbm() -> Any:
    """Imported late, since it is slow to load."""
    try:
        return import_module("lightgbm")
    except OSError as error:
        raise UnspurError(
            f"LightGBM cannot load ({str(error).partition(chr(10))[0]}). It needs OpenMP: run `brew install libomp` on "
            "macOS, or install libgomp on Linux. Or take the linear learner, with --learner linear."
        ) from error


def _threads(features: Any) -> int:
    if sys.platform == "darwin" and "torch" in sys.modules:
        return 1  # torch brings an OpenMP of its own there, and the two crash each other's threads.
    return threads_for(features.size)
